//! Works on all that the ledger has of a target: finds whose it was, gives it to another target, or deletes it.
//!
//! Each change is one statement, and can be repeated.

use std::collections::BTreeMap;

use alluvia_abi::{Expr, Locks, Select, Step};

use super::history::parse_variant;
use super::tables::{DETAILS, HISTORY, MODELS, PARTITIONS, RUNNING, TableSpec, update};
use super::{Address, Ledger};
use crate::host::Connection;
use crate::plan::sql::{aggregate, all, column, delete, is, table};
use crate::{Result, RunKind};

/// The tables that tell of runs, not all of which need exist. Each row has a `target`.
const RUNS: [&TableSpec; 3] = [&HISTORY, &DETAILS, &RUNNING];

/// What the history tells of a target.
#[derive(Clone, Default)]
pub(crate) struct Past {
    /// The names of the models that have written it, the latest last.
    pub models: Vec<String>,
    /// Whether any run set out to make its table.
    pub was_made: bool,
}

impl Ledger {
    /// The past of every target that has a history.
    pub(crate) fn read_pasts(&self, conn: &mut Connection) -> Result<BTreeMap<String, Past>> {
        let group_by = Vec::from(["target", "model", "kind"].map(column));
        let values = group_by.iter().cloned().chain([Expr::Max(Box::new(column("started_at")))]);
        let runs = aggregate(table(&self.table(&HISTORY), "h"), values);
        let mut rows = self.read(conn, &HISTORY, Select { group_by, ..runs })?;
        rows.sort_by_key(|row| row.last().and_then(|started| started.as_instant()));
        let mut pasts = BTreeMap::<_, Past>::new();
        for row in &rows {
            let [target, model, kind, _] = &row[..] else { continue };
            let past = pasts.entry(target.to_string()).or_default();
            past.models.push(model.to_string());
            past.was_made |=
                matches!(parse_variant(kind), Some(RunKind::First | RunKind::Full | RunKind::View));
        }
        Ok(pasts)
    }

    fn runs(&self, conn: &mut Connection) -> Result<Vec<&'static TableSpec>> {
        let contents = self.contents(conn)?;
        Ok(RUNS.into_iter().filter(|spec| contents.has(spec)).collect())
    }
}

impl Address {
    /// Makes the target's runs and partitions those of another address and model. The address may be the same.
    pub(crate) fn hand_over(&self, conn: &mut Connection, to: &Self, model: &str) -> Result<()> {
        for spec in self.ledger.runs(conn)?.into_iter().chain([&PARTITIONS]) {
            let mut set = vec![("target", to.key.as_str().into()), ("model", model.into())];
            set.retain(|(name, _)| spec.1.iter().any(|(own, _)| own == name));
            conn.execute(update(self.ledger.table(spec), set, is("target", &*self.key)))?;
        }
        Ok(())
    }

    /// The step that gives the head with number `from` a later number.
    pub(crate) fn renumber_head(&self, from: i64, to: i64) -> Step {
        let filter = all([is("target", &*self.key), is("seq", from)]);
        update(self.ledger.table(&MODELS), vec![("seq", to.into())], filter)
    }

    pub(crate) fn delete_partitions(&self, conn: &mut Connection) -> Result<()> {
        self.delete_from(conn, &PARTITIONS)
    }

    pub(crate) fn delete_runs(&self, conn: &mut Connection) -> Result<()> {
        self.ledger.runs(conn)?.into_iter().try_for_each(|spec| self.delete_from(conn, spec))
    }

    /// Deletes the heads, and then the lease, which releases it.
    pub(crate) fn delete_heads(&self, conn: &mut Connection) -> Result<()> {
        self.delete_from(conn, &MODELS)?;
        if conn.capabilities.locks == Locks::Lease {
            conn.execute(Step::DropTable(self.lease()))?;
        }
        Ok(())
    }

    fn delete_from(&self, conn: &mut Connection, spec: &TableSpec) -> Result<()> {
        self.ledger.delete(conn, delete(&self.ledger.table(spec), is("target", &*self.key)))
    }
}
