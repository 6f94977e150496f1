//! Answers which tables exist, what columns they have, and whether those can be altered.

use alluvia_plugin_sdk::dialect::list;
use alluvia_plugin_sdk::{
    Column, ColumnChange, Dialect, Identifier, Result, TableInfo, TableKind, TableName,
};

use crate::catalog_cache::Attributes;
use crate::client::Client;
use crate::dialect::{DuckDialect, quoted};
use crate::driver::Connection;
use crate::raw::{self, Entry};
use crate::types;

/// The words that mark a generated column in the `CREATE TABLE` that the catalog gives.
pub(crate) const GENERATED: &str = " GENERATED ALWAYS AS";

/// The three parts of the name of a table or view.
pub(crate) struct QualifiedName<'a> {
    pub(crate) catalog: &'a str,
    pub(crate) schema: &'a str,
    pub(crate) name: &'a str,
}

/// Describes a table or view. DuckDB's catalog functions list every table whatever the filter, so
/// they are used only in a transaction, which a failed attempt at a faster way would abort.
pub(crate) fn table(
    client: &mut Client,
    dialect: &DuckDialect,
    table: &TableName,
) -> Result<Option<TableInfo>> {
    let catalog = client.catalog.clone();
    let (name, sql_name) = (qualified(&catalog, table), dialect.exact().table(table));
    let is_view = if client.in_transaction() {
        let Some(is_view) = find_listed(&client.connection, &name)? else { return Ok(None) };
        is_view
    } else if table.is_temporary() {
        // The host makes no temporary views.
        return match describe_table(&client.connection, &sql_name) {
            Err(_) if find_listed(&client.connection, &name)?.is_none() => Ok(None),
            described => described.map(Some),
        };
    } else {
        match client.connection.database.look_up(&name)? {
            Entry::Missing => return Ok(None),
            Entry::View => true,
            Entry::Table(columns) => {
                client.refresh_cache()?;
                let column = |(name, ty): &(Identifier, _)| {
                    let ty = types::scalar(ty)?;
                    Some(Column::native(name, ty.clone(), dialect.type_name(&ty).ok()?))
                };
                if let Some(columns) = columns.iter().map(column).collect()
                    && !client.may_have(Attributes::Defaults, &name)
                {
                    return Ok(Some(TableInfo::new(TableKind::Table, columns)));
                }
                false
            }
        }
    };
    match is_view {
        true => describe_view(client, &name, &sql_name).map(Some),
        false => describe_table(&client.connection, &sql_name).map(Some),
    }
}

/// Searches the catalog's lists for a name. If it is there, this says whether it is a view's.
fn find_listed(connection: &Connection, name: &QualifiedName<'_>) -> Result<Option<bool>> {
    for kind in ["table", "view"] {
        let filter = filter(name, &format!("{kind}_name"));
        if !connection
            .texts(&format!("SELECT 'found' FROM duckdb_{kind}s() WHERE {filter}"))?
            .is_empty()
        {
            return Ok(Some(kind == "view"));
        }
    }
    Ok(None)
}

fn describe_table(connection: &Connection, name: &str) -> Result<TableInfo> {
    // The pragma gives the expression of a generated column as its default.
    let rows = connection.texts(&format!(
        "SELECT name, type, CAST(dflt_value IS NOT NULL AS VARCHAR) FROM pragma_table_info({})",
        quoted(name)
    ))?;
    let mut info =
        TableInfo::new(TableKind::Table, typed(connection, &rows, &format!("FROM {name}"))?);
    info.defaulted.extend(rows.iter().filter(|row| row[2] == "true").map(|row| (&*row[0]).into()));
    Ok(info)
}

fn describe_view(client: &Client, name: &QualifiedName<'_>, sql_name: &str) -> Result<TableInfo> {
    // Describing a view whose table is gone fails, and that would abort a transaction.
    let describe = || client.connection.texts(&format!("DESCRIBE {sql_name}"));
    let rows = match (!client.in_transaction()).then(describe) {
        Some(Ok(rows)) => rows,
        _ => client.connection.texts(&format!(
            "SELECT column_name, data_type FROM duckdb_columns() \
             WHERE {} AND column_name IS NOT NULL AND data_type <> 'INVALID' ORDER BY column_index",
            filter(name, "table_name")
        ))?,
    };
    let casts = list(&rows, ", ", |row| Ok(format!("CAST(NULL AS {})", row[1])))?;
    let columns = typed(&client.connection, &rows, &format!("SELECT {casts}"))?;
    Ok(TableInfo::new(TableKind::View, columns))
}

/// Makes columns of rows that each begin with a name and the name of a type. If a type cannot be
/// told from its name, DuckDB is asked for the types of `query`, which has the same columns.
fn typed(connection: &Connection, rows: &[Vec<String>], query: &str) -> Result<Vec<Column>> {
    let named: Option<Vec<_>> = rows.iter().map(|row| types::scalar_named(&row[1])).collect();
    let types = named.map_or_else(|| connection.column_types(query), Ok)?;
    Ok(rows.iter().zip(types).map(|(row, ty)| Column::native(&*row[0], ty, &row[1])).collect())
}

/// Whether the types of these columns can be changed in place. DuckDB refuses if the table has an
/// index or a generated column, if a foreign key points at it, or if a constraint uses one of the
/// columns. The catalogs of extensions have rules of their own, so the answer there is no.
pub(crate) fn can_alter(
    client: &mut Client,
    table: &TableName,
    changes: &[ColumnChange],
) -> Result<bool> {
    let name = qualified(&client.catalog, table);
    let here = filter(&name, "table_name");
    let changed = list(changes, ", ", |change| {
        Ok(format!("lower({})", quoted(change.column.name.as_str())))
    })?;
    let obstacles = format!(
        "SELECT 'a catalog' FROM duckdb_databases() WHERE database_name = {} AND type <> 'duckdb'
         UNION ALL SELECT 'an index' FROM duckdb_indexes() WHERE {here}
         UNION ALL SELECT 'a column' FROM duckdb_tables() WHERE {here} AND contains(sql, '{GENERATED}')
         UNION ALL SELECT 'a key' FROM duckdb_constraints() WHERE {}
         UNION ALL SELECT 'a constraint' FROM duckdb_constraints() WHERE {here}
             AND constraint_type <> 'NOT NULL'
             AND list_has_any([lower(name) FOR name IN constraint_column_names], [{changed}])",
        quoted(name.catalog),
        filter(&name, "referenced_table")
    );
    Ok(client.connection.texts(&obstacles)?.is_empty())
}

pub(crate) fn tables(
    client: &mut Client,
    schema: &Identifier,
    prefix: &str,
) -> Result<Vec<Identifier>> {
    let found = client.connection.texts(&format!(
        "SELECT table_name FROM duckdb_tables() WHERE database_name = {} \
         AND lower(schema_name) = lower({}) AND starts_with(lower(table_name), lower({})) ORDER BY 1",
        quoted(client.catalog.as_str()),
        quoted(schema.as_str()),
        quoted(prefix)
    ))?;
    Ok(found.concat().into_iter().map(Identifier::from).collect())
}

pub(crate) fn qualified<'a>(catalog: &'a Identifier, table: &'a TableName) -> QualifiedName<'a> {
    let (catalog, schema) = match &table.schema {
        Some(schema) => (catalog.as_str(), schema.as_str()),
        None => ("temp", "main"),
    };
    QualifiedName { catalog, schema, name: table.name.as_str() }
}

/// The condition that picks one table from a catalog function. DuckDB ignores the case of ASCII
/// letters in names, and of no others.
pub(crate) fn filter(name: &QualifiedName<'_>, name_column: &str) -> String {
    const LETTERS: &str = "'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz'";
    let same = |column: &str, name: &str| {
        // `translate` is slow, so it sees only the names that `lower` lets through.
        let folded = quoted(&name.to_ascii_lowercase());
        format!(
            "CASE WHEN lower({column}) = lower({folded}) THEN translate({column}, {LETTERS}) = {folded} END"
        )
    };
    let (schema, table) = (same("schema_name", name.schema), same(name_column, name.name));
    format!("database_name = {} AND {schema} AND {table}", quoted(name.catalog))
}

/// Whether the library is of a version that has triggers.
pub(crate) fn has_triggers() -> bool {
    !raw::version().starts_with("v1.")
}
