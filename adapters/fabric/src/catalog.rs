//! Looks up tables, their columns and what is attached to them.
//!
//! Another transaction's DDL locks its rows of the catalog, so one table is looked up by its id,
//! and a list is read without locks.

use alluvia_plugin_sdk::{
    Column, Dialect, Error, ErrorKind, Identifier, Result, TableInfo, TableKind, TableName, Value,
};

use crate::dialect::{TransactSql, object_id};
use crate::session::Session;
use crate::types;

pub(crate) fn table(session: &mut Session, table: &TableName) -> Result<Option<TableInfo>> {
    let rows = session.fetch(&format!(
        "SELECT RTRIM(o.type), c.name, TYPE_NAME(c.system_type_id), c.max_length, c.[precision], \
         c.scale, CASE WHEN c.is_identity = 1 OR c.is_computed = 1 OR c.default_object_id <> 0 \
         THEN 1 ELSE 0 END FROM sys.objects AS o JOIN sys.columns AS c ON c.object_id = o.object_id \
         WHERE o.object_id = {} AND o.type IN ('U', 'V') ORDER BY c.column_id",
        object_id(table)?
    ))?;
    let Some(first) = rows.first() else { return Ok(None) };
    let is_view = first.first() == Some(&"V".into());
    let column = |row: &Vec<Value>| {
        let [_, name, ty, bytes, precision, scale, _] = row.as_slice() else { return None };
        let digits = |value: &Value| value.as_integer()?.try_into().ok();
        let ty = ty.to_string();
        let ty = types::declared(&ty, bytes.as_integer()?, digits(precision)?, digits(scale)?);
        Some(Column { name: name.to_string().into(), ty })
    };
    let unreadable =
        || Error::new(ErrorKind::Internal, format!("cannot read the columns of {table}"));
    let columns = rows.iter().map(column).collect::<Option<_>>().ok_or_else(unreadable)?;
    let mut info =
        TableInfo::new(if is_view { TableKind::View } else { TableKind::Table }, columns);
    let defaulted = info.columns.iter().zip(&rows).filter(|(_, row)| row.last() == Some(&1.into()));
    info.defaulted = defaulted.map(|(column, _)| column.name.clone()).collect();
    Ok(Some(info))
}

pub(crate) fn tables(
    session: &mut Session,
    schema: &Identifier,
    prefix: &str,
) -> Result<Vec<Identifier>> {
    let rows = session.fetch(&format!(
        "SELECT name FROM sys.tables WITH (NOLOCK) WHERE schema_id = SCHEMA_ID({}) ORDER BY name",
        TransactSql.string(schema.as_str())?
    ))?;
    let (prefix, names) = (prefix.to_lowercase(), rows.into_iter().flatten());
    let names = names.map(|name| name.to_string());
    Ok(names.filter(|name| name.to_lowercase().starts_with(&prefix)).map(Into::into).collect())
}

/// The kinds of objects that are attached to a table and would be lost if it were dropped.
pub(crate) fn attachments(session: &mut Session, table: &TableName) -> Result<Vec<String>> {
    let id = object_id(table)?;
    let rows = session.fetch(&format!(
        "SELECT 'permissions' FROM sys.database_permissions WHERE class = 1 AND major_id = {id} \
         UNION SELECT 'masks' FROM sys.masked_columns WHERE object_id = {id} \
         UNION SELECT 'row security' FROM sys.security_predicates WHERE target_object_id = {id} \
         UNION SELECT 'constraints' FROM sys.objects WITH (NOLOCK) WHERE parent_object_id = {id}"
    ))?;
    Ok(rows.iter().flatten().map(Value::to_string).collect())
}
