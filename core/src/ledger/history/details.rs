//! Keeps the phases of each model's run, and the statement that failed.

use alluvia_abi::{Condition, Step, Value};

use super::storable;
use crate::host::Connection;
use crate::ledger::tables::DETAILS;
use crate::ledger::{Address, Ledger};
use crate::plan::sql::{all, column, filtered, is, literal, table, unnamed};
use crate::{HistoryEntry, ModelReport, Result};

/// Even in characters of four bytes, this many fit a column of 65,535.
const LONGEST_STATEMENT: usize = 16_000;
const RUNS_AT_ONCE: usize = 500;

impl Ledger {
    /// Builds a row of the table. The caller must already have masked any secrets in the report's error.
    pub(crate) fn details_row(target: &str, run_id: &str, report: &ModelReport) -> Vec<Value> {
        let statement = report.error.as_ref().and_then(|error| error.statement());
        vec![
            target.into(),
            run_id.into(),
            serde_json::to_string(&report.phases).ok().into(),
            statement.map(|sql| storable(sql, LONGEST_STATEMENT)).into(),
        ]
    }

    pub(crate) fn write_details(&self, rows: Vec<Vec<Value>>) -> Step {
        self.insert(&DETAILS, rows)
    }
}

impl Address {
    /// Fills in the phases and the statements of some of this target's runs.
    pub(crate) fn add_details(
        &self,
        conn: &mut Connection,
        entries: &mut [&mut HistoryEntry],
    ) -> Result<()> {
        for entries in entries.chunks_mut(RUNS_AT_ONCE) {
            let runs = entries.iter().map(|entry| literal(entry.run_id.as_str())).collect();
            let filter = all([is("target", &*self.key), Condition::In(column("run_id"), runs)]);
            let columns = DETAILS.1.iter().skip(1).map(|(name, _)| unnamed(column(*name)));
            let query = filtered(table(&self.ledger.table(&DETAILS), "d"), columns, filter);
            for row in conn.fetch(query)?.values {
                let [run_id, phases, statement] = &row[..] else { continue };
                let run_id = run_id.to_string();
                let Some(entry) = entries.iter_mut().find(|it| it.run_id == run_id) else {
                    continue;
                };
                entry.phases = serde_json::from_str(&phases.to_string()).unwrap_or_default();
                entry.statement = (!statement.is_null()).then(|| statement.to_string());
            }
        }
        Ok(())
    }
}
