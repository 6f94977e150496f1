//! Works out which rows a model with a `cursor` reads, and what its next watermark is.

use std::cmp::Ordering;

use alluvia_abi::{
    Column, Comparison, Condition, Expr, Identifier, Join, JoinKind, Order, Query, Select, Source,
    SqlType, Value,
};

use super::batch::{Batch, MatchedColumn};
use super::overwrite::Replacement;
use super::sql::{
    aggregate, all, cast, choose, column, column_of, comparable, count_of, limited, literal, named,
    not, select, slot, subquery, unnamed,
};
use crate::clock::DAY;
use crate::project::Cursor;
use crate::{Error, Result};

const QUERY: &str = "query";

/// A query with the columns of `query` and no rows.
pub(crate) fn shape(query: Query) -> Select {
    limited(select(subquery(query, QUERY), []), 0)
}

pub(crate) fn check(cursor: &Cursor, column: &Column) -> Result<()> {
    let (name, ty) = (&column.name, &column.ty.sql);
    let refused = |why: String, hint| Err(Error::data(why).with_hint(hint));
    let is_number = ty.is_exact_number() || matches!(ty, SqlType::Float32 | SqlType::Float64);
    let (is_label, lookback) = (matches!(ty, SqlType::Text | SqlType::Uuid), &cursor.lookback);
    if (is_time(ty) && lookback.time.is_some())
        || (is_number && lookback.number.is_some())
        || (is_label && lookback.is_zero())
    {
        Ok(())
    } else if is_time(ty) {
        let why = format!("the cursor \"{name}\" is {ty}, so `lookback` counts seconds");
        refused(why, "give a length of time of at most 100 years, such as 3h")
    } else if is_number {
        let why = format!("`lookback` is a length of time, but the cursor \"{name}\" is {ty}");
        refused(
            why,
            "give a plain number, use a date or timestamp as the cursor, or remove `lookback`",
        )
    } else if is_label {
        let why = format!("nothing can be subtracted from the cursor \"{name}\", which is {ty}");
        refused(why, "use a number, a date or a timestamp as the cursor, or remove `lookback`")
    } else {
        let why = format!("the cursor \"{name}\" is {ty}, whose values do not grow");
        refused(why, "use a timestamp, date, number or text as the cursor")
    }
}

pub(crate) fn is_time(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_))
}

/// How a cursor's values are ordered. A watermark of one kind cannot be compared with values of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Number,
    Time,
    /// Texts, enums and UUIDs, whose order only the source knows.
    Label,
}

impl Kind {
    pub(crate) fn of(ty: &SqlType) -> Self {
        match ty {
            SqlType::Text | SqlType::Uuid => Self::Label,
            _ if is_time(ty) => Self::Time,
            _ => Self::Number,
        }
    }

    /// Whether the watermark is of this kind. NULL belongs to every kind.
    pub(crate) fn has(self, watermark: &Value) -> bool {
        match watermark {
            Value::Null => true,
            Value::Text(_) | Value::Uuid(_) => self == Self::Label,
            _ if watermark.as_instant().is_some() => self == Self::Time,
            _ => self == Self::Number,
        }
    }
}

/// Converts an instant to a value of a date or timestamp type, rounding down.
fn time_as(nanos: i128, ty: &SqlType) -> Value {
    match ty {
        SqlType::Date => Value::Date(nanos.div_euclid(DAY).try_into().unwrap_or(-i32::MAX)),
        SqlType::TimestampTz(_) => Value::TimestampTz(nanos),
        _ => Value::Timestamp(nanos),
    }
}

/// Selects the rows of a query whose cursor is NULL, or is at least the watermark minus the lookback.
pub(crate) fn window(all: Query, cursor: &Cursor, found: &Column, watermark: &Value) -> Select {
    let filter = since(column(&found.name), cursor, found, watermark);
    Select { filter, ..select(subquery(all, QUERY), []) }
}

/// Tests that a `value` of the cursor is in the [`window`], unless every value is.
pub(crate) fn since(
    value: Expr,
    cursor: &Cursor,
    found: &Column,
    watermark: &Value,
) -> Option<Condition> {
    // Not every warehouse has dates before year 1, so a lookback that reaches further reads all rows.
    const YEAR_ONE: i128 = -719_162 * DAY;
    let ty = &found.ty.sql;
    let start = match watermark.as_instant() {
        _ if watermark.is_null() => return None,
        Some(nanos) => match nanos.saturating_sub_unsigned(cursor.lookback.time?.as_nanos()) {
            ..YEAR_ONE => return None,
            start => literal(time_as(start, ty)),
        },
        // Without this cast, the warehouse might compare an enum alphabetically instead of in its own order.
        None if *ty == SqlType::Text && found.ty.native.is_some() => {
            cast(literal(watermark.clone()), found.ty.clone())
        }
        None if cursor.lookback.is_zero() => literal(watermark.clone()),
        None => literal(less(watermark, cursor.lookback.number.as_ref()?)?),
    };
    let since = Condition::Compare(value.clone(), Comparison::GreaterOrEqual, start);
    Some(Condition::Any(vec![since, Condition::IsNull(value)]))
}

/// Subtracts exactly, unless the watermark is a float. It gives nothing if the result is too small for the watermark's kind.
fn less(watermark: &Value, amount: &Value) -> Option<Value> {
    let digits = amount.to_string();
    let scale = |digits: &str| digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    match watermark {
        // No integer lies within the fraction, so it is left out.
        Value::Integer(number) => {
            number.checked_sub(digits.split('.').next()?.parse().ok()?).map(Value::Integer)
        }
        Value::Real(number) => Some(Value::Real(number - digits.parse::<f32>().ok()?)),
        Value::Double(number) => Some(Value::Double(number - digits.parse::<f64>().ok()?)),
        _ => {
            let scale = scale(&digits).max(scale(&watermark.to_string())).try_into().ok()?;
            let start = watermark.unscaled(scale)?.checked_sub(amount.unscaled(scale)?)?;
            Some(Value::decimal(start, scale))
        }
    }
    .filter(Value::is_finite)
}

/// Tests that a cursor is at least the first of two bounds and less than the second, where those are given.
pub(crate) fn range(found: &Column, bounds: &[Option<Value>; 2]) -> Condition {
    let tests = bounds.iter().zip([Comparison::GreaterOrEqual, Comparison::Less]);
    all(tests.filter_map(|(bound, comparison)| {
        Some(Condition::Compare(column(&found.name), comparison, literal(bound.clone()?)))
    }))
}

/// A query of the greatest value in a [`window`], by the source's own order.
pub(crate) fn greatest(window: Select, found: &Column) -> Select {
    let value = column(&found.name);
    let filter =
        all(window.filter.clone().into_iter().chain([not(Condition::IsNull(value.clone()))]));
    let order_by = vec![Order { expr: value.clone(), descending: true }];
    limited(Select { columns: vec![unnamed(value)], filter: Some(filter), order_by, ..window }, 1)
}

/// Widens a [`window`] to all the rows of every key that has a row in it.
pub(crate) fn rows_of_keys(window: Select, key: &[Identifier]) -> Select {
    const KEYS: &str = "changed";
    if window.filter.is_none() {
        return window;
    }
    let (from, parts) = (window.from.clone(), || key.iter().enumerate());
    let columns = parts().map(|(at, name)| named(column(name), slot(at))).collect();
    let source = subquery(Select { distinct: true, columns, ..window }, KEYS);
    let on = all(parts()
        .map(|(at, name)| Condition::Same(column_of(QUERY, name), column_of(KEYS, slot(at)))));
    let joins = vec![Join { kind: JoinKind::Inner, source, on }];
    Select { columns: vec![unnamed(Expr::All(QUERY.into()))], from, joins, ..Select::default() }
}

/// The range and counts of the cursor's values in a batch.
pub(crate) struct Extent {
    least: Value,
    /// The greatest value that is not in the future.
    greatest: Value,
    /// The number of values that are not NULL.
    present: u64,
    pub future: u64,
}

impl Extent {
    /// Builds the query whose result [`read`](Self::read) parses. `now` is when the extraction began.
    pub(crate) fn query(rows: Source, found: &Column, now: i128) -> Select {
        let ty = &found.ty.sql;
        // Not every warehouse has MAX for UUIDs. Their texts sort in the same order, so we use those.
        let value = match ty {
            SqlType::Uuid => comparable(column(&found.name), &SqlType::Json),
            _ => comparable(column(&found.name), ty),
        };
        let past = if is_time(ty) {
            let now = literal(time_as(now, ty));
            let is_past = Condition::Compare(value.clone(), Comparison::LessOrEqual, now);
            choose(is_past, value.clone(), literal(Value::Null))
        } else {
            value.clone()
        };
        let extremes = [Expr::Min(Box::new(value.clone())), Expr::Max(Box::new(past.clone()))];
        aggregate(rows, extremes.into_iter().chain([count_of(value), count_of(past)]))
    }

    pub(crate) fn read(row: Vec<Value>, found: &Column) -> Self {
        // A warehouse that keeps decimals as text knows no type for their greatest.
        let typed = |value| match &value {
            Value::Text(text) if found.ty.sql.is_exact_number() => {
                Value::parse(&found.ty.sql, text).unwrap_or(value)
            }
            _ => value,
        };
        let mut row = row.into_iter().map(typed);
        let mut next = || row.next().unwrap_or(Value::Null);
        let (least, greatest) = (next(), next());
        let mut count = || next().as_integer().unwrap_or(0).unsigned_abs();
        let (present, past) = (count(), count());
        Self { least, greatest, present, future: present.saturating_sub(past) }
    }

    /// Returns the new watermark after these rows. It never decreases, and is never NaN or infinite.
    pub(crate) fn advance(&self, watermark: &Value) -> Value {
        let usable = !self.greatest.is_null() && self.greatest.is_finite();
        let advances = usable && self.greatest.compare(watermark).is_none_or(Ordering::is_gt);
        if advances { self.greatest.clone() } else { watermark.clone() }
    }

    /// Chooses the rows to replace in a model without a key: those from the batch's least cursor value on, and those
    /// with a NULL cursor if the batch has any. `watermark` is the watermark before this batch.
    pub(crate) fn replacement(
        &self,
        batch: &Batch,
        cursor: &MatchedColumn,
        watermark: Option<&Value>,
    ) -> Replacement {
        let compare = |value, comparison, bound: &Value| {
            Condition::Compare(value, comparison, literal(bound.clone()))
        };
        let since = compare(cursor.in_table(), Comparison::GreaterOrEqual, &self.least);
        let since = (self.present > 0).then_some(since);
        let nulls = (self.present < batch.rows).then(|| Condition::IsNull(cursor.in_table()));
        // Rows past the old watermark are certainly new. They are most of a large batch, so we do not compare them.
        let may_be_old = watermark.filter(|_| !self.greatest.is_null()).map(|watermark| {
            Condition::Any(vec![
                compare(cursor.in_batch(), Comparison::LessOrEqual, watermark),
                compare(cursor.in_batch(), Comparison::Greater, &self.greatest),
                Condition::IsNull(cursor.in_batch()),
            ])
        });
        let filter = Condition::Any(since.into_iter().chain(nulls).collect());
        Replacement { may_be_old, ..Replacement::of_rows(filter) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::project::Lookback;

    #[test]
    fn a_lookback_from_a_number_loses_no_digit_and_never_wraps_around() {
        let decimal = |digits: &str| Value::Decimal(digits.to_owned());
        for (watermark, amount, start) in [
            (Value::Integer(i64::MAX), "1", Some(Value::Integer(i64::MAX - 1))),
            (Value::Integer(10), "2.5", Some(Value::Integer(8))),
            (Value::Integer(i64::MIN), "1", None),
            (Value::Integer(5), "99999999999999999999", None),
            (decimal("0.10"), "0.125", Some(decimal("-0.025"))),
            (decimal("18446744073709551615"), "5", Some(decimal("18446744073709551610"))),
            (Value::Double(1.5), "0.25", Some(Value::Double(1.25))),
        ] {
            assert_eq!(less(&watermark, &decimal(amount)), start);
        }
    }

    #[test]
    fn a_lookback_from_a_date_reaches_into_the_day_before() {
        let lookback = Lookback { time: Some(Duration::from_secs(3600)), number: None };
        let cursor = Cursor { column: "day".into(), lookback };
        let window = window(
            Query::Sql("q".into()),
            &cursor,
            &Column::new("day", SqlType::Date),
            &Value::Date(10),
        );
        let since =
            Condition::Compare(column("day"), Comparison::GreaterOrEqual, literal(Value::Date(9)));
        assert_eq!(
            window.filter,
            Some(Condition::Any(vec![since, Condition::IsNull(column("day"))]))
        );
    }

    #[test]
    fn the_watermark_never_goes_back_or_becomes_nan() {
        let found = Column::new("n", SqlType::Numeric);
        let after = |greatest, old| Extent::read(vec![Value::Null, greatest], &found).advance(&old);
        assert_eq!(after("2.25".into(), Value::Null), Value::Decimal("2.25".into()));
        assert_eq!(after(Value::Integer(3), Value::Integer(5)), Value::Integer(5));
        assert_eq!(after(Value::Integer(3), Value::Null), Value::Integer(3));
        assert_eq!(after(Value::Double(f64::NAN), Value::Double(1.0)), Value::Double(1.0));
    }
}
