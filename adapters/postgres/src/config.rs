//! Reads and checks a connector's keys.

use alluvia_plugin_sdk::{ConfigKey, Identifier, Keys, Result};
use alluvia_postgres_client::Environment;

use crate::syntax::check_name;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) server: alluvia_postgres_client::Config,
    pub(crate) schema: Identifier,
    /// Whether the connector names its schema, which then comes before the server's `search_path`.
    pub(crate) schema_first: bool,
    pub(crate) read_only: bool,
    /// Whether each transaction may get another session. If it is `None`, the server is asked.
    pub(crate) pooled: Option<bool>,
    pub(crate) read_streams: usize,
    pub(crate) load_streams: usize,
    pub(crate) swap_seconds: u16,
}

impl Config {
    pub(crate) fn keys() -> Vec<ConfigKey> {
        let mut keys = alluvia_postgres_client::Config::keys();
        keys.extend([
            ConfigKey::new("schema", "where tables go (public); if set, it is searched first"),
            ConfigKey::new(
                "pool_mode",
                "how a pooler lends connections: auto, session or transaction",
            ),
            ConfigKey::new("read_streams", "connections that may share a large scan (2 to 4)"),
            ConfigKey::new("load_streams", "connections that may share a large load (2 to 4)"),
            ConfigKey::new("swap_timeout", "seconds that a change waits for a table's lock (30)"),
        ]);
        keys
    }

    pub(crate) fn from_keys(keys: &Keys, environment: Environment<'_>) -> Result<Self> {
        let named = keys.text("schema")?;
        let schema = named.clone().unwrap_or_else(|| "public".to_owned());
        check_name(&schema)?;
        Ok(Self {
            server: alluvia_postgres_client::Config::from_keys(keys, 5432, environment)?,
            schema: schema.into(),
            schema_first: named.is_some(),
            read_only: keys.read_only(),
            pooled: match keys.text("pool_mode")?.as_deref() {
                None | Some("auto") => None,
                Some("session") => Some(false),
                Some("transaction") => Some(true),
                Some(_) => return Err(Keys::invalid("pool_mode", "auto, session or transaction")),
            },
            read_streams: streams(keys, "read_streams")?,
            load_streams: streams(keys, "load_streams")?,
            swap_seconds: keys.number("swap_timeout")?.unwrap_or(30),
        })
    }
}

fn streams(keys: &Keys, name: &str) -> Result<usize> {
    match keys.number(name)? {
        None => Ok(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4))),
        Some(streams @ 1..=64) => Ok(streams),
        Some(_) => Err(Keys::invalid(name, "from 1 to 64")),
    }
}
