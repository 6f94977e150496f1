//! Tells from a statement's keywords whether it only reads.

use alluvia_plugin_sdk::{Syntax, Token, tokenize};

pub(crate) fn syntax() -> Syntax {
    let mut syntax = Syntax::default();
    (syntax.backslash_escapes, syntax.dollar_quotes, syntax.slash_comments) = (true, true, true);
    syntax
}

pub(crate) fn only_reads(sql: &str) -> bool {
    // The operator `->>` chains another statement to this one.
    let is_pipe = |token: &Token| sql[token.range.start..].starts_with("->>");
    tokenize(syntax(), sql).split(is_pipe).all(|statement| {
        let words: Vec<_> = statement.iter().filter_map(Token::keyword).take(4).collect();
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["WITH", .., "AS", "PROCEDURE"] | ["WITH", "AS", "PROCEDURE", _] => false,
            ["SELECT" | "WITH" | "SHOW" | "DESC" | "DESCRIBE" | "EXPLAIN" | "LIST" | "LS", ..] => {
                true
            }
            ["ALTER", "SESSION", ..] | ["USE" | "SET" | "UNSET", ..] => true,
            _ => false,
        }
    })
}
