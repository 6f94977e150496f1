//! `alluvia run`: bring the selected models up to date.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use alluvia_core::{Event, Project, RunOptions, RunReport};
use clap::Args;

use crate::args::{Opening, Selecting, duration};
use crate::context::Context;
use crate::failure::{Ended, Exit, Failure};
use crate::metrics;
use crate::view::progress::Progress;
use crate::view::rounds::Rounds;

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    selecting: Selecting,
    /// Build the tables anew and swap them in; snapshots keep their history
    #[arg(short, long)]
    pub full_refresh: bool,
    /// Do a range again, from this date or time on: its batches, or that range of a keyed model's cursor
    #[arg(long, alias = "event-time-start", value_name = "TIME", conflicts_with = "full_refresh")]
    start: Option<String>,
    /// End the range just before this date or time
    #[arg(long, alias = "event-time-end", value_name = "TIME", conflicts_with = "full_refresh")]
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
    /// With `--watch`, serve metrics for Prometheus on this port of loopback, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::address, requires = "watch")]
    pub metrics: Option<SocketAddr>,
}

// The flags that the commands which run models share.
#[derive(Args)]
pub(super) struct Running {
    /// How many models run at once [default: 4]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Start no further model once one has failed
    #[arg(short = 'x', long)]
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
        options: RunOptions,
        watching: &Watching,
        context: &Context,
    ) -> Ended {
        context.serve_metrics(watching.metrics)?;
        let (project, options) = self.open(options, context)?;
        carry_out(&project, &options, watching, context)
    }

    pub(super) fn open(
        self,
        mut options: RunOptions,
        context: &Context,
    ) -> Result<(Project, RunOptions), Box<Failure>> {
        options.threads = self.threads.map(NonZeroUsize::get);
        options.fail_fast = self.fail_fast;
        options.adopt = self.adopt;
        options.allow_deletes = self.allow_deletes;
        options.reset_history = self.reset_history;
        Ok((context.open(&self.opening)?, options))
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
    show(context, |observer| project.run(options, observer))
}

/// Shows a run as it goes, and then its report.
pub(super) fn show(
    context: &Context,
    run: impl FnOnce(&mut dyn FnMut(&Event)) -> alluvia_core::Result<RunReport>,
) -> Ended {
    let console = &context.console;
    let report = if console.json {
        run(&mut |event| console.event(event)).inspect(|report| console.document(report))?
    } else {
        let mut progress = Progress::of_runs(console);
        let report = run(&mut |event| progress.show(event))?;
        progress.end(&report);
        report
    };
    Ok(if report.interrupted { Exit::Interrupted } else { Exit::success_if(report.succeeded()) })
}
