//! Finds plugins, loads them and calls them.

mod activity;
mod connection;
mod discover;
mod files;
pub mod installation;
mod log;
mod open_connections;
mod pipeline;
mod plugin;
mod stream;
mod write_ban;

pub(crate) use activity::{Activity, LONG_WAIT};
pub use connection::Connection;
pub(crate) use connection::{Canceller, Listener};
pub use discover::{AdapterInfo, list_adapters};
pub(crate) use discover::{LoadedDriver, driver_of_scheme, driver_of_url, find};
pub(crate) use log::Log;
pub(crate) use open_connections::{Idle, InUse, OpenConnections};
pub(crate) use pipeline::{Guard, Questions, Standing};
pub(crate) use plugin::Plugin;
pub(crate) use stream::{Reading, declared_characters};
pub(crate) use write_ban::{WriteBan, code_words};
