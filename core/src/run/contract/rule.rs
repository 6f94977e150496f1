//! Converts one value to a column's type. The conversion is exact, or else it fails.
//!
//! The core does this instead of the warehouse, because each warehouse rounds, trims and parses dates differently.

use alluvia_abi::{Column, Identifier, SqlType, TimeUnit, Value};
use serde::de::IgnoredAny;

use super::{number, time};
use crate::clock::DAY;
use crate::project::{DeclaredColumn, Spelling};

/// How to convert the values of one column.
#[derive(Clone)]
pub(crate) struct Rule {
    pub name: Identifier,
    pub ty: SqlType,
    pub spelling: Spelling,
    /// Whether the user declared the type. Only then may `07` become 7, or a float be inexact.
    pub declared: bool,
}

/// Why a value cannot be converted to a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    Unreadable,
    WouldChange,
    /// The value has a point that may be a thousands separator.
    Ambiguous,
}

use Mismatch::{Unreadable, WouldChange};

impl Rule {
    pub(crate) fn declared(column: &DeclaredColumn, spelling: &Spelling) -> Self {
        let mut spelling = spelling.clone();
        if column.format.is_some() {
            spelling.date_format.clone_from(&column.format);
            spelling.timestamp_format.clone_from(&column.format);
        } else if matches!(column.ty, SqlType::Time(_)) {
            spelling.timestamp_format = None;
        }
        Self { name: column.name.clone(), ty: column.ty.clone(), spelling, declared: true }
    }

    pub(crate) fn column(&self) -> Column {
        Column::new(&self.name, self.ty.clone())
    }

    pub(crate) fn apply(&self, value: &Value) -> Result<Value, Mismatch> {
        match (&self.ty, value) {
            (_, Value::Null) => Ok(Value::Null),
            (SqlType::Text, Value::Text(_)) => Ok(value.clone()),
            (SqlType::Int64, Value::Text(text))
                if let Some(number) = number::usual(text, &self.spelling) =>
            {
                Ok(Value::Integer(number))
            }
            (SqlType::Float64, Value::Text(text))
                if let Some(number) = number::usual(text, &self.spelling) =>
            {
                Ok(Value::Double(number))
            }
            (SqlType::Text, _) => Ok(Value::Text(value.to_string())),
            (SqlType::Json, Value::Text(text)) => match serde_json::from_str::<IgnoredAny>(text) {
                Ok(_) => Ok(Value::Json(text.clone())),
                Err(_) => Err(Unreadable),
            },
            (SqlType::Json, _) => Ok(Value::Json(value.to_json())),
            (SqlType::Boolean, _) => self.boolean(value),
            (SqlType::Float32 | SqlType::Float64, _) => self.float(value),
            (ty, _) if ty.is_exact_number() => self.exact(value),
            (SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_), _) => {
                self.datetime(value)
            }
            (SqlType::Time(unit), _) => self.time(value, *unit),
            (SqlType::Uuid, Value::Uuid(_)) | (SqlType::Bytes, Value::Bytes(_)) => {
                Ok(value.clone())
            }
            (SqlType::Uuid | SqlType::Bytes, Value::Text(text)) => {
                Value::parse(&self.ty, text.trim()).ok_or(Unreadable)
            }
            _ => Err(Unreadable),
        }
    }

    fn boolean(&self, value: &Value) -> Result<Value, Mismatch> {
        match value.to_string().trim().to_lowercase().as_str() {
            "true" => Ok(Value::Boolean(true)),
            "false" => Ok(Value::Boolean(false)),
            "t" | "yes" | "y" | "1" if self.declared => Ok(Value::Boolean(true)),
            "f" | "no" | "n" | "0" if self.declared => Ok(Value::Boolean(false)),
            _ => Err(Unreadable),
        }
    }

    /// Returns a number's plain digits. For a float these are the shortest decimal that parses back to it.
    fn digits(&self, value: &Value) -> Result<String, Mismatch> {
        match value {
            Value::Text(text) => {
                let digits = number::plain(text.trim(), &self.spelling).ok_or(Unreadable)?;
                if !self.declared && number::is_code(text.trim()) {
                    Err(WouldChange)
                } else {
                    Ok(digits)
                }
            }
            Value::Integer(_) | Value::Decimal(_) | Value::Real(_) | Value::Double(_) => {
                number::plain(&value.to_string(), &Spelling::default()).ok_or(WouldChange)
            }
            _ => Err(Unreadable),
        }
    }

    fn exact(&self, value: &Value) -> Result<Value, Mismatch> {
        if self.ty == SqlType::Numeric && !value.is_finite() && value.as_instant().is_none() {
            return Ok(Value::Decimal(value.to_string()));
        }
        let number = Value::Decimal(self.digits(value)?);
        let bits = match self.ty {
            SqlType::Int8 => 8,
            SqlType::Int16 => 16,
            SqlType::Int32 => 32,
            SqlType::Int64 => 64,
            SqlType::Decimal { precision, scale } => {
                let fits = |n: &i128| n.unsigned_abs() < 10_u128.pow(precision.into());
                return number.unscaled(scale).filter(fits).map(|_| number).ok_or(WouldChange);
            }
            _ => return Ok(number),
        };
        let whole = number.as_integer().filter(|n| matches!(n >> (bits - 1), 0 | -1));
        whole.map(Value::Integer).ok_or(WouldChange)
    }

    fn float(&self, value: &Value) -> Result<Value, Mismatch> {
        let digits = self.digits(value);
        let text = digits.clone().unwrap_or_else(|_| value.to_string().trim().to_owned());
        let (float, printed) = match self.ty {
            SqlType::Float32 => text.parse().map(|n: f32| (Value::Real(n), n.to_string())),
            _ => text.parse().map(|n: f64| (Value::Double(n), n.to_string())),
        }
        .map_err(|_| Unreadable)?;
        match digits {
            Ok(digits) if float.is_finite() && (self.declared || printed == digits) => Ok(float),
            Ok(_) => Err(WouldChange),
            // NaN and the infinities have no digits.
            Err(_) if !text.contains(|c: char| c.is_ascii_digit()) => Ok(float),
            Err(mismatch) => Err(mismatch),
        }
    }

    fn datetime(&self, value: &Value) -> Result<Value, Mismatch> {
        let Spelling { date_format, timestamp_format, .. } = &self.spelling;
        let format = match self.ty {
            SqlType::Date => date_format.as_deref(),
            _ => timestamp_format.as_deref().or(date_format.as_deref()),
        };
        let read = match value {
            Value::Text(_) | Value::Integer(_) | Value::Decimal(_) => {
                time::datetime(value.to_string().trim(), format).ok_or(Unreadable)?
            }
            _ => value.clone(),
        };
        let nanos = read.as_instant().ok_or(Unreadable)?;
        let (is_text, is_zoned) =
            (value.as_instant().is_none(), matches!(read, Value::TimestampTz(_)));
        let fits = |unit: TimeUnit| {
            let step = i128::from(unit.nanos());
            !read.is_finite() || (nanos % step == 0 && (nanos / step).abs() < i64::MAX.into())
        };
        match self.ty {
            SqlType::TimestampTz(unit) if fits(unit) && (is_zoned || self.declared) => {
                Ok(Value::TimestampTz(nanos))
            }
            // The text has a UTC offset, and a type without a time zone would drop it or shift the time.
            _ if is_text && is_zoned && !format.is_some_and(|format| format.contains("%s")) => {
                Err(WouldChange)
            }
            SqlType::Timestamp(unit) if fits(unit) => Ok(Value::Timestamp(nanos)),
            SqlType::Date if !read.is_finite() => Ok(Value::Date(nanos.signum() as i32 * i32::MAX)),
            SqlType::Date if nanos % DAY == 0 => {
                (nanos / DAY).try_into().map(Value::Date).map_err(|_| WouldChange)
            }
            _ => Err(WouldChange),
        }
    }

    fn time(&self, value: &Value, unit: TimeUnit) -> Result<Value, Mismatch> {
        let format = self.spelling.timestamp_format.as_deref().filter(|_| self.declared);
        let read = match value {
            Value::Text(text) => time::time_of_day(text.trim(), format).ok_or(Unreadable)?,
            _ => value.clone(),
        };
        match read {
            Value::Time(nanos) if nanos % unit.nanos() == 0 => Ok(read),
            Value::Time(_) => Err(WouldChange),
            _ => Err(Unreadable),
        }
    }
}

pub(crate) fn has_rule(ty: &SqlType) -> bool {
    !ty.is_nested() && !matches!(ty, SqlType::TimeTz | SqlType::Interval | SqlType::Other(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(
        ty: SqlType,
        format: Option<&str>,
        value: impl Into<Value>,
    ) -> Result<String, Mismatch> {
        let column = DeclaredColumn { name: "c".into(), ty, format: format.map(Into::into) };
        let rule = Rule::declared(&column, &Spelling::default());
        rule.apply(&value.into()).map(|value| value.to_string())
    }

    #[test]
    fn a_number_may_change_its_spelling_but_not_its_value() {
        let cents = SqlType::Decimal { precision: 4, scale: 2 };
        assert_eq!(apply(SqlType::Int32, None, " 07.0").unwrap(), "7");
        assert_eq!(apply(SqlType::Int8, None, -128).unwrap(), "-128");
        assert_eq!(apply(cents.clone(), None, Value::Double(0.1)).unwrap(), "0.1");
        assert_eq!(apply(SqlType::Float32, None, "0.123456789").unwrap(), "0.12345679");
        assert_eq!(apply(SqlType::Float64, None, "-inf").unwrap(), "-Infinity");
        let changed: [(_, Value); 7] = [
            (cents.clone(), "1.005".into()),
            (cents.clone(), 100.into()),
            (cents.clone(), Value::Double(0.1 + 0.2)),
            (cents, Value::Double(f64::NAN)),
            (SqlType::Int64, "1.5".into()),
            (SqlType::Int8, 128.into()),
            (SqlType::Float32, "1e39".into()),
        ];
        for (ty, value) in changed {
            assert_eq!(apply(ty, None, value.clone()), Err(WouldChange), "{value}");
        }
        assert_eq!(apply(SqlType::Int64, None, ""), Err(Unreadable));
    }

    #[test]
    fn a_time_loses_no_part_and_no_date_is_guessed() {
        let (plain, zoned) =
            (SqlType::Timestamp(TimeUnit::Micro), SqlType::TimestampTz(TimeUnit::Micro));
        assert_eq!(apply(SqlType::Date, Some("%d.%m.%Y"), "1.2.2024").unwrap(), "2024-02-01");
        assert_eq!(apply(SqlType::Date, Some("%Y%m%d"), 20_240_201).unwrap(), "2024-02-01");
        assert_eq!(apply(zoned, None, "2024-02-01 00:00+0030").unwrap(), "2024-01-31T23:30:00Z");
        for text in ["01/02/2024", "01-02-24", "2023-02-29", "45000"] {
            assert_eq!(apply(SqlType::Date, None, text), Err(Unreadable), "{text}");
        }
        assert_eq!(apply(SqlType::Date, Some("%d.%m.%Y"), "1.2.24"), Err(Unreadable));
        assert_eq!(apply(SqlType::Date, Some("%Y-%d-%m"), "2024-01-31"), Err(Unreadable));
        assert_eq!(apply(SqlType::Date, None, "2024-02-01 12:00"), Err(WouldChange));
        for text in ["2024-02-01T12:00:00+02:00", "2024-02-01T12:00:00.0000001"] {
            assert_eq!(apply(plain.clone(), None, text), Err(WouldChange), "{text}");
        }
    }
}
