//! Rules for the `append` strategy.

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        rows_are_inserted_by_column_name,
        an_unfiltered_append_repeats_rows_and_warns,
        a_merge_header_without_a_key_appends_and_warns,
        a_batch_of_many_rows_arrives_whole,
    ],
}

fn rows_are_inserted_by_column_name(fixture: &mut Fixture) -> Result {
    fixture.given("a text, b text", &["a1, b1"])?;
    fixture.model(&["output.incremental_strategy: append"])?;
    fixture.run()?;
    fixture.given("b text, a text", &["b2, a2"])?;
    counted(&fixture.run_as(Incremental)?, [1, 0, 0])?;
    fixture.expect(&["a1, b1", "a2, b2"])
}

fn an_unfiltered_append_repeats_rows_and_warns(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[])?;
    fixture.run()?;
    let report = fixture.run()?;
    fixture.expect_warning(&report, &["repeat"])?;
    fixture.expect(&["1", "1"])
}

fn a_merge_header_without_a_key_appends_and_warns(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    let config = "materialized='incremental', incremental_strategy='merge'";
    fixture.sql_model(config, "SELECT id FROM $source; -- the end")?;
    fixture.run()?;
    let report = fixture.run()?;
    fixture.expect_warning(&report, &["unique_key"])?;
    fixture.expect(&["1", "1"])
}

fn a_batch_of_many_rows_arrives_whole(fixture: &mut Fixture) -> Result {
    let rows: Vec<_> = (0..50).map(|n: i64| vec![n.into()]).collect();
    fixture.given_values(&crate::fixture::columns("n int")?, &rows)?;
    fixture.model(&[
        "sql: SELECT a.n * 2500 + b.n * 50 + c.n AS id FROM $source a, $source b, $source c",
        "state.sql: SELECT COUNT(*) AS total, COUNT(DISTINCT id) AS ids, MAX(id) AS top_id",
    ])?;
    counted(&fixture.run()?, [125_000, 0, 0])?;
    fixture.expect_state("total=125000, ids=125000, top_id=124999")
}
