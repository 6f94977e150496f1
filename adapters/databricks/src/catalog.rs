//! Looks up schemas, tables and their columns.

use alluvia_plugin_sdk::{
    Column, Dialect, Error, ErrorKind, Identifier, Result, TableInfo, TableKind, TableName,
};
use serde_json::Value as Json;

use crate::api::statements::{self, Names, Texts};
use crate::api::{Api, error};
use crate::dialect::{DatabricksSql, quoted};
use crate::types;

/// Runs a statement about a table or schema, and returns `None` if that does not exist.
fn look_up(api: &Api, sql: &str) -> Result<Option<Texts>> {
    match statements::texts(api, sql, Names::Qualified) {
        Err(error) if error::is(&error, &["TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND"]) => {
            Ok(None)
        }
        found => found.map(Some).map_err(|error| error.with_statement(sql)),
    }
}

pub(crate) fn has_schema(api: &Api, schema: &Identifier) -> Result<bool> {
    Ok(look_up(api, &format!("DESCRIBE SCHEMA {}", quoted(schema)))?.is_some())
}

/// Only the JSON form gives wide structs in full.
pub(crate) fn table(api: &Api, table: &TableName) -> Result<Option<TableInfo>> {
    let sql = format!("DESCRIBE TABLE EXTENDED {} AS JSON", DatabricksSql.table(table));
    let Some(reply) = look_up(api, &sql)? else { return Ok(None) };
    let json = reply.rows.first().and_then(|row| serde_json::from_str(row.first()?.as_ref()?).ok());
    json.as_ref().and_then(described).map(Some).ok_or_else(|| {
        Error::new(ErrorKind::Internal, format!("cannot read Databricks's description of {table}"))
    })
}

fn described(table: &Json) -> Option<TableInfo> {
    let column = |column: &Json| {
        let native = type_text(&column["type"])?;
        Some(Column::native(column["name"].as_str()?, types::parse(&native), native))
    };
    let columns = table["columns"].as_array()?.iter().map(column).collect::<Option<_>>()?;
    let kind = if table["type"] == "VIEW" { TableKind::View } else { TableKind::Table };
    let mut info = TableInfo::new(kind, columns);
    let defaulted = table["columns"].as_array()?.iter().filter(|c| c["default"].is_string());
    info.defaulted = defaulted.filter_map(|c| Some(c["name"].as_str()?.into())).collect();
    Some(info)
}

fn type_text(ty: &Json) -> Option<String> {
    let part = |key: &str| type_text(&ty[key]);
    let name = ty["name"].as_str()?.to_uppercase();
    Some(match name.as_str() {
        "DECIMAL" => format!("DECIMAL({},{})", ty["precision"], ty["scale"]),
        "VARCHAR" | "CHAR" => format!("{name}({})", ty["length"]),
        "STRING" => match ty["collation"].as_str() {
            None | Some("UTF8_BINARY") => name,
            Some(collation) => format!("STRING COLLATE {collation}"),
        },
        "TIMESTAMP_LTZ" => "TIMESTAMP".to_owned(),
        "ARRAY" => format!("ARRAY<{}>", part("element_type")?),
        "MAP" => format!("MAP<{}, {}>", part("key_type")?, part("value_type")?),
        "STRUCT" => {
            let field = |field: &Json| {
                let name = quoted(&field["name"].as_str()?.into());
                Some(format!("{name}: {}", type_text(&field["type"])?))
            };
            let fields = ty["fields"].as_array()?.iter().map(field).collect::<Option<Vec<_>>>()?;
            format!("STRUCT<{}>", fields.join(", "))
        }
        "INTERVAL" => match (ty["start_unit"].as_str(), ty["end_unit"].as_str()) {
            (Some(start), Some(end)) if start != end => format!("INTERVAL {start} TO {end}"),
            (start, _) => format!("INTERVAL {}", start.unwrap_or_default()),
        },
        _ => name,
    })
}

pub(crate) fn tables(api: &Api, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
    let prefix = prefix.to_lowercase();
    // A pattern is a regular expression, so only the plain part of the prefix goes in it.
    let plain: String =
        prefix.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    let show = |what: &str, column: &str| -> Result<Vec<Identifier>> {
        let found = look_up(api, &format!("SHOW {what} IN {} LIKE '{plain}*'", quoted(schema)))?;
        let names = found.iter().flat_map(|found| found.column(column)).flatten();
        Ok(names.filter(|name| name.to_lowercase().starts_with(&prefix)).map(Into::into).collect())
    };
    let mut tables = show("TABLES", "tableName")?;
    if !tables.is_empty() {
        let views = show("VIEWS", "viewName")?;
        tables.retain(|name| !views.contains(name));
    }
    Ok(tables)
}
