//! `alluvia build`, `seed` and `snapshot`: runs that take more than the models, or others.

use alluvia_core::RunOptions;
use clap::Args;

use super::run::{Running, Watching, show};
use crate::args::{Selecting, SelectingResources};
use crate::context::Context;
use crate::failure::Ended;

#[derive(Args)]
pub(crate) struct Build {
    #[command(flatten)]
    selecting: SelectingResources,
    /// Build the tables anew and swap them in; snapshots keep their history
    #[arg(short, long)]
    pub full_refresh: bool,
    /// In a dbt project, keep each test's rows in a table
    #[arg(long)]
    pub store_failures: bool,
    #[command(flatten)]
    running: Running,
}

impl Build {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let mut options = RunOptions::default();
        (options.selection, options.full_refresh) = (self.selecting.selection(), self.full_refresh);
        let (project, options) = self.running.open(options, context)?;
        show(context, |observer| project.build(&options, observer))
    }
}

#[derive(Args)]
pub(crate) struct OfOneType {
    #[command(flatten)]
    selecting: Selecting,
    /// Build the tables anew and swap them in; snapshots keep their history
    #[arg(short, long)]
    pub full_refresh: bool,
    #[command(flatten)]
    running: Running,
}

impl OfOneType {
    pub(super) fn execute(self, resource_type: &str, context: &Context) -> Ended {
        let mut options = RunOptions::default();
        (options.selection, options.full_refresh) = (self.selecting.selection(), self.full_refresh);
        options.selection.resource_types = vec![resource_type.to_owned()];
        self.running.execute(options, &Watching::default(), context)
    }
}
