//! Maps DuckDB's types to the SDK's, and back.

use alluvia_plugin_sdk::TimeUnit::{Micro, Nano};
use alluvia_plugin_sdk::dialect::{list, unsupported};
use alluvia_plugin_sdk::{Dialect, Identifier, Result, SqlType};
use duckdb::Statement;
use duckdb::core::{LogicalTypeHandle, LogicalTypeId as Id};
use duckdb::ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ_NS as TIMESTAMP_TZ_NS;

use crate::raw;

/// The types without parameters that both sides have, each with DuckDB's id and name for it.
static SIMPLE: [(SqlType, u32, &str); 20] = [
    (SqlType::Boolean, Id::Boolean as u32, "BOOLEAN"),
    (SqlType::Int8, Id::Tinyint as u32, "TINYINT"),
    (SqlType::Int16, Id::Smallint as u32, "SMALLINT"),
    (SqlType::Int32, Id::Integer as u32, "INTEGER"),
    (SqlType::Int64, Id::Bigint as u32, "BIGINT"),
    (SqlType::Float32, Id::Float as u32, "FLOAT"),
    (SqlType::Float64, Id::Double as u32, "DOUBLE"),
    (SqlType::Text, Id::Varchar as u32, "VARCHAR"),
    (SqlType::Json, Id::Varchar as u32, "JSON"),
    (SqlType::Bytes, Id::Blob as u32, "BLOB"),
    (SqlType::Date, Id::Date as u32, "DATE"),
    (SqlType::Time(Micro), Id::Time as u32, "TIME"),
    (SqlType::Time(Nano), Id::TimeNs as u32, "TIME_NS"),
    (SqlType::TimeTz, Id::TimeTZ as u32, "TIME WITH TIME ZONE"),
    (SqlType::Timestamp(Micro), Id::Timestamp as u32, "TIMESTAMP"),
    (SqlType::Timestamp(Nano), Id::TimestampNs as u32, "TIMESTAMP_NS"),
    (SqlType::TimestampTz(Micro), Id::TimestampTZ as u32, "TIMESTAMP WITH TIME ZONE"),
    (SqlType::TimestampTz(Nano), TIMESTAMP_TZ_NS, "TIMESTAMPTZ_NS"),
    (SqlType::Interval, Id::Interval as u32, "INTERVAL"),
    (SqlType::Uuid, Id::Uuid as u32, "UUID"),
];

/// The types in which a statement's columns leave DuckDB.
pub(crate) fn of_columns(statement: &Statement<'_>) -> Vec<SqlType> {
    (0..statement.column_count()).map(|at| read_as(&statement.column_logical_type(at))).collect()
}

fn read_as(ty: &LogicalTypeHandle) -> SqlType {
    let child = |at| Box::new(read_as(&ty.child(at)));
    let other = |name: &str| SqlType::Other(name.to_owned());
    match ty.id() {
        Id::UTinyint => SqlType::Int16,
        Id::USmallint => SqlType::Int32,
        Id::UInteger => SqlType::Int64,
        Id::UBigint => SqlType::Decimal { precision: 20, scale: 0 },
        // Most HUGEINTs are sums, which fit a decimal, and every warehouse has decimals.
        Id::Hugeint => SqlType::Decimal { precision: 38, scale: 0 },
        Id::UHugeint | Id::Bignum => SqlType::Numeric,
        Id::SqlNull | Id::Bit | Id::Enum => SqlType::Text,
        Id::TimestampS | Id::TimestampMs => SqlType::Timestamp(Micro),
        Id::List | Id::Array => SqlType::List(child(0)),
        Id::Map => SqlType::Map(child(0), child(1)),
        Id::Struct => {
            let field = |at| match ty.child_name(at) {
                // The fields of a tuple have no names.
                name if name.is_empty() => (format!("v{}", at + 1).into(), *child(at)),
                name => (name.into(), *child(at)),
            };
            SqlType::Struct((0..ty.num_children()).map(field).collect())
        }
        Id::Union => other("UNION"),
        Id::Variant => other("VARIANT"),
        Id::Geometry => other("GEOMETRY"),
        _ => scalar(ty).unwrap_or_else(|| other("a type that this adapter does not know")),
    }
}

/// The SDK's type that is exactly this one, if there is one and it is not nested.
pub(crate) fn scalar(ty: &LogicalTypeHandle) -> Option<SqlType> {
    match ty.id() {
        Id::Varchar if ty.get_alias().as_deref() == Some("JSON") => Some(SqlType::Json),
        Id::Decimal => {
            Some(SqlType::Decimal { precision: ty.decimal_width(), scale: ty.decimal_scale() })
        }
        _ => SIMPLE.iter().find(|(_, id, _)| *id == ty.raw_id()).map(|(ty, ..)| ty.clone()),
    }
}

/// As [`scalar`], for a type's name as DuckDB's catalog spells it.
pub(crate) fn scalar_named(name: &str) -> Option<SqlType> {
    let Some(digits) = name.strip_prefix("DECIMAL(") else {
        return SIMPLE.iter().find(|(.., known)| *known == name).map(|(ty, ..)| ty.clone());
    };
    let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
    Some(SqlType::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? })
}

/// The type in which a load hands a stored type to DuckDB. JSON and times with a zone go as text,
/// which the `INSERT` parses.
pub(crate) fn loaded_as(ty: &SqlType) -> Result<LogicalTypeHandle> {
    Ok(match ty {
        SqlType::TimeTz => Id::Varchar.into(),
        SqlType::Decimal { precision, scale } => LogicalTypeHandle::decimal(*precision, *scale),
        SqlType::List(item) => LogicalTypeHandle::list(&loaded_as(item)?),
        SqlType::Map(key, value) => LogicalTypeHandle::map(&loaded_as(key)?, &loaded_as(value)?),
        SqlType::Struct(fields) => {
            let fields = fields.iter().map(|(name, ty)| Ok((name.as_str(), loaded_as(ty)?)));
            LogicalTypeHandle::struct_type(&fields.collect::<Result<Vec<_>>>()?)
        }
        _ => raw::simple_type(simple(ty)?.1)?,
    })
}

fn simple(ty: &SqlType) -> Result<&(SqlType, u32, &'static str)> {
    SIMPLE.iter().find(|(known, ..)| known == ty).ok_or_else(|| unsupported(ty))
}

pub(crate) fn stored_as(ty: &SqlType) -> SqlType {
    let boxed = |ty| Box::new(stored_as(ty));
    match ty {
        SqlType::Numeric => SqlType::Decimal { precision: 38, scale: 18 },
        SqlType::List(item) => SqlType::List(boxed(item)),
        SqlType::Map(key, value) => SqlType::Map(boxed(key), boxed(value)),
        SqlType::Struct(fields) if !is_valid_struct(fields) => SqlType::Json,
        SqlType::Struct(fields) => {
            SqlType::Struct(fields.iter().map(|(name, ty)| (name.clone(), stored_as(ty))).collect())
        }
        _ => ty.clone(),
    }
}

/// Whether DuckDB accepts a struct of these fields: it needs at least one, and names that are not
/// empty and that differ in more than case.
fn is_valid_struct(fields: &[(Identifier, SqlType)]) -> bool {
    let mut seen = std::collections::HashSet::from([String::new()]);
    !fields.is_empty()
        && fields.iter().all(|(name, _)| seen.insert(name.as_str().to_ascii_lowercase()))
}

/// The name of a stored type, spelt as DuckDB spells it.
pub(crate) fn name(dialect: &dyn Dialect, ty: &SqlType) -> Result<String> {
    let name = |ty| name(dialect, ty);
    Ok(match ty {
        SqlType::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
        SqlType::List(item) => format!("{}[]", name(item)?),
        SqlType::Map(key, value) => format!("MAP({}, {})", name(key)?, name(value)?),
        SqlType::Struct(fields) => {
            let fields = list(fields, ", ", |(field, ty)| {
                Ok(format!("{} {}", dialect.identifier(field), self::name(dialect, ty)?))
            })?;
            format!("STRUCT({fields})")
        }
        _ => simple(ty)?.2.to_owned(),
    })
}
