//! Refusing the options of a run that contradict each other, or that none of its models takes.

use alluvia_abi::{SqlType, TimeUnit};
use jiff::tz::TimeZone;

use super::is_named;
use crate::plan::calendar::Axis;
use crate::project::{Model, Moment};
use crate::{Error, Result, RunOptions};

pub(super) fn check_options(options: &RunOptions, models: &[&Model]) -> Result<()> {
    let usage = |message: &str, hint: &str| Err(Error::usage(message).with_hint(hint));
    if options.threads == Some(0) {
        return usage("a run needs at least one thread", "pass `--threads 1` or more");
    }
    if options.reset_history && !models.iter().any(|model| is_named(options, model)) {
        return usage("`--reset-history` needs the snapshot named", "add `--select NAME`");
    }
    if options.has_range() {
        if options.full_refresh {
            return usage(
                "a full refresh does every range",
                "leave out `--full-refresh`, or `--start` and `--end`",
            );
        }
        if !models.iter().any(|model| model.takes_range()) {
            return usage(
                "no selected model has `batches`, or a `cursor` and a `unique_key`",
                "leave out `--start` and `--end`",
            );
        }
        check_range(options, models.iter().any(|model| model.batches.is_some()))?;
    }
    if options.picks_partitions() {
        if options.full_refresh {
            return usage(
                "a full refresh runs every partition",
                "leave out one of the two options",
            );
        }
        if let Some(model) = models.iter().find(|model| model.partitions.is_none()) {
            return usage(
                &format!("the model \"{}\" has no partitions", model.name),
                "refresh it whole",
            );
        }
    }
    Ok(())
}

/// Refuses a range that is empty, or that `must_be_time` and is not.
fn check_range(options: &RunOptions, must_be_time: bool) -> Result<()> {
    let axis = Axis::new(&SqlType::Timestamp(TimeUnit::Micro), &TimeZone::UTC);
    let read = |text: &String| match text.parse::<Moment>() {
        Ok(moment) => Ok(Some((std::mem::discriminant(&moment), axis.point(moment)))),
        Err(_) if must_be_time => Err(Error::usage(format!("\"{text}\" is not {}", Moment::FORMS))),
        Err(_) => Ok(None),
    };
    let [start, end] =
        [&options.start, &options.end].map(|text| text.as_ref().map_or(Ok(None), read));
    match start?.zip(end?) {
        Some(((one, start), (other, end))) if one == other && start >= end => {
            Err(Error::usage("`--end` must be after `--start`")
                .with_hint("the end itself is left out, so for one day give the next as `--end`"))
        }
        _ => Ok(()),
    }
}
