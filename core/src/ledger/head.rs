//! A target's head is the ledger entry that holds everything that the next run must know about the target.

use std::collections::{BTreeMap, BTreeSet};

use alluvia_abi::{
    Comparison, Condition, Layout, Locks, Order, Request, Select, Step, TableName, Value,
};
use serde::{Deserialize, Serialize};

use super::tables::{MODELS, encode, update_one};
use super::{Address, Entry, Journal, Ledger};
use crate::Result;
use crate::host::Connection;
use crate::plan::built::{Built, FormerName, Generation, digest};
use crate::plan::calendar::BatchState;
use crate::plan::mirror_state::LogState;
use crate::plan::sql::{
    all, any_row_where, begins_with, column, delete, filtered, greater, is, literal, select, table,
    unnamed,
};
use crate::plan::version::Version;

/// A head with its sequence number, which each commit increases. The number is zero if the target has no head.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub sequence: i64,
    pub head: Head,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    /// Describes the table as it is now, if it has been built.
    pub built: Option<Built>,
    /// A full refresh of partitions or batches that has begun and not finished.
    pub rebuild: Option<Rebuild>,
    /// A replacement of the table whose outcome is unknown. It is recorded where DDL cannot be part of a transaction.
    pub pending: Option<Pending>,
    /// A write whose outcome is unknown. It is recorded where the warehouse has no transactions.
    pub intent: Option<Box<Intent>>,
    /// A copy of the table with wider column types, which may or may not have replaced the table yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<TableCopy>,
    /// A rename that has begun and not finished. The heads of both names have it, and neither model runs meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renaming: Option<Renaming>,
    /// The head of a whole mirror has only this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogState>,
    /// A commit that leaves it out keeps that of the head before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rebuild {
    pub generation: Generation,
    /// The stage in which the new table is being built.
    pub table: TableName,
    /// The epoch that the new table will have. If the model is edited meanwhile, the refresh starts again.
    pub epoch: String,
    /// Whether a change to the model started the refresh, rather than a user's request.
    #[serde(default)]
    pub unasked: bool,
    /// For a model with batches, a digest of its SQL as rendered. Under other variables the refresh is not resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendered: Option<String>,
    /// The batches that the new table has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batches: Option<Box<BatchState>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Renaming {
    pub from: FormerName,
    /// The model's new name.
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableCopy {
    pub table: TableName,
    pub stage: TableName,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// The stage that replaces the table. A view has none.
    pub stage: Option<TableName>,
    pub layout: Layout,
    /// Describes the table once it has been replaced.
    pub built: Built,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub table: TableName,
    /// The adapter gives this marker before the write. The next run passes it back to ask whether the write happened.
    pub mark: String,
    /// The head to commit if the write turns out to have happened.
    pub head: Head,
    pub entry: Option<Entry>,
}

impl From<Built> for Head {
    fn from(built: Built) -> Self {
        Self { built: Some(built), ..Self::default() }
    }
}

impl Record {
    pub(crate) fn version(&self) -> Version {
        self.head.version.clone().unwrap_or_else(|| Version::unknown(self.sequence))
    }
}

impl Head {
    /// Whether a write was begun whose outcome the head does not tell yet.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.pending.is_some()
            || self.intent.is_some()
            || self.copy.is_some()
            || self.renaming.is_some()
    }

    /// Lists the stages that the head still refers to, which cleanup must not drop.
    pub(crate) fn stages(&self) -> impl Iterator<Item = &TableName> {
        let pending = self.pending.iter().filter_map(|pending| pending.stage.as_ref());
        let copy = self.copy.iter().map(|copy| &copy.stage);
        pending.chain(copy).chain(self.rebuild.iter().map(|rebuild| &rebuild.table))
    }

    /// Lists the generations whose partition entries still count.
    pub(super) fn generations(&self) -> impl Iterator<Item = &Generation> {
        let built = self.built.iter().chain(self.pending.iter().map(|pending| &pending.built));
        let rebuilt = self.rebuild.iter().map(|rebuild| &rebuild.generation);
        built.filter_map(|built| built.generation.as_ref()).chain(rebuilt)
    }
}

impl Ledger {
    pub(crate) fn read_head(&self, connection: &mut Connection, target: &str) -> Result<Record> {
        let columns = ["seq", "entry"].map(|name| unnamed(column(name)));
        let mut heads = filtered(table(&self.table(&MODELS), "m"), columns, is("target", target));
        // Old heads remain only under leases. Elsewhere we leave out the sort, which is most of this query's cost.
        if connection.capabilities.locks == Locks::Lease {
            heads.order_by = vec![Order { expr: column("seq"), descending: true }];
            heads.limit = Some(1);
        }
        let heads = connection.fetch(heads)?.values;
        let newest = heads.iter().max_by_key(|head| head.first().and_then(Value::as_integer));
        match newest.map(Vec::as_slice) {
            Some([sequence, entry]) => Ok(Record {
                sequence: sequence.as_integer().unwrap_or(0),
                head: self.decode(target, entry)?,
            }),
            _ => Ok(Record::default()),
        }
    }

    /// The heads of the targets whose keys begin with `schema` and a dot. A damaged one is left out.
    pub(crate) fn read_heads(
        &self,
        connection: &mut Connection,
        schema: &str,
    ) -> Result<BTreeMap<String, Head>> {
        let columns = ["target", "seq", "entry"].map(|name| unnamed(column(name)));
        let filter = Some(begins_with("target", schema));
        let heads = Select { filter, ..select(table(&self.table(&MODELS), "m"), columns) };
        let mut rows = self.read(connection, &MODELS, heads)?;
        rows.sort_by_key(|row| row.get(1).and_then(Value::as_integer));
        let newest: BTreeMap<_, _> =
            rows.iter().filter_map(|row| Some((row.first()?.to_string(), row.last()?))).collect();
        Ok(newest
            .into_iter()
            .filter_map(|(target, entry)| Some((target.clone(), self.decode(&target, entry).ok()?)))
            .collect())
    }

    /// The heads of the mirrors that have followed a log, whose keys end in `.*"`.
    pub(crate) fn read_logs(&self, connection: &mut Connection) -> Result<Vec<LogState>> {
        let targets = if self.exists(connection)? { self.targets(connection)? } else { Vec::new() };
        let heads = targets
            .iter()
            .filter(|target| target.ends_with(".*\""))
            .map(|target| self.read_head(connection, target));
        heads.filter_map(|record| record.map(|record| record.head.log).transpose()).collect()
    }

    /// A digest that changes whenever a commit changes a model's rows.
    pub(crate) fn digest_of_versions(&self, connection: &mut Connection) -> Result<String> {
        let columns = ["target", "entry"].map(|name| unnamed(column(name)));
        let heads = select(table(&self.table(&MODELS), "m"), columns);
        let version = |row: &Vec<Value>| {
            let head: Head = self.decode("", row.last()?).ok()?;
            Some(format!("{} {}", row.first()?, head.built.and(head.version)?.number))
        };
        let rows = self.read(connection, &MODELS, heads)?;
        Ok(digest(BTreeSet::from_iter(rows.iter().filter_map(version))))
    }

    pub(crate) fn targets(&self, connection: &mut Connection) -> Result<Vec<String>> {
        let targets = select(table(&self.table(&MODELS), "m"), [unnamed(column("target"))]);
        let rows = connection.fetch(Select { distinct: true, ..targets })?.values;
        Ok(rows.iter().flatten().map(Value::to_string).collect())
    }
}

impl Address {
    pub(crate) fn read_head(&self, connection: &mut Connection) -> Result<Record> {
        self.ledger.read_head(connection, &self.key)
    }

    /// As [`read_head`](Self::read_head), where there may be no ledger yet.
    pub(crate) fn find_head(&self, conn: &mut Connection) -> Result<Record> {
        if self.ledger.exists(conn)? { self.read_head(conn) } else { Ok(Record::default()) }
    }

    /// A query that gives a row if a commit has followed number `sequence`.
    pub(crate) fn later_head(&self, sequence: i64) -> Select {
        let is_later = all([is("target", &*self.key), greater(column("seq"), literal(sequence))]);
        any_row_where(&self.ledger.table(&MODELS), is_later)
    }

    /// Returns the step that adds a commit's head.
    pub(crate) fn insert_head(&self, journal: &Journal) -> Result<Step> {
        let row = vec![self.key.as_str().into(), journal.sequence.into(), encode(&journal.head)?];
        Ok(self.ledger.insert(&MODELS, vec![row]))
    }

    /// Returns the request that writes a commit's head after number `sequence`.
    ///
    /// Under native locks this is also the fence: if another run has committed since, the insert violates the primary
    /// key or the update matches no row. Under leases the lease's row is the fence, and heads are only ever inserted,
    /// so that models never contend for this table.
    pub(crate) fn write_head(
        &self,
        locks: Locks,
        sequence: i64,
        journal: &Journal,
    ) -> Result<Request> {
        if locks == Locks::Lease || sequence == 0 {
            return Ok(Request::Execute { step: self.insert_head(journal)?, expect_rows: None });
        }
        let (target, next, entry) =
            (self.key.as_str(), Value::from(journal.sequence), encode(&journal.head)?);
        let filter = all([is("target", target), is("seq", sequence)]);
        Ok(update_one(self.ledger.table(&MODELS), vec![("seq", next), ("entry", entry)], filter))
    }

    /// The table where the rejects of a full refresh wait. It is not named as a stage, since it must outlast a run.
    pub(crate) fn rejects_aside(&self) -> TableName {
        let name = format!("_alluvia_rejects_{}", &digest([&self.key])[..12]).into();
        TableName { name, ..self.table.clone() }
    }

    /// The table that holds the target's change record.
    pub(crate) fn change_record(&self) -> TableName {
        TableName::new(&self.ledger.schema, format!("changes_{}", digest([&self.key])))
    }

    /// Deletes the heads that are older than `sequence`. Old heads exist only under leases.
    pub(crate) fn compact_heads(&self, sequence: i64) -> Step {
        let older = Condition::Compare(column("seq"), Comparison::Less, literal(sequence));
        delete(&self.ledger.table(&MODELS), all([is("target", &*self.key), older]))
    }
}
