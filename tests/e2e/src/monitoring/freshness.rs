//! A model's `freshness`, and `status --check`.

use alluvia_test_servers::free_port;
use serde_json::json;

use super::{add_orders, break_orders, let_a_day_pass, mend_orders};
use crate::harness::{Engine, Process, Project, wait_until};

on_each_warehouse!(
    a_check_fails_while_a_model_is_unbuilt_failing_or_stale,
    a_column_tells_the_age_of_the_rows_whenever_the_model_ran,
);

fn a_check_fails_while_a_model_is_unbuilt_failing_or_stale(project: &Project) {
    add_orders(project, "freshness: 2h");
    project.model("other", "sql: SELECT 1 AS id");
    project
        .alluvia("status --check")
        .exits(1)
        .prints("other: it is not built")
        .prints("never succeeded");
    project.run();
    project.alluvia("status --check").ok().prints("2 models: none is failing or stale");

    let_a_day_pass(project);
    let stale = "stale    orders: it last succeeded 24h ago, and the limit is 2h\n";
    assert_eq!(project.alluvia("status --check").exits(1).stdout, stale);
    project.alluvia("status --check other").ok();
    project.alluvia("status orders").ok().prints("orders  stale");

    // A run that fails makes nothing fresh.
    break_orders(project);
    project.alluvia("run").exits(1);
    let check = project.alluvia("status --check --json").exits(1);
    assert_eq!(check.each("problems", "problem"), ["failing", "stale"]);
    assert_eq!(check.model("orders")["freshness"]["max_age_seconds"], json!(7200.0));

    // One with nothing new does.
    mend_orders(project);
    project.alluvia("run").ok().prints("nothing new");
    project.alluvia("status --check").ok();
}

fn a_column_tells_the_age_of_the_rows_whenever_the_model_ran(project: &Project) {
    project.source("CREATE TABLE source (id int, seen timestamp)");
    project.model(
        "events",
        "materialize: true\nfreshness: {max_age: 1d, column: SEEN}\nsql: SELECT * FROM source",
    );
    let check = || (project.run(), project.alluvia("status --check")).1;
    check().exits(1).prints("it has no SEEN yet");
    project.source("INSERT INTO source VALUES (1, '2020-01-01')");
    check().exits(1).prints("its latest SEEN is");
    project.source("INSERT INTO source VALUES (2, '2999-01-01')");
    check().ok();

    project.edit("models/events.yaml", "SEEN", "id");
    check().exits(3).says("does not hold times").says("models/events.yaml");
    project.edit("models/events.yaml", "column: id", "column: gone");
    check().exits(3).says("has no column \"gone\"");
}

#[test]
fn a_check_that_cannot_reach_the_ledger_says_that_it_does_not_know() {
    let project = Project::duckdb();
    let dsn = format!("postgres://app@127.0.0.1:{}/shop", free_port());
    project.append("alluvia.yaml", &format!("  app: {{driver: postgres, dsn: '{dsn}'}}\n"));
    project.model("orders", "output: {connector: app}\nsql: SELECT 1 AS id");
    project.alluvia("status --check").exits(3).prints("1 model could not be checked");
}

#[test]
fn freshness_is_read_from_every_kind_of_file_and_leaves_other_tools_keys_alone() {
    let limit = |project: &Project, model| {
        project.alluvia("status --json").ok().model(model)["freshness"]["max_age_seconds"].as_f64()
    };
    let project = Project::duckdb();
    project.write("models/header.sql", "-- freshness: 1h\nSELECT 1");
    project.write("models/config.sql", "{{ config(freshness={'max_age': '2h'}) }} SELECT 1");
    project.write("models/prose.sql", "-- freshness: see the wiki\nSELECT 1");
    let limits = ["header", "config", "prose"].map(|model| limit(&project, model));
    assert_eq!(limits, [Some(3600.0), Some(7200.0), None]);
    project.model("wrong", "freshness: soon\nsql: SELECT 1");
    project.alluvia("status").exits(2).says("models/wrong.yaml:2");

    let project = crate::dbt::project(&[
        ("models/ours.sql", "{{ config(meta={'freshness': '3h'}) }} select 1"),
        (
            "models/dbts.sql",
            "{{ config(freshness={'build_after': {'count': 4, 'period': 'hour'}}) }} select 1",
        ),
    ]);
    assert_eq!(["ours", "dbts"].map(|model| limit(&project, model)), [Some(10800.0), None]);
    project.alluvia("run").ok().hides("warning");
}

#[test]
fn a_watch_keeps_the_models_of_a_quiet_source_fresh() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    project.source("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)");
    project.write("models/app.yaml", "freshness: 2s\nmirror: {connector: duckdb}");
    project.write(
        "models/total.yaml",
        "freshness: 2s\nmaterialize: true\nsql: SELECT count(*) FROM app.orders",
    );
    let watch = Process::start(&mut project.command("run --watch --interval 100ms"));
    watch.first_line();
    let often = "SELECT model FROM _alluvia.history WHERE outcome = 'succeeded' GROUP BY model HAVING count(*) > 2";
    wait_until("both have been recorded again", || project.rows(often) == ["app.orders", "total"]);
}
