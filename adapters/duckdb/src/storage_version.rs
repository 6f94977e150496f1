//! Reads and raises the storage version of a database's file, which decides what programs can open
//! it and what it can hold.

use alluvia_plugin_sdk::{Column, Error, Result};

use crate::client::Client;
use crate::dialect::quoted;
use crate::driver::Connection;
use crate::raw;

/// The formats that can be asked for, oldest first. They sort as their texts do.
pub(crate) const ALL: [&str; 3] = ["v1.0.0", DEFAULT, "v2.0.0"];
/// The format of a new file, so that programs built on DuckDB 1.5 can open it. With older ones,
/// writing long text takes several times the memory, which cannot spill.
pub(crate) const DEFAULT: &str = "v1.5.0";
const KEEPS_COORDINATE_SYSTEMS: &str = "v1.5.0";

pub(crate) const RAISE_HINT: &str =
    "raise the connector's `storage_version`; older programs then cannot open the file";

/// Whether a database, named in SQL, is a file of a format before `version`.
pub(crate) fn is_before(connection: &Connection, database: &str, version: &str) -> Result<bool> {
    let sql = format!(
        "SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = {database} AND path IS NOT NULL"
    );
    let own = connection.text(&sql)?;
    Ok(!own.is_empty() && own.as_str() < version)
}

/// Raises the format of a file that is not open.
pub(crate) fn raise(path: &str, version: &str) -> Result<()> {
    let connection = Connection::open(&raw::Database::open(":memory:", &[])?)?;
    // DuckDB records the new version only when something in the file changes.
    connection.run_uninterrupted(&format!(
        "ATTACH {} AS raised (STORAGE_VERSION {}); CREATE SCHEMA IF NOT EXISTS raised._alluvia_raising;
         DROP SCHEMA raised._alluvia_raising; CHECKPOINT raised",
        quoted(path),
        quoted(version)
    ))
}

/// Refuses geometry columns that DuckDB would accept but store without their coordinate system.
pub(crate) fn check_columns(client: &Client, columns: &[Column]) -> Result<()> {
    let has_system =
        |column: &&Column| column.ty.native.as_ref().is_some_and(|ty| ty.contains("GEOMETRY("));
    let database = quoted(client.catalog.as_str());
    match columns.iter().find(has_system) {
        Some(column) if is_before(&client.connection, &database, KEEPS_COORDINATE_SYSTEMS)? => {
            let why = format!(
                "a file from before {KEEPS_COORDINATE_SYSTEMS} would lose its coordinate system"
            );
            Err(Error::data(&column.name, why).with_hint(RAISE_HINT))
        }
        _ => Ok(()),
    }
}
