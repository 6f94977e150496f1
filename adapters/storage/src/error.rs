//! Converts a failed request to an error that the host can act on.

use std::error::Error as Cause;

use alluvia_plugin_sdk::{Error, ErrorKind};
use object_store::client::HttpError;

use crate::transport::Refusal;

/// A refusal's body is never shown whole, since it may quote the signed request.
pub(crate) fn explain(error: &object_store::Error, refusal: Option<Refusal>) -> Error {
    let Some(Refusal { status, code, message, .. }) = refusal else { return unanswered(error) };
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
    let message = message.unwrap_or_else(|| "the reply is no list of files".to_owned());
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
