//! What a run counts of a model: its rows, partitions, batches and files.

use derive_more::AddAssign;
use serde::{Deserialize, Serialize};

/// Numbers of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, AddAssign)]
#[serde(default)]
#[non_exhaustive]
pub struct RowCounts {
    /// Those that the query gave.
    pub read: u64,
    /// Those added to the table; in a full build, all of them.
    pub inserted: u64,
    /// Those changed in it; in a snapshot, the versions closed.
    pub updated: u64,
    /// Those removed from it by an incremental run.
    pub deleted: u64,
    /// Those left out of it under `on_bad_rows: quarantine`, which do not count as read.
    #[serde(skip_serializing_if = "is_zero")]
    pub rejected: u64,
}

impl RowCounts {
    /// Whether any row of the table was inserted, updated or deleted.
    pub(crate) fn has_changes(&self) -> bool {
        self.inserted + self.updated + self.deleted > 0
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Numbers of partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionCounts {
    /// Those that the list holds.
    pub listed: usize,
    /// Those that landed in this run.
    pub succeeded: usize,
    /// Those that failed in this run.
    pub failed: usize,
}

/// Numbers of time batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BatchCounts {
    /// Those that landed in this run.
    pub succeeded: usize,
    /// Those that failed in this run.
    pub failed: usize,
}

/// Numbers of an export's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportCounts {
    /// Those that it has now.
    pub files: usize,
    /// Those that this run wrote.
    pub written: usize,
    /// Those that this run removed.
    pub removed: usize,
}
