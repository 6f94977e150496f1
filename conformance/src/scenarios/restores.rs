//! Rules for a table and its ledger that are restored from backups of different ages.

use super::partitions::{list, partitioned, ran};
use super::prelude::*;

listed! {
    AnyPair: [
        an_older_ledger_repeats_no_partition,
        an_older_table_catches_up_by_its_cursor_or_state,
        an_older_table_catches_up_on_its_partitions,
        an_older_ledger_repeats_no_row_of_a_state,
        a_state_that_the_table_cannot_give_refuses_or_warns,
        an_emptied_table_loads_its_partitions_again,
        an_emptied_refresh_starts_over,
        another_projects_table_is_refused_until_it_is_adopted,
    ],
    OneConnector: [a_state_that_also_reads_the_source_is_not_taken_early],
}

const LEDGER: [&str; 2] = ["models", "partitions"];

fn an_older_ledger_repeats_no_partition(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, 1", "b, 2", "c, 3"], &[])?;
    list(fixture, &["a, 10:00"])?;
    fixture.run()?;
    fixture.back_up(&LEDGER)?;
    list(fixture, &["a, 10:00", "b, 10:00", "c, 10:00"])?;
    fixture.run()?;
    fixture.restore(&LEDGER)?;
    fixture.run()?;
    fixture.expect(&["a, 1", "b, 2", "c, 3"])
}

fn an_older_table_catches_up_by_its_cursor_or_state(fixture: &mut Fixture) -> Result {
    let models: [&[&str]; 4] = [
        &["cursor: id"],
        &["cursor: id", BY_ID],
        &[TOP_ID, AFTER_TOP],
        &[TOP_ID, AFTER_TOP, BY_ID],
    ];
    for (at, lines) in models.into_iter().enumerate() {
        let table = format!("subject_{at}");
        fixture.start_over(&table);
        fixture.given("id int", &["1"])?;
        fixture.model(lines)?;
        fixture.run()?;
        fixture.back_up(&[&table])?;
        fixture.gains(&["2", "3"])?;
        fixture.run()?;
        fixture.restore(&[&table])?;
        fixture.gains(&["4"])?;
        fixture.run_as_planned()?;
        fixture.expect(&["1", "2", "3", "4"])?;
    }
    Ok(())
}

fn an_older_table_catches_up_on_its_partitions(fixture: &mut Fixture) -> Result {
    for (at, lines) in [&[][..], &["output.unique_key: grp"]].into_iter().enumerate() {
        let table = format!("subject_{at}");
        fixture.start_over(&table);
        partitioned(fixture, &["a, 1", "b, 2"], lines)?;
        list(fixture, &["a, 10:00", "b, 10:00"])?;
        fixture.run()?;
        fixture.back_up(&[&table])?;
        fixture.holds(&["a, 1", "b, changed", "c, 3"])?;
        list(fixture, &["a, 10:00", "b, 11:00", "c, 11:00"])?;
        fixture.run()?;
        fixture.restore(&[&table])?;
        let (_, report) = fixture.run_as_planned()?;
        fixture.expect_warning(&report, &["lacks rows"])?;
        fixture.expect(&["a, 1", "b, changed", "c, 3"])?;
        let report = fixture.run()?;
        ran(&report, (0, 0))?;
        equal("the warnings", report.warnings, Vec::new())?;
    }
    Ok(())
}

/// Loads one row, backs up `tables`, loads two more, and puts the backup back.
fn after_a_restore(fixture: &mut Fixture, state: &str, tables: &[&str]) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[state, AFTER_TOP])?;
    fixture.run()?;
    fixture.back_up(tables)?;
    fixture.gains(&["2", "3"])?;
    fixture.run()?;
    fixture.restore(tables)
}

fn an_older_ledger_repeats_no_row_of_a_state(fixture: &mut Fixture) -> Result {
    after_a_restore(fixture, TOP_ID, &LEDGER)?;
    fixture.run()?;
    fixture.expect(&["1", "2", "3"])
}

fn a_state_that_the_table_cannot_give_refuses_or_warns(fixture: &mut Fixture) -> Result {
    // A join stands for anything else that a state may depend on, such as the clock.
    let state =
        "state.sql: SELECT MAX(t.id) AS top_id FROM {{ this }} AS t CROSS JOIN {{ this }} AS u";
    after_a_restore(fixture, state, &LEDGER)?;
    fixture.fails(&["more rows", "alluvia refresh --model subject --full"])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["1", "2", "3"])?;

    fixture.destination.delete(SUBJECT, "id = 3")?;
    let report = fixture.run()?;
    fixture.expect_warning(&report, &["lacks rows", "--full", "--adopt"])?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    equal("the warnings", fixture.run()?.warnings, Vec::new())
}

fn a_state_that_also_reads_the_source_is_not_taken_early(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[
        "state.sql: SELECT MAX(s.id) AS top_id FROM {{ this }} AS t, $source AS s",
        AFTER_TOP,
    ])?;
    fixture.run()?;
    fixture.gains(&["2"])?;
    fixture.run()?;
    fixture.expect(&["1", "2"])
}

fn an_emptied_table_loads_its_partitions_again(fixture: &mut Fixture) -> Result {
    let by_value = ["output.incremental_strategy: partition_overwrite", "output.partition_by: grp"];
    for (at, lines) in [&[][..], &["output.unique_key: grp"], &by_value].into_iter().enumerate() {
        let table = format!("subject_{at}");
        fixture.start_over(&table);
        partitioned(fixture, &["a, 1", "b, 2"], lines)?;
        fixture.run()?;
        fixture.destination.empty(&table)?;
        fixture.run()?;
        fixture.expect(&["a, 1", "b, 2"])?;
    }
    Ok(())
}

fn an_emptied_refresh_starts_over(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, 1", "b, 2"], &[NOTHING_BAD])?;
    fixture.run()?;
    fixture.holds(&["a, 3", "b, bad"])?;
    fixture.error_of(&full_refresh(), &["nothing_bad"])?;
    for stage in fixture.destination.stages()? {
        fixture.destination.empty(stage.as_str())?;
    }
    fixture.holds(&["a, 3", "b, 4"])?;
    fixture.run_as(Full)?;
    fixture.expect(&["a, 3", "b, 4"])
}

fn another_projects_table_is_refused_until_it_is_adopted(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["incremental: null", "materialize: true"])?;
    fixture.run()?;
    fixture.settings(&["name: other"])?;
    fixture.holds(&["2"])?;
    fixture.fails(&["conformance", "other", "--adopt"])?;
    fixture.fails_with(&full_refresh(), &["--adopt"])?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    fixture.run()?;
    fixture.expect(&["2"])?;
    fixture.settings(&["name: conformance"])?;
    fixture.fails(&["--adopt"]).map(drop)
}
