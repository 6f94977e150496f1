//! Runs the driver's futures on the calling thread, so that no row passes between threads.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::AsyncMessage;

use crate::connect::{Connection, Endpoint};
use crate::error;
use crate::stream::Control;

/// How long a server has to heed a cancel. After that we hang up, so that the caller can go on.
const GRACE: Duration = Duration::from_secs(10);
/// The driver hands over two small buffers at a time. Taking this many turns before going back to
/// the runtime saves a system call for each.
const TURNS: usize = 16;

/// What a call of the driver gives.
pub(crate) type Reply<T> = Result<T, tokio_postgres::Error>;

/// A connection, and the runtime that drives it while a call waits.
pub(crate) struct Driver {
    client: Option<tokio_postgres::Client>,
    /// It is `None` once the connection is lost.
    connection: Option<Connection>,
    /// Why it was lost, if that happened just after a call had its reply. The next call reports it.
    unreported: Option<Error>,
    runtime: Runtime,
    pub(crate) version: String,
    pub(crate) control: Control,
    pub(crate) endpoint: Endpoint,
    pub(crate) host: Host,
    /// It changes each time the host asks for the running statement to stop.
    pub(crate) interrupts: watch::Receiver<()>,
}

impl Driver {
    pub(crate) fn start(
        endpoint: Endpoint,
        host: Host,
        interrupts: watch::Receiver<()>,
    ) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|why| Error::new(ErrorKind::Retryable, why.to_string()))?;
        let control = Control::default();
        let (client, connection) = runtime.block_on(endpoint.log_in(&control))?;
        let version = connection.parameter("server_version").unwrap_or_default().to_owned();
        let (client, connection) = (Some(client), Some(connection));
        Ok(Self {
            client,
            connection,
            unreported: None,
            runtime,
            version,
            control,
            endpoint,
            host,
            interrupts,
        })
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.connection.is_none()
    }

    /// Fails if the host has cancelled. Otherwise it forgets interrupts that came before now.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.interrupts.mark_unchanged();
        self.host.check()
    }

    /// Waits for a call that runs `sql`. If it is `stoppable`, an interrupt cancels the statement
    /// and the host hears its warnings. Other calls only clean up.
    pub(crate) fn wait<T>(
        &mut self,
        sql: &str,
        stoppable: bool,
        call: impl AsyncFnOnce(&tokio_postgres::Client) -> Reply<T>,
    ) -> Result<T> {
        let Self { client: Some(client), connection: connection @ Some(_), host, .. } = self else {
            return Err(self.unreported.take().unwrap_or_else(|| error::lost("it failed earlier")));
        };
        let (mut cause, mut first_cancel) = (None, None);
        let reply = self.runtime.block_on(async {
            let mut call = pin!(call(client));
            loop {
                let turns = poll_fn(|cx| {
                    for _ in 0..TURNS {
                        let reply = call.as_mut().poll(cx);
                        cause =
                            cause.take().or(exchange(connection, stoppable.then_some(host), cx));
                        if reply.is_ready() {
                            return reply;
                        }
                    }
                    Poll::Pending
                });
                tokio::select! {
                    biased;
                    reply = turns => return reply,
                    Ok(()) = self.interrupts.changed(), if stoppable => {}
                }
                // The call waits meanwhile, so that the cancel cannot strike a later statement.
                let left =
                    GRACE.saturating_sub(first_cancel.get_or_insert_with(Instant::now).elapsed());
                if timeout(left, self.endpoint.cancel(&client.cancel_token())).await != Ok(true) {
                    *connection = None;
                }
            }
        });
        if reply.is_ok() && self.is_broken() {
            self.unreported = Some(error::lost_by(cause.as_ref()));
        }
        reply.map_err(|failure| {
            // A call knows only that the connection has closed, and the connection knows why.
            let failure = cause.filter(|_| failure.is_closed()).unwrap_or(failure);
            let error = error::of_statement(&failure, sql);
            if error::ends_session(&failure) {
                self.connection = None;
                return error;
            }
            self.host.check().err().filter(|_| stoppable).unwrap_or(error)
        })
    }

    /// Ends the session, and waits up to `patience` for the server to have freed what it held.
    pub(crate) fn close(&mut self, patience: Duration) {
        self.client = None;
        if let Some(connection) = self.connection.take() {
            let _ = self.runtime.block_on(async { timeout(patience, connection).await });
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.close(Duration::from_millis(100));
    }
}

/// Lets the connection read and write what it can. If it fails, it is dropped, which ends its calls.
fn exchange(
    connection: &mut Option<Connection>,
    host: Option<&Host>,
    cx: &mut Context<'_>,
) -> Option<tokio_postgres::Error> {
    while let Poll::Ready(message) = connection.as_mut()?.poll_message(cx) {
        match message {
            Some(Ok(AsyncMessage::Notice(notice))) if error::severity(&notice) == "WARNING" => {
                host.inspect(|host| host.warn(notice.message()));
            }
            Some(Ok(_)) => {}
            end => {
                *connection = None;
                return end?.err();
            }
        }
    }
    None
}
