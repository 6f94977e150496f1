//! Holds the connections of one run or command, and closes them when it ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use alluvia_abi::{Capabilities, ErrorKind as Cause, Grant, Request};

use super::server_limit::{Refusal, is_refusal};
use super::watch::Watched;
use super::{Connectors, Watch};
use crate::host::{Connection, Idle, InUse};
use crate::sync::locked;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Pool<'p> {
    pub(super) connectors: &'p Connectors,
    idle: Arc<Idle>,
    /// The connections that are reserved for each thread, by connector.
    pub(super) reserved: Mutex<HashMap<ThreadId, HashMap<String, Result<Link>>>>,
    pub(super) refusals: Mutex<HashMap<String, Refusal>>,
    /// The sets of connectors whose servers never had enough connections to spare.
    pub(super) given_up: Mutex<HashSet<String>>,
    /// These connections are never used. They keep other processes out of a database file.
    exclusive: Mutex<Vec<Connection>>,
    /// The databases that another process did not release in time. No later model waits for them.
    locked_out: Mutex<HashMap<String, Error>>,
    /// The storage connectors that failed to give credentials. No later query asks them again.
    pub(super) failed_stores: Mutex<HashSet<String>>,
}

/// A live connection, which its [`Watch`] can cancel. Dropping it closes it.
pub(crate) struct Link {
    connection: Connection,
    pub can: Capabilities,
    pub(super) name: String,
    /// The credentials that it was last given.
    pub(super) granted: Vec<Grant>,
    watched: Arc<Watched>,
    /// Whether a user's statement may have changed the session, so that no other model may have it.
    pub altered: bool,
    /// This field is dropped last, so the connection is counted until it has closed.
    pub(super) in_use: Option<InUse>,
}

impl<'p> Pool<'p> {
    pub(crate) fn new(connectors: &'p Connectors) -> Self {
        Self {
            connectors,
            idle: connectors.options.census.add_pool(),
            reserved: Mutex::default(),
            refusals: Mutex::default(),
            given_up: Mutex::default(),
            exclusive: Mutex::default(),
            locked_out: Mutex::default(),
            failed_stores: Mutex::default(),
        }
    }

    /// Opens the databases among `connectors` that only one process can have, in an order that
    /// all processes share. A failure is reported later, to the work that needs that connector.
    pub(crate) fn hold<'a>(&self, connectors: impl IntoIterator<Item = &'a str>, watch: &Watch) {
        let exclusive = connectors.into_iter().filter_map(|name| {
            let connector = self.connectors.get(name).ok()?;
            // A writer goes first, since it may have to create what a reader shares with it.
            Some(((connector.profile.exclusive.clone()?, connector.is_read_only(), name), name))
        });
        for name in exclusive.collect::<BTreeMap<_, _>>().into_values() {
            match self.link(name, watch) {
                Ok(link) => locked(&self.exclusive).push(link.connection),
                Err(error) if error.kind() == ErrorKind::Locked => {
                    locked(&self.locked_out).insert(name.to_owned(), error);
                }
                Err(_) => {}
            }
        }
    }

    pub(crate) fn link(&self, name: &str, watch: &Watch) -> Result<Link> {
        watch.check()?;
        let thread = thread::current().id();
        let reserved = locked(&self.reserved).get_mut(&thread).and_then(|own| own.remove(name));
        reserved.unwrap_or_else(|| {
            let mut links = self.wait_for_all(&[name], watch).map_err(|(_, error)| error)?;
            Ok(links.remove(0))
        })
    }

    pub(super) fn driver(&self, name: &str) -> String {
        self.connectors.files.driver(name).unwrap_or_default()
    }

    /// An idle connection, or else a new one.
    pub(super) fn take(&self, name: &str, watch: &Watch) -> Result<Link> {
        watch.check()?;
        if let Some(error) = locked(&self.locked_out).get(name) {
            return Err(error.clone());
        }
        let key = (self.driver(name), name.to_owned());
        let in_use = Some(self.connectors.options.census.count(&key.0));
        let idle = locked(&self.idle).get_mut(&key).and_then(Vec::pop);
        let add_to_watch = |connection: &mut Connection| {
            connection.set_listener(Some(watch.listener()));
            watch.add(name, connection.activity(), Some(connection.canceller()))
        };
        let (watched, connection, can) = match idle {
            Some((mut connection, can)) => (add_to_watch(&mut connection), connection, can),
            None => self.unless_just_refused(name, || {
                let mut connection = self.connectors.get(name)?.open()?;
                let watched = add_to_watch(&mut connection);
                let connect = || match connection.request(&Request::Connect) {
                    Err(error) if error.cause() == Some(Cause::Busy) => {
                        Ok(Err(error.message().to_owned()))
                    }
                    other => other.map(Ok),
                };
                let waited = watch.wait_for(self.connectors.options.lock_timeout, connect);
                let (can, _) =
                    waited.map_err(|error| error.context(format_args!("connector \"{name}\"")))?;
                Ok((watched, connection, can))
            })?,
        };
        let (name, granted) = (name.to_owned(), Vec::new());
        Ok(Link { connection, can, name, granted, watched, altered: false, in_use })
    }

    /// Takes back a connection that is in good order, for another to use.
    pub(crate) fn give_back(&self, mut link: Link) {
        link.unwatch();
        link.set_listener(None);
        if !link.altered {
            let key = (self.driver(&link.name), link.name);
            locked(&self.idle).entry(key).or_default().push((link.connection, link.can));
        }
    }

    /// Closes the idle connections, which may have died with the one that just failed.
    pub(crate) fn discard_idle(&self) {
        let idle = std::mem::take(&mut *locked(&self.idle));
        drop(idle);
        locked(&self.failed_stores).clear();
    }
}

impl Link {
    /// Stops other work from waiting for this connection, since its user may never release it.
    pub(crate) fn keep(&mut self) {
        self.in_use = None;
    }

    /// Stops timeouts and interrupts from cancelling this connection, so that it can clean up.
    pub(crate) fn unwatch(&mut self) {
        if locked(&self.watched.canceller).take().is_some() {
            let _ = self.request::<()>(&Request::Resume);
        }
    }

    /// Does something that must not be cancelled halfway.
    pub(crate) fn shielded<T>(&mut self, work: impl FnOnce(&mut Connection) -> T) -> T {
        let was_watched = locked(&self.watched.canceller).is_some();
        self.unwatch();
        let outcome = work(&mut self.connection);
        *locked(&self.watched.canceller) = was_watched.then(|| self.connection.canceller());
        outcome
    }
}

impl Deref for Link {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Link {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

/// One connection to each connector that a piece of work has needed so far, so that its hooks and
/// its queries share a session.
pub(crate) struct Links<'a> {
    pool: &'a Pool<'a>,
    watch: &'a Watch,
    open: Vec<Link>,
}

impl<'a> Links<'a> {
    pub(crate) fn new(pool: &'a Pool<'a>, watch: &'a Watch) -> Self {
        Self { pool, watch, open: Vec::new() }
    }

    /// Connections to all of `names`, or none if a server has none to spare just now.
    pub(crate) fn spare(
        pool: &'a Pool<'a>,
        watch: &'a Watch,
        names: &BTreeSet<&str>,
    ) -> Result<Option<Self>> {
        match pool.take_all(&Vec::from_iter(names.iter().copied()), watch) {
            Ok(open) => Ok(Some(Self { pool, watch, open })),
            Err((_, error)) if is_refusal(&error) => Ok(None),
            Err((_, error)) => Err(error),
        }
    }

    pub(crate) fn get(&mut self, name: &str) -> Result<&mut Link> {
        let at = self.index(name)?;
        Ok(&mut self.open[at])
    }

    /// The connections of two different connectors.
    pub(crate) fn pair(&mut self, first: &str, second: &str) -> Result<[&mut Link; 2]> {
        let indices = [self.index(first)?, self.index(second)?];
        let same = |_| Error::new(ErrorKind::Usage, format!("\"{first}\" cannot load into itself"));
        self.open.get_disjoint_mut(indices).map_err(same)
    }

    /// Renews the storage credentials of these connections, since a token may not last a long run.
    pub(crate) fn renew_grants(&mut self) -> Result<()> {
        self.open.iter_mut().try_for_each(|link| self.pool.grant(link, self.watch))
    }

    /// Closes the connections of all other connectors, since a failure may have broken them.
    pub(crate) fn keep_only(&mut self, name: &str) {
        self.open.retain(|link| link.name == name);
    }

    /// Returns the connections to the pool. Dropping closes them instead.
    pub(crate) fn give_back(self) {
        self.open.into_iter().for_each(|link| self.pool.give_back(link));
    }

    fn index(&mut self, name: &str) -> Result<usize> {
        if let Some(at) = self.open.iter().position(|link| link.name == name) {
            return Ok(at);
        }
        let mut link = self.pool.link(name, self.watch)?;
        self.pool.grant(&mut link, self.watch)?;
        self.open.push(link);
        Ok(self.open.len() - 1)
    }
}
