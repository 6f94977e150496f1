//! Builds the queries with which `verify` compares a table with a fresh rebuild, and repairs the differences.
//!
//! A row's *identity* is the model's key, or all of its compared columns if there is no key. One query stores the
//! identities that differ in a table, called the *drift*. All the other queries join with that table.

use alluvia_abi::{
    Assignment, Condition, Expr, Identifier, Join, JoinKind, Order, Projection, Query, Select,
    Source, Step, TableName, Value,
};

use super::batch::{BATCH, Batch, MatchedColumn};
use super::sql::{
    aggregate, all, choose, column, column_of, comparable, count_of, count_where, equal, fetchable,
    filtered, greater, joined, limited, literal, matching, named, not, select, slot, subquery,
    table,
};
use super::{Change, SAMPLE, Tally};

const DRIFT: &str = "_alluvia_drift";
/// These columns count an identity's rows in the rebuild and in the table. With a key, only zero or not matters.
const IN_REBUILD: &str = "_alluvia_rebuild";
const IN_TABLE: &str = "_alluvia_table";
const IN_SLICE: &str = "_alluvia_slice";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Missing,
    Different,
    Extra,
}

pub(crate) struct DriftPlan<'a> {
    /// The rebuilt rows, with their columns matched to the table's.
    batch: &'a Batch,
    /// The table's rows that take part in the comparison, under the alias [`Step::TARGET`].
    stored: Source,
    /// The key and then the other compared columns.
    compared: Vec<MatchedColumn>,
    key_length: Option<usize>,
    slice: Option<Condition>,
    /// For each column of the identity, whether the table of differences may hold a NULL in it.
    nullable: Vec<bool>,
}

fn max(name: &str) -> Expr {
    Expr::Max(Box::new(column(name)))
}

impl<'a> DriftPlan<'a> {
    pub(crate) fn new(
        batch: &'a Batch,
        stored: Source,
        key: Option<&[MatchedColumn]>,
        others: Vec<MatchedColumn>,
        slice: Option<Condition>,
    ) -> Self {
        let compared: Vec<_> = key.unwrap_or_default().iter().cloned().chain(others).collect();
        let nullable = vec![true; compared.len()];
        Self { batch, stored, compared, key_length: key.map(<[_]>::len), slice, nullable }
    }

    fn identity(&self) -> &[MatchedColumn] {
        &self.compared[..self.key_length.unwrap_or(self.compared.len())]
    }

    /// Returns the user's filter if it applies to single rows. With a key it selects keys, with all of their rows.
    fn row_slice(&self) -> Option<Condition> {
        self.slice.clone().filter(|_| self.key_length.is_none())
    }

    fn slots(count: usize) -> (Vec<Expr>, Vec<Projection>) {
        (0..count).map(|at| (column(slot(at)), named(column(slot(at)), slot(at)))).unzip()
    }

    /// Selects counts that are all equal only if nothing differs, provided that the rebuild repeats no key. One join by
    /// the key takes half as long as [`drift`](Self::drift). Hashes would be faster still, but the fast ones of DuckDB give
    /// equal values for 0 and -0.01, and MD5 is slower than this.
    pub(crate) fn agreement(&self) -> Option<Query> {
        let (key, others) =
            self.compared.split_at(self.key_length.filter(|_| self.slice.is_none())?);
        let sides = |column: &MatchedColumn| {
            [column.in_table(), column.in_batch()]
                .map(|side| comparable(side, &column.stored.ty.sql))
        };
        let on = all(key.iter().map(sides).map(|[stored, rebuilt]| equal(stored, rebuilt)));
        let is_matched = key.iter().map(|column| not(Condition::IsNull(column.in_table())));
        let is_same =
            others.iter().map(sides).map(|[stored, rebuilt]| Condition::Same(stored, rebuilt));
        let count = |rows: Source, held: Expr| aggregate(rows, [Expr::CountRows, held]);
        let pairs = count(self.batch.source(), count_where(all(is_matched.chain(is_same))));
        Some(Query::UnionAll(vec![
            joined(pairs, JoinKind::Left, self.stored.clone(), on),
            count(self.batch.source(), Expr::CountRows),
            count(self.stored.clone(), Expr::CountRows),
        ]))
    }

    /// Selects the identities whose rows differ. A key counts if any of its rows, on either side, passes the filter.
    pub(crate) fn drift(&self) -> Select {
        let side = |rows: Source, value: fn(&MatchedColumn) -> Expr, rebuilt: i64| {
            let values = self.compared.iter().enumerate().map(|(at, column)| {
                named(comparable(value(column), &column.stored.ty.sql), slot(at))
            });
            let sliced = self.slice.clone().map(|slice| choose(slice, literal(1), literal(0)));
            let marks = [
                named(literal(rebuilt), IN_REBUILD),
                named(sliced.unwrap_or(literal(1)), IN_SLICE),
            ];
            let filter = self.row_slice();
            Select { filter, ..select(rows, values.chain(marks)) }
        };
        let both = Query::UnionAll(vec![
            side(self.batch.source(), MatchedColumn::in_batch, 1),
            side(self.stored.clone(), MatchedColumn::in_table, 0),
        ]);
        let from_side =
            |rebuilt: i64| count_where(equal(column_of("sides", IN_REBUILD), literal(rebuilt)));
        let (group_by, mut columns) = Self::slots(self.compared.len());
        columns.extend([named(from_side(1), IN_REBUILD), named(from_side(0), IN_TABLE)]);
        columns.push(named(max(IN_SLICE), IN_SLICE));
        let rows =
            subquery(Select { group_by, ..select(subquery(both, "sides"), columns) }, "alike");
        let uneven = not(equal(column(IN_REBUILD), column(IN_TABLE)));
        let Some(length) = self.key_length else { return filtered(rows, [], uneven) };

        let (group_by, mut columns) = Self::slots(length);
        columns.extend([IN_REBUILD, IN_TABLE].map(|name| named(max(name), name)));
        columns
            .extend([named(max(IN_SLICE), IN_SLICE), named(count_where(uneven), "_alluvia_odd")]);
        let keys = subquery(Select { group_by, ..select(rows, columns) }, "keyed");
        let positive = |name| greater(column(name), literal(0));
        filtered(keys, [], all([positive("_alluvia_odd"), positive(IN_SLICE)]))
    }

    /// Counts each identity column's values, so that [`note_counts`](Self::note_counts) can tell which hold NULLs.
    pub(crate) fn count_values(&self, drift: &TableName) -> Select {
        let counts = (0..self.identity().len()).map(|at| count_of(column(slot(at))));
        aggregate(table(drift, DRIFT), counts.chain([Expr::CountRows]))
    }

    pub(crate) fn note_counts(&mut self, counts: &[Value]) {
        self.nullable = counts.iter().map(|count| Some(count) != counts.last()).collect();
    }

    fn is(&self, kind: Kind) -> Condition {
        let (rebuilt, stored) = (column_of(DRIFT, IN_REBUILD), column_of(DRIFT, IN_TABLE));
        match (kind, self.key_length) {
            (Kind::Missing, None) => greater(rebuilt, stored),
            (Kind::Extra, None) => greater(stored, rebuilt),
            (Kind::Different, None) => Condition::Any(Vec::new()),
            (Kind::Missing, Some(_)) => equal(stored, literal(0)),
            (Kind::Extra, Some(_)) => equal(rebuilt, literal(0)),
            (Kind::Different, Some(_)) => {
                all([rebuilt, stored].map(|rows| greater(rows, literal(0))))
            }
        }
    }

    /// Tests whether a row has the same identity as the row of `alias`. `value` reads the first row's columns.
    fn matches(&self, alias: &str, value: impl Fn(&MatchedColumn) -> Expr) -> Condition {
        all(self.identity().iter().enumerate().map(|(at, column)| {
            let own = comparable(value(column), &column.stored.ty.sql);
            matching(own, column_of(alias, slot(at)), self.nullable[at])
        }))
    }

    /// Selects the rows of the rebuild or of the table whose identities differ and pass `filter`.
    fn rows(&self, drift: &TableName, rebuilt: bool, filter: Condition) -> Select {
        let (side, on) = match rebuilt {
            true => (self.batch.source(), self.matches(DRIFT, MatchedColumn::in_batch)),
            false => (self.stored.clone(), self.matches(DRIFT, MatchedColumn::in_table)),
        };
        let rows = filtered(side, [], all([filter].into_iter().chain(self.row_slice())));
        joined(rows, JoinKind::Inner, table(drift, DRIFT), on)
    }

    /// Counts the differences of one kind, for [`total`] to add up. Without a key, each result row has a number of
    /// identities, followed by how many rows each of them has in the rebuild and in the table.
    pub(crate) fn count(&self, drift: &TableName, kind: Kind) -> Select {
        let counts = || [IN_REBUILD, IN_TABLE].map(|name| column_of(DRIFT, name));
        let total = named(Expr::CountRows, "total");
        match (self.key_length, kind) {
            (None, _) => {
                let columns = counts().into_iter().zip(["a", "b"]).map(|(rows, n)| named(rows, n));
                let rows = filtered(
                    table(drift, DRIFT),
                    [total].into_iter().chain(columns),
                    self.is(kind),
                );
                Select { group_by: counts().into(), ..rows }
            }
            (_, Kind::Different) => filtered(table(drift, DRIFT), [total], self.is(kind)),
            _ => Select {
                columns: vec![total],
                ..self.rows(drift, kind == Kind::Missing, self.is(kind))
            },
        }
    }

    /// Selects the compared columns of a few missing or extra rows.
    pub(crate) fn sample(&self, drift: &TableName, kind: Kind) -> Select {
        let value =
            if kind == Kind::Missing { MatchedColumn::in_batch } else { MatchedColumn::in_table };
        let columns = self
            .compared
            .iter()
            .map(|c| named(fetchable(value(c), &c.stored.ty.sql), &c.stored.name));
        let rows = self.rows(drift, kind == Kind::Missing, self.is(kind));
        limited(Select { columns: columns.collect(), order_by: self.order(), ..rows }, SAMPLE)
    }

    /// Selects a few rows that differ. Each has the compared columns from the rebuild, and then those from the table.
    pub(crate) fn sample_pairs(&self, drift: &TableName) -> Select {
        let values =
            [MatchedColumn::in_batch, MatchedColumn::in_table].into_iter().flat_map(|value| {
                self.compared
                    .iter()
                    .map(move |column| fetchable(value(column), &column.stored.ty.sql))
            });
        let mut rows = self.rows(drift, true, self.is(Kind::Different));
        let on = self.matches(DRIFT, MatchedColumn::in_table);
        rows.joins.push(Join { kind: JoinKind::Inner, source: self.stored.clone(), on });
        let alike = all(self.compared.iter().map(|column| {
            let side = |value| comparable(value, &column.stored.ty.sql);
            Condition::Same(side(column.in_batch()), side(column.in_table()))
        }));
        let unlike_first = Order { expr: choose(alike, literal(1), literal(0)), descending: false };
        rows.order_by = [unlike_first].into_iter().chain(self.order()).collect();
        rows.columns =
            values.enumerate().map(|(at, value)| named(value, format!("v{at}"))).collect();
        limited(rows, SAMPLE)
    }

    pub(crate) fn compared(&self) -> (&[MatchedColumn], usize) {
        (&self.compared, self.key_length.unwrap_or(0))
    }

    fn order(&self) -> Vec<Order> {
        let slots = (0..self.identity().len()).map(|at| column_of(DRIFT, slot(at)));
        slots.map(|expr| Order { expr, descending: false }).collect()
    }

    /// Removes the identities that occur in the batch `next` from the table of differences.
    pub(crate) fn spare(&self, drift: &TableName, next: &Batch) -> Change {
        let identity = self.identity().iter().enumerate().map(|(at, column)| {
            named(comparable(column.in_batch(), &column.stored.ty.sql), slot(at))
        });
        let source = Select { distinct: true, ..select(next.source(), identity) };
        let filter = all((0..self.identity().len()).map(|at| {
            let [own, other] = [Step::TARGET, BATCH].map(|alias| column_of(alias, slot(at)));
            matching(own, other, self.nullable[at])
        }));
        let source = Some(subquery(source, BATCH));
        Tally::Deleted.of(Step::Delete { table: drift.clone(), source, filter })
    }

    fn repaired(&self, extra: bool) -> Condition {
        if extra { all([]) } else { not(self.is(Kind::Extra)) }
    }

    /// Selects the correct rows for the identities that differ, under the table's column names. A row that already
    /// exists keeps its current values in the `preserved` columns.
    pub(crate) fn repaired_rows(
        &self,
        drift: &TableName,
        extra: bool,
        preserved: &[Identifier],
    ) -> Select {
        let mut rows = self.rows(drift, true, self.repaired(extra));
        if !preserved.is_empty() {
            let on = self.matches(DRIFT, MatchedColumn::in_table);
            rows.joins.push(Join { kind: JoinKind::Left, source: self.stored.clone(), on });
        }
        let value = |Assignment { column, value }| match preserved.contains(&column) {
            true => {
                let stored = column_of(Step::TARGET, &column);
                named(choose(self.is(Kind::Missing), value, stored), column)
            }
            false => named(value, column),
        };
        Select { columns: self.batch.assignments().into_iter().map(value).collect(), ..rows }
    }

    pub(crate) fn changes(&self, drift: &TableName, extra: bool, repaired: &Batch) -> Vec<Change> {
        let (_, columns) = Self::slots(self.identity().len());
        let identities = filtered(table(drift, DRIFT), columns, self.repaired(extra));
        let filter =
            [self.matches(BATCH, MatchedColumn::in_table)].into_iter().chain(self.row_slice());
        let delete = self.batch.delete(Some(subquery(identities, BATCH)), all(filter));
        vec![delete, repaired.insert(repaired.source(), None, [])]
    }
}

/// Adds up the result of [`DriftPlan::count`] to a number of rows.
pub(crate) fn total(counts: &[Vec<Value>]) -> u64 {
    let number = |value: &Value| value.as_integer().unwrap_or(0).unsigned_abs();
    let rows = |row: &Vec<Value>| match row.as_slice() {
        [identities, rebuilt, stored] => {
            number(identities) * number(rebuilt).abs_diff(number(stored))
        }
        row => row.first().map_or(0, number),
    };
    counts.iter().map(rows).sum()
}
