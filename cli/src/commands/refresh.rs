//! `alluvia refresh` and `alluvia project refresh`: a run of models given by name.

use alluvia_core::RunOptions;
use clap::{Args, Subcommand};

use super::run::Running;
use crate::context::Context;
use crate::failure::Ended;

#[derive(Args)]
pub(crate) struct Refresh {
    /// The model's name; may be repeated
    #[arg(short, long = "model", value_name = "NAME", required = true)]
    models: Vec<String>,
    /// Build the table anew and swap it in; a snapshot keeps its history
    #[arg(long, conflicts_with_all = ["partitions", "errored_partitions"])]
    full: bool,
    /// Run only the partitions with this key or these values, as in `day=2024-01-30,region=eu`, due or not; may be repeated
    #[arg(long = "partition", value_name = "KEY_OR_VALUES")]
    partitions: Vec<String>,
    /// Run only the partitions that failed last time
    #[arg(long)]
    errored_partitions: bool,
    /// Accepted as Rill spells it: every project is local
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    running: Running,
}

impl Refresh {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let mut options = RunOptions::default();
        options.selection.models = self.models;
        options.full_refresh = self.full;
        options.partitions = self.partitions;
        options.errored_partitions = self.errored_partitions;
        self.running.execute(options, &Default::default(), context)
    }
}

#[derive(Subcommand)]
pub(crate) enum Project {
    /// The same as `alluvia refresh`
    Refresh(Refresh),
}

impl Project {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let Self::Refresh(refresh) = self;
        refresh.execute(context)
    }
}
