//! Plans snapshots, which keep every version of every key as a slowly changing dimension of type 2.

use alluvia_abi::{
    Assignment, Column, Comparison, Condition, Expr, Identifier, Join, JoinKind, Query, Select,
    SqlType, Step, TableName, TimeUnit, Value,
};

use super::batch::{BATCH, Batch, BatchColumn, MatchedColumn};
use super::keys::BoundKey;
use super::sql::{
    all, at_least, cast, choose, column_of, comparable, equal, exists, filtered, greater, limited,
    literal, named, not, null_of, select, subquery, table,
};
use super::{Change, SAMPLE, Tally};
use crate::project::{Snapshot, SnapshotChange};
use crate::{Error, Result};

pub(super) const VALID_FROM: &str = "_valid_from";
pub(super) const VALID_TO: &str = "_valid_to";
pub(super) const IS_CURRENT: &str = "_is_current";
const SCD_ID: &str = "_scd_id";
/// The columns that a snapshot adds.
pub(crate) const COLUMNS: [&str; 4] = [VALID_FROM, VALID_TO, IS_CURRENT, SCD_ID];
/// A snapshot that KelpMesh built has this column too. It is kept filled, so that KelpMesh can go on from the table.
const UPDATED_AT: &str = "_dbt_updated_at";

const TIME: SqlType = SqlType::Timestamp(TimeUnit::Micro);
/// The aliases of a key's current version, and of a summary of all its versions.
const CURRENT: &str = "newest";
const PAST: &str = "past";

pub(crate) struct SnapshotPlan<'a> {
    batch: &'a Batch,
    key: &'a BoundKey,
    detect: Detect<'a>,
    /// The time at which the run started.
    now: Expr,
}

enum Detect<'a> {
    UpdatedAt(MatchedColumn),
    Check(Vec<&'a BatchColumn>),
}

pub(crate) fn is_own(name: &Identifier) -> bool {
    COLUMNS.iter().any(|own| name.matches(&(*own).into()))
}

/// Whether a snapshot fills this column of its table, where its query does not.
pub(crate) fn fills(name: &Identifier) -> bool {
    is_own(name) || name.matches(&UPDATED_AT.into())
}

/// Refuses a query that has one of the snapshot's own columns.
pub(crate) fn check_names(incoming: &[Column]) -> Result<()> {
    incoming.iter().find(|column| is_own(&column.name)).map_or(Ok(()), |column| {
        let message =
            format!("the query has a column \"{}\", which a snapshot adds itself", column.name);
        Err(Error::data(message).with_hint("rename it or leave it out"))
    })
}

impl<'a> SnapshotPlan<'a> {
    pub(crate) fn new(
        batch: &'a Batch,
        key: &'a BoundKey,
        options: &Snapshot,
        now: i128,
    ) -> Result<Self> {
        let detect = match &options.change {
            SnapshotChange::Timestamp { updated_at } => {
                let incoming = batch.incoming(updated_at, "updated_at")?;
                let stored = incoming.stored().unwrap_or(&incoming.incoming).clone();
                let column = MatchedColumn { incoming: incoming.incoming.name.clone(), stored };
                if column.stored.ty.sql.is_exact_number() {
                    let message =
                        format!("the updated_at column \"{updated_at}\" is a number, not a time");
                    return Err(Error::data(message).with_hint(
                        "make it a timestamp in the query, or use the `check` strategy",
                    ));
                }
                Detect::UpdatedAt(column)
            }
            SnapshotChange::Check { columns: Some(names) } => {
                let columns = names.iter().map(|name| batch.incoming(name, "check_cols"));
                Detect::Check(columns.collect::<Result<_>>()?)
            }
            SnapshotChange::Check { columns: None } => Detect::Check(beside(key, batch).collect()),
        };
        Ok(Self { batch, key, detect, now: literal(Value::Timestamp(now)) })
    }

    /// Under the `timestamp` strategy, returns a query of a few keys whose `updated_at` is NULL, and that column.
    pub(crate) fn undated(&self) -> Option<(Select, &Identifier)> {
        let Detect::UpdatedAt(column) = &self.detect else { return None };
        let keys = self.key.columns().iter().map(|key| named(key.in_batch(), &key.incoming));
        let undated = filtered(self.batch.source(), keys, Condition::IsNull(column.in_batch()));
        Some((limited(undated, SAMPLE), &column.incoming))
    }

    /// Selects the rows of a first build, in which each incoming row is its key's first version.
    pub(crate) fn first_versions(&self) -> Select {
        let own = self.own_columns(self.start(), self.version_id(self.start(), literal(0)));
        let own = own.map(|set| named(set.value, set.column));
        select(self.batch.source(), self.batch.projections().chain(own))
    }

    /// Selects the batch's rows that start a new version, each with its `_valid_from` and `_scd_id`.
    pub(crate) fn new_versions(&self) -> Select {
        const VERSIONS: &str = "_alluvia_versions";
        const ENDED: &str = "_alluvia_ended";
        let target = |name| column_of(Step::TARGET, name);
        // A version never starts before the previous one started or, if the key was deleted, before that one ended.
        let bound = Expr::Coalesce(vec![target(VALID_TO), target(VALID_FROM)]);
        let keys = self.key.columns().iter().map(|key| named(key.in_table(), &key.stored.name));
        let summary = [named(Expr::CountRows, VERSIONS), named(Expr::Max(Box::new(bound)), ENDED)];
        let past = Select {
            group_by: self.key.columns().iter().map(MatchedColumn::in_table).collect(),
            ..select(self.batch.stored_rows(), keys.chain(summary))
        };
        let current = filtered(self.batch.stored_rows(), [], is_current(Step::TARGET));
        let join = |rows, alias| Join {
            kind: JoinKind::Left,
            source: subquery(rows, alias),
            on: self.key.matches(alias),
        };

        let start = at_least(self.start_after(column_of(PAST, ENDED)), column_of(PAST, ENDED));
        let versions = Expr::Coalesce(vec![column_of(PAST, VERSIONS), literal(0)]);
        let own =
            [named(start.clone(), VALID_FROM), named(self.version_id(start, versions), SCD_ID)];
        let starts =
            Condition::Any(vec![Condition::IsNull(column_of(CURRENT, IS_CURRENT)), self.changed()]);
        Select {
            joins: vec![join(current, CURRENT), join(past, PAST)],
            ..filtered(self.batch.source(), self.batch.projections().chain(own), starts)
        }
    }

    /// Inserts the versions in `staged`, which holds the result of [`new_versions`](Self::new_versions), and closes the
    /// versions that they replace. With `invalidate`, it also closes the versions of keys that the batch lacks.
    pub(crate) fn changes(&self, staged: Option<&TableName>, invalidate: bool) -> Vec<Change> {
        let ends = |rows, key: fn(&MatchedColumn) -> Expr, at| {
            let keys = self.key.columns().iter().map(|column| named(key(column), &column.incoming));
            select(rows, keys.chain([named(at, VALID_TO)]))
        };
        let start = column_of(BATCH, VALID_FROM);
        let followed =
            staged.map(|staged| ends(table(staged, BATCH), MatchedColumn::in_batch, start.clone()));
        let vanished = invalidate.then(|| {
            let gone = not(exists(self.batch.source(), self.key.matches(Step::TARGET)));
            let now = at_least(self.now.clone(), column_of(Step::TARGET, VALID_FROM));
            let all_keys = ends(self.batch.stored_rows(), MatchedColumn::in_table, now);
            Select { filter: Some(all([is_current(Step::TARGET), gone])), ..all_keys }
        });
        let endings: Vec<_> = followed.into_iter().chain(vanished).collect();
        if endings.is_empty() {
            return Vec::new();
        }
        let close = Step::Update {
            table: self.batch.target.clone(),
            source: Some(subquery(Query::UnionAll(endings), BATCH)),
            set: vec![
                set(VALID_TO, column_of(BATCH, VALID_TO)),
                set(IS_CURRENT, literal(Value::Boolean(false))),
            ],
            filter: all([self.key.matches(Step::TARGET), is_current(Step::TARGET)]),
        };
        let is_it = |column: &&Column| column.name.matches(&UPDATED_AT.into());
        let is_given = self.batch.columns.iter().any(|column| is_it(&&column.incoming));
        let updated = self.batch.table_columns.iter().find(is_it).filter(|_| !is_given);
        let updated = updated.map(|column| set(column.name.as_str(), self.start()));
        let own = self.own_columns(start, column_of(BATCH, SCD_ID)).into_iter().chain(updated);
        let insert = staged.map(|staged| self.batch.insert(table(staged, BATCH), None, own));
        [Tally::Updated.of(close)].into_iter().chain(insert).collect()
    }

    fn own_columns(&self, start: Expr, id: Expr) -> [Assignment; 4] {
        [
            set(VALID_FROM, start),
            set(VALID_TO, null_of(TIME)),
            set(IS_CURRENT, cast(literal(Value::Boolean(true)), SqlType::Boolean)),
            set(SCD_ID, id),
        ]
    }

    fn start(&self) -> Expr {
        match &self.detect {
            Detect::UpdatedAt(column) => cast(column.in_batch(), TIME),
            Detect::Check(_) => self.now.clone(),
        }
    }

    /// Returns the start of a new version, given that the key's earlier versions all began or ended by `bound`. If the
    /// key was deleted, or was last stored under the `check` strategy, then `bound` is the time of a run, and the row's
    /// own `updated_at` may be earlier. In that case the version starts at the time of this run.
    fn start_after(&self, bound: Expr) -> Expr {
        let Detect::UpdatedAt(column) = &self.detect else { return self.start() };
        let undated = Condition::IsNull(column_of(CURRENT, &column.stored.name));
        let too_early = Condition::Compare(self.start(), Comparison::LessOrEqual, bound);
        choose(all([undated, too_early]), self.now.clone(), self.start())
    }

    /// Whether the batch's row differs from its key's current version.
    fn changed(&self) -> Condition {
        match &self.detect {
            Detect::UpdatedAt(column) => {
                let stored = column_of(CURRENT, &column.stored.name);
                let known = vec![cast(stored.clone(), TIME), column_of(CURRENT, VALID_FROM)];
                // A version from before the table had this column is compared by its values.
                let others =
                    beside(self.key, self.batch).filter(|it| it.incoming.name != column.incoming);
                Condition::Any(vec![
                    greater(self.start(), Expr::Coalesce(known)),
                    all([Condition::IsNull(stored), any_differs(others)]),
                ])
            }
            Detect::Check(columns) => any_differs(columns.iter().copied()),
        }
    }

    /// Hashes the key, the start and the number of earlier versions. The start alone is not unique, since two versions
    /// may share it. Nor is the number, which would repeat if old versions were purged.
    fn version_id(&self, start: Expr, earlier: Expr) -> Expr {
        let values = self.key.columns().iter().map(MatchedColumn::in_batch).chain([start, earlier]);
        let hashed = values.map(|value| {
            let digest = Expr::Md5(Box::new(cast(value.clone(), SqlType::Text)));
            choose(Condition::IsNull(value), literal("-"), digest)
        });
        cast(Expr::Md5(Box::new(Expr::Concat(hashed.collect()))), SqlType::Text)
    }
}

/// Lists the batch's columns that are not part of the key.
fn beside<'a>(key: &BoundKey, batch: &'a Batch) -> impl Iterator<Item = &'a BatchColumn> {
    let is_key = |name: &Identifier| key.columns().iter().any(|column| column.incoming == *name);
    batch.columns.iter().filter(move |column| !is_key(&column.incoming.name))
}

fn any_differs<'a>(columns: impl Iterator<Item = &'a BatchColumn>) -> Condition {
    let differs = columns.filter_map(|column| {
        let stored = column.stored()?;
        Some(not(Condition::Same(
            comparable(column.value(), &stored.ty.sql),
            comparable(column_of(CURRENT, &stored.name), &stored.ty.sql),
        )))
    });
    Condition::Any(differs.collect())
}

fn set(column: &str, value: Expr) -> Assignment {
    Assignment { column: column.into(), value }
}

pub(crate) fn is_current(alias: &str) -> Condition {
    equal(column_of(alias, IS_CURRENT), literal(Value::Boolean(true)))
}
