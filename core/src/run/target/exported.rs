//! Finding the partitions of an export that a commit changes, so that only those are read again.

use alluvia_abi::{Column, Step};

use super::Target;
use crate::Result;
use crate::host::Connection;
use crate::plan::partitioning::{Partition, Partitioning};
use crate::plan::record::Recorder;

pub(super) struct ChangedPartitions {
    partitioning: Partitioning,
    recorder: Recorder,
    /// There are none once they are too many to list, or cannot be told.
    pub found: Option<Vec<Partition>>,
}

impl Target<'_> {
    /// Begins to look for them, if the head has all those that changed since the last export.
    pub(super) fn changed_partitions(&self, columns: &[Column]) -> Option<ChangedPartitions> {
        let (model, version) = (self.task.model, self.version());
        let partitioning = Partitioning::new(model, model.export.as_ref()?, columns).ok()?;
        version.exported?.changed_until(version.number, &partitioning.digest())?;
        let recorder = self.recorder(partitioning.columns_among(columns));
        let found = (!partitioning.is_whole()).then(Vec::new);
        Some(ChangedPartitions { partitioning, recorder, found })
    }
}

impl ChangedPartitions {
    /// Adds the partitions that a step's rows leave or enter. It must come just before the step.
    pub(super) fn note(&mut self, output: &mut Connection, step: &Step) -> Result<()> {
        let Some((mut found, rows)) = self.found.take().zip(self.recorder.values_of(step)) else {
            return Ok(());
        };
        let result = output
            .fetch(self.partitioning.question(rows))
            .map_err(|error| error.context("finding the partitions of its export"))?;
        self.found = self.partitioning.answer(result.values).map(|more| {
            found.extend(more);
            found
        });
        Ok(())
    }
}
