//! Splits a statement into words, names and symbols, for an adapter that must know what it does.

use std::ops::Range;

use crate::{SpanKind, Syntax};

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenKind {
    /// A keyword or an unquoted name. It is made of letters, digits, `_`, `$` and any character
    /// outside ASCII, and also of `@` and `#` if the syntax has `[bracketed]` names.
    Word,
    /// A word that begins with a digit. `1.5` is two of these with a symbol between.
    Number,
    /// A name in quotes.
    QuotedName,
    /// A string in quotes. A prefix, such as the `E` of `E'…'`, is a word of its own.
    String,
    /// One character of punctuation, so `<=` is two symbols.
    Symbol,
}

/// One piece of a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token<'a> {
    /// What it is.
    pub kind: TokenKind,
    /// Its text as it was written, with any quotes.
    pub text: &'a str,
    /// Its bytes in the statement.
    pub range: Range<usize>,
    /// How many pairs of parentheses enclose it. A parenthesis is outside its own pair.
    pub depth: usize,
}

impl Token<'_> {
    /// Whether it is this keyword, in any letter case, or this symbol. A quoted word never is.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// Whether it [`is`](Self::is) one of these.
    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// The text of a [`TokenKind::Word`] in ASCII upper case, for matching against keywords.
    pub fn keyword(&self) -> Option<String> {
        (self.kind == TokenKind::Word).then(|| self.text.to_ascii_uppercase())
    }

    /// The name that a word or a quoted name stands for, in the case that it was written in. A
    /// doubled closing quote becomes one, and backslashes are left as they are.
    pub fn name(&self) -> Option<String> {
        if self.kind != TokenKind::QuotedName {
            return (self.kind == TokenKind::Word).then(|| self.text.to_owned());
        }
        let (open, rest) = self.text.split_at_checked(1)?;
        let close = if open == "[" { "]" } else { open };
        Some(rest.strip_suffix(close).unwrap_or(rest).replace(&close.repeat(2), close))
    }
}

/// The tokens of `sql` in order, without its comments and its white space.
///
/// Any text can be split: a quotation that is never closed runs to the end, and a `)` that
/// closes nothing leaves the depth at zero.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let tokens = tokenize(Syntax::default(), "/* delete */ select 'x' FROM (t ORDER BY 1)");
/// assert!(tokens[0].is("SELECT"));
/// assert!(!tokens.iter().any(|token| token.depth == 0 && token.is("ORDER")));
/// ```
pub fn tokenize(syntax: Syntax, sql: &str) -> Vec<Token<'_>> {
    let is_space = |c: char| c.is_whitespace() || c == '\u{feff}';
    let in_word = |c: char| match c {
        '@' | '#' => syntax.bracket_names,
        _ => c.is_ascii_alphanumeric() || c == '_' || c == '$' || !(c.is_ascii() || is_space(c)),
    };
    let (mut tokens, mut depth) = (Vec::new(), 0_usize);
    for span in syntax.spans(sql).into_iter().filter(|span| span.kind != SpanKind::Comment) {
        let mut rest = sql[span.range.clone()].trim_start_matches(is_space);
        while let Some(first) = rest.chars().next() {
            let word = || rest.find(|c| !in_word(c)).unwrap_or(rest.len());
            let (kind, length) = match span.kind {
                SpanKind::Code if first.is_ascii_digit() => (TokenKind::Number, word()),
                SpanKind::Code if in_word(first) => (TokenKind::Word, word()),
                SpanKind::Code => (TokenKind::Symbol, first.len_utf8()),
                SpanKind::Name => (TokenKind::QuotedName, rest.len()),
                _ => (TokenKind::String, rest.len()),
            };
            let (text, start) = (&rest[..length], span.range.end - rest.len());
            depth = depth.saturating_sub((text == ")").into());
            tokens.push(Token { kind, text, range: start..start + length, depth });
            depth += usize::from(text == "(");
            rest = rest[length..].trim_start_matches(is_space);
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_keywords_and_parentheses() {
        let sql = "\u{feff}é$1(/* ( */ ')'\u{a0}\"a\"\")\" 1e3)) -- (\n\"b";
        let tokens = tokenize(Syntax::default(), sql);
        assert!(tokens.iter().all(|token| token.text == &sql[token.range.clone()]));
        let found: Vec<_> = tokens.iter().map(|t| format!("{:?} {}", t.kind, t.depth)).collect();
        let expected =
            "Word 0,Symbol 0,String 1,QuotedName 1,Number 1,Symbol 0,Symbol 0,QuotedName 0";
        assert_eq!(found.join(","), expected);
        assert_eq!(tokens.iter().filter_map(Token::name).collect::<Vec<_>>(), ["é$1", "a\")", "b"]);
    }

    #[test]
    fn a_variable_is_one_word_only_in_a_syntax_with_bracketed_names() {
        let mut syntax = Syntax::default();
        let names =
            |syntax| Vec::from_iter(tokenize(syntax, "@a [b]]]").iter().flat_map(Token::name));
        assert_eq!(names(syntax), ["a", "b"]);
        syntax.bracket_names = true;
        assert_eq!(names(syntax), ["@a", "b]"]);
    }

    #[test]
    fn the_tokens_of_damaged_sql_are_parts_of_it() {
        let sql =
            "SELECT @a, #b, [c]]é], \"d\"\"\", `e`, N'f''', E'\\'', $x$ $x$, 1.5e3 /* g */ -- h";
        alluvia_fuzz::survives(&[sql], |_, text| {
            let mut syntax = Syntax::default();
            (syntax.bracket_names, syntax.backtick_names) = (text.len() % 2 == 0, true);
            (syntax.dollar_quotes, syntax.escape_strings) = (true, true);
            let tokens = tokenize(syntax, text);
            assert!(tokens.iter().all(|token| text.contains(token.text)));
            Vec::from_iter(tokens.iter().filter_map(Token::name)).contains(&"SELECT".to_owned())
        });
    }
}
