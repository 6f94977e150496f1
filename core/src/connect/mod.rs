//! Turns a connector's name into a live connection that can be cancelled.

mod connector;
mod connectors;
mod credentials;
mod pool;
mod secrets;
mod server_limit;
mod watch;

pub(crate) use connector::{Connector, Place};
pub(crate) use connectors::Connectors;
pub(crate) use pool::{Link, Links, Pool};
pub(crate) use secrets::Secrets;
pub(crate) use server_limit::is_refusal;
pub(crate) use watch::Watch;
