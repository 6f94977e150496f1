//! Committing on a warehouse where only a single statement is atomic.
//!
//! A commit is one update of the lease's row, which is then copied to the ledger's tables. A write
//! is one statement between two commits: the first records the intent, and the second the outcome.

use alluvia_abi::{Affected, Line, Request, Step, TableName, Transactions};

use super::commit::{fenced, was_refused};
use super::tracker::Tracker;
use super::{Checkpoint, Target};
use crate::ledger::{Head, Intent, Journal};
use crate::plan::Change;
use crate::plan::single_statement::combine;
use crate::run::failpoint;
use crate::{Result, RowCounts};

impl Target<'_> {
    /// The changes in a form that this warehouse makes all or none of.
    pub(crate) fn atomic(&mut self, changes: Vec<Change>) -> Result<Vec<Change>> {
        Ok(match self.transactions()? {
            Transactions::None => {
                let (removals, others) = changes.into_iter().partition(Change::is_removal);
                let alone = |removal: Change| {
                    let tally = removal.tally;
                    Ok(combine(vec![removal])?.map(|merge| tally.of(merge.step)))
                };
                let removals = Vec::into_iter(removals).map(alone).collect::<Result<Vec<_>>>()?;
                removals.into_iter().chain([combine(others)?]).flatten().collect()
            }
            _ => changes,
        })
    }

    pub(super) fn commit_by_journal(&mut self, journal: Journal, releases: bool) -> Result<()> {
        let lease = self.lease()?.clone();
        let release = releases.then(|| lease.release());
        if self.output()?.is_remote() && !failpoint::is_set("after_journal") {
            let mut lines = Vec::from(lease.fence(Some(&journal), false)?);
            lines.extend(self.address.write_journal(&journal)?);
            lines.extend(release.map(Line::Execute));
            // Its first line commits, so a failure of any other leaves that in doubt.
            let mut was_sent = false;
            let sent = self.send_commit(|output| {
                was_sent = true;
                output.script(lines)
            });
            self.progress.commit_in_doubt |= was_sent && sent.is_err();
            sent.map_err(fenced)?;
        } else {
            let update = lease.commit(&journal)?;
            self.send_commit(|output| output.request::<Affected>(&update)).map_err(fenced)?;
            self.progress.commit_in_doubt = true;
            failpoint::pass("after_journal")?;
            self.write_ledger(&journal)?;
            self.staging.execute_all(release)?;
        }
        (self.record, self.progress.commit_in_doubt) = (journal.into(), false);
        Ok(())
    }

    /// Copies a commit that an earlier run made in the lease's row, but not in the ledger's tables.
    pub(super) fn finish_journal(&mut self) -> Result<()> {
        let (Transactions::None, Some(lease)) = (self.transactions()?, self.lock.lease()) else {
            return Ok(());
        };
        let journal = lease.journal(self.staging.output()?, &self.address)?;
        if let Some(journal) = journal.filter(|journal| journal.sequence > self.sequence()) {
            self.write_ledger(&journal)?;
            self.record = journal.into();
        }
        Ok(())
    }

    /// `before_write` has the rows that were read, and any that have been removed already.
    pub(super) fn commit_by_intent(
        &mut self,
        table: TableName,
        before_write: RowCounts,
        changes: Vec<Change>,
        mut tracker: Tracker,
        mut checkpoint: Checkpoint<'_>,
    ) -> Result<RowCounts> {
        let (change, before) = (self.atomic(changes)?, self.head().clone());
        let read = before_write.read;
        tracker.record(self.output()?, &change)?;
        let mark = self.output()?.request(&Request::Mark(table.clone()))?;
        // If the write's reply is lost, its counts are known only if it was an append.
        let appends = matches!(change[..], [Change { step: Step::Insert { .. }, .. }])
            && before_write.deleted == 0;
        let expected = RowCounts { inserted: if appends { read } else { 0 }, ..before_write };
        let mut head = checkpoint.head.clone();
        if let Some(built) = head.built.as_mut().filter(|_| table == self.address.table) {
            built.rows = built.rows.filter(|_| appends).map(|rows| rows + read);
        }
        head.version =
            tracker.version(if appends { expected } else { RowCounts { deleted: 1, ..expected } });
        let entry = (checkpoint.entries)(self, expected)?.pop();
        let intent = Intent { table: table.clone(), mark, head, entry };
        self.commit_head(Head { intent: Some(Box::new(intent)), ..before.clone() })?;
        failpoint::pass("after_intent")?;

        let mut counts = self.staging.apply(0, change).inspect_err(|error| {
            let withdrawn = was_refused(error) && self.commit_head(before).is_ok();
            self.progress.commit_in_doubt |= !withdrawn;
        })?;
        self.progress.commit_in_doubt = true;
        failpoint::pass("after_apply")?;
        counts += before_write;
        checkpoint.head.version = tracker.version(counts);
        self.note_rows(&table, &mut checkpoint.head, counts);
        // The rows are in place, so the ledger must say so even if the state or a test fails.
        let checked = self
            .refresh_state(&mut checkpoint)
            .and_then(|()| self.run_tests(&checkpoint.tests, checkpoint.context));
        self.last_transaction(Vec::new(), tracker.is_recording(), |target| {
            Ok((checkpoint.head, (checkpoint.entries)(target, counts)?))
        })?;
        checked.map(|()| counts).map_err(|error| {
            error.context("the rows were written, which this warehouse cannot undo").settled()
        })
    }

    /// Commits or discards the intent of an earlier run or attempt. Its stages must be gone by now,
    /// so that a statement which has yet to start finds nothing to write.
    pub(super) fn finish_intent(&mut self) -> Result<()> {
        let mut before = self.head().clone();
        let Some(intent) = before.intent.take() else { return Ok(()) };
        let (Intent { table, mark, head, entry }, output) = (*intent, self.output()?);
        if output.table(&table)?.is_some() && output.request(&Request::Landed { table, mark })? {
            self.transaction(Vec::new(), |_| Ok((head, Vec::from_iter(entry))))
        } else {
            self.commit_head(before)
        }
    }
}
