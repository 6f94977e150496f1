//! Defines what one adapter tells another about a storage service. The JSON of these types passes
//! between plugins of any age, so a variant never changes: a new need becomes a new variant.

use serde::{Deserialize, Serialize};

/// A service, and how to log in to it. It has no `Debug`, as it holds secrets.
///
/// An endpoint is an `http` or `https` URL with no closing slash. The bucket goes in its path.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let login = Some(storage::GcsLogin::Token("token".into()));
/// assert_eq!(storage::Credentials::Gcs { endpoint: None, login }.secrets(), ["token"]);
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Credentials {
    /// Amazon S3, or a service with its interface.
    S3 {
        /// The service's address, if it is not Amazon's.
        endpoint: Option<String>,
        /// The buckets' region, if known.
        region: Option<String>,
        /// The key that signs requests. Without it they are anonymous.
        key: Option<KeyPair>,
        /// The token that goes with a temporary key.
        session_token: Option<String>,
    },
    /// Google Cloud Storage.
    Gcs {
        /// The service's address, if it is not Google's usual one.
        endpoint: Option<String>,
        /// Without it requests are anonymous.
        login: Option<GcsLogin>,
    },
    /// Azure Blob Storage.
    Azure {
        /// The storage account.
        account: String,
        /// The account's blob service.
        endpoint: String,
        /// Without it requests are anonymous.
        login: Option<AzureLogin>,
    },
}

/// A key that signs requests.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let key = storage::KeyPair { id: "reader".into(), secret: "secret".into() };
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyPair {
    /// The key's id.
    pub id: String,
    /// The key's secret.
    pub secret: String,
}

/// A way to log in to Google Cloud Storage.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let login = storage::GcsLogin::Hmac(storage::KeyPair { id: "id".into(), secret: "s".into() });
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GcsLogin {
    /// An HMAC key.
    Hmac(KeyPair),
    /// An OAuth access token.
    Token(String),
}

/// A way to log in to Azure Blob Storage.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let login = storage::AzureLogin::Signature("sv=2024-11-04&sig=abc".into());
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AzureLogin {
    /// The account's key, in Base64.
    Key(String),
    /// A shared access signature, as the query of a URL.
    Signature(String),
    /// An Entra access token.
    Token(String),
}

impl Credentials {
    /// The texts in them that no output may show.
    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::S3 { key, session_token, .. } => {
                let key = key.iter().flat_map(|key| [&key.id, &key.secret]);
                key.chain(session_token).map(String::as_str).collect()
            }
            Self::Gcs { login: None, .. } | Self::Azure { login: None, .. } => Vec::new(),
            Self::Gcs { login: Some(GcsLogin::Hmac(key)), .. } => vec![&key.id, &key.secret],
            Self::Gcs { login: Some(GcsLogin::Token(secret)), .. }
            | Self::Azure {
                login: Some(AzureLogin::Key(secret) | AzureLogin::Token(secret)),
                ..
            } => vec![secret],
            // A client may write the parameters in another order.
            Self::Azure { login: Some(AzureLogin::Signature(query)), .. } => {
                let signature = query.split('&').filter_map(|pair| pair.strip_prefix("sig="));
                signature.chain([query.as_str()]).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Plugins that are already built speak these. More may be added, but none may change.
    #[test]
    fn every_kind_of_credentials_reads_and_writes_back() {
        let key = json!({"id": "i", "secret": "s"});
        let azure = |login| json!({"azure": {"account": "a", "endpoint": "e", "login": login}});
        for message in [
            json!({"s3": {"endpoint": "e", "region": "r", "key": key, "session_token": "t"}}),
            json!({"gcs": {"endpoint": "e", "login": {"hmac": key}}}),
            json!({"gcs": {"endpoint": null, "login": {"token": "t"}}}),
            azure(json!({"key": "k"})),
            azure(json!({"signature": "sig=s"})),
            azure(json!({"token": "t"})),
        ] {
            let read: Credentials = serde_json::from_value(message.clone()).unwrap();
            assert_eq!(serde_json::to_value(read).unwrap(), message);
        }
    }
}
