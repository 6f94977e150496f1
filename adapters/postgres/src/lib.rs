//! Alluvia's adapter for Postgres: rows move in binary form, and transactions hold DDL.

mod alter;
mod catalog;
mod config;
mod dialect;
mod index;
mod load;
mod lock;
mod numeric;
mod pooler;
mod publication;
mod read;
mod replace;
mod session;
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
            .with_feature(Description::ALTER_COLUMNS)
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
