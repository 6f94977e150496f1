//! Ends a mirror's scan when it blocks the application's DDL, since all later queries of the table queue behind that.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use alluvia_plugin_sdk::{Host, Result};
use alluvia_postgres_client::Client;

/// How often the server is asked. A scan that ends sooner needs no second connection.
const EVERY: Duration = Duration::from_millis(500);

const UNWATCHED: &str = "the server has no connection to spare, so this scan will not notice if it blocks DDL on its table";

/// A thread that watches the server's processes of one scan.
pub(crate) struct Watch {
    processes: Processes,
    alive: Sender<()>,
    thread: JoinHandle<bool>,
}

#[derive(Clone)]
pub(crate) struct Processes(Arc<Mutex<String>>);

impl Watch {
    pub(crate) fn start(
        process: String,
        connect: impl Fn() -> Result<Client> + Send + 'static,
        host: Host,
    ) -> Self {
        let (processes, (alive, stopped)) = (Processes(Arc::new(process.into())), channel());
        let watched = processes.clone();
        let thread = std::thread::spawn(move || {
            let (mut client, mut gave_way) = (None, false);
            while stopped.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
                client = client
                    .or_else(|| connect().inspect_err(|_| host.warn(UNWATCHED)).ok())
                    .and_then(|mut client| {
                        gave_way |= watched.end_blockers(&mut client).ok()?;
                        Some(client)
                    });
            }
            gave_way
        });
        Self { processes, alive, thread }
    }

    pub(crate) fn processes(&self) -> Processes {
        self.processes.clone()
    }

    /// Stops watching, and says whether the scan was ended.
    pub(crate) fn stop(self) -> bool {
        drop(self.alive);
        self.thread.join().unwrap_or(false)
    }
}

impl Processes {
    /// Adds a further connection of the scan.
    pub(crate) fn add(&self, client: &mut Client) -> Result<()> {
        let process = client.value("SELECT pg_backend_pid()")?.unwrap_or_default();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) += &format!(",{process}");
        Ok(())
    }

    /// A cancel would not do, since a transaction keeps its locks while it waits for the destination.
    fn end_blockers(&self, client: &mut Client) -> Result<bool> {
        let own = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let ended = client.value(&format!(
            "SELECT pg_terminate_backend(blocker) FROM (
                SELECT DISTINCT unnest(pg_blocking_pids(pid)) FROM pg_locks
                WHERE locktype = 'relation' AND NOT granted AND mode = 'AccessExclusiveLock'
            ) AS blocking (blocker) WHERE blocker IN ({own})"
        ))?;
        Ok(ended.is_some())
    }
}
