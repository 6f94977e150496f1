//! Writes the hints that suggest a cast for a value that cannot be carried as it is.

use crate::{Column, Dialect, Error, Expr, SqlType, TimeUnit, Value};

/// Rewrites the cast that [`Error::data`] suggests in the source's dialect. Not every warehouse has
/// `text`, and Redshift's holds only 256 bytes.
pub(crate) fn in_dialect(error: Error, dialect: &dyn Dialect) -> Error {
    let respelt = error.hint.as_deref().and_then(|hint| {
        let (before, rest) = hint.split_once("`CAST(\"")?;
        let (name, after) = rest.rsplit_once("\" AS text)`")?;
        let column = Box::new(Expr::Column(None, name.replace("\"\"", "\"").into()));
        let cast = dialect.expr(&Expr::Cast(column, SqlType::Text.into())).ok()?;
        Some(format!("{before}`{cast}`{after}"))
    });
    respelt.into_iter().fold(error, Error::with_hint)
}

/// Suggests a cast that rounds, if rounding would make the values fit `stored`.
pub(super) fn with_rounding(
    error: Error,
    stored: &Column,
    values: impl Iterator<Item = Value>,
) -> Error {
    let Some(ty) = rounded(&stored.ty.sql, values.collect()) else { return error };
    let name = stored.name.as_str().replace('"', "\"\"");
    error.with_hint(format!(
        "select `CAST(\"{name}\" AS {ty})` in its place to round it, or `CAST(\"{name}\" AS text)` \
         to keep every digit"
    ))
}

fn rounded(stored: &SqlType, values: Vec<Value>) -> Option<String> {
    match stored {
        SqlType::Decimal { precision, scale } if values.iter().all(Value::is_finite) => {
            let whole_digits = |value: &Value| match value {
                Value::Decimal(digits) => {
                    digits.trim_start_matches(['-', '0']).split('.').next().map_or(0, str::len)
                }
                _ => 0,
            };
            let whole = values.iter().map(whole_digits).max()?;
            let room = usize::from(*precision).checked_sub(whole)?;
            Some(format!("decimal({precision},{})", room.min((*scale).into())))
        }
        SqlType::Timestamp(TimeUnit::Micro) => Some("timestamp(6)".to_owned()),
        SqlType::TimestampTz(TimeUnit::Micro) => Some("timestamptz".to_owned()),
        SqlType::List(item) => {
            let items = values.into_iter().flat_map(|value| match value {
                Value::List(items) => items,
                _ => Vec::new(),
            });
            Some(rounded(item, items.collect())? + "[]")
        }
        _ => None,
    }
}
