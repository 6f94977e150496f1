//! Carrying out a model's full build in a stage beside its table.

use std::cmp::Ordering;

use alluvia_abi::{Condition, Query, Step, TableInfo};

use crate::ledger::Built;
use crate::plan::batch::{BATCH, Batch};
use crate::plan::cursor::{self, Kind};
use crate::plan::snapshot;
use crate::plan::sql::{filtered, select, subquery, table};
use crate::project::{Model, Strategy};
use crate::run::{Checks, Goal, Next, Staged, Target, Work, prepare};
use crate::{Cause, Error, Result, VerifyOptions};

pub(super) struct Rebuild {
    /// The rebuilt rows, lined up with the table.
    pub batch: Batch,
    pub stored: TableInfo,
    /// The ledger's entry once the table holds all these rows.
    pub built: Built,
    /// How many partitions it lacks, because the table has yet to take them.
    pub left_out: usize,
}

pub(super) fn build(
    target: &mut Target<'_>,
    options: &VerifyOptions,
    mut stored: TableInfo,
) -> Result<Rebuild> {
    // A repair leaves out new partitions, since their rows would be written again when they run.
    let prepared = prepare(target, Goal::Compare { only_written: options.repair })?;
    let Next::Work(mut work) = prepared.work? else {
        return Err(Error::refused(prepared.reason));
    };
    let Work { script, source, .. } = &mut *work;
    let (model, own) = (target.task.model, target.address.table.clone());
    // Only the rows that a repair writes must pass the asserts.
    script.has_asserts = false;
    script.start(&mut target.staging.conns)?;
    let mut stage = script.table.clone();
    for unit in script.units() {
        if source.has_read(unit) {
            continue;
        }
        let mark = target.staging.mark();
        let mut build = || {
            unit.run_pre_hooks(&mut target.staging.conns)?;
            let query = source.query(target, unit)?;
            let slice = query.clone().and_then(|query| narrowed(model, query, options));
            let staged = match slice.map(|slice| source.stage(target, unit, Some(slice))) {
                // The input may be unable to read a condition that is in the output's SQL.
                Some(staged) if !staged.as_ref().is_err_and(|it| it.is(Cause::Sql)) => staged,
                _ => source.stage(target, unit, query),
            };
            let write = source.check(target, unit, staged?)?;
            unit.run_post_hooks(&mut target.staging.conns)?;
            match write {
                Some(write) if write.becomes_table => stage = write.batch.stage,
                Some(write) => {
                    target.write_to_stage(write)?;
                    target.staging.drop_since(mark);
                }
                None => {}
            }
            Ok(())
        };
        build().map_err(|error| unit.blame(error))?;
    }
    script.end(&mut target.staging.conns)?;

    let mut staged = match target.output()?.table(&stage)? {
        Some(found) => Staged::new(stage, found.columns, 0),
        None => {
            target.staging.derive(cursor::shape(select(table(&own, BATCH), []).into()), false)?
        }
    };
    if model.is_snapshot() {
        // A snapshot's current versions are compared by the query's columns alone.
        for columns in [&mut stored.columns, &mut staged.columns] {
            columns.retain(|column| !snapshot::fills(&column.name));
        }
    }
    target.output()?.execute(Step::Analyze(staged.table.clone()))?;
    let mut batch =
        Batch::new(staged.table, staged.rows, staged.columns, own, stored.columns.clone());
    let mut checks = Checks::new(target);
    checks.finish_lining_up(&mut batch, &stored.defaulted)?;
    checks.fit_types(&mut batch, false)?;
    let built = caught_up(target.continued(), source.built());
    let left_out = work.partitions.map_or(0, |counts| counts.listed - work.script.due.len());
    Ok(Rebuild { batch, stored, built, left_out })
}

/// The query narrowed to the slice that is verified, unless a row outside the slice could decide
/// what becomes of one inside.
fn narrowed(model: &Model, query: Query, options: &VerifyOptions) -> Option<Query> {
    let rows_are_apart = match model.strategy() {
        // The slice speaks of the declared types, which the input's rows do not have yet.
        _ if !model.columns.is_empty() || model.partitions.is_some() => false,
        Strategy::Merge(merge) => merge.latest_by.is_none(),
        Strategy::DeleteInsert { .. } => false,
        _ => true,
    };
    let slice = options.slice.clone().filter(|_| rows_are_apart && !options.delete_extra)?;
    Some(filtered(subquery(query, BATCH), [], Condition::Sql(slice)).into())
}

/// The table's entry, with the state and the watermark of a rebuild. The watermark never goes
/// back, since the table may keep later rows that the input has purged.
fn caught_up(mut built: Built, rebuilt: &Built) -> Built {
    if rebuilt.state.is_some() {
        (built.state, built.state_is_stale) = (rebuilt.state.clone(), false);
    }
    let advances =
        |new| built.watermark().is_none_or(|old| old.compare(new) == Some(Ordering::Less));
    if rebuilt.watermark().is_some_and(|new| !Kind::Label.has(new) && advances(new)) {
        built.cursor.clone_from(&rebuilt.cursor);
    }
    built
}
