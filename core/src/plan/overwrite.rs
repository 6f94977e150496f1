//! Plans the strategies that insert the whole batch, after deleting any rows that it replaces.

use alluvia_abi::{
    Assignment, Column, Condition, Expr, JoinKind, Select, Source, SqlType, Step, Value,
};

use super::Change;
use super::batch::{BATCH, Batch, MatchedColumn, find};
use super::keys::BoundKey;
use super::sql::{
    all, between, column, column_of, equal, joined, limited, literal, matching, named, select,
    subquery,
};

/// The column that says which partition a row came from.
pub(crate) const PARTITION_COLUMN: &str = "_alluvia_partition";

const VALUE: &str = "_alluvia_value";

pub(crate) fn partition_column() -> Column {
    Column::new(PARTITION_COLUMN, SqlType::Text)
}

pub(crate) fn append(batch: &Batch, mark: Option<Assignment>) -> Vec<Change> {
    vec![batch.insert(batch.source(), None, mark)]
}

/// Returns the assignment that labels a row with the key of its partition.
pub(crate) fn mark(key: &str) -> Assignment {
    Assignment { column: PARTITION_COLUMN.into(), value: literal(key) }
}

/// Selects each partition's key and its number of rows, among those `rows` that pass `filter`.
pub(crate) fn count_by_mark(rows: Source, filter: Option<Condition>) -> Select {
    let columns = [named(column(PARTITION_COLUMN), "mark"), named(Expr::CountRows, "total")];
    Select { filter, group_by: vec![column(PARTITION_COLUMN)], ..select(rows, columns) }
}

/// Describes which of a table's rows a batch replaces.
pub(crate) struct Replacement {
    /// A query of the values that `filter` compares the table's rows with. It gets the batch's alias.
    pub values: Option<Select>,
    pub filter: Condition,
    /// The key columns, through which an index can find the rows to replace.
    pub key: Vec<MatchedColumn>,
    pub mark: Option<Assignment>,
    /// If set, only the batch's rows that pass this condition can already be in the table.
    pub may_be_old: Option<Condition>,
    /// The parts of `filter` that compare with constants, by which a warehouse can skip partitions.
    pub bounds: Vec<Condition>,
}

impl Replacement {
    pub(crate) fn of_rows(filter: Condition) -> Self {
        Self {
            values: None,
            filter,
            key: Vec::new(),
            mark: None,
            may_be_old: None,
            bounds: Vec::new(),
        }
    }

    /// Replaces all the rows of each key that occurs in the batch.
    pub(crate) fn of_keys(batch: &Batch, key: &BoundKey) -> Self {
        let (values, filter) = (Some(key.distinct(batch)), key.matches(Step::TARGET));
        Self {
            values,
            key: key.columns().to_vec(),
            bounds: key.bounds.clone(),
            ..Self::of_rows(filter)
        }
    }

    /// Spares the rows that fail one of these predicates.
    pub(crate) fn within(self, predicates: &[String]) -> Self {
        let filter = predicates
            .iter()
            .fold(self.filter, |filter, sql| all([filter, Condition::Sql(sql.clone())]));
        Self { filter, ..self }
    }

    /// Replaces the rows that were loaded earlier from the partition with this key.
    pub(crate) fn of_partition(key: &str) -> Self {
        let filter = equal(column_of(Step::TARGET, PARTITION_COLUMN), literal(key));
        Self { mark: Some(mark(key)), ..Self::of_rows(filter) }
    }

    /// As [`of_partition`](Self::of_partition), for several whose rows have their marks already.
    pub(crate) fn of_partitions<'k>(keys: impl Iterator<Item = &'k str>) -> Self {
        let keys = keys.map(literal).collect();
        Self::of_rows(Condition::In(column_of(Step::TARGET, PARTITION_COLUMN), keys))
    }

    /// Narrows a query of the table, under [`Step::TARGET`], to the rows that are replaced.
    pub(crate) fn narrow(&self, stored: Select) -> Select {
        match (self.values.clone(), self.filter.clone()) {
            (Some(values), on) => joined(stored, JoinKind::Inner, subquery(values, BATCH), on),
            (None, filter) => Select { filter: Some(filter), ..stored },
        }
    }

    /// A query that gives a row if the table has one to replace.
    pub(crate) fn any_row(&self, batch: &Batch) -> Select {
        limited(self.narrow(select(batch.stored_rows(), [named(literal(1), "one")])), 1)
    }

    pub(crate) fn delete(&self, batch: &Batch) -> Change {
        batch.delete(self.values.clone().map(|values| subquery(values, BATCH)), self.filter.clone())
    }

    pub(crate) fn changes(&self, batch: &Batch) -> Vec<Change> {
        [self.delete(batch)].into_iter().chain(append(batch, self.mark.clone())).collect()
    }
}

/// A `partition_by` expression, in one form for the batch's rows and one for the table's.
pub(crate) struct PartitionBy {
    in_batch: Expr,
    in_table: Expr,
    /// Whether the least and the greatest value are spelt out.
    pub is_bounded: bool,
}

impl PartitionBy {
    pub(crate) fn new(by: &str, batch: &Batch) -> Self {
        // If the expression is just a column's name we quote it, so that any case and any reserved word works.
        let plain = find(&batch.columns, &by.trim().into(), |column| &column.incoming.name);
        match plain.and_then(|plain| Some((&plain.incoming.name, &plain.stored()?.name))) {
            Some((incoming, stored)) => Self {
                in_batch: column(incoming),
                in_table: column_of(Step::TARGET, stored),
                is_bounded: false,
            },
            None => Self {
                in_batch: Expr::Sql(by.to_owned()),
                in_table: Expr::Sql(by.to_owned()),
                is_bounded: false,
            },
        }
    }

    pub(crate) fn values(&self, batch: &Batch) -> Select {
        Select { distinct: true, ..select(batch.source(), [named(self.in_batch.clone(), VALUE)]) }
    }

    /// Replaces the table's rows whose `partition_by` value occurs in the batch, given those `values`.
    pub(crate) fn replacement(&self, batch: &Batch, values: &[Value]) -> Replacement {
        let has_null = values.contains(&Value::Null);
        let matches = matching(self.in_table.clone(), column_of(BATCH, VALUE), has_null);
        let bounds = Vec::from_iter(between(&self.in_table, values).filter(|_| self.is_bounded));
        let filter = bounds.iter().cloned().fold(matches, |filter, bound| all([filter, bound]));
        Replacement { values: Some(self.values(batch)), bounds, ..Replacement::of_rows(filter) }
    }
}
