//! Keys and queries with the oddities of one warehouse, each of which must leave the table equal to its rebuild.

use crate::harness::{Engine, Output, Project};

/// Follows a copy of `source` by `k`, makes a change, and gives what the run printed.
#[track_caller]
fn follow(project: &Project, [create, change]: [&str; 2], expression: &str, keys: &str) -> Output {
    let on = project.input.name();
    project.source(create);
    project.model("copy", &format!("incremental: true\nsql: SELECT * FROM source\noutput: {{connector: {on}, unique_key: id}}"));
    let sql = format!("SELECT {expression} AS k, sum(v) AS v FROM copy GROUP BY 1");
    project.model(
        "totals",
        &format!("follow: {{key: k, inputs: {{copy: '{expression}'}}}}\nsql: {sql}\n{keys}"),
    );
    project.run();
    project.source(change);
    let output = project.alluvia("run").ok();
    project.alluvia("verify totals").ok();
    output
}

const RAISE: &str = "UPDATE source SET v = 5 WHERE id = 1";

#[test]
fn a_key_that_ignores_case_is_rebuilt_across_connectors() {
    let create = "CREATE EXTENSION citext; CREATE TABLE source (id int, k citext, v int); INSERT INTO source VALUES (1, 'bob', 1)";
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    follow(&project, [create, "UPDATE source SET k = 'Bob'"], "k", "")
        .says("do not compare its key's texts alike");
}

#[test]
fn a_collation_that_cannot_be_compared_does_not_fail_the_run() {
    let create =
        "CREATE TABLE source AS FROM (VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 3)) t(id, k, v)";
    follow(&Project::duckdb(), [create, RAISE], "k COLLATE NOCASE", "");
}

#[test]
fn a_long_key_does_not_fail_its_input() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    let create = "CREATE TABLE source AS SELECT n AS id, repeat(md5(n::text), 3) AS k, 1 AS v FROM generate_series(1, 1000) n";
    let long = "INSERT INTO source SELECT 0, string_agg(md5(n::text), ''), 1 FROM generate_series(1, 300) n";
    follow(&project, [create, RAISE], "k", "").prints("1 key recomputed");
    project.source(long);
    project.alluvia("run copy").ok().prints("1 inserted");
}

#[test]
fn a_key_that_cannot_be_fetched_is_followed() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    let create = "CREATE TABLE source (id int, k numeric(10, 2), v int); INSERT INTO source VALUES (1, 1, 1), (2, 'NaN', 2)";
    follow(&project, [create, "UPDATE source SET v = 5"], "k", "");
}

#[test]
fn a_column_whose_name_is_not_one_word_is_recorded() {
    let project = Project::duckdb();
    project.source(
        "CREATE TABLE source AS FROM (VALUES (1, 'a', 1), (2, 'b', 2)) t(id, \"Shop-Name\", v)",
    );
    project.model("copy", "incremental: true\nsql: FROM source\noutput: {unique_key: id}");
    project.model("totals", "follow: {key: k, inputs: {copy: Shop-Name}}\nsql: SELECT \"Shop-Name\" AS k, sum(v) AS v FROM copy GROUP BY 1");
    project.run();
    project.source(RAISE);
    assert_eq!(project.run().model("totals")["keys"], 1);
    assert_eq!(project.table("totals"), ["a|5", "b|2"]);
}

#[test]
fn a_cte_does_not_capture_the_table_of_a_lookup() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS FROM (VALUES (1, 7, 1), (2, 8, 2)) t(id, k, v)");
    for name in ["orders", "lines"] {
        project.model(name, "incremental: true\nsql: FROM source\noutput: {unique_key: id}");
    }
    project.model(
        "totals",
        "follow: {key: k, inputs: {orders: k, lines: (SELECT o.k FROM orders o WHERE o.id = lines.id)}}\n\
         sql: WITH orders AS (SELECT id AS n, k FROM orders) SELECT o.k, sum(l.v) AS v FROM lines l JOIN orders o ON n = l.id GROUP BY 1",
    );
    project.run();
    project.source(RAISE);
    assert_eq!(project.run().model("totals")["keys"], 2);
    assert_eq!(project.table("totals"), ["7|5", "8|2"]);
}

#[test]
fn a_setting_that_a_hook_makes_is_part_of_the_query() {
    let project = Project::duckdb();
    let create = "CREATE TABLE source AS SELECT 1 AS id, 1 AS k, 1 AS v";
    follow(&project, [create, RAISE], "k", "pre_exec: SET VARIABLE rate = '{{ .environment }}'");
    project.alluvia("run --target prod").ok().says("differs as rendered");
}

#[test]
fn a_projects_default_rebuilds_a_table_whose_input_cannot_be_seen() {
    let project = Project::duckdb();
    project.append("alluvia.yaml", "models: {follow: true}\n");
    project.source("CREATE TABLE source AS SELECT 1 AS id");
    project.model("copy", "materialize: true\nsql: FROM source");
    project.model("ids", "materialize: true\nsql: SELECT id FROM copy");
    project.run();
    project
        .alluvia("run --log-level debug")
        .ok()
        .says("reads source, which no model makes")
        .says("ids: incremental (no input has changed)");
}
