//! Rules for `hard_deletes`, which finds the rows that a source has lost by scanning its keys.

use alluvia_abi::Value;

use super::counted;
use super::prelude::*;
use crate::fixture::{columns, instant};

listed! {
    AnyPair: [
        a_lost_key_is_deleted_and_a_late_one_is_fetched,
        a_marked_row_stays_until_its_key_returns,
        a_snapshot_with_a_cursor_closes_a_lost_key,
        without_the_key_a_lost_row_stays,
        a_query_with_no_window_is_its_own_list_of_keys,
        a_state_is_left_out_of_the_scan,
        delete_insert_loses_and_fetches_whole_keys,
        null_is_a_key_like_any_other,
        a_key_that_returns_replaces_a_newer_marked_row,
        a_key_that_returns_keeps_no_value_of_its_marked_row,
        marking_can_begin_on_a_table_that_has_rows,
        deleting_the_newest_row_is_not_taken_for_a_restore,
        over_half_of_a_large_table_goes_only_when_allowed,
        max_deletes_moves_the_bound,
        very_many_late_rows_are_all_fetched,
        a_declared_key_is_converted_for_the_scan_too,
        a_model_with_no_key_or_with_partitions_is_refused,
    ],
}

const HEADER: &str = "id int, val text, ts timestamp";
const CURSOR: &str = "cursor: ts";
const DELETE: &str = "output.hard_deletes: delete";
const MARK: &str = "output.hard_deletes: mark";
const THREE: [&str; 3] = ["1, a, 08:00", "2, b, 09:00", "3, c, 10:00"];

fn loaded(fixture: &mut Fixture, lines: &[&str]) -> Result {
    fixture.given(HEADER, &THREE)?;
    fixture.model(lines)?;
    fixture.run().map(drop)
}

/// Expects the rows with these ids, and no others, to be marked as deleted.
fn expect_marked(fixture: &mut Fixture, ids: &[&str]) -> Result {
    let rows = fixture.values(&["id", "_deleted_at"])?;
    let mut marked: Vec<_> =
        rows.iter().filter(|row| !row[1].is_null()).map(|row| row[0].to_string()).collect();
    marked.sort();
    equal("the marked rows", marked.join(" "), ids.join(" "))
}

fn a_lost_key_is_deleted_and_a_late_one_is_fetched(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, DELETE])?;
    let now = ["2, b, 09:00", "3, d, 11:00", "4, late, 07:00", "5, e, 12:00"];
    fixture.holds(&now)?;
    counted(&fixture.run_as_planned()?.1, [2, 1, 1])?;
    fixture.expect(&now)?;
    fixture.expect_watermark("12:00")?;
    counted(&fixture.run()?, [0, 0, 0])
}

fn a_marked_row_stays_until_its_key_returns(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, MARK])?;
    fixture.holds(&THREE[1..])?;
    counted(&fixture.run()?, [0, 0, 1])?;
    fixture.expect(&THREE)?;
    expect_marked(fixture, &["1"])?;
    counted(&fixture.run()?, [0, 0, 0])?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, alluvia_core::Verdict::Equal)?;

    fixture.gains(&["1, back, 07:00"])?;
    fixture.run()?;
    fixture.expect(&["1, back, 07:00", THREE[1], THREE[2]])?;
    expect_marked(fixture, &[])
}

fn a_snapshot_with_a_cursor_closes_a_lost_key(fixture: &mut Fixture) -> Result {
    let snapshot =
        "snapshot: {unique_key: id, strategy: timestamp, updated_at: ts, hard_deletes: invalidate}";
    loaded(fixture, &[CURSOR, snapshot])?;
    fixture.holds(&["2, b, 09:00", "3, d, 11:00", "4, late, 07:00"])?;
    counted(&fixture.run()?, [2, 2, 0])?;
    fixture.expect_in(
        "id, val, _is_current",
        &["1, a, false", "2, b, true", "3, c, false", "3, d, true", "4, late, true"],
    )?;
    counted(&fixture.run()?, [0, 0, 0])
}

fn without_the_key_a_lost_row_stays(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, "output.hard_deletes: ignore"])?;
    fixture.holds(&THREE[1..])?;
    fixture.run()?;
    fixture.expect(&THREE)
}

fn a_query_with_no_window_is_its_own_list_of_keys(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID, DELETE])?;
    fixture.holds(&THREE[1..])?;
    counted(&fixture.run()?, [0, 0, 1])?;
    fixture.holds(&[])?;
    counted(&fixture.run()?, [0, 0, 2])?;
    fixture.expect(&[])
}

fn a_state_is_left_out_of_the_scan(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID, DELETE, TOP_ID, AFTER_TOP])?;
    let now = ["0, late, 07:00", THREE[0], THREE[2], "4, d, 11:00"];
    fixture.holds(&now)?;
    counted(&fixture.run()?, [2, 0, 1])?;
    fixture.expect(&now)
}

fn delete_insert_loses_and_fetches_whole_keys(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 08:00", "1, b, 08:00", "2, c, 10:00"])?;
    fixture.model(&[CURSOR, BY_ID, DELETE, "output.incremental_strategy: delete+insert"])?;
    fixture.run()?;
    let now = ["2, c, 10:00", "3, d, 07:00", "3, d, 07:00"];
    fixture.holds(&now)?;
    counted(&fixture.run()?, [2, 0, 2])?;
    fixture.expect(&now)
}

fn null_is_a_key_like_any_other(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, NULL, 08:00", "NULL, a, 08:00", "2, b, 10:00"])?;
    fixture.model(&[CURSOR, DELETE, "output.unique_key: [id, val]"])?;
    fixture.run()?;
    let now = ["1, NULL, 08:00", "NULL, NULL, 07:00", "2, b, 10:00"];
    fixture.holds(&now)?;
    counted(&fixture.run()?, [1, 0, 1])?;
    fixture.expect(&now)
}

fn a_key_that_returns_replaces_a_newer_marked_row(fixture: &mut Fixture) -> Result {
    loaded(
        fixture,
        &[CURSOR, BY_ID, MARK, "output.latest_by: ts", "output.merge_update_columns: [val, ts]"],
    )?;
    fixture.holds(&THREE[1..])?;
    fixture.run()?;
    fixture.gains(&["1, back, 07:00"])?;
    fixture.run()?;
    fixture.expect(&["1, back, 07:00", THREE[1], THREE[2]])?;
    expect_marked(fixture, &[])
}

fn a_key_that_returns_keeps_no_value_of_its_marked_row(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, MARK, "output.merge_update_columns: [ts]"])?;
    fixture.holds(&THREE[1..])?;
    fixture.run()?;
    fixture.gains(&["1, back, 11:00"])?;
    fixture.run()?;
    fixture.expect(&["1, back, 11:00", THREE[1], THREE[2]])?;
    expect_marked(fixture, &[])
}

fn marking_can_begin_on_a_table_that_has_rows(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID])?;
    fixture.holds(&THREE[1..])?;
    fixture.amend(&[MARK])?;
    fixture.run_as(Incremental)?;
    expect_marked(fixture, &["1"])
}

fn deleting_the_newest_row_is_not_taken_for_a_restore(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, DELETE])?;
    fixture.holds(&THREE[..2])?;
    fixture.run()?;
    equal("the warnings", fixture.run()?.warnings, Vec::new())?;
    fixture.expect(&THREE[..2])
}

/// Gives the source a row for each id. Only that of 0 has a late time, which keeps the others behind the watermark.
fn given_ids(fixture: &mut Fixture, ids: std::ops::Range<i64>) -> Result {
    let row = |id| vec![Value::Integer(id), instant(if id == 0 { "10:00" } else { "08:00" })];
    fixture.given_values(&columns("id int, ts timestamp")?, &Vec::from_iter(ids.map(row)))
}

fn over_half_of_a_large_table_goes_only_when_allowed(fixture: &mut Fixture) -> Result {
    given_ids(fixture, 0..1002)?;
    fixture.model(&[CURSOR, BY_ID, DELETE])?;
    fixture.run()?;
    given_ids(fixture, 0..500)?;
    fixture.fails(&["502", "1002", "--allow-deletes"])?;
    counted(&fixture.run_with(&options(|run| run.allow_deletes = true))?, [0, 0, 502])
}

fn max_deletes_moves_the_bound(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[CURSOR, BY_ID, DELETE, "output.max_deletes: 1"])?;
    fixture.holds(&THREE[2..])?;
    fixture.fails(&["max_deletes"])?;
    fixture.amend(&["output.max_deletes: 2"])?;
    counted(&fixture.run_as(Incremental)?, [0, 0, 2])
}

fn very_many_late_rows_are_all_fetched(fixture: &mut Fixture) -> Result {
    given_ids(fixture, 0..1)?;
    fixture.model(&[CURSOR, BY_ID, DELETE])?;
    fixture.run()?;
    given_ids(fixture, 0..5002)?;
    counted(&fixture.run_as(Incremental)?, [5001, 0, 0])
}

fn a_declared_key_is_converted_for_the_scan_too(fixture: &mut Fixture) -> Result {
    fixture.given("id text, ts timestamp", &["01, 08:00", "02, 09:00", "03, 10:00"])?;
    fixture.model(&[CURSOR, BY_ID, DELETE, "columns: {id: bigint}"])?;
    fixture.run()?;
    fixture.holds(&["02, 09:00", "03, 10:00", "04, 07:00"])?;
    counted(&fixture.run()?, [1, 0, 1])?;
    fixture.expect(&["2, 09:00", "3, 10:00", "4, 07:00"])
}

fn a_model_with_no_key_or_with_partitions_is_refused(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &THREE)?;
    fixture.model(&[CURSOR, DELETE])?;
    fixture.is_invalid(&["hard_deletes", "unique_key"])?;
    fixture.model(&[BY_ID, DELETE, "partitions.sql: SELECT 1 AS n"])?;
    fixture.is_invalid(&["hard_deletes", "partitions"])
}
