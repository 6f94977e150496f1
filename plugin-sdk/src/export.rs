//! The C entry points. Each catches panics, since one that escaped would end the process.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::{RResult, RStr, RString};
use alluvia_abi::{
    AdapterTable, AdapterTableRef, Event, EventCallback, Handle, Request, StreamPointer,
};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::session::{Answer, Session, reply};
use crate::storage::{Storage, StorageSession};
use crate::{Adapter, Description, Error, ErrorKind, Host, Keys, Result, log};

/// Makes an [`Adapter`] this library's plugin. Call it once, in a `cdylib` crate named
/// `alluvia-adapter-NAME`. [`Adapter`] has an example.
#[macro_export]
macro_rules! export_adapter {
    ($adapter:ty) => {
        $crate::__export!($crate::__private::table::<$adapter>);
    };
}

/// As [`export_adapter!`], for a [`Storage`], which has an example.
#[macro_export]
macro_rules! export_storage {
    ($storage:ty) => {
        $crate::__export!($crate::__private::storage_table::<$storage>);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($table:expr) => {
        #[allow(unsafe_code, unreachable_pub)]
        const _: () = {
            use $crate::__private::AdapterTableRef;
            use $crate::__private::abi_stable::library as lib;

            extern "C" fn construct() -> lib::RootModuleResult {
                lib::__call_root_module_loader($table)
            }

            // The name is abi_stable's `ROOT_MODULE_LOADER_NAME`. Its own attribute macro would
            // make every adapter depend on that crate.
            #[unsafe(export_name = "_1as_0lib_1header_0root_bmodule_bloader")]
            // SAFETY: `construct` gives the module type that the header declares.
            static HEADER: lib::LibHeader = unsafe {
                lib::LibHeader::from_constructor::<AdapterTableRef>(
                    construct,
                    lib::CheckTypeLayout::Yes,
                )
            };
        };
    };
}

/// One connection of a plugin of any kind.
pub(crate) trait Served: Sized + Send + 'static {
    fn describe() -> Description;

    fn open(keys: &Keys, host: Host) -> Result<Self>;

    fn answer(
        &mut self,
        request: Request,
        incoming: Option<FFI_ArrowArrayStream>,
    ) -> Result<Answer>;
}

/// The function table of a warehouse's adapter.
pub fn table<A: Adapter>() -> AdapterTableRef {
    table_of::<Session<A>>()
}

/// The function table of a storage adapter.
pub fn storage_table<S: Storage>() -> AdapterTableRef {
    table_of::<StorageSession<S>>()
}

fn table_of<S: Served>() -> AdapterTableRef {
    // A plugin has its own copy of the standard library, so this silences its panics alone.
    std::panic::set_hook(Box::new(|_| {}));
    AdapterTable {
        describe: describe::<S>,
        open: open::<S>,
        call: call::<S>,
        cancel: cancel::<S>,
        close: close::<S>,
    }
    .leak_into_prefix()
}

/// What a handle points at. `host` lies outside the lock, so that `cancel` never waits for a call.
struct Opened<S: Served> {
    host: Host,
    session: Mutex<S>,
}

struct Callback(EventCallback);

// SAFETY: the protocol lets any thread call the callback.
unsafe impl Send for Callback {}
// SAFETY: as above, and at the same time.
unsafe impl Sync for Callback {}

impl Callback {
    fn emit(&self, event: &Event) {
        // SAFETY: `close` detaches the host before it returns, so the context is still alive.
        unsafe { (self.0.emit)(self.0.context, json(event).as_rstr()) }
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}

fn json(message: &impl Serialize) -> RString {
    serde_json::to_string(message).unwrap_or_default().into()
}

fn parse<T: DeserializeOwned>(message: RStr<'_>) -> Result<T> {
    serde_json::from_str(message.as_str()).map_err(|error| {
        Error::new(ErrorKind::Unsupported, format!("the adapter refused a request: {error}"))
            .with_hint("install a newer version of the adapter")
    })
}

extern "C" fn describe<S: Served>() -> RString {
    json(&guarded(|| Ok(S::describe().with_feature(Description::LOG))))
}

unsafe extern "C" fn open<S: Served>(
    settings: RStr<'_>,
    events: EventCallback,
) -> RResult<Handle, RString> {
    let opened = guarded(|| {
        let callback = Callback(events);
        let host = Host::attached(Box::new(move |event| callback.emit(event)));
        let session = Mutex::new(S::open(&Keys(parse(settings)?), host.clone())?);
        Ok(Handle(Box::into_raw(Box::new(Opened { host, session })).cast()))
    });
    opened.map_err(|error| json(&error)).into()
}

unsafe extern "C" fn call<S: Served>(
    connection: Handle,
    request: RStr<'_>,
    arrow_in: StreamPointer,
    arrow_out: StreamPointer,
) -> RString {
    json(&guarded(|| {
        // SAFETY: the handle came from `open::<S>` and has not been closed.
        let opened = unsafe { &*connection.0.cast::<Opened<S>>() };
        // SAFETY: the host passes null or a valid stream, which this call takes over.
        let incoming = (!arrow_in.0.is_null())
            .then(|| unsafe { FFI_ArrowArrayStream::from_raw(arrow_in.0.cast()) });
        let mut session = opened.session.lock().map_err(|_| {
            Error::new(ErrorKind::Internal, "the adapter panicked earlier on this connection")
        })?;
        let (reply, outgoing) = match parse(request)? {
            Request::Log => reply(log::start())?,
            // Credentials pass through these, in forms that the host may not know how to hide.
            request @ (Request::Connect | Request::Grant(_) | Request::Access) => {
                session.answer(request, incoming)?
            }
            request => log::to(&opened.host, || session.answer(request, incoming))?,
        };
        if let Some(stream) = outgoing.filter(|_| !arrow_out.0.is_null()) {
            // SAFETY: the host passes room for a stream that holds nothing to release.
            unsafe { arrow_out.0.cast::<FFI_ArrowArrayStream>().write(stream) };
        }
        Ok(reply)
    }))
}

unsafe extern "C" fn cancel<S: Served>(connection: Handle) {
    // SAFETY: the handle came from `open::<S>` and has not been closed.
    let host = unsafe { &(*connection.0.cast::<Opened<S>>()).host };
    host.set_cancelled(true);
    let _ = catch_unwind(AssertUnwindSafe(|| host.interrupt()));
}

unsafe extern "C" fn close<S: Served>(connection: Handle) {
    // SAFETY: the handle came from `open::<S>`, and the host never uses it again.
    let Opened { host, session } = *unsafe { Box::from_raw(connection.0.cast::<Opened<S>>()) };
    let session = session.into_inner().unwrap_or_else(PoisonError::into_inner);
    let _ = catch_unwind(AssertUnwindSafe(|| drop(session)));
    let _ = catch_unwind(AssertUnwindSafe(|| host.detach()));
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_exported_symbol_is_the_one_that_hosts_look_for() {
        let name = abi_stable::library::ROOT_MODULE_LOADER_NAME;
        assert_eq!(name, "_1as_0lib_1header_0root_bmodule_bloader");
    }
}
