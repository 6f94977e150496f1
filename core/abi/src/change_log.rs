//! Defines the messages with which the host follows a source's log of changes.
//!
//! A *position* is a point in the log between two transactions. It is a text that only the adapter reads, so it may
//! hold an offset, a set of transaction IDs, a table's version or a time. Each table has its own.

use serde::{Deserialize, Serialize};

use crate::{Column, Error, Identifier, SourceTable, TableName};

/// Names what a source keeps for one mirror and one destination, such as a replication slot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    /// The mirror's name, for people. It may hold any character.
    pub name: String,
    /// Sixteen hexadecimal digits that differ for each mirror and destination.
    pub id: String,
    /// What keeps the log, if an administrator made that. The adapter then never makes or removes it.
    pub slot: Option<String>,
    /// What says which tables are logged, if an administrator made that. The adapter then never changes it.
    pub publication: Option<String>,
}

/// A request about a change log. A run sends `Open`, then for each round `Read`, `Next` until the round ends, and
/// `Release`, all on one connection, which it then closes. The documentation of each variant names its reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum LogRequest {
    /// Changes nothing. Replies with a [`LogStatus`].
    Status {
        /// The subscription, which need not exist.
        subscription: Subscription,
        /// The tables that it would follow.
        tables: Vec<TableName>,
    },
    /// Makes the subscription if it is missing, has it log these tables and no others, and fixes the *stop*: the one
    /// moment as of which this run copies every table. Replies with an [`OpenedLog`].
    Open {
        /// The subscription.
        subscription: Subscription,
        /// The tables, and how far the copy of each has got.
        tables: Vec<Subscriber>,
    },
    /// Begins a round, which reads the changes of tables that [follow](Standing::Follows) the log. Replies with null.
    Read {
        /// The tables. [`Changes`] refers to each by its place in this list.
        tables: Vec<LogRead>,
        /// The round should end at the first chance after about this many bytes of changes.
        bytes: u64,
    },
    /// Replies with the round's next [`Changes`], and for rows fills `arrow_out`. No `Finish` follows.
    Next,
    /// Says that only the log after these tables' positions is still needed. The host has stored them. A position that cannot
    /// be followed any more is ignored, and an empty list means the stop. Replies with null.
    Release(Vec<(TableName, String)>),
    /// Removes what `Open` made, if it exists. Replies with a list of texts that name what was removed.
    Drop(Subscription),
}

/// A table of a subscription.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscriber {
    /// The table.
    pub table: TableName,
    /// The columns by which the host matches its rows: the table's own key, one that the user named, or none. If the log
    /// cannot say by these which row an update or a delete is of, the table stands [`Apart`](Standing::Apart).
    pub key: Vec<Identifier>,
    /// The position as of which its copy is exact, if there is one.
    pub position: Option<String>,
    /// The [`fingerprint`](LoggedTable::fingerprint) that it had at that position.
    pub fingerprint: Option<String>,
}

/// What a subscription costs its source, and whether it can work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LogStatus {
    /// The source's own name for what keeps the log.
    pub slot: String,
    /// How much log the source keeps for it. It is absent if it does not exist, or keeps none.
    pub held_bytes: Option<u64>,
    /// Why `Open` would fail: all the missing rights and settings, with a hint that mends them.
    pub problem: Option<Error>,
}

/// A log whose stop is fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenedLog {
    /// Lets other connections [read tables](crate::SnapshotOf::shared) as of the stop, while this one is open. If
    /// the source cannot do that, each table is read in a later snapshot that has [its own position](crate::Snapshot::position),
    /// and the tables need not agree with one another until the next run.
    pub snapshot: Option<String>,
    /// The subscription as it is now.
    pub status: LogStatus,
    /// Whether the subscription was made just now.
    pub is_new: bool,
    /// The tables, in the order of the request. One that does not exist as of the stop is null.
    pub tables: Vec<Option<LoggedTable>>,
}

/// A table as of a log's stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoggedTable {
    /// Its definition.
    pub table: SourceTable,
    /// As [`SourceTable::fingerprint`], but it also changes if the log may have left the table out for a while.
    pub fingerprint: String,
    /// How its copy can reach the stop.
    pub standing: Standing,
}

impl LoggedTable {
    /// A table with this standing.
    pub fn new(table: SourceTable, fingerprint: String, standing: Standing) -> Self {
        Self { table, fingerprint, standing }
    }
}

/// How a table's copy can reach a log's stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// The log has all its changes since its position.
    Follows,
    /// It has no position, its fingerprint differs, or the log since its position is gone. The host reads all its rows.
    Joins {
        /// Its position once it is copied as of the stop. If there can be none yet, it joins again in the next run.
        position: Option<String>,
        /// Whether the log since its position is gone, of which the host warns.
        has_gap: bool,
    },
    /// The log cannot carry it exactly, or not without harm to the source. The text says why. The host scans it.
    Apart(String),
}

/// What a round reads of one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogRead {
    /// The table.
    pub table: TableName,
    /// The columns that are wanted, which include the key.
    pub columns: Vec<Identifier>,
    /// As [`Subscriber::key`].
    pub key: Vec<Identifier>,
    /// The position after which its changes are wanted.
    pub since: String,
}

/// A part of a round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Changes {
    /// Committed changes of one table, in the order in which they happened. One transaction may span several of these.
    Rows {
        /// The table's place in the round's list.
        table: usize,
        /// The stream's columns: an `Int16` with each row's [`Operation`], and then those that were asked for, with
        /// the types that a query gives them.
        columns: Vec<Column>,
        /// How many rows the stream has.
        rows: u64,
    },
    /// A table's changes cannot be given exactly, as after a truncation. The host reads all its rows instead.
    Unreadable {
        /// The table's place in the round's list.
        table: usize,
        /// Why.
        reason: String,
    },
    /// The round is over, and has given every change up to these positions and none after them.
    End {
        /// A position for each table of the round, including those that were unreadable. An unreadable
        /// table may have none, and then joins the log again in the next run.
        positions: Vec<Option<String>>,
        /// Whether they are the stop.
        is_last: bool,
    },
}

/// What a row of [`Changes::Rows`] means. A change of key is a `Delete` of the old key, and then an `Update`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i16)]
#[non_exhaustive]
pub enum Operation {
    /// The row is new, and all its values are given.
    Insert = 1,
    /// The row with this key now has these values, all of which are given.
    Update = 2,
    /// The row with this key is gone. Its other values are ignored, but for a table with no key all must be given.
    Delete = 3,
    /// The row with this key was written, but the log lacks some of its values. The host reads it as of the stop, or later.
    Touch = 4,
}
