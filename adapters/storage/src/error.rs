//! Converts a failed request to an error that the host can act on.

use std::error::Error as Cause;

use alluvia_plugin_sdk::{Error, ErrorKind};
use object_store::client::HttpError;

use crate::transport::Refusal;

pub(crate) fn explain(error: &object_store::Error, refusal: Option<Refusal>) -> Error {
    refusal.map_or_else(|| unanswered(error), refused)
}

/// A refusal's body is never shown whole, since it may quote the signed request.
pub(crate) fn refused(Refusal { status, code, message, .. }: Refusal) -> Error {
    let (kind, hint) = match status {
        401 | 403 => (
            ErrorKind::Auth,
            "check that the connector's keys may list this bucket; with no keys it is anonymous, \
             unless it has `credentials: ambient`",
        ),
        404 => (ErrorKind::Config, "check the bucket's name, and the connector's `endpoint`"),
        408 | 429 | 500.. => (ErrorKind::Retryable, "run again"),
        _ => (ErrorKind::Config, "check the connector's keys, above all `endpoint` and `region`"),
    };
    let silent = if status < 300 { "the reply is no list of files" } else { "no reason was given" };
    let message = message.unwrap_or_else(|| silent.to_owned());
    let error = Error::new(kind, format!("HTTP {status}: {message}")).with_hint(hint);
    code.into_iter().fold(error, Error::with_code)
}

fn unanswered(error: &object_store::Error) -> Error {
    let causes = || std::iter::successors(Some(error as &dyn Cause), |&cause| cause.source());
    match causes().last().filter(|_| causes().any(|cause| cause.is::<HttpError>())) {
        Some(cause) => {
            Error::new(ErrorKind::Retryable, format!("the server gave no reply: {cause}"))
                .with_hint("check the network, and the connector's `endpoint`")
        }
        None => misconfigured(error),
    }
}

pub(crate) fn misconfigured(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Config, error.to_string())
}
