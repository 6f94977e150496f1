//! A warehouse's error names the line of the user's file, and not that of the statement.

use serde_json::json;

use crate::harness::Project;

on_each_warehouse!(an_error_is_at_the_line_that_has_the_fault);

fn an_error_is_at_the_line_that_has_the_fault(project: &Project) {
    let models = [
        ("table", "materialize: true\nsql: |\n  SELECT 1 AS id,\n\n    nope AS n"),
        ("wrapped", "cursor: id\nsql: |\n\n  SELECT 1 AS id\n  FROM nope"),
        (
            "branched",
            "incremental: true\nsql: |\n  SELECT 1 AS id,\n  {{ if incremental }}\n    2 AS n,\n  \
             {{ end }}\n    3 AS m,\n    nope",
        ),
        ("hooked", "pre_exec: |\n  SELECT 1,\n    nope\nmaterialize: true\nsql: SELECT 1 AS id"),
        (
            "listed",
            "incremental: true\nsql: SELECT 1 AS id\npartitions:\n  sql: |\n    SELECT 1 AS n,\n      nope",
        ),
    ];
    models.iter().for_each(|(name, yaml)| project.model(name, yaml));
    project.write(
        "models/plain.sql",
        "{{ config(\n  materialized='table'\n) }}\nSELECT 1 AS id,\n  nope",
    );
    let run = project.alluvia("run --json").exits(1);
    for name in run.each("models", "model") {
        let error = &run.model(&name)["error"];
        let file = project.read(error["location"]["path"].as_str().unwrap());
        let line = 1 + file.lines().position(|line| line.contains("nope")).unwrap();
        assert_eq!(error["location"]["line"], json!(line), "{error}");
        let message = error["message"].as_str().unwrap().to_lowercase();
        assert!(message.contains(&format!("line {line}")), "{error}");
    }
    project.alluvia("run table").exits(1).says("--> models/table.yaml:6\n    6 |     nope AS n");
}

#[test]
fn a_fault_is_found_in_lines_that_yaml_has_folded_into_one() {
    let project = Project::duckdb();
    project.model("folded", "sql: >\n  SELECT 1 AS id,\n  nope,\n  3 AS n");
    project.model("bare", "sql:\n  SELECT 1 AS id,\n  2 AS n,\n  nope");
    project.alluvia("run").exits(1).says("models/folded.yaml:4").says("models/bare.yaml:5");
}

#[test]
fn a_line_that_holds_a_secret_is_not_quoted() {
    let project = Project::duckdb();
    project.write(".env", "API_PASSWORD=hunter2-planted");
    project.model("one", "sql: |\n  SELECT 1 AS id, 2 AS n, 3 AS m,\n    nope, 'hunter2-planted'");
    project.alluvia("run").exits(1).says("models/one.yaml").hides("hunter2");
}
