//! Rules for how a partition is known by its value, and for when its rows may be discarded.

use super::partitions::{WATERMARK, list, partitioned, ran};
use super::prelude::*;

listed! {
    AnyPair: [
        a_partition_is_the_same_in_another_type,
        values_that_cannot_be_matched_are_refused,
        an_unasked_rebuild_pauses_before_it_drops_a_partition,
        texts_that_read_as_one_number_are_two_partitions,
        a_text_watermark_advances_by_any_change,
    ],
}

/// Defines a model that loads one row for each value of `$days`, whatever their type.
const BY_DAY: [&str; 2] = ["partitions.sql: SELECT d FROM $days", "sql: SELECT * FROM $source"];

fn a_partition_is_the_same_in_another_type(fixture: &mut Fixture) -> Result {
    let changes = [
        [("d timestamp", "00:00"), ("d timestamptz", "00:00:00Z"), ("d date", "2024-01-31")],
        [("d int", "7"), ("d text", "7"), ("d decimal", "7.0")],
    ];
    fixture.given("id int", &["1"])?;
    for (at, types) in changes.into_iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        fixture.model(&BY_DAY)?;
        for (header, value) in types {
            fixture.given_table("days", header, &[value])?;
            fixture.run()?;
            fixture.expect(&["1"])?;
            equal("the partitions", fixture.project()?.partitions(SUBJECT)?.partitions.len(), 1)?;
        }
    }
    fixture.given_table("days", "d text", &["7", "8"])?;
    ran(&fixture.run_as_planned()?.1, (1, 0))
}

fn values_that_cannot_be_matched_are_refused(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.given_table("days", "d int", &["20240131"])?;
    fixture.model(&BY_DAY)?;
    fixture.run()?;
    fixture.given_table("days", "d date", &["2024-01-31"])?;
    fixture.fails(&[
        "20240131",
        "2024-01-31",
        "alluvia refresh --model subject --full",
        "--adopt",
    ])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["1"])?;
    fixture.given_table("days", "d int", &["1"])?;
    fixture.fails(&["--adopt"])?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    ran(&fixture.run()?, (0, 0))?;
    fixture.expect(&["1", "1"])
}

fn texts_that_read_as_one_number_are_two_partitions(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.given_table("days", "d text", &["7"])?;
    fixture.model(&BY_DAY)?;
    fixture.run()?;
    fixture.given_table("days", "d text", &["7.0"])?;
    ran(&fixture.run()?, (1, 0))
}

fn a_text_watermark_advances_by_any_change(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.given_table("days", "d int, ts text", &["1, v9"])?;
    fixture.model(&["partitions.sql: SELECT d, ts FROM $days", WATERMARK])?;
    fixture.run()?;
    fixture.given_table("days", "d int, ts text", &["1, v10"])?;
    ran(&fixture.run()?, (1, 0))
}

fn an_unasked_rebuild_pauses_before_it_drops_a_partition(fixture: &mut Fixture) -> Result {
    let edit = |value: &str| {
        format!(
            "sql: SELECT grp, '{value}' AS val FROM $source WHERE grp = '{{{{ .partition.grp }}}}'"
        )
    };
    partitioned(fixture, &["a, 1", "b, 2"], &[])?;
    fixture.run()?;
    list(fixture, &["b, 10:00"])?;
    fixture.amend(&[&edit("edited")])?;
    equal("the planned outcome", fixture.plan(|_| {})?.outcome, Outcome::Paused)?;
    let reason = fixture.ends(Outcome::Paused, &RunOptions::default())?.reason.unwrap_or_default();
    mentions(&reason, &["grp=a", "change_mode: patch", "alluvia refresh --model subject --full"])?;
    fixture.expect_no_stage()?;
    fixture.expect(&["a, 1", "b, 2"])?;

    fixture.amend(&["change_mode: patch"])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["a, 1", "b, 2"])?;

    fixture.amend(&["change_mode: reset", &edit("again")])?;
    fixture.ends(Outcome::Paused, &named())?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["b, again"])
}
