//! What Alluvia adds to a dbt project: followers, and the mirrors of an `alluvia.yaml`.

use super::project;
use crate::harness::Project;

#[test]
fn a_model_that_follows_under_meta_recomputes_only_what_changed() {
    let project = project(&[
        ("models/sources.yml", "sources: [{name: app, schema: main, tables: [{name: incoming}]}]"),
        ("models/orders.sql", "{{ config(materialized='incremental', unique_key='id') }} select * from {{ source('app', 'incoming') }}"),
        (
            "models/totals.sql",
            "{{ config(materialized='table', meta={'follow': {'key': 'customer', 'inputs': {'orders': 'customer'} } }) }}
             select customer, cast(sum(amount) as integer) as total from {{ ref('orders') }} group by 1",
        ),
    ]);
    project.source("create table incoming as from (values (1, 1, 5), (2, 2, 7), (3, 3, 9)) t(id, customer, amount)");
    project.run();
    project.source("delete from incoming; insert into incoming values (1, 2, 6)");
    project.alluvia("run").ok().prints("2 keys recomputed");
    assert_eq!(project.table("totals"), ["2|13", "3|9"]);

    // dbt writes to the table that is followed, and tells no ledger.
    project.source("delete from incoming; update orders set amount = 10 where id = 3");
    project.alluvia("verify -s totals").exits(1);
    project.alluvia("run --full-refresh -s totals").ok();
    assert_eq!(project.table("totals"), ["2|13", "3|10"]);
}

#[test]
fn a_source_that_names_a_mirrored_table_waits_for_the_mirror() {
    let project = project(&[
        ("models/sources.yml", "sources: [{name: app, tables: [{name: orders}]}]"),
        (
            "models/a_count.sql",
            "{{ config(materialized='table') }} select count(*) as n from {{ source('app', 'orders') }}",
        ),
    ]);
    let origin = project.postgres();
    origin.psql("create table orders (id int primary key); insert into orders values (1), (2)");
    project.write(
        "alluvia.yaml",
        &format!(
            "dbt: true
connectors:
  origin: {{driver: postgres, dsn: '{}'}}
mirrors:
  app:
    mirror: {{connector: origin, tables: [public.orders]}}
    output: {{schema: app}}
",
            origin.dsn()
        ),
    );
    project.alluvia("build").ok();
    assert_eq!(project.table("a_count"), ["2"]);

    origin.psql("delete from orders where id = 1");
    project.alluvia("run -s a_count").ok();
    assert_eq!(project.table("a_count"), ["2"]);
    project.alluvia("run -s +a_count").ok();
    assert_eq!(project.table("a_count"), ["1"]);
}

#[test]
fn a_project_whose_alluvia_yaml_does_not_ask_for_dbt_keeps_its_results() {
    let project = Project::duckdb();
    project.write(
        "dbt_project.yml",
        "name: shop\nprofile: absent\nmodels: {shop: {+enabled: false}}\n",
    );
    project.write("models/orders.sql", "{{ config(schema='marts') }} select 1 as id");
    project.run();
    assert_eq!(project.table("marts.orders"), ["1"]);
    assert!(!project.path("target").exists());
}
