//! Builds a request, and decides after each failure whether it may be sent again.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;

use super::transport::{self, Failure};
use super::{Bytes, Http, Method, Response, Url};
use crate::{Error, ErrorKind, Result};

/// What happens if the server gets a request twice.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn submit(http: &http::Http, url: &str, id: &str) -> Result<http::Response> {
///     http.post(url).query("requestId", id).repeat(http::Repeat::Deduplicated).send()
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repeat {
    /// A second request does no harm. When the attempts run out, the error is `Retryable`.
    Safe,
    /// It is a write that the server recognizes by an id and applies once. When the attempts run
    /// out, the error is `OutcomeUnknown` if any of them may have arrived.
    Deduplicated,
    /// It would be applied twice. It is sent again only if it surely was not applied (no
    /// connection, or status 429); otherwise the error is `OutcomeUnknown`.
    Never,
}

type Relabel = Box<dyn Fn(&mut Url, u32) + Send>;
type Refusal = Box<dyn Fn(&Response) -> bool + Send>;

/// A request that has yet to be sent. A fault in building it is reported by [`send`](Self::send).
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn submit(http: &http::Http, url: &str, sql: &str) -> Result<http::Response> {
///     let request = http.post(url).query("async", "true").header("Accept", "application/json");
///     request.json(&serde_json::json!({"sql": sql})).send()
/// }
/// ```
#[must_use]
pub struct Request {
    http: Http,
    method: Method,
    url: Result<Url>,
    headers: HeaderMap,
    body: Option<Bytes>,
    repeat: Repeat,
    relabel: Option<Relabel>,
    refusal: Option<Refusal>,
}

impl Request {
    pub(super) fn new(http: Http, method: Method, url: &str) -> Self {
        let url = Url::parse(url).map_err(|error| invalid(format!("a URL is not valid: {error}")));
        let reads = method == Method::GET || method == Method::HEAD;
        let repeat = if reads { Repeat::Safe } else { Repeat::Never };
        let headers = HeaderMap::new();
        Self { http, method, url, headers, body: None, repeat, relabel: None, refusal: None }
    }

    /// Adds a parameter to the URL's query.
    pub fn query(mut self, name: &str, value: impl AsRef<str>) -> Self {
        if let Ok(url) = &mut self.url {
            url.query_pairs_mut().append_pair(name, value.as_ref());
        }
        self
    }

    /// Sets a header.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        match (HeaderName::try_from(name), HeaderValue::try_from(value.as_ref())) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                self.headers.insert(name, value);
            }
            _ => self.url = Err(invalid(format!("the header {name} holds an invalid character"))),
        }
        self
    }

    /// Sets `Authorization: Bearer`.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &impl Serialize) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.header("content-type", "application/json").body(body),
            Err(error) => {
                Self { url: Err(Error::new(ErrorKind::Internal, error.to_string())), ..self }
            }
        }
    }

    /// Sets a form as the body.
    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.header("content-type", "application/x-www-form-urlencoded").body(body)
    }

    /// Says whether the request may be sent twice.
    pub fn repeat(self, repeat: Repeat) -> Self {
        Self { repeat, ..self }
    }

    /// Changes the original URL for each further attempt, given how many have failed.
    pub fn on_retry(self, relabel: impl Fn(&mut Url, u32) + Send + 'static) -> Self {
        Self { relabel: Some(Box::new(relabel)), ..self }
    }

    /// Names further replies that, like status 429, mean "not applied; try again".
    pub fn retry_if(self, refusal: impl Fn(&Response) -> bool + Send + 'static) -> Self {
        Self { refusal: Some(Box::new(refusal)), ..self }
    }

    /// Sends it and reads the whole reply.
    ///
    /// A broken connection, a body cut short, silence, and the statuses 408, 429, 500, 502, 503
    /// and 504 are retried as [`Repeat`] allows, and are errors in the end. Any other status is a
    /// reply: see [`Response::success`].
    pub fn send(self) -> Result<Response> {
        let url = self.url.clone()?;
        let label = label(&self.method, &url);
        let mut backoff = self.http.backoff();
        let mut in_doubt = false;
        loop {
            let attempt = self.attempt(url.clone(), backoff.failures());
            let failure = match transport::exchange(&self.http, attempt, &label)? {
                Ok(response) => match self.failure_in(&response) {
                    Some(failure) => failure,
                    None => return Ok(response),
                },
                Err(failure) => failure,
            };
            in_doubt |= failure.may_have_applied && self.repeat != Repeat::Safe;
            if (in_doubt && self.repeat == Repeat::Never) || !backoff.wait(failure.retry_after)? {
                let kind = if in_doubt { ErrorKind::OutcomeUnknown } else { ErrorKind::Retryable };
                return Err(Error::new(kind, format!("{label}: {}", failure.reason)));
            }
        }
    }

    fn attempt(&self, mut url: Url, failures: u32) -> reqwest::Request {
        if let Some(relabel) = self.relabel.as_ref().filter(|_| failures > 0) {
            relabel(&mut url, failures);
        }
        let mut request = reqwest::Request::new(self.method.clone(), url);
        *request.headers_mut() = self.headers.clone();
        // Some servers refuse a POST or PUT that does not state its length, even of nothing.
        if self.method == Method::POST || self.method == Method::PUT {
            let length = self.body.as_ref().map_or(0, Bytes::len);
            request.headers_mut().insert("content-length", length.into());
        }
        *request.body_mut() = self.body.clone().map(Into::into);
        request
    }

    fn failure_in(&self, response: &Response) -> Option<Failure> {
        let status = response.status();
        let refused = status == 429 || self.refusal.as_ref().is_some_and(|test| test(response));
        let failed = matches!(status.as_u16(), 408 | 500 | 502..=504);
        (refused || failed).then(|| Failure {
            reason: format!("the server answered {status}"),
            may_have_applied: !refused,
            retry_after: response.retry_after(),
        })
    }
}

fn label(method: &Method, url: &Url) -> String {
    format!("{method} {}{}", url.origin().ascii_serialization(), url.path())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Config, message)
}
