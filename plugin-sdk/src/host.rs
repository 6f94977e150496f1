//! Connects an adapter to the host, which cancels its work and receives its warnings and costs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use alluvia_abi::Event;

use crate::{Error, ErrorKind, Result};

type Emit = Box<dyn Fn(&Event) + Send + Sync>;
type Interrupt = Arc<dyn Fn() + Send + Sync>;

/// One connection's host. Clones are the same host, and may go to any thread. The default is
/// attached to nothing, for an adapter's own tests.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let host = Host::default();
/// host.on_cancel(|| eprintln!("here the server is told to stop"));
/// host.usage("bytes_billed", 1024);
/// host.warn("the bulk route is denied, so rows go by INSERT");
/// host.sleep(std::time::Duration::from_millis(1))?;
/// host.cancel();
/// assert!(host.check().is_err());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Host(Arc<State>);

#[derive(Default)]
struct State {
    cancelled: AtomicBool,
    interrupt: Mutex<Option<Interrupt>>,
    emit: RwLock<Option<Emit>>,
}

impl Host {
    /// Sets how the running statement is stopped on the server. It is called from another thread,
    /// possibly again and again, and possibly when nothing runs.
    pub fn on_cancel(&self, interrupt: impl Fn() + Send + Sync + 'static) {
        *self.0.interrupt.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Arc::new(interrupt));
    }

    /// Fails if the host has cancelled. Call it in loops that poll or wait.
    pub fn check(&self) -> Result<()> {
        if self.0.cancelled.load(Ordering::SeqCst) {
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        Ok(())
    }

    /// Waits, unless the host cancels first.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        self.check()
    }

    /// Shows the user a warning.
    pub fn warn(&self, message: impl Into<String>) {
        self.emit(&Event::Warning(message.into()));
    }

    /// Adds to a cost, such as `bytes_billed`, in the running model's report.
    pub fn usage(&self, name: &str, amount: u64) {
        self.emit(&Event::Usage(name.to_owned(), amount));
    }

    /// Cancels as the host does, for an adapter's own tests.
    pub fn cancel(&self) {
        self.set_cancelled(true);
        self.interrupt();
    }

    pub(crate) fn emit(&self, event: &Event) {
        if let Some(emit) = &*self.0.emit.read().unwrap_or_else(PoisonError::into_inner) {
            emit(event);
        }
    }

    pub(crate) fn attached(emit: Emit) -> Self {
        Self(Arc::new(State { emit: RwLock::new(Some(emit)), ..State::default() }))
    }

    /// Waits for events under way, and lets no more through.
    pub(crate) fn detach(&self) {
        *self.0.emit.write().unwrap_or_else(PoisonError::into_inner) = None;
        *self.0.interrupt.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(crate) fn set_cancelled(&self, cancelled: bool) {
        self.0.cancelled.store(cancelled, Ordering::SeqCst);
    }

    pub(crate) fn interrupt(&self) {
        let interrupt = self.0.interrupt.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(interrupt) = interrupt {
            interrupt();
        }
    }
}
