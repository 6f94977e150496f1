//! Finds the types of a result's columns from its values, where a driver does not report them.

use crate::{Column, Result, SqlType, TimeUnit, Value};

/// Makes columns from names and declared types. A column with no declared type takes that of its
/// first value that is not NULL, and only as many `rows` are read as that takes.
///
/// The types found are `Boolean`, `Int64`, `Float64` and `Bytes`, and `Date` or `Timestamp` for a
/// text that is exactly how such a [`Value`] prints. Any other column is `Text`.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let rows = [Value::Null, "2024-01-31".into(), 7.into()].map(|value| Ok(vec![value]));
/// assert_eq!(infer_columns(vec![("day".into(), None)], rows)?, [Column::new("day", SqlType::Date)]);
/// # Ok::<(), Error>(())
/// ```
pub fn infer_columns(
    mut declared: Vec<(String, Option<SqlType>)>,
    rows: impl IntoIterator<Item = Result<Vec<Value>>>,
) -> Result<Vec<Column>> {
    let mut rows = rows.into_iter();
    while declared.iter().any(|(_, ty)| ty.is_none())
        && let Some(row) = rows.next()
    {
        for ((_, ty), value) in declared.iter_mut().zip(row?) {
            *ty = ty.take().or_else(|| type_of(&value));
        }
    }
    Ok(declared
        .into_iter()
        .map(|(name, ty)| Column::new(name, ty.unwrap_or(SqlType::Text)))
        .collect())
}

fn type_of(value: &Value) -> Option<SqlType> {
    Some(match value {
        Value::Null => return None,
        Value::Boolean(_) => SqlType::Boolean,
        Value::Integer(_) => SqlType::Int64,
        Value::Real(_) | Value::Double(_) => SqlType::Float64,
        Value::Bytes(_) => SqlType::Bytes,
        other => {
            let text = other.to_string();
            let prints =
                |ty: &SqlType| Value::parse(ty, &text).is_some_and(|v| v.to_string() == text);
            [SqlType::Timestamp(TimeUnit::Micro), SqlType::Date]
                .into_iter()
                .find(prints)
                .unwrap_or(SqlType::Text)
        }
    })
}
