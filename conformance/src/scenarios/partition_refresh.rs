//! Rules for the full refresh of a partitioned model, which fills a new table and then swaps it in.

use super::partitions::{ONE_GROUP, list, partitioned, ran};
use super::prelude::*;

listed! {
    AnyPair: [
        the_swap_drops_partitions_that_have_vanished,
        a_failed_refresh_keeps_the_table_and_is_resumed,
        a_changed_definition_starts_the_refresh_anew,
        an_empty_list_cannot_replace_the_table,
        without_incremental_every_run_rebuilds_all,
        a_sql_test_sees_the_whole_table_and_can_stop_the_swap,
        hooks_run_for_each_partition_but_once_around_a_swap,
    ],
}

const OLD: [&str; 3] = ["a, old", "b, old", "c, old"];

fn the_swap_drops_partitions_that_have_vanished(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &OLD, &["state.sql: SELECT MAX(grp) AS top_grp"])?;
    fixture.run()?;
    list(fixture, &["a, 10:00"])?;
    ran(&fixture.run_with(&full_refresh())?, (1, 0))?;
    fixture.expect(&["a, old"])?;
    fixture.expect_state("top_grp=a")?;
    list(fixture, &["a, 10:00", "b, 10:00"])?;
    ran(&fixture.run_as(Incremental)?, (1, 0))?;
    fixture.expect(&["a, old", "b, old"])
}

/// Leaves a full refresh in which `a` and `c` have the value `new`, and `b` has failed.
fn half_refreshed(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &OLD, &[NOTHING_BAD])?;
    fixture.run()?;
    fixture.holds(&["a, new", "b, bad", "c, new"])?;
    ran(&fixture.ends(Outcome::Failed, &full_refresh())?, (2, 1))?;
    fixture.expect(&OLD)?;
    fixture.holds(&["a, newer", "b, newer", "c, newer"])
}

fn a_failed_refresh_keeps_the_table_and_is_resumed(fixture: &mut Fixture) -> Result {
    half_refreshed(fixture)?;
    list(fixture, &["a, 10:00", "b, 10:00", "c, 11:00"])?;
    ran(&fixture.run_as(Full)?, (2, 0))?;
    fixture.expect(&["a, new", "b, newer", "c, newer"])?;
    ran(&fixture.run_as(Incremental)?, (0, 0))
}

fn a_changed_definition_starts_the_refresh_anew(fixture: &mut Fixture) -> Result {
    half_refreshed(fixture)?;
    fixture.amend(&[&format!("{ONE_GROUP} AND 1 = 1")])?;
    ran(&fixture.run_as(Full)?, (3, 0))?;
    fixture.expect(&["a, newer", "b, newer", "c, newer"])
}

fn an_empty_list_cannot_replace_the_table(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &OLD, &[])?;
    fixture.run()?;
    list(fixture, &[])?;
    fixture.fails_with(&full_refresh(), &["partition"]).map(drop)
}

fn without_incremental_every_run_rebuilds_all(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &OLD, &["incremental: false"])?;
    fixture.run()?;
    fixture.holds(&["a, new", "a, new", "b, new"])?;
    ran(&fixture.run_as(Full)?, (3, 0))?;
    fixture.expect(&["a, new", "a, new", "b, new"])
}

fn a_sql_test_sees_the_whole_table_and_can_stop_the_swap(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &OLD, &[])?;
    fixture.run()?;
    let all_three = "SELECT n FROM (SELECT COUNT(*) AS n FROM {{ this }}) t WHERE n <> 3";
    fixture.amend(&[&format!(r#"tests: [{{name: all_three, sql: "{all_three}"}}]"#)])?;
    fixture.run_with(&full_refresh())?;
    fixture.holds(&["a, new"])?;
    fixture.error_of(&full_refresh(), &["all_three"])?;
    fixture.expect(&OLD)?;
    // The rows that failed the test must not be resumed, or no run could ever correct them.
    fixture.holds(&["a, new", "b, new", "c, new"])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["a, new", "b, new", "c, new"])
}

fn hooks_run_for_each_partition_but_once_around_a_swap(fixture: &mut Fixture) -> Result {
    fixture.destination.put("calls", "hook text", &[])?;
    let hooks = [
        "output.pre_exec: INSERT INTO @calls (hook) VALUES ('pre')",
        "output.post_exec: INSERT INTO @calls (hook) VALUES ('post')",
    ];
    partitioned(fixture, &OLD, &hooks)?;
    fixture.run()?;
    fixture.expect_table("calls", &["pre", "post"].repeat(3))?;
    fixture.destination.empty("calls")?;
    fixture.run_with(&full_refresh())?;
    fixture.expect_table("calls", &["pre", "post"])
}
