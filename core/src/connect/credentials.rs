//! Hands the storage connectors' credentials to the warehouses that read files themselves.

use std::collections::HashMap;

use alluvia_abi::{Access, Description, Grant, Request};

use super::{Monitor, Pool, PooledConnection};
use crate::Result;
use crate::sync::locked;

impl Pool<'_> {
    /// Gives a connection the credentials that it lacks, or that have been renewed since.
    ///
    /// If a storage connector fails, that is only a warning, since the query may not need it.
    pub(crate) fn grant(&self, conn: &mut PooledConnection, monitor: &Monitor) -> Result<()> {
        if !self.connectors.get(&conn.name)?.has_feature(Description::GRANTS) {
            return Ok(());
        }
        let grants = self.grants(monitor)?;
        if grants != conn.granted {
            conn.request::<()>(&Request::Grant(grants.clone()))?;
            conn.granted = grants;
        }
        Ok(())
    }

    fn grants(&self, monitor: &Monitor) -> Result<Vec<Grant>> {
        // The lock is held throughout, so that all workers share one connection and its token.
        let mut failed = locked(&self.failed_stores);
        let (mut grants, mut taken) = (Vec::new(), HashMap::new());
        for store in self.connectors.stores() {
            if failed.contains(&store.name) {
                continue;
            }
            match self.access(&store.name, monitor) {
                Ok(None) => {}
                Ok(Some(Access { prefixes, credentials, .. })) => {
                    // Each glob is a prefix, so files are read with the credentials that listed them.
                    let globs = store.globs.iter().map(|(root, start)| format!("{root}/{start}"));
                    let prefixes = globs.chain(prefixes).filter(|prefix| {
                        let owner = *taken.entry(prefix.clone()).or_insert(&store.name);
                        if *owner != store.name && !prefix.ends_with("://") {
                            monitor.warn(format!(
                                "queries read {prefix} through \"{owner}\", and not \"{}\"",
                                store.name
                            ));
                        }
                        *owner == store.name
                    });
                    let (connector, prefixes) = (store.name.clone(), prefixes.collect());
                    grants.push(Grant { connector, prefixes, credentials });
                }
                Err(error) => {
                    monitor.check()?;
                    let (name, why) = (&store.name, error.message());
                    monitor.warn(format!("queries lack the credentials of \"{name}\": {why}"));
                    failed.insert(name.clone());
                }
            }
        }
        grants.retain(|grant| !grant.prefixes.is_empty());
        Ok(grants)
    }

    /// A storage connector's credentials. From now on they are hidden in all output.
    pub(crate) fn access(&self, name: &str, monitor: &Monitor) -> Result<Option<Access>> {
        let mut conn = self.get(name, monitor)?;
        let access: Option<Access> = conn.request(&Request::Access)?;
        self.give_back(conn);
        let secrets = access.iter().flat_map(|access| &access.secrets);
        secrets.for_each(|secret| self.connectors.secrets.add(secret));
        Ok(access)
    }
}
