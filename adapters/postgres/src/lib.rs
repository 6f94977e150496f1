//! Alluvia's adapter for Postgres: rows move in binary form, and transactions hold DDL.

mod alter;
mod catalog;
mod change_log;
mod config;
mod dialect;
mod give_way;
mod index;
mod load;
mod lock;
mod numeric;
mod planner;
mod pooler;
mod publication;
mod read;
mod replace;
mod session;
mod snapshot;
mod source_tables;
mod steps;
mod syntax;
mod table_lock;
#[cfg(test)]
mod tests;
mod types;

use alluvia_plugin_sdk::{Adapter, Description, Dialect, Host, Keys, Profile, Result};

use config::Config;
use dialect::PostgresSql;
use session::Session;

struct Postgres(Config);

impl Adapter for Postgres {
    type Connection = Session;

    fn describe() -> Description {
        Description::new("postgres", env!("CARGO_PKG_VERSION"), Config::keys())
            .with_macros(include_str!("macros.sql"))
            .with_feature(Description::ALTER_COLUMNS)
            .with_feature(Description::CATALOG)
            .with_feature(Description::SNAPSHOTS)
            .with_feature(Description::CHANGE_LOG)
            .with_url_scheme("postgres")
            .with_url_scheme("postgresql")
    }

    fn open(keys: &Keys) -> Result<Self> {
        Config::from_keys(keys, &|name| std::env::var(name).ok()).map(Self)
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::new(&self.0.schema, syntax::syntax());
        profile.longest_name = Some(syntax::LONGEST_NAME);
        profile
    }

    fn dialect(&self) -> &dyn Dialect {
        &PostgresSql
    }

    fn connect(&self, host: &Host) -> Result<Session> {
        Session::open(&self.0, host)
    }
}

alluvia_plugin_sdk::export_adapter!(Postgres);
