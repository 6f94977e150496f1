//! Rules for models that Alluvia filters by a `cursor` column.

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        only_the_window_is_read,
        a_tie_at_the_watermark_lands_once,
        a_late_row_within_the_lookback_lands_once,
        null_cursors_land_once,
        delete_insert_reads_the_whole_of_each_key,
        a_text_cursor_lands_each_row_once,
        a_cursor_of_another_kind_reads_all_rows_again,
        a_keyless_window_keeps_rows_that_the_source_has_purged,
        a_future_value_does_not_move_the_watermark,
        a_zoned_cursor_keeps_its_microseconds,
        a_date_cursor_looks_back_whole_days,
        an_integer_cursor_keeps_every_digit,
        a_number_cursor_looks_back_in_its_own_units,
        a_full_refresh_resets_the_watermark,
        an_adopted_table_gives_the_watermark,
        a_failed_run_keeps_the_watermark,
        a_missing_cursor_column_is_named,
        a_cursor_works_in_a_sql_header_over_any_query,
    ],
}

const HEADER: &str = "id int, ts timestamp";
const CURSOR: &str = "cursor: ts";

fn only_the_window_is_read(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 08:00", "2, 09:00", "3, 10:00"])?;
    fixture.model(&[CURSOR, BY_ID])?;
    fixture.run()?;
    fixture.holds(&["1, 11:00", "2, 09:30", "3, 10:00", "4, 12:00"])?;
    equal("the rows read", fixture.run_as(Incremental)?.rows.read, 3)?;
    fixture.expect(&["1, 11:00", "2, 09:00", "3, 10:00", "4, 12:00"])?;
    fixture.expect_watermark("12:00")
}

/// Loads `first`, adds `later`, runs twice, and expects every row once.
fn all_land_once(
    fixture: &mut Fixture,
    header: &str,
    cursor: &str,
    first: &[&str],
    later: &[&str],
) -> Result {
    fixture.given(header, first)?;
    fixture.model(&[cursor])?;
    fixture.run_as(First)?;
    fixture.gains(later)?;
    fixture.run_as(Incremental)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&[first, later].concat())
}

fn a_tie_at_the_watermark_lands_once(fixture: &mut Fixture) -> Result {
    all_land_once(fixture, HEADER, CURSOR, &["0, 09:00", "1, 10:00"], &["2, 10:00", "2, 10:00"])
}

fn a_late_row_within_the_lookback_lands_once(fixture: &mut Fixture) -> Result {
    let (first, late) = (["1, 00:10", "2, 02:30:00"], ["3, 02:29:59", "4, 01:30:00"]);
    all_land_once(fixture, HEADER, "cursor: {column: ts, lookback: 1h}", &first, &late)?;
    fixture.gains(&["5, 01:29:59"])?;
    equal("the rows read", fixture.run()?.rows.read, 3)
}

fn null_cursors_land_once(fixture: &mut Fixture) -> Result {
    all_land_once(fixture, HEADER, CURSOR, &["1, NULL"], &["2, NULL", "3, 10:00"])
}

fn delete_insert_reads_the_whole_of_each_key(fixture: &mut Fixture) -> Result {
    let header = "id int, line int, ts timestamp";
    fixture.given(
        header,
        &["1, 1, 08:00", "1, 2, 08:00", "NULL, 1, 08:00", "2, 1, 08:00", "3, 1, 09:00"],
    )?;
    fixture.model(&[CURSOR, BY_ID, "output.incremental_strategy: delete+insert"])?;
    fixture.run()?;
    let rows = [
        "1, 1, 08:00",
        "1, 2, 10:00",
        "NULL, 1, 08:00",
        "NULL, 2, 10:00",
        "2, 1, 08:00",
        "3, 1, 09:00",
    ];
    fixture.holds(&rows)?;
    equal("the rows read", fixture.run()?.rows.read, 5)?;
    fixture.expect(&rows)
}

fn a_text_cursor_lands_each_row_once(fixture: &mut Fixture) -> Result {
    all_land_once(fixture, "code text", "cursor: code", &["a", "b", "NULL"], &["b", "c"])?;
    equal("the rows read", fixture.run()?.rows.read, 2)?;
    fixture.expect_watermark("c")
}

fn a_cursor_of_another_kind_reads_all_rows_again(fixture: &mut Fixture) -> Result {
    fixture.given("id text", &["10", "9"])?;
    fixture.model(&["cursor: id"])?;
    fixture.run()?;
    fixture.given("id int", &["9", "10", "11", "100"])?;
    fixture.run()?;
    counted(&fixture.run()?, [0, 0, 0])?;
    fixture.expect(&["9", "10", "11", "100"])
}

fn a_keyless_window_keeps_rows_that_the_source_has_purged(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 09:30", "2, 10:00", "3, NULL"])?;
    fixture.model(&["cursor: {column: ts, lookback: 3h}"])?;
    fixture.run()?;
    fixture.holds(&["2, 10:00", "4, 11:00"])?;
    counted(&fixture.run()?, [1, 0, 0])?;
    fixture.holds(&[])?;
    fixture.run()?;
    fixture.expect(&["1, 09:30", "2, 10:00", "3, NULL", "4, 11:00"])
}

fn a_future_value_does_not_move_the_watermark(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 10:00", "2, 2199-01-01T00:00:00"])?;
    fixture.model(&[CURSOR])?;
    let report = fixture.run()?;
    fixture.expect_warning(&report, &["future"])?;
    fixture.gains(&["3, 10:30"])?;
    fixture.run()?;
    fixture.expect(&["1, 10:00", "2, 2199-01-01T00:00:00", "3, 10:30"])?;
    fixture.expect_watermark("10:30")
}

fn a_zoned_cursor_keeps_its_microseconds(fixture: &mut Fixture) -> Result {
    let first = ["1, 10:00:00.000001Z", "2, 10:00:00.000002Z"];
    all_land_once(fixture, "id int, ts timestamptz", CURSOR, &first, &["3, 10:00:00.000003Z"])?;
    equal("the rows read", fixture.run()?.rows.read, 1)
}

fn a_date_cursor_looks_back_whole_days(fixture: &mut Fixture) -> Result {
    let (first, late) = (["1, 2024-02-01", "2, 2024-03-01"], ["3, 2024-02-28"]);
    all_land_once(fixture, "id int, d date", "cursor: {column: d, lookback: 48h}", &first, &late)
}

fn an_integer_cursor_keeps_every_digit(fixture: &mut Fixture) -> Result {
    let first = ["9007199254740992", "9007199254740993"];
    all_land_once(fixture, "id int", "cursor: id", &first, &[])?;
    equal("the rows read", fixture.run()?.rows.read, 1)?;
    fixture.expect_watermark("9007199254740993")
}

fn a_full_refresh_resets_the_watermark(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 12:00"])?;
    fixture.model(&[CURSOR, BY_ID])?;
    fixture.run()?;
    fixture.holds(&["2, 08:00"])?;
    fixture.run_with(&full_refresh())?;
    fixture.gains(&["3, 09:00"])?;
    fixture.run()?;
    fixture.expect(&["2, 08:00", "3, 09:00"])
}

fn an_adopted_table_gives_the_watermark(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, HEADER, &["7, 08:00", "2, 10:00"])?;
    fixture.given(HEADER, &["1, 09:00", "2, 10:00", "3, 11:00"])?;
    fixture.model(&[CURSOR])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["7, 08:00", "2, 10:00", "3, 11:00"])
}

fn a_failed_run_keeps_the_watermark(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&["cursor: id", latest_stopping_test(fixture)])?;
    fixture.run()?;
    fixture.gains(&["2, b", "3, bad"])?;
    fixture.fails(&["nothing_bad"])?;
    fixture.holds(&["2, b", "3, c"])?;
    fixture.run()?;
    fixture.expect(&["1, a", "2, b", "3, c"])
}

fn a_missing_cursor_column_is_named(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 10:00"])?;
    fixture.model(&["cursor: absent"])?;
    fixture.fails(&["cursor", "absent"]).map(drop)
}

fn a_cursor_works_in_a_sql_header_over_any_query(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, 07:00", "2, 09:00", "2, 10:00"])?;
    fixture.sql_model(
        "materialized='incremental', unique_key='id', cursor='Seen', lookback='2h'",
        "WITH visits AS (SELECT id, ts FROM $source)
         SELECT id, MAX(ts) AS seen FROM visits GROUP BY id -- one row a visitor",
    )?;
    fixture.run()?;
    fixture.gains(&["3, 08:30"])?;
    equal("the rows read", fixture.run()?.rows.read, 2)?;
    fixture.expect(&["1, 07:00", "2, 10:00", "3, 08:30"])
}

fn a_number_cursor_looks_back_in_its_own_units(fixture: &mut Fixture) -> Result {
    for (table, header, lookback, [old, top, late, too_late]) in [
        ("integers", "n int", "10", ["1", "100", "90", "89"]),
        ("decimals", "n money", "0.5", ["0.25", "2.25", "1.75", "1.74"]),
    ] {
        fixture.start_over(table);
        let cursor = format!("cursor: {{column: n, lookback: {lookback}}}");
        all_land_once(fixture, header, &cursor, &[old, top], &[late])?;
        fixture.gains(&[too_late])?;
        equal("the rows read", fixture.run()?.rows.read, 2)?;
    }
    Ok(())
}
