//! Holds the facts about particular drivers that the project formats require the core to know. Apart from these, the
//! core knows only the functions with which DuckDB reads files.

/// The name of the connector that every project has without declaring it, which is also the name of its driver.
pub(super) const IMPLICIT_CONNECTOR: &str = "duckdb";

/// The key that gives that connector's database file, and its default value.
pub(super) const IMPLICIT_PATH: (&str, &str) = ("path", "warehouse.duckdb");

/// If one of these keys is set, the default path does not apply.
pub(super) const INSTEAD_OF_PATH: [&str; 2] = ["attach", "dsn"];

/// The driver of a database that is named by a file's path alone, and the key that takes the path.
pub(crate) fn file_database() -> (&'static str, &'static str) {
    (IMPLICIT_CONNECTOR, IMPLICIT_PATH.0)
}

/// Each row is a type of KelpMesh warehouse, a key of its `warehouse` block, and our connector's name for that key.
const KELPMESH_KEYS: [(&str, &str, &str); 12] = [
    ("duckdb", "threads", "cpu"),
    ("postgres", "database", "dbname"),
    ("postgres", "connection_string", "dsn"),
    ("redshift", "database", "dbname"),
    ("redshift", "connection_string", "dsn"),
    ("bigquery", "database", "dataset"),
    ("bigquery", "private_key_path", "google_application_credentials"),
    ("databricks", "account", "host"),
    ("databricks", "path", "http_path"),
    ("databricks", "password", "token"),
    ("databricks", "database", "catalog"),
    ("fabric", "account", "host"),
];

/// Translates a key of a KelpMesh `warehouse` block to a connector key, or returns `None` if we have no use for it.
pub(super) fn kelpmesh_key<'a>(driver: &str, key: &'a str) -> Option<&'a str> {
    let renamed = KELPMESH_KEYS.iter().find(|row| (row.0, row.1) == (driver, key));
    renamed.map(|row| row.2).or((key != "threads").then_some(key))
}
