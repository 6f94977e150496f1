//! Describes the tables that a mirror reads.

use std::collections::BTreeMap;

use alluvia_plugin_sdk::{Catalog, Identifier, Result, SourceTable, TableName};

use crate::client::Client;
use crate::dialect::quoted;

/// A column of a table. `key` is the first primary key or unique constraint that has no column which may be NULL.
const COLUMNS: &str = "
    WITH own_columns AS (SELECT * FROM duckdb_columns() WHERE database_name = :catalog),
    key_columns AS (
        SELECT table_oid, constraint_index, constraint_type, unnest(constraint_column_names) AS column_name
        FROM duckdb_constraints() WHERE database_name = :catalog AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')
    ),
    keys AS (
        SELECT table_oid, list(column_name) AS key FROM key_columns JOIN own_columns USING (table_oid, column_name)
        GROUP BY table_oid, constraint_index, constraint_type HAVING NOT bool_or(is_nullable)
        QUALIFY row_number() OVER (PARTITION BY table_oid ORDER BY constraint_type, constraint_index) = 1
    )
    SELECT schema_name, table_name, column_name, data_type, CAST(coalesce(list_contains(key, column_name), false) AS text)
    FROM own_columns LEFT JOIN keys USING (table_oid)
    WHERE table_oid IN (SELECT table_oid FROM duckdb_tables() WHERE database_name = :catalog)
    ORDER BY table_oid, column_index";

pub(crate) fn catalog(client: &mut Client, schemas: Option<&[Identifier]>) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    if schemas.is_some_and(<[_]>::is_empty) {
        return Ok(catalog);
    }
    let mut tables = BTreeMap::new();
    for row in
        client.connection.texts(&COLUMNS.replace(":catalog", &quoted(client.catalog.as_str())))?
    {
        let [schema, name, column, ty, is_key] = row.try_into().unwrap_or_default();
        let schema = Identifier::from(schema);
        if schemas.is_some_and(|schemas| !schemas.iter().any(|wanted| wanted.matches(&schema))) {
            continue;
        }
        let name = TableName::new(schema, name);
        let table = tables
            .entry(name.clone())
            .or_insert_with(|| SourceTable::new(name, Vec::new(), String::new()));
        table.fingerprint += &format!("{column:?} {ty}, ");
        table.key.extend((is_key == "true").then(|| column.as_str().into()));
        table.columns.push(column.into());
    }
    catalog.tables = tables.into_values().collect();
    Ok(catalog)
}
