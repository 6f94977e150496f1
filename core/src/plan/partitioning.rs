//! Decides which file of an export each row belongs to, and plans the queries that find and read the files' rows.

use alluvia_abi::{Column, Condition, Expr, Identifier, Order, Select, Source, SqlType, Value};
use jiff::tz::TimeZone;

use super::batch::find;
use super::built::digest;
use super::calendar::{Axis, Span, bound, within};
use super::cursor::is_time;
use super::hive::HivePath;
use super::overwrite::PARTITION_COLUMN;
use super::record::ROWS;
use super::sql::{
    aggregate, all, cast, column_of, count_of, equal, exact, limited, literal, named, select, slot,
};
use crate::clock::SECOND;
use crate::project::{BatchSize, Batches, Export, Model, Strategy};
use crate::{Error, Result};

/// A head lists so many changed partitions at most. Beyond that, the whole table is read.
pub(crate) const MOST_LISTED: usize = 200;

/// A value for each key. That of a batch is the point at which it starts.
pub(crate) type Partition = Vec<Value>;

pub(crate) struct Partitioning {
    keys: Vec<Key>,
    /// If it is set, the only key is the batches' column.
    batches: Option<Batching>,
}

struct Key {
    name: String,
    value: Expr,
    /// There is none if the key is an expression.
    column: Option<Column>,
}

struct Batching {
    size: BatchSize,
    zone: TimeZone,
    axis: Axis,
    ty: SqlType,
}

impl Key {
    fn of_column(own: &Column) -> Self {
        let value = column_of(ROWS, &own.name);
        Self { name: own.name.to_string(), value, column: Some(own.clone()) }
    }

    /// A form in which values are equal only if they print alike.
    fn exact(&self) -> Expr {
        match &self.column {
            Some(own) => exact(self.value.clone(), &own.ty.sql),
            None => exact(cast(self.value.clone(), SqlType::Text), &SqlType::Text),
        }
    }
}

impl Partitioning {
    /// How a model's export cuts a table with these columns.
    pub(crate) fn new(model: &Model, export: &Export, columns: &[Column]) -> Result<Self> {
        let column = |name: &Identifier| find(columns, name, |own| &own.name);
        let of_sql =
            |name: String, sql: &str| Key { name, value: Expr::Sql(sql.into()), column: None };
        // Readers take a folder's name for a column, which would hide the table's own.
        let unused = |name: &str| match column(&name.into()) {
            Some(_) => format!("alluvia_{name}"),
            None => name.to_owned(),
        };
        let key = |(name, sql): &(Identifier, Option<String>)| {
            match (column(name), sql) {
            (Some(own), None) => Ok(Key::of_column(own)),
            (None, Some(sql)) => Ok(of_sql(name.to_string(), sql)),
            (None, None) => Err(Error::project(format!("the table has no column \"{name}\""))
                .with_hint("list columns in `partition_by`, or name an expression, as in `{year: \"year(day)\"}`")
                .suggest(name.as_str(), columns.iter().map(|own| own.name.as_str()))),
            (Some(_), Some(_)) => {
                Err(Error::project(format!("\"{name}\" names both a column and an expression"))
                    .with_hint("give the expression in `partition_by` another name"))
            }
        }
        };
        let timed = |it: &Batches| column(&it.column).filter(|own| is_time(&own.ty.sql));
        let mut batches = None;
        let keys = match (&export.partition_by, &model.batches, model.strategy()) {
            (Some(keys), ..) => keys.iter().map(key).collect::<Result<_>>()?,
            (_, Some(cut), _) if let Some(own) = timed(cut) => {
                let (size, ty) = (cut.size, own.ty.sql.clone());
                if ty == SqlType::Date && matches!(size, BatchSize::Hour | BatchSize::Day) {
                    vec![Key::of_column(own)]
                } else {
                    let (zone, axis) = (cut.zone.clone(), Axis::new(&ty, &cut.zone));
                    batches = Some(Batching { size, zone, axis, ty });
                    vec![Key { name: unused("batch"), ..Key::of_column(own) }]
                }
            }
            (.., Strategy::PartitionOverwrite { by: Some(by) }) => {
                vec![
                    column(&by.trim().into())
                        .map_or_else(|| of_sql(unused("partition"), by), Key::of_column),
                ]
            }
            // Some readers skip a folder whose name begins with an underscore, as this column's does.
            _ => Vec::from_iter(
                column(&PARTITION_COLUMN.into())
                    .filter(|_| model.marks_partitions())
                    .map(|own| Key { name: unused("partition"), ..Key::of_column(own) }),
            ),
        };
        Ok(Self { keys, batches })
    }

    /// A text that changes whenever a row would go to another file.
    pub(crate) fn digest(&self) -> String {
        let keys = self.keys.iter().map(|key| format!("{} {:?}", key.name, key.value));
        let cut = |it: &Batching| format!("{} {:?}", it.size.name(), it.zone.iana_name());
        digest(keys.chain(self.batches.iter().map(cut)))
    }

    /// The columns that the keys may need.
    pub(crate) fn columns_among(&self, columns: &[Column]) -> Vec<Column> {
        let own: Option<_> = self.keys.iter().map(|key| key.column.clone()).collect();
        own.unwrap_or_else(|| columns.to_vec())
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.keys.is_empty()
    }

    /// Refuses a key whose values have no one spelling. `given` are the keys' columns of [`rows`](Self::rows).
    pub(crate) fn check_types(&self, given: &[Column]) -> Result<()> {
        let is_unfit = |(_, own): &(&Key, &Column)| {
            let ty = &own.ty.sql;
            let is_plain = matches!(ty, SqlType::Boolean | SqlType::Text | SqlType::Uuid);
            !(is_plain || ty.is_exact_number() || is_time(ty))
        };
        self.keys.iter().zip(given).find(is_unfit).map_or(Ok(()), |(key, own)| {
            let (name, ty) = (&key.name, &own.ty.sql);
            Err(Error::project(format!("\"{name}\" is of type {ty}, which cannot name a folder"))
                .with_hint("give `export` a `partition_by` of texts, whole or decimal numbers, dates or timestamps"))
        })
    }

    /// Selects `values` and then the keys, for some partitions or for all. The rows of each come together.
    pub(crate) fn rows(
        &self,
        table: Source,
        values: Vec<Expr>,
        only: Option<&[Partition]>,
    ) -> Select {
        let values = values.into_iter().chain(self.keys.iter().map(|key| key.value.clone()));
        let order = self.keys.iter().map(|key| Order { expr: key.exact(), descending: false });
        Select {
            filter: only.filter(|_| !self.is_whole()).map(|only| self.among(only)),
            order_by: order.collect(),
            ..select(table, values.enumerate().map(|(at, value)| named(value, slot(at))))
        }
    }

    fn among(&self, partitions: &[Partition]) -> Condition {
        let has = |(key, value): (&Key, &Value)| match (&self.batches, value) {
            (_, Value::Null) => Condition::IsNull(key.value.clone()),
            (Some(it), Value::Integer(start)) => within(&key.value, &it.ty, &it.span_at(*start)),
            _ => equal(key.value.clone(), literal(value.clone())),
        };
        Condition::Any(partitions.iter().map(|it| all(self.keys.iter().zip(it).map(has))).collect())
    }

    /// The partition of a row whose keys have these values. Looking up a batch is slow, so the `last` is tried first.
    pub(crate) fn partition(&self, mut values: Vec<Value>, last: &mut Span) -> Partition {
        if let Some(batches) = &self.batches
            && let Some(point) = values.first().and_then(point)
        {
            if !last.contains(&point) {
                *last = batches.span_at(point);
            }
            values[0] = Value::Integer(last.start);
        }
        values
    }

    /// The partition that a table with no rows is written as, so that readers still find its columns.
    pub(crate) fn empty_partition(&self) -> Partition {
        vec![Value::Null; self.keys.len()]
    }

    pub(crate) fn path(&self, partition: &[Value]) -> HivePath {
        let shown = |value: &Value| match (&self.batches, value) {
            (Some(it), Value::Integer(start)) if it.size == BatchSize::Hour => {
                bound(*start, &it.ty)
            }
            (Some(it), Value::Integer(start)) => it.axis.local(*start).date().to_string().into(),
            _ => value.clone(),
        };
        HivePath::of(self.keys.iter().map(|key| key.name.as_str()).zip(partition.iter().map(shown)))
    }

    /// Asks which partitions some `rows` are in. [`answer`](Self::answer) reads the result.
    pub(crate) fn question(&self, rows: Source) -> Select {
        if let (Some(_), [key]) = (&self.batches, &self.keys[..]) {
            let time = || Box::new(key.value.clone());
            let ends = [Expr::Min(time()), Expr::Max(time()), count_of(*time()), Expr::CountRows];
            return aggregate(rows, ends);
        }
        let values = self.keys.iter().map(|key| key.value.clone());
        let values = aggregate(rows, values.chain(self.keys.iter().map(Key::exact)));
        limited(Select { distinct: true, ..values }, MOST_LISTED as u64 + 1)
    }

    /// It gives none if there are too many to list.
    pub(crate) fn answer(&self, mut result: Vec<Vec<Value>>) -> Option<Vec<Partition>> {
        let Some(batches) = &self.batches else {
            result.iter_mut().for_each(|row| row.truncate(self.keys.len()));
            return (result.len() <= MOST_LISTED).then_some(result);
        };
        let [first, last, times, rows] = result.first()?.as_slice() else { return None };
        let mut found = Vec::from_iter((times != rows).then(|| vec![Value::Null]));
        if !first.is_null() {
            let (mut next, last) = (point(first)?, point(last)?);
            while next <= last && found.len() <= MOST_LISTED {
                let span = batches.span_at(next);
                found.push(vec![Value::Integer(span.start)]);
                next = span.end.max(next + 1);
            }
        }
        (found.len() <= MOST_LISTED).then_some(found)
    }
}

impl Batching {
    fn span_at(&self, point: i64) -> Span {
        match self.size {
            // An hour of a zone may begin at half past, and some zones have changed which.
            BatchSize::Hour => point.div_euclid(3600) * 3600..(point.div_euclid(3600) + 1) * 3600,
            size => self.axis.batch_at(size, point),
        }
    }
}

/// A time's point on its axis. One that is infinite, or beyond the years 1 to 9000, has none, and is a partition by itself.
fn point(time: &Value) -> Option<i64> {
    let second = i64::try_from(time.as_instant()?.div_euclid(SECOND)).ok()?;
    (-62_135_596_800..221_845_392_000).contains(&second).then_some(second)
}
