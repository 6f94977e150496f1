//! Connects to Azure Blob Storage, with or without a hierarchical namespace, and to OneLake, which has its interface.

use std::sync::Arc;

use alluvia_plugin_sdk::http::{Url, carries_secrets_safely};
use alluvia_plugin_sdk::storage::{AzureLogin, Credentials, Listing};
use alluvia_plugin_sdk::{ConfigKey, Driver, Host, Keys, Result};
use object_store::StaticCredentialProvider;
use object_store::azure::{
    AzureAccessKey, AzureConfigKey, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use url::form_urlencoded::Serializer;

use crate::cloud::{Client, Cloud, Deletion, Location, authority, checked, current};
use crate::config;
use crate::error::misconfigured;
use crate::transport::{self, Transport};

const ACCOUNT: &str = "azure_storage_account";
const KEY: &str = "azure_storage_key";
const SIGNATURE: &str = "azure_storage_sas_token";
const CONNECTION: &str = "azure_storage_connection_string";
const TENANT: &str = "azure_tenant_id";
const CLIENT: &str = "azure_client_id";
const SECRET: &str = "azure_client_secret";
const AUTHORITY: &str = "azure_authority_host";
const FABRIC: &str = ".fabric.microsoft.com";

pub(crate) fn driver() -> Driver {
    let keys = vec![
        ConfigKey::new(ACCOUNT, "the storage account, or onelake"),
        ConfigKey::secret(KEY, "the account's key"),
        ConfigKey::secret(SIGNATURE, "a shared access signature"),
        ConfigKey::secret(CONNECTION, "a connection string, in place of the other keys"),
        ConfigKey::new(TENANT, "a service principal's directory"),
        ConfigKey::new(CLIENT, "a service principal's application"),
        ConfigKey::secret(SECRET, "a service principal's secret"),
        ConfigKey::new(AUTHORITY, "the URL of Entra ID, for a national cloud"),
    ];
    config::driver("azure", &["azure", "az", "abfss"], keys)
}

pub(crate) struct Azure {
    account: Option<String>,
    endpoint: Option<String>,
    login: Option<AzureLogin>,
    /// The service principal of the keys, until it has a provider.
    principal: Option<MicrosoftAzureBuilder>,
    ambient: bool,
    provider: Option<AzureCredentialProvider>,
}

impl Azure {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let connection = keys.text(CONNECTION)?;
        let part = |wanted: &str| {
            let mut parts = connection.as_ref()?.split(';').filter_map(|part| part.split_once('='));
            let (_, value) = parts.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
            Some(value.trim().to_owned())
        };
        let mut account = config::word(keys, ACCOUNT)?.or(part("AccountName"));
        let written = part("BlobEndpoint").or_else(|| {
            let scheme = part("DefaultEndpointsProtocol").unwrap_or_else(|| "https".to_owned());
            Some(format!("{scheme}://{}.blob.{}", account.as_ref()?, part("EndpointSuffix")?))
        });
        let written = written.map(|url| config::service_url(CONNECTION, &url)).transpose()?;
        let endpoint = config::endpoint(keys)?.or(written);
        if account.is_none() {
            let host = endpoint.as_ref().and_then(|url| url.split_once("://"));
            account = host.and_then(|(_, host)| Some(host.split_once(".blob.")?.0.to_owned()));
        }
        account.as_deref().map(checked).transpose()?;

        let signature = config::word(keys, SIGNATURE)?.or(part("SharedAccessSignature"));
        let login = match (config::word(keys, KEY)?.or(part("AccountKey")), signature) {
            (Some(key), _) if AzureAccessKey::try_new(&key).is_err() => {
                return Err(Keys::invalid(KEY, "the account's key, which is Base64"));
            }
            (Some(key), _) => Some(AzureLogin::Key(key)),
            (None, query) => query.map(|text| AzureLogin::Signature(text.replace('?', ""))),
        };
        let principal = principal(keys)?;
        if principal.is_some() && login.is_some() {
            return Err(Keys::invalid(SECRET, "left out when a key or a signature is given"));
        }
        let is_given = login.is_some() || principal.is_some();
        let ambient = config::is_ambient(keys, is_given)?;
        let needs_account = is_given || ambient || endpoint.is_some() || connection.is_some();
        if account.is_none() && needs_account {
            keys.required(ACCOUNT)?;
        }
        Ok(Self { account, endpoint, login, principal, ambient, provider: None })
    }

    fn endpoint(&self, account: &str) -> String {
        let domain = if is_onelake(account) { FABRIC } else { ".core.windows.net" };
        self.endpoint.clone().unwrap_or_else(|| format!("https://{account}.blob{domain}"))
    }

    /// The account that a listing reads, and the URL of its blob service.
    pub(crate) fn service(&self, location: &Location<'_>) -> Result<(String, String)> {
        let account = self.account.as_deref().or(location.account).ok_or_else(|| {
            misconfigured("neither the URI nor the connector names an account")
                .with_hint(format!("add `{ACCOUNT}` to the connector"))
        })?;
        // A URI may name a region's host, to keep the data there, or a workspace's private link.
        let endpoint = match location.onelake.filter(|_| self.endpoint.is_none()) {
            Some(host) => format!("https://{}", host.to_lowercase().replace(".dfs.", ".blob.")),
            None => self.endpoint(account),
        };
        Ok((account.to_owned(), endpoint))
    }

    /// Makes the provider of a service principal, or looks for this machine's credentials if the connector asks for that.
    fn discover(&mut self) -> Result<()> {
        let builder =
            self.principal.clone().or_else(|| self.ambient.then(MicrosoftAzureBuilder::from_env));
        let (Some(account), Some(builder)) = (&self.account, builder) else { return Ok(()) };
        // A key cannot be read back out of a provider.
        self.login = builder.get_config_value(&AzureConfigKey::AccessKey).map(AzureLogin::Key);
        if self.login.is_none() {
            // Only its provider is used, so any container will do.
            let builder = builder.with_account(account).with_container_name("none");
            let client = builder.with_retry(transport::retries()).build().map_err(misconfigured)?;
            self.provider = Some(client.credentials().clone());
        }
        (self.principal, self.ambient) = (None, false);
        Ok(())
    }
}

/// Whether an account is OneLake's, which is `onelake` or `REGION-onelake`.
fn is_onelake(account: &str) -> bool {
    account.rsplit('-').next().is_some_and(|name| name.eq_ignore_ascii_case("onelake"))
}

fn principal(keys: &Keys) -> Result<Option<MicrosoftAzureBuilder>> {
    let Some(secret) = keys.text(SECRET)? else { return Ok(None) };
    let (tenant, client) = (keys.required(TENANT)?, keys.required(CLIENT)?);
    checked(&tenant).map_err(|_| Keys::invalid(TENANT, "a directory's id or domain"))?;
    let builder =
        MicrosoftAzureBuilder::new().with_client_secret_authorization(client, secret, tenant);
    let Some(authority) = keys.text(AUTHORITY)? else { return Ok(Some(builder)) };
    let authority = config::service_url(AUTHORITY, &authority)?;
    if !Url::parse(&authority).is_ok_and(|url| carries_secrets_safely(&url)) {
        return Err(Keys::invalid(AUTHORITY, "an https:// URL"));
    }
    let options = transport::options(Some(&authority));
    Ok(Some(builder.with_client_options(options).with_authority_host(authority)))
}

impl Cloud for Azure {
    fn name(&self) -> &'static str {
        "Azure Blob Storage"
    }

    /// The root is `CONTAINER`, `CONTAINER@ACCOUNT.HOST` or `ACCOUNT.HOST`. No container has a dot.
    fn location<'a>(&self, listing: &'a Listing) -> Result<Location<'a>> {
        let authority = authority(listing);
        let (bucket, host, before) = match authority.split_once('@') {
            Some((container, host)) => (container, Some(host), ""),
            None if authority.contains('.') => {
                let missing = || misconfigured("a container's name must follow the account's host");
                let slash = listing.prefix.find('/').ok_or_else(missing)?;
                (&listing.prefix[..slash], Some(authority), &listing.prefix[..=slash])
            }
            None => (authority, None, ""),
        };
        let onelake = host.filter(|host| host.to_lowercase().ends_with(FABRIC));
        let onelake = onelake.map(checked).transpose()?;
        let account = host.and_then(|host| host.split('.').next()).map(checked).transpose()?;
        let account = onelake.map(|_| "onelake").or(account);
        if let (Some(named), Some(own)) = (account, &self.account)
            && !named.eq_ignore_ascii_case(own)
            && !(onelake.is_some() && is_onelake(own))
        {
            return Err(misconfigured(format!("the connector is for the account {own}"))
                .with_hint(format!("declare a connector for {named}, and name it in the glob")));
        }
        Ok(Location { bucket: checked(bucket)?, account, onelake, before })
    }

    fn client(
        &mut self,
        location: &Location<'_>,
        transport: &Transport,
    ) -> Result<Box<dyn Client>> {
        self.discover()?;
        let (account, endpoint) = self.service(location)?;
        let builder = MicrosoftAzureBuilder::new()
            .with_account(account)
            .with_container_name(location.bucket)
            .with_client_options(transport::options(Some(&endpoint)))
            .with_endpoint(endpoint)
            .with_retry(transport::retries())
            .with_http_connector(transport.clone());
        let builder = match (&self.login, &self.provider) {
            (Some(AzureLogin::Key(key)), _) => builder.with_access_key(key),
            (Some(AzureLogin::Signature(query)), _) => {
                builder.with_config(AzureConfigKey::SasKey, query)
            }
            (_, Some(provider)) => builder.with_credentials(provider.clone()),
            // With no provider at all, the client would make one that asks the metadata service.
            _ => builder.with_skip_signature(true).with_credentials(Arc::new(
                StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new())),
            )),
        };
        Ok(Box::new(builder.build().map_err(misconfigured)?))
    }

    fn deletion(&mut self, location: &Location<'_>, host: &Host) -> Result<Deletion> {
        let Some(Credentials::Azure { login, .. }) = self.credentials(host)? else {
            return Ok(Deletion::Bulk);
        };
        let (_, endpoint) = self.service(location)?;
        let mut container =
            Url::parse(&format!("{endpoint}/{}", location.bucket)).map_err(misconfigured)?;
        Ok(match login {
            Some(AzureLogin::Signature(query)) => {
                container.set_query(Some(&query));
                Deletion::BlobUrl { container, token: None }
            }
            Some(AzureLogin::Token(token)) => Deletion::BlobUrl { container, token: Some(token) },
            _ => Deletion::Bulk,
        })
    }

    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>> {
        self.discover()?;
        let Some(account) = self.account.clone() else { return Ok(None) };
        let found = self.provider.as_deref().map(|provider| current(provider, host)).transpose()?;
        let login = match found.as_deref() {
            Some(AzureCredential::BearerToken(token)) => Some(AzureLogin::Token(token.clone())),
            Some(AzureCredential::SASToken(pairs)) => Some(AzureLogin::Signature(
                Serializer::new(String::new()).extend_pairs(pairs).finish(),
            )),
            _ => self.login.clone(),
        };
        Ok(Some(Credentials::Azure { endpoint: self.endpoint(&account), account, login }))
    }
}
