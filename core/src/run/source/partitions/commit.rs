//! A partitioned model's commits: one for each partition's rows or failure, and one at the end.

use alluvia_abi::Value;

use super::{PartitionSource, rejects};
use crate::ledger::{Built, Generation, Head, Ledger, PartitionEntry};
use crate::plan::sql::count_rows;
use crate::run::source::restores;
use crate::run::{Checkpoint, Script, Target, Unit, Write, failpoint};
use crate::sync::locked;
use crate::{Error, Event, Result, RowCounts, clock};

impl PartitionSource<'_> {
    pub(super) fn commit_partition(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        mut write: Write,
    ) -> Result<()> {
        let (partition, mut head) = (&self.list.partitions[unit.index], target.head().clone());
        if let Some(built) = head.built.as_mut().filter(|_| !self.is_aside) {
            built.unpadded = self.finished.unpadded;
            restores::note_witness(target, &write, built)?;
        }
        let (rejected, bad_rows) = (write.rejects.len() as u64, std::mem::take(&mut write.rejects));
        let rejects =
            rejects::replace(target, (&self.generation.id, self.is_aside), partition, bad_rows)?;
        write.ddl.extend(rejects.ddl);

        let mut stored = self.new_entry(unit, 0);
        let entry = &mut |target: &Target<'_>, counts| {
            stored.sequence = target.sequence() + 1;
            self.committed_as = Some(stored.sequence);
            stored.finished_at = Value::TimestampTz(clock::now());
            stored.counts = Some(RowCounts { rejected, ..counts });
            stored.row(&target.address, &self.generation.id, &partition.key).map(Some)
        };
        let tests = if self.is_aside { Vec::new() } else { self.task.sql_tests() };
        let context = unit.context();
        target
            .commit(write, Checkpoint { head, entry, beside: rejects.changes, tests, context })?;
        self.settled(unit, stored, None);
        Ok(())
    }

    pub(super) fn record_failure(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        error: Error,
    ) -> Result<()> {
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
        let (error, mut entry) =
            (task.finished(error), self.new_entry(unit, target.sequence() + 1));
        (entry.error, entry.clash) = (Some(Ledger::error_text(&error)), self.clash.take());
        let (row, named) =
            (entry.row(&target.address, &self.generation.id, key)?, unit.blame(error.clone()));
        target
            .transaction(Vec::new(), |it| Ok((it.head().clone(), vec![row])))
            .map_err(|_| named.clone())?;
        target.progress.unit_error.get_or_insert(named);
        self.settled(unit, entry, Some(error));
        Ok(())
    }

    /// A partition's entry for the commit with this number. It keeps the counts of its last write.
    fn new_entry(&self, unit: Unit<'_>, sequence: i64) -> PartitionEntry {
        let partition = &self.list.partitions[unit.index];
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

    fn settled(&mut self, unit: Unit<'_>, entry: PartitionEntry, error: Option<Error>) {
        let partition = &self.list.partitions[unit.index];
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
