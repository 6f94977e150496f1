//! KelpMesh's audits, its three kinds of test, and the freshness of its sources.

use super::{RECORDS, convert, on_duckdb};
use crate::harness::Project;

on_each_warehouse!(
    grain_and_audits_follow_each_run_and_only_warn,
    a_fixture_compares_what_a_model_makes_of_given_rows,
    column_tests_may_lie_anywhere_and_have_short_forms,
);

const MODEL: (&str, &str) = ("models/m.sql", "SELECT * FROM raw.records");

fn grain_and_audits_follow_each_run_and_only_warn(project: &Project) {
    convert(project, RECORDS);
    project.write(
        "models/m.sql",
        "-- grain: status\n-- audits: small, named, broken, absent\nSELECT * FROM raw.records",
    );
    project.write("models/n.sql", "-- grain: id, status\nSELECT * FROM m");
    project.write("audits/small.sql", "SELECT * FROM {table} WHERE id > 1;");
    project.write("tests/audits/named.sql", "SELECT * FROM {table} WHERE name IS NULL");
    project.write("audits/broken.sql", "SELECT nothing FROM {table}");
    project.alluvia("run").ok().says("there is no absent.sql");
    assert_eq!(
        project.run().verdicts(),
        ["m_broken warned", "m_grain warned", "m_named passed", "m_small warned", "n_grain passed"]
    );
    assert_eq!(project.alluvia("run --json -s n").ok().verdicts(), ["n_grain passed"]);
    project.alluvia("test").ok();
}

fn a_fixture_compares_what_a_model_makes_of_given_rows(project: &Project) {
    convert(project, RECORDS);
    project.write(
        "models/m.sql",
        "WITH a AS (SELECT * FROM raw.records) SELECT name, id / 2.0 AS half FROM a WHERE id < 9;",
    );
    let fixture = |name, expected| {
        format!(
            "{name}:\n  model: shop.m\n  inputs:\n    raw.records: [{{id: 1, name: \"it's\"}}, {{id: 3}}, {{id: 9}}]\n  \
             outputs:\n    query: {expected}\n"
        )
    };
    let fixtures = [
        fixture("same", "[{name: null, half: 1.5}, {name: \"it's\", half: 0.5}]"),
        fixture("fewer", "[{half: 1.5}]"),
        fixture("twice", "[{half: 1.5}, {half: 1.5}]"),
        "lacking: {model: m}\nastray: {model: x}".to_owned(),
    ];
    project.write("tests/m.yaml", &fixtures.concat());
    project.alluvia("run").ok().says("no rows for `records`").says("no model `x`");
    assert_eq!(
        project.alluvia("test --json -s m").exits(1).verdicts(),
        ["fewer failed", "same passed", "twice failed"]
    );
}

fn column_tests_may_lie_anywhere_and_have_short_forms(project: &Project) {
    convert(project, RECORDS);
    project.write("models/m.sql", "SELECT id, status AS \"order\" FROM raw.records");
    project.write("models/firsts.sql", "SELECT 1 AS id");
    project.write(
        "docs/m.yml",
        "models:
- name: m
  columns:
  - name: id
    tests: [not_null, {accepted_values: [1, 2]}, {relationships: {to: firsts}}]
  - name: order
    tests: [{unique: {severity: warn}}]",
    );
    assert_eq!(
        project.alluvia("build --json").exits(1).verdicts(),
        [
            "accepted_values_m_id passed",
            "not_null_m_id passed",
            "relationships_m_id failed",
            "unique_m_order warned"
        ]
    );
}

#[test]
fn a_sql_test_has_a_severity_and_may_count_its_failures_in_a_column() {
    let project = on_duckdb(
        RECORDS,
        &[
            MODEL,
            ("tests/mild.sql", "-- severity: warn\nSELECT COUNT(*) AS failures FROM m"),
            ("tests/none.sql", "SELECT 'ids' AS what, COUNT(*) AS failures FROM m WHERE id < 0"),
            ("tests/null.sql", "SELECT SUM(id) AS cnt FROM m WHERE id < 0"),
            ("tests/some.sql", "SELECT 0 AS other, COUNT(*) AS num_failures FROM m"),
        ],
    );
    project.run();
    assert_eq!(
        project.alluvia("test --json").exits(1).verdicts(),
        ["mild warned", "none passed", "null passed", "some failed"]
    );
}

#[test]
fn a_flat_source_has_default_limits_and_names_its_column_as_filter() {
    let sources = "sources:
- {name: a, table: loads, schema_name: raw, freshness: {}}
- {name: b, table: loads, schema_name: raw, freshness: {filter: seen_at}}
- {name: c, table: loads, schema_name: raw, freshness: {filter: seen_at, warn_after: '4', error_after: 2 days}}";
    let project = on_duckdb(
        "CREATE TABLE raw.loads AS SELECT now() - INTERVAL 80 HOUR AS loaded_at, now() - INTERVAL 3 HOUR AS seen_at",
        &[("sources.yml", sources)],
    );
    let checked = project.alluvia("source freshness --json").exits(1);
    assert_eq!(checked.each("sources", "outcome"), ["failed", "passed", "passed"]);
}
