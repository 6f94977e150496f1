//! The script of a prepared run: its units, its hooks, and what their templates see.

use alluvia_abi::{SpanKind, Syntax, TableName};

use super::{Task, Unit};
use crate::connect::Connections;
use crate::context::Context;
use crate::project::Hook;
use crate::{Cause, Error, Result, Row, RunKind};

/// The first words of statements that only set up or tear down a session.
const OF_THE_SESSION: [&str; 11] = [
    "set",
    "reset",
    "use",
    "attach",
    "detach",
    "load",
    "install",
    "alter session",
    "create temp",
    "create temporary",
    "create secret",
];

/// Which statements of its hooks a command sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookScope {
    All,
    /// Only those that set up a session, and so change no table.
    Session,
}

/// A model's hooks on one side of its query.
pub(crate) struct Hooks<'a> {
    /// These run once for the whole model.
    pub once: Vec<&'a Hook>,
    /// These run for each unit.
    pub each: Vec<&'a Hook>,
}

/// Everything that a model's templates see in one run is fixed here, so every command renders the
/// same SQL. A unit is rendered only when it is needed, since there may be a million of them.
pub(crate) struct Script<'a> {
    pub task: &'a Task<'a>,
    /// The units that are due: the number that their source gave each, and its partition's values.
    pub due: Vec<(usize, Option<Row>)>,
    pub incremental: bool,
    pub state: Option<Row>,
    /// The table that the units are written to: the model's, or one that is built beside it.
    pub table: TableName,
    /// The table whose types the files are read in, if that is not `table`.
    pub typed_like: Option<TableName>,
    pub pre: Hooks<'a>,
    pub post: Hooks<'a>,
    /// Whether each batch must pass the model's asserts.
    pub has_asserts: bool,
    /// Whether the units' rows are read, and not only their columns.
    pub reads_rows: bool,
    is_started: bool,
}

impl<'a> Script<'a> {
    pub(super) fn new(
        task: &'a Task<'a>,
        kind: RunKind,
        state: Option<Row>,
        table: TableName,
    ) -> Self {
        // Batches, and a full refresh of partitions, run a hook once, unless the hook needs a unit's values.
        let runs_once = |hook: &&Hook| {
            let needs_no_unit =
                || task.context().quiet().script(&hook.sql, &hook.connector).is_ok();
            match (&task.model.partitions, &task.model.batches) {
                (None, None) => true,
                (Some(_), _) => kind == RunKind::Full && needs_no_unit(),
                (None, Some(_)) => needs_no_unit(),
            }
        };
        let [pre, post] = [&task.model.pre_hooks, &task.model.post_hooks].map(|hooks| {
            let (once, each) = hooks.iter().partition(runs_once);
            Hooks { once, each }
        });
        let (incremental, typed_like) = (kind == RunKind::Incremental, None);
        let (due, has_asserts, is_started) = (Vec::new(), true, false);
        Self {
            task,
            due,
            incremental,
            state,
            table,
            typed_like,
            pre,
            post,
            has_asserts,
            reads_rows: true,
            is_started,
        }
    }

    /// What templates see outside any unit.
    pub(super) fn context(&self) -> Context<'_> {
        let (incremental, state) = (self.incremental, self.state.as_ref());
        let into = Some(self.typed_like.as_ref().unwrap_or(&self.table));
        Context { incremental, state, into, ..self.task.context() }
    }

    pub(super) fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.units_from(0)
    }

    pub(super) fn units_after(&self, unit: Unit<'_>) -> impl Iterator<Item = Unit<'_>> {
        self.units_from(self.due.partition_point(|(index, _)| *index <= unit.index))
    }

    fn units_from(&self, first: usize) -> impl Iterator<Item = Unit<'_>> {
        self.due[first..].iter().map(|(index, row)| Unit {
            script: self,
            index: *index,
            partition: row.as_ref(),
            settled: None,
        })
    }

    /// Runs the hooks that come before all units, unless they have run already.
    pub(super) fn start(&mut self, conns: &mut Connections<'_>) -> Result<()> {
        if std::mem::replace(&mut self.is_started, true) {
            return Ok(());
        }
        self.run_hooks(&self.pre.once, conns, self.context()).map_err(failed_before)
    }

    /// Runs the hooks that come after all units.
    pub(super) fn end(&self, conns: &mut Connections<'_>) -> Result<()> {
        self.run_hooks(&self.post.once, conns, self.context()).map_err(failed_after)
    }

    /// Whether a hook before the model has a statement that only a real run sends.
    pub(super) fn has_writing_hook(&self) -> bool {
        let context = self.units().next().map_or(self.context(), Unit::context).quiet();
        self.pre.once.iter().chain(&self.pre.each).any(|hook| {
            let Ok(connector) = self.task.project.connector(&hook.connector) else { return false };
            let script = context.script(&hook.sql, &hook.connector);
            script.iter().flatten().any(|sql| !is_of_the_session(sql, connector.profile.syntax))
        })
    }

    /// Runs hooks on the connections that the model's queries use, so that a `SET` reaches them.
    pub(super) fn run_hooks(
        &self,
        hooks: &[&Hook],
        conns: &mut Connections<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        let (project, scope) = (self.task.project, self.task.invocation.hooks);
        for hook in hooks {
            let placed = |error: Error| error.at(hook.sql.location().clone());
            let syntax = project.connector(&hook.connector)?.profile.syntax;
            for statement in context.script(&hook.sql, &hook.connector)? {
                // The error of a later statement may quote a secret that this one defines.
                project.secrets.add_written(&statement);
                if scope == HookScope::All || is_of_the_session(&statement, syntax) {
                    let conn = conns.get(&hook.connector)?;
                    self.task.invocation.pool.send(conn, statement).map_err(placed)?;
                }
            }
        }
        Ok(())
    }
}

/// A statement that may have taken effect is not tried again.
pub(super) fn failed_before(error: Error) -> Error {
    let error = error.context("the hook before the model");
    if error.is(Cause::OutcomeUnknown) { error.settled() } else { error }
}

pub(super) fn failed_after(error: Error) -> Error {
    error.context("the rows are committed, but the hook after the model failed").settled()
}

pub(super) fn is_of_the_session(statement: &str, syntax: Syntax) -> bool {
    let code = syntax.spans(statement).into_iter().filter(|span| span.kind == SpanKind::Code);
    let words = code.flat_map(|span| statement[span.range].split_whitespace()).take(4);
    let start = format!("{} ", words.collect::<Vec<_>>().join(" ").to_lowercase());
    let start = start.replace(" or replace ", " ");
    let begins = |words: &&str| start.starts_with(&format!("{words} "));
    OF_THE_SESSION.iter().any(begins) && !begins(&"load data")
}
