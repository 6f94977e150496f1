//! Alluvia's adapter for DuckDB, which runs inside this process.

mod arrays;
mod catalog;
mod catalog_cache;
mod client;
mod config;
mod database;
mod dialect;
mod driver;
mod error;
mod file;
mod load;
mod motherduck;
mod publish;
mod raw;
mod read;
mod replace;
mod secret;
mod session;
mod source_tables;
mod statement;
mod storage_version;
#[cfg(test)]
mod tests;
mod types;
mod values;
mod working_folder;

use std::sync::Arc;

use alluvia_plugin_sdk::{Adapter, Description, Dialect, Host, Keys, Profile, Result};

use crate::config::Config;
use crate::dialect::DuckDialect;
use crate::session::Session;

struct DuckDb {
    config: Arc<Config>,
    dialect: DuckDialect,
}

impl Adapter for DuckDb {
    type Connection = Session;

    fn describe() -> Description {
        Description::new("duckdb", env!("CARGO_PKG_VERSION"), config::keys())
            .with_macros(include_str!("macros.sql"))
            .with_feature(Description::GRANTS)
            .with_feature(Description::ALTER_COLUMNS)
            .with_feature(Description::CONVERT)
            .with_feature(Description::CATALOG)
            .with_feature(Description::PUBLISH)
    }

    fn open(keys: &Keys) -> Result<Self> {
        let config = Config::read(keys)?;
        Ok(Self { dialect: DuckDialect::new(config.likely_catalog()), config: Arc::new(config) })
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::new(&self.config.schema, dialect::syntax());
        profile.names_ignore_case = true;
        profile.exclusive = self.config.exclusive();
        profile.published =
            self.config.published.as_ref().map(|it| it.path().display().to_string());
        profile
    }

    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn connect(&self, host: &Host) -> Result<Session> {
        Session::open(self.config.clone(), self.dialect.clone(), host.clone())
    }
}

alluvia_plugin_sdk::export_adapter!(DuckDb);
