//! Reads `batches`, which cuts a model's time into hours, days or longer batches.

use std::str::FromStr;

use alluvia_abi::Identifier;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::build::{Kind, check_alone};
use super::keys::check_all;
use super::model::{Incremental, Model, Strategy};
use super::node::{Content, Node};
use super::settings::{Format, Settings};
use super::{refresh, strategy};
use crate::Result;

pub(super) const KEYS: &str = "column size begin lookback time_zone independent";

#[derive(Clone, Debug)]
pub(crate) struct Batches {
    pub column: Identifier,
    pub size: BatchSize,
    pub begin: Moment,
    /// How many complete batches each run does again.
    pub lookback: usize,
    pub zone: TimeZone,
    /// Whether one query may compute several batches.
    pub independent: bool,
    /// Whether each input that has an `event_time` is filtered too, as dbt's `microbatch` does.
    pub filters_inputs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BatchSize {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl BatchSize {
    const NAMED: [(&'static str, Self); 5] = [
        ("hour", Self::Hour),
        ("day", Self::Day),
        ("week", Self::Week),
        ("month", Self::Month),
        ("year", Self::Year),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

/// A time as a user writes it, with or without an offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    Local(civil::DateTime),
    Instant(Timestamp),
}

impl Moment {
    pub(crate) const FORMS: &str = "a date or a time, such as 2024-03-01 or 2024-03-01T06:00";
}

impl FromStr for Moment {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.trim().parse().map(Self::Instant).or_else(|_| text.trim().parse().map(Self::Local))
    }
}

impl Batches {
    /// A batch replaces a range of its column, as `partition_overwrite` replaces values of one.
    pub(super) fn incremental(&self, settings: &mut Settings<'_>) -> Result<Incremental> {
        let strategy = Strategy::PartitionOverwrite { by: Some(self.column.to_string()) };
        let on_schema_change = strategy::on_schema_change(settings, &strategy)?;
        Ok(Incremental { strategy, on_schema_change, state: None, cursor: None, deletes: None })
    }

    /// Its part of the model's fingerprint. `begin` and `lookback` only choose which batches run.
    pub(super) fn normal_form(&self) -> String {
        let inputs = if self.filters_inputs { ", with its inputs" } else { "" };
        format!("by {} in {}{inputs}", self.size.name(), self.zone.iana_name().unwrap_or("UTC"))
    }
}

pub(super) fn read(
    settings: &mut Settings<'_>,
    model: &Model,
    kind: Kind,
) -> Result<Option<Batches>> {
    let of_dbt = microbatch(settings, model)?;
    let filters_inputs = of_dbt.is_some();
    let block = match of_dbt {
        Some(block) => block,
        None => match settings.take("batches")? {
            Some(block) if model.follow.is_none() => block,
            _ => return Ok(None),
        },
    };
    check_alone(settings, model, kind, &block)?;
    check_all(&block, KEYS, settings.warnings)?;
    let needed = |key: &str| {
        let hint = "write `batches: {column: created_at, size: day, begin: 2024-01-01}`";
        block
            .get(key)
            .ok_or_else(|| block.invalid(format!("`batches` needs `{key}`")).with_hint(hint))
    };
    let begin = needed("begin")?;
    Ok(Some(Batches {
        column: needed("column")?.identifier()?,
        size: needed("size")?.choice(&BatchSize::NAMED)?,
        begin: begin.name()?.parse().map_err(|_| begin.must_be(Moment::FORMS))?,
        lookback: block.read("lookback", Node::count)?.unwrap_or(filters_inputs.into()) as usize,
        zone: block.read("time_zone", refresh::zone)?.unwrap_or(TimeZone::UTC),
        independent: block.read("independent", Node::flag)?.unwrap_or(false),
        filters_inputs,
    }))
}

/// dbt's `incremental_strategy='microbatch'`, as the block that it is a spelling of.
fn microbatch(settings: &mut Settings<'_>, model: &Model) -> Result<Option<Node>> {
    let is_asked = |node: &&Node| {
        settings.format == Format::Header
            && node.name().is_ok_and(|name| name.eq_ignore_ascii_case("microbatch"))
    };
    let Some(named) = settings.peek("incremental_strategy").filter(is_asked).cloned() else {
        return Ok(None);
    };
    settings.take_written("incremental_strategy");
    let column = model
        .event_time
        .as_ref()
        .map(|name| Node::from_json("column", name.as_str().into(), &named.location));
    let size = settings.take("batch_size")?.map(|node| Node { key: "size".to_owned(), ..node });
    let Some(mut entries) =
        [column, size, settings.take("begin")?].into_iter().collect::<Option<Vec<_>>>()
    else {
        let hint = "add them, or read only new rows with a `cursor`";
        return Err(named
            .invalid("`microbatch` needs `event_time`, `batch_size` and `begin`")
            .with_hint(hint));
    };
    entries.extend(settings.take("lookback")?);
    Ok(Some(Node { key: "microbatch".to_owned(), content: Content::Map(entries), ..named }))
}
