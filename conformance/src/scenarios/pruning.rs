//! Rules for `prune`, which drops the tables whose models are gone, and no others.

use alluvia_core::PruneOutcome::{Droppable, Dropped, InDoubt, Kept};
use alluvia_core::{PruneOptions, PruneOutcome};

use super::follow::{ON_DESTINATION, ORDERS, totals, view};
use super::partitions::partitioned;
use super::prelude::*;

listed! {
    OneConnector: [
        a_dropped_table_takes_its_state_with_it,
        views_and_change_records_go_too,
        a_table_that_is_not_this_projects_to_drop_stays,
        a_table_in_doubt_goes_only_when_it_is_named,
    ],
}

/// Expects these models' tables to have these outcomes, and no other to be listed.
fn prunes(
    fixture: &mut Fixture,
    (drop, tables): (bool, &[&str]),
    expected: &[(&str, PruneOutcome)],
) -> Result {
    fixture.step(format!("a prune of {tables:?}, which drops: {drop}"));
    let mut options = PruneOptions::default();
    (options.drop, options.tables) = (drop, tables.iter().map(ToString::to_string).collect());
    let orphans = fixture.project()?.prune(&options, |_| {})?;
    let found = Vec::from_iter(orphans.iter().map(|it| (it.model.as_str(), it.outcome)));
    equal(&format!("the outcomes in {orphans:?}"), found.as_slice(), expected)
}

const LIST: (bool, &[&str]) = (false, &[]);
const DROP: (bool, &[&str]) = (true, &[]);

fn a_dropped_table_takes_its_state_with_it(fixture: &mut Fixture) -> Result {
    let checked = ["columns: {val: integer}", "on_bad_rows: quarantine"];
    partitioned(fixture, &["a, 1", "b, bad"], &checked)?;
    fixture.run()?;
    prunes(fixture, DROP, &[])?;
    fixture.remove_model()?;
    prunes(fixture, LIST, &[(SUBJECT, Droppable)])?;
    fixture.expect(&["a, 1"])?;
    prunes(fixture, DROP, &[(SUBJECT, Dropped)])?;
    fixture.expect_no_table()?;
    equal("the rejects", fixture.destination.kind("subject_rejects")?, None)?;
    equal("the ledger's targets", fixture.ledger_targets()?, Vec::new())?;

    fixture.amend(&[])?;
    fixture.run_as(First)?;
    fixture.expect(&["a, 1"])
}

fn views_and_change_records_go_too(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    view(fixture, "paid", r#"SELECT id FROM {{ ref "orders" }}"#)?;
    fixture.given_table("orders", ORDERS, &["1, 1, 11", "2, 1, 20"])?;
    fixture.run()?;
    equal("the change records", fixture.change_records()?.len(), 1)?;
    ["orders", "paid", SUBJECT].iter().try_for_each(|name| fixture.remove_other_model(name))?;
    prunes(fixture, DROP, &[("orders", Dropped), ("paid", Dropped), (SUBJECT, Dropped)])?;
    equal("the view", fixture.destination.kind("paid")?, None)?;
    equal("the change records", fixture.change_records()?, Vec::new())
}

fn a_table_that_is_not_this_projects_to_drop_stays(fixture: &mut Fixture) -> Result {
    const ALL: [&str; 6] = ["adopted", "disabled", "foreign", "live", "needed", "theirs"];
    fixture.given("id int", &["1"])?;
    fixture.destination.create_schema()?;
    fixture.destination.put("adopted", "id int", &[])?;
    fixture.destination.put("foreign", "id int", &["1"])?;
    for (name, project, target) in [("theirs", "another", "dev"), ("live", "conformance", "prod")] {
        fixture.settings(&[&format!("name: {project}")])?;
        fixture.options.target = Some(target.into());
        fixture.other_model(name, &[BY_ID])?;
        fixture.run_all(&RunOptions::default())?;
        fixture.remove_other_model(name)?;
    }
    fixture.options.target = Some("dev".into());
    ["adopted", "disabled", "needed"]
        .iter()
        .try_for_each(|it| fixture.other_model(it, &[BY_ID]))?;
    fixture.run_all(&RunOptions::default())?;
    ["adopted", "needed"].iter().try_for_each(|name| fixture.remove_other_model(name))?;
    fixture.other_model("disabled", &[BY_ID, "enabled: false"])?;
    fixture.model(&[ON_DESTINATION, BY_ID, "sql: SELECT * FROM @needed"])?;

    let kept = [("adopted", Kept), ("disabled", Kept), ("needed", Kept)];
    prunes(fixture, DROP, &kept)?;
    prunes(fixture, (true, &kept.map(|(name, _)| name)), &kept)?;
    ALL.iter().try_for_each(|table| fixture.expect_table(table, &["1"]))
}

fn a_table_in_doubt_goes_only_when_it_is_named(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.other_model("earlier", &[BY_ID])?;
    let snapshot = ["incremental: null", "snapshot: {unique_key: id, strategy: check}"];
    fixture.other_model("versions", &snapshot)?;
    fixture.run_all(&RunOptions::default())?;
    fixture.rename_file("earlier", "later")?;
    fixture.remove_other_model("versions")?;
    prunes(fixture, DROP, &[("earlier", InDoubt), ("versions", InDoubt)])?;
    prunes(fixture, (true, &["versions"]), &[("versions", Dropped)])?;
    fixture.expect_table("earlier", &["1"])
}
