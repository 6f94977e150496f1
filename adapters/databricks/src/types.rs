//! Maps between Databricks's types and the common ones.

use alluvia_plugin_sdk::TimeUnit::Micro;
use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::{Date32Type, TimestampMicrosecondType};
use alluvia_plugin_sdk::arrow_array::{Array, ArrayRef};
use alluvia_plugin_sdk::arrow_schema::DataType;
use alluvia_plugin_sdk::{Error, Result, SqlType, dialect};

use crate::dialect::quoted;

pub(crate) fn stored_as(ty: &SqlType) -> SqlType {
    use SqlType::{Decimal, Interval, Json, List, Map, Numeric, Struct, Text, Time, TimeTz, Uuid};
    let boxed = |ty| Box::new(stored_as(ty));
    match ty {
        Numeric => Decimal { precision: 38, scale: 18 },
        // VARIANT would reorder a document's keys, and has no equality.
        Time(_) | TimeTz | Interval | Uuid | Json => Text,
        SqlType::Timestamp(_) => SqlType::Timestamp(Micro),
        SqlType::TimestampTz(_) => SqlType::TimestampTz(Micro),
        List(item) => List(boxed(item)),
        Map(key, value) => Map(boxed(key), boxed(value)),
        Struct(fields) => {
            Struct(fields.iter().map(|(name, ty)| (name.clone(), stored_as(ty))).collect())
        }
        other => other.clone(),
    }
}

pub(crate) fn name(ty: &SqlType) -> Result<String> {
    Ok(match ty {
        SqlType::Boolean => "BOOLEAN".into(),
        SqlType::Int8 => "TINYINT".into(),
        SqlType::Int16 => "SMALLINT".into(),
        SqlType::Int32 => "INT".into(),
        SqlType::Int64 => "BIGINT".into(),
        SqlType::Float32 => "FLOAT".into(),
        SqlType::Float64 => "DOUBLE".into(),
        SqlType::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
        SqlType::Text => "STRING".into(),
        SqlType::Bytes => "BINARY".into(),
        SqlType::Date => "DATE".into(),
        SqlType::Timestamp(_) => "TIMESTAMP_NTZ".into(),
        SqlType::TimestampTz(_) => "TIMESTAMP".into(),
        SqlType::List(item) => format!("ARRAY<{}>", name(item)?),
        SqlType::Map(key, value) => format!("MAP<{}, {}>", name(key)?, name(value)?),
        SqlType::Struct(fields) => {
            let field = |(field, ty): &(_, _)| Ok(format!("{}: {}", quoted(field), name(ty)?));
            format!("STRUCT<{}>", dialect::list(fields, ", ", field)?)
        }
        other => return Err(dialect::unsupported(other)),
    })
}

/// The common type for a type as Databricks writes it.
pub(crate) fn parse(text: &str) -> SqlType {
    known(text.trim(), 0).unwrap_or_else(|| SqlType::Other(text.to_owned()))
}

fn known(text: &str, depth: u8) -> Option<SqlType> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let (word, rest) = (text[..end].to_ascii_uppercase(), text[end..].trim_start());
    let inner = |text: &str| known(text.trim(), depth.checked_add(1)?);
    Some(match word.as_str() {
        "BOOLEAN" => SqlType::Boolean,
        "TINYINT" | "BYTE" => SqlType::Int8,
        "SMALLINT" | "SHORT" => SqlType::Int16,
        "INT" | "INTEGER" => SqlType::Int32,
        "BIGINT" | "LONG" => SqlType::Int64,
        "FLOAT" => SqlType::Float32,
        "DOUBLE" => SqlType::Float64,
        "DECIMAL" => {
            let (precision, scale) = rest.strip_prefix('(')?.split_once(')')?.0.split_once(',')?;
            let number = |digits: &str| digits.trim().parse().ok();
            SqlType::Decimal { precision: number(precision)?, scale: number(scale)? }
        }
        "STRING" | "VARCHAR" | "CHAR" | "VOID" | "NULL" => SqlType::Text,
        "BINARY" => SqlType::Bytes,
        "DATE" => SqlType::Date,
        "TIMESTAMP_NTZ" => SqlType::Timestamp(Micro),
        "TIMESTAMP" | "TIMESTAMP_LTZ" => SqlType::TimestampTz(Micro),
        "INTERVAL" => SqlType::Interval,
        "VARIANT" => SqlType::Json,
        "ARRAY" => SqlType::List(Box::new(inner(arguments(rest)?.first()?)?)),
        "MAP" => match arguments(rest)?[..] {
            [key, value] => SqlType::Map(Box::new(inner(key)?), Box::new(inner(value)?)),
            _ => return None,
        },
        "STRUCT" => {
            let field = |text: &str| {
                let (colon, _) = unquoted(text).find(|(_, c)| *c == ':')?;
                let name = text[..colon].trim();
                let bare = name.strip_prefix('`').and_then(|name| name.strip_suffix('`'));
                let name = bare.map_or_else(|| name.to_owned(), |name| name.replace("``", "`"));
                Some((name.into(), inner(&text[colon + 1..])?))
            };
            SqlType::Struct(arguments(rest)?.into_iter().map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The parts of a leading `<a, b>`.
fn arguments(text: &str) -> Option<Vec<&str>> {
    let text = text.strip_prefix('<')?;
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in unquoted(text) {
        match c {
            ',' | '>' if depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
                if c == '>' {
                    return Some(parts);
                }
            }
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The characters outside the names and comments of fields.
fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut escaped) = (None, false);
    text.char_indices().filter(move |&(_, c)| {
        match quote {
            None if c == '`' || c == '\'' => quote = Some(c),
            None => return true,
            Some(_) if escaped => escaped = false,
            Some('\'') if c == '\\' => escaped = true,
            Some(open) if c == open => quote = None,
            Some(_) => {}
        }
        false
    })
}

/// Refuses the numbers that mean an infinite date or timestamp to Alluvia and a finite one here.
pub(crate) fn refuse_infinities(batch: &RecordBatch) -> Result<()> {
    let mut columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns
        .find(|(_, array)| holds_infinity(array))
        .map_or(Ok(()), |(field, _)| Err(infinite(field.name())))
}

pub(crate) fn infinite(column: &str) -> Error {
    Error::data(column, "an infinite date or timestamp cannot pass to or from Databricks")
}

pub(crate) fn holds_infinity(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Date32 => {
            let mut days = array.as_primitive::<Date32Type>().iter().flatten();
            days.any(|days| days.unsigned_abs() >= i32::MAX.unsigned_abs())
        }
        DataType::Timestamp(..) => {
            let micros = array.as_primitive_opt::<TimestampMicrosecondType>();
            micros
                .into_iter()
                .flatten()
                .flatten()
                .any(|n| n.unsigned_abs() >= i64::MAX.unsigned_abs())
        }
        DataType::List(_) => holds_infinity(array.as_list::<i32>().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().any(holds_infinity),
        DataType::Map(..) => array.as_map().entries().columns().iter().any(holds_infinity),
        _ => false,
    }
}
