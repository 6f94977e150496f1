//! Parses dates and times from text.

use alluvia_abi::{SqlType, TimeUnit, Value};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// The formats, besides ISO 8601, that mean the same day in every country.
const UNAMBIGUOUS: [&str; 7] = [
    "%Y/%m/%d",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];

/// Parses a date or a timestamp. The result has a time zone if the text has one.
pub(super) fn datetime(text: &str, format: Option<&str>) -> Option<Value> {
    // We refuse leap seconds, which `jiff` would silently turn into the second before.
    if text.contains(":59:60") {
        return None;
    }
    match format.map(|format| (format, formatted(text, format))) {
        // A format that starts with the year may swap day and month, so we must not fall back to ISO 8601.
        Some((format, read))
            if read.is_some() || format.starts_with("%Y-") || format.starts_with("%Y/") =>
        {
            read
        }
        _ => iso(text).or_else(|| UNAMBIGUOUS.iter().find_map(|format| formatted(text, format))),
    }
}

pub(super) fn time_of_day(text: &str, format: Option<&str>) -> Option<Value> {
    let Some(format) = format else {
        return Value::parse(&SqlType::Time(TimeUnit::Nano), text).filter(|_| text.contains(':'));
    };
    let time = strtime::parse(format, text).ok()?.to_time().ok()?;
    Some(Value::Time(time.duration_since(Time::midnight()).as_nanos().try_into().ok()?))
}

fn iso(text: &str) -> Option<Value> {
    if !matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]) || text.contains('[') {
        return None;
    }
    let (text, zone) =
        text.strip_suffix(" UTC").map_or((text, None), |rest| (rest, Some(Offset::UTC)));
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(timestamp(clock, pieces.to_numeric_offset().or(zone)))
}

pub(super) fn formatted(text: &str, format: &str) -> Option<Value> {
    let read = strtime::parse(format, text).ok()?;
    if let Some(instant) = read.timestamp() {
        return Some(Value::TimestampTz(instant.as_nanosecond()));
    }
    if read.iana_time_zone().is_some() {
        return Some(Value::TimestampTz(
            read.to_zoned_datetime().ok()?.timestamp().as_nanosecond(),
        ));
    }
    // `%Y` would take the 24 of 1.2.24 for a year of the first century.
    let year = read.year()?;
    let is_short = year < 1000 && !text.contains(&format!("{year:04}"));
    (!is_short).then_some(timestamp(read.to_datetime().ok()?, read.offset()))
}

fn timestamp(clock: DateTime, offset: Option<Offset>) -> Value {
    let nanos = clock.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_nanos();
    match offset {
        Some(offset) => Value::TimestampTz(nanos - i128::from(offset.seconds()) * 1_000_000_000),
        None => Value::Timestamp(nanos),
    }
}
