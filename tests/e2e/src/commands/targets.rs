//! `ALLUVIA_TARGET`, and a connector's `targets`.

use crate::harness::{Engine, Output, Project};

const REFUSAL: &str = "the target \"dev\" may not write to the connector";

fn under(project: &Project, target: &str, arguments: &str) -> Output {
    Output::of(project.command(arguments).env("ALLUVIA_TARGET", target))
}

#[test]
fn the_flag_wins_over_the_environment_and_that_over_the_env_file() {
    let project = Project::duckdb();
    project.append("alluvia.yaml", "targets: {ci: {}}\n");
    project.write(
        "models/m.yaml",
        "sql: SELECT 0\nprod: {sql: SELECT 1}\ntargets: {ci: {sql: SELECT 2}}",
    );
    under(&project, "", "compile").ok().prints("SELECT 0");
    project.write(".env", "ALLUVIA_TARGET=ci\n");
    project.alluvia("compile").ok().prints("SELECT 2");
    under(&project, "prod", "compile").ok().prints("SELECT 1");
    under(&project, "prod", "compile --target dev").ok().prints("SELECT 0");
    under(&project, "prd", "compile")
        .exits(2)
        .says("ALLUVIA_TARGET: the project has no target `prd`");
}

#[test]
fn a_hint_repeats_the_flag_that_overrode_the_variable() {
    let project = Project::duckdb();
    project.source("CREATE TABLE m AS SELECT 1 AS id");
    project.model("m", "sql: SELECT 2 AS id");
    under(&project, "prod", "run --target dev").exits(1).says("--adopt --target dev`");
}

on_each_warehouse!(no_command_of_another_target_writes);

fn no_command_of_another_target_writes(project: &Project) {
    let name = project.output.name();
    project.model("orders", "incremental: true\noutput: {unique_key: id}\nsql: SELECT 1 AS id");
    project.model("gone", "sql: SELECT 1 AS id");
    project.write("seeds/rates.csv", "id\n1\n");
    // These tables are the default target's own, so only the connector's list protects them.
    project.alluvia("build").ok();
    project.edit(
        "alluvia.yaml",
        &format!("{{driver: {name},"),
        &format!("{{driver: {name}, targets: [prod],"),
    );
    project.shell("mv models/gone.yaml models/renamed.yaml; echo 2 >> seeds/rates.csv").ok();
    let state = || {
        (
            project.tables(),
            project.table("rates"),
            project.table("_alluvia.history"),
            project.table("_alluvia.models"),
        )
    };
    let before = state();

    for command in [
        "run",
        "build",
        "seed",
        "refresh --model orders --full",
        "plan --rows",
        "verify",
        "verify --repair",
        &format!("debug --live {name}"),
        "rename gone renamed",
        "prune --drop gone",
        &format!("adapter test {name}"),
        "query 'DROP TABLE orders'",
        "query 'BEGIN; DELETE FROM orders; COMMIT'",
        "query 'WITH none AS (SELECT 1) DELETE FROM orders'",
    ] {
        let output = project.shell(&format!("alluvia {command}"));
        let said = output.to_string();
        assert!(said.contains(REFUSAL) && said.contains("--target prod"), "{command}\n{said}");
        assert!(!output.status.success(), "{command}");
    }
    for command in ["plan", "compile", "status", "history", "test", "debug", "prune"] {
        project.alluvia(command).ok();
    }
    assert_eq!(state(), before);
    under(project, "prod", "seed").ok();
    assert_eq!(project.table("rates"), ["1", "2"]);
    assert_eq!(project.rows("SELECT 1 FROM _alluvia.history WHERE outcome = 'failed'"), [""; 0]);
}

#[test]
fn a_connectors_own_file_may_list_its_targets() {
    let project = Project::duckdb();
    project.write("connectors/live.yaml", "driver: duckdb\npath: live.duckdb\ntargets: [prod]\n");
    project.model("m", "output: {connector: live}\nsql: SELECT 1 AS id");
    project.alluvia("run").exits(1).says(REFUSAL).says("connectors/live.yaml:3");
    assert!(!project.path("live.duckdb").exists());
    project.append("connectors/live.yaml", "dev: {path: dev.duckdb, targets: [dev]}\n");
    project.run();
    assert!(project.path("dev.duckdb").exists());
}

#[test]
fn a_hook_cannot_write_where_its_model_only_reads() {
    let project = Project::duckdb();
    project.source("CREATE TABLE kept AS SELECT 1 AS id");
    project.edit("alluvia.yaml", "{driver: duckdb,", "{driver: duckdb, targets: [prod],");
    project.append("alluvia.yaml", "  scratch: {driver: duckdb, path: scratch.duckdb}\n");
    project.model(
        "m",
        "output: {connector: scratch}\npost_exec: DELETE FROM kept\nsql: SELECT * FROM kept",
    );
    project.alluvia("run").exits(1).says(REFUSAL);
    assert_eq!(project.table("kept"), ["1"]);
}

#[test]
fn a_dbt_project_stores_no_failures_and_sends_no_hook_or_statement_of_a_template() {
    let project = Project::empty(Engine::DuckDb, Engine::DuckDb);
    let output = "{type: duckdb, path: shop.duckdb}";
    let outputs = format!("shop: {{target: dev, outputs: {{dev: {output}, prod: {output}}}}}");
    project.write("profiles.yml", &outputs);
    project.write("dbt_project.yml", "name: shop\nprofile: shop\n");
    project.write("alluvia.yaml", "dbt: true\nconnectors: {duckdb: {targets: [prod]}}");
    project.write("models/kept.sql", "{{ config(materialized='table') }} SELECT 1 AS id");
    under(&project, "prod", "run").ok();

    project.write("tests/check.sql", "SELECT * FROM kept WHERE id = 2");
    project.alluvia("test").ok();
    project.alluvia("test --store-failures --json").exits(1).prints("may not write");
    project.write("tests/check.sql", "{% do run_query('DELETE FROM kept') %} SELECT 1 WHERE false");
    project.alluvia("build -s check --json").exits(1).prints("may not write");
    project.append("dbt_project.yml", "on-run-start: [DELETE FROM kept]\n");
    project.alluvia("run").exits(1).says(REFUSAL);
    assert_eq!(project.table("kept"), ["1"]);
}

#[test]
fn another_target_replaces_neither_the_published_copy_nor_the_exported_files() {
    let project = Project::duckdb();
    let keys = "warehouse.duckdb, publish: public.duckdb, targets: [prod]";
    project.edit("alluvia.yaml", "warehouse.duckdb", keys);
    project.model("ids", "materialize: true\nexport: lake\nsql: SELECT 1 AS id");
    project.alluvia("run --target prod").ok();
    let outputs = || {
        let link = std::fs::read_link(project.path("public.duckdb")).unwrap();
        (link, std::fs::read(project.path("lake/alluvia.parquet")).unwrap())
    };
    let before = outputs();
    project.edit("models/ids.yaml", "SELECT 1", "SELECT 2");
    project.alluvia("run").exits(1).says("\"dev\"");
    assert_eq!(outputs(), before);
}
