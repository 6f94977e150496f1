//! Plans the change record of a table: the old and the new values of the columns that its followers name.
//!
//! Each row of it holds some values, and the version that the table had before the commit which took them away or
//! brought them. It may hold more than really changed, but never less.

use alluvia_abi::{
    Assignment, Column, Comparison, Condition, Expr, Identifier, JoinKind, Layout, Merge,
    MergeInsert, MergeUpdate, Query, Select, Source, SqlType, Step, TableName,
};

use super::batch::{BATCH, find};
use super::sql::{
    all, any_row_where, cast, column, column_of, comparable, count_where, delete, equal, exact,
    exists, filtered, is, joined, limited, literal, named, not, null_of, select, slot, subquery,
    table,
};

const AFTER: &str = "_alluvia_after";
/// The alias of the rows that [`Recorder::values_of`] gives.
pub(crate) const ROWS: &str = "changed";

pub(crate) struct Recorder {
    pub record: TableName,
    pub table: TableName,
    pub columns: Vec<Column>,
    /// The table's version before the commit.
    pub after: i64,
}

fn version(comparison: Comparison, number: i64) -> Condition {
    Condition::Compare(column(AFTER), comparison, literal(number))
}

/// The rows of a record that came after a version, in the shape of their table. A column that is not `recorded` is NULL.
pub(crate) fn since(
    record: &TableName,
    recorded: &[Identifier],
    columns: &[Column],
    number: i64,
) -> Select {
    let value = |own: &Column| match find(recorded, &own.name, |name| name) {
        Some(name) => named(column(name), &own.name),
        None => named(null_of(own.ty.clone()), &own.name),
    };
    filtered(
        table(record, "record"),
        columns.iter().map(value),
        version(Comparison::GreaterOrEqual, number),
    )
}

/// A query that gives a row if the record goes on from this very version. Only its oldest rows are ever removed, so it then
/// has all that came later too.
pub(crate) fn reaches(record: &TableName, number: i64) -> Select {
    any_row_where(record, is(AFTER, number))
}

/// Deletes the rows that led up to a version.
pub(crate) fn trim(record: &TableName, number: i64) -> Step {
    delete(record, version(Comparison::Less, number))
}

impl Recorder {
    /// Makes the record anew, from the table so that its columns compare as the table's do.
    pub(crate) fn create(&self) -> [Step; 2] {
        let query = limited(self.stamped(table(&self.table, ROWS)), 0).into();
        [
            Step::DropTable(self.record.clone()),
            Step::CreateAs { table: self.record.clone(), query, layout: Layout::new() },
        ]
    }

    /// The step that records what `step` is about to do to the table. It must run just before it.
    pub(crate) fn before(&self, step: &Step) -> Option<Step> {
        Some(self.insert(self.values_of(step)?))
    }

    /// The old and new values of the rows that `step` is about to change.
    pub(crate) fn values_of(&self, step: &Step) -> Option<Source> {
        let stored = |name: &Identifier| column_of(Step::TARGET, name);
        let matched = |source: Option<&Source>, filter: &Condition, set: &[Assignment]| {
            let rows = self.values(table(&self.table, Step::TARGET), |own| {
                assigned(set, own).unwrap_or_else(|| stored(&own.name))
            });
            match source {
                Some(source) => joined(rows, JoinKind::Inner, source.clone(), filter.clone()),
                None => Select { filter: Some(filter.clone()), ..rows },
            }
        };
        let sets_one =
            |set: &[Assignment]| self.columns.iter().any(|own| assigned(set, own).is_some());
        let sides = match step {
            Step::Insert { columns, query, .. } => {
                let given =
                    |own: &Column| Some(column_of(BATCH, find(columns, &own.name, |name| name)?));
                vec![self.values(subquery(query.clone(), BATCH), |own| {
                    given(own).unwrap_or_else(|| null_of(own.ty.clone()))
                })]
            }
            Step::Delete { source, filter, .. } => vec![matched(source.as_ref(), filter, &[])],
            Step::Update { source, filter, set, .. } => {
                let new = sets_one(set).then(|| matched(source.as_ref(), filter, set));
                [matched(source.as_ref(), filter, &[])].into_iter().chain(new).collect()
            }
            // An update with a condition may spare most of the rows that it matches.
            Step::Merge(merge)
                if let Some(MergeUpdate { when: Some(when), set }) = &merge.update =>
            {
                let hit = |when: &Condition, set| {
                    matched(Some(&merge.source), &all([merge.on.clone(), when.clone()]), set)
                };
                let goes = Condition::Any(
                    [when.clone()].into_iter().chain(merge.delete.clone()).collect(),
                );
                let absent = not(exists(table(&self.table, Step::TARGET), merge.on.clone()));
                let inserted = merge.insert.as_ref().map(|insert| Select {
                    filter: Some(all([absent].into_iter().chain(insert.when.clone()))),
                    ..self.inserted(merge, insert)
                });
                let updated = sets_one(set).then(|| hit(when, set));
                [Some(hit(&goes, &[])), updated, inserted].into_iter().flatten().collect()
            }
            Step::Merge(merge) => {
                let old = (merge.update.is_some() || merge.delete.is_some())
                    .then(|| matched(Some(&merge.source), &merge.on, &[]));
                let set =
                    merge.update.as_ref().map(|update| &update.set[..]).filter(|set| sets_one(set));
                let inserted = merge.insert.as_ref().map(|insert| Select {
                    filter: insert.when.clone(),
                    ..self.inserted(merge, insert)
                });
                // Unless some rows are left out, an insert of the whole source has the values that the update sets.
                let is_covered = |set: &&[Assignment]| {
                    let insert = merge.insert.as_ref().filter(|insert| insert.when.is_none());
                    insert.is_some_and(|insert| {
                        self.columns
                            .iter()
                            .all(|own| assigned(set, own) == assigned(&insert.values, own))
                    })
                };
                let updated = set
                    .filter(|set| !is_covered(set))
                    .map(|set| matched(Some(&merge.source), &merge.on, set));
                [old, updated, inserted].into_iter().flatten().collect()
            }
            _ => return None,
        };
        Some(subquery(Query::UnionAll(sides), ROWS))
    }

    /// Selects the values of the rows that the table and its `successor` do not have equally often. Both have `columns`.
    pub(crate) fn difference(&self, successor: &TableName, columns: &[Column]) -> Select {
        const IS_NEW: &str = "_alluvia_new";
        let side = |name: &TableName, is_new: i64| {
            let compared = columns
                .iter()
                .enumerate()
                .map(|(at, own)| named(exact(column(&own.name), &own.ty.sql), slot(at)));
            let mut rows = self.values(table(name, "t"), |own| column(&own.name));
            rows.columns.extend(compared.chain([named(literal(is_new), IS_NEW)]));
            rows
        };
        let both =
            subquery(Query::UnionAll(vec![side(&self.table, 0), side(successor, 1)]), "sides");
        let group_by = self
            .columns
            .iter()
            .map(|own| own.name.clone())
            .chain((0..columns.len()).map(slot))
            .map(column)
            .collect();
        let times = |is_new: i64| count_where(is(IS_NEW, is_new));
        Select {
            group_by,
            having: Some(all([not(equal(times(0), times(1)))])),
            ..self.values(both, |own| column(&own.name))
        }
    }

    /// Records the values of some rows.
    pub(crate) fn insert(&self, rows: Source) -> Step {
        // Some warehouses cannot compare nested values or JSON.
        let is_plain = |own: &Column| {
            own.ty.sql == SqlType::Text
                || comparable(Expr::CountRows, &own.ty.sql) == Expr::CountRows
        };
        let query =
            Select { distinct: self.columns.iter().all(is_plain), ..self.stamped(rows) }.into();
        let columns =
            self.columns.iter().map(|own| own.name.clone()).chain([AFTER.into()]).collect();
        Step::Insert { table: self.record.clone(), columns, query }
    }

    fn inserted(&self, merge: &Merge, insert: &MergeInsert) -> Select {
        self.values(merge.source.clone(), |own| {
            assigned(&insert.values, own).unwrap_or_else(|| null_of(own.ty.clone()))
        })
    }

    fn stamped(&self, rows: Source) -> Select {
        let mut rows = self.values(rows, |own| column(&own.name));
        rows.columns.push(named(cast(literal(self.after), SqlType::Int64), AFTER));
        rows
    }

    fn values(&self, from: Source, value: impl Fn(&Column) -> Expr) -> Select {
        select(from, self.columns.iter().map(|own| named(value(own), &own.name)))
    }
}

fn assigned(set: &[Assignment], to: &Column) -> Option<Expr> {
    find(set, &to.name, |set| &set.column).map(|set| set.value.clone())
}
