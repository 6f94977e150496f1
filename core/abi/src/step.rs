//! Defines the steps: the declarative changes to a database from which the host builds every strategy.

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnType, Condition, Expr, Identifier, Query, Source, TableName, Value};

/// A model's `layout` map, which the adapter reads: clustering, sort keys, indexes. An adapter
/// refuses a key that it does not know.
pub type Layout = serde_json::Map<String, serde_json::Value>;

/// One change to a database.
///
/// In `Update`, `Delete` and `Merge`, the table's columns are qualified with [`Step::TARGET`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// Makes a schema unless it exists.
    CreateSchema(Identifier),
    /// Makes an empty table.
    CreateTable {
        /// Its name.
        table: TableName,
        /// Its columns.
        columns: Vec<Column>,
        /// Its primary key. Empty unless the warehouse has [`Locks::Native`](crate::Locks).
        primary_key: Vec<Identifier>,
        /// Its physical layout.
        layout: Layout,
        /// Whether a table that exists is left as it is, instead of failing the step.
        if_missing: bool,
    },
    /// Makes a table from a query.
    CreateAs {
        /// Its name.
        table: TableName,
        /// Its rows.
        query: Query,
        /// Its physical layout.
        layout: Layout,
    },
    /// Makes a view, or replaces the view of that name whatever its columns were.
    CreateView {
        /// Its name.
        view: TableName,
        /// Its definition.
        query: Query,
    },
    /// Adds columns, NULL in existing rows.
    AddColumns {
        /// The table.
        table: TableName,
        /// The new columns.
        columns: Vec<Column>,
    },
    /// Inserts the rows of a query.
    Insert {
        /// The table.
        table: TableName,
        /// The columns that the query's columns fill, in order.
        columns: Vec<Identifier>,
        /// The rows.
        query: Query,
    },
    /// Inserts constant rows, at least one.
    InsertValues {
        /// The table.
        table: TableName,
        /// The columns that each row fills, in order.
        columns: Vec<Identifier>,
        /// The rows.
        rows: Vec<Vec<Value>>,
    },
    /// Changes rows. At most one row of `source` matches each.
    Update {
        /// The table.
        table: TableName,
        /// The rows that `set` and `filter` may also read.
        source: Option<Source>,
        /// The new values.
        set: Vec<Assignment>,
        /// Which rows change.
        filter: Condition,
    },
    /// Deletes rows. Any number of rows of `source` may match each.
    Delete {
        /// The table.
        table: TableName,
        /// The rows that `filter` may also read.
        source: Option<Source>,
        /// Which rows go.
        filter: Condition,
    },
    /// One `MERGE`. Sent only under [`MergeStyle::Statement`](crate::MergeStyle).
    Merge(Box<Merge>),
    /// Gives `table` the columns and rows of `stage`, a durable table of the same schema.
    ///
    /// No reader may see `table` missing or half full, and objects that depend on it must survive, or else the step
    /// must fail. `table` might not exist yet. The step may leave `stage` in place, and the host then drops it. For as
    /// long as `stage` exists, the step can be repeated.
    Replace {
        /// The table to replace.
        table: TableName,
        /// Its new contents.
        stage: TableName,
        /// The layout with which the stage was made.
        layout: Layout,
    },
    /// Drops a table if it exists.
    DropTable(TableName),
    /// Drops a view if it exists.
    DropView(TableName),
    /// A hint that rows of this table will be looked up by these columns, in every run.
    Index {
        /// The table.
        table: TableName,
        /// The key.
        columns: Vec<Identifier>,
    },
    /// A hint that this table was just filled and is about to be joined.
    Analyze(TableName),
    /// One statement of a user's, as written.
    Sql(String),
    /// Changes the types of columns in place, keeping their order and all that depends on them. It is sent only after
    /// [`Request::CanAlter`](crate::Request::CanAlter) has answered yes, and inside a transaction if transactions can
    /// hold DDL. Otherwise each column must change completely or not at all.
    AlterColumns {
        /// The table.
        table: TableName,
        /// The changes.
        columns: Vec<ColumnChange>,
    },
}

impl Step {
    /// The alias of the table that an update, delete or merge changes.
    pub const TARGET: &'static str = "target";
}

/// A column and the type that it is to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnChange {
    /// The column as the table has it.
    pub column: Column,
    /// Its new type.
    pub to: ColumnType,
    /// Its value in the new type: a cast of the unqualified column, or of NULL if it holds no value.
    pub value: Expr,
}

/// A column and the value it is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    /// The column.
    pub column: Identifier,
    /// Its value.
    pub value: Expr,
}

/// A `MERGE`. At most one row of the source matches each row of the table, and the first clause
/// that applies, in the order of the fields, is taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// The table.
    pub table: TableName,
    /// The incoming rows.
    pub source: Source,
    /// When two rows match.
    pub on: Condition,
    /// When a matched row is deleted.
    pub delete: Option<Condition>,
    /// How a matched row is changed.
    pub update: Option<MergeUpdate>,
    /// How an unmatched row of the source is inserted.
    pub insert: Option<MergeInsert>,
}

/// `WHEN MATCHED … THEN UPDATE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MergeUpdate {
    /// A further condition.
    pub when: Option<Condition>,
    /// The new values.
    pub set: Vec<Assignment>,
}

/// `WHEN NOT MATCHED … THEN INSERT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MergeInsert {
    /// A further condition.
    pub when: Option<Condition>,
    /// The new row.
    pub values: Vec<Assignment>,
}
