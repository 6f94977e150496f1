//! Connects to Amazon S3 and to other services that have its interface.

use std::collections::HashMap;
use std::sync::Arc;

use alluvia_plugin_sdk::storage::{Credentials, KeyPair};
use alluvia_plugin_sdk::{ConfigKey, Driver, Host, Keys, Result};
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};

use crate::cloud::{Client, Cloud, Location, checked, current};
use crate::config;
use crate::error::misconfigured;
use crate::transport::{self, Transport};

pub(crate) fn driver() -> Driver {
    let keys = vec![
        ConfigKey::secret("aws_access_key_id", "the access key's id"),
        ConfigKey::secret("aws_secret_access_key", "the access key's secret"),
        ConfigKey::secret("aws_access_token", "the session token of a temporary key"),
        ConfigKey::new("region", "the buckets' region"),
    ];
    config::driver("s3", &["s3", "s3a"], keys)
}

#[derive(Default)]
pub(crate) struct S3 {
    endpoint: Option<String>,
    region: Option<String>,
    ambient: bool,
    /// Absent for anonymous requests, and for ambient credentials until they are needed.
    provider: Option<AwsCredentialProvider>,
    /// The buckets that turned out to lie in another region.
    regions: HashMap<String, String>,
}

impl S3 {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let key = config::key_pair(keys, "aws_access_key_id", "aws_secret_access_key")?;
        let token = config::word(keys, "aws_access_token")?;
        if token.is_some() && key.is_none() {
            return Err(Keys::invalid("aws_access_token", "given with the key that it belongs to"));
        }
        let region = config::word(keys, "region")?;
        region.as_deref().map(checked).transpose()?;
        Ok(Self {
            endpoint: config::endpoint(keys)?,
            region,
            ambient: config::is_ambient(keys, key.is_some())?,
            provider: key.map(|key| fixed(key, token)),
            ..Self::default()
        })
    }

    /// Another service's S3 interface.
    pub(crate) fn compatible(endpoint: String, key: KeyPair) -> Self {
        let (endpoint, region) = (Some(endpoint), Some("auto".to_owned()));
        Self { endpoint, region, provider: Some(fixed(key, None)), ..Self::default() }
    }

    fn provider(&mut self) -> Result<Option<AwsCredentialProvider>> {
        if self.ambient && self.provider.is_none() {
            // Only its provider is used, so any bucket will do.
            let builder = AmazonS3Builder::from_env().with_bucket_name("none");
            let client = builder.with_retry(transport::retries()).build().map_err(misconfigured)?;
            self.provider = Some(client.credentials().clone());
        }
        Ok(self.provider.clone())
    }
}

fn fixed(key: KeyPair, token: Option<String>) -> AwsCredentialProvider {
    let credential = AwsCredential { key_id: key.id, secret_key: key.secret, token };
    Arc::new(StaticCredentialProvider::new(credential))
}

impl Cloud for S3 {
    fn name(&self) -> &'static str {
        "S3"
    }

    fn client(
        &mut self,
        location: &Location<'_>,
        transport: &Transport,
    ) -> Result<Box<dyn Client>> {
        let provider = self.provider()?;
        // With no provider at all, the client would make one that asks the metadata service.
        let nobody = || fixed(KeyPair { id: String::new(), secret: String::new() }, None);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(location.bucket)
            .with_skip_signature(provider.is_none())
            .with_credentials(provider.unwrap_or_else(nobody))
            .with_client_options(transport::options(self.endpoint.as_deref()))
            .with_retry(transport::retries())
            .with_http_connector(transport.clone());
        if let Some(region) = self.regions.get(location.bucket).or(self.region.as_ref()) {
            builder = builder.with_region(region);
        }
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        Ok(Box::new(builder.build().map_err(misconfigured)?))
    }

    fn moved(&mut self, bucket: &str, region: String) -> bool {
        let tried = self.regions.get(bucket).or(self.region.as_ref());
        let differs = tried.map_or("us-east-1", String::as_str) != region;
        if !differs || checked(&region).is_err() {
            return false;
        }
        self.regions.insert(bucket.to_owned(), region);
        true
    }

    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>> {
        let login = self.provider()?.map(|provider| current(&*provider, host)).transpose()?;
        let (endpoint, region) = (self.endpoint.clone(), self.region.clone());
        let is_plain = login.is_none() && endpoint.is_none() && region.is_none();
        let session_token = login.as_ref().and_then(|login| login.token.clone());
        let key = login
            .map(|login| KeyPair { id: login.key_id.clone(), secret: login.secret_key.clone() });
        Ok((!is_plain).then_some(Credentials::S3 { endpoint, region, key, session_token }))
    }
}
