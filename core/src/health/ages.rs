//! Reads when models last succeeded, and holds them against their `freshness`.

use std::collections::HashMap;

use alluvia_abi::{Expr, Identifier, Value};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::connect::Connections;
use crate::plan::sql::{aggregate, column, table};
use crate::project::{Model, Moment};
use crate::{Error, ModelFreshness, Outcome, Project, Result};

/// It asks each ledger once for all its models.
pub(crate) struct Ages<'a> {
    project: &'a Project,
    /// The run that does not count.
    apart: &'a str,
    /// By connector, when each target last began a run that succeeded, and one that failed.
    successes: Starts,
    failures: Starts,
}

type Starts = HashMap<String, Result<HashMap<String, i128>>>;

impl<'a> Ages<'a> {
    pub(crate) fn new(project: &'a Project) -> Self {
        Self::before(project, "none")
    }

    /// As things stood without this run.
    pub(super) fn before(project: &'a Project, run_id: &'a str) -> Self {
        Self { project, apart: run_id, successes: Starts::new(), failures: Starts::new() }
    }

    pub(crate) fn last_success(
        &mut self,
        model: &Model,
        conns: &mut Connections<'_>,
    ) -> Result<Option<Timestamp>> {
        self.latest(Outcome::Succeeded, model, conns)
    }

    pub(super) fn is_failing(
        &mut self,
        model: &Model,
        conns: &mut Connections<'_>,
    ) -> Result<bool> {
        let failed = self.latest(Outcome::Failed, model, conns)?;
        Ok(failed.is_some() && failed >= self.last_success(model, conns)?)
    }

    /// How the model stands against its `freshness`, if it has one.
    pub(crate) fn freshness(
        &mut self,
        model: &Model,
        conns: &mut Connections<'_>,
    ) -> Result<Option<ModelFreshness>> {
        let Some(limit) = model.freshness.as_ref().filter(|_| !model.is_whole_mirror()) else {
            return Ok(None);
        };
        let as_of = match &limit.column {
            Some(name) => self.latest_value(model, name, conns)?,
            None => self.last_success(model, conns)?,
        };
        let age_seconds = as_of.map(|time| Timestamp::now().duration_since(time).as_secs_f64());
        let max_age_seconds = limit.max_age.as_secs_f64();
        Ok(Some(ModelFreshness {
            stale: age_seconds.is_none_or(|age| age > max_age_seconds),
            max_age_seconds,
            column: limit.column.as_ref().map(ToString::to_string),
            as_of: as_of.map(|time| time.to_string()),
            age_seconds,
        }))
    }

    fn latest(
        &mut self,
        outcome: Outcome,
        model: &Model,
        conns: &mut Connections<'_>,
    ) -> Result<Option<Timestamp>> {
        let address = self.project.address(model)?;
        let known =
            if outcome == Outcome::Failed { &mut self.failures } else { &mut self.successes };
        let read = || address.ledger.latest_starts(conns.get(&model.output)?, outcome, self.apart);
        let starts = known.entry(model.output.clone()).or_insert_with(read);
        let start = starts.as_ref().map_err(Clone::clone)?.get(&address.key);
        Ok(start.and_then(|start| Timestamp::from_nanosecond(*start).ok()))
    }

    fn latest_value(
        &self,
        model: &Model,
        name: &Identifier,
        conns: &mut Connections<'_>,
    ) -> Result<Option<Timestamp>> {
        let (own, conn) = (self.project.address(model)?.table, conns.get(&model.output)?);
        let Some(found) = conn.table(&own)? else { return Ok(None) };
        let invalid = |why: String| {
            Error::data(why)
                .with_hint("give `freshness` a `column` of dates or times")
                .at(model.location.clone())
        };
        let stored = found.columns.iter().find(|column| column.name.matches(name));
        let stored = stored.ok_or_else(|| invalid(format!("{own} has no column \"{name}\"")))?;
        let latest = aggregate(table(&own, "t"), [Expr::Max(column(&stored.name).into())]);
        let Some(latest) = conn.fetch_row(latest)?.into_iter().find(|it| !it.is_null()) else {
            return Ok(None);
        };
        let no_time = || invalid(format!("the column \"{name}\" of {own} does not hold times"));
        time_of(&latest).map(Some).ok_or_else(no_time)
    }
}

/// The time that a value spells. One with no zone is taken to be in UTC.
pub(crate) fn time_of(value: &Value) -> Option<Timestamp> {
    match value.to_string().parse().ok()? {
        Moment::Instant(time) => Some(time),
        Moment::Local(time) if value.as_integer().is_none() => {
            TimeZone::UTC.to_timestamp(time).ok()
        }
        Moment::Local(_) => None,
    }
}
