//! A journal holds everything that one commit adds to the ledger.

use alluvia_abi::{Line, Step, Value};
use serde::{Deserialize, Serialize};

use super::tables::{HISTORY, PARTITIONS};
use super::{Address, Head, Ledger, Record};
use crate::Result;

/// A ledger row that is committed together with a head. Writing the same row twice does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Partition(Vec<Value>),
    History(Vec<Value>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub sequence: i64,
    pub head: Head,
    pub entries: Vec<Entry>,
}

impl Journal {
    /// The commit that follows number `sequence`. No two partitions' entries share a number, since they are deleted by it. So
    /// a commit of several takes a number for each, and the head has the last.
    pub(crate) fn after(sequence: i64, head: Head, entries: Vec<Entry>) -> Self {
        let partitions = entries.iter().filter(|it| matches!(it, Entry::Partition(_))).count();
        Self { sequence: sequence + partitions.max(1) as i64, head, entries }
    }
}

impl From<Journal> for Record {
    fn from(journal: Journal) -> Self {
        Self { sequence: journal.sequence, head: journal.head }
    }
}

impl Address {
    /// The lines that copy a commit to the ledger's tables. The entries come first, so that a stored head never lacks them.
    pub(crate) fn write_journal(&self, journal: &Journal) -> Result<Vec<Line>> {
        let entries = self.ledger.write_entries(&journal.entries);
        Ok(entries.into_iter().chain([self.insert_head(journal)?]).map(Line::Execute).collect())
    }
}

impl Ledger {
    pub(crate) fn write_entries(&self, entries: &[Entry]) -> Vec<Step> {
        let (mut partitions, mut history) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::Partition(row) => partitions.push(row.clone()),
                Entry::History(row) => history.push(row.clone()),
            }
        }
        let filled = [(&PARTITIONS, partitions), (&HISTORY, history)].into_iter();
        filled
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(to, rows)| self.insert(to, rows))
            .collect()
    }
}
