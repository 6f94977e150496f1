//! Parses numbers from text without losing a digit.

use std::str::FromStr;

use alluvia_abi::SqlType;

use crate::project::Spelling;

/// No double has a greater exponent. The limit also bounds how many digits one value can expand to.
const LARGEST_EXPONENT: i32 = 400;

pub(crate) fn is_number(ty: &SqlType) -> bool {
    ty.is_exact_number() || matches!(ty, SqlType::Float32 | SqlType::Float64)
}

/// Normalizes a number to plain digits, with no exponent and no leading or trailing zeros.
pub(crate) fn plain(text: &str, spelling: &Spelling) -> Option<String> {
    let point = spelling.decimal_separator.unwrap_or('.');
    read(text, point, spelling.thousands).or_else(|| {
        // A point that cannot be a thousands separator is taken as a decimal point, whatever the file's settings.
        let is_usual = point != '.' && spelling.thousands != Some('.') && !is_ambiguous(text);
        read(text, '.', None).filter(|_| is_usual)
    })
}

/// The fast path for most numbers: it parses plain digits, if they are so few that a double holds them all.
pub(super) fn usual<T: FromStr>(text: &str, spelling: &Spelling) -> Option<T> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_usual = spelling.decimal_separator.is_none_or(|point| point == '.')
        && digits.len() <= 15
        && matches!(digits, [b'1'..=b'9', ..] | [b'0', b'.', ..])
        && digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    if is_usual { text.parse().ok() } else { None }
}

/// Whether the text looks like `1.234`, whose point marks decimals in some countries and thousands in others.
pub(crate) fn is_ambiguous(text: &str) -> bool {
    let Some((whole, fraction)) = signed(text).1.split_once('.') else { return false };
    let has_shape = matches!((whole.len(), fraction.len()), (1..=3, 3)) && !whole.starts_with('0');
    has_shape && is_digits(whole) && is_digits(fraction)
}

/// Whether a leading zero or plus sign suggests a code, such as a postcode or a phone number.
pub(crate) fn is_code(text: &str) -> bool {
    text.starts_with('+') || matches!(signed(text).1.as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn signed(text: &str) -> (bool, &str) {
    match text.strip_prefix(['-', '−']) {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn read(text: &str, point: char, thousands: Option<char>) -> Option<String> {
    let (negative, text) = signed(text);
    let (text, exponent) = match text.split_once(['e', 'E']) {
        Some((text, exponent)) => (text, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let mut digits = without_thousands(whole, thousands)?;
    let at = i32::try_from(digits.len()).ok()?.checked_add(exponent)?;
    digits.push_str(fraction);
    let in_range = (-LARGEST_EXPONENT..=LARGEST_EXPONENT).contains(&exponent);
    if digits.is_empty() || !is_digits(&digits) || !in_range {
        return None;
    }
    let at = usize::try_from(at).unwrap_or_else(|_| {
        digits.insert_str(0, &"0".repeat(at.unsigned_abs() as usize));
        0
    });
    digits.push_str(&"0".repeat(at.saturating_sub(digits.len())));
    let (whole, fraction) = digits.split_at(at);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if negative && whole.len() + fraction.len() > 0 { "-" } else { "" };
    let whole = if whole.is_empty() { "0" } else { whole };
    Some([sign, whole, if fraction.is_empty() { "" } else { "." }, fraction].concat())
}

/// Removes thousands separators. They must separate groups of three digits, so that `1,5` is never fifteen.
fn without_thousands(whole: &str, thousands: Option<char>) -> Option<String> {
    let parts = |c: char| Some(c) == thousands || (thousands == Some(' ') && c.is_whitespace());
    let Some((first, rest)) = whole.split_once(parts) else { return Some(whole.to_owned()) };
    let in_threes = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(parts).all(|group| group.len() == 3);
    in_threes.then(|| whole.replace(parts, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_digits() {
        let spelt = |text, decimal_separator, thousands| {
            plain(text, &Spelling { decimal_separator, thousands, ..Spelling::default() })
        };
        let usual = [
            ("-007.50", "-7.5"),
            ("1.2345E+3", "1234.5"),
            ("5e-3", "0.005"),
            ("-.0", "0"),
            ("1e2", "100"),
        ];
        for (text, digits) in usual {
            assert_eq!(spelt(text, None, None).as_deref(), Some(digits));
        }
        for text in
            ["", "-", ".", "1,5", "1e", "1e999", "1e-2147483648", "0x1f", "1_0", "１", "--1"]
        {
            assert_eq!(spelt(text, None, None), None, "{text}");
        }
        assert_eq!(spelt("1.234,5", Some(','), Some('.')).as_deref(), Some("1234.5"));
        assert_eq!(spelt("1\u{a0}234,5", Some(','), Some(' ')).as_deref(), Some("1234.5"));
        assert_eq!(spelt("1,5", None, Some(',')), None);
        assert_eq!(spelt("7.25", Some(','), None).as_deref(), Some("7.25"));
        assert_eq!(spelt("1.234", Some(','), None), None);
    }
}
