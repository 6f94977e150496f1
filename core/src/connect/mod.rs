//! From a connector's name to a live connection that can be cancelled.

mod census;
mod connector;
mod grants;
mod limit;
mod pool;
mod secrets;
mod stores;
mod watch;

pub(crate) use census::Census;
pub(crate) use connector::{Connector, Place};
pub(crate) use limit::is_refusal;
pub(crate) use pool::{Link, Links, Pool};
pub(crate) use secrets::Secrets;
pub(crate) use stores::Store;
pub(crate) use watch::Watch;
