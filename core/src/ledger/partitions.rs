//! Records the outcome of each partition. Entries are never updated: a later entry supersedes an earlier one.

use std::collections::HashMap;

use alluvia_abi::{Comparison, Condition, Value};

use super::tables::{PARTITIONS, encode};
use super::{Address, Entry, Generation, PartitionEntry, Record};
use crate::Result;
use crate::host::Connection;
use crate::plan::sql::{all, column, delete, filtered, is, literal, not, table, unnamed};

impl PartitionEntry {
    pub(crate) fn rows(&self) -> u64 {
        self.counts.map_or(0, |counts| counts.read)
    }

    pub(crate) fn row(&self, address: &Address, generation: &str, key: &str) -> Result<Entry> {
        let names = [&address.key, generation, key].map(Value::from);
        Ok(Entry::Partition(
            names.into_iter().chain([self.sequence.into(), encode(self)?]).collect(),
        ))
    }
}

#[derive(Debug, Default)]
pub(crate) struct PartitionEntries {
    pub latest: HashMap<String, PartitionEntry>,
    /// The sequence numbers of the entries that later ones have superseded.
    pub superseded: Vec<i64>,
}

impl PartitionEntries {
    /// Whether a run has ever written this partition, even if a later one failed.
    pub(crate) fn is_written(&self, key: &str) -> bool {
        self.latest.get(key).is_some_and(|entry| entry.counts.is_some())
    }

    /// Whether any partition has ever been written.
    pub(crate) fn any_written(&self) -> bool {
        self.latest.values().any(|entry| entry.counts.is_some())
    }

    /// Whether no partition's latest write had any rows.
    pub(crate) fn wrote_no_rows(&self) -> bool {
        self.latest.values().all(|entry| entry.rows() == 0)
    }

    pub(crate) fn note_lost(&mut self, generation: &Generation) {
        for entry in self.latest.values_mut() {
            entry.lost =
                generation.lost.as_ref().is_some_and(|lost| lost.contains(&entry.sequence));
        }
    }

    pub(crate) fn add(&mut self, key: String, mut entry: PartitionEntry) {
        match self.latest.get_mut(&key) {
            Some(same) if same.sequence == entry.sequence => {}
            Some(other) => {
                if other.sequence < entry.sequence {
                    std::mem::swap(other, &mut entry);
                }
                self.superseded.push(entry.sequence);
            }
            None => drop(self.latest.insert(key, entry)),
        }
    }
}

impl Address {
    pub(crate) fn partitions(
        &self,
        conn: &mut Connection,
        of: &Generation,
    ) -> Result<PartitionEntries> {
        let columns = ["partition_key", "seq", "entry"].map(|name| unnamed(column(name)));
        let filter = all([is("target", &*self.key), is("generation", &*of.id)]);
        let query = filtered(table(&self.ledger.table(&PARTITIONS), "p"), columns, filter);
        let mut entries = PartitionEntries::default();
        for row in &self.ledger.read(conn, &PARTITIONS, query)? {
            if let [key, sequence, entry] = &row[..] {
                let sequence = sequence.as_integer().unwrap_or(0);
                let entry = self.ledger.decode(&self.key, entry)?;
                entries.add(key.to_string(), PartitionEntry { sequence, ..entry });
            }
        }
        Ok(entries)
    }

    /// Deletes the superseded entries, and those of every generation that the head no longer has.
    pub(crate) fn compact_partitions(
        &self,
        conn: &mut Connection,
        record: &Record,
        superseded: &[i64],
    ) -> Result<()> {
        let dead = all([
            all(record.head.generations().map(|live| not(is("generation", &*live.id)))),
            // A run that lost its lock must not touch what its successor has written.
            Condition::Compare(column("seq"), Comparison::LessOrEqual, literal(record.sequence)),
        ]);
        let lists = superseded.chunks(1000).map(|sequences| {
            Condition::In(column("seq"), sequences.iter().map(|number| literal(*number)).collect())
        });
        [dead].into_iter().chain(lists).try_for_each(|stale| {
            let filter = all([is("target", &*self.key), stale]);
            self.ledger.delete(conn, delete(&self.ledger.table(&PARTITIONS), filter))
        })
    }
}
