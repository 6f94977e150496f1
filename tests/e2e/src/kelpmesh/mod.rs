//! A KelpMesh project runs as it is, and does what KelpMesh's manual says of incremental models.

mod checks;
mod macros;
mod models;
mod seeds;

use crate::harness::{Engine, Output, Project, keys};

on_each_warehouse!(
    append_inserts_and_never_updates,
    merge_updates_by_key_and_inserts_the_rest,
    is_incremental_holds_once_the_table_exists_and_not_in_a_full_refresh,
    a_watermark_can_come_from_a_variable_or_the_environment_through_a_macro,
    merge_without_a_key_appends_and_warns,
    without_a_filter_every_run_reads_the_whole_source,
    a_snapshot_adds_four_columns_and_keeps_every_version,
);

/// Makes it a KelpMesh project with a schema `raw`.
fn convert(project: &Project, sources: &str) {
    project.source(&format!("CREATE SCHEMA raw; {sources}"));
    std::fs::remove_file(project.path("alluvia.yaml")).unwrap();
    let keys = match project.output {
        Engine::DuckDb => "path: warehouse.duckdb\n  auto_install_extensions: false".to_owned(),
        Engine::Postgres => {
            let db = project.postgres();
            let server = format!("host: {}\n  port: {}\n  database: {}", db.host, db.port, db.name);
            format!("{server}\n  user: {}\n  password: {}", db.user, db.password)
        }
    };
    let warehouse = format!("warehouse:\n  type: {}\n  {keys}\n", project.output.name());
    project.write("kelpmesh.yml", &format!("name: shop\nmodels_path: models\n{warehouse}"));
}

/// A KelpMesh project on DuckDB, with these sources and these files.
fn on_duckdb(sources: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::duckdb();
    convert(&project, sources);
    files.iter().for_each(|(file, text)| project.write(file, text));
    project
}

fn change_source(project: &Project, sql: &str) {
    Output::of(project.command("query").arg(sql)).ok();
}

fn append_inserts_and_never_updates(project: &Project) {
    convert(
        project,
        "CREATE TABLE raw.events (event_id int, user_id int, event_type text, occurred_at timestamp);
         INSERT INTO raw.events VALUES (1, 7, 'old', '2001-01-01'), (2, 7, 'click', '2999-01-01')",
    );
    project.write(
        "models/events.sql",
        r#"-- {{ config(materialized="incremental", incremental_strategy="append") }}

SELECT
  event_id,
  user_id,
  event_type,
  occurred_at
FROM raw.events
WHERE occurred_at >= CURRENT_DATE - INTERVAL '1 day'
"#,
    );
    assert_eq!(project.run().model("events")["kind"], "first");
    change_source(project, "UPDATE raw.events SET event_type = 'view'");
    assert_eq!(project.run().model("events")["kind"], "incremental");
    assert_eq!(project.rows("SELECT event_id, event_type FROM events"), ["2|click", "2|view"]);
}

const CUSTOMERS: &str = "
    CREATE TABLE raw.customers (customer_id int, email text, plan text, updated_at timestamp);
    INSERT INTO raw.customers VALUES
        (1, 'a@example.com', 'free', '2999-01-01'), (2, 'b@example.com', 'free', '2999-01-01')";

const MERGE: &str = r#"-- {{ config(materialized="incremental", unique_key="customer_id", incremental_strategy="merge") }}

SELECT
  customer_id,
  email,
  plan,
  updated_at
FROM raw.customers
WHERE updated_at >= CURRENT_DATE - INTERVAL '7 days'
"#;

fn merge_updates_by_key_and_inserts_the_rest(project: &Project) {
    convert(project, CUSTOMERS);
    project.write("models/customers.sql", MERGE);
    project.run();
    change_source(
        project,
        "UPDATE raw.customers SET plan = 'pro' WHERE customer_id = 1;
         UPDATE raw.customers SET plan = 'out of the window', updated_at = '2001-01-01' WHERE customer_id = 2;
         INSERT INTO raw.customers VALUES (3, 'c@example.com', 'team', '2999-01-02')",
    );
    let rows = &project.run().model("customers")["rows"];
    assert_eq!([&rows["inserted"], &rows["updated"]], [1, 1]);
    assert_eq!(
        project.rows("SELECT customer_id, plan FROM customers"),
        ["1|pro", "2|free", "3|team"]
    );
}

fn merge_without_a_key_appends_and_warns(project: &Project) {
    convert(project, CUSTOMERS);
    project.write("models/customers.sql", &MERGE.replace(r#"unique_key="customer_id", "#, ""));
    project.run();
    project.alluvia("run").ok().says("warning").says("unique_key");
    assert_eq!(project.rows("SELECT customer_id FROM customers"), ["1", "1", "2", "2"]);
}

fn without_a_filter_every_run_reads_the_whole_source(project: &Project) {
    convert(project, CUSTOMERS);
    project.write("models/customers.sql", MERGE.split("WHERE").next().unwrap());
    project.run();
    let rows = &project.run().model("customers")["rows"];
    assert_eq!([&rows["read"], &rows["inserted"]], [2, 0]);
}

const RECORDS: &str = "
    CREATE TABLE raw.records (id int, name text, status text, updated_at timestamp);
    INSERT INTO raw.records VALUES (1, 'a', 'new', '2024-01-01'), (2, 'b', 'new', '2024-01-02')";

fn is_incremental_holds_once_the_table_exists_and_not_in_a_full_refresh(project: &Project) {
    convert(project, RECORDS);
    project.write(
        "models/orders.sql",
        r#"-- {{ config(materialized="incremental", unique_key="id", incremental_strategy="merge") }}

SELECT id, name, status, updated_at
FROM raw.records
{% if is_incremental() %}
  WHERE updated_at > (SELECT MAX(updated_at) FROM {{ this }})
{% endif %}
"#,
    );
    project.alluvia("compile").ok().hides("WHERE");
    assert_eq!(project.run().model("orders")["rows"]["read"], 2);
    project.alluvia("compile").ok().prints("WHERE updated_at >").prints("\"orders\")");

    change_source(
        project,
        "UPDATE raw.records SET status = 'paid', updated_at = '2024-01-03' WHERE id = 1;
         DELETE FROM raw.records WHERE id = 2",
    );
    assert_eq!(project.run().model("orders")["rows"]["read"], 1);
    assert_eq!(project.run().model("orders")["rows"]["read"], 0);
    assert_eq!(project.rows("SELECT id, status FROM orders"), ["1|paid", "2|new"]);

    project.alluvia("run --select orders --full-refresh").ok();
    assert_eq!(project.rows("SELECT id, status FROM orders"), ["1|paid"]);
}

fn a_watermark_can_come_from_a_variable_or_the_environment_through_a_macro(project: &Project) {
    convert(project, RECORDS);
    project
        .write("macros/after.sql", "{% macro after(day) %}updated_at > '{{ day }}'{% endmacro %}");
    project.write(
        "models/recent.sql",
        r#"-- {{ config(materialized="incremental", unique_key="id") }}
SELECT id, '{{ env_var("REGION", "none") }}' AS region FROM raw.records WHERE {{ after(var("since")) }}"#,
    );
    project.alluvia("run --var since=2024-01-01").ok();
    assert_eq!(project.table("recent"), ["2|none"]);
    Output::of(project.command("run --var since=2023-01-01").env("REGION", "eu")).ok();
    assert_eq!(project.table("recent"), ["1|eu", "2|eu"]);
    project.alluvia("run").exits(1).says("since").says("models/recent.sql:2");
}

fn a_snapshot_adds_four_columns_and_keeps_every_version(project: &Project) {
    convert(
        project,
        "CREATE TABLE raw.customers (id int, name text, email text, plan text, updated_at timestamp);
         INSERT INTO raw.customers VALUES (1, 'Ada', 'a@example.com', 'free', '2024-01-01')",
    );
    let strategies = [
        ("dim_customers", r#"strategy="timestamp", updated_at_col="updated_at""#),
        ("checked", r#"strategy="check", check_cols=["email", "plan"]"#),
    ];
    for (name, strategy) in strategies {
        let header =
            format!(r#"{{{{ config(materialized="snapshot", unique_key="id", {strategy}) }}}}"#);
        let sql = "SELECT id, name, email, plan, updated_at FROM raw.customers";
        project.write(&format!("models/{name}.sql"), &format!("-- {header}\n{sql}"));
    }
    project.run();
    change_source(project, "UPDATE raw.customers SET name = 'Ada L', updated_at = '2024-02-01'");
    project.run();
    change_source(project, "UPDATE raw.customers SET plan = 'pro'");
    project.run();

    assert_eq!(
        project.rows("SELECT name, plan, _valid_from, _valid_to, _is_current FROM dim_customers"),
        [
            "Ada L|free|2024-02-01T00:00:00|NULL|true",
            "Ada|free|2024-01-01T00:00:00|2024-02-01T00:00:00|false",
        ]
    );
    assert_eq!(project.rows("SELECT plan, _is_current FROM checked"), ["free|false", "pro|true"]);
    let versions = Output::of(project.command("query --json").arg("SELECT * FROM checked")).json();
    let added = "_valid_from _valid_to _is_current _scd_id";
    assert_eq!(keys(&versions[0]), format!("id name email plan updated_at {added}"));
    assert_ne!(versions[0]["_scd_id"].as_str().unwrap(), versions[1]["_scd_id"]);
}
