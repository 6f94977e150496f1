//! Rules for what happens when a model's definition changes.

use super::prelude::*;

listed! {
    AnyPair: [
        reset_rebuilds_a_changed_model_once,
        comments_settings_and_variables_are_no_change,
        a_changed_key_strategy_or_cursor_is_a_change,
        a_reset_rebuilds_reset_models_downstream,
        a_reset_reaches_downstream_in_a_later_run,
        patch_goes_on_with_the_new_logic,
        patch_is_the_default_in_a_sql_header,
        a_changed_macro_is_a_change,
        patch_needs_an_incremental_model,
        manual_pauses_until_the_model_is_named,
        manual_is_released_by_a_full_refresh,
        a_changed_key_waits_for_a_full_refresh,
        a_changed_partition_by_waits_for_a_full_refresh,
        a_table_built_under_prod_is_safe_from_dev,
    ],
}

const TIMES_TEN: &str = "sql: SELECT id, n * 10 AS n FROM $source";

/// Loads the row `1, 1` and leaves only `2, 2` in the source, so that a rebuild shows.
fn loaded(fixture: &mut Fixture, lines: &[&str]) -> Result {
    fixture.given("id int, n int", &["1, 1"])?;
    fixture.model(lines)?;
    fixture.run_as(First)?;
    fixture.holds(&["2, 2"])
}

fn reset_rebuilds_a_changed_model_once(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID])?;
    fixture.amend(&[TIMES_TEN])?;
    equal("what changed", fixture.status()?.changed, vec!["sql".to_owned()])?;
    fixture.run_as(Full)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["2, 20"])
}

fn comments_settings_and_variables_are_no_change(fixture: &mut Fixture) -> Result {
    fixture.options.vars.insert("least".into(), "0".into());
    loaded(fixture, &[BY_ID, "sql: SELECT id, n FROM $source WHERE n > {{ .env.least }}"])?;
    fixture.options.vars.insert("least".into(), "1".into());
    fixture.amend(&[
        r#"sql: "-- why\nSELECT id,   n\n  FROM $source /* all */ WHERE n > {{ .env.least }}\n""#,
        "timeout: 1h",
        "retry.attempts: 2",
        "refresh.cron: 0 3 * * *",
        "change_mode: reset",
        "output.on_schema_change: ignore",
        "tests: [{name: positive, assert: n > 0}]",
    ])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, 1", "2, 2"])
}

fn a_changed_key_strategy_or_cursor_is_a_change(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID])?;
    for line in
        ["output.unique_key: n", "output.incremental_strategy: delete+insert", "cursor: id", TOP_ID]
    {
        fixture.amend(&[line])?;
        fixture.run_as(Full)?;
    }
    fixture.expect(&["2, 2"])
}

fn reader(fixture: &mut Fixture, name: &str, of: &str, line: &str) -> Result {
    let sql = format!(r#"sql: SELECT * FROM {{{{ ref "{of}" }}}}"#);
    fixture.other_model(name, &["connector: destination", &sql, BY_ID, line])
}

fn a_reset_rebuilds_reset_models_downstream(fixture: &mut Fixture) -> Result {
    reader(fixture, "child", SUBJECT, "change_mode: reset")?;
    reader(fixture, "grandchild", "child", "change_mode: reset")?;
    reader(fixture, "patched", SUBJECT, "change_mode: patch")?;
    loaded(fixture, &[BY_ID])?;
    fixture.amend(&[TIMES_TEN])?;
    fixture.run_as(Full)?;
    fixture.expect_table("child", &["2, 20"])?;
    fixture.expect_table("grandchild", &["2, 20"])?;
    fixture.expect_table("patched", &["1, 1", "2, 20"])
}

fn a_reset_reaches_downstream_in_a_later_run(fixture: &mut Fixture) -> Result {
    reader(fixture, "child", SUBJECT, "change_mode: reset")?;
    loaded(fixture, &[BY_ID])?;
    fixture.amend(&[TIMES_TEN])?;
    fixture.run_with(&named())?;
    for kind in [Full, Incremental] {
        let child =
            report_of(&fixture.run_all(&RunOptions::default())?, "child", Outcome::Succeeded)?;
        equal("the child's kind of run", child.kind, Some(kind))?;
    }
    fixture.expect_table("child", &["2, 20"])
}

fn patch_goes_on_with_the_new_logic(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID, "change_mode: patch"])?;
    fixture.amend(&[TIMES_TEN])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, 1", "2, 20"])?;
    equal("what is still changed", fixture.status()?.changed, Vec::new())
}

fn patch_is_the_default_in_a_sql_header(fixture: &mut Fixture) -> Result {
    let config = "materialized='incremental', unique_key='id'";
    fixture.given("id int", &["1"])?;
    fixture.sql_model(config, "SELECT id FROM $source")?;
    fixture.run()?;
    fixture.sql_model(config, "SELECT id + 1 AS id FROM $source")?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1", "2"])
}

fn a_changed_macro_is_a_change(fixture: &mut Fixture) -> Result {
    let define = |fixture: &mut Fixture, name: &str, body: &str| {
        let text = format!("{{% macro {name}() %}}{body}{{% endmacro %}}");
        fixture.file(&format!("macros/{name}.sql"), &text)
    };
    fixture.given("id int", &["1"])?;
    define(fixture, "used", "id + 1")?;
    let config = "materialized='incremental', unique_key='id', change_mode='reset'";
    fixture.sql_model(config, "SELECT {{ used() }} AS id FROM $source")?;
    fixture.run()?;
    define(fixture, "unused", "0")?;
    fixture.run_as(Incremental)?;
    define(fixture, "used", "id + 2")?;
    fixture.run_as(Full)?;
    fixture.expect(&["3"])
}

fn patch_needs_an_incremental_model(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["incremental: false", "materialize: true", "change_mode: patch"])?;
    fixture.is_invalid(&["patch", "incremental"])
}

fn paused(fixture: &mut Fixture) -> Result {
    loaded(fixture, &[BY_ID, "change_mode: manual"])?;
    fixture.amend(&[TIMES_TEN])?;
    let report = fixture.ends(Outcome::Paused, &RunOptions::default())?;
    mentions(&report.reason.unwrap_or_default(), &["sql"])?;
    fixture.expect(&["1, 1"])
}

fn manual_pauses_until_the_model_is_named(fixture: &mut Fixture) -> Result {
    paused(fixture)?;
    fixture.ends(Outcome::Paused, &RunOptions::default())?;
    fixture.run_with(&named())?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, 1", "2, 20"])
}

fn manual_is_released_by_a_full_refresh(fixture: &mut Fixture) -> Result {
    paused(fixture)?;
    fixture.run_with(&full_refresh())?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["2, 20"])
}

/// A changed `key` must be refused under `patch` and `manual`.
fn waits_for_a_full_refresh(fixture: &mut Fixture, strategy: &str, key: &str) -> Result {
    let strategy = format!("output.incremental_strategy: {strategy}");
    loaded(fixture, &[&strategy, &format!("output.{key}: id"), "change_mode: patch"])?;
    fixture.amend(&[&format!("output.{key}: n")])?;
    fixture.fails(&[key, "full"])?;
    fixture.amend(&["change_mode: manual"])?;
    fixture.fails_with(&named(), &[key, "full"])?;
    fixture.run_with(&full_refresh())?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["2, 2"])
}

fn a_changed_key_waits_for_a_full_refresh(fixture: &mut Fixture) -> Result {
    waits_for_a_full_refresh(fixture, "merge", "unique_key")
}

fn a_changed_partition_by_waits_for_a_full_refresh(fixture: &mut Fixture) -> Result {
    waits_for_a_full_refresh(fixture, "partition_overwrite", "partition_by")
}

fn a_table_built_under_prod_is_safe_from_dev(fixture: &mut Fixture) -> Result {
    fixture.options.target = Some("prod".into());
    loaded(fixture, &[BY_ID])?;
    fixture.options.target = None;
    fixture.run_as(Incremental)?;
    fixture.amend(&[&format!("dev.{TIMES_TEN}")])?;
    equal("the error's kind", fixture.fails(&["prod", "dev"])?.kind(), ErrorKind::Refused)?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    fixture.expect(&["2, 20"])
}
