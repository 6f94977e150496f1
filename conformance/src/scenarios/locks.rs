//! Rules for runs that overlap, and for runs that are stopped.

use alluvia_abi::Value;
use alluvia_core::Interrupt;

use super::prelude::*;
use crate::Failure;
use crate::fixture::columns;

listed! {
    AnyPair: [
        runs_at_once_load_each_row_once,
        a_second_run_fails_naming_the_holder,
        a_timeout_cancels_the_query_and_changes_nothing,
    ],
}

fn runs_at_once_load_each_row_once(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &[])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    for rows in [["1", "2"], ["3", "4"]] {
        fixture.gains(&rows)?;
        fixture.step("three runs at once");
        let projects = [fixture.project()?, fixture.project()?, fixture.project()?];
        let runs = std::thread::scope(|scope| {
            let start = |project| scope.spawn(move || run_alone(project));
            projects.each_ref().map(start).map(|thread| thread.join())
        });
        let mut inserted = 0;
        for run in runs {
            inserted += run.map_err(|_| Failure::new("a run panicked"))??.rows.inserted;
        }
        equal("the rows inserted by all the runs", inserted, 2)?;
    }
    fixture.expect(&["1", "2", "3", "4"])?;
    fixture.expect_no_stage()
}

fn run_alone(project: &alluvia_core::Project) -> Result<alluvia_core::ModelReport> {
    report_of(&project.run(&RunOptions::default(), |_| {})?, SUBJECT, Outcome::Succeeded)
}

/// Loads one row, and then gives the model a query that takes far longer than a scenario does.
fn with_an_endless_query(fixture: &mut Fixture) -> Result {
    let numbers: Vec<_> = (1..=400).map(|n| vec![Value::Integer(n)]).collect();
    fixture.given_values(&columns("n int")?, &numbers)?;
    fixture.model(&[
        "sql: SELECT MAX(a.n) AS id FROM $source a {{ if incremental }}, $source b, $source c, \
         $source d WHERE a.n * b.n + c.n * d.n > a.n + b.n + c.n + d.n {{ end }}",
    ])?;
    fixture.run().map(drop)
}

/// The table must be as the first load left it, and the lock free.
fn expect_nothing_changed(fixture: &mut Fixture) -> Result {
    fixture.expect(&["400"])?;
    fixture.expect_no_stage()?;
    fixture.options.interrupt = Interrupt::default();
    fixture.amend(&["timeout: null"])?;
    fixture.holds(&[])?;
    fixture.run_as(Incremental).map(drop)
}

fn a_second_run_fails_naming_the_holder(fixture: &mut Fixture) -> Result {
    with_an_endless_query(fixture)?;
    fixture.options.lock_timeout = std::time::Duration::ZERO;
    let second = fixture.project()?;
    let interrupt = Interrupt::default();
    fixture.options.interrupt = interrupt.clone();
    let mut refused = None;
    let first = fixture.observe(&RunOptions::default(), |_, event| {
        if let Event::ModelPlanned { .. } = event {
            refused = Some(second.run(&RunOptions::default(), |_| {}));
            interrupt.raise();
        }
        Ok(())
    })?;
    report_of(&first, SUBJECT, Outcome::Interrupted)?;
    let refused = refused.ok_or_else(|| Failure::new("the first run was never planned"))??;
    let error = report_of(&refused, SUBJECT, Outcome::Failed)?.error;
    equal("the error's kind", error.as_ref().map(|error| error.kind()), Some(ErrorKind::Locked))?;
    let holder = std::process::id().to_string();
    mentions(&error.map(|error| error.to_string()).unwrap_or_default(), &[&holder])?;
    expect_nothing_changed(fixture)
}

fn a_timeout_cancels_the_query_and_changes_nothing(fixture: &mut Fixture) -> Result {
    with_an_endless_query(fixture)?;
    fixture.amend(&["timeout: 500ms"])?;
    equal("the error's kind", fixture.fails(&["timeout"])?.kind(), ErrorKind::Timeout)?;
    expect_nothing_changed(fixture)
}
