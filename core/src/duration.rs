//! Parses durations.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

/// Durations are limited to a century, so that adding one to a time never overflows.
const LONGEST: u128 = 100 * 366 * 86_400 * SECOND;

/// Reads seconds (`90`), units (`90m`, `1h30m`, `7 days`) or ISO 8601 (`PT1H30M`). Months and years
/// have no fixed length, and are refused.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let nanos = match text.to_ascii_lowercase().strip_prefix('p') {
        Some(iso) => {
            let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
            if date.contains(['h', 'm', 's']) || time.contains(['w', 'd']) || iso.ends_with('t') {
                return None;
            }
            sum(&format!("{date}{time}"))?
        }
        // A capital M means months in many tools, so we do not take it for minutes.
        None if text.ends_with('M') => return None,
        None => scaled(text, SECOND).or_else(|| sum(&text.to_ascii_lowercase()))?,
    };
    u64::try_from(nanos).ok().filter(|_| nanos <= LONGEST).map(Duration::from_nanos)
}

fn sum(mut text: &str) -> Option<u128> {
    let mut total = 0_u128;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        let (unit, rest) =
            rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" => 1_000,
            "ms" => 1_000_000,
            "s" | "sec" | "second" | "seconds" => SECOND,
            "m" | "min" | "minute" | "minutes" => 60 * SECOND,
            "h" | "hour" | "hours" => 3_600 * SECOND,
            "d" | "day" | "days" => 86_400 * SECOND,
            "w" | "week" | "weeks" => 7 * 86_400 * SECOND,
            _ => return None,
        };
        total = total.checked_add(scaled(number.trim(), unit)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

fn scaled(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = Some(format!("{whole}{fraction}")).filter(|digits| !digits.starts_with('+'))?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    Some(digits.parse::<u128>().ok()?.checked_mul(unit)? / divisor)
}
