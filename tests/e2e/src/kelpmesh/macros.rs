//! KelpMesh's macros, which a model calls as if they were SQL functions.

use super::{change_source, convert, on_duckdb};
use crate::harness::Project;

on_each_warehouse!(built_in_macros_are_called_bare);

const VISITS: &str = "
    CREATE TABLE raw.visits (id int, email text, n int, zero int, day date, url text);
    INSERT INTO raw.visits VALUES (1, 'a@x.org', 10, 0, '2024-05-15', 'https://h.io/p?u=v1')";

/// Each is an expression and its value.
fn assert_values(project: &Project, cases: &[(&str, &str)]) {
    let columns =
        cases.iter().enumerate().map(|(at, (sql, _))| format!("CAST({sql} AS text) AS c{at}"));
    project.write(
        "models/m.sql",
        &format!("SELECT {} FROM raw.visits", Vec::from_iter(columns).join(",\n")),
    );
    project.run();
    assert_eq!(project.table("m"), [Vec::from_iter(cases.iter().map(|case| case.1)).join("|")]);
}

fn built_in_macros_are_called_bare(project: &Project) {
    convert(project, VISITS);
    assert_values(
        project,
        &[
            ("surrogate_key(id, n) = md5('1-10')", "true"),
            ("generate_surrogate_key(id, nullifzero(zero))", "NULL"),
            ("hash_record(id, nullifzero(zero), n) = md5('1||10')", "true"),
            ("safe_divide(n, zero) = 0", "true"),
            ("SAFE_DIVIDE (n, nullifzero(zero), -1) = -1", "true"),
            ("div0(n, 2) = 5", "true"),
            ("iff(n > 9, iff(id = 2, 'a', 'b, c)'), 'd')", "b, c)"),
            ("ifnull(nullif_empty(' '), 'none')", "none"),
            ("coalesce_zero(nullifzero(zero)) + zeroifnull(n)", "10"),
            ("CAST(week_start(day) AS date)", "2024-05-13"),
            ("CAST(quarter_start(day) AS date)", "2024-04-01"),
            ("CAST(dateadd('month', id + 1, day) AS date)", "2024-07-15"),
            ("year_month(day)", "202405"),
            ("email_domain(email)", "x.org"),
            ("contains(email, '@')", "true"),
            ("left_pad(id, 3) || right_pad(id, 2, 'x')", "0011x"),
            ("CAST(haversine(0, 0, 0, 1) AS int)", "111"),
            ("cents_to_dollars(n * 30)", "3.00"),
            ("dollars_to_cents(n)", "1000"),
            ("dbt_type_int()", "INTEGER"),
            ("current_utc() > day", "true"),
            ("(SELECT median(n) + percentile(n, 0.9) = 20 FROM raw.visits)", "true"),
        ],
    );
}

#[test]
fn regexp_extract_gives_the_first_group() {
    assert_values(
        &on_duckdb(VISITS, &[]),
        &[
            ("regexp_extract(url, 'u=(.+)')", "v1"),
            ("regexp_extract(url, 'u=(.+)', 0)", "u=v1"),
            ("url_extract_host(url)", "h.io"),
            ("is_valid_email(email) AND NOT is_valid_email(url)", "true"),
            ("age_in_days(day, DATE '2024-05-20')", "5"),
        ],
    );
}

#[test]
fn only_calls_are_expanded_and_their_arguments_may_have_tags_and_comments() {
    assert_values(
        &on_duckdb(VISITS, &[]),
        &[
            ("'iff(a, b, c)' /* div0(1, 0) */", "iff(a, b, c)"),
            ("iff(id = {{ var('id', '1') }}, -- one\n 'y' -- or, else\n, 'n')", "y"),
            ("{% if true %}zeroifnull(n){% endif %}", "10"),
            ("median(n) OVER ()", "10.0"),
            ("contains([1, 2], id)", "true"),
        ],
    );
}

#[test]
fn a_name_is_the_warehouses_in_other_projects_and_beside_jinja_macros() {
    let whole_match = [("regexp_extract(url, 'u=(.+)')", "u=v1")];
    assert_values(
        &on_duckdb(VISITS, &[("macros/a.sql", "{% macro a() %}{% endmacro %}")]),
        &whole_match,
    );
    let native = Project::duckdb();
    native.source(&format!("CREATE SCHEMA raw; {VISITS}"));
    assert_values(&native, &whole_match);
}

#[test]
fn a_macro_in_yaml_is_expanded_and_its_change_is_the_models() {
    let macros = "macros:\n- {name: scaled, args: [x], sql: \"({x}) * 2 + {{'a': 0}}.a\"}";
    let model = "-- materialized: incremental\n-- change_mode: reset\nSELECT scaled(scaled(id)) AS id FROM raw.visits";
    let project = on_duckdb(VISITS, &[("macros/own.yml", macros), ("models/m.sql", model)]);
    project.run();
    assert_eq!(project.table("m"), ["4"]);
    project.edit("macros/own.yml", "* 2", "* 3");
    project.run();
    assert_eq!(project.table("m"), ["9"]);
}

#[test]
fn a_macro_that_cannot_be_expanded_fails_only_its_model() {
    let deep = format!("SELECT {}1{}", "zeroifnull(".repeat(5000), ")".repeat(5000));
    let project = on_duckdb(
        VISITS,
        &[
            ("macros/own.py", "@macro(\"fiscal\")\ndef fiscal(day):\n    return day\n"),
            ("models/calls.sql", "SELECT fiscal(day) FROM raw.visits"),
            ("models/deep.sql", &deep),
            ("models/unclosed.sql", "SELECT iff(true, 1, iff("),
            ("models/other.sql", "SELECT 1"),
        ],
    );
    project.alluvia("run").exits(1).says("the macro `fiscal` is in Python").says("nest too deeply");
    assert_eq!(project.tables(), ["other"]);
}

#[test]
fn a_bare_is_incremental_is_true_once_the_table_exists_even_if_it_is_empty() {
    let model =
        |filter| format!("-- materialized: incremental\nSELECT id FROM raw.visits WHERE {filter}");
    let project = on_duckdb(
        VISITS,
        &[
            ("models/late.sql", &model("is_incremental()")),
            ("models/newer.sql", &model("(NOT is_incremental()) OR id > 1")),
        ],
    );
    project.alluvia("run").ok().hides("warning");
    assert!(project.table("late").is_empty());
    change_source(&project, "INSERT INTO raw.visits (id) VALUES (2)");
    project.run();
    assert_eq!([project.table("late"), project.table("newer")], [["1", "2"], ["1", "2"]]);
}
