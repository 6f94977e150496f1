//! Kinds of dbt model that the comparison with dbt itself does not have.

use super::{project, statuses};

#[test]
fn a_source_with_an_external_location_reads_its_file() {
    let project = project(&[
        ("files/orders.csv", "id,total\n1,5\n"),
        ("files/other.txt", "7;8\n"),
        (
            "models/sources.yml",
            "sources:
  - name: files
    meta: {external_location: 'files/{name}.csv'}
    tables:
      - name: orders
      - name: other
        config: {external_location: \"read_csv('files/other.txt', delim=';', header=false)\"}
",
        ),
        (
            "models/both.sql",
            "select * from {{ source('files', 'orders') }} union all select * from {{ source('files', 'other') }}",
        ),
    ]);
    project.run();
    assert_eq!(project.table("\"both\""), ["1|5", "7|8"]);
}

#[test]
fn insert_overwrite_replaces_only_the_partitions_that_the_query_gives() {
    for (by, rows) in [
        (
            "{'field': 'day', 'data_type': 'date', 'granularity': 'month'}",
            &["2024-01-01|old", "2024-02-01|new"][..],
        ),
        ("'day'", &["2024-01-01|old", "2024-02-01|new", "2024-02-02|old"]),
        (
            "['day', 'age']",
            &["2024-01-01|old", "2024-02-01|new", "2024-02-01|old", "2024-02-02|old"],
        ),
    ] {
        let model = format!(
            "{{{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by={by}) }}}}
             {{% if is_incremental() %}} select date '2024-02-01' as day, 'new' as age
             {{% else %}} select unnest(['2024-01-01', '2024-02-01', '2024-02-02'])::date as day, 'old' as age {{% endif %}}"
        );
        let project = project(&[("models/days.sql", &model)]);
        project.run();
        project.run();
        assert_eq!(project.table("days"), rows, "{by}");
    }
}

#[test]
fn a_ref_means_the_latest_version_unless_it_names_one() {
    let project = project(&[
        ("models/prices_v1.sql", "select 1 as n"),
        ("models/prices.sql", "select 2 as n"),
        ("models/next.sql", "select 3 as n"),
        (
            "models/prices.yml",
            "models: [{name: prices, latest_version: 2, versions: [{v: 1}, {v: 2}, {v: 3, defined_in: next}]}]",
        ),
        (
            "models/reader.sql",
            "select a.n as a, b.n as b, c.n as c from {{ ref('prices') }} a, {{ ref('prices', v=1) }} b, {{ ref('prices', version=3) }} c",
        ),
    ]);
    project.run();
    assert_eq!(project.tables(), ["prices_v1", "prices_v2", "prices_v3", "reader"]);
    assert_eq!(project.table("reader"), ["2|1|3"]);
    project.alluvia("run -s version:old").ok();
    assert_eq!(statuses(&project, "run_results.json"), ["model.shop.prices.v1 success"]);
}

#[test]
fn a_python_model_or_a_custom_materialization_fails_alone() {
    let project = project(&[
        ("models/plain.sql", "select 1 as id"),
        ("models/coded.py", "def model(dbt, session):\n    return dbt.ref(\"plain\")\n"),
        ("models/below.sql", "select * from {{ ref('coded') }}"),
        ("models/custom.sql", "{{ config(materialized='mine') }} select 1 as id"),
        ("macros/mine.sql", "{% materialization mine, default %}{% endmaterialization %}"),
    ]);
    project.alluvia("run").exits(1).says("Python").says("`mine` is not supported");
    assert_eq!(
        statuses(&project, "run_results.json"),
        ["below skipped", "coded error", "custom error", "plain success"]
            .map(|it| format!("model.shop.{it}"))
    );
    project.alluvia("run --exclude coded+ custom").ok();
}

#[test]
fn a_disabled_model_may_be_named_only_in_a_branch_that_is_not_taken() {
    let project = project(&[
        ("models/extra.sql", "{{ config(enabled=false) }} select 2 as id"),
        (
            "models/all_ids.sql",
            "select 1 as id {% if var('extra', false) %} union all select * from {{ ref('extra') }} {% endif %}",
        ),
    ]);
    project.run();
    assert_eq!(project.tables(), ["all_ids"]);
    let output = project.alluvia("run --var extra=true").says("disabled");
    assert!(!output.status.success(), "{output}");
}

#[test]
fn a_merge_updates_every_row_of_a_key_but_refuses_two_new_rows_for_it() {
    let project = project(&[(
        "models/twice.sql",
        "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
         select 1 as id, unnest(['a', 'b']) as name",
    )]);
    project.run();
    project.alluvia("run").exits(1).says("the unique_key (id) is repeated");
    assert_eq!(project.table("twice"), ["1|a", "1|b"]);

    project.edit("models/twice.sql", "['a', 'b']", "['a']");
    project.run();
    assert_eq!(project.table("twice"), ["1|a", "1|a"]);
}

#[test]
fn a_snapshot_refuses_a_new_version_with_the_time_of_the_last() {
    let project = project(&[(
        "snapshots/people.sql",
        "{% snapshot people %}
         {{ config(unique_key='id', strategy='check', check_cols=['name'], updated_at='changed_at') }}
         select 1 as id, 'Ada' as name, timestamp '2024-01-01' as changed_at
         {% endsnapshot %}",
    )]);
    project.alluvia("snapshot").ok();
    project.edit("snapshots/people.sql", "Ada", "Bo");
    project.alluvia("snapshot").exits(1).says("a changed row needs a new `updated_at`");

    project.edit("snapshots/people.sql", "01-01", "01-02");
    project.alluvia("snapshot").ok();
    assert_eq!(
        project.rows("select name, dbt_valid_to is null from people"),
        ["Ada|false", "Bo|true"]
    );
}
