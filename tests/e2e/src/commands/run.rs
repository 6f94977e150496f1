//! `alluvia run` and `alluvia refresh`.

use serde_json::json;

use super::ERROR_KEYS;
use crate::harness::{Engine, Output, Project, keys};

const TABLE: &str = "{{ config(materialized='table') }}";

#[test]
fn the_report_goes_to_standard_output_and_the_events_to_standard_error() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    project
        .model("a", "incremental: true\nstate: {sql: SELECT max(id) AS id}\nsql: SELECT 7 AS id");
    let run = project.run();
    assert_eq!(keys(&run.json()), "run_id models seconds interrupted");
    let model = run.model("a");
    assert_eq!(
        keys(&model),
        "model outcome kind reason rows partitions state usage seconds phases warnings error"
    );
    assert_eq!(model["rows"], json!({"read": 1, "inserted": 1, "updated": 0, "deleted": 0}));
    assert_eq!(model["state"], json!({"id": 7}));

    let mut events = run.events();
    events.retain(|event| {
        !["progress", "warning", "waiting"].iter().any(|name| event["event"] == *name)
    });
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names, ["run_started", "model_started", "model_planned", "model_finished"]);
    assert_eq!(keys(&events[0]), "event run_id models level time");
    assert_eq!(keys(&events[2]), "event model kind reason level time");
    assert_eq!(keys(&events[3]), format!("event {} level time", keys(&model)));
}

/// `a` fails, `b` reads it, and `c` stands alone.
fn with_a_failure() -> Project {
    let project = Project::duckdb();
    project.write("models/a.sql", &format!("{TABLE}\nSELECT nothing FROM range(3)"));
    project.write("models/b.sql", "SELECT * FROM {{ ref('a') }}");
    project.write("models/c.sql", &format!("{TABLE}\nSELECT * FROM range(1200)"));
    project
}

#[test]
fn a_failure_skips_its_dependants_and_no_others() {
    let project = with_a_failure();
    let run = project.alluvia("run --json").exits(1);
    let outcomes = ["a", "b", "c"].map(|name| run.model(name)["outcome"].clone());
    assert_eq!(outcomes, ["failed", "skipped", "succeeded"]);
    assert_eq!(keys(&run.model("a")["error"]), ERROR_KEYS);
    assert_eq!(project.tables(), ["c"]);
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let project = with_a_failure();
    let run = project.alluvia("run --json --fail-fast --threads 1").exits(1);
    assert_eq!(run.each("models", "outcome"), ["failed", "skipped", "skipped"]);
    assert_eq!(project.tables(), [""; 0]);
}

#[test]
fn plain_output_has_a_line_for_each_model_and_an_error_with_its_statement() {
    let run = with_a_failure().alluvia("run -t 1").exits(1);
    let is_time = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('s');
    let timeless = |line: &str| {
        line.split_whitespace().filter(|word| !is_time(word)).collect::<Vec<_>>().join(" ")
    };
    let lines: Vec<_> = run.stdout.lines().map(timeless).collect();
    assert_eq!(lines[0], "failed a first load");
    assert!(lines.contains(&"ok c first load 1,200 rows".to_owned()), "{run}");
    assert_eq!(lines[3], "3 models in 1 succeeded, 1 failed, 1 skipped");
    run.says("c: first load (the table does not exist)")
        .says("error: a: ")
        .says("--> models/a.sql")
        .says("SELECT nothing FROM range(3)");
}

#[test]
fn independent_models_run_at_once() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    // Each query ends only once all three have begun.
    project.source(
        "CREATE SEQUENCE arrivals;
         CREATE FUNCTION meet() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
           PERFORM nextval('arrivals');
           WHILE (SELECT last_value FROM arrivals) < 3 LOOP PERFORM pg_sleep(0.01); END LOOP;
           RETURN 1;
         END $$",
    );
    for name in ["a", "b", "c"] {
        project.model(name, "materialize: true\ntimeout: 2m\nsql: SELECT meet() AS id");
    }
    project.write("models/d.sql", "SELECT a.id + b.id + c.id AS total FROM a, b, c");
    project.alluvia("run --threads 3").ok();
    assert_eq!(project.table("d"), ["3"]);
}

#[test]
fn a_table_that_alluvia_did_not_make_is_replaced_only_with_adopt() {
    let project = Project::duckdb();
    project.source("CREATE TABLE a AS SELECT 1 AS id");
    project.write("models/a.sql", &format!("{TABLE}\nSELECT 2 AS id"));
    project.alluvia("run").exits(1).says("--adopt");
    assert_eq!(project.table("a"), ["1"]);
    project.alluvia("run --adopt").ok();
    assert_eq!(project.table("a"), ["2"]);
}

#[test]
fn only_reset_history_with_the_name_discards_a_snapshots_versions() {
    let project = Project::duckdb();
    let header = "{{ config(materialized='snapshot', unique_key='id', strategy='check') }}";
    project.write(
        "models/plans.sql",
        &format!("{header}\nSELECT 1 AS id, '{{{{ var('plan') }}}}' AS plan"),
    );
    project.alluvia("run --var plan=free").ok();
    project.alluvia("run --var plan=pro --full-refresh").ok();
    project.alluvia("run --var plan=pro --reset-history").exits(2);
    assert_eq!(project.rows("SELECT plan FROM plans"), ["free", "pro"]);
    project.alluvia("refresh --var plan=pro --model plans --reset-history").ok();
    assert_eq!(project.rows("SELECT plan FROM plans"), ["pro"]);
}

#[test]
fn the_project_is_found_from_below_or_by_flag_and_a_target_overrides_it() {
    let project = Project::duckdb();
    project.append(
        "alluvia.yaml",
        "vars: {id: 1}\nprod:\n  vars: {id: 2}\n  connectors: {duckdb: {path: prod.duckdb}}\n",
    );
    project.write("models/a.sql", "SELECT {{ var('id') }} AS id");
    Output::of(project.command("run").current_dir(project.path("models"))).ok();
    Output::of(project.command("--target prod run -p ../project").current_dir(project.home())).ok();
    assert_eq!(project.table("a"), ["1"]);
    assert_eq!(
        project.shell("alluvia query --target prod --format csv 'FROM a'").ok().stdout,
        "id\n2\n"
    );
    Output::of(project.command("run").current_dir(project.home())).exits(2).says("alluvia init");
}

#[test]
fn refresh_runs_exactly_the_models_named() {
    let project = Project::duckdb();
    for name in ["a", "b", "c"] {
        project.write(&format!("models/{name}.sql"), "SELECT 1 AS id");
    }
    let refresh = project.alluvia("refresh --model a --model c --json").ok();
    assert_eq!(refresh.each("models", "model"), ["a", "c"]);
    for bad in
        ["", "--model a+", "--model a --partition x", "--model a --full --errored-partitions"]
    {
        project.alluvia(&format!("refresh {bad}")).exits(2);
    }
}
