//! Tells from a statement's keywords how it must be run.

use alluvia_plugin_sdk::{Syntax, Token, TokenKind, tokenize};

pub(crate) fn syntax() -> Syntax {
    let mut syntax = Syntax::default();
    syntax.backslash_escapes = true;
    syntax.raw_strings = true;
    syntax.double_quoted_strings = true;
    syntax.triple_quotes = true;
    syntax.backtick_names = true;
    syntax.hash_comments = true;
    syntax
}

/// The first few keywords and unquoted names, in upper case.
fn first_words(sql: &str) -> Vec<String> {
    tokenize(syntax(), sql).iter().filter_map(Token::keyword).take(4).collect()
}

/// Whether this is one statement that only reads, so that sending it twice does no harm.
pub(crate) fn only_reads(sql: &str) -> bool {
    let begins = |word: &String| matches!(word.as_str(), "SELECT" | "WITH" | "FROM");
    syntax().statements(sql).len() == 1 && first_words(sql).first().is_some_and(begins)
}

/// Whether later statements may depend on this one in a way that only a session keeps.
pub(crate) fn needs_session(sql: &str) -> bool {
    matches!(
        Vec::from_iter(first_words(sql).iter().map(String::as_str))[..],
        ["BEGIN" | "DECLARE" | "SET", ..]
            | ["CREATE", "TEMP" | "TEMPORARY", ..]
            | ["CREATE", "OR", "REPLACE", "TEMP" | "TEMPORARY"]
    )
}

/// Whether the order of a query's rows matters.
pub(crate) fn is_ordered(sql: &str) -> bool {
    let mut words = tokenize(syntax(), sql);
    words.retain(|token| token.kind == TokenKind::Word);
    let outermost = words.iter().map(|word| word.depth).min();
    words.iter().any(|word| word.is("ORDER") && Some(word.depth) == outermost)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_query_may_be_sent_twice() {
        for sql in ["# note\n(select 1)", "WITH a AS (SELECT ';') SELECT * FROM a;", "FROM t"] {
            assert!(only_reads(sql), "{sql}");
        }
        for sql in ["SELECT 1; DELETE t WHERE TRUE", "/* select */ CALL p()", "selector", ""] {
            assert!(!only_reads(sql), "{sql}");
        }
    }

    #[test]
    fn only_the_outermost_order_matters() {
        assert!(is_ordered("SELECT f(a) FROM (SELECT 1 AS a) order\nby a"));
        assert!(is_ordered("((SELECT a FROM t ORDER BY a))"));
        assert!(!is_ordered("SELECT RANK() OVER (ORDER BY a), 'order', `order` FROM t"));
    }
}
