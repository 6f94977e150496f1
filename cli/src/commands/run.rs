//! `alluvia run`: bring the selected models up to date.

use std::num::NonZeroUsize;
use std::time::Duration;

use alluvia_core::{Project, RunOptions};
use clap::Args;

use super::schedule::Rounds;
use crate::args::{Opening, Selecting, duration};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::Progress;
use crate::view::report::summary;

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    selecting: Selecting,
    /// Build the tables anew and swap them in; snapshots keep their history
    #[arg(short, long)]
    full_refresh: bool,
    /// Do a range again, from this date or time on: its batches, or that range of a keyed model's cursor
    #[arg(long, value_name = "TIME", conflicts_with = "full_refresh")]
    start: Option<String>,
    /// End the range just before this date or time
    #[arg(long, value_name = "TIME", conflicts_with = "full_refresh")]
    end: Option<String>,
    #[command(flatten)]
    watching: Watching,
    #[command(flatten)]
    running: Running,
}

// The flags that `run` and `copy` share.
#[derive(Args, Default)]
pub(super) struct Watching {
    /// Keep running: apply mirrors' changes as they come, and run the models that read them
    #[arg(long)]
    watch: bool,
    /// How long `--watch` waits between two looks at the sources [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "watch")]
    interval: Option<Duration>,
}

// The flags that `run` and `refresh` share.
#[derive(Args)]
pub(super) struct Running {
    /// How many models run at once [default: 4]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Start no further model once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Take over a table that Alluvia did not make, or made for another project or target, or
    /// that differs from its ledger
    #[arg(long)]
    adopt: bool,
    /// Delete the rows that the source lacks, even beyond `max_deletes`
    #[arg(long)]
    allow_deletes: bool,
    /// Discard the history of the snapshots that are named outright
    #[arg(long)]
    reset_history: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Run {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let mut options = RunOptions::default();
        options.selection = self.selecting.selection();
        options.full_refresh = self.full_refresh;
        (options.start, options.end) = (self.start, self.end);
        self.running.execute(options, &self.watching, context)
    }
}

impl Running {
    pub(super) fn execute(
        self,
        mut options: RunOptions,
        watching: &Watching,
        context: &Context,
    ) -> Ended {
        options.threads = self.threads.map(NonZeroUsize::get);
        options.fail_fast = self.fail_fast;
        options.adopt = self.adopt;
        options.allow_deletes = self.allow_deletes;
        options.reset_history = self.reset_history;
        carry_out(&context.open(&self.opening)?, &options, watching, context)
    }
}

pub(super) fn carry_out(
    project: &Project,
    options: &RunOptions,
    watching: &Watching,
    context: &Context,
) -> Ended {
    let console = &context.console;
    if watching.watch {
        let mut view = Rounds::new(console);
        project.watch(options, watching.interval.unwrap_or(Duration::from_secs(1)), |event| {
            view.show(event)
        })?;
        return Ok(view.finish());
    }
    let report = if console.json {
        project.run(options, |event| console.event(event))?
    } else {
        let mut progress = Progress::new(console);
        project.run(options, |event| progress.show(event))?
    };
    if console.json {
        console.document(&report);
    } else {
        console.result(&summary(&report));
    }
    Ok(if report.interrupted { Exit::Interrupted } else { Exit::success_if(report.succeeded()) })
}
