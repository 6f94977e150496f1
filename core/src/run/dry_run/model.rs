//! Planning one model.

use alluvia_abi::{Column, Layout, Query, Render, Step, TableInfo, TableName};
use similar::TextDiff;

use super::{ModelPlan, SchemaChange, Statement};
use crate::context::Context;
use crate::plan::batch::{Batch, Placement};
use crate::plan::sql::{select, table};
use crate::plan::{cursor, forecast};
use crate::project::{Hook, OnSchemaChange};
use crate::run::staging::create_as;
use crate::run::{Goal, Next, Prepared, Source, Staged, Target, Task, Unit, Work, Write, prepare};
use crate::{Outcome, PlanOptions, Result, RowCounts, RunKind};

/// A plan in the making.
pub(super) struct DryRun<'a> {
    pub task: &'a Task<'a>,
    pub options: &'a PlanOptions,
    pub plan: ModelPlan,
    /// Whether the table has yet to be made.
    pub is_new: bool,
}

impl DryRun<'_> {
    pub(super) fn runs_queries(&self) -> bool {
        self.options.rows || self.options.statements
    }

    pub(super) fn explain(&mut self, target: &mut Target<'_>) -> Result<()> {
        let (task, head) = (self.task, target.head());
        if let Some(built) = &head.built {
            self.plan.changed = built.changes(task.model);
            let old = built.sql.as_ref().filter(|_| self.plan.changed.iter().any(|it| it == "sql"));
            // The stored SQL is masked again, since an older release masked less.
            let mask = |sql: &str| task.project.secrets.mask(sql);
            self.plan.diff = old.map(|old| diff(&mask(old), &mask(task.model.sql.text())));
        }
        if head.is_unsettled() && head.renaming.is_none() {
            self.plan.caveats.push("an interrupted run is settled first".to_owned());
        }
        task.warn_of_orphans(&mut target.staging.conns);
        // A damaged head of some other table must not fail this plan.
        let _ = target.hint_at_rename();
        for goal in [Goal::Next, Goal::Rebuild] {
            let Prepared { kind, reason, epoch, existing, work } = prepare(target, goal)?;
            task.invocation.note_epoch(task.model, epoch);
            (self.plan.kind, self.plan.reason, self.is_new) =
                (kind, Some(reason), existing.is_none());
            let Next::Work(mut work) = work? else {
                self.plan.outcome = Outcome::Paused;
                break;
            };
            self.plan.state.clone_from(&work.script.state);
            self.plan.method.clone_from(&work.method);
            (self.plan.keys, self.plan.batches) = (work.keys, work.batches);
            (self.plan.watermark, self.plan.partitions) = (work.watermark.clone(), work.partitions);
            if !self.runs_queries() {
                // The SQL is rendered all the same, since a run would fail if it cannot be.
                let script = &work.script;
                let view = (kind == Some(RunKind::View)).then(|| script.context());
                let context = script.units().next().map(Unit::context).or(view);
                context.map(|context| task.sql(context)).transpose()?;
                break;
            }
            if self.try_work(target, &mut work, existing)? {
                break;
            }
        }
        Ok(())
    }

    /// Does the work as far as its writes. Says whether it fits the table, or calls for a rebuild.
    fn try_work(
        &mut self,
        target: &mut Target<'_>,
        work: &mut Work<'_>,
        existing: Option<TableInfo>,
    ) -> Result<bool> {
        if self.is_new {
            target.ensure_schema()?;
        }
        work.script.reads_rows = self.options.rows;
        work.script.due.truncate(if self.options.rows { usize::MAX } else { 1 });
        if self.options.rows && work.script.has_writing_hook() {
            self.plan.caveats.retain(|caveat| caveat != HOOK_NOT_RUN);
            self.plan.caveats.push(HOOK_NOT_RUN.to_owned());
        }
        self.note_hooks(&work.script.pre.once, work.script.context())?;
        work.script.start(&mut target.staging.conns)?;
        let is_copy = redirect(target, work)?;
        let mut successor =
            (self.plan.kind == Some(RunKind::Full)).then(|| work.script.table.clone());
        let mut rows = RowCounts::default();
        for (at, unit) in work.script.units().enumerate() {
            if work.source.has_read(unit) {
                continue;
            }
            let mark = target.staging.mark();
            let write = self
                .try_unit(target, &mut *work.source, unit, at == 0)
                .map_err(|it| unit.blame(it))?;
            let Some(write) = write else { return Ok(false) };
            if write.becomes_table {
                rows += RowCounts {
                    read: write.read,
                    inserted: write.batch.rows,
                    ..RowCounts::default()
                };
                successor = Some(write.batch.stage);
                continue;
            }
            self.note_columns(&write.batch);
            if is_copy {
                rows += target.write_to_stage(write)?;
            } else if self.options.rows {
                let (output, stored) = (target.output()?, write.batch.stored_rows());
                rows += forecast(write.read, &write.changes, &stored, |it| output.fetch_count(it))?;
            }
            target.staging.drop_since(mark);
        }
        if self.plan.kind == Some(RunKind::View) {
            let (view, query) =
                (target.address.table.clone(), Query::Sql(self.task.sql(work.script.context())?));
            self.note_step(Step::CreateView { view, query })?;
        } else {
            self.plan.rows = self.options.rows.then_some(rows);
        }
        successor.map_or(Ok(()), |stage| self.note_replacement(target, stage, existing))?;
        self.note_hooks(&work.script.post.once, work.script.context())?;
        work.script.end(&mut target.staging.conns).map(|()| true)
    }

    /// Stages and checks a unit. Only the statements of a unit that `is_shown` go into the plan.
    fn try_unit(
        &mut self,
        target: &mut Target<'_>,
        source: &mut dyn Source,
        unit: Unit<'_>,
        is_shown: bool,
    ) -> Result<Option<Write>> {
        let (script, context, model) = (unit.script, unit.context(), self.task.model);
        unit.run_pre_hooks(&mut target.staging.conns)?;
        let query = source.query(target, unit)?;
        if is_shown {
            self.note_hooks(&script.pre.each, context)?;
        }
        let before_query = self.plan.statements.len();
        if is_shown {
            let shown = query.clone().map_or_else(|| unit.sql().map(Query::Sql), Ok)?;
            self.note(&model.input, Render::Query(shown))?;
        }
        let staged = match query {
            // To show the statements, it is enough to know the query's columns.
            Some(query) if !self.options.rows => {
                let staged = source.stage(target, unit, Some(cursor::shape(query).into()))?;
                Staged { rows: 1, is_placeholder: true, ..staged }
            }
            query => source.stage(target, unit, query)?,
        };
        let Some(write) = source.check(target, unit, staged)? else {
            self.plan.statements.truncate(before_query);
            return Ok(None);
        };
        if is_shown {
            let changes = target.atomic(write.changes.clone())?.into_iter().map(|it| it.step);
            write.ddl.iter().cloned().chain(changes).try_for_each(|step| self.note_step(step))?;
            self.note_hooks(&script.post.each, context)?;
        }
        unit.run_post_hooks(&mut target.staging.conns).map(|()| Some(write))
    }

    /// Notes that `stage` would take the place of the `existing` table.
    fn note_replacement(
        &mut self,
        target: &mut Target<'_>,
        stage: TableName,
        existing: Option<TableInfo>,
    ) -> Result<()> {
        let (table, layout) = (target.address.table.clone(), self.task.model.layout.clone());
        self.plan.schema_change = None;
        if let (Some(old), Some(new)) = (existing, target.output()?.table(&stage)?) {
            let mut batch = Batch::new(stage.clone(), 0, new.columns, table.clone(), old.columns);
            batch.resolve(OnSchemaChange::AppendNewColumns)?;
            self.note_columns(&batch);
        }
        self.note_step(Step::Replace { table, stage, layout })
    }

    fn note_columns(&mut self, batch: &Batch) {
        let mut change = self.plan.schema_change.take().unwrap_or_default();
        let note = |names: &mut Vec<String>, column: &Column| {
            names.extend(Some(column.name.to_string()).filter(|name| !names.contains(name)));
        };
        for column in &batch.columns {
            match column.placement {
                Placement::Existing(_) => {}
                Placement::Added => note(&mut change.added, &column.incoming),
                Placement::Discarded => note(&mut change.discarded, &column.incoming),
            }
        }
        batch.widened.iter().for_each(|widened| note(&mut change.widened, &widened.column));
        batch.missing.iter().for_each(|column| note(&mut change.missing, column));
        self.plan.schema_change = Some(change).filter(|change| *change != SchemaChange::default());
    }

    fn note_hooks(&mut self, hooks: &[&Hook], context: Context<'_>) -> Result<()> {
        for hook in hooks {
            for sql in context.script(&hook.sql, &hook.connector)? {
                self.note(&hook.connector, Render::Step(Step::Sql(sql)))?;
            }
        }
        Ok(())
    }

    fn note_step(&mut self, step: Step) -> Result<()> {
        self.note(&self.task.model.output, Render::Step(step))
    }

    fn note(&mut self, connector: &str, item: Render) -> Result<()> {
        if self.options.statements {
            let project = self.task.project;
            let sql = project.secrets.hide(project.connector(connector)?.render(item)?.trim());
            let statement = Statement { connector: connector.to_owned(), sql };
            self.plan.statements.extend(Some(statement).filter(|it| !it.sql.is_empty()));
        }
        Ok(())
    }
}

const HOOK_NOT_RUN: &str = "a hook before it may write, and was not run";

/// Redirects the writes to a stage when their effect cannot be predicted, and returns whether it did. That is so if the
/// table has no columns yet, or if one unit's keys may come again in the next.
fn redirect(target: &mut Target<'_>, work: &mut Work<'_>) -> Result<bool> {
    let has_rows = work.has_rows && target.output()?.table(&work.script.table)?.is_some();
    if has_rows && (work.script.due.len() < 2 || target.task.model.strategy().key().is_none()) {
        return Ok(false);
    }
    let original = std::mem::replace(&mut work.script.table, target.staging.new_stage(false)?);
    if has_rows {
        let rows = select(table(&original, "t"), []).into();
        create_as(target.output()?, work.script.table.clone(), rows, Layout::new())?;
    }
    Ok(true)
}

fn diff(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|sql| format!("{}\n", sql.trim_end().replace("\r\n", "\n")));
    TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).to_string()
}
