//! Holds a reply that has been read to its end.

use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;

use super::{Bytes, StatusCode};
use crate::{Error, ErrorKind, Result};

/// A reply whose body has arrived in full.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn version(reply: http::Response) -> Result<Option<String>> {
///     if reply.status() == http::StatusCode::NOT_FOUND {
///         return Ok(None);
///     }
///     Ok(reply.success()?.header("ETag").map(str::to_owned))
/// }
/// ```
pub struct Response {
    pub(super) label: String,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Response {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// A header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Its body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Fails unless the status is 2xx: with `Auth` for 401 and 403, else with `Sql`. The error
    /// leaves out the body, which may echo credentials; read a vendor's own errors first.
    pub fn success(self) -> Result<Self> {
        let kind = match self.status.as_u16() {
            200..=299 => return Ok(self),
            401 | 403 => ErrorKind::Auth,
            _ => ErrorKind::Sql,
        };
        Err(Error::new(kind, format!("{}: the server answered {}", self.label, self.status)))
    }

    /// Its body as JSON. The error, of kind `Internal`, says where and quotes nothing.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let (label, line, column) = (&self.label, error.line(), error.column());
            let fault =
                format!("the reply is not the expected JSON (line {line}, column {column})");
            Error::new(ErrorKind::Internal, format!("{label}: {fault}"))
        })
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        text.parse().ok().map(Duration::from_secs).or_else(until)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.status)
    }
}
