//! Reads from a connector's keys how it signs in.

use std::ffi::OsString;

use alluvia_plugin_sdk::http::{Url, safe_address};
use alluvia_plugin_sdk::{Error, ErrorKind, Keys, Result};

pub(crate) enum Login {
    Token(String),
    /// A service principal, with a secret that Databricks gave it.
    Client(Client),
    /// A service principal, with a secret that Microsoft Entra ID gave it.
    Entra {
        client: Client,
        tenant: Option<String>,
        authority: Url,
    },
    /// Whoever has run `databricks auth login`.
    Cli {
        program: OsString,
        profile: Option<String>,
    },
    /// There are no credentials. The connector can still write SQL, which needs no server.
    Missing,
}

pub(crate) struct Client {
    pub id: String,
    pub secret: String,
}

pub(crate) const WAYS: &str = "`token`; `client_id` and `client_secret`; `azure_client_id` and \
    `azure_client_secret`; or `auth_type: databricks-cli`";

/// The vendor's name for each way, and the keys that choose it.
const TYPES: [(&str, &[&str]); 4] = [
    ("pat", &["token"]),
    ("oauth-m2m", &["client_id", "client_secret"]),
    ("azure-client-secret", &["azure_client_id", "azure_client_secret"]),
    ("databricks-cli", &[]),
];

impl Login {
    pub(crate) fn read(keys: &Keys, workspace: &Url) -> Result<Self> {
        let named = keys.text("auth_type")?;
        if named.as_ref().is_some_and(|named| TYPES.iter().all(|(name, _)| name != named)) {
            let names = TYPES.map(|(name, _)| format!("`{name}`")).join(", ");
            return Err(Keys::invalid("auth_type", &format!("one of {names}")));
        }
        let mut chosen = TYPES.iter().filter(|(name, own)| {
            named.as_deref() == Some(name) || own.iter().any(|key| keys.raw(key).is_some())
        });
        let (first, None) = (chosen.next(), chosen.next()) else {
            return Err(Error::new(
                ErrorKind::Config,
                "the connector has two kinds of credentials",
            )
            .with_hint(format!("keep only one of {WAYS}")));
        };
        let trimmed = |key| keys.required(key).map(|text| text.trim().to_owned());
        let client =
            |id, secret| Ok::<_, Error>(Client { id: trimmed(id)?, secret: trimmed(secret)? });
        let profile = keys.text("profile")?;
        Ok(match first.map(|(name, _)| *name) {
            Some("databricks-cli") => {
                // A project may not choose the program, so no key does.
                let program = std::env::var_os("DATABRICKS_CLI_PATH").filter(|it| !it.is_empty());
                Self::Cli { program: program.unwrap_or_else(|| "databricks".into()), profile }
            }
            _ if profile.is_some() => {
                return Err(Keys::invalid("profile", "given with `auth_type: databricks-cli`"));
            }
            Some("pat") => Self::Token(trimmed("token")?),
            Some("oauth-m2m") => Self::Client(client("client_id", "client_secret")?),
            Some(_) => Self::Entra {
                client: client("azure_client_id", "azure_client_secret")?,
                tenant: keys.text("azure_tenant_id")?.map(|id| id.trim().to_owned()),
                authority: authority(keys, workspace)?,
            },
            None => Self::Missing,
        })
    }
}

/// Each of Azure's clouds has its own.
fn authority(keys: &Keys, workspace: &Url) -> Result<Url> {
    let usual = match workspace.host_str().unwrap_or_default() {
        host if host.ends_with(".databricks.azure.us") => "login.microsoftonline.us",
        host if host.ends_with(".databricks.azure.cn") => "login.chinacloudapi.cn",
        _ => "login.microsoftonline.com",
    };
    let text = keys.text("azure_authority_host")?.unwrap_or_else(|| usual.to_owned());
    safe_address(&text)
        .ok_or_else(|| Keys::invalid("azure_authority_host", "a host's name, or an https address"))
}
