//! Wraps the HTTP client of `object_store`, to keep what its listings would lose.
//!
//! It parses each key as a path: a folder's marker `a/` becomes a file `a`, and one key with `//`
//! fails the whole listing. So each key is wrapped on its way up, and [`key_of`] unwraps it. Its
//! errors do not give the server's status or code either, so those are kept here.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::path::Path;
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::percent_decode_str;

/// The root element of each kind of listing, and the elements in it that hold keys.
const LISTINGS: [(&str, &[&str]); 2] =
    [("ListBucketResult", &["Key", "Prefix"]), ("EnumerationResults", &["Name"])];

/// A reply that reported a failure.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub code: Option<String>,
    pub message: Option<String>,
    pub region: Option<String>,
}

impl Refusal {
    pub(crate) fn new(status: u16, body: &str) -> Self {
        Self {
            status,
            code: element(body, "Code"),
            message: element(body, "Message"),
            region: None,
        }
    }
}

/// Makes HTTP clients, and records the last refusal that any of them got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transport(Arc<Mutex<Option<Refusal>>>);

impl Transport {
    /// The reply to the last request, if there was one and it was no success.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn forget(&self) {
        self.note(None);
    }

    fn note(&self, refusal: Option<Refusal>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = refusal;
    }
}

/// Retries for a few seconds. After that, the model's own `retry` takes over.
pub(crate) fn retries() -> RetryConfig {
    RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() }
}

/// Plain HTTP is allowed only to an endpoint that asks for it.
pub(crate) fn options(endpoint: Option<&str>) -> ClientOptions {
    ClientOptions::new().with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service { inner, transport: self.clone() }))
    }
}

#[derive(Debug)]
struct Service {
    inner: HttpClient,
    transport: Transport,
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let lists = query.any(|pair| pair == "list-type=2" || pair == "comp=list");
        self.transport.forget();
        let (head, body) = self.inner.execute(request).await?.into_parts();
        // The body is read here, so that `object_store` retries a reply that breaks off.
        let body = body.bytes().await.map_err(|e| HttpError::new(HttpErrorKind::Interrupted, e))?;
        let mut body = String::from_utf8_lossy(&body).into_owned();
        let refusal = |body: &str| {
            let region = head.headers.get("x-amz-bucket-region");
            let region = region.and_then(|value| value.to_str().ok()).map(str::to_owned);
            Some(Refusal { region, ..Refusal::new(head.status.as_u16(), body) })
        };
        if !head.status.is_success() {
            self.transport.note(refusal(&body));
        } else if lists {
            // A reply that is not a listing must fail, or it would be read as an empty one.
            body = wrap_keys(&body).ok_or_else(|| {
                self.transport.note(refusal(&body));
                HttpError::new(HttpErrorKind::Decode, std::io::Error::other("it is no listing"))
            })?;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// The listing with each key as one path segment between two colons, if it is a listing.
fn wrap_keys(xml: &str) -> Option<String> {
    let (_, names) = LISTINGS.iter().find(|(root, _)| xml.contains(&format!("</{root}>")))?;
    let wrap = |xml: String, name: &&str| {
        let (open, close) = (format!("<{name}>"), format!("</{name}>"));
        let mut pieces = xml.split(&open);
        let mut wrapped = pieces.next()?.to_owned();
        for piece in pieces {
            let (key, rest) = piece.split_once(&close)?;
            let key = key.replace('%', "%25").replace('/', "%2F");
            wrapped.extend([&open, ":", &key, ":", &close, rest]);
        }
        Some(wrapped)
    };
    names.iter().try_fold(xml.to_owned(), wrap)
}

/// The key of a listed object.
pub(crate) fn key_of(location: &Path) -> String {
    let text = location.as_ref();
    match text.strip_prefix(':').and_then(|text| text.strip_suffix(':')) {
        Some(key) => percent_decode_str(key).decode_utf8_lossy().into_owned(),
        None => text.to_owned(),
    }
}

/// The first line of an element's text.
fn element(xml: &str, name: &str) -> Option<String> {
    let (text, _) = xml.split_once(&format!("<{name}>"))?.1.split_once('<')?;
    Some(text.trim().lines().next()?.to_owned())
}
