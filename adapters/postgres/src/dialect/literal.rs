//! Writes the constants that the standard's forms do not cover.

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Result, Value, dialect};

use super::{PostgresSql, quote};

pub(super) fn literal(value: &Value) -> Result<String> {
    let cast = |text: &str, ty| Ok(format!("CAST({} AS {ty})", quote(text)));
    let too_fine = match value {
        Value::Interval(_, _, nanos) => nanos % 1000 != 0,
        _ => floored(value).is_some(),
    };
    match value {
        _ if too_fine => Err(Error::new(
            ErrorKind::Data,
            format!("the value {value} is finer than the microseconds that Postgres keeps"),
        )),
        Value::Bytes(_) => cast(&value.to_string(), "bytea"),
        Value::Date(_) => cast(&calendar(value), "date"),
        Value::Timestamp(_) => cast(&calendar(value), "timestamp"),
        Value::TimestampTz(_) => cast(&calendar(value), "timestamptz"),
        Value::List(items) if items.is_empty() => Ok("'{}'".to_owned()),
        Value::List(items) if !items.iter().any(is_nested) => {
            Ok(format!("ARRAY[{}]", dialect::list(items, ", ", |item| PostgresSql.literal(item))?))
        }
        _ => dialect::literal(&PostgresSql, value),
    }
}

fn is_nested(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Struct(_))
}

/// The whole microsecond before a time that lies between two.
pub(super) fn floored(value: &Value) -> Option<Value> {
    let floor = match value {
        _ if !value.is_finite() => return None,
        Value::Time(nanos) => Value::Time(nanos - nanos.rem_euclid(1000)),
        Value::Timestamp(nanos) => Value::Timestamp(nanos - nanos.rem_euclid(1000)),
        Value::TimestampTz(nanos) => Value::TimestampTz(nanos - nanos.rem_euclid(1000)),
        _ => return None,
    };
    (floor != *value).then_some(floor)
}

/// A date or timestamp in Postgres's calendar, where the year before 1 is 1 BC.
fn calendar(value: &Value) -> String {
    let text = value.to_string().replace('T', " ").replace('Z', "+00");
    let unsigned = text.strip_prefix('-').unwrap_or(&text);
    let year = unsigned.split_once('-').and_then(|(year, rest)| Some((year.parse().ok()?, rest)));
    match year {
        Some((year @ 0_u64.., rest)) if year == 0 || text.starts_with('-') => {
            format!("{:04}-{rest} BC", year + 1)
        }
        _ => text,
    }
}
