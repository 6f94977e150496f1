//! Sends blocking HTTP requests. It retries transient faults, stops when the host cancels, and
//! never repeats a write whose outcome is unknown.
//!
//! Errors name a request by its method, host and path alone, so headers, bodies and the
//! signatures of URLs stay out of them. Redirects are not followed. `HTTPS_PROXY` and `NO_PROXY`
//! apply to every address but loopback, link-local ones and Google's metadata service. Do not call
//! it from async code.

mod backoff;
#[doc(hidden)]
pub mod google;
mod request;
mod response;
mod token_cache;
mod transport;

use std::time::Duration;

pub use backoff::{Backoff, Retries};
pub use bytes::Bytes;
pub use request::{Repeat, Request};
pub use reqwest::{Method, StatusCode, Url};
pub use response::Response;
pub use token_cache::TokenCache;
pub use transport::{carries_secrets_safely, safe_address};

use crate::Host;

/// A client. It is cheap to make and to clone: the whole plugin shares one pool of connections.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn state(host: &Host, job: &str, token: &str) -> Result<serde_json::Value> {
///     let http = http::Http::new(host).with_timeout(std::time::Duration::from_secs(30));
///     http.get(job).bearer(token).send()?.success()?.json()
/// }
/// ```
#[derive(Clone)]
pub struct Http {
    host: Host,
    retries: Retries,
    timeout: Duration,
}

impl Http {
    /// A client whose requests end with [`ErrorKind::Cancelled`](crate::ErrorKind) as soon as
    /// `host` cancels, whether or not they have reached the server.
    pub fn new(host: &Host) -> Self {
        Self { host: host.clone(), retries: Retries::default(), timeout: Duration::from_secs(120) }
    }

    /// A copy that ignores the host's cancel, for a commit, a rollback or the cancel request
    /// itself.
    #[must_use]
    pub fn uncancellable(&self) -> Self {
        Self { host: Host::default(), ..self.clone() }
    }

    /// Sets how often and how patiently a request is tried.
    #[must_use]
    pub fn with_retries(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// Sets how long the server may be silent: 120 s by default, and longer for a large upload.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Starts a request. `GET` and `HEAD` are [`Repeat::Safe`], and the rest [`Repeat::Never`].
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> Request {
        Request::new(self.clone(), method, url.as_ref())
    }

    /// Starts a `GET`.
    pub fn get(&self, url: impl AsRef<str>) -> Request {
        self.request(Method::GET, url)
    }

    /// Starts a `POST`.
    pub fn post(&self, url: impl AsRef<str>) -> Request {
        self.request(Method::POST, url)
    }

    /// Starts a `PUT`.
    pub fn put(&self, url: impl AsRef<str>) -> Request {
        self.request(Method::PUT, url)
    }

    /// Starts a series of waits like this client's own, for a retry loop in the adapter.
    pub fn backoff(&self) -> Backoff {
        Backoff::new(&self.host, self.retries)
    }
}

#[cfg(test)]
mod tests;
