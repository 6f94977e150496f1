//! Rules for hooks and retries.

use super::prelude::*;

listed! {
    AnyPair: [
        each_hook_runs_once_and_the_rows_land,
        a_pre_hook_on_the_source_runs_before_the_query,
        a_failed_pre_hook_stops_the_model,
        a_post_hook_runs_only_after_a_commit,
        a_failed_post_hook_leaves_the_rows_committed,
        an_error_that_matches_is_retried_until_it_passes,
        retries_end_and_their_delay_doubles,
        an_error_that_will_not_pass_is_not_retried,
    ],
}

const COUNT_AFTER: &str =
    "output.post_exec: INSERT INTO @calls (n) SELECT COUNT(*) FROM {{ this }}";

fn each_hook_runs_once_and_the_rows_land(fixture: &mut Fixture) -> Result {
    fixture.destination.put("calls", "n int", &[])?;
    fixture.given("id int", &["1"])?;
    let script = "INSERT INTO @calls (n) VALUES (-1); INSERT INTO @calls (n) VALUES (-2);";
    fixture.model(&[BY_ID, &format!("output.pre_exec: {script}"), COUNT_AFTER])?;
    fixture.run()?;
    fixture.gains(&["2"])?;
    fixture.run()?;
    fixture.expect(&["1", "2"])?;
    fixture.expect_table("calls", &["-1", "-2", "1", "-1", "-2", "2"])
}

fn a_pre_hook_on_the_source_runs_before_the_query(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &[])?;
    fixture.model(&[BY_ID, "pre_exec: INSERT INTO $source (id) VALUES (7)"])?;
    fixture.run()?;
    fixture.expect(&["7"])
}

fn a_failed_pre_hook_stops_the_model(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID, "output.pre_exec: INSERT INTO @absent (n) VALUES (1)"])?;
    fixture.fails(&["absent"]).map(drop)
}

fn a_post_hook_runs_only_after_a_commit(fixture: &mut Fixture) -> Result {
    fixture.destination.put("calls", "n int", &[])?;
    fixture.given("id int, val text", &["1, bad"])?;
    fixture.model(&[BY_ID, NOTHING_BAD, COUNT_AFTER])?;
    fixture.fails(&["nothing_bad"])?;
    fixture.expect_table("calls", &[])
}

fn a_failed_post_hook_leaves_the_rows_committed(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    let retry = "retry: {attempts: 2, delay: 1ms, if_error_matches: ['(?i)calls']}";
    fixture.model(&[COUNT_AFTER, retry])?;
    let report = fixture.ends(Outcome::Failed, &RunOptions::default())?;
    equal("the rows inserted", report.rows.inserted, 1)?;
    fixture.expect(&["1"])
}

const READS_LATE: &str = "sql: SELECT * FROM $late";
const RETRIES_LATE: &str = "retry.if_error_matches: ['(?i)late']";

fn an_error_that_matches_is_retried_until_it_passes(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    let patient = "retry: {attempts: 600, delay: 100ms, exponential_backoff: false}";
    fixture.model(&[READS_LATE, patient, RETRIES_LATE])?;
    let run = fixture.observe(&RunOptions::default(), |fixture, event| match event {
        Event::Retrying { attempt: 2, .. } => fixture.source.copy("source", "late"),
        _ => Ok(()),
    })?;
    report_of(&run, SUBJECT, Outcome::Succeeded)?;
    fixture.expect(&["1"])
}

/// Returns the number and delay of each retry of a model that never succeeds.
fn retries(fixture: &mut Fixture, lines: &[&str]) -> Result<Vec<(u32, f64)>> {
    fixture.model(&[&[READS_LATE], lines].concat())?;
    let mut retries = Vec::new();
    let run = fixture.observe(&RunOptions::default(), |_, event| {
        if let Event::Retrying { attempt, delay_seconds, .. } = event {
            retries.push((*attempt, *delay_seconds));
        }
        Ok(())
    })?;
    report_of(&run, SUBJECT, Outcome::Failed).map(|_| retries)
}

fn retries_end_and_their_delay_doubles(fixture: &mut Fixture) -> Result {
    let found = retries(fixture, &["retry.delay: 10ms", RETRIES_LATE])?;
    equal("the retries", found, vec![(2, 0.01), (3, 0.02)])
}

fn an_error_that_will_not_pass_is_not_retried(fixture: &mut Fixture) -> Result {
    let found = retries(fixture, &["retry: {delay: 1ms, if_error_matches: [another error]}"])?;
    equal("the retries", found, Vec::new())
}
