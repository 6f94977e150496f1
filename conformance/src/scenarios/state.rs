//! Rules for a model's `state` query, and for how its values reach the next run's SQL.

use alluvia_abi::Value;

use super::prelude::*;
use crate::fixture::columns;

listed! {
    AnyPair: [
        a_timestamp_keeps_its_microseconds,
        a_zoned_timestamp_is_compared_in_utc,
        values_print_with_every_digit,
        a_query_without_from_reads_the_table,
        printing_a_null_is_an_error_and_testing_it_is_not,
        text_is_escaped_inside_a_literal,
        text_outside_a_literal_needs_raw,
        a_failed_state_query_undoes_the_write,
        a_state_query_must_give_one_row,
    ],
    TwoConnectors: [a_state_on_the_source_is_read_before_the_extraction],
}

const TOP_TS: &str = "state.sql: SELECT MAX(ts) AS top_ts FROM {{ this }}";
const AFTER_TS: &str =
    "sql: SELECT * FROM $source {{ if incremental }} WHERE ts > '{{ .state.top_ts }}' {{ end }}";

/// Each row must land once, though the second is a microsecond after the first.
fn appends_by_time(fixture: &mut Fixture, header: &str) -> Result {
    fixture.given(header, &["1, 13:28:27.031153"])?;
    fixture.model(&[TOP_TS, AFTER_TS])?;
    fixture.run()?;
    fixture.run()?;
    fixture.gains(&["2, 13:28:27.031154"])?;
    fixture.run()?;
    fixture.expect(&["1, 13:28:27.031153", "2, 13:28:27.031154"])
}

fn a_timestamp_keeps_its_microseconds(fixture: &mut Fixture) -> Result {
    appends_by_time(fixture, "id int, ts timestamp")
}

fn a_zoned_timestamp_is_compared_in_utc(fixture: &mut Fixture) -> Result {
    appends_by_time(fixture, "id int, ts timestamptz")
}

fn values_print_with_every_digit(fixture: &mut Fixture) -> Result {
    let row = "9007199254740993, 123456.012331, 2024-01-31, 10:00:00.031153";
    fixture.given("id int, amount decimal, d date, ts timestamp", &[row])?;
    fixture.model(&[
        "state.sql: SELECT MAX(id) AS i, MAX(amount) AS a, MAX(d) AS d, MAX(ts) AS t",
        "sql: SELECT * FROM $source {{ if incremental }} WHERE id > {{ .state.i }} \
         OR amount > {{ .state.a }} OR d > '{{ .state.d }}' OR ts > '{{ .state.t }}' {{ end }}",
    ])?;
    fixture.run()?;
    let compiled = fixture.project()?.compile(&Selection::default(), false)?.pop();
    let sql = compiled.and_then(|compiled| compiled.sql).unwrap_or_default();
    let printed =
        ["> 9007199254740993 ", "> 123456.012331", "'2024-01-31'", "'2024-01-31T10:00:00.031153"];
    mentions(&sql, &printed)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&[row])
}

fn a_query_without_from_reads_the_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    fixture.model(&["state.sql: SELECT MAX(id) as top_id", AFTER_TOP])?;
    let state = fixture.run()?.state.and_then(|state| state.get("top_id")?.as_integer());
    equal("the reported state", state, Some(2))?;
    fixture.gains(&["3"])?;
    fixture.run()?;
    fixture.expect_state("top_id=3")
}

fn printing_a_null_is_an_error_and_testing_it_is_not(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["NULL"])?;
    fixture.model(&[TOP_ID, AFTER_TOP, BY_ID, "change_mode: patch"])?;
    fixture.run()?;
    fixture.gains(&["1"])?;
    fixture.fails(&["top_id", "NULL"])?;
    fixture.amend(&[
        "sql: SELECT * FROM $source {{ if .state.top_id }} WHERE id > {{ .state.top_id }} {{ end }}",
    ])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["NULL", "1"])
}

const TOP_VAL: &str = "state.sql: SELECT MAX(val) AS top_val FROM {{ this }}";

fn text_is_escaped_inside_a_literal(fixture: &mut Fixture) -> Result {
    let text = Value::from("O'Brien \\' OR ''='\n\"-- /* \\");
    let rows = [vec![1.into(), text.clone()], vec![2.into(), text], vec![3.into(), "A".into()]];
    fixture.given_values(&columns("id int, val text")?, &rows[..1])?;
    fixture.model(&[
        BY_ID,
        TOP_VAL,
        "sql: SELECT * FROM $source {{ if incremental }} WHERE val = '{{ .state.top_val }}' {{ end }}",
    ])?;
    fixture.run()?;
    fixture.given_values(&columns("id int, val text")?, &rows)?;
    fixture.run_as(Incremental)?;
    fixture.expect_values(&rows[..2])
}

fn text_outside_a_literal_needs_raw(fixture: &mut Fixture) -> Result {
    let filtered = |by| {
        format!("sql: SELECT * FROM $source {{{{ if incremental }}}} WHERE {by} {{{{ end }}}}")
    };
    fixture.given("id int, val text", &["1, id = 3"])?;
    fixture.model(&[TOP_VAL, &filtered("{{ .state.top_val }}"), "change_mode: patch"])?;
    fixture.run()?;
    fixture.gains(&["2, b", "3, c"])?;
    fixture.fails(&["top_val", "raw"])?;
    fixture.amend(&[&filtered("{{ .state.top_val | raw }}")])?;
    fixture.run()?;
    fixture.expect(&["1, id = 3", "3, c"])
}

fn a_failed_state_query_undoes_the_write(fixture: &mut Fixture) -> Result {
    fixture.destination.put("gate", "n int", &["0"])?;
    fixture.given("id int", &["1"])?;
    fixture
        .model(&["state.sql: SELECT MAX(t.id) AS top_id FROM {{ this }} t, @gate g", AFTER_TOP])?;
    fixture.run()?;
    fixture.gains(&["2"])?;
    fixture.destination.drop_table("gate")?;
    fixture.fails_after_the_write(&["gate"])?;
    fixture.destination.put("gate", "n int", &["0"])?;
    fixture.run()?;
    fixture.expect(&["1", "2"])
}

fn a_state_query_must_give_one_row(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["state.sql: SELECT id AS top_id FROM {{ this }}", AFTER_TOP])?;
    fixture.run()?;
    fixture.gains(&["2"])?;
    fixture.fails_after_the_write(&["state", "row"]).map(drop)
}

fn a_state_on_the_source_is_read_before_the_extraction(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.given_table("marks", "n int", &["1"])?;
    fixture.model(&[
        "state: {connector: origin, sql: SELECT MAX(n) AS top_id FROM $marks}",
        AFTER_TOP,
        latest_stopping_test(fixture),
    ])?;
    fixture.run()?;
    fixture.gains(&["2, bad"])?;
    fixture.source.add("marks", &["2"])?;
    fixture.fails(&["nothing_bad"])?;
    fixture.expect_state("top_id=1")?;
    // With both tables gone, the error tells which was read first.
    fixture.source.drop_table("source")?;
    fixture.source.drop_table("marks")?;
    fixture.fails(&["marks"]).map(drop)
}
