//! `alluvia schedule`: run models by their `refresh` until a signal comes.

use alluvia_core::{ScheduleEvent, run_on_schedule};
use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::console::Console;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::Progress;
use crate::view::report::summary;
use crate::view::text::{FAINT, WARY, moment, paint, shortened};

#[derive(Args)]
pub(crate) struct Schedule {
    #[command(flatten)]
    opening: Opening,
}

impl Schedule {
    pub(super) fn execute(self, context: &Context) -> Ended {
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
}

impl<'a> Rounds<'a> {
    pub(super) fn new(console: &'a Console) -> Self {
        Self { console, progress: Progress::new(console), runs: 0 }
    }

    pub(super) fn show(&mut self, event: &ScheduleEvent) {
        let Self { console, progress, runs } = self;
        *runs += u64::from(matches!(event, ScheduleEvent::RunFinished(_)));
        match event {
            _ if console.json => console.event(event),
            ScheduleEvent::Run(event) => progress.show(event),
            ScheduleEvent::RunFinished(report) => console.result(&summary(report)),
            ScheduleEvent::Idle { at: Some(at), models, .. } => {
                let models = shortened(&models.join(", "), 200);
                console.note(&paint(FAINT, format!("next at {} UTC: {models}", moment(at))));
            }
            ScheduleEvent::Idle { .. } => {
                console.note(&paint(WARY, "no model has a `refresh` schedule; waiting for one"));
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
