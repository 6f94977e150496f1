//! What a mirror's log hands to one of its tables for one round.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvia_abi::SourceTable;

use super::Backlog;
use crate::RowCounts;
use crate::ledger::LogPosition;
use crate::sync::locked;

pub(crate) struct Turn {
    pub round: i64,
    /// Whether the round ends at the run's stop. Only then may a table be read at its source.
    pub is_last: bool,
    pub way: Way,
    /// The table as of the stop.
    pub table: SourceTable,
    /// The round of the table's own last commit, as it was when the log was asked for its changes.
    pub since_round: Option<i64>,
    pub earlier: Earlier,
    pub(super) position: Option<String>,
    pub(super) fingerprint: String,
    pub(super) snapshot: Option<String>,
    /// What the table has committed in this round. It is `None` if it has committed nothing.
    pub(super) committed: Mutex<Option<Option<LogPosition>>>,
    pub(super) spoilt: AtomicBool,
}

/// What the earlier rounds of this run wrote to a table, and how long that took.
#[derive(Clone, Copy, Default)]
pub(crate) struct Earlier {
    pub rows: RowCounts,
    pub seconds: f64,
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
    pub(crate) const AS_TEXT: &str = "some of its columns are copied as text";

    /// Notes that the table can no longer be read as of the stop.
    pub(crate) fn spoil(&self) {
        self.spoilt.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_spoilt(&self) -> bool {
        self.spoilt.load(Ordering::SeqCst)
    }

    /// The snapshot in which the table is to be read.
    pub(crate) fn snapshot(&self) -> Option<String> {
        self.snapshot.clone().filter(|_| !self.is_spoilt())
    }

    /// The position that commits with the table's rows. If they were `scanned`, that is what their snapshot said of it.
    pub(crate) fn position(&self, scanned: Option<Option<String>>) -> Option<LogPosition> {
        let position = match scanned {
            _ if matches!(self.way, Way::Scan(_)) => None,
            Some(own) if self.snapshot().is_none() => own,
            _ => self.position.clone(),
        };
        Some(LogPosition {
            position: position?,
            fingerprint: self.fingerprint.clone(),
            round: self.round,
        })
    }

    pub(crate) fn note_commit(&self, position: Option<LogPosition>) {
        *locked(&self.committed) = Some(position);
    }
}
