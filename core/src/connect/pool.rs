//! Holds the connections of one run or command, and closes them when it ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use alluvia_abi::{Grant, ModelSettings, Request, Step};
use derive_more::{Deref, DerefMut};

use super::monitor::Monitored;
use super::server_limit::{Refusal, is_refusal};
use super::{Connectors, Monitor};
use crate::host::{Connection, Idle, InUse};
use crate::sync::locked;
use crate::{Cause, Error, ErrorKind, Result};

pub(crate) struct Pool<'p> {
    pub(super) connectors: &'p Connectors,
    idle: Arc<Idle>,
    /// The connections that are reserved for each thread, by connector.
    pub(super) reserved: Mutex<HashMap<ThreadId, HashMap<String, Result<PooledConnection>>>>,
    pub(super) refusals: Mutex<HashMap<String, Refusal>>,
    /// The sets of connectors whose servers never had enough connections to spare.
    pub(super) given_up: Mutex<HashSet<String>>,
    /// These connections are never used. They keep other processes out of a database file.
    exclusive: Mutex<Vec<Connection>>,
    /// The databases that another process did not release in time, and the servers that a model has given up on without
    /// anyone reaching them. No later model waits for them.
    out_of_reach: Mutex<HashMap<String, Error>>,
    reached: Mutex<HashSet<String>>,
    /// The storage connectors that failed to give credentials. No later query asks them again.
    pub(super) failed_stores: Mutex<HashSet<String>>,
    side_effects: AtomicU64,
}

/// A live connection, which its [`Monitor`] can cancel. Dropping it closes it.
#[derive(Deref, DerefMut)]
pub(crate) struct PooledConnection {
    #[deref]
    #[deref_mut]
    connection: Connection,
    pub(super) name: String,
    /// The credentials that it was last given.
    pub(super) granted: Vec<Grant>,
    /// The settings that it was last given.
    pub(super) model: Option<ModelSettings>,
    monitored: Arc<Monitored>,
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
            out_of_reach: Mutex::default(),
            reached: Mutex::default(),
            failed_stores: Mutex::default(),
            side_effects: AtomicU64::default(),
        }
    }

    /// Opens the databases among `connectors` that only one process can have, in an order that
    /// all processes share. A failure is reported later, to the work that needs that connector.
    pub(crate) fn hold<'a>(
        &self,
        connectors: impl IntoIterator<Item = &'a str>,
        monitor: &Monitor,
    ) {
        let exclusive = connectors.into_iter().filter_map(|name| {
            let connector = self.connectors.get(name).ok()?;
            // A writer goes first, since it may have to create what a reader shares with it.
            Some(((connector.profile.exclusive.clone()?, connector.is_read_only(), name), name))
        });
        for name in exclusive.collect::<BTreeMap<_, _>>().into_values() {
            match self.get(name, monitor) {
                Ok(conn) => locked(&self.exclusive).push(conn.connection),
                Err(error) if error.kind() == ErrorKind::Locked => {
                    locked(&self.out_of_reach).insert(name.to_owned(), error);
                }
                Err(_) => {}
            }
        }
    }

    /// Hears of the error with which a model ends. If that is of a server which has never answered, the other models need
    /// not go through their own retries, nor risk the account with a wrong password.
    pub(crate) fn give_up_after(&self, error: &Error) {
        let is_the_servers = error.kind() == ErrorKind::Warehouse && !is_refusal(error);
        let unreached = |name: &&str| is_the_servers && !locked(&self.reached).contains(*name);
        if let Some(name) = error.connector().filter(unreached) {
            locked(&self.out_of_reach).insert(name.to_owned(), error.clone().settled());
        }
    }

    pub(crate) fn get(&self, name: &str, monitor: &Monitor) -> Result<PooledConnection> {
        monitor.check()?;
        let thread = thread::current().id();
        let reserved = locked(&self.reserved).get_mut(&thread).and_then(|own| own.remove(name));
        reserved.map(|conn| self.assign(conn?, monitor)).unwrap_or_else(|| {
            let mut conns = self.wait_for_all(&[name], monitor).map_err(|(_, error)| error)?;
            Ok(conns.remove(0))
        })
    }

    pub(super) fn driver(&self, name: &str) -> String {
        self.connectors.files.driver(name).unwrap_or_default()
    }

    /// An idle connection, or else a new one.
    pub(super) fn take(&self, name: &str, monitor: &Monitor) -> Result<PooledConnection> {
        monitor.check()?;
        if let Some(error) = locked(&self.out_of_reach).get(name) {
            return Err(error.clone());
        }
        let key = (self.driver(name), name.to_owned());
        let in_use = Some(self.connectors.options.census.count(&key.0));
        let idle = locked(&self.idle).get_mut(&key).and_then(Vec::pop);
        let add_to_monitor = |connection: &mut Connection| {
            connection.set_listener(Some(monitor.listener()));
            monitor.add(name, connection.activity(), Some(connection.canceller()))
        };
        let (monitored, connection) = match idle {
            Some(mut connection) => (add_to_monitor(&mut connection), connection),
            None => self.unless_just_refused(name, || {
                let mut connection = self.connectors.get(name)?.open()?;
                let monitored = add_to_monitor(&mut connection);
                let connect = || match connection.connect() {
                    Err(error) if error.is(Cause::Busy) => Ok(Err(error.message().to_owned())),
                    other => other.map(Ok),
                };
                let waited = monitor.wait_for(self.connectors.options.lock_timeout, connect);
                waited.map_err(|error| {
                    let error =
                        error.context(format_args!("connector \"{name}\"")).of_connector(name);
                    let config = self.connectors.files.connector(name);
                    config.into_iter().filter_map(|it| it.location).fold(error, Error::at)
                })?;
                locked(&self.reached).insert(name.to_owned());
                Ok((monitored, connection))
            })?,
        };
        let (name, granted, model) = (name.to_owned(), Vec::new(), None);
        let conn = PooledConnection {
            connection,
            name,
            granted,
            model,
            monitored,
            altered: false,
            in_use,
        };
        self.assign(conn, monitor)
    }

    /// Takes back a connection that is in good order, for another to use.
    pub(crate) fn give_back(&self, mut conn: PooledConnection) {
        conn.stop_monitoring();
        conn.set_listener(None);
        conn.clear_pipeline();
        if !conn.altered {
            let key = (self.driver(&conn.name), conn.name);
            locked(&self.idle).entry(key).or_default().push(conn.connection);
        }
    }

    /// Sends a user's statement, which may change the session and any table.
    pub(crate) fn send(&self, conn: &mut PooledConnection, statement: String) -> Result<()> {
        conn.altered = true;
        let sent = conn.execute(Step::Sql(statement));
        self.note_side_effect();
        sent.map(drop)
    }

    /// Notes that something has ended which may have changed the tables of other models.
    pub(crate) fn note_side_effect(&self) {
        self.side_effects.fetch_add(1, Ordering::SeqCst);
    }

    /// How many side effects there have been. What was seen of a table holds only while this stays the same.
    pub(crate) fn side_effects(&self) -> u64 {
        self.side_effects.load(Ordering::SeqCst)
    }

    /// Closes the idle connections, which may have died with the one that just failed.
    pub(crate) fn discard_idle(&self) {
        let idle = std::mem::take(&mut *locked(&self.idle));
        drop(idle);
        locked(&self.failed_stores).clear();
    }
}

impl PooledConnection {
    /// Stops other work from waiting for this connection, since its user may never release it.
    pub(crate) fn keep(&mut self) {
        self.in_use = None;
    }

    /// Stops timeouts and interrupts from cancelling this connection, so that it can clean up.
    pub(crate) fn stop_monitoring(&mut self) {
        if locked(&self.monitored.canceller).take().is_some() {
            let _ = self.request::<()>(&Request::Resume);
        }
    }

    /// Does something that must not be cancelled halfway.
    pub(crate) fn shielded<T>(&mut self, work: impl FnOnce(&mut Connection) -> T) -> T {
        let was_monitored = locked(&self.monitored.canceller).is_some();
        self.stop_monitoring();
        let outcome = work(&mut self.connection);
        *locked(&self.monitored.canceller) = was_monitored.then(|| self.connection.canceller());
        outcome
    }
}

/// One connection to each connector that a piece of work has needed so far, so that its hooks and
/// its queries share a session.
pub(crate) struct Connections<'a> {
    pool: &'a Pool<'a>,
    monitor: &'a Monitor,
    open: Vec<PooledConnection>,
}

impl<'a> Connections<'a> {
    pub(crate) fn new(pool: &'a Pool<'a>, monitor: &'a Monitor) -> Self {
        Self { pool, monitor, open: Vec::new() }
    }

    /// Connections to all of `names`, or none if a server has none to spare just now.
    pub(crate) fn spare(
        pool: &'a Pool<'a>,
        monitor: &'a Monitor,
        names: &BTreeSet<&str>,
    ) -> Result<Option<Self>> {
        match pool.take_all(&Vec::from_iter(names.iter().copied()), monitor) {
            Ok(open) => Ok(Some(Self { pool, monitor, open })),
            Err((_, error)) if is_refusal(&error) => Ok(None),
            Err((_, error)) => Err(error),
        }
    }

    pub(crate) fn get(&mut self, name: &str) -> Result<&mut PooledConnection> {
        let at = self.index(name)?;
        Ok(&mut self.open[at])
    }

    /// The connections of two different connectors.
    pub(crate) fn pair(&mut self, first: &str, second: &str) -> Result<[&mut PooledConnection; 2]> {
        let indices = [self.index(first)?, self.index(second)?];
        let same = |_| Error::usage(format!("\"{first}\" cannot load into itself"));
        self.open.get_disjoint_mut(indices).map_err(same)
    }

    /// Renews the storage credentials of these connections, since a token may not last a long run.
    pub(crate) fn renew_grants(&mut self) -> Result<()> {
        self.open.iter_mut().try_for_each(|conn| self.pool.grant(conn, self.monitor))
    }

    /// Closes the connections of all other connectors, since a failure may have broken them.
    pub(crate) fn keep_only(&mut self, name: &str) {
        self.open.retain(|conn| conn.name == name);
    }

    /// Returns the connections to the pool. Dropping closes them instead.
    pub(crate) fn give_back(self) {
        self.open.into_iter().for_each(|conn| self.pool.give_back(conn));
    }

    fn index(&mut self, name: &str) -> Result<usize> {
        if let Some(at) = self.open.iter().position(|conn| conn.name == name) {
            return Ok(at);
        }
        let mut conn = self.pool.get(name, self.monitor)?;
        self.pool.grant(&mut conn, self.monitor)?;
        self.open.push(conn);
        Ok(self.open.len() - 1)
    }
}
