//! The library's calls, and projects that lean on a connector's defaults.

use alluvia_core::{ErrorKind, Snapshot, SnapshotStrategy};
use alluvia_test_servers::Postgres;

use super::{Folder, tests};

tests![
    execute_snapshot_keeps_versions_by_timestamp,
    execute_snapshot_crosses_connectors_and_closes_deleted_keys,
    execute_snapshot_returns_its_failure,
    execute_snapshot_publishes,
    bare_names_order_models_and_resolve_in_the_connectors_schema,
];

fn execute_snapshot_keeps_versions_by_timestamp() {
    let folder = Folder::new(None);
    folder.query(
        "CREATE SCHEMA raw;
         CREATE TABLE raw.customers AS
         SELECT 1 AS id, 'a@example.com' AS email, TIMESTAMP '2024-01-01' AS updated_at",
    );
    let strategy = SnapshotStrategy::Timestamp { updated_at_col: "updated_at".into() };
    let snapshot = Snapshot::new("SELECT * FROM raw.customers", "dim_customers", ["id"], strategy);
    folder.project().execute_snapshot(&snapshot).unwrap();
    folder.query("UPDATE raw.customers SET email = 'b@example.com', updated_at = '2024-02-01'");
    let rows = folder.project().execute_snapshot(&snapshot).unwrap().rows;
    assert_eq!((rows.inserted, rows.updated), (1, 1));
    assert_eq!(
        folder.query("SELECT email, _valid_to, _is_current FROM dim_customers ORDER BY 1"),
        "a@example.com|2024-02-01T00:00:00|false\nb@example.com|NULL|true"
    );
}

fn execute_snapshot_crosses_connectors_and_closes_deleted_keys() {
    let database = Postgres::shared().database();
    let folder = Folder::new(Some(&database));
    database.psql("CREATE TABLE c AS VALUES (1, 'free', 0), (2, 'free', 0), (3, 'free', 0)");
    let strategy = SnapshotStrategy::Check { check_cols: vec!["plan".into()] };
    let sql = "SELECT * FROM c AS c (id, plan, visits)";
    let mut snapshot = Snapshot::new(sql, "plans", ["id"], strategy);
    snapshot.connector = Some("pg".into());
    snapshot.schema = Some("history".into());
    snapshot.invalidate_hard_deletes = true;
    folder.project().execute_snapshot(&snapshot).unwrap();
    database.psql("TRUNCATE c; INSERT INTO c VALUES (1, 'pro', 0), (2, 'free', 9)");
    folder.project().execute_snapshot(&snapshot).unwrap();
    assert_eq!(
        folder.query("SELECT id, plan, _is_current FROM history.plans ORDER BY 1, 2"),
        "1|free|false\n1|pro|true\n2|free|true\n3|free|false"
    );
}

fn execute_snapshot_returns_its_failure() {
    let strategy = SnapshotStrategy::Check { check_cols: Vec::new() };
    let snapshot = Snapshot::new("SELECT 7 AS id FROM range(2)", "twice", ["id"], strategy);
    let error = Folder::new(None).project().execute_snapshot(&snapshot).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data, "{error}");
}

fn execute_snapshot_publishes() {
    let folder = Folder::new(None);
    let connectors =
        "duckdb: {publish: copy.duckdb}, copy: {driver: duckdb, path: copy.duckdb, mode: read}";
    folder
        .write("alluvia.yaml", &format!("default_connector: duckdb\nconnectors: {{{connectors}}}"));
    let strategy = SnapshotStrategy::Check { check_cols: Vec::new() };
    let project = folder.project();
    project.execute_snapshot(&Snapshot::new("SELECT 7 AS id", "kept", ["id"], strategy)).unwrap();
    let rows = project.connect("copy").unwrap().query("SELECT id FROM kept").unwrap();
    assert_eq!(rows.values, [[7.into()]]);
}

fn bare_names_order_models_and_resolve_in_the_connectors_schema() {
    let database = Postgres::shared().database();
    let folder = Folder::new(Some(&database));
    let settings = format!(
        "name: test\ndefault_connector: pg\nconnectors:\n  pg: {{driver: postgres, dsn: '{}', schema: marts}}",
        database.isolated_dsn()
    );
    folder.write("alluvia.yaml", &settings);
    folder.write("models/a_report.sql", "SELECT id + 1 AS id FROM z_base");
    folder.write("models/z_base.sql", "{{ config(materialized='table') }} SELECT 1 AS id");
    assert_eq!(folder.run().model, "a_report");
    assert_eq!(database.psql("SELECT id FROM marts.a_report"), "2");
}
