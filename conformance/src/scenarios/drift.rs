//! Rules for `verify`, which finds where a table differs from a full rebuild, and can repair it.

use alluvia_core::{Verdict, Verification};

use super::partitions::{list, partitioned};
use super::prelude::*;

listed! {
    AnyPair: [
        a_late_row_is_found_and_mended_and_not_loaded_again,
        keys_are_missing_different_or_extra,
        with_no_key_each_copy_of_a_row_counts,
        a_slice_is_mended_without_moving_the_watermark,
        a_row_that_left_the_slice_is_not_deleted_as_extra,
        columns_that_a_merge_keeps_are_neither_compared_nor_mended,
        a_repair_leaves_new_partitions_to_the_next_run,
        a_snapshot_is_compared_by_its_current_versions,
    ],
}

fn has(found: &Verification, verdict: Verdict, counts: [u64; 3]) -> Result {
    let drift = [found.missing.count, found.different.count, found.extra.count];
    equal("the rows missing, different and extra", drift, counts)?;
    equal("the verdict", found.verdict, verdict)
}

fn repair(fixture: &mut Fixture, delete_extra: bool, slice: Option<&str>) -> Result<Verification> {
    fixture.verify(|options| {
        (options.repair, options.delete_extra) = (true, delete_extra);
        options.slice = slice.map(str::to_owned);
    })
}

fn a_late_row_is_found_and_mended_and_not_loaded_again(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "3"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run()?;
    fixture.gains(&["2", "4"])?;
    has(&fixture.verify(|_| {})?, Verdict::Drifted, [2, 0, 0])?;
    fixture.expect(&["1", "3"])?;
    has(&repair(fixture, false, None)?, Verdict::Repaired, [2, 0, 0])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1", "2", "3", "4"])?;
    has(&fixture.verify(|_| {})?, Verdict::Equal, [0, 0, 0])
}

fn keys_are_missing_different_or_extra(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, n int", &["1, a, 0", "2, b, 0", "3, c, 0", "NULL, d, 0"])?;
    fixture.model(&[BY_ID, "verify_ignore: n"])?;
    fixture.run()?;
    fixture.holds(&["1, a, 1", "2, B, 1", "4, e, 1", "NULL, NULL, 1"])?;
    let found = repair(fixture, false, None)?;
    has(&found, Verdict::Drifted, [1, 2, 1])?;
    let sample = found.different.samples.first();
    let sample = sample.map(|row| format!("{}: {} {}", row.key, row.table, row.rebuild));
    let sample = sample.unwrap_or_default().replace("ID", "id").replace("VAL", "val");
    equal("the first different row", sample.as_str(), "id=2: val=b val=B")?;
    fixture.expect(&["1, a, 0", "2, B, 1", "3, c, 0", "4, e, 1", "NULL, NULL, 1"])?;
    has(&repair(fixture, true, None)?, Verdict::Repaired, [0, 0, 1])?;
    fixture.expect(&["1, a, 0", "2, B, 1", "4, e, 1", "NULL, NULL, 1"])
}

fn with_no_key_each_copy_of_a_row_counts(fixture: &mut Fixture) -> Result {
    fixture.given("val text", &["a", "b", "b", "b", "NULL"])?;
    fixture.model(&[])?;
    fixture.run()?;
    fixture.holds(&["a", "a", "a", "b", "NULL", "NULL"])?;
    has(&repair(fixture, false, None)?, Verdict::Drifted, [3, 0, 2])?;
    fixture.expect(&["a", "a", "a", "b", "b", "b", "NULL", "NULL"])?;
    has(&repair(fixture, true, None)?, Verdict::Repaired, [0, 0, 2])?;
    fixture.expect(&["a", "a", "a", "b", "NULL", "NULL"])
}

fn a_slice_is_mended_without_moving_the_watermark(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int", &["5, 0"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run()?;
    fixture.gains(&["1, 1", "2, 0", "6, 0", "7, 1"])?;
    has(&repair(fixture, false, Some("n = 1"))?, Verdict::Drifted, [2, 0, 0])?;
    fixture.expect(&["1, 1", "5, 0"])?;
    fixture.run()?;
    fixture.expect(&["1, 1", "5, 0", "6, 0", "7, 1"])
}

fn a_row_that_left_the_slice_is_not_deleted_as_extra(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int", &["1, 1", "2, 0", "3, 0"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.holds(&["1, 0", "2, 1", "3, 5"])?;
    has(&repair(fixture, true, Some("n = 1"))?, Verdict::Repaired, [0, 2, 0])?;
    fixture.expect(&["1, 0", "2, 1", "3, 0"])
}

fn columns_that_a_merge_keeps_are_neither_compared_nor_mended(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, n int", &["1, a, 0", "2, b, 0"])?;
    fixture.model(&[BY_ID, "output.merge_exclude_columns: [n]"])?;
    fixture.run()?;
    fixture.holds(&["1, a, 1", "2, c, 1", "3, d, 1"])?;
    has(&repair(fixture, false, None)?, Verdict::Repaired, [1, 1, 0])?;
    fixture.expect(&["1, a, 0", "2, c, 0", "3, d, 1"])
}

fn a_repair_leaves_new_partitions_to_the_next_run(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, x", "b, x"], &[])?;
    fixture.run()?;
    fixture.gains(&["a, late", "d, new"])?;
    list(fixture, &["a, 10:00", "b, 10:00", "c, 10:00", "d, 10:00"])?;
    has(&fixture.verify(|_| {})?, Verdict::Drifted, [2, 0, 0])?;
    has(&repair(fixture, false, None)?, Verdict::Repaired, [1, 0, 0])?;
    list(fixture, &["a, 11:00", "b, 10:00", "c, 10:00", "d, 10:00"])?;
    fixture.run()?;
    fixture.expect(&["a, x", "a, late", "b, x", "d, new"])
}

fn a_snapshot_is_compared_by_its_current_versions(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&["incremental: null", "snapshot: {unique_key: id, strategy: check}"])?;
    fixture.run()?;
    fixture.holds(&["1, b"])?;
    has(&repair(fixture, true, None)?, Verdict::Drifted, [0, 1, 0])?;
    fixture.expect(&["1, a"])?;
    fixture.run_as_planned()?;
    has(&fixture.verify(|_| {})?, Verdict::Equal, [0, 0, 0])
}
