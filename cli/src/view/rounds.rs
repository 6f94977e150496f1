//! Shows the runs of `schedule` and `--watch`.

use alluvia_core::ScheduleEvent;
use serde_json::json;

use super::progress::Progress;
use super::text::{FAINT, WARY, moment, paint, shortened};
use crate::console::Console;
use crate::failure::Exit;
use crate::log::{Level, Line};

/// Shows a command that makes one run after another.
pub(crate) struct Rounds<'a> {
    console: &'a Console,
    progress: Progress<'a>,
    runs: u64,
    /// Whether the latest run has had its one line, as it was idle.
    was_idle: bool,
}

impl<'a> Rounds<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self { console, progress: Progress::of_runs(console), runs: 0, was_idle: false }
    }

    pub(crate) fn show(&mut self, event: &ScheduleEvent) {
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

    pub(crate) fn finish(self) -> Exit {
        if self.console.json {
            self.console.document(&json!({"runs": self.runs}));
        }
        Exit::Success
    }
}
