//! Rules for models that run once for each row of a `partitions` query.

use alluvia_abi::Value;
use alluvia_core::{ModelReport, PartitionState};

use super::prelude::*;
use crate::fixture::columns;

listed! {
    AnyPair: [
        only_new_partitions_run,
        a_partition_runs_again_when_its_watermark_advances,
        a_partition_that_comes_back_empty_is_cleared,
        under_append_a_partition_replaces_its_own_rows,
        a_partition_that_vanishes_keeps_its_rows,
        a_failed_partition_spares_the_others_and_runs_again,
        only_the_errored_or_the_named_partitions_can_be_run,
        partitions_are_picked_by_their_values,
        partitions_are_applied_in_listed_order,
        two_partitions_cannot_bring_one_partition_by_value,
        a_change_in_the_lists_columns_waits_for_a_full_refresh,
        incremental_is_false_for_all_of_a_full_build,
        a_later_partition_may_bring_a_new_column,
        a_partitions_value_stays_text,
        state_is_stored_once_all_partitions_have_landed,
        an_empty_table_does_not_run_its_partitions_again,
        a_foreign_table_is_not_adopted,
    ],
    TwoConnectors: [the_list_may_come_from_another_connector],
}

pub(super) const HEADER: &str = "grp text, val text";
pub(super) const LIST: &str = "partitions.sql: SELECT grp, ts FROM $parts ORDER BY grp";
pub(super) const WATERMARK: &str = "partitions_watermark: ts";
pub(super) const ONE_GROUP: &str = "sql: SELECT * FROM $source WHERE grp = '{{ .partition.grp }}'";

/// Sets the partitions. Each row is a group and its watermark.
pub(super) fn list(fixture: &mut Fixture, partitions: &[&str]) -> Result {
    fixture.given_table("parts", "grp text, ts timestamp", partitions)
}

/// Makes a source with `rows`, and a model with the partitions `a`, `b` and `c`.
pub(super) fn partitioned(fixture: &mut Fixture, rows: &[&str], lines: &[&str]) -> Result {
    fixture.given(HEADER, rows)?;
    list(fixture, &["a, 10:00", "b, 10:00", "c, 10:00"])?;
    fixture.model(&[&[LIST, WATERMARK, ONE_GROUP], lines].concat())
}

/// Expects that this many partitions succeeded and failed.
pub(super) fn ran(report: &ModelReport, expected: (usize, usize)) -> Result {
    let found = report.partitions.map(|counts| (counts.succeeded, counts.failed));
    equal("the partitions that succeeded and failed", found, Some(expected))
}

fn expect_states(fixture: &mut Fixture, expected: &[PartitionState]) -> Result {
    let list = fixture.project()?.partitions(SUBJECT)?.partitions;
    let found: Vec<_> = list.iter().map(|partition| partition.state).collect();
    equal("the partitions' states", found.as_slice(), expected)
}

fn only_new_partitions_run(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["a, 1", "a, 2", "b, 3"])?;
    let groups = "partitions.sql: SELECT DISTINCT grp FROM $source ORDER BY grp";
    fixture.model(&[groups, ONE_GROUP])?;
    ran(&fixture.run_as(First)?, (2, 0))?;
    fixture.gains(&["a, late", "c, 4"])?;
    expect_states(fixture, &[PartitionState::Done, PartitionState::Done, PartitionState::Pending])?;
    ran(&fixture.run_as(Incremental)?, (1, 0))?;
    ran(&fixture.run()?, (0, 0))?;
    let status = fixture.status()?;
    equal("the partitions of the status", status.partitions.map(|it| it.succeeded), Some(3))?;
    equal("the kind of its last run", status.last_run.and_then(|it| it.kind), Some(Incremental))?;
    fixture.expect_columns("grp, val, _alluvia_partition")?;
    fixture.expect(&["a, 1", "a, 2", "b, 3", "c, 4"])
}

/// After `a` has advanced, `b` stood still and `c` gone back, only `a` must have new rows.
fn replaces_what_advanced(fixture: &mut Fixture, lines: &[&str]) -> Result {
    partitioned(fixture, &["a, old", "a, old", "b, old", "c, old"], lines)?;
    fixture.run()?;
    fixture.holds(&["a, new", "b, new", "c, new"])?;
    list(fixture, &["a, 10:00:00.000001", "b, 10:00", "c, 09:00"])?;
    ran(&fixture.run()?, (1, 0))?;
    fixture.expect(&["a, new", "b, old", "c, old"])
}

fn a_partition_runs_again_when_its_watermark_advances(fixture: &mut Fixture) -> Result {
    replaces_what_advanced(fixture, &[])
}

fn under_append_a_partition_replaces_its_own_rows(fixture: &mut Fixture) -> Result {
    replaces_what_advanced(fixture, &["output.incremental_strategy: append"])
}

fn a_partition_that_comes_back_empty_is_cleared(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, 1", "b, 2"], &[])?;
    fixture.run()?;
    fixture.holds(&[])?;
    list(fixture, &["a, 11:00", "b, 10:00"])?;
    super::counted(&fixture.run()?, [0, 0, 1])?;
    fixture.expect(&["b, 2"])
}

fn a_partition_that_vanishes_keeps_its_rows(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, 1", "b, 2"], &[])?;
    fixture.run()?;
    list(fixture, &[])?;
    ran(&fixture.run()?, (0, 0))?;
    list(fixture, &["a, 10:00"])?;
    ran(&fixture.run()?, (0, 0))?;
    fixture.expect(&["a, 1", "b, 2"])
}

fn a_failed_partition_spares_the_others_and_runs_again(fixture: &mut Fixture) -> Result {
    use PartitionState::{Done, Errored};
    let reads = r#"sql: SELECT * FROM {{ if eq .partition.grp "a" }} $late {{ else }} $source {{ end }}
        WHERE grp = '{{ .partition.grp }}'"#;
    partitioned(fixture, &["b, bad", "c, 3"], &[reads, NOTHING_BAD])?;
    ran(&fixture.ends(Outcome::Failed, &RunOptions::default())?, (1, 2))?;
    fixture.expect(&["c, 3"])?;
    fixture.expect_no_stage()?;
    expect_states(fixture, &[Errored, Errored, Done])?;
    fixture.given_table("late", HEADER, &["a, 1"])?;
    fixture.holds(&["b, 2", "c, changed"])?;
    ran(&fixture.run()?, (2, 0))?;
    expect_states(fixture, &[Done, Done, Done])?;
    fixture.expect(&["a, 1", "b, 2", "c, 3"])
}

fn only_the_errored_or_the_named_partitions_can_be_run(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, old", "b, bad", "c, old"], &[NOTHING_BAD])?;
    fixture.ends(Outcome::Failed, &RunOptions::default())?;
    fixture.holds(&["a, new", "b, new", "c, new", "d, new"])?;
    fixture.source.add("parts", &["d, 10:00"])?;
    let mut run = named();
    run.errored_partitions = true;
    ran(&fixture.run_with(&run)?, (1, 0))?;
    let first = fixture.project()?.partitions(SUBJECT)?.partitions.into_iter().take(1);
    let mut run = named();
    run.partitions = first.map(|partition| partition.key).collect();
    ran(&fixture.run_with(&run)?, (1, 0))?;
    fixture.expect(&["a, new", "b, new", "c, old"])
}

fn partitions_are_applied_in_listed_order(fixture: &mut Fixture) -> Result {
    // Each partition writes its own id and the next, so every row shows which came later.
    fixture.given(
        "grp int, id int",
        &["1, 1", "1, 2", "2, 2", "2, 3", "3, 3", "3, 4", "4, 4", "4, 5"],
    )?;
    fixture.model(&[
        "partitions.sql: SELECT DISTINCT grp FROM $source ORDER BY grp DESC",
        "partitions_concurrency: 3",
        "sql: SELECT * FROM $source WHERE grp = {{ .partition.grp }}",
        BY_ID,
    ])?;
    for run in [RunOptions::default(), full_refresh()] {
        ran(&fixture.run_with(&run)?, (4, 0))?;
        fixture.expect(&["1, 1", "1, 2", "2, 3", "3, 4", "4, 5"])?;
    }
    fixture.expect_columns("grp, id")
}

fn two_partitions_cannot_bring_one_partition_by_value(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["east, shared", "north, own", "west, shared"])?;
    list(fixture, &["east, 10:00", "north, 10:00", "west, 10:00"])?;
    fixture.model(&[LIST, WATERMARK, ONE_GROUP, "output.partition_by: val"])?;
    let report = fixture.ends(Outcome::Failed, &RunOptions::default())?;
    ran(&report, (2, 1))?;
    let west = fixture.project()?.partitions(SUBJECT)?.partitions.pop().and_then(|west| west.error);
    mentions(&west.unwrap_or_default(), &["east", "west"])?;
    fixture.expect(&["east, shared", "north, own"])
}

fn a_change_in_the_lists_columns_waits_for_a_full_refresh(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, 1"], &["partitions.sql: SELECT * FROM $parts"])?;
    fixture.run()?;
    fixture.given_table("parts", "grp text, region text, ts timestamp", &["a, eu, 10:00"])?;
    fixture.fails(&["region", "full"])?;
    fixture.run_with(&full_refresh())?;
    ran(&fixture.run()?, (0, 0))?;
    fixture.expect(&["a, 1"])
}

fn incremental_is_false_for_all_of_a_full_build(fixture: &mut Fixture) -> Result {
    let sql = "sql: SELECT grp, {{ if incremental }} 1 {{ else }} 0 {{ end }} AS n \
               FROM $source WHERE grp = '{{ .partition.grp }}'";
    partitioned(fixture, &["a, 1", "b, 2", "d, 4"], &[sql])?;
    fixture.run()?;
    fixture.source.add("parts", &["d, 10:00"])?;
    fixture.run()?;
    fixture.expect(&["a, 0", "b, 0", "d, 1"])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["a, 0", "b, 0", "d, 0"])
}

fn a_later_partition_may_bring_a_new_column(fixture: &mut Fixture) -> Result {
    let sql = r#"sql: SELECT grp {{ if eq .partition.grp "b" }}, val {{ end }}
        FROM $source WHERE grp = '{{ .partition.grp }}'"#;
    partitioned(fixture, &["a, 1", "b, 2", "c, 3"], &[sql])?;
    ran(&fixture.ends(Outcome::Failed, &RunOptions::default())?, (2, 1))?;
    fixture.amend(&["output.on_schema_change: append_new_columns"])?;
    for run in [RunOptions::default(), full_refresh()] {
        fixture.run_with(&run)?;
        fixture.expect(&["a, NULL", "b, 2", "c, NULL"])?;
    }
    Ok(())
}

fn a_partitions_value_stays_text(fixture: &mut Fixture) -> Result {
    let names = ["O'Brien", "back\\", "x' OR ''='", "{{ .env.x }} é\n--"];
    let rows = names.map(|name| vec![Value::from(name)]);
    fixture.given_values(&columns("grp text")?, &rows)?;
    fixture.model(&["partitions.sql: SELECT grp FROM $source", ONE_GROUP])?;
    ran(&fixture.run()?, (4, 0))?;
    ran(&fixture.run()?, (0, 0))?;
    crate::fixture::same_rows("the table", &rows, &fixture.values(&["grp"])?)
}

fn state_is_stored_once_all_partitions_have_landed(fixture: &mut Fixture) -> Result {
    let state = "state.sql: SELECT MAX(grp) AS top_grp FROM {{ this }}";
    partitioned(fixture, &["a, 1", "d, bad", "e, 5"], &[state, NOTHING_BAD])?;
    fixture.run()?;
    list(fixture, &["d, 10:00", "e, 10:00"])?;
    ran(&fixture.ends(Outcome::Failed, &RunOptions::default())?, (1, 1))?;
    fixture.expect_state("top_grp=a")?;
    fixture.holds(&["d, 4"])?;
    fixture.run()?;
    fixture.expect_state("top_grp=e")
}

fn an_empty_table_does_not_run_its_partitions_again(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &[], &[])?;
    ran(&fixture.run()?, (3, 0))?;
    fixture.holds(&["a, 1"])?;
    ran(&fixture.run()?, (0, 0))?;
    fixture.destination.drop_table(SUBJECT)?;
    ran(&fixture.run_as(First)?, (3, 0))?;
    fixture.expect(&["a, 1"])
}

fn a_foreign_table_is_not_adopted(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, HEADER, &["a, theirs"])?;
    partitioned(fixture, &["a, 1"], &[])?;
    fixture.fails(&["--adopt"])?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    fixture.expect(&["a, 1"])
}

fn the_list_may_come_from_another_connector(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["a, 1", "b, 2"])?;
    fixture.destination.put("wanted", "grp text", &["b"])?;
    fixture.model(&[
        "partitions: {connector: destination, sql: SELECT grp FROM @wanted}",
        ONE_GROUP,
    ])?;
    fixture.run()?;
    fixture.expect(&["b, 2"])
}

fn partitions_are_picked_by_their_values(fixture: &mut Fixture) -> Result {
    let picked = |choices: &[&str]| {
        options(|run| run.partitions = choices.iter().map(ToString::to_string).collect())
    };
    fixture.given("grp text, dt date", &["a, 2024-01-30", "a, 2024-01-31", "b, 2024-01-30"])?;
    let list = "partitions.sql: SELECT grp, dt FROM $source";
    fixture.model(&[list, "sql: SELECT '{{ .partition.grp }}' AS grp"])?;
    fixture.run()?;
    ran(&fixture.run_with(&picked(&["dt=2024-01-30"]))?, (2, 0))?;
    ran(&fixture.run_with(&picked(&["DT=2024-01-30 00:00:00,grp=b"]))?, (1, 0))?;
    ran(&fixture.run_with(&picked(&["dt=2024-01-31", "grp=b"]))?, (2, 0))?;
    fixture.fails_with(&picked(&["grp=a", "grp=b,dt=2024-01-31"]), &["no listed partition has"])?;
    fixture.fails_with(&picked(&["day=2024-01-30"]), &["no value named", "grp"]).map(drop)
}
