//! Makes random batches. They draw on only a few values, so that NULLs, repeats and ties are common.

use alluvia_abi::{Column, SqlType, Value};
use fastrand::Rng;

use super::rules::{Definition, Merge, OnSchemaChange, Row, Strategy, same_in};
use crate::fixture::TIMESTAMP;

pub(super) const HOUR: i128 = 3_600_000_000_000;
/// This is midnight on 2024-01-01.
pub(super) const EARLIEST: i128 = 473_352 * HOUR;

pub(super) struct Batch {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Row>,
}

pub(super) fn column(name: &str) -> Column {
    let ty = match name {
        "grp" | "val" => SqlType::Text,
        "ts" => TIMESTAMP,
        _ => SqlType::Int64,
    };
    Column::new(name, ty)
}

/// The properties that all batches of one sequence share.
pub(super) struct Shape<'a> {
    definition: &'a Definition,
    previous: Vec<Row>,
}

impl<'a> Shape<'a> {
    pub(super) fn new(definition: &'a Definition) -> Self {
        Self { definition, previous: Vec::new() }
    }

    /// Rows that the model would refuse are made rare, so that most runs write something.
    pub(super) fn next_batch(&mut self, rng: &mut Rng, run: i128) -> Batch {
        let Definition { strategy, key, on_schema_change, .. } = *self.definition;
        let rarity = if on_schema_change == OnSchemaChange::Fail { 14 } else { 4 };
        let mut columns = vec!["id", "grp", "ts", "n", "val"];
        rng.shuffle(&mut columns);
        if rng.u8(..rarity) == 0 {
            columns.retain(|name| *name != "val");
        }
        if rng.u8(..rarity) == 0 {
            columns.push("extra");
        }

        let size = if rng.u8(..8) == 0 { 0 } else { rng.usize(2..10) };
        let mut rows: Vec<_> = (0..size).map(|_| self.row(rng, run)).collect();
        let unique = strategy.is_snapshot()
            || matches!(strategy, Strategy::Merge(Merge { latest_by: false, .. }));
        if unique && rng.u8(..8) != 0 {
            for row in std::mem::take(&mut rows) {
                if !rows.iter().any(|kept| same_in(key, kept, &row)) {
                    rows.push(row);
                }
            }
        }
        if matches!(strategy, Strategy::TimestampSnapshot { .. }) && rng.u8(..8) != 0 {
            rows.retain(|row| !row["ts"].is_null());
        }
        self.previous.clone_from(&rows);
        rows.iter_mut().for_each(|row| row.retain(|name, _| columns.contains(name)));
        Batch { columns, rows }
    }

    /// Repeats a row of the last batch, or makes a new one whose time tends to be later.
    fn row(&self, rng: &mut Rng, run: i128) -> Row {
        if let Some(row) = rng.choice(&self.previous).filter(|_| rng.u8(..3) == 0) {
            return row.clone();
        }
        let values = [
            ("id", Value::Integer(rng.i64(1..4))),
            ("grp", ["a", "A"][rng.usize(..2)].into()),
            ("ts", Value::Timestamp(EARLIEST + (run + rng.i128(0..4)) * HOUR)),
            ("n", Value::Integer(rng.i64(0..4))),
            ("val", ["", "a", "B", "é"][rng.usize(..4)].into()),
            ("extra", Value::Integer(rng.i64(0..2))),
        ];
        let or_null = |(name, value)| (name, if rng.u8(..6) == 0 { Value::Null } else { value });
        values.into_iter().map(or_null).collect()
    }
}
