//! The source of a model with time batches. Each batch that is due is a unit, but a unit takes its next neighbours along,
//! as many as take some seconds, so that they share one commit.

mod commit;
mod read;

use std::ops::Range;

use alluvia_abi::{Query, SqlType, TableKind, TableName};
use jiff::tz::TimeZone;

use self::read::Reader;
use super::restores;
use crate::context::Context;
use crate::ledger::{Built, Generation, Head, Rebuild, digest};
use crate::plan::calendar::{Axis, BatchState, Span, Standing, overlap};
use crate::plan::decide::Action;
use crate::project::Batches;
use crate::run::{Access, Goal, Script, Source, Staged, Start, Target, Task, Unit, Work, Write};
use crate::{BatchCounts, DueBatches, Error, ModelReport, Result, RunKind, clock};

/// How many batches the first query of a model with `independent` computes.
const FIRST_SPAN: usize = 32;

struct BatchSource<'a> {
    task: &'a Task<'a>,
    batches: &'a Batches,
    reader: Reader<'a>,
    due: Vec<Span>,
    /// The places among them of the batches that were read last.
    group: Range<usize>,
    /// The most batches that the next group may have.
    most: usize,
    /// A batch that ends after this point is still open.
    now: i64,
    /// The head that the run begins with, which has the checkpoint.
    first_head: Head,
    /// The ledger's entry for the table, but for its checkpoint.
    built: Built,
    /// Whether the batches go to a table that will replace the model's, which is `existing`.
    is_aside: bool,
    existing: Option<TableKind>,
    /// Whether no two batches can be grouped, because a hook needs each one's bounds, or each is merged into the earlier.
    goes_singly: bool,
    /// Whether there is a table with the columns that batches must fit.
    has_columns: bool,
    /// Whether this is a run, in which a group's stage may become the table, and whether the last group's does.
    may_swap: bool,
    is_swapped_in: bool,
    /// How many groups have failed, and how many single batches have since one landed.
    failures: usize,
    failures_in_a_row: usize,
    counts: BatchCounts,
}

pub(crate) fn open<'a>(
    target: &mut Target<'a>,
    batches: &'a Batches,
    mut start: Start,
) -> Result<Work<'a>> {
    let task = target.task;
    // What failed in an earlier attempt is tried again in this one.
    target.progress.unit_error = None;
    let resumed = unfinished_refresh(target, &start)?;
    if resumed.is_some() {
        (start.kind, start.built) = (RunKind::Full, target.rebuilt());
    }
    let mut script = start.script(target)?;
    script.incremental = false;
    if start.goal == Goal::Rebuild {
        script.pre.once.clear();
    }
    // A hook may set up the session that the query needs.
    if target.access != Access::Offline {
        script.start(&mut target.staging.conns)?;
    }
    let (is_aside, now) = (start.kind == RunKind::Full, clock::second(task.invocation.started));
    let stored = resumed
        .as_ref()
        .map_or(&start.built.batches, |rebuild| &rebuild.batches)
        .as_deref()
        .cloned();
    let reader = Reader::open(target, batches, stored.as_ref(), now)?;
    let (axis, column) = (&reader.axis, reader.column.clone());
    let (now, all) = (axis.at(now), axis.batches(batches, axis.at(now))?);

    let mut state = match stored {
        Some(stored) => BatchState { column, ..stored },
        None => BatchState { column, ranges: Default::default(), seen: Default::default() },
    };
    if start.action == Action::Incremental && !is_aside && task.model.is_shared {
        // The other tool has done the earlier batches, whose source may be gone by now.
        if start.built.batches.is_none() {
            all.iter()
                .filter(|batch| batch.end <= now)
                .for_each(|batch| state.ranges.insert(batch.clone(), Standing::Done));
        }
    } else if start.action == Action::Incremental && !is_aside && !task.model.hooks_write() {
        target.was_restored =
            restores::lacks_last_write(target, &start.built, start.existing.has_witness)?;
    }
    if target.was_restored {
        task.warn(format!(
            "{} lacks rows that were written to it, so all its batches are done again",
            target.address.table
        ));
        state.reopen(&(i64::MIN..i64::MAX));
        (start.built.witness, start.built.rows) = (Vec::new(), None);
    }
    let touched = reopen_touched(task, axis, &all, &mut state);
    let asked = asked_span(task, axis);
    if let Some(asked) = asked.as_ref().filter(|_| is_aside) {
        state.reopen(asked);
    }
    let due = match asked.filter(|_| !is_aside) {
        Some(asked) => Vec::from_iter(
            all.iter()
                .filter(|batch| {
                    [&asked].into_iter().chain(&touched).any(|span| overlap(span, batch))
                })
                .cloned(),
        ),
        None => state.due(&all, batches.lookback),
    };
    if due.is_empty() && task.options.has_range() {
        task.warn("it has no batch in the range, between its `begin` and now");
    }
    let mut counts = DueBatches::default();
    for batch in &due {
        *match state.standing(batch) {
            None => &mut counts.missing,
            Some(Standing::Failed) => &mut counts.failed,
            Some(Standing::Open) => &mut counts.open,
            Some(Standing::Done) => &mut counts.again,
        } += 1;
    }
    script.due = due.iter().enumerate().map(|(at, batch)| (at, Some(axis.bounds(batch)))).collect();

    let has_rows = if is_aside {
        resumed.as_ref().is_some_and(|it| it.batches.is_some())
    } else {
        matches!(start.action, Action::Incremental | Action::Fill)
    };
    let detour = resumed.as_ref().map(|_| "resuming an unfinished full refresh".to_owned());
    let first_head = match resumed {
        _ if matches!(start.goal, Goal::Compare { .. }) => {
            script.table = target.staging.new_stage(false)?;
            Head::default()
        }
        resumed if is_aside => {
            script.table =
                resumed.map_or_else(|| target.staging.new_name(), |rebuild| rebuild.table);
            Head {
                rebuild: Some(refresh(task, &script.table, &start.built, state)),
                ..target.head().clone()
            }
        }
        _ => {
            let rows = if has_rows { start.built.rows } else { Some(0) };
            Built { batches: Some(state.into()), rows, ..start.built.clone() }.into()
        }
    };
    let goes_singly = task.model.strategy().key().is_some()
        || !script.pre.each.is_empty()
        || !script.post.each.is_empty();
    let first_listed = all.last().map(|batch| axis.bounds(batch));
    let source = BatchSource {
        task,
        batches,
        reader,
        due,
        group: 0..0,
        most: if goes_singly {
            1
        } else if batches.independent {
            FIRST_SPAN
        } else {
            usize::MAX
        },
        now,
        first_head,
        built: start.built,
        is_aside,
        existing: start.existing.kind(),
        goes_singly,
        has_columns: has_rows,
        may_swap: target.access == Access::Write && !matches!(start.goal, Goal::Compare { .. }),
        is_swapped_in: false,
        failures: 0,
        failures_in_a_row: 0,
        counts: BatchCounts::default(),
    };
    Ok(Work {
        has_rows,
        batches: Some(counts),
        kind: Some(start.kind),
        detour,
        first_listed,
        ..Work::new(script, source)
    })
}

/// The full refresh that an earlier run began, if this one can go on with it.
fn unfinished_refresh(target: &mut Target<'_>, start: &Start) -> Result<Option<Rebuild>> {
    let may_resume = start.goal == Goal::Next && start.existing.table.is_some();
    let rebuild = target.head().rebuild.clone().filter(|it| {
        may_resume
            && it.batches.is_some()
            && it.epoch == target.rebuilt().epoch
            && it.rendered == rendered(target.task)
    });
    let Some(mut rebuild) = rebuild else { return Ok(None) };
    if target.output()?.table(&rebuild.table)?.is_none() {
        rebuild.batches = None;
    }
    Ok(Some(rebuild))
}

fn rendered(task: &Task<'_>) -> Option<String> {
    let any_day = Axis::new(&SqlType::Date, &TimeZone::UTC).bounds(&(0..86_400));
    task.sql(Context { partition: Some(&any_day), ..task.context() }).ok().map(|sql| digest([sql]))
}

fn refresh(task: &Task<'_>, table: &TableName, built: &Built, state: BatchState) -> Rebuild {
    let generation = Generation {
        id: task.invocation.id.clone(),
        columns: Vec::new(),
        building: true,
        lost: None,
        last_unlisted_failure: None,
    };
    Rebuild {
        generation,
        table: table.clone(),
        epoch: built.epoch.clone(),
        unasked: false,
        rendered: rendered(task),
        batches: Some(state.into()),
    }
}

/// The span of `--start` and `--end`.
fn asked_span(task: &Task<'_>, axis: &Axis) -> Option<Span> {
    let point = |text: &Option<String>| Some(axis.point(text.as_ref()?.parse().ok()?));
    let options = Some(task.options).filter(|options| options.has_range())?;
    Some(point(&options.start).unwrap_or(i64::MIN)..point(&options.end).unwrap_or(i64::MAX))
}

/// Opens again the batches whose time has changed in an input since they were done, and gives those.
fn reopen_touched(task: &Task<'_>, axis: &Axis, all: &[Span], state: &mut BatchState) -> Vec<Span> {
    let mut touched = Vec::new();
    for (name, input) in task.inputs.iter().filter(|(_, input)| !input.touches.is_empty()) {
        let seen = state.seen.insert(name.clone(), input.last_touch());
        touched.extend(
            input
                .touches_after(seen.unwrap_or(0))
                .map(|span| axis.at(span.start)..axis.at(span.end)),
        );
    }
    let is_touched = |batch: &&Span| {
        state.standing(batch).is_some() && touched.iter().any(|span| overlap(span, batch))
    };
    let touched: Vec<_> = all.iter().filter(is_touched).cloned().collect();
    touched.iter().for_each(|batch| state.reopen(batch));
    touched
}

impl BatchSource<'_> {
    /// The time that the last group covers.
    fn span(&self) -> Span {
        self.due[self.group.start].start..self.due[self.group.end - 1].end
    }
}

impl Source for BatchSource<'_> {
    fn has_read(&self, unit: Unit<'_>) -> bool {
        unit.index < self.group.end
    }

    fn query(&mut self, _: &mut Target<'_>, unit: Unit<'_>) -> Result<Option<Query>> {
        self.group = unit.index..unit.index + 1;
        self.reader.query(unit.script, &self.due[unit.index]).map(Some)
    }

    /// The queries are made again here, for as many batches as the group takes.
    fn stage(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        query: Option<Query>,
    ) -> Result<Staged> {
        if !unit.script.reads_rows {
            let stage = target.staging.new_stage(true)?;
            return unit.extract(&mut target.staging.conns, query, stage);
        }
        self.read_group(target, unit)
    }

    fn check(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        staged: Staged,
    ) -> Result<Option<Write>> {
        self.check_group(target, unit, staged)
    }

    fn built(&self) -> &Built {
        &self.built
    }

    fn begin(&mut self, target: &mut Target<'_>) -> Result<()> {
        target.commit_and_abandon(self.first_head.clone())
    }

    fn commit(&mut self, target: &mut Target<'_>, unit: Unit<'_>, write: Write) -> Result<()> {
        self.commit_group(target, unit, write)
    }

    fn fail(&mut self, target: &mut Target<'_>, unit: Unit<'_>, error: Error) -> Result<bool> {
        self.record_failure(target, unit, error).map(|()| !self.has_read(unit))
    }

    fn report(&self, report: &mut ModelReport) {
        report.batches = Some(self.counts);
    }

    fn finish(&mut self, target: &mut Target<'_>, script: &Script<'_>) -> Result<bool> {
        self.conclude(target, script).map(|()| true)
    }
}
