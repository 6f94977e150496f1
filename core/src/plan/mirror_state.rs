//! What the ledger keeps of a mirror: how far each table's copy has got, and where each stands in the source's log.

use std::collections::BTreeMap;

use alluvia_abi::{Identifier, SourceTable, TableName};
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
    pub mirror: String,
    pub schema: Option<Identifier>,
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
    }
}

impl LogState {
    fn short(target: &str) -> String {
        digest([target])[..10].to_owned()
    }

    /// The position as of which a table is exact. Its own counts only if a run was stopped before it wrote this head.
    pub(crate) fn position_of(&self, target: &str, own: &LogPosition) -> Option<String> {
        if own.round > self.round {
            return Some(own.position.clone());
        }
        let short = Self::short(target);
        self.positions
            .iter()
            .find(|(_, targets)| targets.contains(&short))
            .map(|(position, _)| position.clone())
    }

    pub(crate) fn set_positions<'a>(&mut self, targets: impl Iterator<Item = (&'a str, &'a str)>) {
        self.positions.clear();
        for (target, position) in targets {
            self.positions.entry(position.to_owned()).or_default().push(Self::short(target));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_own_position_counts_only_while_it_is_newer_than_its_mirrors() {
        let mut mirror = LogState { round: 5, ..LogState::default() };
        mirror.set_positions([("app.orders", "moved")].into_iter());
        let own = |round| LogPosition { position: "own".into(), fingerprint: String::new(), round };
        assert_eq!(mirror.position_of("app.orders", &own(5)).as_deref(), Some("moved"));
        assert_eq!(mirror.position_of("app.orders", &own(6)).as_deref(), Some("own"));
        assert_eq!(mirror.position_of("app.let_go", &own(3)), None);
    }
}
