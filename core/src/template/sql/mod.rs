//! Reads hints from SQL of any dialect, such as the tables that it names.
//!
//! They come from tokens, not from a parse tree, because they must also work on syntax that no
//! parser knows, and on the branches of a template laid end to end.

mod aliases;
mod edits;
mod effects;
mod implied_from;
mod lookup;
mod mentions;
mod paths;
mod respell;
mod rows;
mod tables;

use std::ops::Range;

use alluvia_abi::{SpanKind, Syntax};

pub(crate) use self::aliases::Aliases;
pub(crate) use self::edits::{Call, with_calls_replaced, with_tables_renamed};
pub(crate) use self::effects::{reads_clock, written_tables};
pub(crate) use self::implied_from::with_implied_from;
pub(crate) use self::lookup::{Lookup, references, truncated_column};
pub(crate) use self::mentions::{Mention, mentions, with_tables_replaced};
pub(super) use self::paths::path_starts;
pub(crate) use self::respell::Respelling;
pub(crate) use self::rows::{Wanted, limits_result, not_row_by_row};
pub(crate) use self::tables::reads_table;
pub(super) use self::tables::tables;

/// Quoting rules that suit any dialect, since one that lacks a rule has no other use for its signs.
pub(super) fn any_dialect() -> Syntax {
    let mut syntax = Syntax::default();
    syntax.escape_strings = true;
    syntax.dollar_quotes = true;
    syntax.backtick_names = true;
    syntax
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Word,
    QuotedName,
    Constant,
    Symbol,
}

struct Token<'a> {
    kind: Kind,
    text: &'a str,
    range: Range<usize>,
}

/// The tokens of some SQL, without its comments.
struct Tokens<'a>(Vec<Token<'a>>);

impl<'a> Tokens<'a> {
    fn new(sql: &'a str) -> Self {
        let is_word = |c: char| {
            c.is_ascii_alphanumeric() || "_$".contains(c) || !(c.is_ascii() || c.is_whitespace())
        };
        let mut tokens = Self(Vec::new());
        let token = |kind, range: Range<usize>| Token { kind, text: &sql[range.clone()], range };
        for span in any_dialect().spans(sql) {
            match span.kind {
                SpanKind::Comment => {}
                SpanKind::Name => tokens.0.push(token(Kind::QuotedName, span.range)),
                SpanKind::Code => {
                    let mut rest = sql[span.range.clone()].trim_start();
                    while let Some(first) = rest.chars().next() {
                        let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                        let (kind, length) = match word {
                            0 if let Some(length) = tokens.bracketed_name(rest) => {
                                (Kind::QuotedName, length)
                            }
                            0 => (Kind::Symbol, first.len_utf8()),
                            _ if first.is_ascii_digit() => (Kind::Constant, word),
                            _ => (Kind::Word, word),
                        };
                        let start = span.range.end - rest.len();
                        tokens.0.push(token(kind, start..start + length));
                        rest = rest[length..].trim_start();
                    }
                }
                _ => tokens.0.push(token(Kind::Constant, span.range)),
            }
        }
        tokens
    }

    /// The length of the `[name]` that `rest` begins with. Most dialects mean a list or an index
    /// by brackets, so they are a name only where a table stands, or beside a dot.
    fn bracketed_name(&self, rest: &str) -> Option<usize> {
        let mut after = rest.strip_prefix('[')?;
        loop {
            after = &after[after.find(['[', ']'])?..];
            after = after.strip_prefix(']')?;
            let Some(more) = after.strip_prefix(']') else { break };
            after = more;
        }
        let is_name = self.follows(self.0.len(), "from join .") || after.starts_with('.');
        is_name.then_some(rest.len() - after.len())
    }

    /// Whether the token at `at` is one of `words`, which spaces separate.
    fn is(&self, at: usize, words: &str) -> bool {
        let text = self.0.get(at).map_or("", |token| token.text);
        words.split(' ').any(|word| word.eq_ignore_ascii_case(text))
    }

    fn follows(&self, at: usize, words: &str) -> bool {
        at > 0 && self.is(at - 1, words)
    }

    fn kind(&self, at: usize) -> Option<Kind> {
        self.0.get(at).map(|token| token.kind)
    }

    fn is_name(&self, at: usize) -> bool {
        matches!(self.kind(at), Some(Kind::Word | Kind::QuotedName))
    }

    /// The name at `at`, without its quotes and in lower case.
    fn name(&self, at: usize) -> String {
        let text = self.0.get(at).map_or("", |token| token.text);
        text.trim_matches(['"', '`', '[', ']']).replace("\"\"", "\"").to_lowercase()
    }

    /// How many brackets each token is within. A bracket is not within itself.
    fn depths(&self) -> Vec<usize> {
        let mut depth = 0_usize;
        let of = |at| {
            depth = depth.saturating_sub(self.is(at, ") ] }").into());
            let own = depth;
            depth += usize::from(self.is(at, "( [ {"));
            own
        };
        (0..self.0.len()).map(of).collect()
    }

    /// Whether this starts a FROM clause, if it is not within a call such as `extract`.
    fn is_from(&self, at: usize) -> bool {
        let compares = self.follows(at, "distinct") && self.follows(at - 1, "is not");
        self.is(at, "from") && !compares && !self.follows(at, ".")
    }
}
