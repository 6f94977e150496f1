//! Writing a group of batches in the place of its time's rows, and noting in the ledger how each batch ended.

use alluvia_abi::Step;

use super::BatchSource;
use crate::ledger::{Built, Head};
use crate::plan::calendar::{BatchState, Standing, within};
use crate::plan::decide::rebuilds_on_schema_change;
use crate::plan::index::index;
use crate::plan::overwrite::Replacement;
use crate::plan::sql::{column_of, count_rows};
use crate::project::OnSchemaChange;
use crate::run::source::restores;
use crate::run::{Checkpoint, Checks, Script, Staged, Target, Unit, Write, failpoint};
use crate::{Error, Event, Result, RowCounts};

/// When so many batches fail one after another, the rest would too.
const MOST_FAILURES: usize = 10;

impl BatchSource<'_> {
    fn state<'h>(&self, head: &'h mut Head) -> Option<&'h mut BatchState> {
        if self.is_aside {
            head.rebuild.as_mut()?.batches.as_deref_mut()
        } else {
            head.built.as_mut()?.batches.as_deref_mut()
        }
    }

    pub(super) fn check_group(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        staged: Staged,
    ) -> Result<Option<Write>> {
        let (model, into, read) = (self.task.model, &unit.script.table, staged.rows);
        // Errors name the model's table, even while its successor is built under another name.
        let name = target.address.table.clone();
        let existing = target.output()?.table(into)?;
        let exists = existing.is_some();
        // A first load does not keep the columns of an empty table that it finds.
        let stored =
            existing.filter(|_| self.has_columns || (*into != name && !self.is_swapped_in));
        let mut checks = Checks::new(target);
        let mut batch = match stored {
            Some(table) => checks.line_up(staged, name, table)?,
            None => checks.line_up_alone(staged, name)?,
        };
        let mut mode = model.on_schema_change();
        if batch.changes_schema() && rebuilds_on_schema_change(model) {
            if !self.is_aside {
                return Ok(None);
            }
            mode = OnSchemaChange::AppendNewColumns;
        }
        checks.fit_names(&mut batch, mode, !self.is_aside)?;
        batch.target = into.clone();
        checks.check_rows(&mut batch, unit)?;
        let time = batch.matched(&self.batches.column, "batches")?.stored;
        let span = Some(self.reader.axis.instants(&self.span()));
        if self.is_swapped_in {
            let columns: Vec<_> =
                batch.columns.iter().map(|column| column.incoming.clone()).collect();
            let swap = Step::Replace {
                table: into.clone(),
                stage: batch.stage.clone(),
                layout: model.layout.clone(),
            };
            let ddl = index(model, &batch.stage, &columns).into_iter().chain([swap]).collect();
            return Ok(Some(Write { ddl, becomes_table: true, span, ..Write::new(batch, read) }));
        }
        let replacement = Replacement::of_rows(within(
            &column_of(Step::TARGET, &time.name),
            &time.ty.sql,
            &self.span(),
        ));
        let is_merged = model.strategy().key().is_some() && !batch.makes_table;
        let is_new = batch.makes_table
            || (read > 0
                && !is_merged
                && !batch.is_placeholder
                && !target.output()?.finds(replacement.any_row(&batch))?);
        let mut checks = Checks::new(target);
        let ddl = if batch.makes_table {
            checks.first_table(&batch, exists, model.layout.clone())?
        } else {
            checks.reshape(&batch)?
        };
        let changes = match is_new {
            true => Vec::from_iter((read > 0).then(|| batch.insert(batch.source(), None, []))),
            false if is_merged => checks.changes(&mut batch)?,
            false => checks.replace_or_clear(&batch, &replacement)?,
        };
        Ok(Some(Write { ddl, changes, span, ..Write::new(batch, read) }))
    }

    pub(super) fn commit_group(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        write: Write,
    ) -> Result<()> {
        let mut head = target.head().clone();
        if let Some(state) = self.state(&mut head) {
            for batch in &self.due[self.group.clone()] {
                state.ranges.insert(
                    batch.clone(),
                    if batch.end <= self.now { Standing::Done } else { Standing::Open },
                );
            }
        }
        let swapped = RowCounts {
            inserted: if write.becomes_table { write.batch.rows } else { 0 },
            ..RowCounts::default()
        };
        if let Some(built) = head.built.as_mut().filter(|_| !self.is_aside) {
            built.rows = built.rows.map(|rows| rows + swapped.inserted);
            restores::note_witness(target, &write, built)?;
        }
        let tests = if self.is_aside { Vec::new() } else { self.task.sql_tests() };
        if write.changes.is_empty() && write.ddl.is_empty() {
            target.run_tests(&tests, unit.context())?;
            target.commit_head(head)?;
            target.progress.report.rows.read += write.read;
        } else {
            let checkpoint = Checkpoint {
                head,
                entries: &mut |_, _| Ok(Vec::new()),
                beside: Vec::new(),
                tests,
                context: unit.context(),
            };
            let counts = target.commit(write, checkpoint)?;
            target.progress.report.rows += counts;
            target.progress.report.rows += swapped;
        }
        self.counts.succeeded += self.group.len();
        (self.failures_in_a_row, self.has_columns) = (0, true);
        if !self.batches.independent && !self.goes_singly {
            self.most = self.most.saturating_mul(2);
        }
        self.tell(None);
        Ok(())
    }

    /// A group that fails is read again in halves, until the batch that fails is alone.
    pub(super) fn record_failure(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        error: Error,
    ) -> Result<()> {
        let task = self.task;
        if target.progress.commit_in_doubt
            || task.monitor.check().is_err()
            || task.retries(&error, target.progress)
        {
            return Err(error);
        }
        target.staging.conns.keep_only(&task.model.output);
        self.failures += 1;
        if self.group.len() > 1 {
            (self.most, self.group) = (self.group.len() / 2, unit.index..unit.index);
            return Ok(());
        }
        self.group = unit.index..unit.index + 1;
        let (error, mut head) = (task.finished(error), target.head().clone());
        if let Some(state) = self.state(&mut head) {
            state.ranges.insert(self.span(), Standing::Failed);
        }
        let named = unit.blame(error.clone());
        target.commit_head(head).map_err(|_| named.clone())?;
        target.progress.unit_error.get_or_insert(named);
        (self.counts.failed, self.failures_in_a_row) =
            (self.counts.failed + 1, self.failures_in_a_row + 1);
        self.tell(Some(error));
        if self.failures_in_a_row >= MOST_FAILURES {
            self.group.end = self.due.len();
        }
        Ok(())
    }

    fn tell(&self, error: Option<Error>) {
        let (model, bounds) = (self.task.model.name.clone(), self.reader.axis.bounds(&self.span()));
        self.task.monitor.tell(Event::BatchesFinished {
            model,
            bounds,
            done: self.group.end,
            total: self.due.len(),
            error,
        });
    }

    /// Reports the batches that failed, or else swaps in the table of a full refresh.
    pub(super) fn conclude(&self, target: &mut Target<'_>, script: &Script<'_>) -> Result<()> {
        if let Some(error) = target.progress.unit_error.clone() {
            let untried = self.due.len().saturating_sub(self.counts.succeeded + self.counts.failed);
            let rest =
                if untried > 0 { format!(", and {untried} were not tried") } else { String::new() };
            return Err(error
                .context(format_args!(
                    "{} of {} batches failed{rest}",
                    self.counts.failed,
                    self.due.len()
                ))
                .settled());
        }
        let (table, mut head) = (&script.table, target.head().clone());
        if self.due.is_empty() && target.output()?.table(table)?.is_none() {
            let error = Error::refused("there is no batch to make the table from");
            return Err(error.with_hint("give `batches` a `begin` that is not in the future, and a range that is not before it"));
        }
        if !self.is_aside {
            return Ok(());
        }
        let rows = Some(target.output()?.fetch_count(count_rows(table))?);
        let built = Built {
            batches: self.state(&mut head).cloned().map(Box::new),
            rows,
            ..self.built.clone()
        };
        failpoint::pass("before_swap")?;
        target.swap_in(self.existing, table, built, script.context())
    }
}
