//! Reads a project's files into [`Model`]s.
//!
//! Every model format fills the same map of [`settings`], and [`build`] turns that map into a model. Each rule is
//! therefore written once and holds for all formats.

mod artifacts;
mod batches;
mod blocks;
mod build;
mod column_tests;
mod columns;
mod conflicts;
mod connectors;
mod dbt;
mod deletes;
mod descriptions;
mod discover;
mod dotenv;
mod drivers;
mod export;
mod files;
mod fingerprint;
mod folder;
mod follow;
mod freshness;
mod graph;
mod kelpmesh;
mod keys;
mod load_options;
mod lookback;
mod manifest;
mod mirror;
mod mirrored;
mod model;
mod node;
pub(crate) mod passwords;
mod properties;
mod query_test;
mod reader;
mod reader_call;
mod refresh;
mod rill;
mod rill_sources;
mod seeds;
mod select;
mod session;
mod settings;
mod sources;
mod sql_model;
mod strategy;
mod table_pattern;
#[cfg(test)]
mod tests;
mod webhooks;
mod yaml;

pub(crate) use self::batches::{BatchSize, Batches, Moment};
pub(crate) use self::columns::{DeclaredColumn, OnBadRows};
pub(crate) use self::connectors::{ConnectorConfig, READER, WRITERS, declared_name};
pub use self::dbt::{Dependencies, Dependency};
pub(crate) use self::dbt::{Seed, SeedRows};
pub(crate) use self::deletes::{DELETED_AT, Deletes, MaxDeletes, Removal};
pub(crate) use self::drivers::file_database;
pub(crate) use self::export::Export;
pub(crate) use self::files::{Files, RunHook};
pub(crate) use self::follow::Follow;
pub(crate) use self::freshness::{AgeLimit, FreshnessRule};
pub(crate) use self::graph::Graph;
pub(crate) use self::load_options::{LoadOptions, process_environment};
#[cfg(test)]
pub(crate) use self::lookback::Lookback;
pub(crate) use self::manifest::find_root;
pub(crate) use self::mirror::{Mirror, TableOptions, is_same_table};
pub(crate) use self::mirrored::{MirroredTable, Part};
pub(crate) use self::model::*;
pub(crate) use self::query_test::{FailureStore, Measure, QueryTest};
pub(crate) use self::reader::{FileFormat, FileReader, Spelling};
pub(crate) use self::reader_call::{file_call, reader_call};
pub(crate) use self::refresh::Schedule;
pub(crate) use self::select::Picked;
pub(crate) use self::session::SessionSettings;
pub(crate) use self::table_pattern::TablePattern;
pub(crate) use self::webhooks::{Webhook, WebhookFormat};
use crate::duration::parse_duration;
use crate::spelling::nearest;
use crate::{Error, Location};

fn invalid(location: &Location, message: impl Into<String>) -> Error {
    Error::project(message).at(location.clone())
}
