//! Turns the driver's errors into errors that the host can act on.
//!
//! The driver keeps the kinds of its own errors private, so some are known here by their text.

use std::error::Error as _;
use std::io::ErrorKind::{InvalidData, InvalidInput};

use alluvia_plugin_sdk::ErrorKind::{Auth, Config, Retryable};
use alluvia_plugin_sdk::{Error, ErrorKind};
use tokio_postgres::error::{DbError, ErrorPosition, SqlState};

use crate::stream::NOT_POSTGRES;

type Failure = tokio_postgres::Error;

const GARBLED: [&str; 2] = ["error parsing response from server", "unexpected message from server"];
const NO_TLS: &str = "turn `ssl` on in the server, or set `sslmode: prefer`";
const BAD_CERTIFICATE: &str = "set `sslrootcert` to the authority that signed the server's \
    certificate; under verify-full, `host` must be a name in that certificate";
const NO_PASSWORD: &str = "add `password` to the connector, or to its `dsn`";
const UNBOUND: &str = "channel binding needs TLS and a SCRAM password";
const OTHER_METHOD: &str = "let this role log in by password or by certificate";

pub(crate) fn lost(cause: &str) -> Error {
    Error::new(Retryable, format!("the connection to the server was lost: {cause}"))
}

/// A connection that ended, with the failure that ended it if there was one.
pub(crate) fn lost_by(failure: Option<&Failure>) -> Error {
    let cause = failure.filter(|failure| !failure.is_closed()).map(cause);
    lost(cause.as_deref().filter(|cause| !is_early_end(cause)).unwrap_or("it was closed"))
}

pub(crate) fn of_login(failure: &Failure, password_hint: Option<&str>) -> Error {
    let (text, cause) = (failure.to_string(), cause(failure));
    let io = failure.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let is_tls = text == "error performing TLS handshake";
    let (kind, message, hint) = match text.as_str() {
        _ if is_tls && io.is_none() => (Config, "the server does not offer TLS".into(), NO_TLS),
        _ if is_tls && io.is_some_and(|io| [InvalidData, InvalidInput].contains(&io.kind())) => {
            (Config, format!("TLS failed: {cause}"), BAD_CERTIFICATE)
        }
        "invalid configuration" => {
            (Auth, "the server asks for a password".into(), password_hint.unwrap_or(NO_PASSWORD))
        }
        "authentication error" if cause.contains("channel binding") => {
            (Auth, "`channel_binding` is required, but this login cannot have it".into(), UNBOUND)
        }
        "authentication error" => (Auth, format!("the login failed: {cause}"), OTHER_METHOD),
        _ => return of_statement(failure, ""),
    };
    Error::new(kind, message).with_hint(hint)
}

pub(crate) fn of_statement(failure: &Failure, sql: &str) -> Error {
    if let Some(report) = failure.as_db_error() {
        return of_server(report, sql);
    }
    let cause = cause(failure);
    match failure.to_string().as_str() {
        _ if is_unsendable(failure) => {
            Error::new(ErrorKind::Sql, "the statement holds a NUL character, or is over 2 GB")
        }
        text if GARBLED.contains(&text) || cause == NOT_POSTGRES => {
            let message = "the server's reply does not follow the Postgres protocol";
            Error::new(Config, format!("{message}: {cause}"))
                .with_hint("check the connector's `host` and `port`")
        }
        _ if is_undecodable(failure) => Error::new(
            ErrorKind::Data,
            format!("the catalog has a text that is not UTF-8: {cause}"),
        )
        .with_hint("look at the table's comments and defaults, and at the views that read it"),
        _ => lost_by(Some(failure)),
    }
}

/// Whether the connection is of no further use after this failure.
pub(crate) fn ends_session(failure: &Failure) -> bool {
    match failure.as_db_error() {
        Some(report) => matches!(&*severity(report), "FATAL" | "PANIC") || is_from_pooler(report),
        None => !is_unsendable(failure) && !is_undecodable(failure),
    }
}

/// The severity in English, which older servers give only in their own language.
pub(crate) fn severity(report: &DbError) -> String {
    report.parsed_severity().map_or_else(|| report.severity().to_owned(), |it| it.to_string())
}

fn cause(failure: &Failure) -> String {
    failure.source().map_or_else(|| failure.to_string(), ToString::to_string)
}

fn is_unsendable(failure: &Failure) -> bool {
    failure.to_string() == "error encoding message to server"
}

fn is_undecodable(failure: &Failure) -> bool {
    failure.to_string().starts_with("error deserializing")
}

fn is_early_end(cause: &str) -> bool {
    ["bytes remaining", "early eof", "close_notify"].iter().any(|words| cause.contains(words))
}

/// PgBouncer gives all its errors one code. Unlike Postgres, it names no source file in them.
fn is_from_pooler(report: &DbError) -> bool {
    *report.code() == SqlState::PROTOCOL_VIOLATION && report.file().is_none()
}

/// The server's error, with the line of `sql` that it points at.
fn of_server(report: &DbError, sql: &str) -> Error {
    let mut message = report.message().to_owned();
    if let Some(ErrorPosition::Original(position)) = report.position()
        && sql.contains('\n')
    {
        let line = 1 + sql.chars().take(*position as usize).filter(|c| *c == '\n').count();
        message += &format!(" (line {line})");
    }
    for detail in [report.detail(), report.where_()].into_iter().flatten() {
        message += &format!("\n{detail}");
    }
    let code = report.code().code();
    let (kind, hint) = match report.routine() {
        _ if is_from_pooler(report) => of_pooler(&message),
        // A table's columns changed between the description of a query and its start.
        Some("RevalidateCachedQuery") => (Retryable, None),
        _ => (kind(code, report.constraint()), report.hint()),
    };
    let mut error = Error::new(kind, message).with_code(code);
    error.hint = hint.map(str::to_owned);
    error
}

fn of_pooler(message: &str) -> (ErrorKind, Option<&'static str>) {
    let says = |words| message.contains(words);
    match () {
        () if says("authentication failed") || says("no such user") => (Auth, None),
        () if says("no such database") => (Config, None),
        () if says("unsupported startup parameter") => {
            (Config, Some("remove `options`, or use the server's direct address"))
        }
        () if says("query_wait_timeout") => {
            (Retryable, Some("enlarge the pool, or run fewer models at once"))
        }
        () => (Retryable, None),
    }
}

pub(crate) fn kind(sqlstate: &str, constraint: Option<&str>) -> ErrorKind {
    match sqlstate {
        // Postgres cuts the name of each table's array type to fit, so two transactions that make
        // tables with long, similar names may pick the same one. A later try picks another.
        _ if constraint == Some("pg_type_typname_nsp_index") => ErrorKind::Conflict,
        // A serialization failure or a deadlock.
        "40001" | "40P01" => ErrorKind::Conflict,
        // No connection to spare, a lock not granted in time, a shutdown, or an idle session ended.
        "53300" | "55P03" | "57P01" | "57P02" | "57P03" | "57P05" | "25P03" => Retryable,
        // No such database.
        "3D000" => Config,
        code if code.starts_with("08") && code != "08P01" => Retryable,
        code if code.starts_with("28") => Auth,
        _ => ErrorKind::Sql,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_race_for_a_types_name_is_a_conflict_and_a_users_repeated_key_is_not() {
        assert_eq!(kind("23505", Some("pg_type_typname_nsp_index")), ErrorKind::Conflict);
        assert_eq!(kind("23505", Some("orders_pkey")), ErrorKind::Sql);
    }
}
