//! Reads and writes the history of past runs. A run writes its history row in the same transaction as its data, so the
//! row also tells whether a commit took place when the reply to it was lost.

mod details;
mod retention;
mod running;

use std::collections::{BTreeMap, HashMap};

use alluvia_abi::{Condition, Expr, Order, Select, Step, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::retention::{ROUND_MARK, rounds_between_trims};
pub(crate) use self::running::KILLED;
use super::tables::HISTORY;
use super::{Address, Ledger};
use crate::host::Connection;
use crate::plan::sql::{
    all, begins_with, column, filtered, is, limited, literal, named, not, table, unnamed,
};
use crate::{HistoryEntry, ModelReport, Outcome, Result, RowCounts, RunKind};

/// Errors are cut to this many characters, since some warehouses hold no more than 65,535 bytes in a column.
const LONGEST_ERROR: usize = 4000;

impl Ledger {
    /// Builds a row of the history table. The caller must already have masked any secrets in the report's error.
    pub(crate) fn history_row(
        target: &str,
        run_id: &str,
        started: i128,
        report: &ModelReport,
    ) -> Vec<Value> {
        let RowCounts { read, inserted, updated, deleted, .. } = report.rows;
        let mut row = vec![
            target.into(),
            run_id.into(),
            report.model.as_str().into(),
            Value::Timestamp(started),
            Value::Integer((report.seconds * 1000.0).round() as i64),
            variant_name(report.outcome),
            variant_name(report.kind),
        ];
        row.extend(
            [read, inserted, updated, deleted].map(|rows| Value::from(i64::try_from(rows).ok())),
        );
        row.push(report.error.as_ref().map(Self::error_text).into());
        row
    }

    /// Parses a [`history_row`](Self::history_row), or returns `None` if it belongs to another target.
    pub(crate) fn history_of(target: &str, row: &[Value]) -> Option<HistoryEntry> {
        entry(row.split_first().filter(|(own, _)| own.to_string() == target)?.1)
    }

    /// Returns an error's text in a form that any warehouse can store: shortened, and without NUL characters.
    pub(crate) fn error_text(error: &crate::Error) -> String {
        storable(&error.to_string(), LONGEST_ERROR)
    }

    /// The models of a mirror that failed in its latest run. The ledger has no head for one that has never succeeded.
    pub(crate) fn failed_tables(&self, conn: &mut Connection, mirror: &str) -> Result<Vec<String>> {
        let runs = |value, also| {
            filtered(
                table(&self.table(&HISTORY), "h"),
                [named(value, "v")],
                all([begins_with("model", mirror), also]),
            )
        };
        let latest =
            self.read(conn, &HISTORY, runs(Expr::Max(Box::new(column("run_id"))), all([])))?;
        let Some(latest) = latest.into_iter().flatten().find(|id| !id.is_null()) else {
            return Ok(Vec::new());
        };
        let failed = all([is("run_id", latest), is("outcome", variant_name(Outcome::Failed))]);
        Ok(conn
            .fetch(runs(column("model"), failed))?
            .values
            .iter()
            .flatten()
            .map(Value::to_string)
            .collect())
    }

    /// When the latest run with this outcome began, for each target that has one. The run `apart` does not count.
    pub(crate) fn latest_starts(
        &self,
        conn: &mut Connection,
        outcome: Outcome,
        apart: &str,
    ) -> Result<HashMap<String, i128>> {
        let columns =
            [unnamed(column("target")), named(Expr::Max(column("started_at").into()), "v")];
        let filter = all([is("outcome", variant_name(outcome)), not(is("run_id", apart))]);
        let query = Select {
            group_by: vec![column("target")],
            ..filtered(table(&self.table(&HISTORY), "h"), columns, filter)
        };
        let start = |row: Vec<Value>| Some((row.first()?.to_string(), row.get(1)?.as_instant()?));
        Ok(self.read(conn, &HISTORY, query)?.into_iter().filter_map(start).collect())
    }

    pub(crate) fn write_history(&self, rows: Vec<Vec<Value>>) -> Step {
        self.insert(&HISTORY, rows)
    }
}

impl Address {
    /// The target's latest runs, newest first.
    pub(crate) fn read_history(
        &self,
        conn: &mut Connection,
        limit: usize,
    ) -> Result<Vec<HistoryEntry>> {
        // A run that failed after its commit has two rows. The later one has the final outcome, so we keep that.
        let rows = u64::try_from(limit.saturating_mul(2)).unwrap_or(u64::MAX).min(u32::MAX.into());
        let mut entries = self.history(conn, Vec::new(), rows)?;
        entries.dedup_by(|earlier, later| earlier.run_id == later.run_id);
        entries.truncate(limit);
        Ok(entries)
    }

    /// Returns the history entry of this run for this target, if the run committed one.
    pub(crate) fn find_commit(
        &self,
        conn: &mut Connection,
        run_id: &str,
    ) -> Result<Option<HistoryEntry>> {
        Ok(self.history(conn, vec![is("run_id", run_id)], 1)?.pop())
    }

    pub(crate) fn last_success(
        &self,
        conn: &mut Connection,
        kinds: &[RunKind],
    ) -> Result<Option<HistoryEntry>> {
        let kinds = kinds.iter().map(|kind| literal(variant_name(kind))).collect();
        let (succeeded, kind) =
            (variant_name(Outcome::Succeeded), Condition::In(column("kind"), kinds));
        Ok(self.history(conn, vec![is("outcome", succeeded), kind], 1)?.pop())
    }

    fn history(
        &self,
        conn: &mut Connection,
        tests: Vec<Condition>,
        rows: u64,
    ) -> Result<Vec<HistoryEntry>> {
        let columns = HISTORY.1.iter().skip(1).map(|(name, _)| unnamed(column(*name)));
        let order = ["started_at", "milliseconds", "error"];
        let order = order.map(|name| Order { expr: column(name), descending: true });
        let filter = all([is("target", &*self.key)].into_iter().chain(tests));
        let newest = Select {
            order_by: order.into(),
            ..filtered(table(&self.ledger.table(&HISTORY), "h"), columns, filter)
        };
        let rows = self.ledger.read(conn, &HISTORY, limited(newest, rows))?;
        Ok(rows.iter().filter_map(|row| entry(row)).collect())
    }
}

fn entry(row: &[Value]) -> Option<HistoryEntry> {
    let [
        run_id,
        model,
        started,
        milliseconds,
        outcome,
        kind,
        read,
        inserted,
        updated,
        deleted,
        error,
    ] = row
    else {
        return None;
    };
    let count = |value: &Value| value.as_integer().unwrap_or(0).unsigned_abs();
    Some(HistoryEntry {
        run_id: run_id.to_string(),
        model: model.to_string(),
        started_at: time(started),
        seconds: count(milliseconds) as f64 / 1000.0,
        outcome: parse_variant(outcome).unwrap_or(Outcome::Failed),
        kind: parse_variant(kind),
        rows: RowCounts {
            read: count(read),
            inserted: count(inserted),
            updated: count(updated),
            deleted: count(deleted),
            ..RowCounts::default()
        },
        error: (!error.is_null()).then(|| error.to_string()),
        phases: BTreeMap::new(),
        statement: None,
    })
}

fn storable(text: &str, characters: usize) -> String {
    text.chars().filter(|c| *c != '\0').take(characters).collect()
}

fn time(stored: &Value) -> String {
    stored.as_instant().map_or(stored.clone(), Value::TimestampTz).to_string()
}

fn variant_name(variant: impl Serialize) -> Value {
    serde_json::to_value(variant).ok().as_ref().and_then(|json| json.as_str()).into()
}

pub(super) fn parse_variant<T: DeserializeOwned>(name: &Value) -> Option<T> {
    serde_json::from_value(name.to_string().into()).ok()
}
