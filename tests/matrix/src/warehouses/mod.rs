//! The warehouses of the matrix. To add one, write a module like `postgres` and list it in [`ALL`].
//! Then declare what it refuses in `conformance/src/refusals.yaml`.
//!
//! A live run needs nothing more: `ALLUVIA_LIVE_<DRIVER>` holds a real connector's keys as a JSON
//! object, which then take the stand-in's place, and no scenario is left out.

mod bigquery;
mod databricks;
mod duckdb;
mod fabric;
mod postgres;
mod redshift;
mod snowflake;

use alluvia_conformance::{Connector, scenarios};
use libtest_mimic::Failed;
pub(crate) use postgres::{POSTGRES, with_log as postgres_with_log};

pub(crate) static ALL: &[&Warehouse] = &[
    &duckdb::DUCKDB,
    &postgres::POSTGRES,
    &bigquery::BIGQUERY,
    &snowflake::SNOWFLAKE,
    &redshift::REDSHIFT,
    &databricks::DATABRICKS,
    &fabric::FABRIC,
];

pub(crate) struct Warehouse {
    /// Its plugin is the package `alluvia-adapter-<driver>`.
    pub driver: &'static str,
    /// A connector for one scenario, to a server on loopback that starts on first use.
    pub stand_in: fn() -> Connector,
    /// The suite runs on the warehouse alone, and to and from each of these.
    pub partners: &'static [&'static Warehouse],
    /// The scenarios that the stand-in cannot run when it is read, and when it is written: each a
    /// name, such as `merge::null_keys_match_each_other`, and the reason. They are reported as
    /// ignored, with the reason; `--include-ignored` tries them all the same.
    pub cannot_as_source: &'static [(&'static str, &'static str)],
    pub cannot_as_destination: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Source,
    Destination,
}

impl Warehouse {
    fn live_keys(&self) -> Option<serde_json::Map<String, serde_json::Value>> {
        let variable = format!("ALLUVIA_LIVE_{}", self.driver.to_uppercase());
        let keys = std::env::var(&variable).ok().filter(|keys| !keys.is_empty())?;
        // The parser's own message could show a secret.
        Some(serde_json::from_str(&keys).unwrap_or_else(|_| panic!("{variable} is no JSON object")))
    }

    /// Whether an emulator stands in for it.
    pub(crate) fn is_emulated(&self) -> bool {
        let real = [duckdb::DUCKDB.driver, postgres::POSTGRES.driver];
        !real.contains(&self.driver) && self.live_keys().is_none()
    }

    pub(crate) fn connector(&self) -> Connector {
        self.connector_or(self.stand_in)
    }

    /// The live connector, or else this stand-in.
    pub(crate) fn connector_or(&self, stand_in: fn() -> Connector) -> Connector {
        let Some(keys) = self.live_keys() else { return stand_in() };
        keys.into_iter()
            .fold(Connector::new(self.driver), |all, (key, value)| all.with(&key, value))
    }

    /// Why the stand-in, if it is in use, cannot run the scenario in this role.
    pub(crate) fn obstacle(&self, scenario: &str, role: Role) -> Option<String> {
        let listed = match role {
            Role::Source => self.cannot_as_source,
            Role::Destination => self.cannot_as_destination,
        };
        let (_, reason) = listed.iter().find(|(name, _)| *name == scenario)?;
        self.live_keys().is_none().then(|| format!("the {} stand-in: {reason}", self.driver))
    }
}

pub(crate) fn check_obstacles() -> Result<(), Failed> {
    let mut listed =
        ALL.iter().flat_map(|on| on.cannot_as_source.iter().chain(on.cannot_as_destination));
    match listed.find(|(name, _)| !scenarios().any(|scenario| scenario.name() == *name)) {
        Some((name, _)) => Err(format!("there is no scenario `{name}`").into()),
        None => Ok(()),
    }
}
