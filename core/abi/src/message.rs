//! Defines the host's requests and a plugin's replies.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Column, ColumnChange, FilePath, Grant, Identifier, Layout, Listing, LogRequest,
    PROTOCOL_REVISION, Query, Script, SnapshotOf, Step, Syntax, TableName, Value,
};

/// A plugin's description of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// The name that the plugin is installed under. Unless it has `drivers`, connectors give this as their `driver`.
    pub name: String,
    /// The plugin's own version.
    pub version: String,
    /// The [`PROTOCOL_REVISION`] that it speaks.
    pub protocol: u32,
    /// The keys that a connector may have.
    #[serde(default)]
    pub keys: Vec<ConfigKey>,
    /// The optional additions to the protocol that the plugin supports. Each is one of this type's constants.
    #[serde(default)]
    pub features: Vec<String>,
    /// The drivers that the plugin provides, which replace `name` and `keys`. The [`Settings`] of such a plugin have
    /// the key `driver`, whose value is the name of one of them.
    #[serde(default)]
    pub drivers: Vec<Driver>,
    /// The schemes of the URLs that name a database of this warehouse, in lower case. `alluvia copy` passes such a URL as
    /// the key `dsn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub url_schemes: Vec<String>,
    /// Jinja macros that spell dbt's built-in ones for this warehouse, each named `DRIVER__MACRO`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub macros: String,
}

impl Description {
    /// The feature of a plugin that answers [`Request::Files`] and [`Request::Access`].
    pub const STORAGE: &str = "storage";
    /// The feature of a plugin that answers [`Request::Grant`].
    pub const GRANTS: &str = "grants";
    /// The feature of a plugin that answers [`Request::CanAlter`] and runs [`Step::AlterColumns`].
    pub const ALTER_COLUMNS: &str = "alter_columns";
    /// The feature of a plugin that renders [`Expr::Convert`](crate::Expr::Convert).
    pub const CONVERT: &str = "convert";
    /// The feature of a plugin that answers [`Request::Log`].
    pub const LOG: &str = "log";
    /// The feature of a plugin that answers [`Request::Catalog`].
    pub const CATALOG: &str = "catalog";
    /// The feature of a plugin that answers [`Request::BeginSnapshot`] and [`Request::EndSnapshot`].
    pub const SNAPSHOTS: &str = "snapshots";
    /// The feature of a plugin that answers [`Request::ChangeLog`]. It needs the two features before it too.
    pub const CHANGE_LOG: &str = "change_log";
    /// The feature of a plugin that answers [`Request::Script`] and [`Request::Describe`]. It tells the host that round
    /// trips are what a run costs.
    pub const SCRIPTS: &str = "scripts";
    /// The feature of a plugin that answers [`Request::Model`].
    pub const MODEL_SETTINGS: &str = "model_settings";
    /// The feature of a plugin that answers [`Request::Assumptions`] and [`Request::Try`].
    pub const ASSUMPTIONS: &str = "assumptions";
    /// The feature of a plugin that answers [`Request::Publish`].
    pub const PUBLISH: &str = "publish";
    /// The feature of a storage plugin that answers [`Request::ReadFile`], [`Request::WriteFile`] and
    /// [`Request::DeleteFile`].
    pub const FILE_WRITES: &str = "file_writes";

    /// A plugin that speaks this crate's revision.
    pub fn new(name: &str, version: &str, keys: Vec<ConfigKey>) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            protocol: PROTOCOL_REVISION,
            keys,
            features: Vec::new(),
            drivers: Vec::new(),
            url_schemes: Vec::new(),
            macros: String::new(),
        }
    }

    /// Adds a feature.
    #[must_use]
    pub fn with_feature(mut self, feature: &str) -> Self {
        self.features.push(feature.to_owned());
        self
    }

    /// Adds a scheme of URLs.
    #[must_use]
    pub fn with_url_scheme(mut self, scheme: &str) -> Self {
        self.url_schemes.push(scheme.to_owned());
        self
    }

    /// Adds macros.
    #[must_use]
    pub fn with_macros(mut self, macros: &str) -> Self {
        self.macros.push_str(macros);
        self
    }

    /// Adds a driver.
    #[must_use]
    pub fn with_driver(mut self, driver: Driver) -> Self {
        self.drivers.push(driver);
        self
    }
}

/// One of the drivers of a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Driver {
    /// The name that connectors give as their `driver`.
    pub name: String,
    /// The keys that a connector may have.
    #[serde(default)]
    pub keys: Vec<ConfigKey>,
    /// For storage, the schemes of the URIs that it lists, in lower case. A warehouse has none.
    #[serde(default)]
    pub schemes: Vec<String>,
}

impl Driver {
    /// A driver with these keys and schemes.
    pub fn new(name: &str, keys: Vec<ConfigKey>, schemes: &[&str]) -> Self {
        let schemes = schemes.iter().map(|scheme| (*scheme).to_owned()).collect();
        Self { name: name.to_owned(), keys, schemes }
    }
}

/// A key of a connector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConfigKey {
    /// Its name.
    pub name: String,
    /// What it is for, in a line.
    #[serde(default)]
    pub help: String,
    /// Whether the host hides its value, and any password inside it, from all output.
    #[serde(default)]
    pub secret: bool,
}

impl ConfigKey {
    /// A key whose value may be shown.
    pub fn new(name: &str, help: &str) -> Self {
        Self { name: name.to_owned(), help: help.to_owned(), secret: false }
    }

    /// A key whose value is never shown.
    pub fn secret(name: &str, help: &str) -> Self {
        Self { secret: true, ..Self::new(name, help) }
    }
}

/// The settings that `open` receives.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The connector's keys. A number or boolean may come as text, from a variable.
    pub keys: serde_json::Map<String, serde_json::Value>,
    /// The folder against which relative paths are resolved.
    pub base_dir: PathBuf,
    /// Whether the connector must never be written.
    pub read_only: bool,
}

/// A request from the host to a connection. The documentation of each variant names its reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Request {
    /// Needs no server. Replies with a [`Profile`].
    Profile,
    /// Needs no server. Replies with a list of SQL texts: one, or for a step, any number.
    Render(Render),
    /// Reaches the server. Replies with its [`Capabilities`].
    Connect,
    /// Runs a step. Replies with what it [`Affected`].
    Execute {
        /// The step.
        step: Step,
        /// If this is set, the step must affect exactly this many rows, or else it fails with a
        /// [`Conflict`](crate::ErrorKind::Conflict).
        expect_rows: Option<u64>,
    },
    /// Starts a query and fills `arrow_out`. Replies with a list of [`Column`]s, even when there
    /// are no rows. `Finish` must follow.
    Query(Query),
    /// Like `Query`, but runs any single statement that a user wrote. A statement without a result has no columns.
    Statement(String),
    /// Ends the query. Replies with the number of rows, but only if the server confirmed that the result was complete
    /// and the host consumed all of it.
    Finish,
    /// Puts the rows of `arrow_in` into a new, empty table, outside any transaction. Replies with
    /// the number of rows that the table took.
    Load {
        /// A table made by [`Step::CreateTable`] with these columns.
        table: TableName,
        /// The stream's columns.
        columns: Vec<Column>,
    },
    /// Replies with a [`TableInfo`], or null if there is no such table or schema.
    Table(TableName),
    /// Replies with the names of the durable tables in a schema, which need not exist.
    Tables {
        /// The schema.
        schema: Identifier,
        /// What the names begin with, in any case.
        prefix: String,
    },
    /// Starts a transaction. Replies with null.
    Begin,
    /// Commits durably. Replies with null. A lost reply is [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    Commit,
    /// Rolls back the transaction, if there is one. Replies with null.
    Rollback,
    /// Tries, without waiting, to take a lock that lasts until `Unlock` or until the connection ends. Replies with a
    /// [`LockReply`]. Sent only under [`Locks::Native`].
    Lock {
        /// What is locked, within the database.
        key: String,
        /// Describes who is asking, so that others who find the lock taken can be told.
        holder: String,
    },
    /// Gives up the lock with this key. Replies with null.
    Unlock(String),
    /// Replies with a text that marks this point in a table's history, such as its version. Sent
    /// only under [`Transactions::None`].
    Mark(TableName),
    /// Makes sure that no write that has already begun can still take effect in a table, and then replies whether any
    /// write changed its rows since the mark. Maintenance, such as compaction, does not count as a change.
    Landed {
        /// The table.
        table: TableName,
        /// A reply to `Mark`. It may have come from another connection, and may be days old.
        mark: String,
    },
    /// Clears a `cancel`. Replies with null.
    Resume,
    /// Replies with a [`FilePage`](crate::FilePage). Sent only to a storage driver.
    Files(Listing),
    /// Replies with an [`Access`](crate::Access) that stays valid for at least some minutes, or null if there are no
    /// credentials to pass on. It is sent only to a storage driver, and may be sent often.
    Access,
    /// Gives this connection credentials with which its SQL can read files. It is sent outside any transaction. Each
    /// grant replaces any earlier one from the same connector, and none may be stored on disk. A grant that cannot be
    /// used causes only a warning, since the SQL may not need it. Replies with null.
    Grant(Vec<Grant>),
    /// Replies whether a [`Step::AlterColumns`] with these fields would work on the table as it is now. It changes
    /// nothing, and is sent outside any transaction. If the answer is no, the host copies the table and replaces it.
    CanAlter {
        /// The table.
        table: TableName,
        /// The changes.
        columns: Vec<ColumnChange>,
    },
    /// Asks the plugin to send [`Event::Log`] from now on. It needs no server. Replies with null.
    Log,
    /// Replies with a [`Catalog`](crate::Catalog).
    Catalog {
        /// The schemas to list, whose names may be in any case. If this is null, all but the system's are listed.
        schemas: Option<Vec<Identifier>>,
    },
    /// Makes this connection's queries see one moment of the database, until `EndSnapshot`. It is sent outside any
    /// transaction. Replies with a [`Snapshot`](crate::Snapshot).
    BeginSnapshot(SnapshotOf),
    /// Ends the snapshot, also after a query has failed. Replies with null, or fails as
    /// [`Retryable`](crate::ErrorKind::Retryable) if the rows that were read cannot be trusted, as after DDL.
    EndSnapshot,
    /// Follows the source's log of changes.
    ChangeLog(LogRequest),
    /// Runs a script in one round trip. Replies with a [`ScriptReply`](crate::ScriptReply). A lost reply is
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) if anything in it may have been committed.
    Script(Script),
    /// Replies with a list that has what `Table` would give for each of these durable tables and views.
    Describe(Vec<TableName>),
    /// Says which model the connection works for from now on, or that it works for none. It is sent outside any
    /// transaction, and should cost no round trip of its own. Replies with null.
    Model(Option<ModelSettings>),
    /// Needs no server. Replies with a list of sentences, each of which is something that the adapter assumes of its
    /// service.
    Assumptions,
    /// Tries an assumption on the service. Replies with null if it holds, and otherwise fails with what was seen.
    Try {
        /// Its place in the reply to `Assumptions`, from 0.
        assumption: usize,
        /// A scratch schema that exists. The host drops the tables that are left in it.
        schema: Identifier,
    },
    /// Replaces the [published copy](Profile::published) of the database in one step, unless it is up to date. The copy
    /// has all that was committed before this request, and no stages. It is sent outside any transaction. Replies
    /// whether the copy was replaced.
    Publish {
        /// The ledger's schema. Every run writes there, which is no reason for a new copy.
        ledger: Identifier,
        /// A text that changes whenever the rows of a model do.
        state: String,
    },
    /// Replies with the text of a small file, or null if there is no such file.
    ReadFile(FilePath),
    /// Makes or replaces a file, which readers see whole or not at all. `arrow_in` has its content, in pieces, as one
    /// column of bytes named `content`. Replies with null.
    WriteFile {
        /// The file.
        file: FilePath,
        /// Its size. If the stream has another, nothing is written.
        bytes: u64,
    },
    /// Deletes a file, if it exists. Replies with null.
    DeleteFile(FilePath),
}

/// What a model asks of the connection that works for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// The model's name.
    pub name: String,
    /// The run's id.
    pub run_id: String,
    /// Its `session` map, which says how its statements run. An adapter refuses a key that it does not know.
    pub session: serde_json::Map<String, serde_json::Value>,
    /// Its `layout` if this connection writes the model, for the steps that carry none, such as those of a view.
    pub layout: Layout,
}

/// What can be rendered without a server.
#[allow(clippy::large_enum_variant, reason = "a message lives for one call")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Render {
    /// A step's statements.
    Step(Step),
    /// A query.
    Query(Query),
    /// A table's name.
    Table(TableName),
    /// A quoted name.
    Identifier(Identifier),
    /// A constant.
    Literal(Value),
}

/// What is known of a connector without reaching it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// Where tables go by default. Unqualified names in a user's SQL are looked for here.
    pub schema: Identifier,
    /// How its SQL quotes and comments.
    pub syntax: Syntax,
    /// Whether two table names that differ only in case are one table.
    #[serde(default)]
    pub names_ignore_case: bool,
    /// The longest name in bytes, where longer ones would be cut or refused.
    #[serde(default)]
    pub longest_name: Option<usize>,
    /// Identifies a database that only one process can have open, for example by its path. The host opens such
    /// databases in the order of their identities, so that two processes never deadlock.
    #[serde(default)]
    pub exclusive: Option<String>,
    /// Where the connector keeps a copy of its database for other programs, if it does. The host then sends
    /// [`Request::Publish`] after each command that writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<String>,
}

impl Profile {
    /// A server with case-sensitive names of any length.
    pub fn new(schema: impl Into<Identifier>, syntax: Syntax) -> Self {
        Self {
            schema: schema.into(),
            syntax,
            names_ignore_case: false,
            longest_name: None,
            exclusive: None,
            published: None,
        }
    }
}

/// What a transaction can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transactions {
    /// Changes to both rows and tables.
    Full,
    /// Changes to rows only. The host sends other steps outside transactions.
    RowsOnly,
    /// There are no transactions, but each statement is atomic. The host makes each write a single [`Step::Insert`] or
    /// [`Step::Merge`], and finds out whether it happened with [`Request::Landed`]. This mode requires [`Locks::Lease`]
    /// and [`MergeStyle::Statement`].
    None,
}

/// How two runs of one model are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Locks {
    /// The host uses [`Request::Lock`]. The warehouse must enforce primary keys, and writers of different rows of a
    /// table must not conflict.
    Native,
    /// The host keeps a lease for each target, in a one-row table.
    Lease,
}

/// The fastest way to merge in this warehouse. All styles produce the same rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeStyle {
    /// Update the rows that match, and insert the others.
    UpdateInsert,
    /// Delete the rows that match, and insert.
    DeleteInsert,
    /// One [`Step::Merge`].
    Statement,
}

/// What a connected warehouse can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Capabilities {
    /// The server's name and version, for people.
    pub server: String,
    /// What a transaction can hold.
    pub transactions: Transactions,
    /// How runs are kept apart.
    pub locks: Locks,
    /// How to merge.
    pub merge: MergeStyle,
    /// Whether a batch may be staged in a temporary table.
    #[serde(default)]
    pub temporary_tables: bool,
    /// Whether it can group a large table by [`Expr::ToMultiple`](crate::Expr::ToMultiple), and test each row against an
    /// `IN` list of several thousand integers, in about the time of a scan.
    #[serde(default)]
    pub key_ranges: bool,
    /// Set where a text's declared length bears on the warehouse's speed, to the most bytes of UTF-8 that the native type
    /// `varchar(n)` can have. The host then keeps a source's lengths, and widens a column when its source's grows, unless
    /// the column is named in a map `text_lengths` of the model's layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_varchar: Option<u32>,
}

impl Capabilities {
    /// A server that needs nothing but plain SQL and transactions of the given kind.
    pub fn new(server: impl Into<String>, transactions: Transactions) -> Self {
        Self {
            server: server.into(),
            transactions,
            locks: Locks::Lease,
            merge: MergeStyle::UpdateInsert,
            temporary_tables: false,
            key_ranges: false,
            longest_varchar: None,
        }
    }
}

/// How many rows a step touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Affected {
    /// The total. Inserts, updates, deletes and merges must report it.
    pub rows: Option<u64>,
    /// How many of a merge's rows were inserted.
    pub inserted: Option<u64>,
    /// How many of a merge's rows were deleted.
    pub deleted: Option<u64>,
}

impl Affected {
    /// A known number of rows.
    pub fn rows(rows: u64) -> Self {
        Self { rows: Some(rows), ..Self::default() }
    }
}

/// Whether a name is a table's or a view's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// A table.
    Table,
    /// A view.
    View,
}

/// A table or view that exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableInfo {
    /// Which it is.
    pub kind: TableKind,
    /// Its columns in order, each with its native type.
    pub columns: Vec<Column>,
    /// The columns that the warehouse fills when an insert leaves them out: identity columns,
    /// generated ones, and those with a default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub defaulted: Vec<Identifier>,
    /// For a view, a text that changes whenever its definition does. A view that has none is defined again in every run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    /// Whether it is a view whose columns follow those of its query without its being defined again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_query: bool,
}

impl TableInfo {
    /// A table or view with these columns.
    pub fn new(kind: TableKind, columns: Vec<Column>) -> Self {
        Self { kind, columns, defaulted: Vec::new(), definition: None, follows_query: false }
    }
}

/// The answer to [`Request::Lock`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LockReply {
    /// This connection has the lock.
    Acquired,
    /// Someone else has the lock. The text describes them, as far as the warehouse can tell.
    HeldBy(String),
}

/// What a plugin may tell the host at any time. The host ignores those it does not know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Something the user should know.
    Warning(String),
    /// A cost, such as `bytes_billed`. The host sums each by name in the model's report.
    Usage(String, u64),
    /// A line for the debug log, sent only after [`Request::Log`]. The host hides secrets in it.
    Log(LogEntry),
}

/// A line for the host's debug log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LogEntry {
    /// What happened.
    pub message: String,
    /// The statement that was sent, if the line is about one.
    pub sql: Option<String>,
    /// How many microseconds it took.
    pub micros: Option<u64>,
}
