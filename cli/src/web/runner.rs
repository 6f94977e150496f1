//! Starts runs for the web page, one at a time, and tracks their progress.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use alluvia_core::{
    Error, Event, Interrupt, ModelReport, OpenOptions, Project, RunKind, RunOptions,
};
use serde::Serialize;

use super::api::Refusal;

#[derive(Default)]
pub(super) struct Runner {
    progress: Arc<Mutex<Progress>>,
    worker: Mutex<Option<(Interrupt, JoinHandle<()>)>>,
}

#[derive(Default, Serialize)]
struct Progress {
    /// How many runs have been started.
    number: u64,
    running: bool,
    models: BTreeMap<String, Model>,
    /// Why the run could not start.
    error: Option<Error>,
}

#[derive(Default, Serialize)]
struct Model {
    started: bool,
    kind: Option<RunKind>,
    rows: u64,
    partitions: Option<(usize, usize)>,
    message: Option<String>,
    report: Option<ModelReport>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runner {
    pub(super) fn start(
        &self,
        root: &Path,
        mut opening: OpenOptions,
        options: RunOptions,
    ) -> Result<(), Refusal> {
        let mut worker = locked(&self.worker);
        if locked(&self.progress).running || opening.interrupt.is_raised() {
            return Err(Refusal::new(409, "another run is still going"));
        }
        opening.interrupt = Interrupt::default();
        let (interrupt, project) = (opening.interrupt.clone(), Project::open(root, opening)?);
        let number = locked(&self.progress).number + 1;
        *locked(&self.progress) = Progress { number, running: true, ..Progress::default() };
        let progress = self.progress.clone();
        let thread = std::thread::spawn(move || {
            let ended = project.run(&options, |event| locked(&progress).note(event));
            let mut progress = locked(&progress);
            (progress.running, progress.error) = (false, ended.err());
        });
        *worker = Some((interrupt, thread));
        Ok(())
    }

    pub(super) fn progress(&self) -> serde_json::Value {
        serde_json::json!(*locked(&self.progress))
    }

    pub(super) fn stop(&self) {
        locked(&self.worker).iter().for_each(|(interrupt, _)| interrupt.raise());
    }

    pub(super) fn stop_and_wait(&self) {
        if let Some((interrupt, thread)) = locked(&self.worker).take() {
            interrupt.raise();
            let _ = thread.join();
        }
    }
}

impl Progress {
    fn note(&mut self, event: &Event) {
        match event {
            Event::RunStarted { models, .. } => models.iter().for_each(|name| _ = self.of(name)),
            Event::ModelStarted { model, .. } => self.of(model).started = true,
            Event::Waiting { model: Some(model), message, .. } => {
                self.of(model).message = Some(message.clone());
            }
            Event::Waiting { message, .. } => {
                self.models.values_mut().for_each(|model| model.message = Some(message.clone()));
            }
            Event::ModelPlanned { model, kind, .. } => {
                let model = self.of(model);
                (model.kind, model.message) = (Some(*kind), None);
            }
            Event::Progress { model, rows, .. } => {
                let model = self.of(model);
                (model.rows, model.message) = (*rows, None);
            }
            Event::PartitionFinished { model, done, total, .. } => {
                self.of(model).partitions = Some((*done, *total));
            }
            Event::Retrying { model, attempt, error, .. } => {
                self.of(model).message =
                    Some(format!("attempt {attempt}, after: {}", error.message()));
            }
            Event::ModelFinished(report) => self.of(&report.model).report = Some(*report.clone()),
            _ => {}
        }
    }

    fn of(&mut self, model: &str) -> &mut Model {
        self.models.entry(model.to_owned()).or_default()
    }
}
