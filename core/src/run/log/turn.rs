//! What a mirror's log hands to one of its tables for one round.

use std::sync::atomic::{AtomicBool, Ordering};

use alluvia_abi::SourceTable;

use super::Backlog;
use crate::RowCounts;
use crate::ledger::LogPosition;

pub(crate) struct Turn {
    pub round: i64,
    /// Whether the round ends at the run's stop. Only then may a table be read at its source.
    pub is_last: bool,
    pub way: Way,
    /// The table as of the stop.
    pub table: SourceTable,
    /// The round of the table's own last commit, as it was when the log was asked for its changes.
    pub since_round: Option<i64>,
    /// What the earlier rounds of this run wrote.
    pub earlier: RowCounts,
    pub(super) position: Option<LogPosition>,
    pub(super) snapshot: String,
    pub(super) spoilt: AtomicBool,
}

/// How a table reaches the round's end.
pub(crate) enum Way {
    Log(Backlog),
    /// All its rows are compared, for this reason.
    Compare(String),
    /// The log does not carry it, for this reason.
    Scan(String),
}

impl Turn {
    pub(crate) const OTHER_KEY: &str = "its rows are not matched by the key that the log has";

    /// Notes that the table can no longer be read as of the stop.
    pub(crate) fn spoil(&self) {
        self.spoilt.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_spoilt(&self) -> bool {
        self.spoilt.load(Ordering::SeqCst)
    }

    /// The snapshot in which the table is to be read.
    pub(crate) fn snapshot(&self) -> Option<String> {
        (!self.is_spoilt()).then(|| self.snapshot.clone())
    }

    /// The position that commits with the table's rows.
    pub(crate) fn position(&self) -> Option<LogPosition> {
        self.position.clone().filter(|_| !self.is_spoilt())
    }
}
