//! Sums up what a database holds, to notice the changes that its ledger does not tell.

use std::hash::{DefaultHasher, Hash, Hasher};

use alluvia_plugin_sdk::{Identifier, Result};

use crate::dialect::quoted;
use crate::driver::Connection;

/// The SQL for the name of a table of `duckdb_tables()`, in three quoted parts.
pub(super) const FULL_NAME: &str = "list_aggregate(['\"' || replace(part, '\"', '\"\"') || '\"' \
    FOR part IN [database_name, schema_name, table_name]], 'string_agg', '.')";

pub(super) const IS_STAGE: &str = "starts_with(table_name, '_alv_')";

/// A digest of the definitions and the numbers of rows, outside the stages and the ledger. Another build may give another
/// digest, which costs one copy.
pub(super) fn digest(connection: &Connection, ledger: &Identifier) -> Result<String> {
    let (is_own, mut hasher) = ("database_name = current_database()", DefaultHasher::new());
    let tables = connection.texts(&format!(
        "SELECT {FULL_NAME}, sql FROM duckdb_tables() \
         WHERE {is_own} AND NOT {IS_STAGE} AND lower(schema_name) <> lower({}) ORDER BY 1",
        quoted(ledger.as_str())
    ))?;
    for table in tables {
        let rows =
            connection.text(&format!("SELECT CAST(count(*) AS VARCHAR) FROM {}", table[0]))?;
        (table, rows).hash(&mut hasher);
    }
    let others = format!(
        "SELECT sql FROM duckdb_views() WHERE {is_own} AND NOT internal UNION ALL \
         SELECT schema_name FROM duckdb_schemas() WHERE {is_own} ORDER BY 1"
    );
    connection.texts(&others)?.hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}
