//! Where a dbt project's tables go: profiles, targets, variables and names.

use super::project;
use crate::harness::Output;

#[test]
fn the_profile_comes_from_the_flag_then_the_variable_then_the_project_then_the_home() {
    let project = project(&[("models/place.sql", "select '{{ target.schema }}' as place")]);
    let profile =
        |schema| project.read("profiles.yml").replace("schema: main", &format!("schema: {schema}"));
    project.write("flag/profiles.yml", &profile("of_flag"));
    project.write("variable/profiles.yml", &profile("of_variable"));
    project.write("../home/.dbt/profiles.yml", &profile("of_home"));

    for flags in ["--profiles-dir flag", ""] {
        Output::of(project.command(&format!("run {flags}")).env("DBT_PROFILES_DIR", "variable"))
            .ok();
    }
    project.run();
    std::fs::remove_file(project.path("profiles.yml")).unwrap();
    project.run();
    for schema in ["of_flag", "of_variable", "main", "of_home"] {
        assert_eq!(project.table(&format!("{schema}.place")), [schema]);
    }
}

#[test]
fn only_the_chosen_target_needs_its_variables() {
    let project = project(&[(
        "models/place.sql",
        "select '{{ target.name }}' as name, {{ target.threads }} as threads",
    )]);
    project.append(
        "profiles.yml",
        "    prod:
      type: duckdb
      path: warehouse.duckdb
      schema: \"{{ env_var('SCHEMA') }}\"
      threads: \"{{ env_var('THREADS', '3') | as_number }}\"
",
    );
    project.run();
    project.alluvia("run --target prod").exits(2).says("SCHEMA");
    project.alluvia("run --target absent").exits(2).says("absent").says("prod");
    Output::of(project.command("run --target prod").env("SCHEMA", "live")).ok();
    assert_eq!(project.table("main.place"), ["dev|1"]);
    assert_eq!(project.table("live.place"), ["prod|3"]);
}

#[test]
fn a_variable_comes_from_the_flag_then_the_package_then_the_project_then_the_default() {
    let project = project(&[(
        "models/settings.sql",
        "select {{ var('a') + 1 }} as a, {{ var('b') }} as b, {{ var('c') }} as c, {{ var('d', 4) }} as d, '{{ var('e') }}' as e",
    )]);
    project.append(
        "dbt_project.yml",
        "vars: {a: 9, b: 9, c: 3, e: '{{ target.name }}', shop: {a: 8, b: 2}}\n",
    );
    Output::of(project.command("run --vars").arg("{a: 0}")).ok();
    assert_eq!(project.table("settings"), ["1|2|3|4|dev"]);

    project.write("models/needy.sql", "select {{ var('absent') }}");
    project.alluvia("run").exits(1).says("absent");
}

#[test]
fn a_schema_is_a_suffix_unless_the_project_makes_its_own_names() {
    let project = project(&[
        (
            "models/marts/orders.sql",
            "{{ config(alias='sales') }} select '{{ this.schema }}.{{ this.name }}' as place",
        ),
        ("models/reader.sql", "select * from {{ ref('orders') }}"),
    ]);
    project.append("dbt_project.yml", "models: {shop: {marts: {+schema: marts}}}\n");
    project.run();
    assert_eq!(project.table("main_marts.sales"), ["main_marts.sales"]);

    project.write(
        "macros/names.sql",
        "{% macro generate_schema_name(name, node) %} {{ name or target.schema }} {% endmacro %}
         {% macro generate_alias_name(name, node) %} {{ target.name }}_{{ name or node.name }} {% endmacro %}",
    );
    project.run();
    assert_eq!(project.table("dev_reader"), ["marts.dev_sales"]);
}
