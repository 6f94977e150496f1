//! Defines the small query tree that the host builds and a dialect renders as SQL.
//!
//! Conditions and values are separate types, because some warehouses have no boolean expressions.

use serde::{Deserialize, Serialize};

use crate::{ColumnType, Identifier, TableName, Value};

/// Something that gives rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Query {
    /// A user's query, sent as written. It has no final `;` and does not end in a comment.
    Sql(String),
    /// A query that the host built.
    Select(Box<Select>),
    /// `UNION ALL` of several queries with matching columns.
    UnionAll(Vec<Select>),
}

impl From<Select> for Query {
    fn from(select: Select) -> Self {
        Self::Select(Box::new(select))
    }
}

/// A `SELECT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Select {
    /// Whether repeated rows are dropped.
    pub distinct: bool,
    /// The columns; none means `*`.
    pub columns: Vec<Projection>,
    /// `FROM`.
    pub from: Option<Source>,
    /// Further sources.
    pub joins: Vec<Join>,
    /// `WHERE`.
    pub filter: Option<Condition>,
    /// `GROUP BY`.
    pub group_by: Vec<Expr>,
    /// `HAVING`.
    pub having: Option<Condition>,
    /// `ORDER BY`.
    pub order_by: Vec<Order>,
    /// The most rows to give.
    pub limit: Option<u64>,
}

/// A column of a `SELECT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Projection {
    /// Its value.
    pub expr: Expr,
    /// Its name.
    pub name: Option<Identifier>,
}

/// A table or subquery under an alias.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Where the rows are.
    pub relation: Relation,
    /// What columns are qualified with.
    pub alias: Identifier,
}

/// What can stand after `FROM`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Relation {
    /// A table.
    Table(TableName),
    /// A subquery.
    Query(Query),
}

/// A joined source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// Whether unmatched rows on the left stay.
    pub kind: JoinKind,
    /// The right side.
    pub source: Source,
    /// `ON`.
    pub on: Condition,
}

/// The kinds of join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    /// `JOIN`.
    Inner,
    /// `LEFT JOIN`.
    Left,
}

/// A sort key. NULL sorts last in either direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    /// The key.
    pub expr: Expr,
    /// Whether the greatest comes first.
    pub descending: bool,
}

/// A value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Expr {
    /// A column, given as an optional source alias and a name. Without an alias it belongs to the only source.
    Column(Option<Identifier>, Identifier),
    /// Every column of the source with this alias. It may be used only as a whole projection.
    All(Identifier),
    /// A constant.
    Literal(Value),
    /// A user's expression, as written.
    Sql(String),
    /// `CAST`, which fails on a value that it cannot convert.
    Cast(Box<Expr>, ColumnType),
    /// Gives the first expression if the condition is true, and otherwise the second.
    If(Box<Condition>, Box<Expr>, Box<Expr>),
    /// The first that is not NULL.
    Coalesce(Vec<Expr>),
    /// Concatenates texts, none of which is NULL.
    Concat(Vec<Expr>),
    /// The MD5 of a text's UTF-8, as 32 hexadecimal digits in lower case.
    Md5(Box<Expr>),
    /// A text that compares and sorts by its bytes, whatever its collation.
    Bytewise(Box<Expr>),
    /// `COUNT(*)`, as a 64-bit integer.
    CountRows,
    /// The number of values that are not NULL, as a 64-bit integer.
    Count(Box<Expr>),
    /// `MIN`.
    Min(Box<Expr>),
    /// `MAX`.
    Max(Box<Expr>),
    /// `ROW_NUMBER()`, with the first list as `PARTITION BY` and the second as `ORDER BY`.
    RowNumber(Vec<Expr>, Vec<Order>),
    /// Converts a nested value from the first type to the second. Unlike `Cast`, it matches the fields of structs by
    /// name, at any depth and ignoring case: a field that only the second type has is NULL, and one that only the first
    /// has is left out. Sent only to a plugin with the feature [`CONVERT`](crate::Description::CONVERT).
    Convert(Box<Expr>, ColumnType, ColumnType),
    /// An integer, rounded toward zero to a multiple of this positive number. Sent only where
    /// [`Capabilities::key_ranges`](crate::Capabilities::key_ranges) is set.
    ToMultiple(Box<Expr>, i64),
}

/// The comparisons of SQL, which are unknown when either side is NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// `=`.
    Equal,
    /// `<`.
    Less,
    /// `<=`.
    LessOrEqual,
    /// `>`.
    Greater,
    /// `>=`.
    GreaterOrEqual,
}

/// Something true, false or unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Condition {
    /// A user's predicate, as written.
    Sql(String),
    /// A comparison.
    Compare(Expr, Comparison, Expr),
    /// True if the values are equal or both NULL. It is never unknown.
    Same(Expr, Expr),
    /// `IS NULL`.
    IsNull(Expr),
    /// `IN`, with at least one candidate.
    In(Expr, Vec<Expr>),
    /// `EXISTS`.
    Exists(Box<Select>),
    /// `NOT`.
    Not(Box<Condition>),
    /// `AND`. An empty list is true.
    All(Vec<Condition>),
    /// `OR`. An empty list is false.
    Any(Vec<Condition>),
}
