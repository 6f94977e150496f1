//! A `schema.yml` gives columns tests, and sources a freshness.

use crate::harness::Project;

on_each_warehouse!(
    each_of_the_four_tests_finds_its_rows_and_only_not_null_minds_a_null,
    a_source_is_tested_and_its_freshness_checked,
);

const SOURCES: &str = "
    CREATE SCHEMA raw; CREATE TABLE raw.people AS SELECT 1 AS id UNION ALL SELECT NULL;
    CREATE TABLE raw.orders (id int, person int, status text);
    INSERT INTO raw.orders VALUES (1, 1, 'it''s {{ new }}'), (2, 2, 'paid'), (3, NULL, NULL), (4, NULL, 'paid')";

fn with_models(project: &Project, columns: &str) {
    project.source(SOURCES);
    project.write("models/people.sql", "SELECT * FROM raw.people");
    project.write("models/orders.sql", "SELECT * FROM raw.orders");
    project.write(
        "models/schema.yml",
        &format!("version: 2\nmodels:\n- name: orders\n  columns:{columns}"),
    );
}

fn each_of_the_four_tests_finds_its_rows_and_only_not_null_minds_a_null(project: &Project) {
    with_models(
        project,
        r#"
  - name: id
    tests: [not_null, unique, {accepted_values: {values: [1, 2, null], quote: false}}]
  - name: person
    data_tests:
    - unique
    - not_null: {config: {severity: warn}}
    - relationships: {arguments: {to: "ref('people')", field: id}}
    - relationships: {name: first_is_known, to: people, field: id, where: id <> 2}
  - name: status
    tests:
    - unique: {error_if: "> 1"}
    - not_null: {enabled: false}
    - accepted_values: {values: ["it's {{ new }}", paid]}"#,
    );
    project.alluvia("run").ok().hides("warning");
    assert_eq!(
        project.alluvia("test --json").exits(1).verdicts(),
        [
            "accepted_values_orders_id failed",
            "accepted_values_orders_status passed",
            "first_is_known passed",
            "not_null_orders_id passed",
            "not_null_orders_person warned",
            "relationships_orders_person failed",
            "unique_orders_id passed",
            "unique_orders_person passed",
            "unique_orders_status warned",
        ]
    );
}

#[test]
fn build_skips_what_reads_a_model_whose_test_failed() {
    let project = Project::duckdb();
    with_models(&project, " [{name: person, tests: [not_null]}]");
    project.write("models/totals.sql", "SELECT COUNT(*) FROM orders");
    project.alluvia("build").exits(1);
    assert_eq!(project.tables(), ["orders", "people"]);
}

#[test]
fn a_test_that_cannot_be_read_is_a_warning() {
    let project = Project::duckdb();
    with_models(
        &project,
        r#"
  - name: id
    tests:
    - unique
    - dbt_utils.at_least_one
    - accepted_values
    - relationships: {to: "ref('nobody')", field: id}
    - relationships: {to: "ref('people'", field: id}
    - not_null: {severity: loud}
    - [odd]
- {name: absent, columns: [{name: id, tests: [unique]}]}
- {columns: []}"#,
    );
    let run = project
        .alluvia("run")
        .ok()
        .says("`dbt_utils.at_least_one` is none of")
        .says("needs `values`");
    run.says("no model `nobody`")
        .says("cannot be `loud`")
        .says("`absent` is no model")
        .says("has no `name`");
    assert_eq!(project.alluvia("test --json").ok().verdicts(), ["unique_orders_id passed"]);
}

fn a_source_is_tested_and_its_freshness_checked(project: &Project) {
    project.source(&format!(
        "{SOURCES}; CREATE TABLE raw.loads AS SELECT now() - INTERVAL '3 hours' AS loaded"
    ));
    project.write(
        "sources.yml",
        "sources:
- name: shop
  schema: raw
  loaded_at_field: loaded
  freshness: {warn_after: {count: 1, period: hour}, error_after: 1d}
  tables:
  - {name: loads}
  - {name: patient, identifier: loads, freshness: {warn_after: 4h}}
  - {name: strict, identifier: loads, freshness: {error_after: 2h}}
  - {name: people, freshness: null, columns: [{name: id, tests: [not_null, unique]}]}",
    );
    let checked = project.alluvia("source freshness --json").exits(1);
    assert_eq!(checked.each("sources", "outcome"), ["warned", "passed", "failed"]);
    project.alluvia("source freshness -s source:shop.loads").ok();
    assert_eq!(
        project.alluvia("test --json").exits(1).verdicts(),
        ["not_null_shop_people_id failed", "unique_shop_people_id passed"]
    );
}
