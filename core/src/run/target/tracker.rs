//! Making a commit's changes together with their record, and working out the version that they lead to.

use alluvia_abi::{Line, Step};

use super::exported::ChangedPartitions;
use crate::host::Connection;
use crate::plan::calendar::Span;
use crate::plan::record::Recorder;
use crate::plan::version::{Gap, Rewrite, Version};
use crate::plan::{self, Change, Tally};
use crate::{Result, RowCounts};

/// Follows one commit, and gives the version that it leads to.
pub(super) struct Tracker {
    /// There is none if the commit does not write the model's own table.
    pub before: Option<Version>,
    pub recorder: Result<Recorder, Gap>,
    pub recorded: u64,
    /// Whether the table changes even if no row is counted.
    pub is_certain: bool,
    pub rewrite: Option<Rewrite>,
    /// The instants whose rows change.
    pub spans: Vec<Span>,
    pub partitions: Option<ChangedPartitions>,
}

impl Tracker {
    pub(super) fn new(before: Option<Version>, gap: Gap) -> Self {
        Self {
            before,
            recorder: Err(gap),
            recorded: 0,
            is_certain: false,
            rewrite: None,
            spans: Vec::new(),
            partitions: None,
        }
    }

    /// Makes the changes that a batch of `read` rows calls for, each after its record, and counts what they did.
    pub(super) fn apply(
        &mut self,
        output: &mut Connection,
        read: u64,
        changes: Vec<Change>,
    ) -> Result<RowCounts> {
        // A change may depend on the one before it, so its partitions can be asked for only once that is made.
        let is_asking = self.partitions.as_ref().is_some_and(|it| it.found.is_some());
        let mut done = Vec::new();
        for together in changes.chunks(if is_asking { 1 } else { usize::MAX }) {
            self.note_partitions(output, together)?;
            let (tallies, steps): (Vec<_>, _) = self.with_records(together.to_vec()).unzip();
            for (tally, affected) in tallies.into_iter().zip(output.execute_together(steps)?) {
                match tally {
                    Some(tally) => done.push((tally, affected)),
                    None => self.recorded += affected.rows.unwrap_or(1),
                }
            }
        }
        Ok(plan::count_rows(read, &done))
    }

    fn note_partitions(&mut self, output: &mut Connection, changes: &[Change]) -> Result<()> {
        let Some(partitions) = &mut self.partitions else { return Ok(()) };
        changes.iter().try_for_each(|change| partitions.note(output, &change.step))
    }

    /// As [`apply`](Self::apply), for changes whose counts are known. They are sent with the commit.
    pub(super) fn defer(
        &mut self,
        output: &mut Connection,
        counts: RowCounts,
        changes: Vec<Change>,
    ) -> Result<()> {
        self.note_partitions(output, &changes)?;
        output.defer(self.with_records(changes).map(|(_, step)| Line::Execute(step)));
        if self.is_recording() {
            self.recorded += counts.inserted + 2 * counts.updated + counts.deleted;
        }
        Ok(())
    }

    /// Each change's step after the one that records it, which has no tally.
    fn with_records(&self, changes: Vec<Change>) -> impl Iterator<Item = (Option<Tally>, Step)> {
        changes.into_iter().flat_map(|Change { step, tally }| {
            let record = self.recorder.as_ref().ok().and_then(|recorder| recorder.before(&step));
            record.map(|record| (None, record)).into_iter().chain([(Some(tally), step)])
        })
    }

    pub(super) fn is_recording(&self) -> bool {
        self.recorder.is_ok()
    }

    /// Records changes that are about to be made, and that do not depend on one another.
    pub(super) fn record(&mut self, output: &mut Connection, changes: &[Change]) -> Result<()> {
        self.note_partitions(output, changes)?;
        let steps = self
            .recorder
            .iter()
            .flat_map(|recorder| changes.iter().filter_map(|change| recorder.before(&change.step)));
        self.insert(output, Vec::from_iter(steps))
    }

    pub(super) fn insert(
        &mut self,
        output: &mut Connection,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<()> {
        for step in steps {
            self.recorded += output
                .execute(step)
                .map_err(|error| error.context("recording the changes for its followers"))?
                .rows
                .unwrap_or(1);
        }
        Ok(())
    }

    /// The version of the table once the commit has changed so many rows.
    pub(super) fn version(&self, counts: RowCounts) -> Option<Version> {
        let mut version = self.before.clone()?;
        match &self.recorder {
            Ok(_) if self.recorded > 0 => version.advance(),
            Err(gap) if self.is_certain || counts.has_changes() => version.skip(*gap),
            _ => return Some(version),
        }
        version.record.iter_mut().for_each(|record| record.rows += self.recorded);
        version.deleted = (counts.deleted > 0).then_some(version.number).or(version.deleted);
        version.rewritten = self.rewrite.map(|how| (version.number, how)).or(version.rewritten);
        self.spans.iter().for_each(|span| version.touch(span.clone()));
        let found = self.partitions.as_ref().and_then(|partitions| partitions.found.as_ref());
        if let Some((exported, found)) = version.exported.as_mut().zip(found) {
            exported.advance(version.number, found);
        }
        Some(version)
    }
}
