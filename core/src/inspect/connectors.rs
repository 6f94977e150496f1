//! Whether each of a project's connectors works.

use std::collections::BTreeSet;

use super::{ConnectorCheck, Inspection};
use crate::Project;
use crate::plan::sql::{literal, named};
use alluvia_abi::{FilePage, Listing, Query, Request, Select};

impl Project {
    /// Loads each connector's adapter, connects, and runs a query or begins to list its globs.
    pub fn check_connectors(&self) -> Vec<ConnectorCheck> {
        let check = |name: String| {
            let inspection = Inspection::new(self, []);
            let reached = inspection.with(|conns| {
                let conn = conns.get(&name)?;
                if let Some(store) =
                    self.connectors.stores().iter().find(|store| store.name == name)
                {
                    inspection.pool.access(&name, &inspection.monitor)?;
                    for (root, prefix) in store.globs.iter().cloned() {
                        let listing = Listing { root, prefix, recursive: false, page: None };
                        conn.request::<FilePage>(&Request::Files(listing))?;
                    }
                } else {
                    let columns = vec![named(literal(1), "one")];
                    conn.fetch(Query::from(Select { columns, ..Select::default() }))?;
                }
                Ok(conn.capabilities.server.clone())
            });
            ConnectorCheck {
                driver: self.files.connector(&name).ok().map(|config| config.driver),
                warnings: self
                    .connector(&name)
                    .map(|connector| connector.warnings.clone())
                    .unwrap_or_default(),
                server: reached.clone().ok(),
                error: reached.err(),
                connector: name,
            }
        };
        let implied = self.connectors.stores().iter().map(|store| store.name.clone());
        let names = BTreeSet::from_iter(implied.chain(self.files.connector_names()));
        let mut checks: Vec<_> = names.into_iter().map(check).collect();
        self.check_mirrors(&mut checks);
        checks
    }
}
