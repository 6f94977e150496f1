//! Works within a server's limit on connections.
//!
//! A piece of work takes all the connections that it needs or none, so two of them never wait for
//! each other. Work that is refused waits for as long as another of our connections is busy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::{Monitor, Pool, PooledConnection};
use crate::host::Activity;
use crate::sync::locked;
use crate::{Error, Result};

/// The SQLSTATE `too_many_connections`.
const TOO_MANY: &str = "53300";
/// How long a server may go on refusing while none of our connections is busy. It still counts
/// a closed connection until the process behind it has ended.
const GRACE: Duration = Duration::from_secs(3);
/// The same, for connectors on which an earlier wait has timed out.
const SHORT_GRACE: Duration = Duration::from_millis(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn is_refusal(error: &Error) -> bool {
    error.code() == Some(TOO_MANY)
}

/// A server's last refusal. It is repeated until a connection is freed or the pause is over.
pub(super) struct Refusal {
    error: Error,
    at: Instant,
    pause: Duration,
    /// How many connections had been freed when the server was asked.
    freed: u64,
}

/// Connections that are set aside for this thread, until it asks for them or drops this.
pub(crate) struct Reservation<'a>(&'a Pool<'a>);

/// A connection to each connector, or else the connector that gave none and its error.
type Taken<'n> = Result<Vec<PooledConnection>, (&'n str, Error)>;

impl<'p> Pool<'p> {
    /// Sets aside a connection to each of those `connectors` that may share a limit. A failure
    /// is reported when that connection is asked for.
    pub(crate) fn reserve(
        &'p self,
        connectors: &BTreeSet<&str>,
        monitor: &Monitor,
    ) -> Reservation<'p> {
        let is_server = |name: &&str| {
            let connector = self.connectors.get(name);
            connector.is_ok_and(|it| it.profile.exclusive.is_none() && it.schemes().is_empty())
        };
        let servers = connectors.iter().copied().filter(is_server);
        let servers: Vec<_> = servers.map(|name| (name, self.driver(name))).collect();
        let is_shared = |driver: &str| servers.iter().filter(|(_, own)| own == driver).count() > 1;
        let names = servers.iter().filter(|(_, driver)| is_shared(driver)).map(|(name, _)| *name);
        let reserved = match self.wait_for_all(&names.collect::<Vec<_>>(), monitor) {
            Ok(conns) => conns.into_iter().map(|conn| (conn.name.clone(), Ok(conn))).collect(),
            Err((name, error)) => [(name.to_owned(), Err(error))].into(),
        };
        locked(&self.reserved).insert(thread::current().id(), reserved);
        Reservation(self)
    }

    /// A connection to each connector, as soon as their servers have them to spare.
    pub(super) fn wait_for_all<'n>(&self, names: &[&'n str], monitor: &Monitor) -> Taken<'n> {
        match self.take_all(names, monitor) {
            Err((name, error)) if is_refusal(&error) => {
                monitor.queued(|| self.queue(names, name, monitor))
            }
            ended => ended,
        }
    }

    /// Retries after the connector `refused` had no connection to spare.
    fn queue<'n>(&self, names: &[&'n str], refused: &'n str, monitor: &Monitor) -> Taken<'n> {
        let (open, activity) = (&self.connectors.options.census, Arc::<Activity>::default());
        activity.begin("have a connection to spare");
        let (_waiting, _reported) = (open.wait(), monitor.add(refused, activity, None));
        let began = Instant::now();
        loop {
            monitor.sleep(SHORTEST_PAUSE).map_err(|error| (refused, error))?;
            let Some(_turn) = open.try_turn() else { continue };
            let asked = Instant::now();
            let (name, error) = match self.take_all(names, monitor) {
                Err((name, error)) if is_refusal(&error) => (name, error),
                ended => return ended,
            };
            let (driver, key) = (self.driver(name), names.join("\0"));
            let grace = if locked(&self.given_up).contains(&key) { SHORT_GRACE } else { GRACE };
            let alone_since = open.last_busy(&driver).map_or(began, |last| last.max(began));
            if asked.saturating_duration_since(alone_since) >= grace {
                locked(&self.given_up).insert(key);
                let wanted = names.iter().filter(|name| self.driver(name) == driver).count();
                return Err((name, error.with_hint(hint(open.held(&driver) + wanted))));
            }
        }
    }

    pub(super) fn take_all<'n>(&self, names: &[&'n str], monitor: &Monitor) -> Taken<'n> {
        let mut conns = Vec::new();
        for name in names {
            match self.take(name, monitor) {
                Ok(conn) => conns.push(conn),
                Err(error) => {
                    conns.into_iter().for_each(|conn| self.give_back(conn));
                    return Err((name, error));
                }
            }
        }
        conns.iter_mut().flat_map(|conn| &mut conn.in_use).for_each(|it| it.worked = true);
        Ok(conns)
    }

    /// Calls `connect`, unless the server has just refused. Each refusal costs the server a process.
    pub(super) fn unless_just_refused<T>(
        &self,
        name: &str,
        connect: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (open, mut pause) = (&self.connectors.options.census, SHORTEST_PAUSE);
        let freed = open.freed();
        if let Some(last) = locked(&self.refusals).get(name).filter(|last| last.freed == freed) {
            if last.at.elapsed() < last.pause {
                return Err(last.error.clone());
            }
            pause = (last.pause * 2).min(LONGEST_PAUSE);
        }
        connect().inspect_err(|error| {
            if is_refusal(error) {
                let refusal = Refusal { error: error.clone(), at: Instant::now(), pause, freed };
                locked(&self.refusals).insert(name.to_owned(), refusal);
                open.close_idle(&self.driver(name));
            }
        })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let unused = locked(&self.0.reserved).remove(&thread::current().id());
        let conns = unused.into_iter().flatten().filter_map(|(_, conn)| conn.ok());
        conns.for_each(|conn| self.0.give_back(conn));
    }
}

fn hint(needed: usize) -> String {
    let cure = "raise the limit of the role, the database or the server, or end other sessions";
    if needed <= 1 {
        return format!("no connection of this run is in the way; {cure}");
    }
    format!("the model needs {needed} connections at once, one for each connector; {cure}")
}
