//! Defines how an incremental model finds its new rows and writes them.

use alluvia_abi::Identifier;

use crate::project::deletes::Deletes;
use crate::project::lookback::Lookback;
use crate::template::Template;

#[derive(Clone, Debug)]
pub(crate) struct Incremental {
    pub strategy: Strategy,
    pub on_schema_change: OnSchemaChange,
    pub state: Option<StateQuery>,
    /// A model with partitions or with the `partition_overwrite` strategy never has a cursor.
    pub cursor: Option<Cursor>,
    /// It is set if rows go when their keys do, unless the model is a snapshot that reads its whole source.
    pub deletes: Option<Deletes>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Strategy {
    Append,
    Merge(MergeOptions),
    DeleteInsert {
        key: Key,
        /// SQL predicates on the table, aliased `target`.
        predicates: Vec<String>,
    },
    /// `by` is a SQL expression, and is absent only in a partitioned model.
    PartitionOverwrite {
        by: Option<String>,
    },
    /// A snapshot never has partitions.
    Snapshot(Snapshot),
}

impl Strategy {
    pub(crate) fn key(&self) -> Option<&Key> {
        match self {
            Self::Merge(MergeOptions { key, .. })
            | Self::Snapshot(Snapshot { key, .. })
            | Self::DeleteInsert { key, .. } => Some(key),
            Self::Append | Self::PartitionOverwrite { .. } => None,
        }
    }
}

/// One or more distinct columns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Key {
    columns: Vec<Identifier>,
    /// Whether it has SQL's own meaning: a NULL in it matches nothing, and rows that the table lacks may repeat it.
    pub is_loose: bool,
}

impl Key {
    pub(crate) fn new(columns: Vec<Identifier>) -> Option<Self> {
        let repeats = columns.iter().enumerate().any(|(at, name)| columns[..at].contains(name));
        (!columns.is_empty() && !repeats).then_some(Self { columns, is_loose: false })
    }

    pub(crate) fn columns(&self) -> &[Identifier] {
        &self.columns
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MergeOptions {
    pub key: Key,
    pub latest_by: Option<Identifier>,
    /// A SQL predicate on the batch's rows.
    pub delete_when: Option<String>,
    pub update: UpdateColumns,
    /// SQL predicates on the table, aliased `target`.
    pub predicates: Vec<String>,
}

/// The columns that a merge changes in a row that exists.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UpdateColumns {
    All,
    Only(Vec<Identifier>),
    Except(Vec<Identifier>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub key: Key,
    pub change: SnapshotChange,
    pub hard_deletes: HardDeletes,
}

/// How a snapshot detects that a row has changed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SnapshotChange {
    Timestamp {
        updated_at: Identifier,
    },
    /// Compares these columns, or all of them if there is no list.
    Check {
        columns: Option<Vec<Identifier>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HardDeletes {
    Ignore,
    Invalidate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnSchemaChange {
    Fail,
    Ignore,
    AppendNewColumns,
    /// Like `AppendNewColumns`, but also widens a column's type to hold the new values.
    Evolve,
    /// Like `Evolve`, but also drops the columns that the batch lacks.
    SyncAllColumns,
    Rebuild,
}

#[derive(Clone, Debug)]
pub(crate) struct StateQuery {
    pub sql: Template,
    /// The connector that the query runs on. It defaults to the model's output.
    pub connector: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cursor {
    pub column: Identifier,
    pub lookback: Lookback,
}
