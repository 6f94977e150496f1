//! Collects a project's secrets, and hides them in every text that leaves the core.

mod known;
mod patterns;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard};

use alluvia_abi::Value;
use known::Known;
use regex_lite::Regex;

use crate::project::passwords::compiled;
use crate::{Error, Row};

const LONGEST_WORD: usize = 12;

/// Matches whatever might be a password in SQL, even a value that a column is compared with.
static SUSPECT: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled([
        r"(://[^:/@\s]*:)[^\s']+(@)",
        r"(?i)((?:password|pwd|token|secret|(?:api|access|secret|account)_?key)[\s=:>]+')(?:[^']|'')+(')",
        r"(?i)((?:password|pwd|token|secret|sig|(?:api|access|secret|account)_?key)=)[^\s'&;]+()",
    ])
});

/// Matches where a warehouse's error quotes a string of the statement, or a part of one.
static QUOTED: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled([r#"(near "')(?s:.*?)("(?:\n|$| \(line))"#, r"(?m)^(LINE \d+: ).*(?:'|\.\.\.).*()"])
});

/// Clones share what they know.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Known>>);

impl Secrets {
    /// Adds a value, and any password inside it, in each spelling that it may come back in.
    pub(crate) fn add(&self, value: &str) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).add(value);
    }

    pub(super) fn add_json(&self, value: &serde_json::Value) {
        match value {
            serde_json::Value::String(text) => self.add(text),
            serde_json::Value::Null => {}
            other => self.add(&other.to_string()),
        }
    }

    /// Adds the secrets that are written into SQL or its template. A plain word is left out, since
    /// it would be hidden wherever else it is used.
    pub(crate) fn add_written(&self, sql: &str) {
        let values = patterns::secrets_in(sql).into_iter().map(|range| &sql[range]);
        let is_word = |value: &str| value.len() <= LONGEST_WORD && known::is_ordinary(value);
        let values = values.filter(|value| !value.contains("{{") && !is_word(value));
        values.for_each(|value| self.add(&value.replace("''", "'")));
    }

    /// Hides the known secrets in a message or a value.
    pub(crate) fn hide_known(&self, text: &str) -> String {
        starred(text, self.known().find(text))
    }

    /// Hides the known secrets in SQL, and what it plainly gives as a credential.
    pub(crate) fn hide(&self, sql: &str) -> String {
        starred(sql, [self.known().find(sql), patterns::secrets_in(sql)].concat())
    }

    /// As [`hide`](Self::hide), and also hides whatever looks like a password.
    pub(crate) fn mask(&self, sql: &str) -> String {
        between(&SUSPECT, self.hide(sql))
    }

    pub(crate) fn hide_in(&self, error: Error) -> Error {
        // A warehouse may quote any fragment of a statement, so the secrets in that statement are
        // searched for more strictly than the others.
        let (sql, mut sent) = (error.statement().unwrap_or_default(), Known::default());
        let written = patterns::secrets_in(sql);
        written.iter().for_each(|range| sent.add(&sql[range.clone()].replace("''", "'")));
        self.known().plain_in(sql).for_each(|secret| sent.add(secret));
        let shown = self.hide(sql);
        let hide = |text: &str| {
            let (fragments, passwords) =
                (sent.find_fragments(text, &shown), patterns::in_addresses(text));
            let known = self.known();
            let blamed = if shown.is_empty() { known.find_blamed(text) } else { Vec::new() };
            starred(text, [known.find(text), blamed, fragments, passwords].concat())
        };
        error.map_text(hide, &shown)
    }

    /// Hides secrets in an error that a ledger holds. An earlier version may have stored it, with
    /// part of a secret that has been changed since, so no string that it quotes is shown.
    pub(crate) fn hide_in_stored(&self, error: &str) -> String {
        // The ledger truncates a long error. With the ellipsis, a secret that was cut is found too.
        let marked = format!("{error}…");
        let known = self.known();
        let found = [known.find(&marked), known.find_blamed(error), patterns::in_addresses(error)];
        between(&QUOTED, starred(error, found.concat()))
    }

    pub(crate) fn hide_in_value(&self, value: &mut Value) {
        if let Value::Text(text) = value {
            *text = self.hide_known(text);
        }
    }

    pub(crate) fn hide_in_row(&self, row: &mut Row) {
        row.0.iter_mut().for_each(|(_, value)| self.hide_in_value(value));
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Hides what lies between the two groups of each pattern.
fn between(patterns: &[Regex], text: String) -> String {
    patterns.iter().fold(text, |text, pattern| pattern.replace_all(&text, "$1***$2").into_owned())
}

/// Replaces the ranges by `***`. Ranges that overlap or touch are replaced together.
fn starred(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut shown, mut hidden_to) = (String::new(), None);
    for range in ranges {
        let start = text.floor_char_boundary(range.start);
        if hidden_to.is_none_or(|end| end < start) {
            shown.extend([&text[hidden_to.unwrap_or(0)..start], "***"]);
        }
        hidden_to = hidden_to.max(Some(text.ceil_char_boundary(range.end)));
    }
    shown + &text[hidden_to.unwrap_or(0)..]
}
