//! Defines a plugin's replies to the requests that every warehouse answers.

use serde::{Deserialize, Serialize};

use crate::{Column, Identifier, Syntax};
#[cfg(doc)]
use crate::{Request, Step};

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
