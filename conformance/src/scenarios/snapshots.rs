//! Rules for snapshots, which keep every version of each row.

use std::time::{SystemTime, UNIX_EPOCH};

use alluvia_abi::Value;

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        a_version_starts_at_its_updated_at,
        an_older_or_equal_updated_at_is_ignored,
        a_null_updated_at_is_an_error,
        a_checked_version_starts_when_its_run_does,
        checks_are_null_safe,
        only_the_check_cols_count,
        a_missing_check_column_is_named,
        a_repeated_key_is_refused_until_it_is_mended,
        null_and_composite_keys_have_one_current_row,
        a_new_column_fails_or_starts_new_versions,
        by_default_a_deleted_key_stays_current,
        invalidate_closes_a_deleted_key_and_reopens_it,
        a_restored_key_keeps_the_gap,
        history_goes_on_from_check_to_timestamp,
        an_empty_batch_closes_nothing_and_warns,
        invalidate_spares_a_row_that_a_run_does_not_read,
        a_cursor_limits_what_a_snapshot_reads,
        only_reset_history_discards_history,
        a_snapshot_can_be_a_sql_file,
    ],
}

const STAMPED: &str = "id int, val text, ts timestamp";
const BY_TIME: &str = "snapshot: {unique_key: id, strategy: timestamp, updated_at: ts}";
const BY_CHECK: &str = "snapshot: {unique_key: id, strategy: check}";
const INVALIDATE: &str = "snapshot.hard_deletes: invalidate";
const PERIODS: &str = "id, val, _valid_from, _valid_to, _is_current";
const VERSIONS: &str = "id, val, _is_current";

fn snapshot(fixture: &mut Fixture, lines: &[&str]) -> Result {
    fixture.model(&[&["incremental: null"], lines].concat())
}

/// Runs once for each batch.
fn feed(fixture: &mut Fixture, batches: &[&[&str]]) -> Result {
    batches.iter().try_for_each(|rows| fixture.holds(rows).and_then(|()| fixture.run().map(drop)))
}

/// Expects the versions of the one key to follow each other, with or without a gap.
fn expect_a_chain(fixture: &mut Fixture, gapless: bool) -> Result {
    let mut versions = fixture.values(&["_valid_from", "_valid_to", "_scd_id"])?;
    let time = |value: &Value| match value {
        Value::Text(text) => crate::fixture::instant(text).as_instant(),
        _ => value.as_instant(),
    };
    versions.sort_by_key(|row| (time(&row[0]), time(&row[1]).unwrap_or(i128::MAX)));
    for (at, row) in versions.iter().enumerate() {
        let (from, to) = (time(&row[0]), time(&row[1]));
        ensure(versions[..at].iter().all(|other| other[2] != row[2]), "each _scd_id is unique")?;
        let Some(next) = versions.get(at + 1).map(|next| time(&next[0])) else { continue };
        let follows = from.is_some() && from <= to && (to == next || (!gapless && to < next));
        ensure(follows, format_args!("the versions would follow each other: {versions:?}"))?;
    }
    Ok(())
}

fn a_version_starts_at_its_updated_at(fixture: &mut Fixture) -> Result {
    fixture.given(STAMPED, &["1, a, 09:00", "2, x, 09:30"])?;
    snapshot(fixture, &[BY_TIME])?;
    fixture.run_as(First)?;
    fixture.expect_columns("id, val, ts, _valid_from, _valid_to, _is_current, _scd_id")?;
    fixture.holds(&["1, b, 10:00", "2, x, 09:30", "3, y, 08:00"])?;
    counted(&fixture.run_as(Incremental)?, [2, 1, 0])?;
    fixture.expect_in(
        PERIODS,
        &[
            "1, a, 09:00, 10:00, false",
            "1, b, 10:00, NULL, true",
            "2, x, 09:30, NULL, true",
            "3, y, 08:00, NULL, true",
        ],
    )
}

fn an_older_or_equal_updated_at_is_ignored(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, ts timestamptz", &[])?;
    snapshot(fixture, &[BY_TIME])?;
    feed(fixture, &[&["1, a, 10:00"], &["1, older, 09:00"], &["1, equal, 10:00"]])?;
    fixture.expect_in(PERIODS, &["1, a, 10:00, NULL, true"])
}

fn a_null_updated_at_is_an_error(fixture: &mut Fixture) -> Result {
    fixture.given("id int, changed timestamp", &["1, NULL"])?;
    snapshot(
        fixture,
        &["snapshot: {unique_key: id, strategy: timestamp, updated_at_col: changed}"],
    )?;
    fixture.fails(&["changed", "NULL"])?;
    feed(fixture, &[&["1, 10:00"]])?;
    fixture.holds(&["1, NULL"])?;
    fixture.fails(&["changed", "NULL"]).map(drop)
}

fn a_checked_version_starts_when_its_run_does(fixture: &mut Fixture) -> Result {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    fixture.given("id int", &["1"])?;
    snapshot(fixture, &[BY_CHECK])?;
    let before = now();
    fixture.run()?;
    let during = before..=now();
    let start = fixture.values(&["_valid_from"])?.concat().pop().unwrap_or(Value::Null).to_string();
    let micros =
        crate::fixture::instant(&start).as_instant().map(|nanos| nanos.unsigned_abs() / 1000);
    ensure(micros.is_some_and(|at| during.contains(&at)), format_args!("{start} is now, in UTC"))
}

fn checks_are_null_safe(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &[])?;
    snapshot(fixture, &[BY_CHECK])?;
    feed(fixture, &[&["1, NULL"], &["1, NULL"], &["1, a"], &["1, NULL"]])?;
    fixture.expect_in(VERSIONS, &["1, NULL, false", "1, a, false", "1, NULL, true"])?;
    expect_a_chain(fixture, true)
}

fn only_the_check_cols_count(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, n int", &[])?;
    snapshot(fixture, &[BY_CHECK, "snapshot.check_cols: [val]"])?;
    feed(fixture, &[&["1, a, 1"], &["1, a, 2"], &["1, A, 3"]])?;
    fixture.expect(&["1, a, 1", "1, A, 3"])
}

fn a_missing_check_column_is_named(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    snapshot(fixture, &[BY_CHECK, "snapshot.check_cols: [val, absent]"])?;
    fixture.fails(&["check_cols", "absent"]).map(drop)
}

fn a_repeated_key_is_refused_until_it_is_mended(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &[])?;
    snapshot(fixture, &[BY_CHECK])?;
    for _ in ["a first load", "an incremental run"] {
        fixture.holds(&["4711, a", "4711, b"])?;
        fixture.fails(&["4711"])?;
        feed(fixture, &[&["4711, b"]])?;
    }
    fixture.expect_in(VERSIONS, &["4711, b, true"])
}

fn null_and_composite_keys_have_one_current_row(fixture: &mut Fixture) -> Result {
    fixture.given("a text, b text, n int", &[])?;
    snapshot(fixture, &[BY_CHECK, "snapshot.unique_key: [a, b]"])?;
    let alike =
        ["x, yz, 1", "xy, z, 1", "NULL, k, 1", "k, NULL, 1", ", k, 1", "x|, y, 1", "x, |y, 1"];
    feed(fixture, &[&alike, &["NULL, k, 2", "k, NULL, 1"]])?;
    let mut ids: Vec<_> =
        fixture.values(&["_scd_id"])?.concat().iter().map(Value::to_string).collect();
    ids.sort();
    ids.dedup();
    equal("the number of distinct _scd_id", ids.len(), 8)?;
    let current = fixture.values(&["_is_current"])?.concat();
    let current = current.iter().filter(|flag| crate::fixture::same(&Value::Boolean(true), flag));
    equal("the number of current rows", current.count(), 7)
}

fn a_new_column_fails_or_starts_new_versions(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    snapshot(fixture, &[BY_CHECK])?;
    fixture.run()?;
    fixture.given("id int, val text", &["1, a", "2, b"])?;
    fixture.fails(&["does not match the schema", "val"])?;
    fixture.amend(&["output.on_schema_change: append_new_columns"])?;
    fixture.run()?;
    fixture.run()?;
    fixture.expect_in(VERSIONS, &["1, NULL, false", "1, a, true", "2, NULL, false", "2, b, true"])
}

fn by_default_a_deleted_key_stays_current(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &[])?;
    snapshot(fixture, &[BY_CHECK])?;
    feed(fixture, &[&["1, a", "2, b"], &["2, b"]])?;
    fixture.expect_in(VERSIONS, &["1, a, true", "2, b, true"])
}

fn invalidate_closes_a_deleted_key_and_reopens_it(fixture: &mut Fixture) -> Result {
    fixture.given(STAMPED, &[])?;
    snapshot(fixture, &[BY_TIME, INVALIDATE])?;
    feed(fixture, &[&["1, a, 09:00"], &["2, other, 09:00"]])?;
    fixture.expect_in(VERSIONS, &["1, a, false", "2, other, true"])?;
    // The key comes back with a time long before its deletion, and then changes.
    feed(fixture, &[&["1, a, 09:00"], &["1, a, 09:00"], &["1, b, 10:00"]])?;
    fixture
        .expect_in(VERSIONS, &["1, a, false", "1, a, false", "1, b, true", "2, other, false"])?;
    fixture.destination.delete(SUBJECT, "id = 2")?;
    expect_a_chain(fixture, false)
}

fn a_restored_key_keeps_the_gap(fixture: &mut Fixture) -> Result {
    fixture.given(STAMPED, &[])?;
    snapshot(fixture, &[BY_TIME, INVALIDATE])?;
    feed(fixture, &[&["1, a, 09:00"], &["2, other, 09:00"], &["1, b, 10:00"], &["1, b, 10:00"]])?;
    fixture.destination.delete(SUBJECT, "id = 2")?;
    fixture.expect_in(VERSIONS, &["1, a, false", "1, b, true"])?;
    expect_a_chain(fixture, false)?;
    ensure(expect_a_chain(fixture, true).is_err(), "the time for which the key was gone would stay")
}

fn history_goes_on_from_check_to_timestamp(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "2, a"])?;
    snapshot(fixture, &[BY_CHECK])?;
    fixture.run()?;
    // Both times lie before the start of the first versions.
    fixture.given(STAMPED, &["1, a, 09:00", "2, b, 09:00"])?;
    snapshot(fixture, &[BY_TIME])?;
    counted(&fixture.run_as(Incremental)?, [1, 1, 0])?;
    feed(fixture, &[&["1, c, 10:00", "2, b, 09:00"], &["1, c, 10:00", "2, b, 09:00"]])?;
    fixture.expect_in(VERSIONS, &["1, a, false", "1, c, true", "2, a, false", "2, b, true"])?;
    fixture.destination.delete(SUBJECT, "id = 2")?;
    expect_a_chain(fixture, true)
}

fn an_empty_batch_closes_nothing_and_warns(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    snapshot(fixture, &[BY_CHECK, INVALIDATE])?;
    fixture.run()?;
    fixture.holds(&[])?;
    let report = fixture.run()?;
    ensure(!report.warnings.is_empty(), "the run would warn of its empty batch")?;
    fixture.expect_in(VERSIONS, &["1, a, true"])
}

fn invalidate_spares_a_row_that_a_run_does_not_read(fixture: &mut Fixture) -> Result {
    fixture.given(STAMPED, &["1, a, 09:00", "2, a, 09:00", "3, a, 09:00"])?;
    let filtered = "sql: SELECT * FROM $source {{ if incremental }} WHERE id > 2 {{ end }}";
    snapshot(fixture, &[BY_TIME, INVALIDATE, filtered])?;
    fixture.run()?;
    fixture.holds(&["1, a, 09:00", "3, a, 09:00"])?;
    fixture.run()?;
    fixture.expect_in(VERSIONS, &["1, a, true", "2, a, false", "3, a, true"])
}

fn a_cursor_limits_what_a_snapshot_reads(fixture: &mut Fixture) -> Result {
    fixture.given(STAMPED, &["1, a, 08:00", "2, a, 09:00"])?;
    snapshot(fixture, &[BY_TIME, "cursor: ts"])?;
    fixture.run()?;
    fixture.holds(&["1, a, 08:00", "2, b, 10:00"])?;
    equal("the rows read", fixture.run()?.rows.read, 1)?;
    fixture.expect_in(VERSIONS, &["1, a, true", "2, a, false", "2, b, true"])
}

fn only_reset_history_discards_history(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &[])?;
    snapshot(fixture, &[BY_CHECK])?;
    feed(fixture, &[&["1, a"], &["1, b"]])?;
    fixture.run_with(&full_refresh())?;
    fixture.amend(&["sql: SELECT id, val FROM $source WHERE id > 0"])?;
    fixture.run()?;
    // If no model is named, the core may refuse the reset or ignore it, but the history must stay.
    let _ = fixture.run_all(&options(|run| run.reset_history = true));
    fixture.expect_in(VERSIONS, &["1, a, false", "1, b, true"])?;
    let mut reset = named();
    reset.reset_history = true;
    fixture.run_with(&reset)?;
    fixture.expect_in(VERSIONS, &["1, b, true"])
}

fn a_snapshot_can_be_a_sql_file(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, d date", &[])?;
    let config = "materialized='snapshot', unique_key='id', strategy='timestamp', updated_at='d'";
    fixture.sql_model(config, "SELECT id, val, d FROM $source")?;
    feed(fixture, &[&["1, a, 2024-01-30"], &["1, b, 2024-01-31"]])?;
    fixture
        .expect_in(PERIODS, &["1, a, 2024-01-30T00:00:00, 00:00, false", "1, b, 00:00, NULL, true"])
}
