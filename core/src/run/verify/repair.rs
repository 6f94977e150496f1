//! Repairing drifted rows in one commit, so that later runs neither repeat nor skip any.

use alluvia_abi::{Identifier, TableName};

use super::compare::count_drift;
use super::rebuild::Rebuild;
use super::{Verdict, Verification};
use crate::context::Context;
use crate::plan::batch::Batch;
use crate::plan::decide::Action;
use crate::plan::drift::{DriftPlan, Kind};
use crate::run::{Checkpoint, Checks, Existing, Goal, Next, Target, Write, prepare};
use crate::{Error, Result, RowCounts, RunKind, VerifyOptions};

/// Refuses a table whose rows were not made by the model as it is now.
pub(super) fn check_repairable(target: &Target<'_>, existing: &Existing) -> Result<()> {
    let (model, head, decision) = (target.task.model, target.head(), existing.decide(target)?);
    let why = match &head.built {
        None => "Alluvia has not run on it yet".to_owned(),
        Some(_) if head.rebuild.is_some() => "a full refresh is unfinished".to_owned(),
        Some(built) if model.incremental().is_none() && built.changes(model).is_empty() => {
            return Ok(());
        }
        Some(built) if model.incremental().is_none() => {
            format!("its {} changed", built.changes(model).join(", "))
        }
        // An empty table's next run is a first load, which would do just what a repair does.
        Some(built) if decision.action == Action::First && built.changes(model).is_empty() => {
            return Ok(());
        }
        Some(_) if decision.action == Action::Incremental => return Ok(()),
        Some(_) => decision.reason,
    };
    Err(Error::refused(format!("{} cannot be repaired: {why}", target.address.table))
        .with_hint("run the model first"))
}

pub(super) fn repair(
    target: &mut Target<'_>,
    plan: &DriftPlan<'_>,
    drift: &TableName,
    rebuild: &Rebuild,
    fixed: &[Identifier],
    options: &VerifyOptions,
    found: &mut Verification,
) -> Result<()> {
    if let Some(change) = rebuild.batch.widened.first() {
        let (table, column) = (&target.address.table, &change.column.name);
        return Err(Error::refused(format!(
            "{table} cannot be repaired: its column \"{column}\" is shorter than its query's"
        ))
        .with_hint("run the model first"));
    }
    // A table that holds the whole rebuild has the state of one. A slice must leave the state
    // behind the rows that it did not look at.
    let is_complete = options.slice.is_none() && rebuild.left_out == 0;
    let mut built = if is_complete { rebuild.built.clone() } else { target.continued() };
    if options.slice.is_some() {
        spare_next_batch(target, plan, drift, rebuild)?;
    }
    let mut count = |kind| count_drift(target, plan, drift, kind);
    let (inserted, updated) = (count(Kind::Missing)?, count(Kind::Different)?);
    let deleted = if options.delete_extra { count(Kind::Extra)? } else { 0 };
    let counts = RowCounts { inserted, updated, deleted, ..RowCounts::default() };
    if counts == RowCounts::default() {
        return Ok(());
    }

    let task = target.task;
    let rows =
        target.staging.derive(plan.repaired_rows(drift, options.delete_extra, fixed), false)?;
    let (table, stored) = (target.address.table.clone(), rebuild.stored.clone());
    let mut repaired = Batch::new(rows.table, rows.rows, rows.columns, table, stored.columns);
    Checks::new(target).finish_lining_up(&mut repaired, &stored.defaulted)?;
    let state = target.continued().state();
    let context = Context { state: state.as_ref(), ..task.context() };
    task.run_asserts(target.output()?, &repaired.source(), context)?;
    built.state_is_stale |= is_complete && task.has_own_state();
    built.has_source_lengths = target.continued().has_source_lengths;
    (built.witness, built.rows) = (Vec::new(), None);
    built.mirror.iter_mut().for_each(|state| state.forget());
    built.follow.iter_mut().for_each(|state| state.positions = None);
    target.progress.report.kind = Some(RunKind::Repair);
    let changes = plan.changes(drift, options.delete_extra, &repaired);
    let counts = RowCounts { read: repaired.rows, ..counts };
    let (entries, tests) =
        (&mut |it: &Target<'_>, _| Ok(vec![it.history(counts)]), task.sql_tests());
    let checkpoint = Checkpoint { head: built.into(), entries, beside: Vec::new(), tests, context };
    target.commit(Write { changes, ..Write::new(repaired, counts.read) }, checkpoint)?;
    found.repaired = Some(counts);
    let drifted = (found.missing.count, found.different.count, found.extra.count);
    if drifted == (counts.inserted, counts.updated, counts.deleted) {
        found.verdict = Verdict::Repaired;
    }
    Ok(())
}

/// Removes from the repair the rows that the next incremental run will load. If they were written now, they could be
/// appended twice, or move a watermark that is read from the table past other new rows.
fn spare_next_batch(
    target: &mut Target<'_>,
    plan: &DriftPlan<'_>,
    drift: &TableName,
    rebuild: &Rebuild,
) -> Result<()> {
    let (model, renderer) = (target.task.model, &target.task.project.files.renderer);
    let narrows = model.incremental().is_some() && renderer.has_incremental_condition(&model.sql);
    if !narrows || model.partitions.is_some() || model.follow.is_some() || model.batches.is_some() {
        return Ok(());
    }
    let Next::Work(mut work) = prepare(target, Goal::Increment)?.work? else { return Ok(()) };
    let mut spared = 0;
    work.script.start(&mut target.staging.conns)?;
    for unit in work.script.units() {
        let query = work.source.query(target, unit)?;
        let staged = work.source.stage(target, unit, query)?;
        let table = target.address.table.clone();
        let next = Checks::new(target).line_up(staged, table, rebuild.stored.clone())?;
        let spare = target.atomic(vec![plan.spare(drift, &next)])?;
        spared += target.staging.apply(0, spare)?.deleted;
    }
    work.script.end(&mut target.staging.conns)?;
    if spared > 0 {
        target.task.warn(format!("{spared} of the rows are new, and left to the next run"));
    }
    Ok(())
}
