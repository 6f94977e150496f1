//! Rules for `plan`, which says what the next run will do.

use super::partitions::{list, partitioned};
use super::prelude::*;

listed! {
    AnyPair: [
        a_plan_gives_the_counts_of_a_merge,
        a_plan_gives_the_counts_of_partitions_that_share_keys,
        a_plan_shows_a_new_column_and_the_statements_and_adds_nothing,
    ],
}

fn a_plan_gives_the_counts_of_a_merge(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int", &["1, 1", "2, 1", "3, 5", "NULL, 1"])?;
    fixture.model(&[BY_ID, "output.latest_by: n", "output.delete_when: n = 9"])?;
    fixture.run_as_planned()?;
    fixture.holds(&["1, 9", "2, 2", "2, 3", "3, 4", "NULL, 2", "4, 1", "5, 9"])?;
    super::counted(&fixture.run_as_planned()?.1, [1, 2, 1])
}

fn a_plan_gives_the_counts_of_partitions_that_share_keys(fixture: &mut Fixture) -> Result {
    partitioned(fixture, &["a, x", "b, x", "c, y"], &["output.unique_key: val"])?;
    fixture.run_as_planned()?;
    fixture.gains(&["a, z", "d, z"])?;
    list(fixture, &["a, 11:00", "b, 10:00", "c, 10:00", "d, 10:00"])?;
    let (plan, report) = fixture.run_as_planned()?;
    let due = plan.partitions.map(|due| [due.listed, due.new, due.changed, due.failed]);
    equal("the partitions listed, new, changed and failed", due, Some([4, 1, 1, 0]))?;
    super::counted(&report, [1, 2, 0])
}

fn a_plan_shows_a_new_column_and_the_statements_and_adds_nothing(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID, "output.on_schema_change: append_new_columns"])?;
    fixture.run()?;
    fixture.given("id int, fresh text", &["1, a"])?;
    let plan = fixture.plan(|options| options.statements = true)?;
    plan.error.map_or(Ok(()), Err)?;
    let added = plan.schema_change.map(|change| change.added.join(", ").to_lowercase());
    equal("the new columns", added.as_deref(), Some("fresh"))?;
    equal("the counts, which were not asked for", plan.rows, None)?;
    mentions(&format!("{:?}", plan.statements).to_lowercase(), &["alter table", "insert"])
}
