//! `alluvia schedule`: run models by their `refresh` until a signal comes.

use std::net::SocketAddr;

use alluvia_core::{ScheduleEvent, run_on_schedule};
use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::console::Console;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::log::{Level, Line};
use crate::metrics;
use crate::view::progress::Progress;
use crate::view::text::{FAINT, WARY, moment, paint, shortened};

#[derive(Args)]
pub(crate) struct Schedule {
    /// Serve metrics for Prometheus on this port of loopback, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::address)]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    opening: Opening,
}

impl Schedule {
    pub(super) fn execute(self, context: &Context) -> Ended {
        context.serve_metrics(self.metrics)?;
        let root = context.open(&self.opening)?.root().to_owned();
        let mut view = Rounds::new(&context.console);
        run_on_schedule(root, &context.options(&self.opening), |event| view.show(event))?;
        Ok(view.finish())
    }
}

/// Shows a command that makes one run after another.
pub(super) struct Rounds<'a> {
    console: &'a Console,
    progress: Progress<'a>,
    runs: u64,
    /// Whether the latest run has had its one line, as it was idle.
    was_idle: bool,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(console: &'a Console) -> Self {
        Self { console, progress: Progress::of_runs(console), runs: 0, was_idle: false }
    }

    pub(super) fn show(&mut self, event: &ScheduleEvent) {
        let Self { console, progress, runs, was_idle } = self;
        *runs += u64::from(matches!(event, ScheduleEvent::RunFinished(_)));
        match event {
            _ if console.json => console.event(event),
            ScheduleEvent::Run(event) => progress.show(event),
            ScheduleEvent::RunFinished(report) => *was_idle = progress.end(report),
            ScheduleEvent::Idle { at: Some(_), .. } if std::mem::take(was_idle) => {}
            ScheduleEvent::Idle { at: Some(at), models, .. } => {
                let models = shortened(&models.join(", "), 200);
                let text = paint(FAINT, format!("next at {} UTC: {models}", moment(at)));
                console.log(Line::new(Level::Info, text).about(event));
            }
            ScheduleEvent::Idle { .. } => {
                let text = paint(WARY, "no model has a `refresh` schedule; waiting for one");
                console.log(Line::new(Level::Warn, text).about(event));
            }
            ScheduleEvent::ProjectInvalid { error, .. } => {
                console.error("going on with the last good files", error);
            }
            ScheduleEvent::ProjectMended => console.note("the project's files are good again"),
            _ => {}
        }
    }

    pub(super) fn finish(self) -> Exit {
        if self.console.json {
            self.console.document(&json!({"runs": self.runs}));
        }
        Exit::Success
    }
}
