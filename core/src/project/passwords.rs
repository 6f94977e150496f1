//! Finds the passwords inside a connector's values, such as a DSN.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

/// A password in a value that is known to be secret.
static INNER: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled([
        r"^(?:[\w+]+://)?[^:/@\s]*:(\S+)@",
        r"(?i)(?:password|pwd|token|secret|key)\s*=\s*'((?:[^'\\]|\\.)*)'",
        r"(?i)(?:password|pwd|token|secret|key|sig)\s*=\s*([^\s'&;]+)",
    ])
});

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"://|^[^:/@\s]*:\S+@[\w.-]+/|^\w+\s*=\s*[^=\s].*[\s;]\w+\s*=";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether a value is a URL or a list of `key=value`, of which only a part is a password.
pub(crate) fn is_address(value: &str) -> bool {
    ADDRESS.is_match(value)
}

/// Returns the byte ranges of the passwords inside a connector's value.
pub(crate) fn passwords_in(value: &str) -> Vec<Range<usize>> {
    captured(&INNER, value)
}

pub(crate) fn captured(patterns: &[Regex], text: &str) -> Vec<Range<usize>> {
    let captures = patterns.iter().flat_map(|pattern| pattern.captures_iter(text));
    captures.filter_map(|found| Some(found.get(1)?.range())).collect()
}

pub(crate) fn compiled<const N: usize>(patterns: [&str; N]) -> Vec<Regex> {
    patterns.into_iter().map(|pattern| Regex::new(pattern).expect("the pattern is valid")).collect()
}
