//! Starts and stops the web page's own runs, one at a time.

use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use alluvia_core::{Event, Interrupt, OpenOptions, Project, RunOptions};
use serde_json::json;

use super::STACK_BYTES;
use super::api::Refusal;
use super::runs::Runs;
use crate::sync::locked;

pub(super) struct Runner {
    runs: Arc<Runs>,
    latest: Mutex<Option<Worker>>,
}

struct Worker {
    name: String,
    interrupt: Interrupt,
    /// It is raised before the page can learn that the run has ended, which the thread's own end is not.
    has_ended: Interrupt,
    thread: JoinHandle<()>,
}

impl Runner {
    pub(super) fn new(runs: Arc<Runs>) -> Self {
        Self { runs, latest: Mutex::default() }
    }

    /// Returns at once, with the run already among the [`Runs`], so that the page can show it and offer to stop it.
    pub(super) fn start(
        &self,
        root: PathBuf,
        mut opening: OpenOptions,
        options: RunOptions,
    ) -> Result<(), Refusal> {
        let mut latest = locked(&self.latest);
        if latest.as_ref().is_some_and(|it| !it.has_ended.is_raised() && !it.thread.is_finished())
            || opening.interrupt.is_raised()
        {
            return Err(Refusal::new(409, "another run is still going"));
        }
        let name = format!("page-{}", self.runs.version());
        let (runs, own) = (self.runs.clone(), name.clone());
        let note = move |event| runs.note(&own, event);
        note(json!({"event": "opened"}));

        // A mirror's tables are listed before the run has an observer, and that may wait for a database too.
        let ((waits, heard), note_wait) = (channel::<Event>(), note.clone());
        let (interrupt, has_ended) = (Interrupt::default(), Interrupt::default());
        (opening.interrupt, opening.waits) = (interrupt.clone(), Some(waits));
        let (ended, note_run) = (has_ended.clone(), note.clone());
        let work = move || {
            let report = Project::open(root, opening)
                .and_then(|project| project.run(&options, |event| note_run(json!(event))));
            let error = match report {
                Ok(report) => (report.hooks.into_iter().find_map(|hook| hook.error))
                    .or(report.published.into_iter().find_map(|copy| copy.error)),
                Err(error) => Some(error),
            };
            ended.raise();
            note_run(json!({"event": "closed", "error": error}));
        };
        let thread = thread::Builder::new()
            .spawn(move || heard.iter().for_each(|event| note_wait(json!(event))))
            .and_then(|_| thread::Builder::new().stack_size(STACK_BYTES).spawn(work))
            .inspect_err(|_| note(json!({"event": "closed"})))
            .map_err(|error| Refusal::new(503, &format!("cannot start a thread: {error}")))?;
        *latest = Some(Worker { name, interrupt, has_ended, thread });
        Ok(())
    }

    pub(super) fn stop(&self) {
        if let Some(Worker { name, interrupt, .. }) = &*locked(&self.latest) {
            self.runs.note(name, json!({"event": "stopping"}));
            interrupt.raise();
        }
    }

    pub(super) fn stop_and_wait(&self) {
        self.stop();
        let _ = locked(&self.latest).take().map(|worker| worker.thread.join());
    }
}
