//! Defines the host's requests.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::{Affected, Capabilities, Event, LockReply, Locks, Profile, TableInfo, Transactions};
use crate::{
    Column, ColumnChange, FilePath, Grant, Identifier, Layout, Listing, LogRequest, Query, Script,
    SnapshotOf, Step, TableName, Value,
};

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
