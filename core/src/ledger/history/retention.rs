//! Deletes the history of a watch's old rounds, which would otherwise grow by a row for each model every second.
//!
//! Each outcome and kind of run is counted apart. So successes never push a failure out, and the latest build, which
//! schedules and `prune` look for, always stays.

use std::collections::BTreeMap;

use alluvia_abi::{Condition, Expr, Order, Value};

use super::variant_name;
use crate::host::Connection;
use crate::ledger::Ledger;
use crate::ledger::tables::{DETAILS, HISTORY, RUNNING};
use crate::plan::sql::{
    all, column, delete, filtered, greater, is, literal, named, not, select, subquery, table,
};
use crate::{Outcome, Result, failpoint};

/// What the id of a watch's round has in it, unlike that of any other run.
pub(crate) const ROUND_MARK: &str = "-watch";

/// Other runs are kept for ever and may be millions, so only so many rows beyond the kept ones are looked at.
const REACH: i64 = 2000;
const RUNS_AT_ONCE: usize = 500;

fn kept_runs() -> i64 {
    if failpoint::is_set("short_history") { 2 } else { 1000 }
}

pub(crate) fn rounds_between_trims() -> u64 {
    if failpoint::is_set("short_history") { 2 } else { 100 }
}

impl Ledger {
    /// Deletes each round that has enough later runs of its model, outcome and kind. It needs no lock, since a run
    /// looks only for its own rows.
    pub(crate) fn trim_rounds(&self, conn: &mut Connection) -> Result<()> {
        let contents = self.contents(conn)?;
        if !contents.has(&HISTORY) {
            return Ok(());
        }
        for ((target, outcome), runs) in self.old_rounds(conn)? {
            for runs in runs.chunks(RUNS_AT_ONCE) {
                let runs =
                    Condition::In(column("run_id"), runs.iter().cloned().map(literal).collect());
                let own = |also| all([is("target", &*target), runs.clone(), also]);
                // The history goes last, since only it leads to the others. A round that could not note its end
                // would look killed without it.
                if contents.has(&RUNNING) {
                    self.delete(conn, delete(&self.table(&RUNNING), own(all([]))))?;
                }
                if contents.has(&DETAILS) {
                    // A run that failed after its commit has two rows, and its statement belongs to the failure.
                    let is_success = variant_name(Outcome::Succeeded) == outcome.as_str().into();
                    let spare = is_success.then(|| Condition::IsNull(column("statement")));
                    self.delete(conn, delete(&self.table(&DETAILS), own(all(spare))))?;
                }
                self.delete(conn, delete(&self.table(&HISTORY), own(is("outcome", &*outcome))))?;
            }
        }
        Ok(())
    }

    /// The ids of the rounds to delete, by target and outcome.
    fn old_rounds(&self, conn: &mut Connection) -> Result<BTreeMap<(String, String), Vec<Value>>> {
        let columns = || ["target", "outcome", "run_id"].map(|name| named(column(name), name));
        let alike = ["target", "model", "outcome", "kind"].map(column).into();
        let newest = vec![Order { expr: column("started_at"), descending: true }];
        let place = named(Expr::RowNumber(alike, newest), "place");
        let ranked =
            select(table(&self.table(&HISTORY), "h"), columns().into_iter().chain([place]));
        let is_beyond = |place: i64| greater(column("place"), literal(place));
        let is_old = all([is_beyond(kept_runs()), not(is_beyond(kept_runs() + REACH))]);
        let mut rounds = BTreeMap::<_, Vec<_>>::new();
        for row in conn.fetch(filtered(subquery(ranked, "r"), columns(), is_old))?.values {
            if let [target, outcome, run_id] = &row[..]
                && run_id.to_string().contains(ROUND_MARK)
            {
                let group = (target.to_string(), outcome.to_string());
                rounds.entry(group).or_default().push(run_id.clone());
            }
        }
        Ok(rounds)
    }
}
