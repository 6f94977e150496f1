//! Wraps one connection of a plugin in safe and typed calls.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use abi_stable::std_types::RStr;
use alluvia_abi::{
    AdapterTableRef, Affected, Capabilities, Description, Event, EventCallback, Handle, Identifier,
    Render, Request, Settings, Step, StreamPointer, TableInfo, TableName, Transactions,
};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use serde::de::DeserializeOwned;

use super::activity::awaited;
use super::log::Sent;
use super::pipeline::Pipeline;
use super::{Activity, Log, Plugin, WriteBan};
use crate::sync::locked;
use crate::{Error, Result, failpoint};

/// Receives a connection's events.
pub(crate) type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// A connection of an adapter.
pub struct Connection {
    opened: Arc<Opened>,
    /// What the server can do. Until it is reached, nothing is assumed.
    pub(crate) capabilities: Capabilities,
    /// The running query, which is logged when it is finished.
    query: Option<Sent>,
    pub(super) takes_scripts: bool,
    pub(super) pipeline: Pipeline,
    pub(crate) ban: Option<WriteBan>,
}

/// Where a plugin's events go.
struct Receivers {
    listener: Mutex<Option<Listener>>,
    log: Option<Arc<Log>>,
}

struct Opened {
    table: AdapterTableRef,
    handle: Handle,
    /// This is boxed, because the plugin holds its address until `close` returns.
    receivers: Box<Receivers>,
    activity: Arc<Activity>,
}

// SAFETY: the protocol lets any thread use a handle.
unsafe impl Send for Opened {}
// SAFETY: only `cancel` is reached through a shared reference, and the protocol allows that at any
// time; `call` needs the one `Connection` mutably.
unsafe impl Sync for Opened {}

impl Drop for Opened {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        unsafe { self.table.close()(self.handle) }
    }
}

/// Cancels a connection's work from another thread, for as long as it is open.
pub(crate) struct Canceller(Weak<Opened>);

impl Canceller {
    pub(crate) fn cancel(&self) {
        if let Some(opened) = self.0.upgrade() {
            // SAFETY: the handle stays open while `opened` lives.
            unsafe { opened.table.cancel()(opened.handle) }
        }
    }
}

unsafe extern "C" fn on_event(context: *const (), event: RStr<'_>) {
    // SAFETY: the context is the box of receivers, which outlives the plugin's right to call this.
    let Receivers { listener, log } = unsafe { &*context.cast::<Receivers>() };
    let listener = locked(listener).clone();
    let deliver = || match (serde_json::from_str(event.as_str()), listener, log) {
        (Ok(Event::Log(entry)), _, Some(log)) => log.forward(&entry),
        (Ok(event), Some(listener), _) => listener(event),
        _ => {}
    };
    let _ = catch_unwind(AssertUnwindSafe(deliver));
}

pub(super) fn parse_reply<T: DeserializeOwned>(reply: &str) -> Result<T> {
    Ok(serde_json::from_str::<alluvia_abi::Result<T>>(reply).map_err(unreadable)??)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::adapter(format!("a message to or from the adapter is broken: {error}"))
}

impl Connection {
    /// Checks the settings. The server is reached only by [`connect`](Self::connect).
    pub(crate) fn open(plugin: &Plugin, settings: &Settings, log: Option<Log>) -> Result<Self> {
        let settings = serde_json::to_string(settings).map_err(unreadable)?;
        let plugin_logs = log.is_some() && plugin.has_feature(Description::LOG);
        let receivers = Box::new(Receivers { listener: None.into(), log: log.map(Arc::new) });
        let events = EventCallback { context: (&raw const *receivers).cast(), emit: on_event };
        // SAFETY: the receivers are kept until after `close`.
        let opened = unsafe { plugin.table.open()(settings.as_str().into(), events) }.into_result();
        let handle = opened.map_err(|error| {
            serde_json::from_str::<alluvia_abi::Error>(&error).map_or_else(unreadable, Into::into)
        })?;
        let opened = Opened { table: plugin.table, handle, receivers, activity: Arc::default() };
        let capabilities = Capabilities::new("", Transactions::None);
        let mut connection = Self {
            opened: Arc::new(opened),
            capabilities,
            query: None,
            takes_scripts: plugin.has_feature(Description::SCRIPTS)
                && !failpoint::is_set("no_scripts"),
            pipeline: Pipeline::default(),
            ban: None,
        };
        if plugin_logs {
            connection.request::<()>(&Request::Log)?;
        }
        Ok(connection)
    }

    pub(crate) fn connect(&mut self) -> Result<()> {
        self.request(&Request::Connect).map(|found| self.capabilities = found)
    }

    pub(crate) fn canceller(&self) -> Canceller {
        Canceller(Arc::downgrade(&self.opened))
    }

    pub(crate) fn activity(&self) -> Arc<Activity> {
        self.opened.activity.clone()
    }

    pub(crate) fn set_listener(&mut self, listener: Option<Listener>) {
        *locked(&self.opened.receivers.listener) = listener;
    }

    /// Sends a warning to the connection's listener, as its adapter could.
    pub(crate) fn warn(&self, message: String) {
        let listener = locked(&self.opened.receivers.listener).clone();
        listener.inspect(|listener| listener(Event::Warning(message)));
    }

    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        arrow_in: Option<&mut FFI_ArrowArrayStream>,
        arrow_out: Option<&mut FFI_ArrowArrayStream>,
    ) -> Result<T> {
        self.ban.iter().try_for_each(|ban| ban.check(request))?;
        self.make_way(request)?;
        let pointer = |stream: Option<&mut FFI_ArrowArrayStream>| {
            stream.map_or(StreamPointer::NONE, |s| StreamPointer(std::ptr::from_mut(s).cast()))
        };
        let json = serde_json::to_string(request).map_err(unreadable)?;
        let running = self.query.take().filter(|_| *request == Request::Finish);
        let mut sent = running.or_else(|| self.opened.receivers.log.clone()?.begin(request, self));
        let starts_query = arrow_out.is_some();
        let (call, handle) = (self.opened.table.call(), self.opened.handle);
        let reply = self.opened.activity.during(awaited(request), || {
            // SAFETY: the handle is open, this is its only call, and both streams outlive it.
            unsafe { call(handle, json.as_str().into(), pointer(arrow_in), pointer(arrow_out)) }
        });
        let reply = parse_reply(&reply);
        sent.iter_mut().for_each(|sent| sent.failed = reply.is_err());
        self.query = sent.filter(|_| starts_query && reply.is_ok());
        reply.map_err(|error| self.ban.iter().fold(error, |error, ban| ban.explain(error)))
    }

    /// Sends a request that involves no stream.
    pub(crate) fn request<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.exchange(request, None, None)
    }

    /// Runs a step.
    pub fn execute(&mut self, step: Step) -> Result<Affected> {
        self.request(&Request::Execute { step, expect_rows: None })
    }

    /// The kind and columns of a table, if it exists.
    pub fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        self.request(&Request::Table(table.clone()))
    }

    /// The tables of a schema whose names begin with `prefix`.
    pub fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        self.request(&Request::Tables { schema: schema.clone(), prefix: prefix.to_owned() })
    }

    /// The SQL of a step, a query or a name, with `;` between a step's statements.
    pub fn render(&mut self, item: Render) -> Result<String> {
        Ok(self.request::<Vec<String>>(&Request::Render(item))?.join(";\n"))
    }
}
