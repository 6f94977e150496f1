//! A model's target: its table and its head in the ledger, held under its lock. Only this module
//! changes either, and it changes both together or not at all.
//!
//! | What the warehouse's transactions hold | Rows | A replacement of the table |
//! |---|---|---|
//! | rows and DDL | [`commit`] | [`commit`] |
//! | rows only | [`commit`], after any DDL | [`replace`], by an intent |
//! | nothing | [`without_transactions`] | [`replace`], by an intent |

mod commit;
mod entries;
mod exported;
mod lock;
mod progress;
mod record;
mod removal;
mod rename;
mod renewal;
mod replace;
mod touches;
mod tracker;
mod without_transactions;

use std::sync::atomic::Ordering;

use alluvia_abi::{Identifier, Request, Step, TableName};

pub(super) use self::commit::{Checkpoint, Write};
use self::lock::Lock;
pub(super) use self::progress::Progress;
pub(super) use self::replace::Successor;
use super::survey::Seen;
use super::{Staging, Task, failpoint};
use crate::connect::PooledConnection;
use crate::host::Standing;
use crate::ledger::{Address, Built, Generation, Head, PartitionEntries, Record};
use crate::plan::version::Version;
use crate::{Phase, Result};

pub(crate) struct Target<'a> {
    pub task: &'a Task<'a>,
    pub access: Access,
    pub address: Address,
    pub staging: Staging<'a>,
    pub progress: &'a mut Progress,
    lock: Lock,
    /// The head as it was last read or committed.
    record: Record,
    /// Whether the table was found to lack rows that the ledger says it has.
    pub was_restored: bool,
    /// Whether the warehouse is given the declared lengths of texts.
    keeps_lengths: bool,
    /// What the run's survey found of the table.
    pub seen: Seen,
    /// Whether nothing is written after the commit that holds the run's history, so that it may release the lease.
    pub ends_with_history: bool,
}

/// What a command may do with a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// The command assumes that the table does not exist, and does not connect to its warehouse.
    Offline,
    Read,
    /// It makes stages, under the lock, so that no run drops them or changes the table meanwhile.
    Stage,
    Write,
}

impl<'a> Target<'a> {
    /// Takes the target's lock, reads its head, does `work`, and cleans up.
    pub(super) fn with<T>(
        task: &'a Task<'a>,
        access: Access,
        progress: &'a mut Progress,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (_span, address) = (task.span.enter(), task.project.address(task.model)?);
        if matches!(access, Access::Stage | Access::Write) {
            task.project.connector(&task.model.output)?.check_target()?;
        }
        let (staging, record) = (Staging::new(task, &address), Record::default());
        let mut target = Self {
            task,
            access,
            address,
            staging,
            progress,
            lock: Lock::Unheld,
            record,
            was_restored: false,
            keeps_lengths: false,
            seen: Seen::default(),
            ends_with_history: false,
        };
        if access == Access::Offline {
            return work(&mut target).inspect(|_| target.staging.conns.give_back());
        }
        let output = target.staging.output()?;
        target.keeps_lengths = output.capabilities.longest_varchar.is_some();
        if access == Access::Write {
            task.invocation.ensure_ledger(task.model, &target.address, output)?;
        }
        let has_ledger = access == Access::Write || target.address.ledger.exists(output)?;
        let mut read = Ok(());
        if has_ledger && !(access == Access::Write && target.open_as_surveyed()?) {
            let mut waited = false;
            if access != Access::Read {
                (target.lock, waited) =
                    Lock::take(task, &target.address, target.staging.output()?)?;
            }
            read = target.read_head(waited);
        }
        let outcome = read.and_then(|()| work(&mut target));
        task.late_lease.forget();
        target.progress.was_overtaken = outcome.is_err() && target.was_overtaken();
        if access == Access::Write {
            task.invocation.note_head(task.model, outcome.is_ok().then(|| target.record.clone()));
        }
        task.phases.during(Phase::Finish, || target.close(outcome.is_ok()));
        outcome
    }

    /// As [`with`](Self::with), for a command that makes only one attempt.
    pub(super) fn once<T>(
        task: &Task<'_>,
        access: Access,
        work: impl FnOnce(&mut Target<'_>) -> Result<T>,
    ) -> Result<T> {
        Target::with(task, access, &mut Progress::new(task.model), work)
    }

    pub(super) fn head(&self) -> &Head {
        &self.record.head
    }

    pub(super) fn version(&self) -> Version {
        self.record.version()
    }

    /// Whether the head says just this of the table.
    pub(super) fn holds(&self, built: &Built) -> bool {
        *self.head() == Head { version: self.head().version.clone(), ..built.clone().into() }
    }

    /// The number of the head's commit.
    pub(super) fn sequence(&self) -> i64 {
        self.record.sequence
    }

    pub(super) fn output(&mut self) -> Result<&mut PooledConnection> {
        self.staging.output()
    }

    /// The ledger's entries for the partitions of a generation, if there is one.
    pub(super) fn entries(&mut self, generation: Option<Generation>) -> Result<PartitionEntries> {
        let Some(generation) = generation else { return Ok(PartitionEntries::default()) };
        let entries = self.address.partitions(self.staging.output()?, &generation)?;
        if entries.latest.values().any(|entry| entry.sequence > self.sequence()) {
            // Another run has committed since the survey, and the models downstream must learn of that.
            self.hold()?;
        }
        Ok(entries)
    }

    /// Deletes the partitions' entries that no longer count.
    pub(super) fn compact_entries(&mut self, superseded: &[i64]) -> Result<()> {
        self.address.compact_partitions(self.staging.output()?, &self.record, superseded)
    }

    pub(super) fn ensure_schema(&mut self) -> Result<()> {
        let Some(schema) = &self.address.table.schema else { return Ok(()) };
        self.task.invocation.ensure_schema(&self.task.model.output, schema, self.staging.output()?)
    }

    /// The command that rebuilds the table as it now stands, for hints.
    pub(super) fn full_refresh_command(&self) -> String {
        let commands = self.task.commands();
        match self.head().built {
            _ if self.task.model.is_snapshot() => commands.run(&["--reset-history"]),
            Some(_) => commands.refresh(&["--full"]),
            None => commands.adopting().run(&["--full-refresh"]),
        }
    }

    /// Goes by the head that the run's survey found, and leaves the lease until there is something to write. It does not if
    /// there may be something to recover.
    fn open_as_surveyed(&mut self) -> Result<bool> {
        let Some(sighting) = self.task.invocation.take_sighting(self.task.model) else {
            return Ok(false);
        };
        if !self.stages(false)?.is_empty() {
            return Ok(false);
        }
        (self.record, self.seen) = (sighting.record, sighting.seen);
        failpoint::pass("after_lock")?;
        let output = self.staging.output()?;
        self.lock = Lock::take_to_write(self.task, &self.address, self.record.sequence, output)?;
        Ok(true)
    }

    /// Makes sure of the lock, and that the head is the newest. A write to the output does this by itself.
    pub(super) fn hold(&mut self) -> Result<()> {
        self.output()?.pass_guard()
    }

    /// Whether the lease has yet to be taken.
    pub(super) fn has_only_read(&self) -> bool {
        self.lock.standing() == Some(Standing::Unsent)
    }

    /// Whether a failure may be owed to another run that came between the survey and the lease, or to a template that needs the
    /// lease first. Nothing has been written then.
    fn was_overtaken(&mut self) -> bool {
        let later = self.address.later_head(self.sequence());
        match self.lock.standing().filter(|_| self.task.monitor.check().is_ok()) {
            Some(Standing::Failed) => true,
            Some(Standing::Unsent) => {
                self.output().and_then(|output| output.finds(later)) == Ok(true)
            }
            _ => false,
        }
    }

    fn read_head(&mut self, waited: bool) -> Result<()> {
        failpoint::pass("after_lock")?;
        self.record = self.address.read_head(self.staging.output()?)?;
        if self.access == Access::Write { self.recover(waited) } else { Ok(()) }
    }

    /// Finishes or discards whatever an earlier run or attempt left half done. This is the only
    /// recovery, whatever the model's source is: afterwards the head tells the truth about the table.
    fn recover(&mut self, waited: bool) -> Result<()> {
        self.finish_journal()?;
        self.finish_pending()?;
        self.finish_copy()?;
        self.drop_leftovers(waited || self.progress.is_retry || self.head().intent.is_some())?;
        self.finish_intent()?;
        self.close_version()
    }

    /// Drops the stages that earlier runs of this target left, unless the head refers to them.
    fn drop_leftovers(&mut self, list_again: bool) -> Result<()> {
        for name in self.stages(list_again)? {
            if !self.head().stages().any(|stage| stage.name.matches(&name)) {
                let stage = TableName { name, ..self.address.table.clone() };
                self.output()?.execute(Step::DropTable(stage))?;
            }
        }
        Ok(())
    }

    /// The stages that any run has made for this target.
    fn stages(&mut self, list_again: bool) -> Result<Vec<Identifier>> {
        let Some(schema) = &self.address.table.schema else { return Ok(Vec::new()) };
        let Task { invocation, model, .. } = self.task;
        let mut stages = invocation.stages(model, schema, list_again, self.staging.output()?)?;
        stages.retain(|name| self.staging.is_own(name.as_str()));
        Ok(stages)
    }

    /// Drops the stages and releases the lock. The connections are reused only if all went well.
    fn close(self, succeeded: bool) {
        let Self { mut staging, lock, address, record, task, .. } = self;
        let compacts = matches!(lock.standing(), Some(Standing::Passed | Standing::Lifted))
            && record.sequence % 32 == 31;
        let compact = compacts.then(|| address.compact_heads(record.sequence));
        let Ok(output) = staging.output() else { return };
        output.stop_monitoring();
        output.clear_pipeline();
        let mut clean = succeeded || output.request::<()>(&Request::Rollback).is_ok();
        clean &= compact.is_none_or(|step| output.execute(step).is_ok());
        let rows = if succeeded { task.monitor.rows().load(Ordering::Relaxed) } else { u64::MAX };
        clean &= staging.discard(rows, &task.invocation.discards);
        clean &= staging.output().and_then(|output| lock.release(output)).is_ok();
        if succeeded && clean {
            staging.conns.give_back();
        }
    }
}
