//! One model within one command: everything that stays the same while it is worked on.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use alluvia_abi::Render;

use super::Invocation;
use super::log::Turn;
use super::stopwatch::Stopwatch;
use crate::connect::Monitor;
use crate::context::Context;
use crate::ledger::Built;
use crate::plan::commands::Commands;
use crate::plan::version::{Version, staleness};
use crate::project::Model;
use crate::runtime::{LateLease, Link};
use crate::sync::locked;
use crate::template::reads_table;
use crate::{Error, Project, Result, RunOptions, clock};

pub(crate) struct Task<'a> {
    pub invocation: &'a Invocation<'a>,
    pub project: &'a Project,
    pub options: &'a RunOptions,
    pub model: &'a Model,
    pub monitor: Monitor,
    /// The present epochs of the models that this one reads.
    pub upstream: BTreeMap<String, String>,
    /// The versions of the tables that it reads, from before it read them. Only a model that needs them has them.
    pub inputs: BTreeMap<String, Version>,
    pub may_go_stale: bool,
    pub relays_touches: bool,
    pub started: i128,
    pub clock: Instant,
    pub phases: Stopwatch,
    /// For each `partition_by` value, the partition that brought it. It outlasts a retry.
    pub claims: Mutex<HashMap<String, String>>,
    /// What its mirror has read of the log for it.
    pub turn: Option<Arc<Turn>>,
    pub late_lease: LateLease,
    /// Whatever is logged within it carries the model's name.
    pub span: tracing::Span,
}

impl<'a> Task<'a> {
    pub(super) fn new(
        invocation: &'a Invocation<'a>,
        model: &'a Model,
        parents: &[usize],
        monitor: Monitor,
    ) -> Self {
        let Invocation { project, options, .. } = *invocation;
        let (started, clock, claims) = (clock::now(), Instant::now(), Mutex::default());
        let upstream = invocation.epochs(parents, &monitor);
        let index = project.index_of(&model.name).ok().filter(|_| !parents.is_empty());
        let may_go_stale = index.is_some() && model.may_go_stale(&project.files.renderer);
        let relays_touches = index.is_some_and(|index| invocation.relays_touches(index));
        let index = index.filter(|_| may_go_stale || relays_touches || model.batches.is_some());
        let inputs =
            index.map(|index| invocation.input_versions(index, &monitor)).unwrap_or_default();
        monitor.work_for(model, &invocation.id);
        let span = tracing::debug_span!("model", name = model.name);
        Self {
            invocation,
            project,
            options,
            model,
            monitor,
            upstream,
            inputs,
            may_go_stale,
            relays_touches,
            started,
            clock,
            phases: Stopwatch::started(clock),
            claims,
            turn: locked(&invocation.turns).get(&model.name).cloned(),
            late_lease: LateLease::default(),
            span,
        }
    }

    /// The run's name in the history. Each round of a log before the last is a run of its own.
    pub(super) fn run_id(&self) -> String {
        match self.turn.as_ref().filter(|turn| !turn.is_last) {
            Some(turn) => format!("{}-{}", self.invocation.id, turn.round),
            None => self.invocation.id.clone(),
        }
    }

    /// Whether the user, or a schedule, asked for a full refresh.
    pub(super) fn is_refreshed_whole(&self) -> bool {
        let is_scheduled = || self.options.rebuilt.iter().any(|name| self.model.answers_to(name));
        self.model.full_refresh.unwrap_or_else(|| self.options.full_refresh || is_scheduled())
    }

    /// Why the table may no longer equal its rebuild.
    pub(super) fn staleness(&self, built: &Built) -> Option<String> {
        self.may_go_stale.then(|| staleness(self.model, built, &self.inputs))?
    }

    /// Refuses a model whose connectors cannot work, before anything is made for it.
    pub(super) fn check_connectors(&self) -> Result<()> {
        self.model.mirror_problem().or(self.model.problem.as_ref()).cloned().map_or(Ok(()), Err)?;
        let output = self.project.connector(&self.model.output)?;
        // A target that may not write can still plan.
        if output.is_read_only() && !output.refuses_target() {
            let message = format!("the connector \"{}\" is read-only", self.model.output);
            let hint = "give the model another output";
            return Err(Error::refused(message).with_hint(hint));
        }
        let mut connectors = [&self.model.input, &self.model.output].into_iter();
        connectors
            .try_for_each(|name| self.project.connector(name)?.check_session(&self.model.sessions))
    }

    /// What the model's templates see in a full build.
    pub(super) fn context(&self) -> Context<'_> {
        let context = self.invocation.context(Some(self.model), Some(&self.monitor));
        let link = context.link.map(|link| Link { lease: Some(&self.late_lease), ..link });
        Context { link, ..context }
    }

    pub(super) fn commands(&self) -> Commands<'a> {
        let (adopt, is_copy) = (self.options.adopt, self.model.is_copy());
        Commands { adopt, is_copy, ..self.project.commands(&self.model.name) }
    }

    pub(super) fn warn(&self, message: impl AsRef<str>) {
        self.monitor.warn(message);
    }

    /// Gives an error its true cause and its place, and hides its secrets.
    pub(super) fn finished(&self, mut error: Error) -> Error {
        // An adapter's hint for a value that it cannot carry speaks of a query, which a mirror does not have.
        if let Some((mirror, table)) = self.model.mirror().zip(self.model.mirrored_table())
            && let Some(column) = error
                .hint()
                .and_then(|hint| hint.strip_prefix("select `CAST(\"")?.split_once("\" AS "))
        {
            let (table, column) = (&table.source.name, column.0.replace("\"\"", "\""));
            error = error.with_hint(match mirror.is_copy {
true => format!("copy the column as text, with `--text-columns {table}.{column}`"),
false => format!("copy the column as text, with `{table}: {{text_columns: [{column}]}}` under `options`"),
});
        }
        let error = self.project.secrets.hide_in(self.monitor.explain(error));
        self.at_blamed_line(error).at(self.model.location.clone())
    }

    /// Renders the model's query. A build from scratch must not read the table that it replaces.
    pub(super) fn sql(&self, context: Context<'_>) -> Result<String> {
        let model = self.model;
        let sql = context.query(&model.sql, &model.input)?;
        // A shared table's model may look for itself whether the table is there.
        if !context.incremental
            && !model.is_shared
            && model.input == model.output
            && self.reads_target(&sql)?
        {
            let table = self.project.address(model)?.table;
            let message = format!("the first load of {table} would read {table} itself");
            return Err(Error::project(message).with_hint(
                "read `this` only in an incremental run, or, if a source has the model's name, \
                 name its schema or give the model another table",
            ));
        }
        Ok(sql)
    }

    /// Whether SQL that runs on the output names the model's table.
    pub(super) fn reads_target(&self, sql: &str) -> Result<bool> {
        let connector = self.project.connector(&self.model.output)?;
        let table = connector.address(self.model)?.table;
        let bare_is_own = connector.is_in_default_schema(&table);
        // Parsing is slow, and most queries do not even hold the table's name.
        let mentions = !table.name.as_str().is_ascii()
            || table.name.as_str().contains(['"', '`'])
            || sql.to_ascii_lowercase().contains(&table.name.as_str().to_ascii_lowercase());
        let spelt = || connector.render(Render::Table(table.clone()));
        Ok(mentions && reads_table(sql, &table, &spelt()?, bare_is_own))
    }
}
