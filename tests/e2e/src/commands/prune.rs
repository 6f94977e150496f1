//! `alluvia prune`.

use crate::faults::crashes::{abort_at, kill};
use crate::harness::{Engine, Project, keys};

fn remove(project: &Project, file: &str) {
    std::fs::remove_file(project.path(file)).unwrap();
}

#[test]
fn it_lists_until_it_is_told_to_drop_and_a_kill_loses_track_of_nothing() {
    let project = Project::duckdb();
    project.model("Old.Orders", "sql: SELECT 1 AS id");
    project.model("kept", "sql: SELECT 2 AS id");
    project.run();
    project.alluvia("prune").ok().prints("has its model");
    remove(&project, "models/Old.Orders.yaml");
    project.alluvia("prune").ok().prints("droppable").says("--drop");
    let listed = project.alluvia("prune --json").ok().json();
    assert_eq!(keys(&listed["tables"][0]), "connector table model exists outcome reason error");
    project.alluvia("prune --drop kept").exits(2).says("no table whose model is gone");
    assert_eq!(project.tables(), ["Old.Orders", "kept"]);

    kill(&project, "prune --drop", &abort_at("after_drop"));
    project.alluvia("prune").ok().prints("only its state is left");
    assert_eq!(project.alluvia("prune --drop --json").ok().each("tables", "outcome"), ["dropped"]);
    assert_eq!(project.tables(), ["kept"]);
    assert_eq!(project.rows("SELECT target FROM _alluvia.models"), ["main.kept"]);
}

#[test]
fn a_project_with_no_name_or_a_model_that_is_still_there_leaves_a_doubt() {
    let project = Project::duckdb();
    project.model("moved", "sql: SELECT 1 AS id");
    project.model("retyped", "sql: SELECT 2 AS id");
    project.alluvia("run").ok();
    project.edit("alluvia.yaml", "name: shop\n", "");
    project.model("nameless", "sql: SELECT 3 AS id");
    project.alluvia("run nameless").ok();
    project.append("alluvia.yaml", "name: shop\n");
    remove(&project, "models/nameless.yaml");
    project.append("models/moved.yaml", "output: {schema: elsewhere}\n");
    project.append("models/retyped.yaml", "type: explore\n");
    let pruned = project.alluvia("prune --drop --json").ok();
    assert_eq!(pruned.each("tables", "outcome"), ["in_doubt"; 3]);
    pruned
        .prints("may have been renamed")
        .prints("no `name`")
        .prints("retyped.yaml is still there");
}

#[test]
fn a_mirrors_tables_go_only_when_it_can_be_listed_and_leaves_them_out() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    project.source("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)");
    project.write(
        "models/app.yaml",
        "retry: {attempts: 1}\nmirror: {connector: postgres, tables: [a, b]}",
    );
    project.run();
    project.alluvia("copy postgres duckdb --schema copied").ok();
    project.alluvia("rename app.a app.b").exits(2).says("mirror");
    project.edit("models/app.yaml", "[a, b]", "[a, missing]");
    let pruned = project.alluvia("prune --drop --json").ok();
    assert_eq!(pruned.each("tables", "outcome"), ["kept"; 2]);
    project.alluvia("prune --drop b").exits(1).prints("could not be listed");
    project.edit("models/app.yaml", "[a, missing]", "[a]");
    let pruned = project.alluvia("prune --drop --json").ok();
    assert_eq!(
        [pruned.each("tables", "model"), pruned.each("tables", "outcome")],
        [["app.b"], ["dropped"]]
    );
}

#[test]
fn the_tables_of_a_dbt_project_are_left_to_dbt() {
    let project = Project::empty(Engine::DuckDb, Engine::DuckDb);
    project.write("dbt_project.yml", "name: shop\nprofile: shop\n");
    project.write(
        "profiles.yml",
        "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    );
    project.write("models/orders.sql", "SELECT 1 AS id");
    project.write("models/other.sql", "SELECT 2 AS id");
    project.run();
    remove(&project, "models/orders.sql");
    project.alluvia("prune --drop orders").exits(1).prints("shared with another tool");
    assert_eq!(project.table("orders"), ["1"]);
}

#[test]
fn a_table_that_someones_view_reads_fails_alone_and_keeps_its_state() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    ["a", "b"]
        .iter()
        .for_each(|name| project.model(name, "materialize: true\nsql: SELECT 1 AS id"));
    project.run();
    project.source("CREATE VIEW report AS SELECT * FROM a");
    ["models/a.yaml", "models/b.yaml"].iter().for_each(|file| remove(&project, file));
    let pruned = project.alluvia("prune --drop --json").exits(1);
    assert_eq!(pruned.each("tables", "outcome"), ["failed", "dropped"]);
    assert_eq!(project.rows("SELECT target FROM _alluvia.models"), ["public.a"]);
}
