//! Defines the messages with which the host lists a source's tables, and reads them as of one moment.

use serde::{Deserialize, Serialize};

use crate::{Identifier, TableName};

/// The reply to [`Request::Catalog`](crate::Request::Catalog).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Catalog {
    /// A text that is the same for all connections to this database, by whatever address, and for no other database.
    pub database: Option<String>,
    /// The durable tables. A partitioned table is one table, and its partitions are not listed.
    pub tables: Vec<SourceTable>,
}

/// A table that can be mirrored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceTable {
    /// Its name.
    pub name: TableName,
    /// Its columns, in order.
    pub columns: Vec<Identifier>,
    /// Columns that the source keeps unique and never NULL. A key that is declared but not enforced does not count.
    #[serde(default)]
    pub key: Vec<Identifier>,
    /// A SQL condition for the table's own rows, if a query of it also gives those of other tables.
    #[serde(default)]
    pub filter: Option<String>,
    /// A text that changes, and never changes back, whenever rows may have changed with no new version and nothing in
    /// the log: by DDL, for example, or by a failover. The host then compares all rows.
    pub fingerprint: String,
    /// Whether a [`Snapshot`] of it has a version.
    #[serde(default)]
    pub row_versions: bool,
    /// Why the source's change log cannot carry it, if it has a log that cannot.
    #[serde(default)]
    pub not_logged: Option<String>,
}

impl SourceTable {
    /// A table with no key and no row versions.
    pub fn new(name: TableName, columns: Vec<Identifier>, fingerprint: String) -> Self {
        let (key, filter, not_logged) = Default::default();
        Self { name, columns, key, filter, fingerprint, row_versions: false, not_logged }
    }
}

/// What [`Request::BeginSnapshot`](crate::Request::BeginSnapshot) asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SnapshotOf {
    /// The one table that will be read, for a mirror. A query of it must then give all its rows or fail, whatever
    /// policies it has. If there is none, a user's queries will be read.
    pub table: Option<TableName>,
    /// The [`version`](Snapshot::version) of an earlier snapshot of that table.
    pub since: Option<String>,
    /// The [snapshot of a log](crate::OpenedLog::snapshot) that is open on another connection. This one must see
    /// exactly the same rows.
    pub shared: Option<String>,
}

/// A snapshot that has begun.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The table as the snapshot sees it. It is absent if none was named, or if it does not exist.
    pub table: Option<SourceTable>,
    /// What a later snapshot needs in order to find the rows that were written after this one.
    pub version: Option<String>,
    /// The table's position in the change log, if that log has no [snapshot to share](crate::OpenedLog::snapshot).
    pub position: Option<String>,
    /// The rows that were written since [`SnapshotOf::since`].
    pub written: Written,
}

/// The rows of a table that were written between two snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Written {
    /// It is not known, so all rows are read.
    #[default]
    Unknown,
    /// No row was inserted, updated or deleted.
    Nothing,
    /// A SQL condition on the table's unqualified columns. It must pass every row that the earlier snapshot did not see
    /// as it is now, however long ago its transaction began. It may pass others too.
    Where(String),
}
