//! Handles the ways in which the text of a `VARIANT` differs from JSON.

use std::borrow::Cow;
use std::ops::Range;

/// Snowflake prints a missing element as `undefined`, and some floats as bare words.
pub(crate) fn as_json(text: &str) -> Cow<'_, str> {
    let (mut mended, mut copied) = (String::new(), 0);
    for word in bare_words(text) {
        let json = match &text[word.clone()] {
            "undefined" => "null",
            "NaN" => "\"NaN\"",
            "Infinity" | "inf" => "\"Infinity\"",
            "-Infinity" | "-inf" => "\"-Infinity\"",
            _ => continue,
        };
        mended.extend([&text[copied..word.start], json]);
        copied = word.end;
    }
    if copied == 0 { text.into() } else { (mended + &text[copied..]).into() }
}

/// A number that a `VARIANT` would round. It keeps 38 digits exactly, and other numbers as doubles.
pub(crate) fn inexact_number(json: &str) -> Option<&str> {
    bare_words(json).map(|word| &json[word]).find(|word| {
        let Ok(double) = word.parse::<f64>() else { return false };
        let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
        let length = whole.trim_start_matches(['-', '0']).len() + fraction.len();
        let fixed = !word.contains(['e', 'E']) && length <= 38 && fraction.len() <= 37;
        !fixed && significant(word) != significant(&format!("{double:e}"))
    })
}

fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// The numbers and words outside strings.
fn bare_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    std::iter::from_fn(move || {
        let mut in_string = false;
        while let Some(byte) = bytes.get(at).filter(|byte| in_string || !in_word(byte)) {
            in_string ^= *byte == b'"';
            at += if *byte == b'\\' { 2 } else { 1 };
        }
        let start = at;
        at += bytes.get(at..)?.iter().take_while(|byte| in_word(byte)).count();
        (at > start).then_some(start..at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_json_lacks_are_mended_outside_strings_only() {
        let text = r#"[undefined,"é \" undefined",NaN,-Infinity,1.5e3,null]"#;
        assert_eq!(as_json(text), r#"[null,"é \" undefined","NaN","-Infinity",1.5e3,null]"#);
    }

    #[test]
    fn a_number_is_inexact_if_neither_38_digits_nor_a_double_hold_it() {
        let long = "123456789012345678901234567890123456789";
        let fine = format!(r#"[{}, 1.5e300, -0.0, 0e0, "{long}", true, 1{:040}]"#, &long[..38], 0);
        assert_eq!(inexact_number(&fine), None);
        for number in [long, "1.2345678901234567891e5", "1e999", "1e-999"] {
            assert_eq!(inexact_number(&format!("{{\"a\":{number}}}")), Some(number));
        }
    }
}
