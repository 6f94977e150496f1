//! A partitioned model's commits: one for each failure, one for the rows of each partition or group of them, and one at the end.

use alluvia_abi::Value;

use super::{PartitionSource, rejects};
use crate::ledger::{Built, Generation, Head, Ledger, PartitionEntry};
use crate::plan::sql::count_rows;
use crate::run::source::restores;
use crate::run::{Checkpoint, Script, Target, Unit, Write, failpoint};
use crate::sync::locked;
use crate::{Error, Event, Result, RowCounts, clock};

impl PartitionSource<'_> {
    pub(super) fn commit_partitions(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        mut write: Write,
    ) -> Result<()> {
        let mut head = target.head().clone();
        if let Some(built) = head.built.as_mut().filter(|_| !self.is_aside) {
            built.unpadded = self.finished.unpadded;
            restores::note_witness(target, &write, built)?;
        }
        let members = &self.group.members;
        let places = match members.is_empty() {
            true => vec![unit.index],
            false => members.iter().map(|member| member.index).collect(),
        };
        let partitions = Vec::from_iter(places.iter().map(|at| &self.list.partitions[*at]));
        let (rejected, bad_rows) = (write.rejects.len() as u64, std::mem::take(&mut write.rejects));
        let rejects =
            rejects::replace(target, (&self.generation.id, self.is_aside), &partitions, bad_rows)?;
        write.ddl.extend(rejects.ddl);

        let mut stored = Vec::from_iter(places.iter().map(|at| self.new_entry(*at, 0)));
        let entries = &mut |target: &Target<'_>, counts| {
            let mut rows = Vec::new();
            for (at, (entry, partition)) in stored.iter_mut().zip(&partitions).enumerate() {
                entry.sequence = target.sequence() + 1 + at as i64;
                entry.finished_at = Value::TimestampTz(clock::now());
                let alone = RowCounts { rejected, ..counts };
                entry.counts = Some(members.get(at).map_or(alone, |member| member.counts));
                self.committed_as = Some(entry.sequence);
                rows.push(entry.row(&target.address, &self.generation.id, &partition.key)?);
            }
            Ok(rows)
        };
        let tests = if self.is_aside { Vec::new() } else { self.task.sql_tests() };
        let context = unit.context();
        target
            .commit(write, Checkpoint { head, entries, beside: rejects.changes, tests, context })?;
        self.group.note_committed(places.len());
        places.into_iter().zip(stored).for_each(|(at, entry)| self.settled(at, entry, None));
        Ok(())
    }

    /// Says whether the partition is to be read again, because it failed together with others.
    pub(super) fn record_failure(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        error: Error,
    ) -> Result<bool> {
        let (task, key) = (self.task, &self.list.partitions[unit.index].key);
        locked(&task.claims).retain(|_, owner| owner != key);
        // The next attempt starts at this partition, so that the listed order holds.
        if target.progress.commit_in_doubt
            || self.committed_as == Some(target.sequence())
            || task.monitor.check().is_err()
            || task.retries(&error, target.progress)
        {
            return Err(unit.blame(error));
        }
        target.staging.conns.keep_only(&task.model.output);
        if self.group.disband() {
            return Ok(true);
        }
        let (error, mut entry) =
            (task.finished(error), self.new_entry(unit.index, target.sequence() + 1));
        (entry.error, entry.clash) = (Some(Ledger::error_text(&error)), self.clash.take());
        let (row, named) =
            (entry.row(&target.address, &self.generation.id, key)?, unit.blame(error.clone()));
        target
            .transaction(Vec::new(), |it| Ok((it.head().clone(), vec![row])))
            .map_err(|_| named.clone())?;
        target.progress.unit_error.get_or_insert(named);
        self.settled(unit.index, entry, Some(error));
        Ok(false)
    }

    /// A partition's entry for the commit with this number. It keeps the counts of its last write.
    fn new_entry(&self, at: usize, sequence: i64) -> PartitionEntry {
        let partition = &self.list.partitions[at];
        PartitionEntry {
            values: partition.values.0.clone(),
            watermark: partition.watermark.clone(),
            version: partition.version.clone(),
            stamp: partition.stamp.clone(),
            run_id: self.task.invocation.id.clone(),
            finished_at: Value::TimestampTz(clock::now()),
            counts: self.entries.latest.get(&partition.key).and_then(|entry| entry.counts),
            error: None,
            clash: None,
            sequence,
            lost: false,
        }
    }

    fn settled(&mut self, at: usize, entry: PartitionEntry, error: Option<Error>) {
        let partition = &self.list.partitions[at];
        let (key, values) = (partition.key.clone(), partition.values.clone());
        self.entries.add(key.clone(), entry);
        (self.done, self.committed_as) = (self.done + 1, None);
        let (model, done, total) = (self.task.model.name.clone(), self.done, self.total);
        self.task.monitor.tell(Event::PartitionFinished { model, key, values, done, total, error });
    }

    /// Once every partition is written, swaps in the table of a full refresh, and stores the state.
    /// A state stored any sooner would make the partitions that a crash left over skip rows.
    pub(super) fn conclude(&self, target: &mut Target<'_>, script: &Script<'_>) -> Result<()> {
        let (task, table, context) = (self.task, &script.table, script.context());
        if target.output()?.table(table)?.is_none() {
            if self.is_aside {
                target.commit_head(Head { rebuild: None, ..target.head().clone() })?;
                let message = "there are no partitions, so the table was not replaced";
                return Err(Error::refused(message).with_hint("check the model's `partitions`"));
            }
            if task.model.glob().is_none() {
                task.warn("there are no partitions yet, so there is no table");
            }
            return Ok(());
        }
        // Every listed partition is written, so any that is still recorded as failed has left the list.
        let failures = self.entries.latest.values().filter(|entry| entry.error.is_some());
        let last_unlisted_failure = failures.map(|entry| entry.sequence).max();
        let generation = Some(Generation {
            building: false,
            lost: None,
            last_unlisted_failure,
            ..self.generation.clone()
        });
        let mut built = Built { generation, ..self.finished.clone() };
        if !self.is_aside {
            if let Some(written) = &target.head().built {
                (built.witness, built.rows) = (written.witness.clone(), written.rows);
            }
            task.update_state(&mut target.staging.conns, &mut built, context)?;
            return target.commit_head(built.into());
        }
        built.rows = task
            .counts_rows()
            .then(|| target.output()?.fetch_count(count_rows(table)))
            .transpose()?;
        failpoint::pass("before_swap")?;
        target.swap_in(self.existing, table, built, context)
    }
}
