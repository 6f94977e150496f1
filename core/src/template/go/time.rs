//! Implements `date` and `dateModify`. Both work in UTC.

use alluvia_abi::{SqlType, TimeUnit, Value};
use jiff::Timestamp;

use super::invalid;
use crate::Result;
use crate::clock::DAY;
use crate::duration::parse_duration;

/// The parts of Go's reference time, longest first, each with its `strftime` code.
const LAYOUT: [(&str, &str); 26] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("Z07:00", "Z"),
    ("Z0700", "Z"),
    ("Z07", "Z"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    ("-07", "+00"),
    ("2006", "%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
];

/// A date or a timestamp, from its text.
pub(super) fn parse(text: &str) -> Option<Value> {
    let zoned = text.get(10..).is_some_and(|time| time.contains(['Z', '+', '-']));
    let timestamp = if zoned { SqlType::TimestampTz } else { SqlType::Timestamp };
    Value::parse(&SqlType::Date, text).or_else(|| Value::parse(&timestamp(TimeUnit::Nano), text))
}

fn instant(value: &Value) -> Result<(Value, Timestamp)> {
    let time = match value {
        Value::Text(text) => parse(text),
        Value::Integer(seconds) => Some(Value::TimestampTz(i128::from(*seconds) * 1_000_000_000)),
        _ => Some(value.clone()),
    };
    time.and_then(|time| Some((time.clone(), Timestamp::from_nanosecond(time.as_instant()?).ok()?)))
        .ok_or_else(|| invalid(format!("{value} is not a date or a timestamp")))
}

pub(super) fn format(layout: &str, value: &Value) -> Result<String> {
    let time = instant(value)?.1;
    let (mut text, mut rest) = (String::new(), layout);
    while let Some(first) = rest.chars().next() {
        let length = if let Some((fraction, length)) = fraction(rest, time) {
            text.push_str(&fraction);
            length
        } else if let Some((part, code)) = LAYOUT.iter().find(|(part, _)| rest.starts_with(part)) {
            text.push_str(&time.strftime(code).to_string());
            part.len()
        } else {
            text.push(first);
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    Ok(text)
}

/// `.000` gives that many digits of the second, and `.999` drops their trailing zeros.
fn fraction(layout: &str, time: Timestamp) -> Option<(String, usize)> {
    let digits = layout.strip_prefix('.')?;
    let digits = &digits[..digits.bytes().take(10).take_while(u8::is_ascii_digit).count()];
    let all = |digit| (1..=9).contains(&digits.len()) && digits.bytes().all(|own| own == digit);
    let mut text = format!(".{:09}", time.as_nanosecond().rem_euclid(1_000_000_000));
    text.truncate(digits.len() + 1);
    if all(b'9') {
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    (all(b'0') || all(b'9')).then_some((text, digits.len() + 1))
}

/// Moves a time by a duration such as `-90m`. A date moved by whole days stays a date.
pub(super) fn modify(change: &str, value: &Value) -> Result<Value> {
    let nanos = parse_duration(change.strip_prefix(['-', '+']).unwrap_or(change))
        .and_then(|duration| i128::try_from(duration.as_nanos()).ok())
        .ok_or_else(|| invalid(format!("{change:?} is not a duration such as -24h")))?;
    let (time, start) = instant(value)?;
    let moved = start.as_nanosecond() + if change.starts_with('-') { -nanos } else { nanos };
    Timestamp::from_nanosecond(moved).map_err(|_| invalid("`dateModify` leaves the calendar"))?;
    Ok(match (time, i32::try_from(moved / DAY)) {
        (Value::Date(_), Ok(days)) if moved % DAY == 0 => Value::Date(days),
        (Value::TimestampTz(_), _) => Value::TimestampTz(moved),
        _ => Value::Timestamp(moved),
    })
}
