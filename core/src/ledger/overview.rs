//! Reads what the ledger says of many targets at once, in a query for each of its tables.

use std::collections::HashMap;

use alluvia_abi::{Condition, Expr, JoinKind, Order, Select, Value};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::tables::{HISTORY, MODELS, PARTITIONS, TableSpec};
use super::{Generation, Ledger, Record};
use crate::host::Connection;
use crate::plan::sql::{
    aggregate, all, column, column_of, equal, filtered, joined, literal, select, subquery, table,
    unnamed,
};
use crate::{HistoryEntry, PartitionCounts, Result};

/// Warehouses limit the length of a list, so for more targets than this the rows of all are read.
const LONGEST_LIST: usize = 200;
/// A target may have a million partitions, so only those of so many are held at once.
const PARTITIONED_AT_ONCE: usize = 100;

/// The part of a partition's entry that says whether it failed.
#[derive(Deserialize)]
struct Verdict {
    error: Option<IgnoredAny>,
}

fn is_among<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Condition {
    Condition::In(column(name), values.into_iter().map(literal).collect())
}

impl Ledger {
    /// A query for the rows of a table that have the greatest `rank` of their target. It may give other targets' too.
    fn latest_rows(&self, spec: &TableSpec, rank: &str, targets: &[&str]) -> Select {
        let rows = || table(&self.table(spec), "t");
        let latest = Select {
            filter: (targets.len() <= LONGEST_LIST)
                .then(|| is_among("target", targets.iter().copied())),
            group_by: vec![column("target")],
            ..aggregate(rows(), [column("target"), Expr::Max(Box::new(column(rank)))])
        };
        let on = [("target", "v0"), (rank, "v1")]
            .map(|(own, other)| equal(column_of("t", own), column_of("latest", other)));
        let columns = spec.1.iter().map(|(name, _)| unnamed(column_of("t", *name)));
        joined(select(rows(), columns), JoinKind::Inner, subquery(latest, "latest"), all(on))
    }

    /// The newest head of each of these targets that has one, or the error that says that it is damaged.
    pub(crate) fn heads_of(
        &self,
        conn: &mut Connection,
        targets: &[&str],
    ) -> Result<HashMap<String, Result<Record>>> {
        let record = |row: &Vec<Value>| {
            let [target, sequence, entry] = row.as_slice() else { return None };
            let (target, sequence) = (target.to_string(), sequence.as_integer()?);
            let record = self.decode(&target, entry).map(|head| Record { sequence, head });
            Some((target, record))
        };
        let mut query = self.latest_rows(&MODELS, "seq", targets);
        // A head may have been written twice. The limit tells an adapter that the result needs no bulk route.
        query.limit = (targets.len() <= LONGEST_LIST).then_some(4 * targets.len() as u64);
        Ok(conn.fetch(query)?.values.iter().filter_map(record).collect())
    }

    /// The latest recorded run of each of these targets that has one.
    pub(crate) fn last_runs_of(
        &self,
        conn: &mut Connection,
        targets: &[&str],
    ) -> Result<HashMap<String, HistoryEntry>> {
        // A run that failed after its commit has two rows, and the one that took longer has its outcome.
        let order = ["milliseconds", "error"]
            .map(|name| Order { expr: column_of("t", name), descending: true });
        let latest =
            Select { order_by: order.into(), ..self.latest_rows(&HISTORY, "started_at", targets) };
        let run = |row: &Vec<Value>| {
            let target = row.first()?.to_string();
            Self::history_of(&target, row).map(|entry| (target, entry))
        };
        Ok(self.read(conn, &HISTORY, latest)?.iter().rev().filter_map(run).collect())
    }

    /// How the partitions of a generation of each target stand, or the error that says that an entry is damaged.
    pub(crate) fn partition_counts_of(
        &self,
        conn: &mut Connection,
        targets: &[(&str, &Generation)],
    ) -> Result<HashMap<String, Result<PartitionCounts>>> {
        let mut counts = HashMap::new();
        for some in targets.chunks(PARTITIONED_AT_ONCE) {
            let filter = all([
                is_among("target", some.iter().map(|(target, _)| *target)),
                is_among("generation", some.iter().map(|(_, generation)| &*generation.id)),
            ]);
            let columns = PARTITIONS.1.iter().map(|(name, _)| unnamed(column(*name)));
            let query = filtered(table(&self.table(&PARTITIONS), "p"), columns, filter);
            let rows = self.read(conn, &PARTITIONS, query)?;
            let mut latest = HashMap::<_, HashMap<_, _>>::new();
            for row in &rows {
                let [target, generation, key, sequence, entry] = row.as_slice() else { continue };
                let own = latest.entry((target.to_string(), generation.to_string())).or_default();
                let found = (sequence.as_integer().unwrap_or(0), entry);
                let known = own.entry(key.to_string()).or_insert(found);
                *known = if found.0 > known.0 { found } else { *known };
            }
            for (target, generation) in some {
                let own = latest.remove(&(target.to_string(), generation.id.clone()));
                let entries = own.unwrap_or_default().into_values();
                counts.insert(target.to_string(), self.count(target, generation, entries));
            }
        }
        Ok(counts)
    }

    fn count<'e>(
        &self,
        target: &str,
        generation: &Generation,
        entries: impl Iterator<Item = (i64, &'e Value)>,
    ) -> Result<PartitionCounts> {
        let mut counts = PartitionCounts::default();
        for (sequence, entry) in entries {
            counts.listed += 1;
            match self.decode::<Verdict>(target, entry)?.error {
                None => counts.succeeded += 1,
                Some(_) if Some(sequence) > generation.last_unlisted_failure => counts.failed += 1,
                Some(_) => {}
            }
        }
        Ok(counts)
    }
}
