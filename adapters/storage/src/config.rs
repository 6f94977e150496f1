//! Reads and checks the keys that all three drivers have.

use alluvia_plugin_sdk::serde_json::Value as Json;
use alluvia_plugin_sdk::storage::KeyPair;
use alluvia_plugin_sdk::{ConfigKey, Driver, Error, ErrorKind, Keys, Result};
use url::Url;

pub(crate) fn driver(name: &str, schemes: &[&str], mut keys: Vec<ConfigKey>) -> Driver {
    keys.extend([
        ConfigKey::new("endpoint", "the service's URL, for a private link or another provider"),
        ConfigKey::new("credentials", "`ambient`, to use those of this machine"),
        ConfigKey::new("path_prefixes", "the URIs that queries use this connector for"),
    ]);
    Driver::new(name, keys, schemes)
}

/// Whether credentials may be looked for on this machine. `given` is whether the keys hold some.
pub(crate) fn is_ambient(keys: &Keys, given: bool) -> Result<bool> {
    match keys.text("credentials")?.map(|text| text.trim().eq_ignore_ascii_case("ambient")) {
        None => Ok(false),
        Some(false) => Err(Keys::invalid("credentials", "`ambient`, or left out")),
        Some(true) if given => Err(Keys::invalid("credentials", "left out when keys are given")),
        Some(true) => Ok(true),
    }
}

/// A key whose value goes into a header or a URL.
pub(crate) fn word(keys: &Keys, name: &str) -> Result<Option<String>> {
    match keys.text(name)?.map(|text| text.trim().to_owned()) {
        Some(text) if !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(Keys::invalid(name, "ASCII text with no spaces"))
        }
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}

pub(crate) fn key_pair(keys: &Keys, id: &str, secret: &str) -> Result<Option<KeyPair>> {
    match (word(keys, id)?, keys.text(secret)?) {
        (Some(id), Some(secret)) => Ok(Some(KeyPair { id, secret: secret.trim().to_owned() })),
        (None, None) => Ok(None),
        _ => Err(Error::new(ErrorKind::Config, format!("`{id}` and `{secret}` go together"))
            .with_hint("give both, or neither for a public bucket")),
    }
}

pub(crate) fn endpoint(keys: &Keys) -> Result<Option<String>> {
    keys.text("endpoint")?.map(|text| service_url("endpoint", &text)).transpose()
}

/// A URL with no closing slash. A bare host means HTTPS.
pub(crate) fn service_url(key: &str, text: &str) -> Result<String> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
            && !url.as_str().contains([';', '"', '`', '{', '}', '|', '^'])
    });
    let url =
        url.ok_or_else(|| Keys::invalid(key, "an HTTP or HTTPS URL with no login or query"))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// The `path_prefixes`, or else every URI of the driver.
pub(crate) fn prefixes(keys: &Keys, schemes: &[String]) -> Result<Vec<String>> {
    let all: Vec<_> = schemes.iter().map(|scheme| format!("{scheme}://")).collect();
    let given: Vec<_> = match keys.raw("path_prefixes") {
        None => return Ok(all),
        Some(Json::Array(list)) => list.iter().map(Json::as_str).collect(),
        Some(Json::String(list)) => list.split(',').map(Some).collect(),
        Some(_) => vec![None],
    };
    let read = |prefix: Option<&str>| {
        let prefix = prefix?.trim();
        all.iter().any(|start| prefix.starts_with(start)).then(|| prefix.to_owned())
    };
    let expected = format!("a list of URIs that begin with {}", all.join(" or "));
    let read: Option<_> = given.into_iter().map(read).collect();
    read.ok_or_else(|| Keys::invalid("path_prefixes", &expected))
}
