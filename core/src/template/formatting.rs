//! Python's `%` and `format`, for both kinds of Jinja. It refuses what `minijinja` would panic on or never finish.

use minijinja::formatting::{FormatStyle, format};
use minijinja::{Error, ErrorKind, Value};

use super::{MAX_OUTPUT, RUNAWAY};

pub(super) fn formatted(
    style: FormatStyle,
    pattern: &str,
    values: &[Value],
) -> Result<Value, Error> {
    check_pattern(matches!(style, FormatStyle::Printf), pattern)?;
    format(style, pattern, values).map(Value::from)
}

pub(super) fn check_pattern(is_printf: bool, pattern: &str) -> Result<(), Error> {
    let refuse = |why: &str| Err(Error::new(ErrorKind::InvalidOperation, why.to_owned()));
    let (escape, start) = if is_printf { ("%%", '%') } else { ("{{", '{') };
    let (pattern, mut size) = (pattern.replace(escape, " "), 0.0);
    for (at, _) in pattern.match_indices(start) {
        let (key, spec) = key_and_spec(is_printf, &pattern[at + 1..]);
        if !key.is_ascii() {
            return refuse(
                "a key in a format must be in ASCII; pass its value by position instead",
            );
        }
        let numbers = spec.split(|c: char| !c.is_ascii_digit());
        size += numbers.filter_map(|digits| digits.parse::<f64>().ok()).sum::<f64>();
    }
    if size > MAX_OUTPUT as f64 { refuse(RUNAWAY) } else { Ok(()) }
}

/// Of the field that `rest` begins with: its keys, and the part that has its width and precision.
fn key_and_spec(is_printf: bool, rest: &str) -> (&str, &str) {
    if is_printf {
        let named = rest.strip_prefix('(').map(|rest| rest.split_once(')').unwrap_or((rest, "")));
        let (key, rest) = named.unwrap_or(("", rest));
        return (key, rest.split(|c: char| c.is_alphabetic() || c == '%').next().unwrap_or(rest));
    }
    let mut is_in_key = false;
    let is_end = |c| {
        is_in_key = c == '[' || (is_in_key && c != ']');
        !is_in_key && "{:}".contains(c)
    };
    let (name, rest) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
    let key = name.split_once('[').map_or("", |(_, key)| key);
    (key, rest.strip_prefix(':').and_then(|spec| spec.split('}').next()).unwrap_or(""))
}
