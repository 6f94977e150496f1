//! A target's head is the ledger entry that holds everything that the next run must know about the target.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Not, RangeInclusive};

use alluvia_abi::{
    Assignment, Comparison, Condition, Identifier, Layout, Locks, Order, Request, Select, Step,
    TableName, Value,
};
use serde::{Deserialize, Serialize};

use super::tables::{MODELS, encode, is};
use super::{Entry, Ledger, digest};
use crate::host::Connection;
use crate::plan::tree::{all, column, filtered, literal, select, table, unnamed};
use crate::plan::witness::Witness;
use crate::project::{Materialization, Model, Strategy};
use crate::{Result, Row};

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
    /// A full refresh of a partitioned model that has begun and not finished.
    pub rebuild: Option<Rebuild>,
    /// A replacement of the table whose outcome is unknown. It is recorded where DDL cannot be part of a transaction.
    pub pending: Option<Pending>,
    /// A write whose outcome is unknown. It is recorded where the warehouse has no transactions.
    pub intent: Option<Box<Intent>>,
    /// A copy of the table with wider column types, which may or may not have replaced the table yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<TableCopy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Built {
    /// The `--target` that the table belongs to.
    pub target: String,
    /// The name of the project that owns the table, if its project file gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Whether the model has no file, because a program defines it through the library.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_no_file: bool,
    pub kind: BuiltAs,
    /// A digest of each part of the model's fingerprint. The parts are not stored, since they may hold secrets.
    pub definition: BTreeMap<String, String>,
    /// The model's SQL with secrets masked, so that `plan` can show what an edit changed. Long SQL is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// A hash that changes when the table is rebuilt after an edit of this model or of one that it reads.
    pub epoch: String,
    /// Whether the model was edited and then run without a rebuild since this epoch began.
    #[serde(default)]
    pub patched: bool,
    /// The epoch of each model that this one read, by model name.
    pub upstream: BTreeMap<String, String>,
    pub state: Option<Vec<(Identifier, Value)>>,
    /// Whether the table has been written to since the state query last ran on it.
    #[serde(default)]
    pub state_is_stale: bool,
    /// The cursor's column and its watermark. The watermark is NULL until the model has read a usable value.
    pub cursor: Option<(Identifier, Value)>,
    pub generation: Option<Generation>,
    /// Some values of a row of the latest write, and the expected row count. They are stored only if the ledger decides
    /// what is read next, and reveal that the table or the ledger was restored from a backup without the other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witness: Witness,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Whether the values that came from `char(n)` columns are known to have no padding.
    #[serde(default)]
    pub unpadded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BuiltAs {
    View,
    Table,
    Incremental,
    Snapshot,
}

/// One build of a partitioned table. A full refresh starts a new generation, which has its own partition entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub id: String,
    /// The names of the partition list's columns.
    pub columns: Vec<String>,
    /// True until every partition in the list has been loaded successfully for the first time.
    pub building: bool,
    /// The sequence numbers of the entries whose rows are missing from the table. It is cleared once all are reloaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<RangeInclusive<i64>>,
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
    /// The point in the table's history before the write.
    pub mark: String,
    /// The head to commit if the write turns out to have happened.
    pub head: Head,
    pub entry: Entry,
}

impl BuiltAs {
    pub(crate) fn of(model: &Model) -> Self {
        match &model.materialization {
            Materialization::View => Self::View,
            Materialization::Table => Self::Table,
            Materialization::Incremental(incremental) => match incremental.strategy {
                Strategy::Snapshot(_) => Self::Snapshot,
                _ => Self::Incremental,
            },
        }
    }
}

impl From<Built> for Head {
    fn from(built: Built) -> Self {
        Self { built: Some(built), ..Self::default() }
    }
}

impl Head {
    /// Lists the stages that the head still refers to, which cleanup must not drop.
    pub(crate) fn stages(&self) -> impl Iterator<Item = &TableName> {
        let pending = self.pending.iter().filter_map(|pending| pending.stage.as_ref());
        let copy = self.copy.iter().map(|copy| &copy.stage);
        pending.chain(copy).chain(self.rebuild.iter().map(|rebuild| &rebuild.table))
    }
}

impl Built {
    /// Describes a table that has just been built from scratch. It has no state or watermark yet.
    pub(crate) fn new(model: &Model, target: &str, upstream: BTreeMap<String, String>) -> Self {
        let definition = definition(model);
        let epoch =
            digest(definition.iter().chain(&upstream).flat_map(|(name, part)| [name, part]));
        Self {
            target: target.to_owned(),
            project: None,
            has_no_file: false,
            kind: BuiltAs::of(model),
            definition,
            sql: None,
            epoch,
            patched: false,
            upstream,
            state: None,
            state_is_stale: false,
            cursor: None,
            generation: None,
            witness: Witness::new(),
            rows: None,
            unpadded: true,
        }
    }

    /// Names the parts of the fingerprint that have changed in `model` since the table was built.
    pub(crate) fn changes(&self, model: &Model) -> Vec<String> {
        let now = definition(model);
        let parts: BTreeSet<_> = now.keys().chain(self.definition.keys()).collect();
        parts
            .into_iter()
            .filter(|part| now.get(*part) != self.definition.get(*part))
            .cloned()
            .collect()
    }

    /// Finds a model that this one reads and whose epoch has changed since this table was built.
    pub(crate) fn moved<'a>(&self, upstream: &'a BTreeMap<String, String>) -> Option<&'a String> {
        let moved = |(parent, epoch): &(&String, &String)| {
            self.upstream.get(*parent).is_some_and(|seen| seen != *epoch)
        };
        upstream.iter().find(moved).map(|(parent, _)| parent)
    }

    /// Whether `model` now has a different key or partitioning than the one that the table was built with.
    pub(crate) fn is_rekeyed(&self, model: &Model) -> bool {
        self.generation.is_some() != model.partitions.is_some()
            || self.changes(model).iter().any(|part| part == "unique_key" || part == "partition_by")
    }

    pub(crate) fn state(&self) -> Option<Row> {
        self.state.clone().map(Row)
    }

    /// The cursor's watermark, once it has had a usable value.
    pub(crate) fn watermark(&self) -> Option<&Value> {
        self.cursor
            .as_ref()
            .map(|(_, watermark)| watermark)
            .filter(|watermark| !watermark.is_null())
    }
}

fn definition(model: &Model) -> BTreeMap<String, String> {
    model.fingerprint.iter().map(|(name, part)| (name.clone(), digest([part]))).collect()
}

impl Ledger {
    pub(crate) fn read_head(
        &self,
        connection: &mut Connection,
        locks: Locks,
        target: &str,
    ) -> Result<Record> {
        let columns = ["seq", "entry"].map(|name| unnamed(column(name)));
        let mut heads = filtered(table(&self.table(&MODELS), "m"), columns, is("target", target));
        // Old heads remain only under leases. Elsewhere we leave out the sort, which is most of this query's cost.
        if locks == Locks::Lease {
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

    pub(crate) fn targets(&self, connection: &mut Connection) -> Result<Vec<String>> {
        let targets = select(table(&self.table(&MODELS), "m"), [unnamed(column("target"))]);
        let rows = connection.fetch(Select { distinct: true, ..targets })?.values;
        Ok(rows.iter().flatten().map(Value::to_string).collect())
    }

    /// Returns the request that writes the head after number `sequence`.
    ///
    /// Under native locks this is also the fence: if another run has committed since, the insert violates the primary
    /// key or the update matches no row. Under leases the lease's row is the fence, and heads are only ever inserted,
    /// so that models never contend for this table.
    pub(crate) fn write_head(
        &self,
        locks: Locks,
        target: &str,
        sequence: i64,
        head: &Head,
    ) -> Result<Request> {
        let (next, entry) = (Value::from(sequence + 1), encode(head)?);
        if locks == Locks::Lease || sequence == 0 {
            let step = self.insert(&MODELS, vec![vec![target.into(), next, entry]]);
            return Ok(Request::Execute { step, expect_rows: None });
        }
        let set = [("seq", next), ("entry", entry)]
            .map(|(name, value)| Assignment { column: name.into(), value: literal(value) });
        let filter = all([is("target", target), is("seq", sequence)]);
        let step =
            Step::Update { table: self.table(&MODELS), source: None, set: set.into(), filter };
        Ok(Request::Execute { step, expect_rows: Some(1) })
    }

    /// Deletes the heads that are older than `sequence`. Old heads exist only under leases.
    pub(crate) fn compact_heads(&self, target: &str, sequence: i64) -> Step {
        let older = Condition::Compare(column("seq"), Comparison::Less, literal(sequence));
        Step::Delete {
            table: self.table(&MODELS),
            source: None,
            filter: all([is("target", target), older]),
        }
    }
}
