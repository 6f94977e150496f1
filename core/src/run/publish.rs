//! Having connectors replace the copies that they keep for other programs, once a command has written.
//!
//! The adapter compares the database with what its copy holds, so whatever a killed command left undone is done by the next.

use std::time::Instant;

use alluvia_abi::Request;

use super::failpoint;
use crate::connect::{Monitor, Pool};
use crate::{Project, Publication, Result};

impl Project {
    /// Brings the published copy of a connector up to date, if it has one. A command that writes calls this when it is done.
    pub(crate) fn publish(&self, connector: &str) -> Result<()> {
        let published = self.publish_with(connector, &Pool::new(&self.connectors), &self.monitor());
        published.and_then(|it| it.error).map_or(Ok(()), Err)
    }

    /// As [`publish`](Self::publish), with a run's own connections and with a report.
    pub(crate) fn publish_with(
        &self,
        name: &str,
        pool: &Pool<'_>,
        monitor: &Monitor,
    ) -> Option<Publication> {
        let (connector, started) = (self.connector(name).ok()?, Instant::now());
        let path = connector.profile.published.clone()?;
        let publish = || {
            failpoint::pass("before_publish")?;
            let mut conn = pool.get(name, monitor)?;
            let state = connector.ledger.digest_of_versions(&mut conn)?;
            let ledger = connector.ledger.schema.clone();
            conn.request(&Request::Publish { ledger, state }).inspect(|_| pool.give_back(conn))
        };
        let replaced: Result<bool> = publish().map_err(|error| {
            let doing = format!("\"{name}\" could not be published to {path}");
            self.secrets.hide_in(monitor.explain(error).context(doing))
        });
        Some(Publication {
            connector: name.to_owned(),
            path: self.secrets.hide_known(&path),
            replaced: replaced == Ok(true),
            seconds: started.elapsed().as_secs_f64(),
            error: replaced.err(),
        })
    }
}
