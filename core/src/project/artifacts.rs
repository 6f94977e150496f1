//! What a command leaves on disk for other tools, where the project's format has such files.

use super::Files;
use crate::{Result, RunReport, SourceFreshness};

impl Files {
    /// Describes the project. `hide` takes the secrets out of a text.
    pub(crate) fn record_project(&self, hide: &dyn Fn(&str) -> String) -> Result<()> {
        self.dbt.iter().try_for_each(|dbt| dbt.write_manifest(&self.root, hide))
    }

    pub(crate) fn record_run(&self, report: &RunReport) -> Result<()> {
        self.dbt.iter().try_for_each(|dbt| dbt.write_run(&self.root, report))
    }

    /// Keeps the SQL of models, each of which is given with its name.
    pub(crate) fn record_compiled(&self, models: &[(&str, &str)]) -> Result<()> {
        self.dbt.iter().try_for_each(|dbt| dbt.write_compiled(&self.root, models))
    }

    pub(crate) fn record_freshness(&self, sources: &[SourceFreshness]) -> Result<()> {
        self.dbt.iter().try_for_each(|dbt| dbt.write_freshness(&self.root, sources))
    }
}
