//! Cuts time into a model's batches, and decides which of them are due.
//!
//! A point of time is a number of seconds since 1970 on the column's own axis: the instant for a timestamp with a zone,
//! and otherwise the local date and time, counted as if they were UTC. Local time has no short or long days.

use std::ops::Range;

use alluvia_abi::{Column, Comparison, Condition, Expr, SqlType, Value};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, civil};
use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use super::sql::{all, literal};
use super::version::Positions;
use crate::clock::{DAY, SECOND};
use crate::project::{BatchSize, Batches, Moment};
use crate::{Error, Result, Row};

const MOST_BATCHES: usize = 200_000;

pub(crate) type Span = Range<i64>;

/// The checkpoint of a model with batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BatchState {
    /// The batches' column as the query gives it.
    pub column: Column,
    /// A time that none of these has is missing.
    pub ranges: RangeMap<i64, Standing>,
    /// The last touch of each input whose batches have been made due.
    pub seen: Positions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Done,
    /// It was written before its end, or before its input last changed.
    Open,
    Failed,
}

impl BatchState {
    pub(crate) fn standing(&self, batch: &Span) -> Option<Standing> {
        let mut parts = self.ranges.overlapping(batch);
        let (first, standing) = parts.next()?;
        Some(if first.start <= batch.start && first.end >= batch.end {
            *standing
        } else {
            Standing::Open
        })
    }

    /// Opens again whatever is done within a span.
    pub(crate) fn reopen(&mut self, span: &Span) {
        let done =
            self.ranges.overlapping(span).filter(|(_, standing)| **standing == Standing::Done);
        for range in Vec::from_iter(
            done.map(|(range, _)| range.start.max(span.start)..range.end.min(span.end)),
        ) {
            self.ranges.insert(range, Standing::Open);
        }
    }

    /// The batches that are not done, and the last `lookback` that are.
    pub(crate) fn due(&self, batches: &[Span], lookback: usize) -> Vec<Span> {
        let mut again = 0..lookback;
        let is_due =
            |batch: &&Span| self.standing(batch) != Some(Standing::Done) || again.next().is_some();
        let mut due: Vec<_> = batches.iter().rev().filter(is_due).cloned().collect();
        due.reverse();
        due
    }
}

/// Converts between the times that people and other models speak of, and points on a column's axis.
pub(crate) struct Axis {
    zone: TimeZone,
    ty: SqlType,
}

impl Axis {
    pub(crate) fn new(ty: &SqlType, zone: &TimeZone) -> Self {
        Self { zone: zone.clone(), ty: ty.clone() }
    }

    /// The zone in which the axis's points read as local times, and the zone that turns such a reading into an instant.
    fn zones(&self) -> [TimeZone; 2] {
        match self.ty {
            SqlType::TimestampTz(_) => [self.zone.clone(), TimeZone::UTC],
            _ => [TimeZone::UTC, self.zone.clone()],
        }
    }

    pub(crate) fn point(&self, moment: Moment) -> i64 {
        let [own, outer] = self.zones();
        match moment {
            Moment::Local(time) => second_of(time, &own),
            Moment::Instant(instant) => second_of(outer.to_datetime(instant), &TimeZone::UTC),
        }
    }

    /// The point of an instant, which is in seconds since 1970.
    pub(crate) fn at(&self, second: i64) -> i64 {
        self.point(Moment::Instant(timestamp(second)))
    }

    /// The instants that a span covers.
    pub(crate) fn instants(&self, span: &Span) -> Span {
        let instant =
            |point| second_of(TimeZone::UTC.to_datetime(timestamp(point)), &self.zones()[1]);
        instant(span.start)..instant(span.end)
    }

    /// The local date and time of a point.
    pub(crate) fn local(&self, point: i64) -> civil::DateTime {
        self.zones()[0].to_datetime(timestamp(point))
    }

    /// What templates see of a span.
    pub(crate) fn bounds(&self, span: &Span) -> Row {
        [("start", span.start), ("end", span.end)]
            .map(|(name, point)| (name.into(), bound(point, &self.ty)))
            .into_iter()
            .collect()
    }

    /// The batch of this size that holds a point.
    pub(crate) fn batch_at(&self, size: BatchSize, point: i64) -> Span {
        let local = self.local(point);
        let (date, monday) = (local.date(), local.weekday().to_monday_zero_offset().days());
        let start = match size {
            BatchSize::Hour => point - i64::from(local.minute()) * 60 - i64::from(local.second()),
            BatchSize::Day => self.midnight(date),
            BatchSize::Week => self.midnight(date.saturating_sub(monday)),
            BatchSize::Month => self.midnight(date.first_of_month()),
            BatchSize::Year => self.midnight(date.first_of_year()),
        };
        start..self.end_of(size, start)
    }

    /// The end of the batch that begins at `start`.
    fn end_of(&self, size: BatchSize, start: i64) -> i64 {
        let step = match size {
            BatchSize::Hour => return start + 3600,
            BatchSize::Day => 1.day(),
            BatchSize::Week => 1.week(),
            BatchSize::Month => 1.month(),
            BatchSize::Year => 1.year(),
        };
        self.midnight(self.local(start).date().saturating_add(step))
    }

    fn midnight(&self, date: civil::Date) -> i64 {
        second_of(date.into(), &self.zones()[0])
    }

    /// The batches from the model's `begin` to the one that holds `now`. Each starts where the one before it ends.
    pub(crate) fn batches(&self, batches: &Batches, now: i64) -> Result<Vec<Span>> {
        let first = self.batch_at(batches.size, self.point(batches.begin));
        let next = |last: &Span| Some(last.end..self.end_of(batches.size, last.end));
        let all = std::iter::successors(Some(first), next);
        let all: Vec<_> =
            all.take_while(|batch| batch.start <= now).take(MOST_BATCHES + 1).collect();
        if all.len() > MOST_BATCHES {
            let message = format!("there are over {MOST_BATCHES} batches from `begin` until now");
            return Err(
                Error::project(message).with_hint("choose a later `begin`, or a larger `size`")
            );
        }
        Ok(all)
    }
}

/// A time past the calendar's ends counts as a little within them, where any zone can take it.
fn timestamp(second: i64) -> Timestamp {
    let room = 3 * 86_400;
    Timestamp::from_second(
        second.clamp(Timestamp::MIN.as_second() + room, Timestamp::MAX.as_second() - room),
    )
    .unwrap_or_default()
}

fn second_of(time: civil::DateTime, zone: &TimeZone) -> i64 {
    let beyond = if time.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
    zone.to_timestamp(time).unwrap_or(beyond).as_second()
}

/// A point as a value of a column's type. A point within a day has no date, so it becomes the next one.
pub(crate) fn bound(point: i64, ty: &SqlType) -> Value {
    let nanos = i128::from(point) * SECOND;
    match ty {
        SqlType::Date => {
            Value::Date((nanos + DAY - 1).div_euclid(DAY).try_into().unwrap_or(i32::MAX))
        }
        SqlType::TimestampTz(_) => Value::TimestampTz(nanos),
        _ => Value::Timestamp(nanos),
    }
}

/// Tests that a value of this type lies within a span.
pub(crate) fn within(value: &Expr, ty: &SqlType, span: &Span) -> Condition {
    let compare = |comparison, point| {
        Condition::Compare(value.clone(), comparison, literal(bound(point, ty)))
    };
    all([compare(Comparison::GreaterOrEqual, span.start), compare(Comparison::Less, span.end)])
}

pub(crate) fn overlap(one: &Span, other: &Span) -> bool {
    one.start < other.end && other.start < one.end
}

#[cfg(test)]
mod tests {
    use alluvia_abi::TimeUnit;

    use super::*;

    const ZONED: SqlType = SqlType::TimestampTz(TimeUnit::Micro);

    fn cut(
        ty: &SqlType,
        size: BatchSize,
        zone: &str,
        [begin, now]: [&str; 2],
    ) -> (Axis, Vec<Span>) {
        let (zone, column, begin) =
            (TimeZone::get(zone).unwrap(), "ts".into(), begin.parse().unwrap());
        let axis = Axis::new(ty, &zone);
        let batches = Batches {
            column,
            size,
            begin,
            lookback: 0,
            zone,
            independent: false,
            filters_inputs: false,
        };
        let all = axis.batches(&batches, axis.point(now.parse().unwrap())).unwrap();
        (axis, all)
    }

    /// These zones change their clocks at midnight, by half an hour, by two hours, or by a whole day.
    #[test]
    fn batches_have_no_gap_and_no_overlap_in_any_zone() {
        let zones = [
            "America/Sao_Paulo",
            "America/Havana",
            "Australia/Lord_Howe",
            "Antarctica/Troll",
            "Pacific/Apia",
            "Asia/Kathmandu",
        ];
        for (zone, ty) in zones
            .into_iter()
            .flat_map(|zone| [(zone, ZONED), (zone, SqlType::Timestamp(TimeUnit::Micro))])
        {
            for size in [
                BatchSize::Hour,
                BatchSize::Day,
                BatchSize::Week,
                BatchSize::Month,
                BatchSize::Year,
            ] {
                let times = ["2010-06-15T10:20", "2013-02-01T00:00Z"];
                let (axis, all) = cut(&ty, size, zone, times);
                let [begin, now] = times.map(|time| axis.point(time.parse().unwrap()));
                assert!(
                    all[0].contains(&begin) && all[all.len() - 1].contains(&now),
                    "{zone} {size:?}"
                );
                assert!(
                    all.windows(2)
                        .all(|pair| pair[0].start < pair[0].end && pair[0].end == pair[1].start),
                    "{zone} {size:?}"
                );
            }
        }
    }

    #[test]
    fn the_bounds_have_the_columns_type() {
        let bounds = |ty: SqlType, size| {
            let (axis, all) = cut(&ty, size, "Europe/Paris", ["2024-03-31"; 2]);
            axis.bounds(&all[0]).to_string()
        };
        assert_eq!(
            bounds(ZONED, BatchSize::Day),
            "start=2024-03-30T23:00:00Z, end=2024-03-31T22:00:00Z"
        );
        assert_eq!(
            bounds(SqlType::Timestamp(TimeUnit::Micro), BatchSize::Day),
            "start=2024-03-31T00:00:00, end=2024-04-01T00:00:00"
        );
        assert_eq!(bounds(SqlType::Date, BatchSize::Week), "start=2024-03-25, end=2024-04-01");
    }

    #[test]
    fn the_batch_of_a_damaged_time_holds_that_time() {
        use BatchSize::{Day, Hour, Month, Week, Year};

        let zones = ["UTC", "America/Sao_Paulo", "Pacific/Apia", "Australia/Lord_Howe"];
        let zones = zones.map(|name| TimeZone::get(name).unwrap());
        let types = [SqlType::Date, SqlType::TimestampTz(alluvia_abi::TimeUnit::Micro)];
        let times = ["2018-11-04", "2011-12-30T10:00Z", "9999-12-31T23:59", "-009999-01-02T00:30"];
        alluvia_fuzz::survives(&times, |_, text| {
            let Ok(moment) = text.parse::<Moment>() else { return false };
            for axis in zones.iter().flat_map(|zone| types.iter().map(|ty| Axis::new(ty, zone))) {
                let point = axis.point(moment);
                for size in [Hour, Day, Week, Month, Year] {
                    let batch = axis.batch_at(size, point);
                    let _ = (axis.bounds(&batch), axis.instants(&batch));
                    let is_in_calendar = (1..9999).contains(&axis.local(point).year());
                    assert!(batch.contains(&point) || !is_in_calendar, "{size:?} {:?}", axis.zone);
                }
            }
            true
        });
    }
}
