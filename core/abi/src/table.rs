//! The C-level function table. A host rejects a plugin whose table is shorter than its own, so
//! nothing in this file may ever change.

// The derive macro generates unsafe impls and undocumented accessors.
#![allow(unsafe_code, missing_docs)]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RResult, RStr, RString};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

/// A connection, opaque to the host. Valid from `open` until `close`.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Handle(pub *mut ());

/// The address of an `ArrowArrayStream` of the Arrow C stream interface, or null.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct StreamPointer(pub *mut ());

impl StreamPointer {
    /// No stream.
    pub const NONE: Self = Self(std::ptr::null_mut());
}

/// How a plugin tells the host of an [`Event`](crate::Event), as JSON.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct EventCallback {
    /// The first argument of `emit`.
    pub context: *const (),
    /// Delivers one event.
    pub emit: unsafe extern "C" fn(context: *const (), event: RStr<'_>),
}

/// What a plugin exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = AdapterTableRef)))]
#[sabi(missing_field(panic))]
pub struct AdapterTable {
    /// Replies, as `call` does, with the plugin's [`Description`](crate::Description).
    pub describe: extern "C" fn() -> RString,
    /// Checks the [`Settings`](crate::Settings) and makes a connection, with no I/O. The failure
    /// is an [`Error`](crate::Error) as JSON.
    pub open:
        unsafe extern "C" fn(settings: RStr<'_>, events: EventCallback) -> RResult<Handle, RString>,
    /// Answers one [`Request`](crate::Request).
    pub call: unsafe extern "C" fn(
        connection: Handle,
        request: RStr<'_>,
        arrow_in: StreamPointer,
        arrow_out: StreamPointer,
    ) -> RString,
    /// Stops the running request or stream, on the server too. May be called from any thread
    /// during another call. Later work is refused until [`Request::Resume`](crate::Request).
    pub cancel: unsafe extern "C" fn(connection: Handle),
    /// Ends the connection: an open transaction is rolled back and its locks are released.
    #[sabi(last_prefix_field)]
    pub close: unsafe extern "C" fn(connection: Handle),
}

impl RootModule for AdapterTableRef {
    declare_root_module_statics! {AdapterTableRef}
    const BASE_NAME: &'static str = "alluvia_adapter";
    const NAME: &'static str = "alluvia_adapter";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}
