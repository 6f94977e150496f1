//! The commands that only look: they take no lock and change no table of a user's.

mod batches;
mod check;
mod connectors;
mod freshness;
mod history;
mod live;
mod mirrors;
mod overview;
mod partitions;
mod preview;
mod status;
mod table_tests;
mod views;

pub use live::{LiveCheck, LiveOptions, LiveOutcome, LiveReport};
pub use views::{
    BatchRange, BatchStanding, BatchStatus, ConnectorCheck, LogUse, MirrorStatus, ModelInfo,
    ModelStatus, PartitionList, PartitionState, PartitionStatus,
};

use crate::connect::{Connections, Monitor, Pool};
use crate::{Project, Result};

/// The connections of one command.
pub(crate) struct Inspection<'a> {
    project: &'a Project,
    pool: Pool<'a>,
    monitor: Monitor,
}

impl<'a> Inspection<'a> {
    /// `connectors` are those that the command is sure to need.
    fn new<'n>(project: &'a Project, connectors: impl IntoIterator<Item = &'n str>) -> Self {
        let inspection =
            Self { project, pool: Pool::new(&project.connectors), monitor: project.monitor() };
        inspection.pool.hold(connectors, &inspection.monitor);
        inspection
    }

    /// A look at the tables of some models.
    pub(crate) fn at(project: &'a Project, models: &[usize]) -> Self {
        Self::new(project, models.iter().map(|index| project.files.models[*index].output.as_str()))
    }

    /// Does one piece of work. Its error holds no secret.
    pub(crate) fn with<T>(
        &self,
        work: impl FnOnce(&mut Connections<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut conns = Connections::new(&self.pool, &self.monitor);
        let outcome = work(&mut conns);
        if outcome.is_ok() {
            conns.give_back();
        }
        outcome.map_err(|error| self.project.secrets.hide_in(self.monitor.explain(error)))
    }
}

impl Project {
    /// Hides secrets in an error that the ledger holds.
    fn hide_in_stored(&self, error: &mut Option<String>) {
        if let Some(error) = error {
            self.know_every_secret();
            *error = self.secrets.hide_in_stored(error);
        }
    }
}
