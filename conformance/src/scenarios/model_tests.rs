//! Rules for a model's `tests`, which run before its commit.

use alluvia_core::TestOutcome;

use super::prelude::*;

listed! {
    AnyPair: [
        a_broken_assert_changes_nothing_and_shows_rows,
        a_broken_sql_test_changes_nothing_and_shows_rows,
        an_assert_sees_only_incoming_rows_and_passes_null,
        a_sql_test_sees_old_and_new_rows_together,
        a_warning_test_only_reports,
        a_test_that_cannot_run_fails_the_model,
        tests_can_be_run_on_the_tables_as_they_stand,
    ],
}

/// `test` must stop a first load, an incremental run and a full refresh.
fn stops_every_kind_of_run(fixture: &mut Fixture, test: &str) -> Result {
    let parts = ["nothing_bad", "4711"];
    fixture.given("id int, val text", &["4711, bad"])?;
    fixture.model(&[BY_ID, TOP_ID, test])?;
    equal("the error's kind", fixture.fails(&parts)?.kind(), ErrorKind::Data)?;
    fixture.holds(&["1, a"])?;
    fixture.run_as(First)?;
    fixture.holds(&["1, changed", "4711, bad"])?;
    fixture.fails_with(&full_refresh(), &parts)?;
    if test == NOTHING_BAD { fixture.fails(&parts) } else { fixture.fails_after_the_write(&parts) }
        .map(drop)
}

fn a_broken_assert_changes_nothing_and_shows_rows(fixture: &mut Fixture) -> Result {
    stops_every_kind_of_run(fixture, NOTHING_BAD)
}

fn a_broken_sql_test_changes_nothing_and_shows_rows(fixture: &mut Fixture) -> Result {
    stops_every_kind_of_run(fixture, NOTHING_BAD_WRITTEN)
}

fn an_assert_sees_only_incoming_rows_and_passes_null(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, bad"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.amend(&[NOTHING_BAD])?;
    fixture.holds(&["2, NULL"])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, bad", "2, NULL"])
}

fn a_sql_test_sees_old_and_new_rows_together(fixture: &mut Fixture) -> Result {
    let repeats = "SELECT id FROM {{ this }} GROUP BY id HAVING COUNT(*) > 1";
    fixture.given("id int", &["1"])?;
    fixture.model(&[&format!(r#"tests: [{{name: unique_ids, sql: "{repeats}"}}]"#)])?;
    fixture.run()?;
    fixture.fails_after_the_write(&["unique_ids"]).map(drop)
}

fn a_warning_test_only_reports(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[
        BY_ID,
        r#"tests: [{name: incoming, assert: id > 1, severity: warn},
                   {name: written, sql: "SELECT id FROM {{ this }}", severity: warn}]"#,
    ])?;
    for kind in [First, Incremental] {
        let report = fixture.run_as(kind)?;
        fixture.expect_warning(&report, &["incoming", "written"])?;
    }
    fixture.expect(&["1"])
}

fn a_test_that_cannot_run_fails_the_model(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID, "tests: [{name: misspelt, assert: absent > 0}]"])?;
    fixture.fails(&["misspelt", "absent"]).map(drop)
}

fn tests_can_be_run_on_the_tables_as_they_stand(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture
        .amend(&[r#"tests: [{name: a_holds, assert: id > 0}, {name: b_breaks, assert: id > 1},
        {name: c_warns, sql: "SELECT id FROM {{ this }}", severity: warn}]"#])?;
    fixture
        .file("tests/d_zero.sql", "SELECT COUNT(*) AS n FROM {{ ref('subject') }} WHERE id > 2")?;
    fixture.file("tests/e_rows.sql", "SELECT id FROM {{ ref('subject') }} WHERE id = 2")?;
    let mut results = fixture.project()?.test(&Selection::default())?;
    results.sort_by(|a, b| a.name.cmp(&b.name));
    let found: Vec<_> = results.iter().map(|test| (test.outcome, test.rows.len())).collect();
    use TestOutcome::{Failed, Passed, Warned};
    let expected = vec![(Passed, 0), (Failed, 1), (Warned, 2), (Passed, 0), (Failed, 1)];
    equal("the outcomes and numbers of offending rows", found, expected)
}
