//! Reads and checks a connector's keys.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use alluvia_plugin_sdk::http::{Retries, Url, safe_address};
use alluvia_plugin_sdk::{ConfigKey, Error, ErrorKind, Keys, Result};
use serde_json::Value as Json;

use crate::learned::Learned;
use crate::login::Login;

pub(crate) fn keys() -> Vec<ConfigKey> {
    vec![
        ConfigKey::new("host", "the workspace, such as `dbc-1234.cloud.databricks.com`"),
        ConfigKey::new("http_path", "the SQL warehouse, as `/sql/1.0/warehouses/ID`"),
        ConfigKey::secret("token", "a personal access token, or any other bearer token"),
        ConfigKey::new("client_id", "a service principal's application id, for OAuth"),
        ConfigKey::secret("client_secret", "that service principal's OAuth secret"),
        ConfigKey::new("azure_client_id", "an Entra ID service principal's application id"),
        ConfigKey::secret("azure_client_secret", "that service principal's secret in Entra ID"),
        ConfigKey::new("azure_tenant_id", "its tenant; default the workspace's"),
        ConfigKey::new(
            "azure_authority_host",
            "where it signs in; default that of the host's cloud",
        ),
        ConfigKey::new("auth_type", "`databricks-cli`, to use the login of the Databricks CLI"),
        ConfigKey::new("profile", "the CLI's profile; default its login for `host`"),
        ConfigKey::new("catalog", "where schemas are; default the workspace's own"),
        ConfigKey::new("schema", "where tables go and bare names are found; default `default`"),
        ConfigKey::new("volume", "where loads are staged, as `catalog.schema.volume`"),
        ConfigKey::new("endpoint", "an address to use in place of `host`, such as a private link"),
    ]
}

pub(crate) struct Config {
    pub workspace: Url,
    /// Which workspace, if the host serves several.
    pub workspace_id: Option<String>,
    pub warehouse: String,
    pub login: Login,
    pub catalog: Option<String>,
    pub schema: String,
    /// The parts of a folder's path, from `Volumes` on.
    pub volume: Option<Vec<String>>,
    pub read_only: bool,
    pub retries: Retries,
    /// The size of a load's files.
    pub file_bytes: usize,
    pub learned: Learned,
}

impl Config {
    /// The host opens the adapter once for each connection. Those with the same keys share what they learn.
    pub(crate) fn shared(given: &Keys) -> Result<Arc<Self>> {
        type Identity = (Vec<Option<Json>>, bool);
        static OPEN: Mutex<Vec<(Identity, Weak<Config>)>> = Mutex::new(Vec::new());
        let values = keys().iter().map(|key| given.raw(&key.name).cloned()).collect();
        let identity = (values, given.read_only());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|(_, config)| config.strong_count() > 0);
        if let Some(config) =
            open.iter().filter(|it| it.0 == identity).find_map(|it| it.1.upgrade())
        {
            return Ok(config);
        }
        let config = Arc::new(Self::read(given)?);
        open.push((identity, Arc::downgrade(&config)));
        Ok(config)
    }

    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let catalog = keys.text("catalog")?;
        let schema = keys.text("schema")?.unwrap_or_else(|| "default".to_owned());
        let volume = keys.text("volume")?.map(|name| volume(&name, catalog.as_deref(), &schema));
        let workspace = workspace(keys)?;
        Ok(Self {
            workspace_id: workspace_id(keys)?,
            warehouse: warehouse(&keys.required("http_path")?)?,
            login: Login::read(keys, &workspace)?,
            workspace,
            volume: volume.transpose()?,
            catalog,
            schema,
            read_only: keys.read_only(),
            retries: Retries::default(),
            file_bytes: 64 << 20,
            learned: Learned::default(),
        })
    }

    /// The URL of a path in the workspace. Each part is escaped.
    pub(crate) fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.workspace.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(parts);
        }
        url
    }

    pub(crate) fn may_write(&self) -> Result<()> {
        if self.read_only {
            return Err(Error::new(ErrorKind::Config, "the connector is read-only")
                .with_hint("only queries run on a connector with `read_only: true`"));
        }
        Ok(())
    }
}

fn workspace(keys: &Keys) -> Result<Url> {
    let key = if keys.raw("endpoint").is_some() { "endpoint" } else { "host" };
    let url = safe_address(keys.required(key)?.trim());
    // An address copied from a browser has a path and a query as well.
    url.and_then(|url| Url::parse(&url.origin().ascii_serialization()).ok()).ok_or_else(|| {
        Keys::invalid(key, "a host's name, an https address, or http on this machine")
    })
}

/// The `?o=` of the warehouse's path, or else of an address that was copied from a browser.
fn workspace_id(keys: &Keys) -> Result<Option<String>> {
    for key in ["http_path", "host"] {
        let text = keys.text(key)?.unwrap_or_default();
        let query = text.trim().split_once('?').unwrap_or_default().1;
        if let Some(id) = query.split(['&', '#']).find_map(|pair| pair.strip_prefix("o=")) {
            if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(Keys::invalid(key, "followed by the workspace's number in `?o=`"));
            }
            return Ok(Some(id.to_owned()));
        }
    }
    Ok(None)
}

fn warehouse(http_path: &str) -> Result<String> {
    let path = http_path.split('?').next().unwrap_or_default().trim().trim_matches('/');
    match path.split('/').collect::<Vec<_>>()[..] {
        ["sql", _, "warehouses" | "endpoints", id] | [id] if !id.is_empty() => Ok(id.to_owned()),
        _ => Err(Keys::invalid("http_path", "a SQL warehouse's path, `/sql/1.0/warehouses/ID`")
            .with_hint(
                "copy it from the warehouse's connection details; a cluster cannot be used",
            )),
    }
}

fn volume(name: &str, catalog: Option<&str>, schema: &str) -> Result<Vec<String>> {
    let parts: Vec<&str> = match name.strip_prefix("/Volumes/") {
        Some(path) => path.trim_end_matches('/').split('/').collect(),
        None => match (&name.split('.').collect::<Vec<_>>()[..], catalog) {
            (&[catalog, schema, volume], _) | (&[schema, volume], Some(catalog)) => {
                vec![catalog, schema, volume]
            }
            (&[volume], Some(catalog)) => vec![catalog, schema, volume],
            _ => Vec::new(),
        },
    };
    // Databricks reads the path of a load as a glob.
    let is_odd = |part: &&str| {
        matches!(*part, "" | "." | "..") || part.contains(['/', '*', '?', '[', '{', '\\'])
    };
    if parts.len() < 3 || parts.iter().any(is_odd) {
        let forms = "`catalog.schema.volume`, or a folder such as `/Volumes/catalog/schema/volume`";
        return Err(Keys::invalid("volume", forms));
    }
    Ok(["Volumes"].into_iter().chain(parts).map(str::to_owned).collect())
}
