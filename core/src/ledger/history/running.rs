//! Records which models each run has started. A run deletes its rows when it ends, so any rows that remain belong to
//! runs that are still going or were killed.

use alluvia_abi::{Step, Value};

use super::time;
use crate::host::Connection;
use crate::ledger::Ledger;
use crate::ledger::tables::RUNNING;
use crate::plan::sql::{column, delete, is, select, table, unnamed};
use crate::{HistoryEntry, Outcome, Result, RowCounts};

pub(crate) const KILLED: &str = "the process ended without recording an outcome";

impl Ledger {
    /// Records that this process has started a run. Each of `models` is a target and its model's name.
    pub(crate) fn begin_run(
        &self,
        run_id: &str,
        started: i128,
        models: &[(String, String)],
    ) -> Step {
        let process = std::process::id().to_string();
        let start_ticks =
            start_ticks(&process).map(|ticks| format!("/{ticks}")).unwrap_or_default();
        let holder = format!("process {process}{start_ticks} on {}", machine());
        let row = |(target, model): &(String, String)| {
            let [target, run_id, model, holder] = [target, run_id, model, &holder].map(Value::from);
            vec![target, run_id, model, Value::Timestamp(started), holder]
        };
        self.insert(&RUNNING, models.iter().map(row).collect())
    }

    pub(crate) fn end_run(&self, run_id: &str) -> Step {
        delete(&self.table(&RUNNING), is("run_id", run_id))
    }

    /// Returns each run whose process ended without recording an outcome, with its target. If `in_doubt` is set, it
    /// also returns the runs that may still be going, such as those on other machines.
    pub(crate) fn read_unfinished(
        &self,
        connection: &mut Connection,
        in_doubt: bool,
    ) -> Result<Vec<(String, HistoryEntry)>> {
        let columns = RUNNING.1.iter().map(|(name, _)| unnamed(column(*name)));
        let rows = connection.fetch(select(table(&self.table(&RUNNING), "r"), columns))?.values;
        Ok(rows.iter().filter_map(|row| unfinished(row, in_doubt)).collect())
    }
}

fn unfinished(row: &[Value], in_doubt: bool) -> Option<(String, HistoryEntry)> {
    let [target, run_id, model, started, holder] = row else { return None };
    let error = match is_alive(&holder.to_string()) {
        Some(false) => format!("{KILLED} ({holder})"),
        None if in_doubt => format!("killed, or still running ({holder})"),
        _ => return None,
    };
    let entry = HistoryEntry {
        run_id: run_id.to_string(),
        model: model.to_string(),
        started_at: time(started),
        seconds: 0.0,
        outcome: Outcome::Interrupted,
        kind: None,
        rows: RowCounts::default(),
        error: Some(error),
        phases: Default::default(),
        statement: None,
    };
    Some((target.to_string(), entry))
}

fn machine() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Whether the holder's process is still running. This is known only on the same machine, and only with `/proc`.
fn is_alive(holder: &str) -> Option<bool> {
    let (process, on) = holder.strip_prefix("process ")?.split_once(" on ")?;
    let (process, recorded) = process.split_once('/').filter(|_| on == machine())?;
    Some(start_ticks(process).is_some_and(|start_ticks| start_ticks == recorded))
}

/// Returns a running process's start time in ticks since boot, which tells it from a later process with the same id.
fn start_ticks(process: &str) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.parse::<u32>().ok()?));
    let stat = stat.ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    // A zombie process has ended, even though its parent has not yet collected it.
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}
