//! Sends the plugin's `tracing` events to the host's log.
//!
//! A plugin has its own copy of `tracing`, which the host's subscriber never hears. Until the host
//! asks for events, this copy has no subscriber, and an event costs one atomic load.

use std::cell::RefCell;
use std::fmt::Debug;
use std::time::Instant;

use alluvia_abi::{Event, LogEntry};
use tracing::field::{Field, Visit};
use tracing::{Level, Metadata, Subscriber, span};

use crate::Host;

thread_local! {
    /// The host of the request that this thread is answering.
    static HOST: RefCell<Option<Host>> = const { RefCell::new(None) };
}

/// Runs `send`, which sends `sql` to the warehouse, and shows the statement and its time under
/// `--log-level debug`. The host logs the SQL of every step and query by itself, so this is for an
/// adapter's own statements.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # let send = |_: &str| 7;
/// let sql = "ANALYZE orders";
/// assert_eq!(logged(sql, || send(sql)), 7);
/// ```
pub fn logged<T>(sql: &str, send: impl FnOnce() -> T) -> T {
    let (start, outcome) = (Instant::now(), send());
    tracing::debug!(sql, micros = start.elapsed().as_micros() as u64, "statement");
    outcome
}

pub(crate) fn start() {
    // This fails if another connection has started the log already.
    let _ = tracing::subscriber::set_global_default(Forwarder);
}

/// Runs `work`, and sends the events of this thread to `host` meanwhile.
pub(crate) fn to<T>(host: &Host, work: impl FnOnce() -> T) -> T {
    // A load reads from another connection, perhaps of this plugin, so calls may nest.
    let outer = HOST.replace(Some(host.clone()));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    HOST.set(outer);
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Forwarder;

impl Subscriber for Forwarder {
    /// The events of drivers are left out, since they may hold credentials in any form.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::DEBUG
            && metadata.target().starts_with("alluvia")
    }

    fn event(&self, event: &tracing::Event<'_>) {
        if let Some(host) = HOST.with_borrow(Clone::clone) {
            let mut fields = Fields(LogEntry::default());
            event.record(&mut fields);
            host.emit(&Event::Log(fields.0));
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

struct Fields(LogEntry);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "sql" => self.0.sql = Some(format!("{value:?}")),
            "micros" => self.0.micros = format!("{value:?}").parse().ok(),
            "message" => self.0.message.insert_str(0, &format!("{value:?}")),
            name => self.0.message += &format!(" {name}={value:?}"),
        }
    }

    /// A text is not quoted or escaped, so that the host finds the secrets in it.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }
}
