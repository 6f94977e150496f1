//! The contract between Alluvia and its adapters: a frozen table of five functions, the JSON
//! messages that pass through it, and the Arrow form of every SQL type.
//!
//! Adapter authors use `alluvia-plugin-sdk`, which follows these rules for them.
//!
//! # Control
//!
//! The host sends one [`Request`] at a time to a connection, from any thread. The reply is
//! `{"Ok": …}` with the type that the request names, or `{"Err": …}` with an [`Error`].
//!
//! An unknown field in a *reply* is ignored. An unknown field or variant in a *request* is refused
//! before anything runs, since an ignored predicate on a delete destroys data. So the messages
//! that exist never change their meaning or gain fields: a new need becomes a new variant, which
//! the host sends only to a plugin that lists it in [`Description::features`].
//!
//! # Streams
//!
//! Rows travel as Arrow C streams, so the two sides may use different Arrow versions.
//!
//! - `arrow_in` is moved into the plugin by the call, whatever the reply. The plugin releases it
//!   before the call returns. It may pull from any thread, one pull at a time.
//! - `arrow_out` points at a released stream. The plugin fills it only when it replies `Ok`; the
//!   host then owns it and releases it exactly once. It may do so early, which abandons the query,
//!   or after `close`, when every pull fails. Batches already pulled stay valid until released.
//! - **The end of a stream proves nothing**, because a producer that vanishes can look like the
//!   end of the data. After the end, an error or an early release, the host sends
//!   [`Request::Finish`], and trusts the rows only if that succeeds with the count it saw.
//!
//! [`SqlType`] gives the one Arrow type of each SQL type, and says how infinities are represented.
//!
//! # Storage
//!
//! A [`Driver`] with URI schemes holds files and runs no SQL. It answers `Profile`, `Connect`, `Resume`,
//! [`Request::Files`] and [`Request::Access`], and refuses every other request as unsupported. In its replies to the
//! first two, only the server's name has any meaning.
//!
//! # Events
//!
//! A plugin may call the [`EventCallback`] from any thread, from `open` until `close` returns and
//! never after. The callback does not block on the plugin and does not call back into it.
//!
//! # Conduct
//!
//! No panic or exception crosses the boundary. Plugins never print and are never unloaded. Every session works in UTC.

#![warn(missing_docs)]

#[cfg(feature = "arrow")]
pub mod arrow;
mod catalog;
mod change_log;
mod description;
mod error;
mod event;
mod name;
mod query;
mod reply;
mod request;
mod script;
mod step;
mod storage;
mod syntax;
mod table;
mod types;
mod value;

pub use catalog::{Catalog, Snapshot, SnapshotOf, SourceTable, Written};
pub use change_log::{
    Changes, LogRead, LogRequest, LogStatus, LoggedTable, OpenedLog, Operation, Standing,
    Subscriber, Subscription,
};
pub use description::{ConfigKey, Description, Driver};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, LogEntry};
pub use name::{Identifier, TableName};
pub use query::{
    Comparison, Condition, Expr, Join, JoinKind, Order, Projection, Query, Relation, Select, Source,
};
pub use reply::{
    Affected, Capabilities, LockReply, Locks, MergeStyle, Profile, TableInfo, TableKind,
    Transactions,
};
pub use request::{ModelSettings, Render, Request, Settings};
pub use script::{Line, Script, ScriptReply};
pub use step::{Assignment, ColumnChange, Layout, Merge, MergeInsert, MergeUpdate, Step};
pub use storage::{Access, FileInfo, FilePage, FilePath, Grant, Listing};
pub use syntax::{Span, SpanKind, Syntax};
pub use table::{AdapterTable, AdapterTableRef, EventCallback, Handle, StreamPointer};
pub use types::{Column, ColumnType, SqlType, TimeUnit};
pub use value::Value;

/// The revision of the messages. A host refuses a plugin with a later one.
pub const PROTOCOL_REVISION: u32 = 1;
