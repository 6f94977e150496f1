//! What dbt's selectors mean, as `ls` shows it.

use super::project;
use crate::harness::Project;

/// `app.orders` feeds `orders`. That and `people` feed `sales`, which feeds `report`.
fn shop() -> Project {
    project(&[
        ("seeds/people.csv", "id\n1\n"),
        ("macros/one.sql", "{% macro one() %}1{% endmacro %}"),
        (
            "models/staging/orders.sql",
            "{{ config(tags=['daily']) }} select * from {{ source('app', 'orders') }}",
        ),
        (
            "models/marts/sales.sql",
            "{{ config(materialized='table', tags=['daily', 'money']) }} select * from {{ ref('orders') }}, {{ ref('people') }}",
        ),
        ("models/marts/report.sql", "select {{ one() }} as n from {{ ref('sales') }}"),
        ("models/sources.yml", "sources: [{name: app, tables: [{name: orders}]}]"),
        (
            "models/marts/report.yml",
            "models: [{name: report, config: {contract: {enforced: true}}, columns: [{name: n, data_type: int}]}]",
        ),
        ("tests/both.sql", "select * from {{ ref('orders') }}, {{ ref('people') }}"),
    ])
}

#[track_caller]
fn listed(project: &Project, flags: &str) -> String {
    let mut names = project.alluvia(&format!("ls --json {flags}")).ok().each("resources", "name");
    names.sort();
    names.join(" ")
}

#[test]
fn operators_and_methods_select_as_in_dbt() {
    let project = shop();
    for (flags, names) in [
        ("", "app.orders both orders people report sales"),
        ("-s sales+", "report sales"),
        ("-s +sales", "app.orders both orders people sales"),
        ("-s 1+report", "report sales"),
        ("-s people+1", "both people sales"),
        ("-s @people", "app.orders both orders people report sales"),
        ("-s tag:daily", "both orders sales"),
        ("-s tag:daily,tag:money", "sales"),
        ("-s tag:money report", "report sales"),
        ("-s path:models/marts", "report sales"),
        ("-s models/marts/report.sql", "report"),
        ("-s shop.marts.* --exclude report", "sales"),
        ("-s marts.s*", "sales"),
        ("-s sal*", ""),
        ("-s config.materialized:table", "sales"),
        ("-s config.materialized:TABLE", ""),
        ("-s source:app+1 --resource-type model", "orders"),
        ("-s source:app.orders", "app.orders"),
        ("-s test_type:singular", "both"),
        ("-s orders --indirect-selection cautious", "orders"),
        ("-s orders people --indirect-selection cautious", "both orders people"),
        ("--exclude people source:*", "orders report sales"),
    ] {
        assert_eq!(listed(&project, flags), names, "{flags}");
    }
    project.alluvia("ls -s colour:red").exits(2).says("`colour:red` is not supported");
}

#[test]
fn a_selector_of_the_project_is_taken_by_name_or_by_default() {
    let project = shop();
    project.write(
        "selectors.yml",
        "selectors:
  - name: money
    default: true
    definition: tag:money
  - name: below
    definition:
      union:
        - {method: fqn, value: orders, children: true, indirect_selection: empty}
        - exclude: [{method: selector, value: money}]
",
    );
    assert_eq!(listed(&project, ""), "sales");
    assert_eq!(listed(&project, "--selector below --resource-type model"), "orders report");
    assert_eq!(listed(&project, "-s report"), "report");
    project.alluvia("ls --selector absent").exits(2).says("absent");
}

#[test]
fn state_modified_sees_each_kind_of_change() {
    for (file, from, to, names) in [
        ("models/marts/report.sql", "select", "select 2,", "report"),
        ("macros/one.sql", "1", "2", "report"),
        ("models/marts/report.yml", "int", "bigint", "report"),
        ("seeds/people.csv", "1", "2", "both people"),
        (
            "dbt_project.yml",
            "name: shop",
            "name: shop\nmodels: {shop: {marts: {+schema: other}}}",
            "report sales",
        ),
    ] {
        let project = shop();
        project.shell("alluvia seed; mv target earlier").ok();
        assert_eq!(listed(&project, "-s state:modified --state earlier"), "");
        project.edit(file, from, to);
        assert_eq!(listed(&project, "-s state:modified --state earlier"), names, "{file}");
        project.write("models/added.sql", "select 1");
        assert_eq!(listed(&project, "-s state:new --state earlier"), "added");
    }
}
