//! The time of day, and names that are new each time.

use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const DAY: i128 = 86_400 * SECOND;

/// Nanoseconds since 1970, to the microsecond, which every warehouse can keep.
pub(crate) fn now() -> i128 {
    instant(SystemTime::now())
}

/// As [`now`], of another time.
pub(crate) fn instant(time: SystemTime) -> i128 {
    let micros = time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros());
    micros.cast_signed() * 1000
}

/// The second of an instant, by which batches are due. With the `failpoints` feature, a test may put another in its place.
pub(crate) fn second(instant: i128) -> i64 {
    let second = i64::try_from(instant / SECOND).unwrap_or(0);
    fail::fail_point!("now", |time: Option<String>| {
        time.and_then(|time| time.parse::<jiff::Timestamp>().ok())
            .map_or(second, |time| time.as_second())
    });
    second
}

/// Twelve random hexadecimal digits.
pub(crate) fn token() -> String {
    format!("{:012x}", RandomState::new().hash_one((now(), std::process::id())) >> 16)
}
