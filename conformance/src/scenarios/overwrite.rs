//! Rules for the strategies that replace groups of rows: `delete+insert` and `partition_overwrite`.

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        delete_insert_replaces_all_rows_of_each_key,
        a_value_in_the_batch_replaces_its_partition,
        partition_by_may_be_an_expression,
        an_empty_batch_overwrites_nothing,
        partition_by_must_resolve_against_the_batch,
    ],
}

const OVERWRITE: &str = "output.incremental_strategy: partition_overwrite";
const BY_GROUP: &str = "output.partition_by: grp";

/// Both strategies must treat the groups of `grp` alike. NULL is a group too.
fn replaces_groups(fixture: &mut Fixture, lines: &[&str]) -> Result {
    fixture.given("grp text, n int", &["a, 1", "a, 2", "b, 3", "NULL, 4", "NULL, 5"])?;
    fixture.model(lines)?;
    fixture.run()?;
    fixture.holds(&["a, 6", "c, 7", "c, 7"])?;
    counted(&fixture.run_as(Incremental)?, [3, 0, 2])?;
    fixture.expect(&["a, 6", "b, 3", "c, 7", "c, 7", "NULL, 4", "NULL, 5"])?;
    fixture.holds(&["NULL, 8", "b, 9", "b, 10"])?;
    counted(&fixture.run()?, [3, 0, 3])?;
    fixture.expect(&["a, 6", "b, 9", "b, 10", "c, 7", "c, 7", "NULL, 8"])
}

fn delete_insert_replaces_all_rows_of_each_key(fixture: &mut Fixture) -> Result {
    replaces_groups(
        fixture,
        &["output.incremental_strategy: delete+insert", "output.unique_key: grp"],
    )
}

fn a_value_in_the_batch_replaces_its_partition(fixture: &mut Fixture) -> Result {
    replaces_groups(fixture, &[OVERWRITE, BY_GROUP])
}

fn partition_by_may_be_an_expression(fixture: &mut Fixture) -> Result {
    fixture.given("a int, b int", &["1, 1", "0, 2", "1, 2", "NULL, 1"])?;
    fixture.model(&[OVERWRITE, "output.partition_by: a + b"])?;
    fixture.run()?;
    fixture.holds(&["2, 0", "5, NULL"])?;
    fixture.run()?;
    fixture.expect(&["2, 0", "1, 2", "5, NULL"])
}

fn an_empty_batch_overwrites_nothing(fixture: &mut Fixture) -> Result {
    fixture.given("grp text", &["a", "NULL"])?;
    fixture.model(&[OVERWRITE, BY_GROUP])?;
    fixture.run()?;
    fixture.holds(&[])?;
    fixture.run()?;
    fixture.expect(&["a", "NULL"])
}

fn partition_by_must_resolve_against_the_batch(fixture: &mut Fixture) -> Result {
    fixture.given("grp text, n int", &["a, 1", "NULL, 2"])?;
    fixture.model(&[OVERWRITE, BY_GROUP, "output.on_schema_change: ignore"])?;
    fixture.run()?;
    fixture.given("n int", &["3"])?;
    fixture.fails(&["grp"]).map(drop)
}
