//! Checking how recently the tables of sources were loaded.

use std::time::Duration;

use alluvia_abi::{Query, Value};
use jiff::Timestamp;

use super::Inspection;
use crate::context::Context;
use crate::health::time_of;
use crate::project::FreshnessRule;
use crate::runtime::Link;
use crate::template::RunFacts;
use crate::{Error, FreshnessOutcome, Project, Result, Selection, SourceFreshness};

impl Project {
    /// Checks each selected table of a source that has a `freshness`. A time with no zone is taken to be in UTC.
    pub fn freshness(&self, selection: &Selection) -> Result<Vec<SourceFreshness>> {
        let (picked, inspection) = (self.pick(selection)?, Inspection::new(self, []));
        let check = |at: &usize| {
            let source = &self.files.freshness[*at];
            let (id, outcome) = (source.id.clone(), FreshnessOutcome::Failed);
            let unchecked = SourceFreshness {
                source: source.name.clone(),
                id,
                outcome,
                loaded_at: None,
                age_seconds: None,
                error: None,
            };
            let (rule, loaded_at) = match source
                .rule
                .clone()
                .and_then(|rule| Ok((rule.clone(), self.latest_load(&inspection, &rule)?)))
            {
                Ok(found) => found,
                Err(error) => return SourceFreshness { error: Some(error), ..unchecked },
            };
            let age_seconds =
                loaded_at.map(|time| Timestamp::now().duration_since(time).as_secs_f64());
            let is_past = |limit: Option<Duration>| {
                limit.is_some_and(|limit| age_seconds.is_none_or(|age| age > limit.as_secs_f64()))
            };
            let outcome = match (is_past(rule.error_after), is_past(rule.warn_after)) {
                (true, _) => FreshnessOutcome::Failed,
                (false, true) => FreshnessOutcome::Warned,
                (false, false) => FreshnessOutcome::Passed,
            };
            SourceFreshness {
                outcome,
                loaded_at: loaded_at.map(|time| time.to_string()),
                age_seconds,
                ..unchecked
            }
        };
        let sources: Vec<_> = picked.sources.iter().map(check).collect();
        self.files.record_freshness(&sources)?;
        Ok(sources)
    }

    fn latest_load(
        &self,
        inspection: &Inspection<'_>,
        rule: &FreshnessRule,
    ) -> Result<Option<Timestamp>> {
        let (connector, run) = (self.default_connector(), &RunFacts::default());
        let link =
            Some(Link { pool: &inspection.pool, monitor: None, writes: false, lease: None, run });
        let found = inspection.with(|conns| {
            let sql = Context { link, ..Context::new(self, None) }.query(&rule.sql, connector)?;
            let latest = conns
                .get(connector)?
                .fetch_row(Query::Sql(sql))?
                .into_iter()
                .next()
                .unwrap_or(Value::Null);
            if latest.is_null() {
                return Ok(None);
            }
            time_of(&latest).map(Some).ok_or_else(|| {
                Error::data(format!("its latest load is {latest}, which is no time"))
                    .with_hint("cast `loaded_at_field` to a timestamp")
            })
        });
        found.map_err(|error| error.at(rule.sql.location().clone()))
    }
}
