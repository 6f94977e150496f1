//! Implements the proleptic Gregorian calendar, since date libraries lack some of the years that warehouses allow.

pub(super) const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;

/// The calendar repeats after this many days, which are 400 years.
const CYCLE: i64 = 146_097;
/// Days from 0000-01-01 to 1970-01-01.
const EPOCH: i64 = 719_528;

pub(super) fn month_length(year: i64, month: i64) -> i64 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Days from 1970-01-01 to the first day of `year`.
fn year_start(year: i64) -> i64 {
    let multiples_before = |n: i64| (year + n - 1).div_euclid(n);
    year * 365 + multiples_before(4) - multiples_before(100) + multiples_before(400) - EPOCH
}

pub(super) fn days_from(year: i64, month: i64, day: i64) -> i64 {
    year_start(year) + (1..month).map(|m| month_length(year, m)).sum::<i64>() + day - 1
}

/// The year, month and day that lie `days` after 1970-01-01.
pub(super) fn date_of(days: i64) -> (i64, i64, i64) {
    // The mean year's length gives a year that is at most one off.
    let mut year = ((days + EPOCH) * 400).div_euclid(CYCLE) + 1;
    while year_start(year) > days {
        year -= 1;
    }
    let (mut month, mut day) = (1, days - year_start(year));
    while day >= month_length(year, month) {
        day -= month_length(year, month);
        month += 1;
    }
    (year, month, day + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_of_several_cycles_reads_back() {
        assert_eq!(date_of(0), (1970, 1, 1));
        assert_eq!(date_of(11_016), (2000, 2, 29));
        for days in -EPOCH - CYCLE..-EPOCH + CYCLE {
            let (year, month, day) = date_of(days);
            assert!(month <= 12);
            assert_eq!(days_from(year, month, day), days);
        }
    }
}
