//! Parses a value from its text.

use super::Value;
use super::calendar::{DAY, SECOND, days_from, month_length};
use crate::SqlType;

impl Value {
    /// Reads the text that a value of this type prints as. A timestamp may also have a space for
    /// its `T`, and an offset. Nested values are not read.
    pub fn parse(ty: &SqlType, text: &str) -> Option<Self> {
        Some(match ty {
            SqlType::Boolean => Self::Boolean(match text {
                "true" | "TRUE" | "t" | "1" => true,
                "false" | "FALSE" | "f" | "0" => false,
                _ => return None,
            }),
            SqlType::Int8 | SqlType::Int16 | SqlType::Int32 | SqlType::Int64 => {
                Self::Integer(text.parse().ok()?)
            }
            SqlType::Float32 => Self::Real(text.parse().ok()?),
            SqlType::Float64 => Self::Double(text.parse().ok()?),
            SqlType::Decimal { .. } | SqlType::Numeric => {
                if !matches!(text, "NaN" | "Infinity" | "-Infinity") {
                    digits(text)?;
                }
                Self::Decimal(text.to_owned())
            }
            SqlType::Text | SqlType::TimeTz => Self::Text(text.to_owned()),
            SqlType::Json => Self::Json(text.to_owned()),
            SqlType::Bytes => Self::Bytes(hex(text.strip_prefix("\\x")?)?),
            SqlType::Uuid => Self::Uuid(hex(&text.replace('-', ""))?.try_into().ok()?),
            SqlType::Date => Self::Date(match infinity(text) {
                Some(sign) => sign * i32::MAX,
                None => date(text)?,
            }),
            SqlType::Time(_) => Self::Time(time(text)?.try_into().ok()?),
            SqlType::Timestamp(_) => Self::Timestamp(timestamp(text)?),
            SqlType::TimestampTz(_) => Self::TimestampTz(timestamp(text)?),
            SqlType::Interval => {
                let (months, rest) = text.strip_prefix('P')?.split_once('M')?;
                let (days, seconds) = rest.strip_suffix('S')?.split_once("DT")?;
                let nanos = scaled(seconds, 9)?.try_into().ok()?;
                Self::Interval(months.parse().ok()?, days.parse().ok()?, nanos)
            }
            SqlType::List(_) | SqlType::Struct(_) | SqlType::Map(..) | SqlType::Other(_) => {
                return None;
            }
        })
    }

    /// Converts the value to another type if that loses nothing: `2.0` to an integer or midnight to a date, but not
    /// `2.6` or noon. It is meant for adapters whose warehouse has a `CAST` that never fails.
    pub fn cast(&self, ty: &SqlType) -> Option<Self> {
        let text = match self {
            Self::Null => return Some(Self::Null),
            // `Value` may print floats with an exponent, which a decimal cannot have, so we print them directly.
            Self::Real(number) if number.is_finite() => number.to_string(),
            Self::Double(number) if number.is_finite() => number.to_string(),
            other => other.to_string(),
        };
        match ty {
            SqlType::Int8 | SqlType::Int16 | SqlType::Int32 | SqlType::Int64 => {
                Self::Decimal(text).as_integer().map(Self::Integer)
            }
            SqlType::Date => Self::parse(ty, &text).or_else(|| {
                let nanos = timestamp(&text).filter(|nanos| nanos % DAY == 0)?;
                Some(Self::Date((nanos / DAY).try_into().ok()?))
            }),
            _ => Self::parse(ty, &text),
        }
    }
}

/// The digits before and after the point of a plain decimal.
fn digits(text: &str) -> Option<(&str, &str)> {
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (plain && !whole.is_empty() && !text.ends_with('.')).then_some((whole, fraction))
}

/// Parses a plain decimal and multiplies it by 10 to the power `scale`, if the result is whole and fits.
pub(super) fn scaled(text: &str, scale: u8) -> Option<i128> {
    let (whole, fraction) = digits(text)?;
    let fraction = fraction.trim_end_matches('0');
    let padding = usize::from(scale).checked_sub(fraction.len())?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut all = whole.bytes().chain(fraction.bytes()).chain(std::iter::repeat_n(b'0', padding));
    all.try_fold(0_i128, |sum, digit| {
        sum.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0'))
    })
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let nibble = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| u8::try_from(nibble(&pair[0])? * 16 + nibble(pair.get(1)?)?).ok();
    text.as_bytes().chunks(2).map(byte).collect()
}

fn infinity(text: &str) -> Option<i32> {
    match text {
        "infinity" => Some(1),
        "-infinity" => Some(-1),
        _ => None,
    }
}

fn date(text: &str) -> Option<i32> {
    let mut parts = text.rsplitn(3, '-').map(|part| part.parse::<i32>().ok().map(i64::from));
    let (day, month, year) = (parts.next()??, parts.next()??, parts.next()??);
    let real = (1..=12).contains(&month) && (1..=month_length(year, month)).contains(&day);
    real.then(|| days_from(year, month, day))?.try_into().ok()
}

/// Parses a time such as `10`, `10:30` or `10:30:00.5` into nanoseconds.
fn time(text: &str) -> Option<i128> {
    let mut parts = text.splitn(3, ':');
    let hours: u8 = parts.next()?.parse().ok()?;
    let minutes: u8 = parts.next().map_or(Some(0), |part| part.parse().ok())?;
    let nanos = parts.next().map_or(Some(0), |part| scaled(part, 9))?;
    if minutes >= 60 || !(0..60 * SECOND).contains(&nanos) {
        return None;
    }
    let total = (i128::from(hours) * 60 + i128::from(minutes)) * 60 * SECOND + nanos;
    (total <= DAY).then_some(total)
}

fn timestamp(text: &str) -> Option<i128> {
    if let Some(sign) = infinity(text) {
        return Some(i128::from(sign) * i128::MAX);
    }
    let (day, clock) = text.split_once(['T', ' ']).unwrap_or((text, "00"));
    let clock = clock.strip_suffix('Z').unwrap_or(clock);
    let (clock, offset) = match (clock.split_once('+'), clock.split_once('-')) {
        (Some((clock, offset)), _) => (clock, time(offset)?),
        (_, Some((clock, offset))) => (clock, -time(offset)?),
        _ => (clock, 0),
    };
    Some(i128::from(date(day)?) * DAY + time(clock)? - offset)
}
