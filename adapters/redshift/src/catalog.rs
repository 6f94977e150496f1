//! Reads what exists from the leader's catalog. Nothing here fails for a missing table or schema.

use alluvia_plugin_sdk::{Column, Identifier, Result, TableInfo, TableKind, TableName};

use crate::dialect::quote;
use crate::session::Session;
use crate::types;

pub(crate) const RELATIONS: &str =
    "pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace";

/// Redshift folds the ASCII letters of every name, quoted or not.
pub(crate) fn folded(name: &Identifier) -> String {
    quote(&name.as_str().to_ascii_lowercase())
}

/// The condition that picks a table or view out of [`RELATIONS`].
pub(crate) fn is(table: &TableName) -> String {
    let schema = match &table.schema {
        Some(schema) => format!("n.nspname = {}", folded(schema)),
        None => "n.nspname LIKE 'pg_temp%' AND pg_catalog.pg_table_is_visible(c.oid)".to_owned(),
    };
    format!("c.relname = {} AND {schema} AND c.relkind IN ('r', 'v')", folded(&table.name))
}

pub(crate) fn has_schema(session: &mut Session, schema: &Identifier) -> Result<bool> {
    let sql = format!("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = {}", folded(schema));
    Ok(!session.rows(&sql)?.is_empty())
}

pub(crate) fn table(session: &mut Session, table: &TableName) -> Result<Option<TableInfo>> {
    let rows = session.rows(&format!(
        "SELECT c.relkind, a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), a.atthasdef \
         FROM {RELATIONS} LEFT JOIN pg_catalog.pg_attribute AS a \
         ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
         WHERE {} ORDER BY a.attnum",
        is(table)
    ))?;
    let Some(kind) = rows.first().and_then(|row| row.first()) else { return Ok(None) };
    let kind = if kind == "v" { TableKind::View } else { TableKind::Table };
    let column = |row: &Vec<String>| match row.as_slice() {
        // A late-binding view has no columns here.
        [_, name, native, _] if !name.is_empty() => {
            // A batch's text is as wide as its query happened to make it. A column that is added
            // for it must take later batches too.
            let widens = table.is_temporary() && native.starts_with(NARROW);
            let native = if widens { WIDE } else { native };
            Some(Column::native(&**name, types::of_name(native), native))
        }
        _ => None,
    };
    let mut info = TableInfo::new(kind, rows.iter().filter_map(column).collect());
    // The catalog keeps an identity as a default.
    let defaulted = rows.iter().filter(|row| row.last().is_some_and(|flag| flag == "t"));
    info.defaulted = defaulted.filter_map(|row| Some(row.get(1)?.as_str().into())).collect();
    Ok(Some(info))
}

const NARROW: &str = "character varying";
const WIDE: &str = "character varying(65535)";

/// Whether a column is a `VARCHAR` of less than the greatest width.
pub(crate) fn is_narrow(column: &Column) -> bool {
    column.ty.native.as_deref().is_some_and(|native| native.starts_with(NARROW) && native != WIDE)
}

pub(crate) fn tables(
    session: &mut Session,
    schema: &Identifier,
    prefix: &str,
) -> Result<Vec<Identifier>> {
    // `_` and `%` in the prefix match too much, so the names are tested again here.
    let prefix = prefix.to_lowercase();
    let ascii: String = prefix.chars().take_while(|c| c.is_ascii() && *c != '\\').collect();
    let rows = session.rows(&format!(
        "SELECT c.relname FROM {RELATIONS} \
         WHERE n.nspname = {} AND c.relkind = 'r' AND c.relname LIKE {} ORDER BY c.relname",
        folded(schema),
        quote(&(ascii + "%"))
    ))?;
    let begins = |name: &String| name.to_lowercase().starts_with(&prefix);
    Ok(rows.concat().into_iter().filter(begins).map(Identifier::from).collect())
}
