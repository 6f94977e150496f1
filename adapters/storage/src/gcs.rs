//! Connects to Google Cloud Storage.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use alluvia_plugin_sdk::storage::{Credentials, GcsLogin, KeyPair};
use alluvia_plugin_sdk::{ConfigKey, Driver, Host, Keys, Result};
use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};

use crate::cloud::{Client, Cloud, Deletion, Location, current};
use crate::config;
use crate::error::misconfigured;
use crate::federation::Federation;
use crate::s3::S3;
use crate::transport::{self, Transport};

const KEY: &str = "google_application_credentials";
const ENDPOINT: &str = "https://storage.googleapis.com";

pub(crate) fn driver() -> Driver {
    let keys = vec![
        ConfigKey::secret(KEY, "a service account's key or a federation's file, as JSON or a path"),
        ConfigKey::secret("key_id", "an HMAC key's id"),
        ConfigKey::secret("secret", "an HMAC key's secret"),
    ];
    config::driver("gcs", &["gs", "gcs"], keys)
}

enum Login {
    Anonymous,
    Hmac(KeyPair),
    Json(String),
    File(PathBuf),
    Ambient,
    Federated(Box<Federation>),
}

pub(crate) struct Gcs {
    endpoint: Option<String>,
    login: Login,
    provider: Option<GcpCredentialProvider>,
}

impl Gcs {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let (hmac, json) = (config::key_pair(keys, "key_id", "secret")?, keys.text(KEY)?);
        let ambient = config::is_ambient(keys, hmac.is_some() || json.is_some())?;
        let login = match (hmac, json, keys.path(KEY)?) {
            (Some(key), ..) => Login::Hmac(key),
            (_, Some(json), _) if json.trim_start().starts_with('{') => Login::Json(json),
            (.., Some(path)) => Login::File(path),
            _ if ambient => Login::Ambient,
            _ => Login::Anonymous,
        };
        Ok(Self { endpoint: config::endpoint(keys)?, login, provider: None })
    }

    /// The provider of OAuth tokens, for the logins that use them.
    fn provider(&mut self) -> Result<Option<GcpCredentialProvider>> {
        let builder = match &self.login {
            _ if self.provider.is_some() => return Ok(self.provider.clone()),
            Login::Anonymous | Login::Hmac(_) => return Ok(None),
            Login::Federated(federation) => return Ok(Some(federation.provider())),
            Login::Json(json) => GoogleCloudStorageBuilder::new().with_service_account_key(json),
            Login::File(path) => GoogleCloudStorageBuilder::new()
                .with_application_credentials(path.to_string_lossy()),
            Login::Ambient => GoogleCloudStorageBuilder::from_env(),
        };
        // Only its provider is used, so any bucket will do.
        let built = builder.with_bucket_name("none").with_retry(transport::retries()).build();
        let client = built.map_err(|error| match self.login {
            Login::Ambient => misconfigured(error),
            // The parser's own message could quote the key.
            _ => Keys::invalid(KEY, "a service account's key as JSON, or a file that holds one"),
        })?;
        Ok(Some(self.provider.insert(client.credentials().clone()).clone()))
    }
}

/// The file of the Application Default Credentials, which may not exist.
fn default_file() -> Option<PathBuf> {
    let named = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").filter(|path| !path.is_empty());
    let gcloud =
        || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    named.map(PathBuf::from).or_else(gcloud)
}

impl Cloud for Gcs {
    fn name(&self) -> &'static str {
        "Google Cloud Storage"
    }

    fn renew(&mut self, host: &Host) -> Result<()> {
        let json = match &self.login {
            _ if self.provider.is_some() => None,
            Login::Json(json) => Some(json.clone()),
            Login::File(path) => fs::read_to_string(path).ok(),
            Login::Ambient => default_file().and_then(|path| fs::read_to_string(path).ok()),
            _ => None,
        };
        if let Some(federation) = json.as_deref().and_then(Federation::parse) {
            self.login = Login::Federated(Box::new(federation));
        }
        match &self.login {
            Login::Federated(federation) => federation.renew(host),
            _ => Ok(()),
        }
    }

    fn client(
        &mut self,
        location: &Location<'_>,
        transport: &Transport,
    ) -> Result<Box<dyn Client>> {
        let endpoint = self.endpoint.clone().unwrap_or_else(|| ENDPOINT.to_owned());
        if let Login::Hmac(key) = &self.login {
            return S3::compatible(endpoint, key.clone()).client(location, transport);
        }
        let provider = self.provider()?;
        // With no provider at all, the client would look for this machine's credentials.
        let nobody = || -> GcpCredentialProvider {
            Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() }))
        };
        let builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name(location.bucket)
            .with_base_url(&endpoint)
            .with_skip_signature(provider.is_none())
            .with_credentials(provider.unwrap_or_else(nobody))
            .with_client_options(transport::options(Some(&endpoint)))
            .with_retry(transport::retries())
            .with_http_connector(transport.clone());
        Ok(Box::new(builder.build().map_err(misconfigured)?))
    }

    fn deletion(&mut self, _: &Location<'_>, _: &Host) -> Result<Deletion> {
        Ok(if matches!(self.login, Login::Hmac(_)) { Deletion::SignedUrl } else { Deletion::Bulk })
    }

    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>> {
        self.renew(host)?;
        let login = match (self.provider()?, &self.login) {
            (Some(provider), _) => Some(GcsLogin::Token(current(&*provider, host)?.bearer.clone())),
            (None, Login::Hmac(key)) => Some(GcsLogin::Hmac(key.clone())),
            (None, _) => None,
        };
        let endpoint = self.endpoint.clone();
        Ok((login.is_some() || endpoint.is_some()).then_some(Credentials::Gcs { endpoint, login }))
    }
}
