//! Converts the JSON results of commands such as `SHOW`, in which every value is a text.

use alluvia_plugin_sdk::arrow_array::ArrayRef;
use alluvia_plugin_sdk::{Error, Result, SqlType, Value, array_of};

use super::Field;
use crate::variant;

pub(super) fn canonical(field: &Field, cells: Vec<Option<&str>>) -> Result<ArrayRef> {
    let (name, ty) = (&field.column.name, &field.column.ty.sql);
    let read = |cell: Option<&str>| {
        let Some(text) = cell else { return Ok(Value::Null) };
        value(ty, text).ok_or_else(|| Error::data(name, format!("{text:?} is not a {ty}")))
    };
    array_of(&field.column, cells.into_iter().map(read).collect::<Result<_>>()?)
}

fn value(ty: &SqlType, text: &str) -> Option<Value> {
    // A time is seconds with a fraction. A zoned one is followed by a space and its offset.
    let nanos = || Value::Decimal(text.split(' ').next()?.to_owned()).unscaled(9);
    match ty {
        SqlType::Bytes => Value::parse(ty, &format!("\\x{text}")),
        SqlType::Date => text.parse().ok().map(Value::Date),
        SqlType::Time(_) => nanos()?.try_into().ok().map(Value::Time),
        SqlType::Timestamp(_) => nanos().map(Value::Timestamp),
        SqlType::TimestampTz(_) => nanos().map(Value::TimestampTz),
        SqlType::Json => Some(Value::Json(variant::as_json(text).into_owned())),
        _ => Value::parse(ty, text),
    }
}
