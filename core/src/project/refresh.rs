//! Reads a model's `refresh`, which says when `alluvia schedule` runs the model.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::keys::check_all;
use super::node::Node;
use super::parse_duration;
use super::settings::Settings;
use crate::Result;

pub(super) const KEYS: &str = "cron every full_cron time_zone disable ref_update run_in_dev";

#[derive(Clone, Debug)]
pub(crate) struct Refresh {
    pub usual: Option<Schedule>,
    pub full: Option<Schedule>,
    /// Whether the model also runs after each scheduled run of a model that it reads.
    pub follows: bool,
}

impl Default for Refresh {
    fn default() -> Self {
        Self { usual: None, full: None, follows: true }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

impl Schedule {
    /// Returns the first scheduled time after `time`.
    pub(crate) fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(period) => time.checked_add(*period).ok(),
            Self::Cron(cron, zone) => {
                let second =
                    Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(zone.clone());
                Some(cron.find_next_occurrence(&second, false).ok()?.timestamp())
            }
        }
    }
}

pub(super) fn read(settings: &mut Settings<'_>) -> Result<Refresh> {
    let Some(block) = settings.take("refresh")? else { return Ok(Refresh::default()) };
    check_all(&block, KEYS, settings.warnings)?;
    let zone = block.read("time_zone", zone)?.unwrap_or(TimeZone::UTC);
    let by_cron = |key| block.get(key).map(|node| cron(node, &zone)).transpose();
    let (mut usual, full) = (by_cron("cron")?, by_cron("full_cron")?);
    if let Some(every) = block.get("every") {
        if usual.is_some() {
            return Err(every.invalid("give `cron` or `every`, not both"));
        }
        usual = Some(period(every, every.duration()?)?);
    }
    Ok(match block.read("disable", Node::flag)? {
        Some(true) => Refresh { usual: None, full: None, follows: false },
        _ => Refresh { usual, full, follows: block.read("ref_update", Node::flag)? != Some(false) },
    })
}

pub(super) fn zone(node: &Node) -> Result<TimeZone> {
    TimeZone::get(&node.name()?).map_err(|_| {
        node.must_be("a time zone that this machine knows, such as Europe/Paris")
            .with_hint("if the name is right, install the package tzdata")
    })
}

fn period(node: &Node, length: Duration) -> Result<Schedule> {
    if length.is_zero() {
        Err(node.must_be("longer than zero"))
    } else {
        Ok(Schedule::Every(length))
    }
}

fn cron(node: &Node, zone: &TimeZone) -> Result<Schedule> {
    let text = node.name()?;
    if let Some(length) = text.strip_prefix("@every ").and_then(parse_duration) {
        return period(node, length);
    }
    if !text.starts_with('@') && text.split_whitespace().count() != 5 {
        return Err(node.must_be("five fields: minute, hour, day, month and weekday"));
    }
    // As in Vixie cron, `30 2,14 * * *` names fixed times, which a change of the clocks neither
    // skips nor repeats.
    let parser =
        CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard);
    let cron = (parser.build().parse(&text))
        .map_err(|why| node.invalid(format!("{text:?} is not a cron expression: {why}")))?;
    let schedule = Schedule::Cron(Box::new(cron), zone.clone());
    match schedule.after(Timestamp::UNIX_EPOCH) {
        Some(_) => Ok(schedule),
        None => Err(node.invalid(format!("{text:?} names a day that never comes"))),
    }
}
