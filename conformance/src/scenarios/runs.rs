//! Rules for the kind of run that a model has, for adoption, and for what a failure does to others.

use alluvia_abi::TableKind;
use alluvia_core::RunKind;

use super::prelude::*;

listed! {
    AnyPair: [
        a_table_is_rebuilt_by_every_run,
        a_first_load_is_followed_by_incremental_runs,
        an_empty_table_gets_a_first_load_again,
        a_dropped_table_gets_a_first_load_again,
        a_full_refresh_replaces_rows_columns_and_state,
        a_failed_full_refresh_keeps_the_table_and_its_state,
        a_foreign_table_is_adopted_by_an_incremental_model,
        an_empty_foreign_table_is_filled_and_keeps_its_columns,
        replacing_a_foreign_table_needs_adopt_once,
        a_read_only_connector_is_never_written,
        a_failure_skips_dependants_and_spares_the_others,
        fail_fast_starts_no_further_model,
        deleting_a_model_keeps_its_table,
        a_selector_that_matches_nothing_runs_nothing,
        history_records_each_run_and_its_error,
        many_models_run_at_once_on_a_new_ledger,
    ],
    OneConnector: [
        the_default_is_a_view,
        a_view_and_a_table_can_take_each_others_place,
        a_view_on_a_table_survives_its_full_refresh,
        a_model_filters_by_its_own_table,
        a_first_load_cannot_read_its_own_table,
    ],
    TwoConnectors: [
        the_default_across_connectors_is_a_table,
        a_query_cannot_read_its_table_on_another_connector,
        a_read_only_connector_can_be_read,
    ],
}

const TABLE: [&str; 2] = ["incremental: false", "materialize: true"];

fn a_table_is_rebuilt_by_every_run(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "2, b"])?;
    fixture.model(&TABLE)?;
    fixture.run_as(First)?;
    fixture.given("val text, n int", &["c, 3"])?;
    fixture.run_as(Full)?;
    fixture.expect(&["c, 3"])
}

fn a_first_load_is_followed_by_incremental_runs(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    super::counted(&fixture.run_as(First)?, [2, 0, 0])?;
    fixture.gains(&["3"])?;
    equal("the rows read", fixture.run_as(Incremental)?.rows.read, 1)?;
    super::counted(&fixture.run_as(Incremental)?, [0, 0, 0])?;
    fixture.expect(&["1", "2", "3"])
}

fn an_empty_table_gets_a_first_load_again(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &[])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run_as(First)?;
    fixture.gains(&["1", "2"])?;
    fixture.run_as(First)?;
    fixture.expect(&["1", "2"])?;
    fixture.destination.empty(SUBJECT)?;
    fixture.run_as(First)?;
    fixture.expect(&["1", "2"])
}

fn a_dropped_table_gets_a_first_load_again(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run()?;
    fixture.destination.drop_table(SUBJECT)?;
    fixture.run_as(First)?;
    fixture.expect(&["1", "2"])
}

fn a_full_refresh_replaces_rows_columns_and_state(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "9, z"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run()?;
    fixture.given("id int, val int, n int", &["2, 20, 200"])?;
    equal("the kind of run", fixture.run_with(&full_refresh())?.kind, Some(Full))?;
    fixture.expect(&["2, 20, 200"])?;
    fixture.expect_state("top_id=2")
}

fn a_failed_full_refresh_keeps_the_table_and_its_state(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&[TOP_ID, AFTER_TOP, NOTHING_BAD])?;
    fixture.run()?;
    fixture.gains(&["2, bad"])?;
    fixture.fails_with(&full_refresh(), &["nothing_bad"])?;
    fixture.source.drop_table("source")?;
    fixture.fails_with(&full_refresh(), &["source"])?;
    fixture.given("id int, val text", &["2, b"])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, a", "2, b"])
}

fn a_foreign_table_is_adopted_by_an_incremental_model(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, "id int, val text", &["1, theirs", "2, theirs"])?;
    fixture.given("id int, val text", &["1, a", "2, b", "3, c"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, theirs", "2, theirs", "3, c"])?;
    fixture.expect_state("top_id=3")
}

fn an_empty_foreign_table_is_filled_and_keeps_its_columns(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, "val text, id int", &[])?;
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&[TOP_ID, AFTER_TOP])?;
    fixture.run_as(First)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["a, 1"])
}

fn replacing_a_foreign_table_needs_adopt_once(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, "id int", &["7"])?;
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.fails_with(&full_refresh(), &["--adopt"])?;
    fixture.model(&TABLE)?;
    equal("the error's kind", fixture.fails(&["--adopt"])?.kind(), ErrorKind::Refused)?;
    fixture.run_with(&options(|run| run.adopt = true))?;
    fixture.gains(&["2"])?;
    fixture.run()?;
    fixture.expect(&["1", "2"])
}

fn a_read_only_connector_is_never_written(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.settings(&["connectors.destination.read_only: true"])?;
    fixture.is_invalid(&["read-only"])?;
    fixture.expect_no_table()
}

/// Defines a subject that fails, a model that reads it, and a later one that does not.
fn with_a_failing_subject(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "1"])?;
    fixture.model(&[BY_ID])?;
    let reads_subject = r#"sql: SELECT * FROM {{ ref "subject" }}"#;
    fixture.other_model("dependant", &["connector: destination", reads_subject, BY_ID])?;
    fixture.other_model("unrelated", &TABLE)
}

fn a_failure_skips_dependants_and_spares_the_others(fixture: &mut Fixture) -> Result {
    with_a_failing_subject(fixture)?;
    let run = fixture.run_all(&RunOptions::default())?;
    report_of(&run, SUBJECT, Outcome::Failed)?;
    report_of(&run, "dependant", Outcome::Skipped)?;
    fixture.expect_table("unrelated", &["1", "1"])?;
    fixture.holds(&["2"])?;
    fixture.run()?;
    fixture.expect_table("dependant", &["2"])
}

fn fail_fast_starts_no_further_model(fixture: &mut Fixture) -> Result {
    with_a_failing_subject(fixture)?;
    let run = fixture.run_all(&options(|run| (run.fail_fast, run.threads) = (true, Some(1))))?;
    report_of(&run, "unrelated", Outcome::Skipped)?;
    equal("the unrelated table", fixture.destination.kind("unrelated")?, None)
}

fn deleting_a_model_keeps_its_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.remove_model()?;
    fixture.other_model("other", &[BY_ID])?;
    report_of(&fixture.run_all(&full_refresh())?, "other", Outcome::Succeeded)?;
    fixture.expect(&["1"])
}

fn a_selector_that_matches_nothing_runs_nothing(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    let mut run = full_refresh();
    run.selection = Selection::matching([SUBJECT, "subjcet"]);
    let error = fixture.project()?.run(&run, |_| {}).err();
    equal("the error's kind", error.map(|error| error.kind()), Some(ErrorKind::Usage))?;
    fixture.expect_no_table()
}

fn history_records_each_run_and_its_error(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "2, b"])?;
    fixture.model(&[TOP_ID, AFTER_TOP, NOTHING_BAD])?;
    fixture.run()?;
    fixture.run()?;
    fixture.gains(&["3, bad"])?;
    fixture.ends(Outcome::Failed, &RunOptions::default())?;
    let history = fixture.project()?.history(&Selection::default(), 10)?;
    let runs: Vec<_> = history.iter().map(|run| (run.outcome, run.rows.inserted)).collect();
    let expected = vec![(Outcome::Failed, 0), (Outcome::Succeeded, 0), (Outcome::Succeeded, 2)];
    equal("the history, newest first,", runs, expected)?;
    mentions(history[0].error.as_deref().unwrap_or_default(), &["nothing_bad"])
}

fn many_models_run_at_once_on_a_new_ledger(fixture: &mut Fixture) -> Result {
    let models = ["one", "two", "three", "four"];
    fixture.given("id int", &[])?;
    models.iter().try_for_each(|name| fixture.other_model(name, &[TOP_ID, AFTER_TOP]))?;
    for row in ["1", "2"] {
        fixture.gains(&[row])?;
        let run = fixture.run_all(&RunOptions::default())?;
        models.iter().try_for_each(|name| report_of(&run, name, Outcome::Succeeded).map(drop))?;
    }
    models.iter().try_for_each(|name| fixture.expect_table(name, &["1", "2"]))
}

fn the_default_is_a_view(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&["incremental: null"])?;
    fixture.run_as(RunKind::View)?;
    fixture.gains(&["2, b"])?;
    fixture.expect(&["1, a", "2, b"])?;
    fixture.amend(&["sql: SELECT val FROM $source"])?;
    fixture.run_as(RunKind::View)?;
    fixture.expect(&["a", "b"])
}

fn a_view_and_a_table_can_take_each_others_place(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    for (line, kind) in [
        ("materialize: false", TableKind::View),
        ("materialize: true", TableKind::Table),
        ("materialize: false", TableKind::View),
    ] {
        fixture.model(&["incremental: false", line])?;
        fixture.run()?;
        equal("the model's table", fixture.destination.kind(SUBJECT)?, Some(kind))?;
        fixture.expect(&["1"])?;
    }
    Ok(())
}

fn a_view_on_a_table_survives_its_full_refresh(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.other_model(
        "reader",
        &["incremental: null", r#"sql: SELECT id FROM {{ ref "subject" }}"#],
    )?;
    fixture.run()?;
    let mut subject_alone = named();
    subject_alone.full_refresh = true;
    fixture.holds(&["2"])?;
    fixture.run_with(&subject_alone)?;
    fixture.expect_table("reader", &["2"])?;
    fixture.given("val text, id int", &["c, 3"])?;
    fixture.run_with(&subject_alone)?;
    fixture.expect_table("reader", &["3"])
}

const AFTER_OWN_ROWS: &str = "SELECT * FROM $source
    {% if is_incremental() %} WHERE ts > (SELECT MAX(ts) FROM {{ this }}) {% endif %}";

fn a_model_filters_by_its_own_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int, ts timestamp", &["1, 09:00", "2, 10:00"])?;
    fixture.sql_model("materialized='incremental', unique_key='id'", AFTER_OWN_ROWS)?;
    fixture.run_as(First)?;
    fixture.holds(&["1, 11:00", "2, 10:00", "3, 08:00"])?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1, 11:00", "2, 10:00"])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["1, 11:00", "2, 10:00", "3, 08:00"])
}

fn a_first_load_cannot_read_its_own_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.amend(&["sql: SELECT * FROM $source WHERE id > (SELECT MAX(id) FROM {{ this }})"])?;
    fixture.is_invalid(&["first load", "itself"])?;
    fixture.expect(&["1"])
}

fn the_default_across_connectors_is_a_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["incremental: null"])?;
    fixture.run()?;
    equal("the model's table", fixture.destination.kind(SUBJECT)?, Some(TableKind::Table))?;
    fixture.expect(&["1"])
}

fn a_query_cannot_read_its_table_on_another_connector(fixture: &mut Fixture) -> Result {
    fixture.given("id int, ts timestamp", &["1, 09:00"])?;
    fixture.sql_model("materialized='incremental', unique_key='id'", AFTER_OWN_ROWS)?;
    // The core may refuse the model at once, or only when a run is incremental.
    let _ = fixture.run_all(&RunOptions::default());
    fixture.is_invalid(&["this", "cursor", "state"])
}

fn a_read_only_connector_can_be_read(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["cursor: id"])?;
    fixture.settings(&["connectors.origin.read_only: true"])?;
    fixture.run_as(First)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1"])
}
