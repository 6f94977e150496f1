//! The source of a partitioned model: each partition that is due is a unit, and small neighbours share a commit.

mod check;
mod choice;
mod commit;
mod destination;
mod group;
mod rejects;
mod restores;
mod review;

use std::collections::HashSet;

use alluvia_abi::{Query, TableKind};

use self::destination::Opened;
pub(crate) use self::destination::{Destination, abandon_refresh};
use self::group::Group;
pub(crate) use self::rejects::{existing_rejects, rejects_address};
use crate::ledger::{Built, Clash, Generation, Head, PartitionEntries};
use crate::plan::partitions::{Partition, PartitionList};
use crate::project::Partitions;
use crate::run::listing::{self, identity::Identity};
use crate::run::{
    Access, Goal, HookScope, Invocation, Script, Source, Staged, Start, Target, Task, Unit, Work,
    Write,
};
use crate::{
    DuePartitions, Error, ModelReport, PartitionCounts, Project, Result, RowCounts, RunKind,
    RunOptions,
};

struct PartitionSource<'a> {
    task: &'a Task<'a>,
    list: PartitionList,
    generation: Generation,
    entries: PartitionEntries,
    /// Whether the partitions go to a table that will replace the model's, which is `existing`.
    is_aside: bool,
    existing: Option<TableKind>,
    /// The head that records the generation, before any table is made for it.
    first_head: Head,
    /// The ledger's entry for the table once every partition is written.
    finished: Built,
    /// The places in the list of the due partitions that have never been written.
    new: HashSet<usize>,
    /// How many partitions this run has settled, in any attempt, and how many it is to settle.
    done: usize,
    total: usize,
    /// This is set when the current partition fails because another has the same `partition_by` value.
    clash: Option<Clash>,
    /// The number of the commit that the present partitions' entries were made for.
    committed_as: Option<i64>,
    group: Group,
}

/// Lists a model's partitions, and compares them with the ledger to find those that are due. If the model must pause,
/// it gives the reason instead.
pub(crate) fn open<'a>(
    target: &mut Target<'a>,
    partitions: &Partitions,
    destination: &Destination,
    mut start: Start,
) -> Result<Result<Work<'a>, String>> {
    let (task, mut script) = (target.task, start.script(target)?);
    let (conns, mut finished) = (&mut target.staging.conns, start.built.clone());
    // The next state matters only to a command that goes on to read rows.
    if matches!(target.access, Access::Stage | Access::Write) {
        task.take_outside_state(conns, &mut finished, script.context())?;
    }
    script.start(conns)?;
    let mut list = listing::list(task.model, partitions, conns, script.context())?;

    let mut wanted = None;
    let opened = if let Goal::Compare { only_written } = start.goal {
        // The rows are compared with their marks, which are the keys that the ledger has.
        let entries =
            target.entries(target.head().built.as_ref().and_then(|it| it.generation.clone()))?;
        Identity::new(task.project, task.model, &list).recognise(&mut list, &entries);
        wanted = Some(entries).filter(|_| only_written);
        script.typed_like = Some(target.address.table.clone());
        Opened::fresh(task, target.staging.new_stage(false)?, &list)
    } else {
        match destination.open(target, &mut start, &mut list)? {
            Ok(opened) => opened,
            Err(reason) => return Ok(Err(reason)),
        }
    };
    let first_head = opened.head(target, start.built);
    let Opened { table, generation, entries, .. } = opened;
    script.table = table;

    let mut due = due(task, &list, &entries)?;
    due.retain(|(_, it)| wanted.as_ref().is_none_or(|entries| entries.is_written(&it.key)));
    let mut counts = DuePartitions { listed: list.partitions.len(), ..DuePartitions::default() };
    for (_, partition) in &due {
        match entries.latest.get(&partition.key) {
            None => counts.new += 1,
            Some(entry) if entry.error.is_some() => counts.failed += 1,
            Some(_) => counts.changed += 1,
        }
    }
    script.due = due.iter().map(|(at, it)| (*at, Some(it.values.clone()))).collect();
    let new =
        due.iter().filter(|(_, it)| !entries.is_written(&it.key)).map(|(at, _)| *at).collect();
    let done = entries.latest.values().filter(|entry| entry.run_id == task.invocation.id).count();
    let has_rows = !entries.wrote_no_rows() || list.partitions.iter().any(|it| it.is_in_table);
    let first_listed = list.partitions.first().map(|partition| partition.values.clone());
    // A hook that ran once may have set up this connection's session, which no other has.
    let concurrency = if script.pre.once.is_empty() { partitions.concurrency } else { 1 };
    let is_run = target.access == Access::Write && !matches!(start.goal, Goal::Compare { .. });
    let is_aside = start.kind == RunKind::Full;
    let group =
        Group::new(is_run && concurrency == 1 && group::is_allowed(target, &script, is_aside)?);
    let source = PartitionSource {
        task,
        list,
        generation,
        entries,
        is_aside,
        existing: start.existing.kind(),
        first_head,
        finished,
        new,
        done,
        total: done + script.due.len(),
        clash: None,
        committed_as: None,
        group,
    };
    let work = Work::new(script, source);
    Ok(Ok(Work { concurrency, has_rows, partitions: Some(counts), first_listed, ..work }))
}

/// The partitions to run, with their places in the list. Those that an earlier attempt of this run
/// settled are left out.
fn due<'l>(
    task: &Task<'_>,
    list: &'l PartitionList,
    entries: &PartitionEntries,
) -> Result<Vec<(usize, &'l Partition)>> {
    let options = task.options;
    let chosen = choice::chosen(task, list)?;
    let is_due = |(_, partition): &(usize, &Partition)| match entries.latest.get(&partition.key) {
        Some(entry) if entry.run_id == task.invocation.id => false,
        // With no key or marker, nothing could take a partition's earlier rows out again.
        Some(entry) if entry.counts.is_some() && task.model.incremental().is_none() => false,
        entry if options.picks_partitions() => {
            chosen.contains(partition.key.as_str())
                || (options.errored_partitions && entry.is_some_and(|entry| entry.error.is_some()))
        }
        entry => list.is_due(partition, entry),
    };
    Ok(list.partitions.iter().enumerate().filter(is_due).collect())
}

/// A model's entries in the ledger, and its list as its next run would make it. Unlike a run, this
/// refuses nothing, since it is how a user finds out what is wrong.
pub(crate) fn list_as_next_run(
    project: &Project,
    index: usize,
    partitions: &Partitions,
) -> Result<(PartitionEntries, Result<PartitionList>)> {
    let (model, mut options) = (&project.files.models[index], RunOptions::default());
    options.selection.models.push(model.name.clone());
    let invocation = Invocation::new(project, &options, HookScope::Session);
    let task = Task::new(&invocation, model, project.graph.parents(index), project.monitor());
    let hidden = |error| project.secrets.hide_in(task.monitor.explain(error));
    let read = Target::once(&task, Access::Read, |target| {
        let Head { rebuild, built, .. } = target.head().clone();
        let generation = rebuild.map(|it| it.generation).or(built.and_then(|it| it.generation));
        let mut entries = target.entries(generation.clone())?;
        generation.inspect(|generation| entries.note_lost(generation));
        let start =
            Start::decide(target, Goal::Next).or_else(|_| Start::decide(target, Goal::First));
        let script = start?.script(target)?;
        let mut list =
            listing::list(model, partitions, &mut target.staging.conns, script.context());
        if let Ok(list) = &mut list {
            Identity::new(project, model, list).recognise(list, &entries);
        }
        Ok((entries, list.map_err(hidden)))
    });
    read.map_err(hidden)
}

impl Source for PartitionSource<'_> {
    fn has_read(&self, unit: Unit<'_>) -> bool {
        self.group.members.last().is_some_and(|last| unit.index <= last.index)
    }

    fn query(&mut self, _: &mut Target<'_>, unit: Unit<'_>) -> Result<Option<Query>> {
        self.group.members.clear();
        if self.group.has_read_ahead(unit) { Ok(None) } else { unit.query() }
    }

    fn stage(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        query: Option<Query>,
    ) -> Result<Staged> {
        self.read_group(target, unit, query)
    }

    fn check(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        staged: Staged,
    ) -> Result<Option<Write>> {
        self.check_partition(target, unit, staged)
    }

    fn built(&self) -> &Built {
        &self.finished
    }

    fn begin(&mut self, target: &mut Target<'_>) -> Result<()> {
        rejects::publish(target)?;
        target.commit_and_abandon(self.first_head.clone())
    }

    fn commit(&mut self, target: &mut Target<'_>, unit: Unit<'_>, write: Write) -> Result<()> {
        self.commit_partitions(target, unit, write)
    }

    fn fail(&mut self, target: &mut Target<'_>, unit: Unit<'_>, error: Error) -> Result<bool> {
        self.record_failure(target, unit, error)
    }

    /// Sums up this run's entries, whichever attempt wrote them.
    fn report(&self, report: &mut ModelReport) {
        self.warn_of_overtaking();
        let mut counts =
            PartitionCounts { listed: self.list.partitions.len(), ..PartitionCounts::default() };
        let mut rows = RowCounts::default();
        for entry in self.entries.latest.values().filter(|it| it.run_id == self.task.invocation.id)
        {
            if entry.error.is_some() {
                counts.failed += 1;
            } else {
                counts.succeeded += 1;
                rows += entry.counts.unwrap_or_default();
            }
        }
        (report.partitions, report.rows) = (Some(counts), rows);
    }

    fn finish(&mut self, target: &mut Target<'_>, script: &Script<'_>) -> Result<bool> {
        let is_due = |it: &&Partition| self.list.is_due(it, self.entries.latest.get(&it.key));
        let (left, listed) =
            (self.list.partitions.iter().filter(is_due).count(), self.list.partitions.len());
        let outcome = match target.progress.unit_error.clone() {
            Some(error) => {
                let failed = target.progress.report.partitions.map_or(0, |counts| counts.failed);
                Err(error.context(format_args!("{failed} of {listed} partitions failed")).settled())
            }
            None if left == 0 => self.conclude(target, script),
            None => {
                if self.is_aside {
                    self.task.warn(format!("the full refresh still waits for {left} partitions"));
                }
                Ok(())
            }
        };
        if self.generation.building || !self.entries.superseded.is_empty() {
            // If this fails, a later run deletes them.
            let _ = target.compact_entries(&self.entries.superseded);
        }
        outcome.and_then(|()| rejects::publish(target)).map(|()| left == 0)
    }
}
