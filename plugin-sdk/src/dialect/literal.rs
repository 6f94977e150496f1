//! Writes constants in standard SQL.

use super::{Dialect, unsupported};
use crate::{Result, SqlType, TimeUnit, Value};

/// Writes a constant: as a literal where SQL has one, and otherwise as its text cast to its type.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// assert_eq!(dialect::literal(&Sql, &Value::from("it's"))?, "'it''s'");
/// # Ok::<(), Error>(())
/// ```
pub fn literal<D: Dialect + ?Sized>(dialect: &D, value: &Value) -> Result<String> {
    let unit = |nanos: i128| {
        if nanos % 1000 == 0 || !value.is_finite() { TimeUnit::Micro } else { TimeUnit::Nano }
    };
    let text = value.to_string();
    let (ty, text) = match value {
        Value::Null | Value::Integer(_) => return Ok(text),
        Value::Boolean(_) => return Ok(text.to_uppercase()),
        Value::Decimal(_)
            if value.is_finite() && Value::parse(&SqlType::Numeric, &text).is_some() =>
        {
            return Ok(text);
        }
        Value::Text(_) => return dialect.string(&text),
        Value::Bytes(_) => return Ok(format!("X'{}'", &text[2..])),
        Value::Decimal(_) => (SqlType::Numeric, text),
        Value::Real(_) => (SqlType::Float32, text),
        Value::Double(_) => (SqlType::Float64, text),
        Value::Date(_) => (SqlType::Date, text),
        Value::Time(nanos) => (SqlType::Time(unit((*nanos).into())), text),
        Value::Timestamp(nanos) => (SqlType::Timestamp(unit(*nanos)), text.replace('T', " ")),
        Value::TimestampTz(nanos) => {
            (SqlType::TimestampTz(unit(*nanos)), text.replace('T', " ").replace('Z', "+00:00"))
        }
        Value::Interval(months, days, nanos)
            if dialect.stored_as(&SqlType::Interval) == SqlType::Interval =>
        {
            let seconds = Value::decimal((*nanos).into(), 9);
            (SqlType::Interval, format!("{months} months {days} days {seconds} seconds"))
        }
        Value::Interval(..) => (SqlType::Interval, text),
        Value::Uuid(_) => (SqlType::Uuid, text),
        Value::Json(_) | Value::List(_) | Value::Struct(_) => (SqlType::Json, text),
        other => return Err(unsupported(other)),
    };
    Ok(format!("CAST({} AS {})", dialect.string(&text)?, dialect.column_type(&ty.into())?))
}
