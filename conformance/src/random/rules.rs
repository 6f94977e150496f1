//! Computes what a run must do to a table, on rows in memory. This shares no code with the planner,
//! whose SQL it checks.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use alluvia_abi::Value;

use super::batches::{Batch, HOUR};

/// A column that a row lacks is NULL in it.
pub(super) type Row = BTreeMap<&'static str, Value>;

/// If a run must fail, the error is a word that its message must contain.
type Outcome<T = ()> = Result<T, &'static str>;

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub strategy: Strategy,
    pub key: &'static [&'static str],
    pub on_schema_change: OnSchemaChange,
    /// The lookback in hours of the cursor on `ts`, if the model has one.
    pub lookback: Option<i128>,
}

#[derive(Clone, Copy)]
pub(super) enum Strategy {
    Append,
    Merge(Merge),
    DeleteInsert,
    /// The groups are the values of `id + n`.
    PartitionOverwrite,
    TimestampSnapshot {
        invalidate: bool,
    },
    CheckSnapshot {
        only_n: bool,
        invalidate: bool,
    },
}

impl Strategy {
    pub(super) fn is_snapshot(self) -> bool {
        matches!(self, Self::TimestampSnapshot { .. } | Self::CheckSnapshot { .. })
    }
}

/// `latest_by` is on `ts`, `delete_when` is `n = 0`, and the others say which columns change.
#[derive(Clone, Copy, Default)]
pub(super) struct Merge {
    pub latest_by: bool,
    pub delete_when: bool,
    pub only_n: bool,
    pub except_n: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnSchemaChange {
    Fail,
    Ignore,
    AppendNewColumns,
    Rebuild,
}

/// A model's table, which has no columns until it exists.
#[derive(Clone, Default)]
pub(super) struct Table {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Row>,
    watermark: Option<i128>,
}

impl Table {
    /// Returns the table after a run that starts at `now` and whose query gives `batch`.
    pub(super) fn after(
        &self,
        definition: &Definition,
        batch: &Batch,
        now: Value,
    ) -> Outcome<Self> {
        let mut table = self.with_columns_for(definition, batch)?;
        let mut rows = batch.rows.clone();
        if let Some((hours, watermark)) = definition.lookback.zip(table.watermark) {
            let in_window = |row: &Row| time(row).is_none_or(|at| at >= watermark - hours * HOUR);
            let whole_keys = matches!(definition.strategy, Strategy::DeleteInsert);
            rows.retain(|row| {
                let of_key = |other: &&Row| whole_keys && same_in(definition.key, row, other);
                in_window(row) || batch.rows.iter().filter(of_key).any(in_window)
            });
        }
        table.watermark = table.watermark.max(rows.iter().filter_map(time).max());
        rows.iter_mut().for_each(|row| row.retain(|name, _| table.columns.contains(name)));

        let key = definition.key;
        match definition.strategy {
            Strategy::Append if definition.lookback.is_some() => {
                table.replace(rows, |old, new| match (time(old), time(new)) {
                    (Some(old), Some(new)) => old >= new,
                    (old, new) => old == new,
                });
            }
            Strategy::Append => table.rows.extend(rows),
            Strategy::DeleteInsert => table.replace(rows, |old, new| same_in(key, old, new)),
            Strategy::PartitionOverwrite => {
                let sum = |row: &Row| Some(row["id"].as_integer()? + row["n"].as_integer()?);
                table.replace(rows, |old, new| sum(old) == sum(new));
            }
            Strategy::Merge(merge) => table.merge(merge, key, &batch.columns, rows)?,
            Strategy::TimestampSnapshot { invalidate }
            | Strategy::CheckSnapshot { invalidate, .. } => {
                table.snapshot(definition, &batch.columns, &rows, &now)?;
                if invalidate && !rows.is_empty() {
                    let gone = |old: &&mut Row| !rows.iter().any(|new| same_in(key, old, new));
                    table.rows.iter_mut().filter(gone).for_each(|old| close(old, &now));
                }
            }
        }
        Ok(table)
    }

    fn with_columns_for(&self, definition: &Definition, batch: &Batch) -> Outcome<Self> {
        let own = self.own_columns();
        let new: Vec<_> = batch.columns.iter().filter(|name| !own.contains(name)).collect();
        let changed = !new.is_empty() || own.iter().any(|name| !batch.columns.contains(name));
        let mode = definition.on_schema_change;
        if self.rows.is_empty() || (changed && mode == OnSchemaChange::Rebuild) {
            let mut columns = batch.columns.clone();
            if definition.strategy.is_snapshot() {
                columns.extend(["_valid_from", "_valid_to", "_is_current"]);
            }
            return Ok(Self { columns, ..Self::default() });
        }
        let mut table = self.clone();
        match mode {
            OnSchemaChange::Fail if changed => return Err("does not match the schema"),
            OnSchemaChange::AppendNewColumns => table.columns.extend(new),
            _ => {}
        }
        Ok(table)
    }

    fn own_columns(&self) -> Vec<&'static str> {
        self.columns.iter().copied().filter(|name| !name.starts_with('_')).collect()
    }

    fn replace(&mut self, rows: Vec<Row>, replaces: impl Fn(&Row, &Row) -> bool) {
        self.rows.retain(|old| !rows.iter().any(|new| replaces(old, new)));
        self.rows.extend(rows);
    }

    fn merge(&mut self, merge: Merge, key: &[&str], order: &[&str], mut rows: Vec<Row>) -> Outcome {
        if merge.latest_by {
            let by: Vec<_> = std::iter::once(&"ts").chain(order).collect();
            rows.sort_by(|a, b| {
                let orders = by.iter().map(|name| compare(cell(b, name), cell(a, name)));
                orders.fold(Ordering::Equal, Ordering::then)
            });
        } else {
            refuse_repeats(key, &rows)?;
        }
        for (at, new) in rows.iter().enumerate() {
            let place = self.rows.iter().position(|old| same_in(key, old, new));
            let beaten = rows[..at].iter().any(|later| same_in(key, later, new))
                || place.is_some_and(|at| merge.latest_by && time(&self.rows[at]) > time(new));
            let deletes = merge.delete_when && new["n"] == Value::Integer(0);
            match place {
                _ if beaten => {}
                Some(at) if deletes => drop(self.rows.remove(at)),
                Some(at) => {
                    let changes =
                        |name: &str| if name == "n" { !merge.except_n } else { !merge.only_n };
                    for name in self.columns.iter().filter(|name| changes(name)) {
                        self.rows[at].insert(name, cell(new, name).clone());
                    }
                }
                None if deletes => {}
                None => self.rows.push(new.clone()),
            }
        }
        Ok(())
    }

    fn snapshot(
        &mut self,
        definition: &Definition,
        given: &[&str],
        rows: &[Row],
        now: &Value,
    ) -> Outcome {
        let checked = match definition.strategy {
            Strategy::CheckSnapshot { only_n: true, .. } => Some(vec!["n"]),
            Strategy::CheckSnapshot { .. } => {
                Some(given.iter().copied().filter(|name| self.columns.contains(name)).collect())
            }
            _ => None,
        };
        let (repeats, undated) =
            (refuse_repeats(definition.key, rows), rows.iter().any(|row| time(row).is_none()));
        if checked.is_none() && undated {
            // If the batch has both faults, the run may report either.
            return Err(if repeats.is_ok() { "NULL" } else { "" });
        }
        repeats?;
        for new in rows {
            let mut start = if checked.is_some() { now.clone() } else { new["ts"].clone() };
            // Versions are pushed in order, so the last one of a key is its latest.
            if let Some(last) = self.rows.iter_mut().rfind(|old| same_in(definition.key, old, new))
            {
                let changed = match &checked {
                    Some(columns) => !same_in(columns, last, new),
                    None => time(new) > time(last),
                };
                if is_current(last) && !changed {
                    continue;
                }
                // A key that comes back counts as absent from its deletion until now, at least.
                if !is_current(last) && compare(&start, &last["_valid_to"]).is_le() {
                    start = now.clone();
                }
                close(last, &start);
                start = later(&start, &last["_valid_to"]);
            }
            let mut version = new.clone();
            version.extend([("_valid_from", start), ("_is_current", Value::Boolean(true))]);
            self.rows.push(version);
        }
        Ok(())
    }
}

fn is_current(version: &Row) -> bool {
    version["_is_current"] == Value::Boolean(true)
}

/// Ends a current version. Its end is never put before its start.
fn close(version: &mut Row, at: &Value) {
    if is_current(version) {
        let end = later(at, &version["_valid_from"]);
        version.extend([("_valid_to", end), ("_is_current", Value::Boolean(false))]);
    }
}

fn later(a: &Value, b: &Value) -> Value {
    std::cmp::max_by(a, b, |a, b| compare(a, b)).clone()
}

fn refuse_repeats(key: &[&str], rows: &[Row]) -> Outcome {
    let repeats = |(at, row)| rows[..at].iter().any(|other| same_in(key, other, row));
    if rows.iter().enumerate().any(repeats) { Err("key") } else { Ok(()) }
}

fn cell<'a>(row: &'a Row, name: &str) -> &'a Value {
    row.get(name).unwrap_or(&Value::Null)
}

fn time(row: &Row) -> Option<i128> {
    row["ts"].as_instant()
}

/// NULL is the least value.
fn compare(a: &Value, b: &Value) -> Ordering {
    a.compare(b).unwrap_or_else(|| b.is_null().cmp(&a.is_null()))
}

/// Whether two rows agree in some columns. NULL agrees with NULL.
pub(super) fn same_in(columns: &[&str], a: &Row, b: &Row) -> bool {
    columns.iter().all(|name| cell(a, name) == cell(b, name))
}

pub(super) fn cells(rows: &[Row], columns: &[&str]) -> Vec<Vec<Value>> {
    rows.iter().map(|row| columns.iter().map(|name| cell(row, name).clone()).collect()).collect()
}
