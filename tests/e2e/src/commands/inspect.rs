//! The commands that only look: `compile`, `status`, `partitions`, `history`, `test`, `debug` and
//! `adapter list`.

use serde_json::json;

use super::ERROR_KEYS;
use crate::harness::{Engine, Project, keys};

const HISTORY_KEYS: &str = "run_id model started_at seconds outcome kind rows error";

on_each_warehouse!(
    status_shows_state_changes_and_the_latest_run,
    partitions_are_listed_filtered_and_run_again,
    history_lists_runs_newest_first,
    test_checks_the_tables_as_they_stand,
);

fn orders(project: &Project) {
    project.source("CREATE TABLE source (id int); INSERT INTO source VALUES (1), (2)");
    project.model(
        "orders",
        "
        incremental: true
        state: {sql: SELECT max(id) AS top}
        sql: SELECT id FROM source {{ if incremental }}WHERE id > {{ .state.top }}{{ end }}",
    );
}

#[test]
fn compile_prints_the_next_runs_sql_or_a_full_builds() {
    let project = Project::duckdb();
    orders(&project);
    project.run();
    let expected = "-- orders on duckdb, incremental\nSELECT id FROM source WHERE id > 2\n";
    assert_eq!(project.alluvia("compile").ok().stdout, expected);
    let full = project.alluvia("compile orders --full-refresh --json").ok();
    assert_eq!(keys(&full.json()), "models");
    assert_eq!(keys(&full.model("orders")), "model connector incremental partition sql error");
    full.hides("WHERE");

    project.write("models/since.sql", "SELECT\n  {{ var('day') }} AS day");
    project.alluvia("compile --var day=7").ok().prints("7 AS day");
    project
        .alluvia("compile")
        .exits(1)
        .prints("WHERE id > 2")
        .says("2 |   {{ var('day') }} AS day");
}

#[test]
fn compile_does_not_reach_the_connector_of_a_partitioned_models_next_state() {
    let project = Project::duckdb();
    project.append("alluvia.yaml", "  gone: {driver: duckdb, path: no/such.db, read_only: true}\n");
    project.model(
        "days",
        "incremental: true\npartitions: {sql: SELECT 7 AS day}\n\
         state: {sql: SELECT 1 AS n, connector: gone}\nsql: SELECT {{ .partition.day }} AS day",
    );
    project.alluvia("compile").ok().prints("SELECT 7 AS day");
    project.alluvia("run").exits(1).says("gone");
}

fn status_shows_state_changes_and_the_latest_run(project: &Project) {
    orders(project);
    project.write("models/total.sql", "SELECT count(*) AS n FROM orders");
    project.alluvia("status").ok().prints("not built");
    project.run();
    project.edit("models/total.sql", "count(*)", "sum(id)");

    let status = project.alluvia("status --json").ok();
    let orders = status.model("orders");
    assert_eq!(keys(&status.json()), "models");
    assert_eq!(
        keys(&orders),
        "model location materialized strategy connector output_connector partitioned tags depends_on \
         table exists changed state watermark partitions last_run error"
    );
    assert_eq!(keys(&orders["last_run"]), HISTORY_KEYS);
    assert_eq!([&orders["state"], &orders["changed"]], [&json!({"top": 2}), &json!([])]);
    assert_eq!(status.model("total")["depends_on"], json!(["orders"]));
    project.alluvia("status").ok().prints("top=2").prints("changed");
    project.alluvia("status orders").ok().prints("models/orders.yaml").prints("2 rows");
    project.alluvia("status ordrs").exits(2);
}

fn partitions_are_listed_filtered_and_run_again(project: &Project) {
    project.source(
        "CREATE TABLE source (day int, n text); INSERT INTO source VALUES (1, '1'), (2, 'x')",
    );
    project.model(
        "days",
        "
        incremental: true
        partitions: {sql: SELECT day FROM source ORDER BY day}
        sql: SELECT n::int AS n FROM source WHERE day = {{ .partition.day }}",
    );
    project.alluvia("run").exits(1).prints("1 of 2 partitions, 1 failed").says("day=2");
    project.source("UPDATE source SET n = day * 10; INSERT INTO source VALUES (3, '30')");
    let list = |flag| project.alluvia(&format!("partitions days --json {flag}")).ok();
    let all = list("");
    assert_eq!(keys(&all.json()), "partitions error");
    assert_eq!(
        keys(&all.json()["partitions"][0]),
        "key values state listed rows finished_at error"
    );
    assert_eq!(all.each("partitions", "state"), ["done", "errored", "pending"]);
    assert_eq!(list("--errored").each("partitions", "state"), ["errored"]);
    assert_eq!(list("--pending").each("partitions", "state"), ["pending"]);
    project.alluvia("partitions days").ok().prints("errored").prints("day=3");

    project.alluvia("refresh --model days --errored-partitions").ok();
    assert_eq!(project.rows("SELECT n FROM days"), ["1", "20"]);
    let first = &all.each("partitions", "key")[0];
    project.alluvia(&format!("refresh --model days --partition {first}")).ok();
    assert_eq!(project.rows("SELECT n FROM days"), ["10", "20"]);
    assert!(
        !project
            .alluvia("refresh --model days --partition no-such")
            .says("no-such")
            .status
            .success()
    );

    project.write("models/plain.sql", "SELECT 1 AS id");
    project.alluvia("partitions plain").exits(2);
}

fn history_lists_runs_newest_first(project: &Project) {
    orders(project);
    assert_eq!(project.alluvia("history --json").ok().json(), json!({"history": []}));
    project.run();
    project.run();
    project.source("DROP TABLE source");
    let failed = project.alluvia("run --json").exits(1).json();

    let history = project.alluvia("history orders --json").ok();
    assert_eq!(keys(&history.json()["history"][0]), format!("{HISTORY_KEYS} phases statement"));
    assert_eq!(history.each("history", "outcome"), ["failed", "succeeded", "succeeded"]);
    assert_eq!(history.each("history", "kind")[1..], ["incremental", "first"]);
    let latest = project.alluvia("history --limit 1 --json").ok().each("history", "run_id");
    assert_eq!(json!(latest), json!([failed["run_id"]]));
    project.alluvia("history").ok().prints("nothing new").prints("does not exist");
}

fn test_checks_the_tables_as_they_stand(project: &Project) {
    orders(project);
    project.append(
        "models/orders.yaml",
        "tests:\n- {name: positive, assert: id > 0}\n- {name: small, assert: id < 2, severity: warn}\n",
    );
    project.write("tests/few.sql", "SELECT id FROM {{ ref('orders') }} WHERE id > 9");
    project.run();
    let tests = project.alluvia("test --json").ok();
    assert_eq!(keys(&tests.json()["tests"][0]), "name model outcome rows error");
    assert_eq!(tests.each("tests", "outcome"), ["passed", "warned", "passed"]);

    project.source("INSERT INTO orders VALUES (-1), (10)");
    project.alluvia("test").exits(1).prints("id=-1").prints("id=10").prints("1 warned, 2 failed");
}

#[test]
fn debug_checks_every_connector() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    let debug = project.alluvia("debug --json").ok().prints("PostgreSQL").json();
    assert_eq!(keys(&debug), "version project root target connectors");
    assert_eq!(keys(&debug["connectors"][0]), "connector driver server warnings error");

    project.append("alluvia.yaml", "  app: {driver: postgres, dsn: '${APP_DSN}'}\n");
    project.edit("alluvia.yaml", "driver: duckdb,", "driver: duckdb, cpus: 2,");
    project.alluvia("debug").exits(1).prints("PostgreSQL").says("APP_DSN").says("cpus");
    let debug = project.alluvia("debug --json").exits(1).json();
    let app = debug["connectors"].as_array().unwrap().iter().find(|c| c["connector"] == "app");
    assert_eq!(keys(&app.unwrap()["error"]), ERROR_KEYS);
}

#[test]
fn adapter_list_needs_no_project() {
    let folder = Project::empty(Engine::DuckDb, Engine::DuckDb);
    let list = folder.alluvia("adapter list --json").ok();
    assert_eq!(keys(&list.json()["adapters"][0]), "name drivers version protocol path error");
    let names = list.each("adapters", "name");
    assert!(names.contains(&"duckdb".into()) && names.contains(&"postgres".into()), "{list}");
    folder.alluvia("adapter list").ok().prints("alluvia_adapter_duckdb");
}
