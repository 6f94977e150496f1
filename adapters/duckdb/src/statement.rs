//! Tells from a statement's words what kind it is, which the `duckdb` crate does not report.

use alluvia_plugin_sdk::{Token, tokenize};

use crate::dialect::syntax;

const WRITES: [&str; 6] = ["INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY"];

/// Whether the statement begins with this keyword.
pub(crate) fn begins_with(sql: &str, keyword: &str) -> bool {
    tokenize(syntax(), sql).first().is_some_and(|first| first.is(keyword))
}

/// Whether the statement only reads, so that it can stand as a subquery.
pub(crate) fn is_query(sql: &str) -> bool {
    let tokens = tokenize(syntax(), sql);
    let reads = ["(", "SELECT", "FROM", "VALUES", "TABLE", "WITH", "PIVOT", "UNPIVOT"];
    tokens.first().is_some_and(|first| first.is_any(&reads)) && !writes(&tokens)
}

/// Whether the statement chooses its own columns, whatever they are called.
pub(crate) fn selects_columns(sql: &str) -> bool {
    let returns = || tokenize(syntax(), sql).iter().any(|token| token.is("RETURNING"));
    is_query(sql) || begins_with(sql, "CALL") || returns()
}

/// Whether this is a single statement whose result may be a count of changed rows.
pub(crate) fn counts_rows(sql: &str) -> bool {
    let tokens = tokenize(syntax(), sql);
    let has = |word| tokens.iter().any(|token| token.depth == 0 && token.is(word));
    let creates_as = tokens.first().is_some_and(|first| first.is("CREATE")) && has("AS");
    (writes(&tokens) || creates_as) && !has("RETURNING") && syntax().statements(sql).len() == 1
}

/// Whether a script may change a database. It leaves out what is temporary, secrets, and the new tables, schemas and views
/// that the catalog shows anyway.
pub(crate) fn may_write(sql: &str) -> bool {
    const OTHERS: [&str; 8] =
        ["ALTER", "DROP", "IMPORT", "CALL", "EXECUTE", "COMMENT", "COMMIT", "END"];
    syntax().statements(sql).into_iter().any(|sql| {
        let tokens = tokenize(syntax(), sql);
        let words: Vec<_> = tokens.iter().map_while(Token::keyword).take(5).collect();
        match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
            ["CREATE", "TABLE" | "SCHEMA" | "VIEW", ..] => false,
            ["CREATE", "OR", "REPLACE", kind, ..] | ["CREATE", kind, ..] => {
                !["TEMP", "TEMPORARY", "SECRET", "PERSISTENT", "VIEW"].contains(kind)
            }
            [first, ..] if OTHERS.contains(first) => true,
            _ => writes(&tokens),
        }
    })
}

fn writes(tokens: &[Token<'_>]) -> bool {
    match tokens.first() {
        Some(first) if first.is("WITH") => {
            tokens.windows(2).any(|pair| pair[0].is_any(&["(", ")"]) && pair[1].is_any(&WRITES))
        }
        first => first.is_some_and(|first| first.is_any(&WRITES)),
    }
}
