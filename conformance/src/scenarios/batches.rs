//! Rules for time batches, and for `--start` and `--end`.

use alluvia_core::{BatchStanding, ModelReport, Verdict};

use super::counted;
use super::follow::{ON_DESTINATION, follower, only};
use super::prelude::*;

listed! {
    AnyPair: [
        a_batch_replaces_its_range_and_an_empty_one_clears_it,
        the_bounds_of_a_zoned_column_follow_the_clocks,
        a_batch_that_fails_leaves_the_others_and_is_done_later,
        each_batch_is_computed_alone,
        a_run_does_the_missing_and_open_batches_and_the_lookback,
        a_full_refresh_is_swapped_in_when_every_batch_is_done,
        a_plan_and_a_verification_agree_with_the_run,
        a_range_of_a_cursor_is_read_again_and_leaves_the_watermark,
    ],
    OneConnector: [
        a_range_reaches_followers_and_batches_downstream,
        microbatch_filters_the_inputs_that_have_an_event_time,
        a_range_or_a_repair_reaches_batches_that_are_cut_by_another_column,
    ],
}

const HEADER: &str = "id int, happened date";
const ROWS: [&str; 4] = ["1, 2024-01-01", "2, 2024-01-02", "3, 2024-01-03", "4, 2024-03-01"];
const DAILY: &str = "batches: {column: happened, size: day, begin: 2024-01-01, independent: true}";
const FILTERED: &str = "sql: SELECT * FROM $source WHERE happened >= '{{ .batch.start }}' AND happened < '{{ .batch.end }}'";

fn range(start: &str, end: &str) -> RunOptions {
    options(|run| (run.start, run.end) = (Some(start.to_owned()), Some(end.to_owned())))
}

fn landed(report: &ModelReport) -> usize {
    report.batches.map_or(0, |counts| counts.succeeded)
}

/// Expects the subject's batches to stand in these runs, each given by its first day.
fn expect_standing(fixture: &Fixture, expected: &[(&str, BatchStanding)]) -> Result {
    let ranges = fixture.status()?.batches.map(|batches| batches.ranges).unwrap_or_default();
    // Which batches are done last, and which is open, depends on the day of the test.
    let found: Vec<_> = ranges
        .iter()
        .map(|range| (&range.start[..10], range.standing))
        .take(expected.len())
        .collect();
    equal("the batches", &found[..], expected)
}

fn a_batch_replaces_its_range_and_an_empty_one_clears_it(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &[&ROWS[..], &["5, NULL", "6, 2023-12-31"]].concat())?;
    // The query has no filter of its own.
    fixture.model(&[DAILY])?;
    fixture.run_as(First)?;
    fixture.expect(&ROWS)?;
    fixture.holds(&["7, 2024-01-01", "8, 2024-01-02", "4, 2024-03-01"])?;
    equal("the batches", landed(&fixture.run_with(&range("2024-01-02", "2024-01-04"))?), 2)?;
    fixture.expect(&[ROWS[0], "8, 2024-01-02", ROWS[3]])?;
    fixture.holds(&[])?;
    counted(&fixture.run_with(&range("2024-03-01T12:00", "2024-03-01T13:00"))?, [0, 0, 1])?;
    fixture.expect(&[ROWS[0], "8, 2024-01-02"])
}

fn the_bounds_of_a_zoned_column_follow_the_clocks(fixture: &mut Fixture) -> Result {
    // The last moment of 30 March in Paris, the first and last of the 23 hours of the 31st, and the first of April.
    let rows = [
        "1, 2024-03-30T22:59:59Z",
        "2, 2024-03-30T23:00:00Z",
        "3, 2024-03-31T21:59:59Z",
        "4, 2024-03-31T22:00:00Z",
    ];
    fixture.given("id int, ts timestamptz", &rows)?;
    fixture
        .model(&["batches: {column: ts, size: day, begin: 2024-03-01, time_zone: Europe/Paris}"])?;
    fixture.run_with(&range("2024-03-31", "2024-04-01"))?;
    let columns = fixture.source.describe("source")?.map(|table| table.columns).unwrap_or_default();
    if !columns.iter().any(|column| matches!(column.ty.sql, alluvia_abi::SqlType::TimestampTz(_))) {
        fixture.note("the source has no timestamps with a zone, so its times are local ones");
        return fixture.expect(&rows[2..]);
    }
    fixture.expect(&rows[1..3])?;
    fixture.run_with(&range("2024-03-30", "2024-04-02"))?;
    fixture.expect(&rows)
}

fn a_batch_that_fails_leaves_the_others_and_is_done_later(fixture: &mut Fixture) -> Result {
    use BatchStanding::{Done, Failed, Missing};
    fixture.given(HEADER, &[ROWS[0], "99, 2024-01-02", ROWS[2]])?;
    fixture.model(&[DAILY, FILTERED, "tests: [{name: small, assert: id < 99}]"])?;
    fixture.error_of(
        &range("2024-01-01", "2024-01-04"),
        &["1 of 3 batches failed", "start=2024-01-02", "small"],
    )?;
    fixture.expect(&[ROWS[0], ROWS[2]])?;
    expect_standing(
        fixture,
        &[
            ("2024-01-01", Done),
            ("2024-01-02", Failed),
            ("2024-01-03", Done),
            ("2024-01-04", Missing),
        ],
    )?;
    fixture.holds(&ROWS)?;
    equal("the rows read", fixture.run()?.rows.read, 2)?;
    fixture.expect(&ROWS)
}

fn each_batch_is_computed_alone(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &[&ROWS[..], &["5, 2024-01-03"]].concat())?;
    let sql = FILTERED.replace('*', "MIN(happened) AS happened, COUNT(*) AS n");
    fixture.model(&["batches: {column: happened, size: day, begin: 2024-01-01}", &sql])?;
    equal("the batches", landed(&fixture.run_with(&range("2024-01-01", "2024-01-05"))?), 4)?;
    fixture.expect(&["2024-01-01, 1", "2024-01-02, 1", "2024-01-03, 2"])
}

fn a_run_does_the_missing_and_open_batches_and_the_lookback(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &ROWS)?;
    fixture.model(&[DAILY, FILTERED, "batches.lookback: 1"])?;
    fixture.run_with(&range("2024-01-01", "2024-01-03"))?;
    // The first day is out of the lookback's reach, and the second is within it.
    fixture.gains(&["5, 2024-01-01", "6, 2024-01-02"])?;
    fixture.run()?;
    fixture.expect(&[&ROWS[..], &["6, 2024-01-02"]].concat())?;
    let last = fixture.status()?.batches.and_then(|mut batches| batches.ranges.pop());
    ensure(
        last.is_some_and(|last| last.standing != BatchStanding::Done),
        "today's batch would not be done",
    )?;
    equal("the rows read", fixture.run_as(Incremental)?.rows.read, 0)
}

fn a_full_refresh_is_swapped_in_when_every_batch_is_done(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &ROWS)?;
    fixture.model(&[DAILY, "batches.size: year", "tests: [{name: small, assert: id < 99}]"])?;
    fixture.run()?;
    fixture.holds(&[ROWS[0], "99, 2025-01-01"])?;
    fixture.error_of(&full_refresh(), &["small"])?;
    fixture.expect(&ROWS)?;
    // The refresh goes on with the batch that failed, so it does not see this change in the one before.
    fixture.holds(&[ROWS[1], "9, 2025-01-01"])?;
    mentions(&fixture.run_as(Full)?.reason.unwrap_or_default(), &["resuming"])?;
    fixture.expect(&[ROWS[0], "9, 2025-01-01"])?;
    fixture.run_as(Incremental).map(drop)
}

fn a_plan_and_a_verification_agree_with_the_run(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &ROWS)?;
    fixture.model(&[DAILY, FILTERED, "batches.size: year", "batches.lookback: 1000"])?;
    fixture.run_as_planned()?;
    fixture.holds(&[ROWS[0], "5, 2025-06-01"])?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, Verdict::Drifted)?;
    let (plan, report) = fixture.run_as_planned()?;
    counted(&report, [1, 0, 3])?;
    equal(
        "the batches",
        plan.batches.map(|due| due.missing + due.open + due.again),
        Some(landed(&report)),
    )?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, Verdict::Equal)
}

fn a_range_of_a_cursor_is_read_again_and_leaves_the_watermark(fixture: &mut Fixture) -> Result {
    fixture
        .given("id int, val text, ts timestamp", &["1, a, 08:00", "2, b, 09:00", "3, c, 10:00"])?;
    fixture.model(&[BY_ID, "cursor: ts"])?;
    fixture.run()?;
    fixture.holds(&["1, x, 08:00", "2, y, 09:00", "3, c, 10:00", "4, d, 11:00", "5, e, 13:00"])?;
    fixture.run_with(&range("2024-01-31T09:00", "2024-01-31T12:00"))?;
    fixture.expect(&["1, a, 08:00", "2, y, 09:00", "3, c, 10:00", "4, d, 11:00"])?;
    fixture.expect_watermark("10:00")
}

fn a_range_reaches_followers_and_batches_downstream(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &ROWS)?;
    fixture.other_model("events", &[DAILY, FILTERED])?;
    let sql = r#"SELECT happened, COUNT(*) AS n FROM {{ ref "events" }} GROUP BY happened"#;
    follower(fixture, "daily", "{key: happened, inputs: {events: happened}}", sql)?;
    fixture.model(&[
        ON_DESTINATION,
        DAILY,
        "batches.size: month",
        r#"sql: SELECT * FROM {{ ref "daily" }}"#,
    ])?;
    fixture.run()?;

    fixture.gains(&["5, 2024-01-02", "6, 2024-03-01"])?;
    let mut again = range("2024-01-02", "2024-01-03");
    again.selection = only("events").selection;
    fixture.run_all(&again)?;
    // What the range touched is not lost on a model that runs before the one between them.
    fixture.run_with(&only(SUBJECT))?;
    let run = fixture.run_all(&RunOptions::default())?;
    equal("the keys", report_of(&run, "daily", Outcome::Succeeded)?.keys, Some(1))?;
    equal("the rows read", report_of(&run, SUBJECT, Outcome::Succeeded)?.rows.read, 3)?;
    fixture.expect(&["2024-01-01, 1", "2024-01-02, 2", "2024-01-03, 1", "2024-03-01, 1"])
}

fn microbatch_filters_the_inputs_that_have_an_event_time(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &[&ROWS[..], &["5, 2024-01-03"]].concat())?;
    let schema = fixture.destination.schema.clone();
    let config =
        format!("{{{{ config(materialized='table', schema='{schema}', event_time='happened') }}}}");
    fixture.file("models/events.sql", &format!("{config}\nSELECT * FROM $source"))?;
    let config = "materialized='incremental', incremental_strategy='microbatch', event_time='happened', batch_size='day', begin='2024-01-01'";
    fixture.sql_model(
        config,
        "SELECT MAX(happened) AS happened, COUNT(*) AS n FROM {{ ref('events') }}",
    )?;
    fixture.run_with(&range("2024-01-02", "2024-01-04"))?;
    fixture.expect(&["2024-01-02, 1", "2024-01-03, 2"])
}

fn a_range_or_a_repair_reaches_batches_that_are_cut_by_another_column(
    fixture: &mut Fixture,
) -> Result {
    let (header, newest) = ("id int, happened date, seen date", "9, 2024-06-01, 2024-06-01");
    fixture.given(header, &["1, 2024-01-01, 2024-03-05", "2, 2024-01-01, 2024-02-01", newest])?;
    fixture.other_model("events", &[BY_ID, "cursor: seen"])?;
    let sql = r#"sql: SELECT happened, COUNT(*) AS n FROM {{ ref "events" }} GROUP BY happened"#;
    fixture.model(&[ON_DESTINATION, DAILY, sql])?;
    fixture.run()?;
    fixture.holds(&["1, 2024-01-02, 2024-03-05", "2, 2024-01-01, 2024-02-01", newest])?;
    fixture.run_with(&range("2024-03-05", "2024-03-06"))?;
    fixture.expect(&["2024-01-01, 1", "2024-01-02, 1", "2024-06-01, 1"])?;

    fixture.gains(&["3, 2024-01-02, 2024-01-02"])?;
    let mut repair = alluvia_core::VerifyOptions::default();
    (repair.selection, repair.repair) = (only("events").selection, true);
    fixture.project()?.verify(&repair, |_| {})?;
    equal("the rows read", fixture.run()?.rows.read, 1)?;
    fixture.expect(&["2024-01-01, 1", "2024-01-02, 2", "2024-06-01, 1"])
}
