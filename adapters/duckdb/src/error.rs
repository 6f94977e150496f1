//! Turns DuckDB's errors into the SDK's. Each of DuckDB's messages starts with its class.

use alluvia_plugin_sdk::{Error, ErrorKind, SpanKind};

use crate::dialect::syntax;
use crate::storage_version;

pub(crate) fn from_driver(error: duckdb::Error) -> Error {
    match error {
        duckdb::Error::NulError(_) => {
            Error::new(ErrorKind::Sql, "DuckDB takes no NUL character in SQL or in a name")
                .with_hint("in a string, write it as chr(0)")
        }
        error => classify(&error.to_string()),
    }
}

pub(crate) fn internal(error: impl ToString) -> Error {
    Error::new(ErrorKind::Internal, error.to_string())
}

pub(crate) fn classify(message: &str) -> Error {
    let (class, cause) = message.split_once(" Error: ").unwrap_or(("", message));
    // Only the first line is searched, because the rest quotes the user's SQL.
    let cause = cause.lines().next().unwrap_or_default().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.contains(phrase));
    let error = |kind| Error::new(kind, message.trim_end());
    match class {
        "INTERRUPT" => error(ErrorKind::Cancelled),
        "TransactionContext" if says(&["conflict", "duplicate key", "another transaction"]) => {
            error(ErrorKind::Conflict)
        }
        _ if says(&["conflicting lock is held", "file is already open in"]) => busy(message),
        _ if says(&["could not set lock on file"]) && says(&["temporarily unavailable"]) => {
            busy(message)
        }
        "HTTP" if says(&["http 429", "http 5"]) => error(ErrorKind::Retryable),
        "Out of Memory" => error(ErrorKind::Sql)
            .with_hint("raise the connector's `memory_limit_gb`, or lower its `cpu`"),
        _ if says(&["not supported in storage versions"]) => {
            error(ErrorKind::Sql).with_hint(storage_version::RAISE_HINT)
        }
        "INTERNAL" | "FATAL" => error(ErrorKind::Internal),
        _ => error(ErrorKind::Sql),
    }
}

/// The error for a locked file. It names the file and its holder, but drops DuckDB's advice about
/// its own shell.
fn busy(message: &str) -> Error {
    let message = message.split_once(" Error: ").map_or(message, |(_, cause)| cause);
    let end = [". However,", ". See also"].iter().filter_map(|tail| message.find(tail)).min();
    Error::new(ErrorKind::Busy, &message[..end.unwrap_or(message.len())])
        .with_hint("close the program that has the database open")
}

/// The error for a statement that came from a connector's key. Its strings are hidden, because
/// they may be secrets.
pub(crate) fn in_key(key: &str, sql: &str, error: &Error) -> Error {
    if matches!(error.kind, ErrorKind::Busy | ErrorKind::Cancelled) {
        return error.clone();
    }
    let mut message = error.message.split("\nLINE ").next().unwrap_or_default().trim().to_owned();
    for span in syntax().spans(sql) {
        let text = sql[span.range].trim_matches(['\'', '$']);
        let is_string = !matches!(span.kind, SpanKind::Code | SpanKind::Comment | SpanKind::Name);
        if is_string && text.len() > 2 {
            message = message.replace(text, "***").replace(&text.replace("''", "'"), "***");
        }
    }
    Error::new(ErrorKind::Config, format!("{key} failed: {message}"))
}
