//! Finds the keys that only a table has or only its source has, and plans the removal of the former.

use alluvia_abi::{
    Assignment, Column, ColumnType, Condition, Expr, Identifier, Select, Source, SqlType, Step,
    TableName, TimeUnit, Value,
};

use super::batch::{BATCH, required};
use super::sql::{
    aggregate, all, at_least, cast, column_of, count_of, exists, filtered, literal, matching,
    named, select, slot, subquery, table,
};
use super::{Change, Tally, snapshot};
use crate::Result;
use crate::project::{DELETED_AT, Removal};

pub(crate) fn deleted_at() -> Column {
    Column::new(DELETED_AT, SqlType::Timestamp(TimeUnit::Micro))
}

/// Tests that a row of the table, under [`Step::TARGET`], has not been removed in a way that keeps it.
pub(crate) fn is_live(removal: Option<Removal>, stored: &[Column]) -> Condition {
    match (removal, required(stored, &DELETED_AT.into(), "")) {
        (Some(Removal::Mark), Ok(mark)) => Condition::IsNull(column_of(Step::TARGET, &mark.name)),
        (Some(Removal::Close), _) => snapshot::is_current(Step::TARGET),
        _ => all([]),
    }
}

fn compare_alike(own: &ColumnType, other: &ColumnType) -> bool {
    own == other || (own.sql.is_exact_number() && other.sql.is_exact_number())
}

/// The keys of some rows.
#[derive(Clone)]
pub(crate) struct Keys {
    rows: Source,
    filter: Condition,
    values: Vec<Expr>,
    types: Vec<ColumnType>,
    /// For each column, whether it may hold a NULL.
    nullable: Vec<bool>,
}

impl Keys {
    /// The `key` among the `columns` of some rows.
    pub(crate) fn new(rows: Source, columns: &[Column], key: &[Identifier]) -> Result<Self> {
        let key = key
            .iter()
            .map(|name| required(columns, name, "unique_key"))
            .collect::<Result<Vec<_>>>()?;
        let values =
            key.iter().map(|column| column_of(rows.alias.as_str(), &column.name)).collect();
        let types = key.iter().map(|column| column.ty.clone()).collect();
        Ok(Self { rows, filter: all([]), values, types, nullable: vec![true; key.len()] })
    }

    /// The keys in a stage that was made from [`distinct`](Self::distinct).
    pub(crate) fn listed(stage: &TableName, columns: &[Column]) -> Result<Self> {
        Self::new(table(stage, "listed"), columns, &Vec::from_iter((0..columns.len()).map(slot)))
    }

    pub(crate) fn only(self, filter: Condition) -> Self {
        Self { filter: all([self.filter, filter]), ..self }
    }

    /// Counts the values of each column and then the rows, for [`note_counts`](Self::note_counts).
    pub(crate) fn count_values(&self) -> Select {
        aggregate(
            self.rows.clone(),
            self.values.iter().cloned().map(count_of).chain([Expr::CountRows]),
        )
    }

    pub(crate) fn note_counts(&mut self, counts: &[Value]) {
        self.nullable
            .iter_mut()
            .zip(counts)
            .for_each(|(nullable, count)| *nullable = Some(count) != counts.last());
    }

    pub(crate) fn without_nulls(mut self) -> Self {
        self.nullable.fill(false);
        self
    }

    /// Tests whether these keys include that of a row of `others`.
    pub(crate) fn include(&self, others: &Self) -> Condition {
        exists(self.rows.clone(), all([self.filter.clone(), self.match_with(others)]))
    }

    /// A key of another type is compared as text, since a cast to either type might fail on the other's values.
    fn match_with(&self, others: &Self) -> Condition {
        all((0..self.values.len()).map(|at| {
            let (own, other) = (&self.types[at], &others.types[at]);
            let sides = [self.values[at].clone(), others.values[at].clone()];
            let [own, other] = if compare_alike(own, other) {
                sides
            } else {
                sides.map(|value| cast(value, SqlType::Text))
            };
            matching(own, other, self.nullable[at] && others.nullable[at])
        }))
    }

    /// These keys in the types of `others`, where theirs would compare in another way.
    pub(crate) fn typed_like(mut self, others: &Self) -> Self {
        for ((value, own), other) in self.values.iter_mut().zip(&mut self.types).zip(&others.types)
        {
            if !compare_alike(own, other) {
                (*value, *own) = (cast(value.clone(), other.clone()), other.clone());
            }
        }
        self
    }

    /// Selects each key once, under made-up names.
    pub(crate) fn distinct(&self) -> Select {
        let columns =
            self.values.iter().enumerate().map(|(at, value)| named(value.clone(), slot(at)));
        Select { distinct: true, ..filtered(self.rows.clone(), columns, self.filter.clone()) }
    }

    pub(crate) fn count(&self) -> Select {
        Select {
            filter: Some(self.filter.clone()),
            ..aggregate(self.rows.clone(), [Expr::CountRows])
        }
    }

    /// Selects these columns of the rows.
    pub(crate) fn rows(&self, columns: &[Identifier]) -> Select {
        let columns =
            columns.iter().map(|name| named(column_of(self.rows.alias.as_str(), name), name));
        filtered(self.rows.clone(), columns, self.filter.clone())
    }

    /// Removes those of a table's rows, which are these, whose keys are `gone`.
    pub(crate) fn remove(
        &self,
        name: &TableName,
        gone: &Self,
        removal: Removal,
        now: i128,
    ) -> Change {
        let slots =
            gone.values.iter().enumerate().map(|(at, value)| named(value.clone(), slot(at)));
        let source = Some(subquery(select(gone.rows.clone(), slots), BATCH));
        let values = (0..gone.values.len()).map(|at| column_of(BATCH, slot(at))).collect();
        let filter = all([self.match_with(&Self { values, ..gone.clone() }), self.filter.clone()]);
        let (table, now) = (name.clone(), literal(Value::Timestamp(now)));
        let set = |column: &str, value| Assignment { column: column.into(), value };
        let set = match removal {
            Removal::Delete => return Tally::Removed.of(Step::Delete { table, source, filter }),
            Removal::Mark => vec![set(DELETED_AT, now)],
            Removal::Close => vec![
                set(
                    snapshot::VALID_TO,
                    at_least(now, column_of(Step::TARGET, snapshot::VALID_FROM)),
                ),
                set(snapshot::IS_CURRENT, literal(Value::Boolean(false))),
            ],
        };
        let tally = if removal == Removal::Close { Tally::Closed } else { Tally::Removed };
        tally.of(Step::Update { table, source, set, filter })
    }
}
