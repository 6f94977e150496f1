//! Narrows the search for deleted rows to those ranges of an integer key in which the source has fewer rows than the table.

use std::collections::BTreeMap;

use alluvia_abi::{Comparison, Condition, Expr, Identifier, Select, SqlType, Value};

use super::sql::{all, column_of, literal, named};

/// The keys of a smaller table are read sooner than they are counted.
pub(crate) const SMALLEST_TABLE: u64 = 10_000;
/// A warehouse counts this many groups in a few megabytes.
const MOST_RANGES: u64 = 32_768;
/// With fewer rows in a range, its count would cost nearly what its keys do.
const FEWEST_ROWS: u64 = 100;
/// If more than one in so many of the ranges or rows would be read, reading all keys is about as fast.
const LARGEST_SHARE: u64 = 4;

/// A row is tested against each interval in turn if no index is used, so there must be few.
const MOST_INTERVALS: usize = 100;

/// The number of rows in each range that has any, by the range's end that is nearer to zero.
pub(crate) type Counts = BTreeMap<i64, u64>;

/// Ranges of equal width of one of a key's columns.
pub(crate) struct Ranges {
    width: i64,
}

pub(crate) fn can_divide(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Int16 | SqlType::Int32 | SqlType::Int64)
}

impl Ranges {
    /// Divides the `span` of the values of so many `rows`.
    pub(crate) fn new(span: u64, rows: u64) -> Self {
        let ranges = (rows / FEWEST_ROWS).clamp(1, MOST_RANGES);
        Self {
            width: i64::try_from(span / ranges).map_or(i64::MAX, |width| width.saturating_add(1)),
        }
    }

    fn of(&self, alias: &str, name: &Identifier) -> Expr {
        Expr::ToMultiple(Box::new(column_of(alias, name)), self.width)
    }

    /// Makes a query give each range of its rows with their count, for [`add_counts`].
    pub(crate) fn count(&self, rows: Select, alias: &str, name: &Identifier) -> Select {
        let range = self.of(alias, name);
        let columns = vec![named(range.clone(), "start"), named(Expr::CountRows, "size")];
        Select { columns, group_by: vec![range], ..rows }
    }

    /// Tests whether a row lies in one of these ranges.
    pub(crate) fn contain(&self, starts: &[i64], alias: &str, name: &Identifier) -> Condition {
        let starts = starts.iter().map(|start| literal(*start));
        Condition::In(self.of(alias, name), starts.collect())
    }

    /// The same test in a form that the column's index can answer, unless the ranges lie in too many places. They
    /// must be in order.
    pub(crate) fn lie_in(&self, starts: &[i64], value: &Expr) -> Option<Condition> {
        let compare = |how, end: i64| Condition::Compare(value.clone(), how, literal(end));
        let between = |(low, high)| {
            all([compare(Comparison::GreaterOrEqual, low), compare(Comparison::LessOrEqual, high)])
        };
        let intervals = self.intervals(starts);
        (intervals.len() <= MOST_INTERVALS)
            .then(|| Condition::Any(intervals.into_iter().map(between).collect()))
    }

    /// The least and the greatest value of each run of neighbouring ranges.
    fn intervals(&self, starts: &[i64]) -> Vec<(i64, i64)> {
        let runs =
            starts.chunk_by(|before, start| before.abs_diff(*start) == self.width.unsigned_abs());
        let ends = |run: &[i64]| {
            let (first, last, rest) = (run[0], run[run.len() - 1], self.width - 1);
            (
                if first > 0 { first } else { first.saturating_sub(rest) },
                if last < 0 { last } else { last.saturating_add(rest) },
            )
        };
        runs.map(ends).collect()
    }
}

/// Adds the result of [`Ranges::count`]. It gives nothing if some row's key is NULL.
pub(crate) fn add_counts(counts: &mut Counts, rows: &[Vec<Value>]) -> Option<()> {
    rows.iter().try_for_each(|row| {
        let [start, size] = row.as_slice() else { return None };
        *counts.entry(start.as_integer()?).or_default() +=
            u64::try_from(size.as_integer()?).ok()?;
        Some(())
    })
}

/// Whether the rows are spread so evenly that a few ranges can be a small part of them.
pub(crate) fn are_spread(counts: &Counts) -> bool {
    let rows: u64 = counts.values().sum();
    counts.values().all(|size| *size <= rows / LARGEST_SHARE)
}

/// The ranges in which the source has fewer rows than `expected`. It gives nothing if they are too large a part of the
/// table, or if the source has more rows in any range, since the table then lacks some.
pub(crate) fn with_deletes(expected: &Counts, found: &Counts) -> Option<Vec<i64>> {
    let size = |counts: &Counts, start| counts.get(&start).copied().unwrap_or(0);
    let starts = Vec::from_iter(
        expected.keys().copied().filter(|at| size(found, *at) < size(expected, *at)),
    );
    let to_read: u64 = starts.iter().map(|at| size(found, *at)).sum();
    let is_few = (1..=MOST_RANGES / LARGEST_SHARE).contains(&(starts.len() as u64))
        && to_read <= found.values().sum::<u64>() / LARGEST_SHARE;
    (is_few && found.iter().all(|(at, rows)| *rows <= size(expected, *at))).then_some(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(sizes: [u64; 5]) -> Counts {
        (0..).zip(sizes).filter(|(_, size)| *size > 0).collect()
    }

    #[test]
    fn only_a_few_ranges_that_have_lost_rows_are_read() {
        let expected = counts([10; 5]);
        assert_eq!(with_deletes(&expected, &counts([10, 9, 10, 10, 10])), Some(vec![1]));
        assert_eq!(with_deletes(&expected, &counts([0, 0, 5, 10, 10])), Some(vec![0, 1, 2]));
        assert_eq!(with_deletes(&expected, &counts([9, 9, 9, 10, 10])), None);
        assert_eq!(with_deletes(&expected, &counts([8, 11, 10, 10, 10])), None);
    }

    #[test]
    fn neighbouring_ranges_make_one_interval_and_the_range_of_zero_has_both_signs() {
        let ranges = Ranges { width: 10 };
        assert_eq!(
            ranges.intervals(&[-40, -30, 0, 20, 30, 50]),
            [(-49, -30), (-9, 9), (20, 39), (50, 59)]
        );
        let (least, most) = (i64::MIN / 10 * 10, i64::MAX / 10 * 10);
        assert_eq!(ranges.intervals(&[least, most]), [(i64::MIN, least), (most, i64::MAX)]);
    }

    #[test]
    fn any_span_gives_a_positive_width() {
        assert_eq!(Ranges::new(0, 10_000).width, 1);
        assert_eq!(Ranges::new(u64::MAX, 1 << 40).width, 1 << 49);
        assert_eq!(Ranges::new(u64::MAX, 0).width, i64::MAX);
    }
}
