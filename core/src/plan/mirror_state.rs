//! What the ledger keeps of a mirror: how far each table's copy has got, and where each stands in the source's log.

use std::collections::BTreeMap;

use alluvia_abi::{Identifier, SourceTable, Subscription, TableName};
use serde::{Deserialize, Serialize};

use super::built::digest;

/// A mirrored table's checkpoint, which commits with its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableState {
    pub mirror: String,
    pub source: TableName,
    /// These two let the table's model be made without its source.
    pub key: Vec<Identifier>,
    pub row_versions: bool,
    /// How it is kept up to date, and why.
    pub method: String,
    /// A digest of the source's fingerprint. It is empty if the next run must compare all rows.
    pub fingerprint: String,
    /// A short digest of each column's name and type at the source.
    pub types: String,
    /// What became of rows that were gone, since another choice must look at all of them again.
    pub hard_deletes: String,
    /// For a copy, digests of its source's address and of its identity. One of them must stay the same.
    pub origin: Vec<String>,
    /// How many commits have changed its rows or its columns.
    pub writes: u64,
    pub version: Option<String>,
    pub log: Option<LogPosition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogPosition {
    pub position: String,
    pub fingerprint: String,
    /// The number of the mirror's round that committed it.
    pub round: i64,
}

/// The head of a mirror that follows a log. It is committed after its tables, and moves the positions of those that
/// had no changes, so that they need no commit of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogState {
    /// These let the subscription be found and removed once the mirror's file has changed or gone.
    pub subscription: Subscription,
    pub connector: String,
    pub schema: Option<Identifier>,
    pub owner: String,
    /// The source's name for what keeps the log.
    pub slot: String,
    pub round: i64,
    /// Digests of the targets that stand at each position. One that is not here has been let go.
    pub positions: BTreeMap<String, Vec<String>>,
}

impl TableState {
    pub(crate) fn source_table(&self) -> SourceTable {
        let mut table = SourceTable::new(self.source.clone(), Vec::new(), String::new());
        (table.key, table.row_versions) = (self.key.clone(), self.row_versions);
        table
    }

    /// Makes the next run compare all rows, because something else than a run has written to the table.
    pub(crate) fn forget(&mut self) {
        (self.fingerprint, self.version, self.log) = Default::default();
        self.writes += 1;
    }
}

impl LogState {
    /// An entry is of one commit of a table, so that it cannot be taken for the position after a later one.
    fn entry(target: &str, own_round: i64) -> String {
        digest([target, &own_round.to_string()])[..10].to_owned()
    }

    /// The position as of which a table is exact. Its own counts only if a run was stopped before it wrote this head.
    pub(crate) fn position_of(&self, target: &str, own: &LogPosition) -> Option<String> {
        if own.round > self.round {
            return Some(own.position.clone());
        }
        let entry = Self::entry(target, own.round);
        self.positions
            .iter()
            .find(|(_, entries)| entries.contains(&entry))
            .map(|(position, _)| position.clone())
    }

    /// Each table is given as its target, the round of its own last commit, and its position.
    pub(crate) fn set_positions<'a>(
        &mut self,
        tables: impl Iterator<Item = (&'a str, i64, &'a str)>,
    ) {
        self.positions.clear();
        for (target, own_round, position) in tables {
            self.positions
                .entry(position.to_owned())
                .or_default()
                .push(Self::entry(target, own_round));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_counts_only_for_the_commit_that_it_follows() {
        let mut mirror = LogState { round: 5, ..LogState::default() };
        mirror.set_positions([("app.orders", 3, "moved")].into_iter());
        let own = |round| LogPosition { position: "own".into(), fingerprint: String::new(), round };
        assert_eq!(mirror.position_of("app.orders", &own(3)).as_deref(), Some("moved"));
        assert_eq!(mirror.position_of("app.orders", &own(6)).as_deref(), Some("own"));
        assert_eq!(mirror.position_of("app.orders", &own(5)), None);
        assert_eq!(mirror.position_of("app.let_go", &own(3)), None);
    }
}
