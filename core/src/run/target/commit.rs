//! Committing rows together with their checkpoint, so that both are stored or neither is.

use alluvia_abi::{Affected, Line, Request, Step, TableName, Transactions};

use super::Target;
use crate::context::Context;
use crate::host::Connection;
use crate::ledger::{Entry, Head, Journal, Lease};
use crate::plan::Change;
use crate::plan::batch::Batch;
use crate::plan::calendar::Span;
use crate::project::ModelTest;
use crate::run::contract::BadRow;
use crate::run::{Task, failpoint};
use crate::sync::locked;
use crate::{Cause, Error, ErrorKind, Result, RowCounts};

/// A checked batch, and the statements that would put it into its table.
pub(crate) struct Write {
    pub batch: Batch,
    /// How many rows the query gave.
    pub read: u64,
    pub ddl: Vec<Step>,
    pub changes: Vec<Change>,
    /// Whether the batch's stage is to take the table's place, so that there are no `changes`.
    pub becomes_table: bool,
    /// The rows that were quarantined.
    pub rejects: Vec<BadRow>,
    /// The instants that the rows belong to, where a batch or a user's range says so.
    pub span: Option<Span>,
}

impl Write {
    pub(crate) fn new(batch: Batch, read: u64) -> Self {
        let (ddl, changes, rejects) = Default::default();
        Self { batch, read, ddl, changes, becomes_table: false, rejects, span: None }
    }
}

/// What is committed with a write, so that the next run goes on from there.
pub(crate) struct Checkpoint<'c> {
    /// The next head. If its state is stale, the state is taken from the written table.
    pub head: Head,
    /// Makes the ledger's entries for the write from its counts, just before the commit. With no transactions, a write has
    /// one at most.
    pub entries: &'c mut dyn FnMut(&Target<'_>, RowCounts) -> Result<Vec<Entry>>,
    /// Changes to other tables. With no transactions they are made first, so they must do no harm
    /// if they are made twice.
    pub beside: Vec<Step>,
    /// The `sql` tests that the written table must pass, and what their templates see.
    pub tests: Vec<&'c ModelTest>,
    pub context: Context<'c>,
}

impl Target<'_> {
    /// Makes a write's changes and commits them with `checkpoint`.
    pub(crate) fn commit(
        &mut self,
        write: Write,
        mut checkpoint: Checkpoint<'_>,
    ) -> Result<RowCounts> {
        let mut tracker = self.track(&write)?;
        let Write { batch, read, ddl, changes, .. } = write;
        let (ddl, beside) = (self.replace_by_copy(ddl)?, std::mem::take(&mut checkpoint.beside));
        if self.transactions()? == Transactions::None && !changes.is_empty() {
            self.staging.execute_all(ddl.into_iter().chain(beside))?;
            // One statement cannot hold both. A removal does no harm if the rest is never written, so it needs no intent.
            let (removals, changes): (Vec<_>, _) =
                changes.into_iter().partition(Change::is_removal);
            let removals = self.atomic(removals)?;
            if !removals.is_empty() {
                self.open_version(&mut tracker, &removals)?;
            }
            let removed = self.staging.apply(0, removals)?;
            return self.commit_by_intent(
                batch.target,
                RowCounts { read, ..removed },
                changes,
                tracker,
                checkpoint,
            );
        }
        // With its counts known and nothing to ask of the written table, the whole transaction is one request.
        let asks = !checkpoint.tests.is_empty()
            || checkpoint.head.built.as_ref().is_some_and(|built| built.state_is_stale);
        let expected = batch.expected.filter(|it| changes.len() == 1 && !asks && it.has_changes());
        let mut counts = RowCounts::default();
        self.last_transaction(ddl, tracker.is_recording(), |target| {
            target.staging.execute_all(beside)?;
            counts = match expected {
                Some(expected) => {
                    tracker.defer(target.output()?, expected, changes)?;
                    RowCounts { read, ..expected }
                }
                None => tracker.apply(target.output()?, read, changes)?,
            };
            checkpoint.head.version = tracker.version(counts);
            target.note_rows(&batch.target, &mut checkpoint.head, counts);
            target.run_tests(&checkpoint.tests, checkpoint.context)?;
            target.refresh_state(&mut checkpoint)?;
            Ok((checkpoint.head, (checkpoint.entries)(target, counts)?))
        })?;
        Ok(counts)
    }

    /// Makes a write whose table is only a stage, so that nothing is committed with it.
    pub(crate) fn write_to_stage(&mut self, write: Write) -> Result<RowCounts> {
        self.staging.execute_all(write.ddl)?;
        let changes = self.atomic(write.changes)?;
        self.staging.apply(write.read, changes)
    }

    /// Commits a new head and nothing else, unless it is the old one.
    pub(crate) fn commit_head(&mut self, mut head: Head) -> Result<()> {
        head.version = head.version.or_else(|| self.head().version.clone());
        if head == *self.head() {
            return Ok(());
        }
        self.transaction(Vec::new(), |_| Ok((head, Vec::new())))
    }

    /// Runs `ddl` and then `write`, and commits them with the head and the entries that `write`
    /// gives. What a transaction cannot hold takes effect at once: `ddl` on some warehouses, and
    /// on those with no transactions `write` too.
    pub(crate) fn transaction(
        &mut self,
        ddl: Vec<Step>,
        write: impl FnOnce(&mut Self) -> Result<(Head, Vec<Entry>)>,
    ) -> Result<()> {
        self.transact(ddl, false, write)
    }

    /// As [`transaction`](Self::transaction), for the one that ends a write or a replacement.
    pub(super) fn last_transaction(
        &mut self,
        ddl: Vec<Step>,
        is_recorded: bool,
        write: impl FnOnce(&mut Self) -> Result<(Head, Vec<Entry>)>,
    ) -> Result<()> {
        let Task { model, relays_touches, .. } = self.task;
        // A change record that ends is dropped after the commit, which only the lease's holder may do.
        let is_end = self.ends_with_history
            && !relays_touches
            && model.post_hooks.is_empty()
            && model.export.is_none()
            && (is_recorded || !self.has_record());
        let releases = is_end && self.output()?.is_remote();
        self.transact(ddl, releases, write)
    }

    fn transact(
        &mut self,
        mut ddl: Vec<Step>,
        releases: bool,
        write: impl FnOnce(&mut Self) -> Result<(Head, Vec<Entry>)>,
    ) -> Result<()> {
        self.hold()?;
        failpoint::pass("before_write")?;
        let (transactions, had_record) = (self.transactions()?, self.has_record());
        if transactions != Transactions::Full {
            self.staging.execute_all(ddl.drain(..))?;
        }
        let write = |target: &mut Self| {
            target.staging.execute_all(ddl)?;
            let (mut head, entries) = write(target)?;
            head.version =
                head.version.or_else(|| head.built.is_some().then(|| target.record.version()));
            failpoint::pass("after_write")?;
            Ok(Journal::after(target.sequence(), head, entries))
        };
        // A renewal of the lease from another connection would conflict with the commit's own.
        let turn = self.lock.turn();
        let _turn = turn.as_deref().map(locked);
        if transactions == Transactions::None {
            let journal = write(self)?;
            self.commit_by_journal(journal, releases)?;
        } else {
            let committed = if self.output()?.is_remote() {
                self.commit_by_script(releases, write).map_err(fenced)
            } else {
                self.output()?.request::<()>(&Request::Begin)?;
                self.commit_by_transaction(write)
            };
            if let Err(error) = committed {
                // If the rollback fails the connection is dead, and so is its transaction.
                let _ = self.output()?.shielded(|output| output.request::<()>(&Request::Rollback));
                return Err(error);
            }
        }
        if releases {
            self.lock.note_released();
        }
        failpoint::pass("after_commit")?;
        if had_record && !self.has_record() {
            // A record that stays is never read again, and is replaced when the next one begins.
            let _ = self.staging.execute_all([Step::DropTable(self.address.change_record())]);
        }
        Ok(())
    }

    fn commit_by_transaction(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<Journal>,
    ) -> Result<()> {
        if let Some(renewal) = self.lock.lease().map(|lease| lease.renew()) {
            self.output()?.request::<Affected>(&renewal).map_err(fenced)?;
        }
        let journal = write(self)?;
        self.write_ledger(&journal)?;
        self.send_commit(|output| output.request::<()>(&Request::Commit))?;
        self.record = journal.into();
        Ok(())
    }

    /// Sends the transaction's start with the first request of `write`, and its end in one more. If `write` only defers its
    /// steps, the two are one.
    fn commit_by_script(
        &mut self,
        releases: bool,
        write: impl FnOnce(&mut Self) -> Result<Journal>,
    ) -> Result<()> {
        let fence = self.lease()?.fence(None, releases)?;
        self.output()?.defer([Line::Begin].into_iter().chain(fence));
        let journal = write(self)?;
        let lines = self.address.write_journal(&journal)?.into_iter().chain([Line::Commit]);
        if self.output()?.has_deferred_rows() {
            // Writing rows may take long, so this can be cancelled. Whether it committed is then unknown.
            failpoint::pass("before_commit")?;
            self.task.monitor.check()?;
            self.output()?.script(lines).inspect_err(|error| {
                self.progress.commit_in_doubt |=
                    error.is(Cause::OutcomeUnknown) || error.kind() == ErrorKind::Interrupted;
            })?;
        } else {
            self.send_commit(|output| output.script(lines))?;
        }
        self.record = journal.into();
        Ok(())
    }

    pub(super) fn lease(&self) -> Result<&Lease> {
        self.lock
            .lease()
            .ok_or_else(|| Error::adapter("a warehouse without transactions must use leases"))
    }

    pub(super) fn transactions(&mut self) -> Result<Transactions> {
        Ok(self.output()?.capabilities.transactions)
    }

    /// Writes the entries before the head, so that a stored head never lacks its entries.
    pub(super) fn write_ledger(&mut self, journal: &Journal) -> Result<()> {
        let (ledger, locks) = (&self.address.ledger, self.staging.output()?.capabilities.locks);
        let head = self.address.write_head(locks, self.record.sequence, journal)?;
        self.staging.execute_all(ledger.write_entries(&journal.entries))?;
        self.output()?.request::<Affected>(&head).map(drop).map_err(fenced)
    }

    /// Sends the request that commits, which is never cancelled halfway.
    pub(super) fn send_commit<T>(
        &mut self,
        send: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<()> {
        failpoint::pass("before_commit")?;
        self.task.monitor.check()?;
        let outcome = self.output()?.shielded(send);
        self.progress.commit_in_doubt |=
            outcome.as_ref().is_err_and(|error| error.is(Cause::OutcomeUnknown));
        outcome.map(drop)
    }

    /// Updates a head's count of the model's rows, if `table` is the model's own.
    pub(super) fn note_rows(&self, table: &TableName, head: &mut Head, counts: RowCounts) {
        if let Some(built) = head.built.as_mut().filter(|_| *table == self.address.table) {
            let deleted = if self.task.model.marks_deletes() { 0 } else { counts.deleted };
            built.rows = built.rows.map(|rows| (rows + counts.inserted).saturating_sub(deleted));
        }
    }

    pub(crate) fn run_tests(&mut self, tests: &[&ModelTest], context: Context<'_>) -> Result<()> {
        self.task.run_sql_tests(self.staging.output()?, tests, context)
    }

    pub(super) fn refresh_state(&mut self, checkpoint: &mut Checkpoint<'_>) -> Result<()> {
        match checkpoint.head.built.as_mut().filter(|built| built.state_is_stale) {
            Some(built) => {
                self.task.update_state(&mut self.staging.conns, built, checkpoint.context)
            }
            None => Ok(()),
        }
    }
}

/// Explains the conflict that a commit meets when its run has lost the lock.
pub(super) fn fenced(error: Error) -> Error {
    match error.cause() {
        Some(Cause::Conflict) => error.context("another run was in the way of this commit"),
        _ => error,
    }
}

/// Whether the warehouse refused a statement, which therefore certainly had no effect.
pub(super) fn was_refused(error: &Error) -> bool {
    matches!(error.cause(), Some(Cause::Sql | Cause::Config | Cause::Auth | Cause::Unsupported))
}
