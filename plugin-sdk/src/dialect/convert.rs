//! Rebuilds a nested value in another type, field by field.

use super::Dialect;
use crate::{ColumnType, Expr, Identifier, Result, SqlType, Value};

/// How a warehouse that has structs builds them. With it, [`convert`] writes [`Expr::Convert`].
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// impl dialect::Nested for Sql {
///     fn pack(&self, fields: &[(&Identifier, String)]) -> Result<String> {
///         let field = |(name, value): &(&Identifier, _)| Ok(format!("{value} AS {}", self.identifier(name)));
///         Ok(format!("STRUCT({})", dialect::list(fields, ", ", field)?))
///     }
///     fn transform(&self, list: &str, item: &str, body: &str) -> String {
///         format!("transform({list}, {item} -> {body})")
///     }
/// }
/// ```
pub trait Nested: Dialect {
    /// A struct of these names and values.
    fn pack(&self, fields: &[(&Identifier, String)]) -> Result<String>;

    /// The list, in its order, with `body` in place of each `item`. A NULL list stays NULL.
    fn transform(&self, list: &str, item: &str, body: &str) -> String;

    /// A NULL of this type, for a field that the value lacks.
    fn null(&self, ty: &SqlType) -> Result<String> {
        self.expr(&Expr::Cast(Box::new(Expr::Literal(Value::Null)), ty.clone().into()))
    }
}

/// An [`Expr::Convert`]. Only the parts whose types differ are rebuilt.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn expr(sql: &impl dialect::Nested, value: &Expr) -> Result<String> {
///     match value {
///         Expr::Convert(value, from, to) => dialect::convert(sql, value, from, to),
///         _ => dialect::expr(sql, value),
///     }
/// }
/// ```
pub fn convert<D: Nested + ?Sized>(
    dialect: &D,
    value: &Expr,
    from: &ColumnType,
    to: &ColumnType,
) -> Result<String> {
    let rebuilt = match from.sql.is_nested() && to.sql.is_nested() {
        true => Expr::Sql(part(dialect, dialect.expr(value)?, &from.sql, &to.sql, 1)?),
        false => return dialect.expr(&Expr::Cast(Box::new(value.clone()), to.clone())),
    };
    // A native type may be finer than its common one, as an enum is finer than text.
    match to.native {
        Some(_) => dialect.expr(&Expr::Cast(Box::new(rebuilt), to.clone())),
        None => dialect.expr(&rebuilt),
    }
}

/// Converts one part. `depth` gives the items of nested lists different names.
fn part<D: Nested + ?Sized>(
    dialect: &D,
    value: String,
    from: &SqlType,
    to: &SqlType,
    depth: usize,
) -> Result<String> {
    let each = |list: &str, from: &SqlType, to: &SqlType| {
        let item = format!("_alv_item{depth}");
        let body = part(dialect, item.clone(), from, to, depth + 1)?;
        Ok(dialect.transform(list, &item, &body))
    };
    match (from, to) {
        _ if from == to => Ok(value),
        (SqlType::Struct(old), SqlType::Struct(new)) => {
            let mut fields = Vec::new();
            for (name, ty) in new {
                let field = match old.iter().find(|(own, _)| own.matches(name)) {
                    Some((own, own_ty)) => {
                        let field = format!("({value}).{}", dialect.identifier(own));
                        part(dialect, field, own_ty, ty, depth)?
                    }
                    None => dialect.null(ty)?,
                };
                fields.push((name, field));
            }
            Ok(format!("CASE WHEN {value} IS NOT NULL THEN {} END", dialect.pack(&fields)?))
        }
        (SqlType::List(old), SqlType::List(new)) => each(&value, old, new),
        (SqlType::Map(old_key, old), SqlType::Map(new_key, new)) => {
            let entry = |key: &SqlType, value: &SqlType| {
                SqlType::Struct(vec![("key".into(), key.clone()), ("value".into(), value.clone())])
            };
            let entries = format!("map_entries({value})");
            let entries: String = each(&entries, &entry(old_key, old), &entry(new_key, new))?;
            Ok(format!("map_from_entries({entries})"))
        }
        _ => dialect.expr(&Expr::Cast(Box::new(Expr::Sql(value)), to.clone().into())),
    }
}
