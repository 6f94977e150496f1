//! Damaged files and selectors of a dbt project give a result or an error, and never a panic.

use alluvia_fuzz::{survives, survives_one_in};

use super::*;
use crate::{OpenOptions, Selection};

const FILES: [(&str, &str); 14] = [
    (
        "dbt_project.yml",
        "name: shop\nprofile: shop\nrequire-dbt-version: ['>=1.0.0', '<9.0.0']\nmodel-paths: [models]\nvars: {n: 3, money: {unit: NOK}}\n\
         quoting: {identifier: false}\ndispatch: [{macro_namespace: money, search_order: [shop, money]}]\n\
         on-run-end: ['select {{ 1 }}']\nmodels:\n  shop:\n    +materialized: table\n    +tags: [x]\n    +grants: {select: [r]}\n\
         seeds: {shop: {codes: {+column_types: {code: 'varchar(8)'}, +delimiter: ';'}}}",
    ),
    (
        "profiles.yml",
        "shop:\n  target: \"{{ env_var('T', 'dev') }}\"\n  outputs:\n    dev: {type: postgres, host: localhost, port: \"{{ 5432 | as_number }}\", user: u, password: p, dbname: d, schema: s, threads: 4, sslmode: disable}\n    \
         duckdb: {type: duckdb, path: 'a.duckdb', settings: {threads: 1}}\n    snowflake: {type: snowflake}\n    bigquery: {type: bigquery}",
    ),
    ("packages.yml", "packages:\n  - local: money"),
    (
        "package-lock.yml",
        "packages:\n  - local: money\n  - {package: a/b, version: ['>=1.0.0', '<2.0.0']}\n  - {git: 'https://example.com/{{ 1 }}.git', revision: 1.0, subdirectory: c}\n  - {tarball: 'https://example.com/t.tgz', name: t}\nsha1_hash: ab",
    ),
    ("dbt_packages/money/dbt_project.yml", "name: money\nmacro-paths: [macros]"),
    (
        "macros/m.sql",
        "{% macro cents(x, by=100) -%} {{ x }} / {{ by }} {%- endmacro %}{# c #}\n{% test positive(model, column_name, least=0) %} select 1 from {{ model }} {% endtest %}\n\
         {% macro generate_schema_name(custom, node) %}{{ custom or target.schema }}{% endmacro %}{% materialization m, default %}{% endmaterialization %}",
    ),
    (
        "models/a.sql",
        "{{ config(materialized='incremental', unique_key=['id'], incremental_strategy='merge', merge_update_columns=['n'], on_schema_change='fail', alias='é', \
         indexes=[{'columns': ['id'], 'unique': true}], pre_hook={'sql': 'select 1', 'transaction': false}) }}\n\
         select {{ cents(var('n')) }} from {{ source('raw', 'people') }} {% if is_incremental() %} join {{ ref('shop', 'codes') }} {% endif %}",
    ),
    (
        "models/b.sql",
        "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='t', batch_size='day', begin='2024-01-01', lookback=2) }} select * from {{ ref('c', v=1) }}",
    ),
    (
        "models/c_v1.sql",
        "{{ config(materialized='ephemeral') }} with w as (select 1) select * from {{ ref('a') }}",
    ),
    (
        "models/schema.yml",
        "version: 2\nmodels:\n  - name: a\n    description: \"{{ doc('d') }}\"\n    config: {contract: {enforced: true}, meta: {k: 1}, group: g}\n    columns:\n      - name: id\n        data_type: numeric(9,2)\n        \
         constraints: [{type: not_null}]\n        data_tests:\n          - unique\n          - positive: {least: 1, config: {severity: warn, error_if: '>10', limit: 5}}\n          - relationships: {arguments: {to: \"ref('b')\", field: id}}\n  \
         - {name: c, latest_version: 1, versions: [{v: 1}]}\ngroups: [{name: g, owner: {name: o}}]\nexposures: [{name: e, type: dashboard, owner: {name: o}, depends_on: [\"ref('a')\"]}]",
    ),
    (
        "models/sources.yml",
        "sources:\n  - name: raw\n    schema: \"{{ var('s', 'raw') }}\"\n    loaded_at_field: t\n    freshness: {warn_after: {count: 12, period: hour}}\n    tables: [{name: people, identifier: p, quoting: {identifier: true}}]\n\
         unit_tests:\n  - name: u\n    model: a\n    overrides: {vars: {n: 1}, macros: {is_incremental: false}}\n    given:\n      - {input: \"source('raw', 'people')\", format: csv, rows: \"id,n\\n1,a\"}\n    expect: {rows: [{id: 1}]}\n\
         snapshots:\n  - {name: t, relation: \"ref('a')\", config: {unique_key: [id], strategy: check, check_cols: all, hard_deletes: new_record}}",
    ),
    ("models/docs.md", "{% docs d %} A text {% raw %}{{ {% endraw %} {% enddocs %}"),
    (
        "snapshots/s.sql",
        "{% snapshot s %}{{ config(target_schema='h', unique_key='id', strategy='timestamp', updated_at='t') }} select * from {{ ref('a') }} {% endsnapshot %}",
    ),
    (
        "selectors.yml",
        "selectors:\n  - name: one\n    definition:\n      union:\n        - {method: tag, value: x, parents: true, parents_depth: 2, indirect_selection: cautious}\n        - intersection: ['+a', {path: models}]\n        - exclude: [{method: selector, value: two}]\n  - {name: two, definition: '@b'}",
    ),
];

fn shop() -> Project {
    let project = project(&FILES);
    std::fs::remove_file(project.folder.path().join("alluvia.yaml")).unwrap();
    project.write("seeds/codes.csv", "code;n\n01;2\n");
    project
}

fn graph(files: &Files) -> Result<Graph> {
    Graph::build(files, &|_| Some("s".into()))
}

#[test]
fn damaged_files_of_dbt_never_panic() {
    let project = shop();
    graph(&project.load()).unwrap();
    survives_one_in(10, &FILES.map(|(_, text)| text), |which, text| {
        let (path, sound) = FILES[which];
        project.write(path, text);
        let read = std::panic::catch_unwind(|| {
            Dependencies::of_package(project.folder.path(), &OpenOptions::default())?;
            let files = project.try_load()?;
            graph(&files)?.list(&files, &Selection::default())?;
            files.connector(&files.default_connector).map(drop)
        });
        project.write(path, sound);
        read.unwrap().is_ok()
    });
}

#[test]
fn damaged_selectors_of_dbt_never_panic() {
    let project = shop();
    let files = project.load();
    let graph = graph(&files).unwrap();
    let selectors = [
        "2+a+1",
        "@source:raw.people,tag:x",
        "config.materialized:table config.meta.k:1 path:models/[a-c]*.sql",
        "fqn:shop.a* file:a.sql package:this group:g",
        "test_type:generic,test_name:unique resource_type:seed +exposure:e version:latest",
    ];
    survives(&selectors, |_, text| graph.pick(&files, &Selection::matching([text])).is_ok());
}
