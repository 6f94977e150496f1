//! Reads what exists from the catalog. These queries never fail for a missing table or schema.

use alluvia_plugin_sdk::{
    Column, Error, ErrorKind, Identifier, Result, SqlType, TableInfo, TableKind, TableName,
};
use alluvia_postgres_client::Client;

use crate::dialect::quote;
use crate::syntax::check_name;
use crate::types::Binary;

/// The rows of a query of `N` columns, as text.
pub(crate) fn rows<const N: usize>(client: &mut Client, sql: &str) -> Result<Vec<[String; N]>> {
    let misshapen = |_| Error::new(ErrorKind::Internal, "a catalog query gave other columns");
    let rows = client.rows(sql).map_err(|error| error.with_statement(sql))?;
    rows.into_iter().map(|row| row.try_into().map_err(misshapen)).collect()
}

/// SQL for the OID of a schema, or of the temporary one. It is NULL if there is none.
pub(crate) fn schema_oid(schema: Option<&Identifier>) -> Result<String> {
    let Some(schema) = schema else { return Ok("pg_my_temp_schema()".to_owned()) };
    check_name(schema.as_str())?;
    Ok(format!("(SELECT oid FROM pg_namespace WHERE nspname = {})", quote(schema.as_str())))
}

/// SQL for the OID of a table, view or index. It is NULL if there is none.
pub(crate) fn relation_oid(table: &TableName) -> Result<String> {
    check_name(table.name.as_str())?;
    let (name, schema) = (quote(table.name.as_str()), schema_oid(table.schema.as_ref())?);
    Ok(format!("(SELECT oid FROM pg_class WHERE relname = {name} AND relnamespace = {schema})"))
}

/// Whether SQL for an OID finds one.
pub(crate) fn exists(client: &mut Client, oid: &str) -> Result<bool> {
    Ok(client.value(&format!("SELECT 1 WHERE {oid} IS NOT NULL"))?.is_some())
}

pub(crate) fn table(client: &mut Client, table: &TableName) -> Result<Option<TableInfo>> {
    let sql = format!(
        "SELECT relkind, attname, format_type(atttypid, atttypmod),
             atthasdef OR attidentity <> '' OR typdefaultbin IS NOT NULL, atttypid, atttypmod
         FROM pg_class c
         LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
         LEFT JOIN pg_type t ON t.oid = atttypid
         WHERE c.oid = {} AND relkind IN ('r', 'p', 'f', 'v', 'm')
         ORDER BY attnum",
        relation_oid(table)?
    );
    let rows = rows::<6>(client, &sql)?;
    let kind = match rows.first().map(|[kind, ..]| kind.as_str()) {
        None => return Ok(None),
        Some("v" | "m") => TableKind::View,
        Some(_) => TableKind::Table,
    };
    // A table with no columns has one row, with no type.
    let types: Vec<_> = rows
        .iter()
        .filter_map(|[.., oid, modifier]| Some((oid.parse().ok()?, modifier.parse().ok()?)))
        .collect();
    let defaulted = rows.iter().filter(|[_, _, _, defaulted, ..]| defaulted == "t");
    let defaulted = defaulted.map(|[_, name, ..]| name.as_str().into()).collect();
    let columns = rows.into_iter().zip(Binary::of_all(client, &types)?);
    let columns = columns.map(|([_, name, native, ..], binary)| {
        let common = binary.map_or_else(|| SqlType::Other(native.clone()), |binary| binary.sql());
        Column::native(name, common, native)
    });
    let mut info = TableInfo::new(kind, columns.collect());
    info.defaulted = defaulted;
    Ok(Some(info))
}

pub(crate) fn tables(
    client: &mut Client,
    schema: &Identifier,
    prefix: &str,
) -> Result<Vec<Identifier>> {
    // How the server folds letters beyond ASCII depends on its locale, so those are matched here.
    let prefix = prefix.to_lowercase();
    let ascii = prefix.split(|c: char| !c.is_ascii()).next().unwrap_or_default();
    let sql = format!(
        "SELECT relname FROM pg_class
         WHERE relnamespace = {} AND relkind IN ('r', 'p') AND starts_with(lower(relname), {})
         ORDER BY relname",
        schema_oid(Some(schema))?,
        quote(ascii)
    );
    let names = rows::<1>(client, &sql)?.into_iter().flatten();
    Ok(names.filter(|name| name.to_lowercase().starts_with(&prefix)).map(Into::into).collect())
}

/// The table that a table's bare name means instead, being earlier on the `search_path`.
pub(crate) fn shadow_of(client: &mut Client, table: &TableName) -> Result<Option<String>> {
    client.value(&format!(
        "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
         WHERE oid = to_regclass(quote_ident({})) AND oid <> {}",
        quote(table.name.as_str()),
        relation_oid(table)?
    ))
}
