//! Rules for a connector that names the only targets that may write to it.

use alluvia_abi::Render;
use alluvia_core::{PlanOptions, VerifyOptions};

use super::prelude::*;

listed! {
    OneConnector: [another_target_reads_and_never_writes],
    TwoConnectors: [another_target_may_copy_from_it],
}

const REFUSAL: [&str; 2] = ["the target \"dev\" may not write", "--target prod"];

fn is_refusal(error: Option<alluvia_core::Error>) -> Result {
    mentions(&error.map(|error| format!("{error:#}")).unwrap_or_default(), &REFUSAL)
}

fn another_target_reads_and_never_writes(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.settings(&["connectors.destination.targets: [prod]"])?;
    fixture.options.target = Some("prod".into());
    fixture.run_as(First)?;
    fixture.gains(&["2"])?;

    fixture.options.target = Some("dev".into());
    fixture.fails(&REFUSAL)?;
    let (project, mut plan, mut verify) =
        (fixture.project()?, PlanOptions::default(), VerifyOptions::default());
    let planned = project.plan(&plan, |_| {})?.remove(0);
    equal("the planned run", planned.kind, Some(Incremental))?;
    mentions(&planned.caveats.join(" "), &REFUSAL[..1])?;
    plan.rows = true;
    is_refusal(project.plan(&plan, |_| {})?.remove(0).error)?;
    for repair in [false, true] {
        verify.repair = repair;
        is_refusal(project.verify(&verify, |_| {})?.remove(0).error)?;
    }
    let table = fixture.destination.render(Render::Table(fixture.destination.name(SUBJECT)))?;
    let mut session = project.connect("destination")?;
    is_refusal(session.query(&format!("DELETE FROM {table} WHERE id = 1")).err())?;
    equal("the rows", session.query(&format!("SELECT id FROM {table}"))?.values.len(), 1)?;
    equal("the runs", project.history(&Selection::default(), 10)?.len(), 1)
}

fn another_target_may_copy_from_it(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["cursor: id"])?;
    fixture.settings(&["connectors.origin.targets: [prod]"])?;
    fixture.run_as(First)?;
    fixture.amend(&["pre_exec: DELETE FROM $source WHERE id = 1"])?;
    fixture.fails(&REFUSAL)?;
    equal("the source's rows", fixture.source.read("source")?.values.len(), 1)
}
