//! Recognises a credential by the text around it, when no connector or variable has declared it.

use std::ops::Range;
use std::sync::LazyLock;

use alluvia_abi::{SpanKind, Syntax};
use regex_lite::Regex;

use crate::project::passwords::{captured, compiled};

/// The endings of the names of credentials.
const NAMES: &str = "password|passwd|passphrase|pwd|secret|token|credentials?|connection_string|\
                     key_id|(?:api|access|secret|account|private|encryption|master)_?key";
/// How many bytes before a string are searched. That is enough for a name and one more word.
const LEAD: usize = 100;

/// Matches a password in any text, but not a LIKE pattern such as `%token=%`.
static IN_ADDRESS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled([
        r"://[^:/@\s']*:([^\s'/]+)@",
        r"(?i)(?:password|pwd)=''((?:[^'\\]|\\.)+)''",
        r#"(?i)(?:password|pwd)=([^\s'";]{4,})"#,
        &format!(r#"(?i)(?:{NAMES}|\bsig|signature)=(\w[^\s'"&;]{{3,}})"#),
        r"\bBearer ([\w.~+/=-]{12,})",
    ])
});

/// Matches the code before a string that gives a credential, as in `SECRET '…'` or `token => '…'`.
static GIVES: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r#"(?i)(?:(?:{NAMES})(?:["'`]?\s*(?:=>|:=|=|:)|\s+to)?|identified\s+by)\s*$"#))
});

/// Matches the code before a string that a column is compared with, as in `WHERE token = '…'`.
static COMPARES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)\b(?:where|and|or|not|on|when|having|select|if|iff)[\s(]+[\w."'`]+(?:\s*(?:->>?|:)\s*[\w.$"']+)*\s*=\s*$"#;
    regex(pattern)
});

static IN_SECRET: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\bcreate\s[a-z\s]*\bsecret\b[^(]*\("));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The places of the passwords in the addresses that a text mentions.
pub(super) fn in_addresses(text: &str) -> Vec<Range<usize>> {
    // Most texts are short strings of a query, which need no search.
    if text.contains(['=', '@']) || text.contains("Bearer") {
        let mut found = captured(&IN_ADDRESS, text);
        // Hints show where a password goes with this word.
        found.retain(|range| &text[range.clone()] != "PASSWORD");
        found
    } else {
        Vec::new()
    }
}

/// The places of the credentials that SQL has in its strings and comments.
pub(super) fn secrets_in(sql: &str) -> Vec<Range<usize>> {
    let mut syntax = Syntax::default();
    (syntax.dollar_quotes, syntax.escape_strings) = (true, true);
    let (mut found, mut gave) = (Vec::new(), false);
    for span in syntax.spans(sql) {
        let (text, start) = (&sql[span.range.clone()], span.range.start);
        let shifted = |range: Range<usize>| start + range.start..start + range.end;
        let lead = &sql[sql.floor_char_boundary(start.saturating_sub(LEAD))..start];
        let is_string = !matches!(span.kind, SpanKind::Code | SpanKind::Comment | SpanKind::Name);
        let is_secret = is_string && (gave || gives_credential(lead));
        // A string may go on in the next, with or without an operator between them.
        gave = is_secret || (gave && matches!(text.trim(), "" | "||"));
        match span.kind {
            SpanKind::Code => continue,
            // DuckDB takes a quoted name for a string among the options of a secret.
            SpanKind::Name if is_option_of_a_secret(&sql[..start], lead) => {
                found.push(start + 1..start + text.trim_end_matches('"').len().max(1));
            }
            SpanKind::Comment | SpanKind::Name => {}
            _ if is_secret => found.extend(inside_quotes(text).map(shifted)),
            // The body of a `DO` block or of a function is SQL too.
            SpanKind::RawString => {
                let body = inside_quotes(text).unwrap_or_default();
                let inner = secrets_in_body(&text[body.clone()]).into_iter();
                found.extend(inner.map(|it| shifted(body.start + it.start..body.start + it.end)));
            }
            _ => {}
        }
        found.extend(in_addresses(text).into_iter().map(shifted));
    }
    found
}

/// Dollar quotes are not followed any deeper, so no input can exhaust the stack.
fn secrets_in_body(body: &str) -> Vec<Range<usize>> {
    secrets_in(&body.replace('$', "_"))
}

fn gives_credential(lead: &str) -> bool {
    let lead =
        lead.strip_suffix(['E', 'e']).filter(|rest| rest.ends_with([' ', '='])).unwrap_or(lead);
    let may_give = lead.trim_end().ends_with(|c: char| c.is_alphabetic() || "=>:".contains(c));
    may_give && GIVES.is_match(lead) && !COMPARES.is_match(lead)
}

fn is_option_of_a_secret(before: &str, lead: &str) -> bool {
    gives_credential(lead) && IN_SECRET.is_match(before.rsplit(';').next().unwrap_or_default())
}

/// The text of a string, which may lack its closing quote.
fn inside_quotes(string: &str) -> Option<Range<usize>> {
    let start = match string.strip_prefix('$') {
        Some(rest) => rest.find('$')? + 2,
        None => string.find('\'')? + 1,
    };
    let closing = if string.starts_with('$') { &string[..start] } else { "'" };
    let inside = string[start..].strip_suffix(closing).unwrap_or(&string[start..]);
    (!inside.is_empty()).then(|| start..start + inside.len())
}
