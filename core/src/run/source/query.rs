//! The source of a model without partitions: its query, which gives one batch for one commit.

use std::time::{Duration, Instant};

use alluvia_abi::{Column, Layout, Query, Select, SnapshotOf, Step, TableInfo, TableName, Value};

use super::cursor::Window;
use super::key_scan::KeyScan;
use super::{restores, view};
use crate::failpoint::is_past;
use crate::ledger::Built;
use crate::plan::batch::{Batch, Changed, required};
use crate::plan::decide::{Action, rebuilds_on_schema_change};
use crate::plan::deletes::deleted_at;
use crate::plan::idle::shape_digest;
use crate::plan::index::index;
use crate::plan::questions::Together;
use crate::plan::sql::count_rows;
use crate::plan::{cursor, snapshot};
use crate::project::DELETED_AT;
use crate::run::checks::{Survivors, if_comparable};
use crate::run::staging::describe;
use crate::run::{
    Access, Checkpoint, Checks, Goal, Script, Source, Staged, Start, Successor, Target, Unit, Work,
    Write,
};
use crate::{Error, Result, RowCounts};

/// A query that takes longer is not first asked whether it has anything new, since it would then run twice.
const SLOW: Duration = Duration::from_secs(20);

pub(super) struct QuerySource {
    /// The checkpoint. It moves as the batch is read and checked, and is committed with it.
    pub built: Built,
    existing: Option<TableInfo>,
    /// The table that the batch is written into. With none, the batch's stage becomes the table.
    pub stored: Option<TableInfo>,
    /// The layout of a stage that becomes the table.
    layout: Layout,
    pub window: Window,
    /// The keys that the source still has, if the batch may remove rows.
    pub survivors: Option<Survivors>,
    is_view: bool,
    may_be_idle: bool,
}

pub(crate) fn open<'a>(target: &mut Target<'a>, mut start: Start) -> Result<Work<'a>> {
    if start.action == Action::Incremental && start.goal == Goal::Next {
        restores::reconcile(target, &start.existing, &mut start.built)?;
    }
    let (mut source, script) = QuerySource::open(target, start)?;
    source.may_be_idle = source.may_be_idle(target, &script);
    let (has_rows, watermark) = (source.stored.is_some(), source.watermark(&script));
    Ok(Work { has_rows, watermark, may_be_idle: source.may_be_idle, ..Work::new(script, source) })
}

impl QuerySource {
    pub(super) fn open<'a>(
        target: &mut Target<'a>,
        mut start: Start,
    ) -> Result<(Self, Script<'a>)> {
        let mut script = start.script(target)?;
        if start.goal == Goal::Rebuild {
            // These hooks have run already, before the batch that brought the other columns.
            script.pre.once.clear();
        }
        let Start { goal, action, built, existing, .. } = start;
        let (is_view, existing) = (action == Action::View, existing.table);
        let stored =
            existing.clone().filter(|_| matches!(action, Action::Incremental | Action::Fill));
        let is_compared = matches!(goal, Goal::Compare { .. });
        let layout = if is_compared { Layout::new() } else { target.task.model.layout.clone() };
        // A view has no rows to read, and is defined when the source finishes.
        script.due.extend((!is_view).then_some((0, None)));
        let (window, survivors, may_be_idle) = Default::default();
        Ok((
            Self { built, existing, stored, layout, window, survivors, is_view, may_be_idle },
            script,
        ))
    }

    pub(super) fn watermark(&self, script: &Script<'_>) -> Option<Value> {
        self.built.watermark().filter(|_| script.incremental).cloned()
    }

    pub(super) fn stored_columns(&self) -> &[Column] {
        self.stored.as_ref().map_or(&[], |table| &table.columns)
    }

    /// Reads a query into a stage, which becomes the table if there is none to write into.
    pub(super) fn extract(&self, target: &mut Target<'_>, query: Query) -> Result<Staged> {
        let stage = target.staging.new_stage(self.stored.is_some())?;
        let layout = if self.stored.is_some() { Layout::new() } else { self.layout.clone() };
        if let Some(questions) = self.guess_questions(target, &stage)? {
            target.output()?.ask_with_next_stage(|| Together(questions));
        }
        target.task.extract(&mut target.staging.conns, query, stage, layout)
    }

    /// The questions about a stage that a remote warehouse is about to fill from its own tables.
    fn guess_questions(
        &self,
        target: &mut Target<'_>,
        stage: &TableName,
    ) -> Result<Option<Vec<Select>>> {
        let (model, table) = (target.task.model, target.address.table.clone());
        let columns =
            self.window.columns.as_ref().and_then(|columns| self.staged_like_table(columns));
        let is_in_place = model.input == model.output && target.task.rests_on_equal_rows();
        let Some((columns, stored)) = columns.zip(self.stored.clone()) else { return Ok(None) };
        if !is_in_place || !target.output()?.is_remote() {
            return Ok(None);
        }
        let mut batch =
            Checks::new(target).line_up(Staged::new(stage.clone(), columns, 0), table, stored)?;
        let mut questions = self.questions(target, &mut batch)?;
        questions.push(count_rows(stage));
        Ok(Some(questions))
    }

    fn questions(&self, target: &mut Target<'_>, batch: &mut Batch) -> Result<Vec<Select>> {
        let model = target.task.model;
        // A key scan may add rows from outside the window.
        batch.window = self.window.in_table(batch).filter(|_| model.deletes().is_none());
        let own = Vec::from_iter(self.window.extent_query(model, batch));
        Checks::new(target).questions(batch, own)
    }

    /// On a remote warehouse, notes the columns of the model's `query`, and says whether they are those of the last batch.
    fn note_shape(&mut self, target: &mut Target<'_>, query: &Query) -> Result<bool> {
        let task = target.task;
        if target.access != Access::Write
            || !task.rests_on_equal_rows()
            || !target.output()?.is_remote()
        {
            return Ok(false);
        }
        if self.window.columns.is_none() {
            let input = target.staging.conns.get(&task.model.input)?;
            self.window.columns =
                if_comparable(input.fetch(cursor::shape(query.clone())))?.map(|it| it.columns);
        }
        let shape = self.window.columns.as_deref().map(shape_digest);
        Ok(shape.is_some() && std::mem::replace(&mut self.built.shape, shape.clone()) == shape)
    }

    /// Reads the `window`, and with it the keys of the `whole` query.
    fn scan(&mut self, target: &mut Target<'_>, whole: Query, window: &Query) -> Result<Staged> {
        let model = target.task.model;
        let columns =
            target.staging.conns.get(&model.input)?.fetch(cursor::shape(whole.clone()))?.columns;
        let key = model.strategy().key().map_or(&[][..], |key| key.columns()).iter();
        let key = key
            .map(|name| Ok(required(&columns, name, "unique_key")?.name.clone()))
            .collect::<Result<_>>()?;
        let in_snapshot = target.begin_snapshot(SnapshotOf::default())?.is_some();
        let (staged, survivors) =
            KeyScan { whole, key, stored: self.stored_columns(), in_snapshot }
                .read(target, window)?;
        self.survivors = Some(survivors);
        if in_snapshot { target.end_snapshot().map(|()| staged) } else { Ok(staged) }
    }
}

/// Gives a stage the column that marks deleted rows, if its model does that. Writing its NULLs clears the mark.
pub(super) fn with_mark(target: &mut Target<'_>, mut staged: Staged) -> Result<Staged> {
    if !target.task.model.marks_deletes() {
        return Ok(staged);
    }
    if staged.columns.iter().any(|column| column.name.matches(&DELETED_AT.into())) {
        let message = format!(
            "the query has a column \"{DELETED_AT}\", which `hard_deletes: mark` adds itself"
        );
        return Err(Error::data(message).with_hint("rename it or leave it out"));
    }
    let (table, output) = (staged.table.clone(), target.output()?);
    output.execute(Step::AddColumns { table: table.clone(), columns: vec![deleted_at()] })?;
    let columns = describe(output, table, staged.rows)?.columns;
    staged.columns.push(required(&columns, &DELETED_AT.into(), "hard_deletes")?.clone());
    Ok(staged)
}

impl Source for QuerySource {
    fn query(&mut self, target: &mut Target<'_>, unit: Unit<'_>) -> Result<Option<Query>> {
        let stored = self.stored.as_ref().map(|table| &table.columns[..]);
        if let Some(stored) = stored.filter(|_| target.task.model.has_version_columns()) {
            check_is_snapshot(target, stored)?;
        }
        self.window
            .narrow(target, Query::Sql(unit.sql()?), stored.unwrap_or_default(), &mut self.built)
            .map(Some)
    }

    fn stage(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        query: Option<Query>,
    ) -> Result<Staged> {
        let query = match &target.task.model.seed {
            Some(seed) => super::seed::load(target, seed)?,
            None => query.map_or_else(|| unit.sql().map(Query::Sql), Ok)?,
        };
        let (task, staging) = (target.task, &mut target.staging);
        task.take_outside_state(&mut staging.conns, &mut self.built, unit.context())?;
        self.window.begin_reading(task, &mut staging.conns, &query, &mut self.built)?;
        let removes = self.stored.is_some() && task.model.deletes().is_some();
        self.survivors = removes.then_some(Survivors::None);
        let whole =
            (removes && unit.script.reads_rows).then(|| task.sql(task.context())).transpose()?;
        let whole = whole.map(Query::Sql).filter(|whole| *whole != query);
        let is_alike = self.note_shape(target, &query)?;
        if is_alike
            && self.may_be_idle
            && !self.built.is_slow
            && whole.is_none()
            && let Some(columns) = &self.window.columns
            && let Some(idle) = self.find_idle(target, &query, columns, removes)?
        {
            return Ok(idle);
        }
        let began = Instant::now();
        let staged = match whole {
            Some(whole) => self.scan(target, whole, &query)?,
            None => self.extract(target, query)?,
        };
        self.built.is_slow =
            self.stored.is_some() && self.built.shape.is_some() && is_past(began, SLOW);
        with_mark(target, staged)
    }

    fn check(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        staged: Staged,
    ) -> Result<Option<Write>> {
        let (model, table) = (target.task.model, target.address.table.clone());
        let (read, at_source, stage) =
            (staged.rows, staged.at_source.clone(), staged.table.clone());
        let Some(stored) = self.stored.clone() else {
            let mut batch = Checks::new(target).line_up_alone(staged, stage)?;
            Checks::new(target).check_rows(&mut batch, unit)?;
            self.window.advance(target, &batch, &mut self.built)?;
            Checks::new(target).shape_table(&mut batch)?;
            return Ok(Some(Write { becomes_table: true, ..Write::new(batch, read) }));
        };
        let may_replace = target.head().built.is_some() || target.task.options.adopt;
        let mut checks = Checks::new(target);
        let mut batch = checks.line_up(staged, table, stored)?;
        if batch.known.changed == Changed::Nothing {
            return Ok(Some(Write::new(batch, read)));
        }
        if read == 0 && !batch.shares_a_column() {
            // An empty file has no header, and its reader makes up a column.
            (batch.columns, batch.missing) = (Vec::new(), Vec::new());
            return Ok(Some(Write::new(batch, read)));
        }
        if batch.changes_schema() && rebuilds_on_schema_change(model) && may_replace {
            return Ok(None);
        }
        checks.fit_names(&mut batch, model.on_schema_change(), true)?;
        self.built.unpadded =
            self.built.unpadded || checks.check_padding(&mut batch, &at_source)?;
        checks.check_rows(&mut batch, unit)?;
        if read > 0 && !batch.is_placeholder && target.output()?.is_remote() {
            let questions = self.questions(target, &mut batch)?;
            Checks::new(target).ask(questions)?;
        }
        let mut checks = Checks::new(target);
        let changes = match &self.survivors {
            Some(Survivors::None) if model.strategy().key().is_none() => {
                checks.replace_all_rows(&batch)?
            }
            survivors => {
                // The batch must still have its unchanged rows here, which the strategy takes out.
                let removal = survivors
                    .as_ref()
                    .map(|survivors| checks.removal(&batch, survivors))
                    .transpose()?;
                let written = self.window.changes(target, &mut batch, &mut self.built)?;
                removal.flatten().into_iter().chain(written).collect()
            }
        };
        let ddl = Checks::new(target).reshape(&batch)?;
        Ok(Some(Write { ddl, changes, span: self.window.span.clone(), ..Write::new(batch, read) }))
    }

    fn built(&self) -> &Built {
        &self.built
    }

    fn commit(&mut self, target: &mut Target<'_>, unit: Unit<'_>, write: Write) -> Result<()> {
        let (task, context, mut built) = (target.task, unit.context(), self.built.clone());
        restores::note_witness(target, &write, &mut built)?;
        target.ends_with_history = true;
        let Some(stored) = &self.stored else {
            let (batch, read) = (write.batch, write.read);
            let columns: Vec<_> = batch.columns.into_iter().map(|column| column.incoming).collect();
            target.staging.execute_all(index(task.model, &batch.stage, &columns))?;
            if target.output()?.is_remote() {
                built.shape.get_or_insert_with(|| shape_digest(&columns));
            }
            built.rows = task.counts_rows().then_some(batch.rows);
            let counts = RowCounts { read, inserted: batch.rows, ..RowCounts::default() };
            let successor = Successor::Table(batch.stage);
            let existing = self.existing.as_ref().map(|table| table.kind);
            return target.replace(existing, successor, built, counts, context);
        };

        let is_idle = write.changes.is_empty() && write.ddl.is_empty();
        if is_idle {
            // Rows that need no write are still tested, as a failed test may have left them there.
            if write.read > 0 {
                target.run_tests(&task.sql_tests(), context)?;
            }
            // A state that depends only on the table need not be read again if it was read at the start of this run,
            // which is so when there is no witness.
            if !(built.witness.is_empty() && built.state.is_some() && task.state_follows_table()) {
                task.update_state(&mut target.staging.conns, &mut built, context)?;
            }
            if target.holds(&built) {
                target.progress.report.rows.read = write.read;
                return Ok(());
            }
        }
        // An adopted table lacks our index. It is only for speed, and the table's owner may forbid it.
        let index = index(task.model, &target.address.table, &stored.columns);
        if let Err(error) =
            target.staging.execute_all(index.filter(|_| target.head().built.is_none()))
        {
            task.warn(format!("the table's key could not be indexed: {error}"));
        }
        built.state_is_stale = !is_idle && task.has_own_state();
        let tests = if is_idle { Vec::new() } else { task.sql_tests() };
        let entries = &mut |target: &Target<'_>, counts| Ok(vec![target.history(counts)]);
        let checkpoint =
            Checkpoint { head: built.into(), entries, beside: Vec::new(), tests, context };
        let counts = target.commit(write, checkpoint)?;
        target.progress.note_recorded(counts);
        Ok(())
    }

    fn finish(&mut self, target: &mut Target<'_>, script: &Script<'_>) -> Result<bool> {
        if self.is_view {
            view::define(target, script, self.existing.as_ref(), &self.built)?;
        }
        Ok(true)
    }
}

fn check_is_snapshot(target: &Target<'_>, stored: &[Column]) -> Result<()> {
    let lacks = |own: &&str| !stored.iter().any(|column| column.name.matches(&(*own).into()));
    snapshot::COLUMNS.into_iter().find(lacks).map_or(Ok(()), |own| {
        let message =
            format!("{} has no column {own}, so it is not a snapshot", target.address.table);
        let command = target.task.commands().adopting().run(&["--reset-history"]);
        Err(Error::refused(message).with_hint(format!("replace it with `{command}`")))
    })
}
