//! The exact text of a value.

use std::fmt::{self, Display, Formatter};

use super::Value;
use super::calendar::{DAY, SECOND, date_of};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Decimal(text) | Self::Text(text) | Self::Json(text) => f.write_str(text),
            Self::Real(number) => f.write_str(&format!("{number:?}").replace("inf", "Infinity")),
            Self::Double(number) => f.write_str(&format!("{number:?}").replace("inf", "Infinity")),
            Self::Bytes(bytes) => {
                f.write_str("\\x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
            Self::Date(_) | Self::Timestamp(_) | Self::TimestampTz(_) if !self.is_finite() => {
                f.write_str(if self.as_instant() > Some(0) { "infinity" } else { "-infinity" })
            }
            Self::Date(days) => date(f, (*days).into()),
            Self::Time(nanos) => time(f, (*nanos).into()),
            Self::Timestamp(nanos) => timestamp(f, *nanos),
            Self::TimestampTz(nanos) => timestamp(f, *nanos).and_then(|()| f.write_str("Z")),
            Self::Interval(months, days, nanos) => {
                let seconds = decimal((*nanos).into(), 9);
                let seconds = seconds.trim_end_matches('0').trim_end_matches('.');
                write!(f, "P{months}M{days}DT{seconds}S")
            }
            Self::Uuid(bytes) => bytes.iter().enumerate().try_for_each(|(index, byte)| {
                write!(f, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
            }),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_json).collect();
                write!(f, "[{}]", items.join(","))
            }
            Self::Struct(fields) => {
                let field =
                    |(name, value): &(_, Self)| format!("{}:{}", quoted(name), value.to_json());
                write!(f, "{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl Value {
    /// Formats the value as JSON. Finite numbers keep every digit, and values that JSON has no type for become strings.
    pub fn to_json(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Boolean(_) | Self::Json(_) | Self::List(_) | Self::Struct(_) => self.to_string(),
            Self::Integer(_) | Self::Decimal(_) | Self::Real(_) | Self::Double(_)
                if self.is_finite() =>
            {
                self.to_string()
            }
            _ => quoted(self),
        }
    }
}

fn quoted(text: &dyn Display) -> String {
    serde_json::Value::String(text.to_string()).to_string()
}

pub(super) fn decimal(unscaled: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let mut digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
    if unscaled < 0 {
        digits.insert(0, '-');
    }
    digits
}

fn date(f: &mut Formatter<'_>, days: i64) -> fmt::Result {
    let (year, month, day) = date_of(days);
    write!(f, "{}{:04}-{month:02}-{day:02}", if year < 0 { "-" } else { "" }, year.abs())
}

fn time(f: &mut Formatter<'_>, nanos: i128) -> fmt::Result {
    let (seconds, fraction) = (nanos / SECOND, nanos % SECOND);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    match fraction {
        0 => Ok(()),
        _ if fraction % 1000 == 0 => write!(f, ".{:06}", fraction / 1000),
        _ => write!(f, ".{fraction:09}"),
    }
}

fn timestamp(f: &mut Formatter<'_>, nanos: i128) -> fmt::Result {
    let days = i32::try_from(nanos.div_euclid(DAY));
    date(f, days.unwrap_or(if nanos < 0 { i32::MIN } else { i32::MAX }).into())?;
    f.write_str("T")?;
    time(f, nanos.rem_euclid(DAY))
}
