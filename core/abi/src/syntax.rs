//! Just enough of a dialect's lexical rules to tell code from strings and comments.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How a dialect quotes and comments. The default is standard SQL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Syntax {
    /// A backslash escapes the next character in every string.
    pub backslash_escapes: bool,
    /// `E'…'` is a string in which a backslash escapes.
    pub escape_strings: bool,
    /// `r'…'` is a string in which nothing escapes.
    pub raw_strings: bool,
    /// `"…"` is a string, not a name.
    pub double_quoted_strings: bool,
    /// Three quotes open a string that three quotes close.
    pub triple_quotes: bool,
    /// `$$…$$` and `$tag$…$tag$` are strings.
    pub dollar_quotes: bool,
    /// `` `…` `` is a name.
    pub backtick_names: bool,
    /// `[…]` is a name.
    pub bracket_names: bool,
    /// `#` starts a comment.
    pub hash_comments: bool,
    /// `//` starts a comment.
    pub slash_comments: bool,
    /// Block comments nest.
    pub nested_comments: bool,
}

/// What a stretch of SQL is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// Anything outside quotes and comments.
    Code,
    /// A comment.
    Comment,
    /// A quoted name.
    Name,
    /// A string in which the quote is escaped by doubling it.
    String,
    /// A string in which a backslash escapes.
    BackslashString,
    /// A string in which nothing can be escaped.
    RawString,
}

/// A stretch of SQL, with its quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// What it is.
    pub kind: SpanKind,
    /// Its bytes.
    pub range: Range<usize>,
}

impl Syntax {
    /// Splits `sql` into spans that cover all of it. A quote or a comment that is never closed runs to the end.
    pub fn spans(&self, sql: &str) -> Vec<Span> {
        let mut spans = Vec::new();
        let (mut code_start, mut at) = (0, 0);
        while at < sql.len() {
            let Some((kind, end)) = self.token_at(sql.as_bytes(), at) else {
                at += 1;
                continue;
            };
            if code_start < at {
                spans.push(Span { kind: SpanKind::Code, range: code_start..at });
            }
            spans.push(Span { kind, range: at..end });
            (code_start, at) = (end, end);
        }
        if code_start < sql.len() {
            spans.push(Span { kind: SpanKind::Code, range: code_start..sql.len() });
        }
        spans
    }

    /// Splits a script into statements, each without its `;` and without trailing comments and whitespace. Comments
    /// before a statement stay, so that the line numbers in errors remain correct.
    pub fn statements<'a>(&self, sql: &'a str) -> Vec<&'a str> {
        let mut statements = Vec::new();
        let (mut start, mut end) = (0, None);
        for span in self.spans(sql) {
            match span.kind {
                SpanKind::Comment => {}
                SpanKind::Code => {
                    for (offset, c) in sql[span.range.clone()].char_indices() {
                        let at = span.range.start + offset;
                        if c == ';' {
                            statements.extend(end.take().map(|end| &sql[start..end]));
                            start = at + 1;
                        } else if !c.is_whitespace() {
                            end = Some(at + c.len_utf8());
                        }
                    }
                }
                _ => end = Some(span.range.end),
            }
        }
        statements.extend(end.map(|end| &sql[start..end]));
        statements
    }

    fn token_at(&self, sql: &[u8], at: usize) -> Option<(SpanKind, usize)> {
        let rest = &sql[at..];
        let line_comment = rest.starts_with(b"--")
            || (self.hash_comments && rest[0] == b'#')
            || (self.slash_comments && rest.starts_with(b"//"));
        if line_comment {
            let length = rest.iter().position(|b| matches!(b, b'\n' | b'\r'));
            return Some((SpanKind::Comment, at + length.unwrap_or(rest.len())));
        }
        let name = |close: &[u8], backslash| {
            Some((SpanKind::Name, close_of(sql, at + 1, close, backslash, true)))
        };
        match rest[0] {
            b'/' if rest.starts_with(b"/*") => Some((SpanKind::Comment, self.comment_end(sql, at))),
            b'\'' => Some(self.string_at(sql, at)),
            b'"' if self.double_quoted_strings => Some(self.string_at(sql, at)),
            b'"' => name(b"\"", false),
            b'`' if self.backtick_names => name(b"`", self.triple_quotes),
            b'[' if self.bracket_names => name(b"]", false),
            b'$' if self.dollar_quotes && (at == 0 || !is_word(sql[at - 1])) => {
                let tag = rest[1..].iter().take_while(|b| is_word(**b) && **b != b'$').count();
                let opens = rest.get(tag + 1) == Some(&b'$') && !rest[1].is_ascii_digit();
                let end = || close_of(sql, at + tag + 2, &rest[..tag + 2], false, false);
                opens.then(|| (SpanKind::RawString, end()))
            }
            _ => None,
        }
    }

    fn string_at(&self, sql: &[u8], at: usize) -> (SpanKind, usize) {
        let word = sql[..at].iter().rev().take(3).take_while(|b| is_word(**b)).count();
        let prefix = sql[at - word..at].to_ascii_lowercase();
        let kind = if self.raw_strings && matches!(&prefix[..], b"r" | b"rb" | b"br") {
            SpanKind::RawString
        } else if self.backslash_escapes || (self.escape_strings && prefix == b"e") {
            SpanKind::BackslashString
        } else {
            SpanKind::String
        };
        let triple = self.triple_quotes && sql[at..].starts_with(&[sql[at]; 3]);
        let quote = &sql[at..at + if triple { 3 } else { 1 }];
        let backslash = kind == SpanKind::BackslashString;
        let doubles = !self.triple_quotes && kind != SpanKind::RawString;
        (kind, close_of(sql, at + quote.len(), quote, backslash, doubles))
    }

    fn comment_end(&self, sql: &[u8], start: usize) -> usize {
        let (mut depth, mut at) = (1, start + 2);
        while at < sql.len() && depth > 0 {
            if sql[at..].starts_with(b"*/") {
                (depth, at) = (depth - 1, at + 2);
            } else if self.nested_comments && sql[at..].starts_with(b"/*") {
                (depth, at) = (depth + 1, at + 2);
            } else {
                at += 1;
            }
        }
        at
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// The offset just past the `close` that ends a quotation whose contents start at `at`.
fn close_of(sql: &[u8], mut at: usize, close: &[u8], backslash: bool, doubles: bool) -> usize {
    while at < sql.len() {
        if backslash && sql[at] == b'\\' {
            at += 2;
        } else if !sql[at..].starts_with(close) {
            at += 1;
        } else if doubles && sql[at + close.len()..].starts_with(close) {
            at += 2 * close.len();
        } else {
            return at + close.len();
        }
    }
    sql.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn postgres() -> Syntax {
        Syntax {
            escape_strings: true,
            dollar_quotes: true,
            nested_comments: true,
            ..Syntax::default()
        }
    }

    #[test]
    fn semicolons_inside_quotes_and_comments_do_not_split() {
        let sql = "select ';''', \"a;\", E'\\';', $x$;$$;$x$ /* ; /* ; */ ; */ -- ;\n, 1; select 2";
        let statements = postgres().statements(sql);
        assert_eq!(statements.len(), 2);
        assert_eq!(statements[1], " select 2");
    }

    #[test]
    fn a_statement_loses_its_final_semicolon_and_comments() {
        assert_eq!(postgres().statements("-- a\nselect 'é' -- b\n; ; -- c"), ["-- a\nselect 'é'"]);
        assert!(postgres().statements("/* only */ ;").is_empty());
    }

    #[test]
    fn a_backslash_escapes_only_where_the_dialect_says() {
        let sql = r"select 'a\'; select 'b'";
        assert_eq!(postgres().statements(sql).len(), 2);
        let backslashes = Syntax { backslash_escapes: true, ..Syntax::default() };
        assert_eq!(backslashes.statements(sql).len(), 1);
    }

    #[test]
    fn spans_cover_text_that_is_never_closed() {
        for sql in ["'é", "\"é", "/*é", "$a$é", "$", "E'\\", "E'\\é", "a$1$"] {
            let spans = postgres().spans(sql);
            let joined: String = spans.iter().map(|span| &sql[span.range.clone()]).collect();
            assert_eq!(joined, sql);
        }
    }
}
