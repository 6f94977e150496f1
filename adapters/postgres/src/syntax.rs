//! Postgres's lexical rules, and its limit on the length of a name.

use alluvia_plugin_sdk::{Error, ErrorKind, Result, Syntax, Token, tokenize};

/// The limit in bytes. The server cuts a longer name without failing.
pub(crate) const LONGEST_NAME: usize = 63;

pub(crate) fn syntax() -> Syntax {
    let mut syntax = Syntax::default();
    syntax.escape_strings = true;
    syntax.dollar_quotes = true;
    syntax.nested_comments = true;
    syntax
}

pub(crate) fn tokens(sql: &str) -> Vec<Token<'_>> {
    tokenize(syntax(), sql)
}

/// Refuses SQL with a name that the server would cut.
pub(crate) fn check_names(tokens: &[Token<'_>]) -> Result<()> {
    let long = tokens.iter().filter(|token| token.text.len() > LONGEST_NAME);
    long.filter_map(Token::name).try_for_each(|name| check_name(&name))
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.len() <= LONGEST_NAME {
        return Ok(());
    }
    let message = format!(
        "the name \"{name}\" has {} bytes, and Postgres keeps only {LONGEST_NAME}",
        name.len()
    );
    Err(Error::new(ErrorKind::Config, message).with_hint("use a shorter name or alias"))
}
