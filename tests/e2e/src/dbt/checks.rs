//! Tests, contracts and source freshness in a dbt project.

use super::{project, statuses};

#[test]
fn build_skips_what_lies_below_a_failed_test_and_not_below_a_warning() {
    let project = project(&[
        ("models/orders.sql", "select 1 as id"),
        ("models/below.sql", "select * from {{ ref('orders') }}"),
        ("models/beside.sql", "select 1 as id"),
        (
            "tests/is_empty.sql",
            "{{ config(severity=var('severity', 'error')) }} select * from {{ ref('orders') }}",
        ),
    ]);
    project.alluvia("build").exits(1);
    assert_eq!(
        statuses(&project, "run_results.json"),
        [
            "model.shop.below skipped",
            "model.shop.beside success",
            "model.shop.orders success",
            "test.shop.is_empty fail"
        ]
    );
    assert_eq!(project.tables(), ["beside", "orders"]);

    project.alluvia("build --var severity=warn").ok();
    assert_eq!(project.table("below"), ["1"]);
}

#[test]
fn stored_failures_are_those_of_the_last_run() {
    let project = project(&[
        ("seeds/people.csv", "id\n1\n1\n2\n"),
        ("seeds/seeds.yml", "seeds: [{name: people, columns: [{name: id, tests: [unique]}]}]"),
    ]);
    let stored = "main_dbt_test__audit.unique_people_id";
    project.alluvia("build --store-failures").exits(1);
    assert_eq!(project.table(stored), ["1|2"]);

    project.write("seeds/people.csv", "id\n1\n2\n");
    project.alluvia("seed").ok();
    project.alluvia("test --store-failures").ok();
    assert_eq!(project.table(stored), [""; 0]);
}

#[test]
fn a_source_is_as_fresh_as_its_newest_row_that_the_filter_keeps() {
    let project = project(&[(
        "models/sources.yml",
        "sources:
  - name: app
    schema: main
    config:
      loaded_at_field: loaded_at
      freshness: {warn_after: {count: 1, period: day}, error_after: {count: 3, period: day}}
    tables:
      - {name: fresh, identifier: loads}
      - {name: late, identifier: loads, config: {freshness: {filter: days > 0}}}
      - {name: stale, identifier: loads, config: {freshness: {filter: days > 2}}}
      - {name: unchecked, identifier: loads, config: {freshness: null}}
      - {name: absent}
",
    )]);
    project.source("create table loads as select days, now()::timestamp - days * interval 1 day as loaded_at from (values (0), (2), (4)) t(days)");
    project.alluvia("source freshness").exits(1);
    assert_eq!(
        statuses(&project, "sources.json"),
        ["absent runtime error", "fresh pass", "late warn", "stale error"]
            .map(|it| format!("source.shop.app.{it}"))
    );
    project.alluvia("source freshness -s source:app.late").ok();
}

#[test]
fn a_query_that_breaks_its_contract_leaves_the_table_as_it_was() {
    let project = project(&[
        ("models/orders.sql", "select 'a' as name, 1 as id"),
        (
            "models/orders.yml",
            "models:
  - name: orders
    config: {materialized: table, contract: {enforced: true}}
    columns:
      - {name: id, data_type: integer, constraints: [{type: primary_key}, {type: check, expression: id > 0}]}
      - {name: name, data_type: varchar}
",
        ),
    ]);
    project.run();
    for (query, why) in [
        ("select 2 as id", "name"),
        ("select 2 as id, 'b' as name, 3 as extra", "extra"),
        ("select '2' as id, 'b' as name", "contract"),
        ("select 2.5 as id, 'b' as name", "contract"),
        ("select null::integer as id, 'b' as name", "primary_key"),
        ("select unnest([2, 2]) as id, 'b' as name", "primary_key"),
        ("select -2 as id, 'b' as name", "check"),
    ] {
        project.write("models/orders.sql", query);
        project.alluvia("run").exits(1).says(why);
        assert_eq!(project.table("orders"), ["1|a"], "{query}");
    }
}

#[test]
fn a_contract_keeps_a_list_of_texts_and_cuts_no_text() {
    let project = project(&[
        ("models/words.sql", "select ['a', 'b'] as words, 'long' as word"),
        (
            "models/words.yml",
            "models:
  - name: words
    config: {materialized: table, contract: {enforced: true}}
    columns: [{name: words, data_type: 'varchar[]'}, {name: word, data_type: VARCHAR(2)}]
",
        ),
    ]);
    project.run();
    assert_eq!(project.rows("select words[2], word from words"), ["b|long"]);
}
