//! Makes one attempt at a request. It is async inside, since a blocked socket cannot be cancelled.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use ::tokio::time::timeout;
use reqwest::Client;

use super::{Http, Response, Url};
use crate::{Error, ErrorKind, Result, runtime};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// An upload that is slower than this, in bytes a second, counts as stalled.
const SLOWEST_UPLOAD: u64 = 32 << 10;

/// An attempt that may succeed if it is made again.
pub(super) struct Failure {
    pub(super) reason: String,
    pub(super) may_have_applied: bool,
    pub(super) retry_after: Option<Duration>,
}

/// Whether secrets may be sent to `url`: it has TLS, or it names this machine.
///
/// ```
/// # use alluvia_plugin_sdk::http::carries_secrets_safely;
/// let is_safe = |url: &str| carries_secrets_safely(&url.parse().unwrap());
/// assert!(is_safe("https://example.com") && is_safe("http://127.0.0.1:9000"));
/// assert!(!is_safe("http://example.com") && !is_safe("ftp://localhost"));
/// ```
pub fn carries_secrets_safely(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Reads an address that [carries secrets safely](carries_secrets_safely). A bare host means HTTPS.
#[doc(hidden)]
pub fn safe_address(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    Url::parse(&format!("{scheme}{text}")).ok().filter(carries_secrets_safely)
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|it| it.is_loopback())
}

/// Whether no proxy could reach the address. A cloud's metadata service is link-local, and refuses a proxy's requests.
fn is_direct(url: &Url) -> bool {
    let is_link_local = match address(url) {
        Some(IpAddr::V4(address)) => address.is_link_local(),
        Some(IpAddr::V6(address)) => address.is_unicast_link_local(),
        // Google's service is known by a name that only the machine itself can resolve.
        None => url.host_str() == Some("metadata.google.internal"),
    };
    is_link_local || is_loopback(url)
}

/// Makes the attempt. The outer error is one that another attempt would not fix.
pub(super) fn exchange(
    http: &Http,
    request: reqwest::Request,
    label: &str,
) -> Result<Result<Response, Failure>> {
    let client = client(is_direct(request.url()))?;
    match runtime::block_on(&http.host, fetch(client, request, http.timeout, label))? {
        Ok(Ok(response)) => Ok(Ok(response)),
        Ok(Err(error)) => failure(error, label).map(Err),
        Err(_) => {
            let reason = format!("the server was silent for {:?}", http.timeout);
            Ok(Err(Failure { reason, may_have_applied: true, retry_after: None }))
        }
    }
}

async fn fetch(
    client: &Client,
    request: reqwest::Request,
    silence: Duration,
    label: &str,
) -> Result<reqwest::Result<Response>, ::tokio::time::error::Elapsed> {
    let length = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
    let upload = Duration::from_secs(length as u64 / SLOWEST_UPLOAD);
    let mut reply = match timeout(silence.saturating_add(upload), client.execute(request)).await? {
        Ok(reply) => reply,
        Err(error) => return Ok(Err(error)),
    };
    let mut body = Vec::new();
    loop {
        match timeout(silence, reply.chunk()).await? {
            Ok(Some(bytes)) => body.extend_from_slice(&bytes),
            Ok(None) => break,
            Err(error) => return Ok(Err(error)),
        }
    }
    let (status, headers) = (reply.status(), std::mem::take(reply.headers_mut()));
    Ok(Ok(Response { label: label.to_owned(), status, headers, body: body.into() }))
}

fn failure(error: reqwest::Error, label: &str) -> Result<Failure> {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let cause = std::iter::successors(Some(first), |error| error.source()).last();
    let reason = cause.unwrap_or(first).to_string();
    if error.is_builder() || reason.contains("invalid peer certificate") {
        return Err(Error::new(ErrorKind::Config, format!("{label}: {reason}")).with_hint(
            "check the address; a private certificate authority can be named in SSL_CERT_FILE",
        ));
    }
    Ok(Failure { reason, may_have_applied: !error.is_connect(), retry_after: None })
}

fn client(direct: bool) -> Result<&'static Client> {
    static CLIENTS: [OnceLock<Result<Client>>; 2] = [const { OnceLock::new() }; 2];
    let build = || {
        let builder = Client::builder()
            .use_rustls_tls()
            .user_agent(concat!("Alluvia/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(Duration::from_secs(15))
            .tcp_keepalive(Duration::from_secs(30));
        let builder = if direct { builder.no_proxy() } else { builder };
        builder.build().map_err(|why| {
            Error::new(ErrorKind::Internal, format!("cannot start an HTTP client: {why}"))
        })
    };
    CLIENTS[usize::from(direct)].get_or_init(build).as_ref().map_err(Clone::clone)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This only reads the URLs. Nothing is resolved or sent.
    #[test]
    fn only_loopback_and_link_local_hosts_bypass_a_proxy() {
        let url = |host: &str| Url::parse(&format!("http://{host}/path")).unwrap();
        for host in ["localhost", "127.0.0.1:9000", "[::1]"] {
            assert!(is_direct(&url(host)), "{host}");
        }
        for host in ["169.254.0.1", "169.254.255.1:8080", "[fe80::1]", "Metadata.Google.Internal"] {
            assert!(is_direct(&url(host)) && !carries_secrets_safely(&url(host)), "{host}");
        }
        for host in [
            "169.255.0.1",
            "10.0.0.1",
            "[2001:db8::1]",
            "169.254.0.1.example.com",
            "169.254.0.1@example.com",
            "metadata.google.internal.example.com",
        ] {
            assert!(!is_direct(&url(host)), "{host}");
        }
    }
}
