//! Writes constants in Databricks SQL.

use alluvia_plugin_sdk::{Error, ErrorKind, Identifier, Result, SqlType, Value, dialect};

use super::DatabricksSql;
use crate::types;

pub(crate) fn string(text: &str) -> String {
    let mut sql = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' => sql.extend(['\\', c]),
            // `${name}` is replaced even inside a string.
            '$' | '\0'..='\x1f' => sql += &format!("\\u{:04X}", u32::from(c)),
            _ => sql.push(c),
        }
    }
    sql + "'"
}

pub(super) fn literal(value: &Value) -> Result<String> {
    let refuse = |why: &str| {
        Err(Error::new(ErrorKind::Data, format!("Databricks cannot hold {value}: it has {why}")))
    };
    match value {
        Value::Real(_) | Value::Double(_) => dialect::literal(&DatabricksSql, value),
        _ if !value.is_finite() => refuse("no such decimal, date or timestamp"),
        Value::Timestamp(nanos) | Value::TimestampTz(nanos) if nanos % 1000 != 0 => {
            refuse("no time finer than a microsecond")
        }
        Value::List(items) => Ok(format!("array({})", dialect::list(items, ", ", literal)?)),
        Value::Struct(fields) => {
            let field = |(name, value): &(Identifier, _)| {
                Ok(format!("{}, {}", string(name.as_str()), literal(value)?))
            };
            Ok(format!("named_struct({})", dialect::list(fields, ", ", field)?))
        }
        _ => dialect::literal(&DatabricksSql, value),
    }
}

/// A constant of exactly this type. The rows of a `VALUES` are first brought to a type that they
/// share, which could round a wide decimal.
pub(crate) fn typed(value: &Value, ty: &SqlType) -> Result<String> {
    let sql = match (value, ty) {
        (Value::List(items), SqlType::List(item)) => {
            format!("array({})", dialect::list(items, ", ", |value| typed(value, item))?)
        }
        (Value::List(entries), SqlType::Map(key, item)) => {
            let entry = |entry: &Value| match entry {
                Value::Struct(pair) if pair.len() == 2 => {
                    Ok(format!("{}, {}", typed(&pair[0].1, key)?, typed(&pair[1].1, item)?))
                }
                other => Err(dialect::unsupported(other)),
            };
            format!("map({})", dialect::list(entries, ", ", entry)?)
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            let fields = values.iter().zip(fields).map(|((_, value), (name, ty))| {
                Ok(format!("{}, {}", string(name.as_str()), typed(value, ty)?))
            });
            format!("named_struct({})", fields.collect::<Result<Vec<_>>>()?.join(", "))
        }
        (Value::Decimal(digits), _) => string(digits),
        (Value::Null | Value::Integer(_), _) => literal(value)?,
        _ => return literal(value),
    };
    Ok(format!("CAST({sql} AS {})", types::name(ty)?))
}
