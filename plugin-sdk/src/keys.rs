//! Reads a connector's keys, with errors that name the key and never its value.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use alluvia_abi::Settings;
use serde_json::Value as Json;

use crate::{Error, ErrorKind, Result};

/// A connector's keys. One that is null or empty counts as absent.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let json = serde_json::json!({"host": "db", "port": "5432", "tls": true, "ca": "ca.pem"});
/// let keys = Keys::from_json(json, "/project");
/// assert_eq!(keys.required("host")?, "db");
/// assert_eq!(keys.text("user")?, None);
/// assert_eq!(keys.number::<u16>("port")?, Some(5432));
/// assert_eq!(keys.flag("tls")?, Some(true));
/// assert_eq!(keys.path("ca")?, Some(keys.base_dir().join("ca.pem")));
/// assert!(keys.into_read_only().read_only());
/// # Ok::<(), Error>(())
/// ```
pub struct Keys(pub(crate) Settings);

impl Keys {
    /// Keys from a JSON object, for an adapter's own tests.
    pub fn from_json(keys: Json, base_dir: impl Into<PathBuf>) -> Self {
        let keys = if let Json::Object(keys) = keys { keys } else { serde_json::Map::new() };
        Self(Settings { keys, base_dir: base_dir.into(), read_only: false })
    }

    /// The same keys for a connector that must never be written, for an adapter's own tests.
    #[must_use]
    pub fn into_read_only(self) -> Self {
        Self(Settings { read_only: true, ..self.0 })
    }

    /// Whether the connector must never be written.
    pub fn read_only(&self) -> bool {
        self.0.read_only
    }

    /// The folder where relative paths start.
    pub fn base_dir(&self) -> &Path {
        &self.0.base_dir
    }

    /// A key as the project gave it, which may be a list or a map.
    pub fn raw(&self, name: &str) -> Option<&Json> {
        self.0.keys.get(name).filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    /// A key as text.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        match self.raw(name) {
            None => Ok(None),
            Some(Json::String(text)) => Ok(Some(text.clone())),
            Some(Json::Array(_) | Json::Object(_)) => Err(Self::invalid(name, "a single value")),
            Some(scalar) => Ok(Some(scalar.to_string())),
        }
    }

    /// A key as text, which must be there.
    pub fn required(&self, name: &str) -> Result<String> {
        self.text(name)?.ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the key `{name}` is missing"))
                .with_hint(format!("add `{name}` to the connector"))
        })
    }

    /// A key as a number.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.trim().parse().map_err(|_| Self::invalid(name, "a number in range"))
        };
        self.text(name)?.map(parse).transpose()
    }

    /// A key as a boolean, in any letter case.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |text: String| match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(Self::invalid(name, "true or false")),
        };
        self.text(name)?.map(parse).transpose()
    }

    /// A key as a path, from [`base_dir`](Self::base_dir) or, after `~/`, the user's home.
    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(name)?.map(|text| match (text.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.base_dir().join(text),
        }))
    }

    /// The error for a key whose value is not what is `expected`.
    pub fn invalid(name: &str, expected: &str) -> Error {
        Error::new(ErrorKind::Config, format!("the key `{name}` must be {expected}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_flags_may_come_as_text_and_errors_hide_the_value() {
        let keys = serde_json::json!({"port": "5432", "tls": "True", "pin": "s3cret", "none": ""});
        let keys = Keys::from_json(keys, "/project");
        assert_eq!(keys.number::<u16>("port").unwrap(), Some(5432));
        assert_eq!(keys.flag("tls").unwrap(), Some(true));
        assert_eq!(keys.text("none").unwrap(), None);
        let message = keys.number::<u16>("pin").unwrap_err().message;
        assert_eq!(message, "the key `pin` must be a number in range");
    }
}
