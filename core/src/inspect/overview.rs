//! What one connector says of all the models that `status` asks about. The number of queries hardly grows with theirs.

use std::collections::{BTreeMap, HashMap, HashSet};

use alluvia_abi::{Identifier, Request, TableInfo, TableName};

use super::history::LedgerFacts;
use crate::connect::PooledConnection;
use crate::ledger::{Address, Generation, HISTORY, Head, MODELS, Record};
use crate::{HistoryEntry, PartitionCounts, Result};

/// For no more tables than this, it is cheaper to ask for each than to list their schema.
const FEW_TABLES: usize = 8;
const DESCRIBED_AT_ONCE: usize = 200;

/// Each part is keyed by the ledger's names for the targets.
#[derive(Default)]
pub(super) struct Overview {
    pub existing: HashSet<String>,
    pub heads: HashMap<String, Result<Record>>,
    pub partitions: HashMap<String, Result<PartitionCounts>>,
    /// The latest recorded run, and then those that did not end in good order.
    pub runs: HashMap<String, Vec<HistoryEntry>>,
}

impl Overview {
    /// Reads all of the `shown` targets, and only the heads of their `inputs`.
    pub(super) fn read(
        conn: &mut PooledConnection,
        shown: &[Address],
        inputs: &[Address],
    ) -> Result<Self> {
        let Some(Address { ledger, .. }) = shown.iter().chain(inputs).next() else {
            return Ok(Self::default());
        };
        let LedgerFacts { contents, unfinished } = LedgerFacts::read(ledger, conn, false)?;
        let mut overview = Self { existing: existing(conn, shown)?, ..Self::default() };
        let keys = Vec::from_iter(shown.iter().chain(inputs).map(|it| it.key.as_str()));
        if contents.has(&HISTORY) && !shown.is_empty() {
            let last = ledger.last_runs_of(conn, &keys[..shown.len()])?;
            overview.runs = last.into_iter().map(|(target, run)| (target, vec![run])).collect();
        }
        for (target, run) in unfinished {
            overview.runs.entry(target).or_default().push(run);
        }
        if contents.has(&MODELS) {
            overview.heads = ledger.heads_of(conn, &keys)?;
        }
        let partitioned = keys[..shown.len()].iter().filter_map(|key| {
            Some((*key, generation(&overview.heads.get(*key)?.as_ref().ok()?.head)?))
        });
        overview.partitions = ledger.partition_counts_of(conn, &Vec::from_iter(partitioned))?;
        Ok(overview)
    }
}

/// During an unfinished full refresh, the partitions that count are those of the refresh.
fn generation(head: &Head) -> Option<&Generation> {
    let refresh = head.rebuild.as_ref().filter(|rebuild| !rebuild.generation.columns.is_empty());
    refresh.map(|rebuild| &rebuild.generation).or(head.built.as_ref()?.generation.as_ref())
}

/// The keys of the targets whose tables or views exist.
fn existing(conn: &mut PooledConnection, targets: &[Address]) -> Result<HashSet<String>> {
    let mut by_schema = BTreeMap::<_, Vec<_>>::new();
    targets.iter().for_each(|it| by_schema.entry(&it.table.schema).or_default().push(it));
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    for (schema, own) in by_schema {
        let listed: HashSet<Identifier> = match schema {
            Some(schema) if own.len() > FEW_TABLES => {
                conn.tables(schema, "")?.into_iter().collect()
            }
            _ => HashSet::new(),
        };
        // A list has no views, and may spell a name in another case, so it proves only that a table is there.
        for target in own {
            if listed.contains(&target.table.name) { &mut found } else { &mut unlisted }
                .push(target);
        }
    }
    for some in unlisted.chunks(DESCRIBED_AT_ONCE) {
        let names: Vec<TableName> = some.iter().map(|it| it.table.clone()).collect();
        let described: Vec<Option<TableInfo>> = match conn.is_remote() {
            true => conn.request(&Request::Describe(names))?,
            false => names.iter().map(|name| conn.table(name)).collect::<Result<_>>()?,
        };
        found.extend(some.iter().zip(described).filter_map(|(it, table)| table.and(Some(*it))));
    }
    Ok(found.into_iter().map(|it| it.key.clone()).collect())
}
