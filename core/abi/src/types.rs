//! The SQL types that cross connectors, each with its one Arrow form.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Identifier;

/// How finely a time is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    /// Microseconds. Coarser types widen to this.
    Micro,
    /// Nanoseconds.
    Nano,
}

impl TimeUnit {
    /// The nanoseconds in one unit.
    pub fn nanos(self) -> i64 {
        match self {
            Self::Micro => 1000,
            Self::Nano => 1,
        }
    }
}

/// A type as every warehouse understands it.
///
/// Each variant gives its canonical Arrow type, and its `ARROW:extension:name` if it has one. A
/// source normalises to these, and refuses a value that they cannot hold. Every field is nullable.
///
/// An infinite date or timestamp is represented by the greatest value of its integer type, and negative infinity by
/// that value negated. No finite value may use either.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum SqlType {
    /// `Boolean`.
    Boolean,
    /// `Int8`.
    Int8,
    /// `Int16`.
    Int16,
    /// `Int32`.
    Int32,
    /// `Int64`. Unsigned and wider integers widen to the next signed type, or to a decimal.
    Int64,
    /// `Float32`, with NaN and infinities.
    Float32,
    /// `Float64`, with NaN and infinities.
    Float64,
    /// `Decimal128`, for 1 to 38 digits. Wider decimals are [`Numeric`](Self::Numeric).
    Decimal {
        /// All digits.
        precision: u8,
        /// Digits after the point; at most `precision`.
        scale: u8,
    },
    /// A decimal of any size: `Utf8`, `alluvia.numeric`. Plain digits with an optional sign and
    /// point, or `NaN`, `Infinity` or `-Infinity`.
    Numeric,
    /// `Utf8`. The labels of an enum travel as text.
    Text,
    /// `Binary`.
    Bytes,
    /// `Date32`.
    Date,
    /// `Time64`, from 00:00:00 to 24:00:00.
    Time(TimeUnit),
    /// A time with its offset: `Utf8`, `alluvia.timetz`, as `10:00:00.5+02:00`.
    TimeTz,
    /// `Timestamp` with no zone.
    Timestamp(TimeUnit),
    /// `Timestamp` in the zone `UTC`.
    TimestampTz(TimeUnit),
    /// `Interval(MonthDayNano)`.
    Interval,
    /// `FixedSizeBinary(16)`, big-endian, `arrow.uuid`.
    Uuid,
    /// `Utf8`, `arrow.json`.
    Json,
    /// `List`, whose child is named `item`.
    List(Box<SqlType>),
    /// `Struct`.
    Struct(Vec<(Identifier, SqlType)>),
    /// `Map`, unsorted, with `entries` of a `key`, which is never null, and a `value`.
    Map(Box<SqlType>, Box<SqlType>),
    /// A type that only its warehouse knows. It describes a table's column and is never streamed.
    Other(String),
}

impl SqlType {
    /// Whether this is an integer or a decimal.
    pub fn is_exact_number(&self) -> bool {
        matches!(
            self,
            Self::Int8
                | Self::Int16
                | Self::Int32
                | Self::Int64
                | Self::Decimal { .. }
                | Self::Numeric
        )
    }

    /// Whether values of this type hold other values.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map(..))
    }
}

/// This form is for messages, and uses names that a user of any warehouse recognises.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = |unit: &TimeUnit| if *unit == TimeUnit::Nano { "(9)" } else { "" };
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Int8 => f.write_str("tinyint"),
            Self::Int16 => f.write_str("smallint"),
            Self::Int32 => f.write_str("integer"),
            Self::Int64 => f.write_str("bigint"),
            Self::Float32 => f.write_str("real"),
            Self::Float64 => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Numeric => f.write_str("numeric"),
            Self::Text => f.write_str("text"),
            Self::Bytes => f.write_str("bytes"),
            Self::Date => f.write_str("date"),
            Self::Time(unit) => write!(f, "time{}", digits(unit)),
            Self::TimeTz => f.write_str("timetz"),
            Self::Timestamp(unit) => write!(f, "timestamp{}", digits(unit)),
            Self::TimestampTz(unit) => write!(f, "timestamptz{}", digits(unit)),
            Self::Interval => f.write_str("interval"),
            Self::Uuid => f.write_str("uuid"),
            Self::Json => f.write_str("json"),
            Self::List(item) => write!(f, "{item}[]"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(n, t)| format!("{n} {t}")).collect();
                write!(f, "struct({})", fields.join(", "))
            }
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

/// A column's type, with the warehouse's own name for it when it came from a table there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnType {
    /// The nearest common type.
    pub sql: SqlType,
    /// SQL that names the type exactly, in a cast or a column's definition. The host sends it
    /// back only to the connector that gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<String>,
}

impl From<SqlType> for ColumnType {
    fn from(sql: SqlType) -> Self {
        Self { sql, native: None }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.native {
            Some(native) => f.write_str(native),
            None => self.sql.fmt(f),
        }
    }
}

/// A column of a table or a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// The column's name, spelt so that a request that uses it refers to this column.
    pub name: Identifier,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: ColumnType,
}

impl Column {
    /// A column of a common type.
    pub fn new(name: impl Into<Identifier>, ty: SqlType) -> Self {
        Self { name: name.into(), ty: ty.into() }
    }

    /// A column of a table, with the warehouse's own name for its type.
    pub fn native(name: impl Into<Identifier>, ty: SqlType, native: impl Into<String>) -> Self {
        Self { name: name.into(), ty: ColumnType { sql: ty, native: Some(native.into()) } }
    }
}
