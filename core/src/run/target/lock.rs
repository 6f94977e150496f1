//! Keeping two runs of one model apart, by the warehouse's own lock or by a lease.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use alluvia_abi::{Affected, LockReply, Locks, Request};

use crate::Result;
use crate::connect::{PooledConnection, is_refusal};
use crate::ledger::{Address, Lease};
use crate::run::Task;
use crate::sync::locked;

pub(super) enum Lock {
    Unheld,
    Native { key: String },
    Leased { lease: Lease, renewal: Renewal },
}

/// A thread that renews a lease on a connection of its own.
pub(super) struct Renewal {
    /// Held during a transaction, which a renewal from outside it would abort.
    turn: Arc<Mutex<()>>,
    alive: Sender<()>,
    thread: JoinHandle<()>,
}

impl Lock {
    /// Waits for the lock. Also says whether another run had it first.
    pub(super) fn take(
        task: &Task<'_>,
        address: &Address,
        output: &mut PooledConnection,
    ) -> Result<(Self, bool)> {
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let holder =
            format!("run {} (process {} on {machine})", task.invocation.id, std::process::id());
        let lease =
            (output.capabilities.locks == Locks::Lease).then(|| Lease::new(address, &holder));
        let attempt = || {
            let reply = match &lease {
                // Ours from an earlier attempt, or a dead process's.
                Some(lease) => lease
                    .try_take(output, |other| other == holder || is_gone(other, &machine))
                    .inspect_err(|_| {
                        // A statement that was cancelled may have finished first.
                        if task.monitor.check().is_err() {
                            let _ = output.shielded(|connection| lease.abandon(connection));
                        }
                    })?,
                None => output
                    .request(&Request::Lock { key: address.key.clone(), holder: holder.clone() })?,
            };
            Ok(match reply {
                LockReply::Acquired => Ok(()),
                LockReply::HeldBy(other) => Err(format!("{} is locked by {other}", address.table)),
            })
        };
        let ((), waited) = task.monitor.wait_for(task.project.options.lock_timeout, attempt)?;
        let Some(lease) = lease else {
            return Ok((Self::Native { key: address.key.clone() }, waited));
        };
        let connector = task.project.connector(&task.model.output)?;
        let census = task.project.options.census.clone();
        let driver = task.project.files.driver(&task.model.output).unwrap_or_default();
        let renewal = Renewal::start(lease.clone(), move || {
            let mut connection = connector.open()?;
            // Without a connection the lease runs out, which costs nothing until another run asks
            // for it. Closing the idle ones may leave room for the next renewal.
            let connected = connection.connect();
            if connected.as_ref().is_err_and(is_refusal) {
                census.close_idle(&driver);
            }
            connected.map(|()| connection)
        });
        Ok((Self::Leased { lease, renewal }, waited))
    }

    pub(super) fn lease(&self) -> Option<&Lease> {
        match self {
            Self::Unheld | Self::Native { .. } => None,
            Self::Leased { lease, .. } => Some(lease),
        }
    }

    /// What a commit holds to keep the lease's renewals away.
    pub(super) fn turn(&self) -> Option<Arc<Mutex<()>>> {
        match self {
            Self::Unheld | Self::Native { .. } => None,
            Self::Leased { renewal, .. } => Some(renewal.turn.clone()),
        }
    }

    pub(super) fn release(self, output: &mut PooledConnection) -> Result<()> {
        match self {
            Self::Unheld => Ok(()),
            Self::Native { key } => output.request(&Request::Unlock(key)),
            Self::Leased { lease, renewal } => {
                drop(renewal.alive);
                let _ = renewal.thread.join();
                output.request::<Affected>(&lease.release()).map(drop)
            }
        }
    }
}

impl Renewal {
    fn start(
        lease: Lease,
        connect: impl Fn() -> Result<crate::host::Connection> + Send + 'static,
    ) -> Self {
        let (turn, (alive, released)) = (Arc::new(Mutex::new(())), channel());
        let our_turn = turn.clone();
        let thread = std::thread::spawn(move || {
            let (every, mut open) = (Duration::from_secs((Lease::SECONDS / 3).into()), None);
            while released.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                let _turn = locked(&our_turn);
                // A failure is tried again on a new connection; a lost lease fails the commit.
                open = open.or_else(|| connect().ok()).and_then(|mut connection| {
                    connection.request::<Affected>(&lease.renew()).ok().map(|_| connection)
                });
            }
        });
        Self { turn, alive, thread }
    }
}

/// Whether a holder was a process of this machine that has ended. If this is wrongly true, the other run loses its
/// lease and cannot commit, so no data is harmed.
fn is_gone(holder: &str, machine: &str) -> bool {
    let process =
        holder.strip_suffix(&format!(" on {machine})")).and_then(|rest| rest.rsplit(' ').next());
    let is_running = |process: &str| std::path::Path::new("/proc").join(process).exists();
    is_running("self") && process.is_some_and(|process| !is_running(process))
}
