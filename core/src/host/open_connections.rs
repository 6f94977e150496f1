//! Counts the open connections and their users, for the time when a server allows no more.
//!
//! A limit may be a role's, a database's or a server's, so nobody can tell which connectors share
//! one. All the connectors of one driver are assumed to.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};
use std::thread::{self, ThreadId};
use std::time::Instant;

use super::Connection;
use crate::sync::locked;

/// A pool's unused connections, by driver and connector.
pub(crate) type Idle = Mutex<HashMap<(String, String), Vec<Connection>>>;

/// All runs and commands whose options are clones of each other share this, as a schedule's do.
#[derive(Default)]
pub(crate) struct OpenConnections {
    state: Mutex<State>,
    /// Waiting threads try one at a time. Otherwise each might take half of what another needs.
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// The thread and the driver of each connection in use.
    in_use: Vec<(ThreadId, String)>,
    waiting: HashSet<ThreadId>,
    pools: Vec<Weak<Idle>>,
    /// How many times a connection has come free.
    freed: u64,
    /// When a connection of each driver last ended its work.
    worked: HashMap<String, Instant>,
}

/// Counts a connection as in use, until dropped.
pub(crate) struct InUse {
    all: Arc<OpenConnections>,
    user: (ThreadId, String),
    /// Whether it was used, in which case its release gives waiting threads a reason to try again.
    pub worked: bool,
}

/// Counts this thread as waiting for a connection, until dropped.
pub(crate) struct Waiting<'a>(&'a OpenConnections);

impl OpenConnections {
    pub(crate) fn add_pool(&self) -> Arc<Idle> {
        let (idle, mut state) = (Arc::default(), locked(&self.state));
        state.pools.retain(|pool| pool.strong_count() > 0);
        state.pools.push(Arc::downgrade(&idle));
        idle
    }

    pub(crate) fn count(self: &Arc<Self>, driver: &str) -> InUse {
        let user = (thread::current().id(), driver.to_owned());
        locked(&self.state).in_use.push(user.clone());
        InUse { all: self.clone(), user, worked: false }
    }

    pub(crate) fn wait(&self) -> Waiting<'_> {
        locked(&self.state).waiting.insert(thread::current().id());
        Waiting(self)
    }

    pub(crate) fn try_turn(&self) -> Option<MutexGuard<'_, ()>> {
        match self.turn.try_lock() {
            Ok(turn) => Some(turn),
            Err(TryLockError::Poisoned(turn)) => Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub(crate) fn freed(&self) -> u64 {
        locked(&self.state).freed
    }

    /// When a connection of this driver was last busy. That is now, if a running thread has one.
    pub(crate) fn last_busy(&self, driver: &str) -> Option<Instant> {
        let state = locked(&self.state);
        let works =
            |(user, own): &(ThreadId, String)| own == driver && !state.waiting.contains(user);
        state.in_use.iter().any(works).then(Instant::now).or(state.worked.get(driver).copied())
    }

    /// How many connections of this driver this thread has.
    pub(crate) fn held(&self, driver: &str) -> usize {
        let user = (thread::current().id(), driver.to_owned());
        locked(&self.state).in_use.iter().filter(|other| **other == user).count()
    }

    /// Closes every idle connection of a driver, to make room on its server.
    pub(crate) fn close_idle(&self, driver: &str) {
        let pools: Vec<_> = locked(&self.state).pools.iter().filter_map(Weak::upgrade).collect();
        for pool in pools {
            let idle: Vec<_> = locked(&pool).extract_if(|(own, _), _| own == driver).collect();
            let closed = idle.into_iter().flat_map(|(_, connections)| connections).count();
            locked(&self.state).freed += closed as u64;
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut state = locked(&self.all.state);
        if let Some(at) = state.in_use.iter().position(|user| *user == self.user) {
            state.in_use.swap_remove(at);
        }
        if self.worked {
            state.freed += 1;
            state.worked.insert(self.user.1.clone(), Instant::now());
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        locked(&self.0.state).waiting.remove(&thread::current().id());
    }
}

impl std::fmt::Debug for OpenConnections {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OpenConnections").finish_non_exhaustive()
    }
}
