//! `compile`: printing the SQL of each model's prepared run.

use std::collections::HashSet;

use alluvia_abi::{Query, Render};
use serde::Serialize;

use super::{Access, Goal, HookScope, Invocation, Next, Target, Task, Work, prepare};
use crate::context::Context;
use crate::mirror::ListFrom;
use crate::project::Role;
use crate::{Error, ErrorKind, Project, Result, Row, RunOptions, Selection};

/// A model's SQL, with its templates rendered.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compiled {
    /// The model's name.
    pub model: String,
    /// The connector that the SQL runs on.
    pub connector: String,
    /// Whether this is the SQL of an incremental run.
    pub incremental: bool,
    /// The partition that it was rendered for.
    pub partition: Option<Row>,
    /// The SQL, within the filter of its cursor or its batch, unless there is an `error`.
    pub sql: Option<String>,
    /// Why it could not be rendered.
    pub error: Option<Error>,
}

impl Project {
    /// The SQL of each selected model's next run, or of a first build if its table is out of
    /// reach. With `full_refresh`, that of a full refresh. A partitioned model is rendered for the
    /// first partition that is due, or else the first in its list.
    pub fn compile(&self, selection: &Selection, full_refresh: bool) -> Result<Vec<Compiled>> {
        if let Some(project) = self.with_mirrored_tables(selection, ListFrom::Ledger)? {
            return project.compile(selection, full_refresh);
        }
        let mut selected = self.select(selection)?;
        selected.retain(|at| self.files.models[*at].role != Role::Seed);
        // With its name in the selection, a paused model shows what `refresh` would send.
        let mut options = RunOptions { full_refresh, ..RunOptions::default() };
        options.selection.models.extend(self.models_at(&selected).iter().map(|it| it.name.clone()));
        let invocation = Invocation::new(self, &options, HookScope::Session);
        let (needs_ledger, mut unreachable) =
            (self.needing_ledger(&selected, full_refresh), vec![]);

        let mut texts = Vec::new();
        let compile = |index: &usize| {
            let model = &self.files.models[*index];
            let mut compiled = Compiled {
                model: model.name.clone(),
                connector: model.input.clone(),
                incremental: false,
                partition: None,
                sql: None,
                error: None,
            };
            if model.mirror.is_some() {
                return Compiled { sql: Some(model.sql.text().to_owned()), ..compiled };
            }
            if model.problem.is_some() && model.sql.text().is_empty() {
                return Compiled { error: model.problem.clone(), ..compiled };
            }
            let asks = needs_ledger.contains(index) && !unreachable.contains(&&model.output);
            let parents = if asks { self.graph.parents(*index) } else { &[] };
            let task = Task::new(&invocation, model, parents, self.monitor());
            let mut compile = |access, goal| {
                Target::once(&task, access, |target| Ok(render(target, goal, &mut compiled)))
            };
            let next = asks.then(|| compile(Access::Read, Goal::Next));
            // A fault of this model's own, as in its `session`, says nothing of the next one's ledger.
            let is_out_of_reach =
                matches!(&next, Some(Err(error)) if error.kind() != ErrorKind::Project);
            unreachable.extend(is_out_of_reach.then_some(&model.output));
            let sql = match next {
                Some(Ok(Some(sql))) => Some(sql),
                _ => compile(Access::Offline, Goal::First).unwrap_or_else(|error| Some(Err(error))),
            };
            match sql {
                Some(Ok(Rendered { own, sent })) => {
                    compiled.sql = Some(self.secrets.hide(sent.as_ref().unwrap_or(&own).trim()));
                    texts.push((model.name.as_str(), self.secrets.hide(own.trim())));
                }
                Some(Err(error)) => compiled.error = Some(task.finished(error)),
                None => {}
            }
            compiled
        };
        let compiled: Vec<_> = selected.iter().map(compile).collect();
        let texts = texts.iter().map(|(model, sql)| (*model, sql.as_str()));
        self.files.record_compiled(&Vec::from_iter(texts))?;
        self.files.record_project(&|text| self.secrets.hide_known(text))?;
        Ok(compiled)
    }

    /// The selected models whose SQL depends on the ledger, and the models upstream of those, since
    /// an edit there rebuilds them. The others are compiled without reaching their tables.
    fn needing_ledger(&self, selected: &[usize], full_refresh: bool) -> HashSet<usize> {
        let mut needing = HashSet::new();
        for index in selected.iter().rev() {
            let model = &self.files.models[*index];
            // A full refresh keeps a snapshot's history, and may resume with a later partition.
            let may_go_on = !full_refresh || model.is_snapshot() || model.partitions.is_some();
            if model.incremental().is_some() && model.follow.is_none() && may_go_on {
                needing.insert(*index);
            }
            if needing.contains(index) {
                needing.extend(self.graph.parents(*index));
            }
        }
        needing
    }
}

struct Rendered {
    /// What the model's template gives, which is what dbt's `target/compiled` holds.
    own: String,
    /// What a run sends, if it puts a filter around that.
    sent: Option<String>,
}

/// The SQL of a model's first unit. There is none if a run would pause, or fail before it renders.
fn render(
    target: &mut Target<'_>,
    goal: Goal,
    compiled: &mut Compiled,
) -> Option<Result<Rendered>> {
    let work = prepare(target, goal).and_then(|prepared| {
        if goal == Goal::Next {
            target.task.invocation.note_epoch(target.task.model, prepared.epoch);
        }
        prepared.work
    });
    let mut work = match work {
        Ok(Next::Work(work)) => work,
        Err(error) if goal == Goal::First => return Some(Err(error)),
        _ => return None,
    };
    compiled.incremental = work.script.incremental;
    let listed = work.first_listed.as_ref();
    let partition = work.script.units().next().map_or(listed, |unit| unit.partition);
    compiled.partition = partition.cloned();
    let own = work.script.task.sql(Context { partition, ..work.script.context() });
    Some(own.map(|own| {
        // Only the source can say what the cursor's column is, but the SQL is of use even when the source is away.
        let sent = filtered(target, &mut work).unwrap_or_else(|error| {
            let error = target.task.finished(error);
            let why = error.message().lines().next().unwrap_or_default();
            Some(format!("-- A run adds a filter, which is not known: {why}\n{}", own.trim()))
        });
        Rendered { own, sent }
    }))
}

/// The first unit's query as a run sends it, if the model has batches or goes on from a cursor.
fn filtered(target: &mut Target<'_>, work: &mut Work<'_>) -> Result<Option<String>> {
    let (task, model) = (target.task, target.task.model);
    let has_window = model.cursor().is_some() && work.script.incremental;
    if has_window {
        // A hook may set up the session that the query needs.
        work.script.start(&mut target.staging.conns)?;
    }
    let unit = work.script.units().next().filter(|_| has_window || model.batches.is_some());
    match unit.map(|unit| work.source.query(target, unit)).transpose()?.flatten() {
        None | Some(Query::Sql(_)) => Ok(None),
        Some(query) => task.project.connector(&model.input)?.render(Render::Query(query)).map(Some),
    }
}
