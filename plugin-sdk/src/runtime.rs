//! Runs async drivers on a private Tokio runtime, for the synchronous protocol.
//!
//! Pull [`Incoming`](crate::Incoming) and send to a [`RowSink`](crate::RowSink) between calls of
//! [`block_on`], never inside its future: both wait on another plugin, which would stall the
//! future's timers and sockets.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, ErrorKind, Host, Result};

const CANCEL_POLL: Duration = Duration::from_millis(20);

/// The plugin's one runtime, for tasks that run in the background. It starts on first use and,
/// like the plugin, is never taken down.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let task = runtime::handle()?.spawn(async { 1 + 1 });
/// assert_eq!(runtime::block_on(&Host::default(), task)?.ok(), Some(2));
/// # Ok::<(), Error>(())
/// ```
pub fn handle() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread().worker_threads(cores.min(4)).enable_all().build()
    };
    RUNTIME.get_or_init(start).as_ref().map(Runtime::handle).map_err(|error| {
        Error::new(ErrorKind::Internal, format!("cannot start the adapter's threads: {error}"))
    })
}

/// Runs `future` on this thread, or drops it as soon as the host cancels.
///
/// For work that must go on after a cancel, such as a rollback, pass `&Host::default()`.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let host = Host::default();
/// host.cancel();
/// assert!(runtime::block_on(&host, std::future::pending::<()>()).is_err());
/// ```
pub fn block_on<T>(host: &Host, future: impl Future<Output = T>) -> Result<T> {
    handle()?.block_on(async {
        let mut future = pin!(future);
        loop {
            host.check()?;
            if let Ok(output) = tokio::time::timeout(CANCEL_POLL, &mut future).await {
                return Ok(output);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_future_outlives_the_checks_for_a_cancel() {
        let slow = async {
            tokio::time::sleep(CANCEL_POLL * 3).await;
            7
        };
        assert_eq!(block_on(&Host::default(), slow), Ok(7));
    }

    #[test]
    fn a_cancel_ends_a_future_that_never_would() {
        let host = Host::default();
        let endless = async {
            host.cancel();
            std::future::pending::<()>().await;
        };
        assert_eq!(block_on(&host, endless).unwrap_err().kind, ErrorKind::Cancelled);
    }
}
