//! Defines an exact SQL value, as used in a model's state, a partition's fields and a step's constants.

mod calendar;
mod parse;
mod print;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Identifier;

/// A value of any [`SqlType`](crate::SqlType).
///
/// It prints exactly, in the form that [`Value::parse`] reads: numbers in full, `2024-01-31`,
/// `2024-01-31T10:00:00.031153` with `Z` if zoned, `P1M2DT3.5S`, bytes as `\x00ff`, and nested
/// values as JSON. In messages and the ledger, numbers and times are those texts too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Wire", into = "Wire")]
#[non_exhaustive]
pub enum Value {
    /// NULL.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer.
    Integer(i64),
    /// A decimal, in the text form that [`SqlType::Numeric`](crate::SqlType::Numeric) describes.
    Decimal(String),
    /// A float of single precision.
    Real(f32),
    /// A float of double precision.
    Double(f64),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Days since 1970, or plus or minus `i32::MAX` for the infinities.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Nanoseconds since 1970 with no zone, or plus or minus `i128::MAX` for the infinities.
    Timestamp(i128),
    /// As `Timestamp`, in UTC.
    TimestampTz(i128),
    /// Months, days and nanoseconds.
    Interval(i32, i32, i64),
    /// A UUID.
    Uuid([u8; 16]),
    /// A JSON text.
    Json(String),
    /// A list, or a map as a list of structs with a `key` and a `value`.
    List(Vec<Value>),
    /// A struct.
    Struct(Vec<(Identifier, Value)>),
}

impl Value {
    /// Whether this is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether this is not NaN or an infinity.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Decimal(digits) => digits.ends_with(|c: char| c.is_ascii_digit()),
            Self::Real(number) => number.is_finite(),
            Self::Double(number) => number.is_finite(),
            Self::Date(days) => days.unsigned_abs() < i32::MAX.unsigned_abs(),
            Self::Timestamp(nanos) | Self::TimestampTz(nanos) => {
                nanos.unsigned_abs() < i128::MAX.unsigned_abs()
            }
            _ => true,
        }
    }

    /// The value as an integer, if it is a whole number that fits.
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            Self::Decimal(digits) => parse::scaled(digits, 0)?.try_into().ok(),
            _ => None,
        }
    }

    /// A date or timestamp as nanoseconds since 1970 in UTC, with the infinities of `Timestamp`.
    pub fn as_instant(&self) -> Option<i128> {
        match self {
            Self::Date(days) if !self.is_finite() => Some(i128::from(days.signum()) * i128::MAX),
            Self::Date(days) => Some(i128::from(*days) * calendar::DAY),
            Self::Timestamp(nanos) | Self::TimestampTz(nanos) => Some(*nanos),
            _ => None,
        }
    }

    /// The decimal whose digits are `unscaled`, with `scale` of them after the point.
    pub fn decimal(unscaled: i128, scale: u8) -> Self {
        Self::Decimal(print::decimal(unscaled, scale))
    }

    /// Returns the number multiplied by 10 to the power `scale`, if the result is whole and fits.
    pub fn unscaled(&self, scale: u8) -> Option<i128> {
        match self {
            Self::Integer(number) => {
                i128::from(*number).checked_mul(10_i128.checked_pow(scale.into())?)
            }
            Self::Decimal(digits) => parse::scaled(digits, scale),
            _ => None,
        }
    }

    /// Compares two numbers, times, texts (by their bytes), UUIDs or booleans. Other pairs have no order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        use Value::{Boolean, Decimal, Double, Integer, Real, Text, Time, Uuid};
        match (self, other) {
            (Boolean(a), Boolean(b)) => Some(a.cmp(b)),
            (Integer(a), Integer(b)) | (Time(a), Time(b)) => Some(a.cmp(b)),
            (Text(a), Text(b)) => Some(a.cmp(b)),
            (Uuid(a), Uuid(b)) => Some(a.cmp(b)),
            (Integer(_) | Decimal(_), Integer(_) | Decimal(_))
                if self.is_finite() && other.is_finite() =>
            {
                Some(compare_digits(&self.to_string(), &other.to_string()))
            }
            (
                Integer(_) | Decimal(_) | Real(_) | Double(_),
                Integer(_) | Decimal(_) | Real(_) | Double(_),
            ) => {
                let float = |value: &Self| value.to_string().parse::<f64>().ok();
                float(self)?.partial_cmp(&float(other)?)
            }
            _ => Some(self.as_instant()?.cmp(&other.as_instant()?)),
        }
    }
}

fn compare_digits(a: &str, b: &str) -> Ordering {
    fn parts(digits: &str) -> (bool, (usize, &str, &str)) {
        let magnitude = digits.trim_start_matches('-');
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let negative = digits.starts_with('-') && !(whole.is_empty() && fraction.is_empty());
        (negative, (whole.len(), whole, fraction))
    }
    match (parts(a), parts(b)) {
        ((false, a), (false, b)) => a.cmp(&b),
        ((true, a), (true, b)) => b.cmp(&a),
        ((a, _), (b, _)) => b.cmp(&a),
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The JSON form of a value. Numbers are strings here, because JSON's own numbers would lose digits.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wire {
    Null,
    Boolean(bool),
    Integer(String),
    Decimal(String),
    Real(String),
    Double(String),
    Text(String),
    Bytes(String),
    Date(String),
    Time(String),
    Timestamp(String),
    TimestampTz(String),
    Interval(String),
    Uuid(String),
    Json(String),
    List(Vec<Value>),
    Struct(Vec<(Identifier, Value)>),
}

impl From<Value> for Wire {
    fn from(value: Value) -> Self {
        let printed = match value {
            Value::Null => return Self::Null,
            Value::Boolean(flag) => return Self::Boolean(flag),
            Value::Text(text) => return Self::Text(text),
            Value::Json(text) => return Self::Json(text),
            Value::List(items) => return Self::List(items),
            Value::Struct(fields) => return Self::Struct(fields),
            Value::Integer(_) => Self::Integer,
            Value::Decimal(_) => Self::Decimal,
            Value::Real(_) => Self::Real,
            Value::Double(_) => Self::Double,
            Value::Bytes(_) => Self::Bytes,
            Value::Date(_) => Self::Date,
            Value::Time(_) => Self::Time,
            Value::Timestamp(_) => Self::Timestamp,
            Value::TimestampTz(_) => Self::TimestampTz,
            Value::Interval(..) => Self::Interval,
            Value::Uuid(_) => Self::Uuid,
        };
        printed(value.to_string())
    }
}

impl TryFrom<Wire> for Value {
    type Error = String;

    fn try_from(wire: Wire) -> Result<Self, String> {
        use crate::{SqlType, TimeUnit::Nano};
        let (ty, text) = match wire {
            Wire::Null => return Ok(Self::Null),
            Wire::Boolean(flag) => return Ok(Self::Boolean(flag)),
            Wire::Text(text) => return Ok(Self::Text(text)),
            Wire::Json(text) => return Ok(Self::Json(text)),
            Wire::List(items) => return Ok(Self::List(items)),
            Wire::Struct(fields) => return Ok(Self::Struct(fields)),
            Wire::Integer(text) => (SqlType::Int64, text),
            Wire::Decimal(text) => (SqlType::Numeric, text),
            Wire::Real(text) => (SqlType::Float32, text),
            Wire::Double(text) => (SqlType::Float64, text),
            Wire::Bytes(text) => (SqlType::Bytes, text),
            Wire::Date(text) => (SqlType::Date, text),
            Wire::Time(text) => (SqlType::Time(Nano), text),
            Wire::Timestamp(text) => (SqlType::Timestamp(Nano), text),
            Wire::TimestampTz(text) => (SqlType::TimestampTz(Nano), text),
            Wire::Interval(text) => (SqlType::Interval, text),
            Wire::Uuid(text) => (SqlType::Uuid, text),
        };
        Self::parse(&ty, &text).ok_or_else(|| format!("{text:?} is not a valid {ty}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SqlType, TimeUnit::Micro};

    #[test]
    fn values_print_exactly_and_read_back() {
        let cases = [
            (Value::Integer(9_007_199_254_740_993), "9007199254740993"),
            (Value::decimal(12_330, 6), "0.012330"),
            (Value::decimal(-5, 2), "-0.05"),
            (Value::Double(f64::NEG_INFINITY), "-Infinity"),
            (Value::Double(1e300), "1e300"),
            (Value::Real(0.1), "0.1"),
            (Value::Bytes(vec![0, 255]), "\\x00ff"),
            (Value::Date(-719_162), "0001-01-01"),
            (Value::Date(-719_529), "-0001-12-31"),
            (Value::Date(i32::MAX), "infinity"),
            (Value::Time(86_400_000_000_000), "24:00:00"),
            (Value::Timestamp(1_706_695_200_031_153_000), "2024-01-31T10:00:00.031153"),
            (Value::Timestamp(-1), "1969-12-31T23:59:59.999999999"),
            (Value::TimestampTz(0), "1970-01-01T00:00:00Z"),
            (Value::TimestampTz(-i128::MAX), "-infinity"),
            (Value::Interval(14, -2, -3_500_000_000), "P14M-2DT-3.5S"),
            (Value::Uuid([0xab; 16]), "abababab-abab-abab-abab-abababababab"),
        ];
        for (value, text) in cases {
            assert_eq!(value.to_string(), text);
            let json = serde_json::to_string(&value).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value, "{json}");
        }
    }

    #[test]
    fn nested_values_print_as_json_with_every_digit() {
        let value = Value::Struct(vec![
            ("n".into(), Value::decimal(10_i128.pow(30) + 1, 1)),
            ("l".into(), Value::List(vec![Value::Null, Value::Double(f64::NAN), "\"".into()])),
        ]);
        assert_eq!(
            value.to_string(),
            r#"{"n":100000000000000000000000000000.1,"l":[null,"NaN","\""]}"#
        );
    }

    #[test]
    fn an_offset_is_applied_and_an_impossible_date_is_refused() {
        let zoned = SqlType::TimestampTz(Micro);
        let parsed = Value::parse(&zoned, "2024-03-01 01:00:00+02").unwrap();
        assert_eq!(parsed.to_string(), "2024-02-29T23:00:00Z");
        assert_eq!(Value::parse(&SqlType::Date, "2023-02-29"), None);
        assert_eq!(Value::parse(&SqlType::Numeric, "1; drop"), None);
    }

    #[test]
    fn a_cast_keeps_the_value_or_gives_none() {
        assert_eq!(Value::Double(2.0).cast(&SqlType::Int64), Some(Value::Integer(2)));
        assert_eq!(Value::from("2.6").cast(&SqlType::Int64), None);
        assert_eq!(Value::from("1970-01-02 00:00:00").cast(&SqlType::Date), Some(Value::Date(1)));
        assert_eq!(Value::Timestamp(1000).cast(&SqlType::Date), None);
    }

    #[test]
    fn decimals_compare_by_every_digit() {
        let decimal = |digits: &str| Value::Decimal(digits.into());
        let ascending = ["-10", "-9.5", "0.00", "0.1", "9007199254740992", "9007199254740993.0"];
        for pair in ascending.windows(2) {
            assert_eq!(decimal(pair[0]).compare(&decimal(pair[1])), Some(Ordering::Less));
        }
        assert_eq!(decimal("1.50").unscaled(1), Some(15));
        assert_eq!(decimal("1.55").unscaled(1), None);
    }
}
