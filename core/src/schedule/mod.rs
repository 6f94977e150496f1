//! Runs models on their `refresh` schedules. Runs may overlap, but no model is in two runs at once.

mod sentinel;
#[cfg(test)]
mod tests;
mod timetable;
mod watch;
mod world;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;
use timetable::{Due, LastRuns, Timetable};
use world::RealWorld;

use crate::{Error, Event, OpenOptions, Project, Result, RunReport};

/// How often the project's files are read again, unless that would take over 5% of the time.
const REREAD: Duration = Duration::from_secs(2);

/// Something that happened on a schedule.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum ScheduleEvent {
    /// Nothing runs until `at`, a time such as `2024-01-31T10:00:00Z`, when these models are due.
    /// There is no time if no model has a schedule.
    #[non_exhaustive]
    Idle { at: Option<String>, models: Vec<String> },
    /// The project's files cannot be read just now. The schedule goes on with the last good ones.
    #[non_exhaustive]
    ProjectInvalid { error: Error },
    /// The project's files can be read again.
    ProjectMended,
    /// A run has ended.
    RunFinished(RunReport),
    /// Something happened in a run.
    #[serde(untagged)]
    Run(Event),
}

/// The scheduler's access to the clock, the project's files and runs. Tests replace it with a fake.
trait World {
    fn now(&self) -> Timestamp;
    /// Waits for `time`, or until a run ends. It returns false once the scheduler is interrupted and all runs are over.
    fn wait(&mut self, time: Duration) -> Result<bool>;
    fn open(&mut self) -> Result<Arc<Project>>;
    /// Returns, by model name, when each model last succeeded and when it was last built in full. A model whose ledger
    /// is slow to answer is left out, and is returned by a later call.
    fn history(&mut self, project: &Arc<Project>, models: &[usize]) -> HashMap<String, LastRuns>;
    /// Starts a run, and does not wait for it.
    fn start(&mut self, project: &Arc<Project>, due: Due);
    /// The models that a run has yet to finish.
    fn busy(&self) -> &HashSet<String>;
    /// Whether no run is going and no ledger is being read.
    fn is_idle(&self) -> bool;
    fn emit(&mut self, event: ScheduleEvent);
}

/// Runs the models of the project in `dir` whenever their `refresh` says, each time with the models that read them,
/// until [`OpenOptions::interrupt`] is raised. It reads edited files as it goes, and holds no connection between runs.
///
/// It fails only if the project cannot be opened at the start.
pub fn run_on_schedule(
    dir: impl AsRef<Path>,
    options: &OpenOptions,
    observer: impl FnMut(&ScheduleEvent),
) -> Result<()> {
    let dir = dir.as_ref();
    std::thread::scope(|scope| run_loop(&mut RealWorld::new(scope, dir, options, observer)))
}

fn run_loop(world: &mut impl World) -> Result<()> {
    let (mut project, mut timetable) = (world.open()?, Timetable::default());
    let (mut announced, mut fault, mut reread) = (None, None, REREAD);
    loop {
        enter_new_models(world, &project, &mut timetable);
        let due =
            timetable.take_due(&project.files.models, &project.graph, world.now(), world.busy());
        if !due.models.is_empty() {
            world.start(&project, due);
            announced = None;
        }
        let next = timetable.next(&project.files.models, world.busy());
        let left =
            next.as_ref().map_or(Ok(reread), |(at, _)| at.duration_since(world.now()).try_into());
        let left = left.unwrap_or(Duration::ZERO);
        let is_idle = world.is_idle() && !left.is_zero();
        if is_idle && announced.replace(next.clone()).as_ref() != Some(&next) {
            let (at, models) = next.map(|(at, models)| (format!("{at:.0}"), models)).unzip();
            world.emit(ScheduleEvent::Idle { at, models: models.unwrap_or_default() });
        }
        if !world.wait(left.min(reread))? {
            return Ok(());
        }

        let began = Instant::now();
        match world.open() {
            Ok(edited) => {
                project = edited;
                fault.take().inspect(|_| world.emit(ScheduleEvent::ProjectMended));
            }
            Err(error) if fault.replace(error.to_string()) == Some(error.to_string()) => {}
            Err(error) => world.emit(ScheduleEvent::ProjectInvalid { error }),
        }
        reread = REREAD.max(began.elapsed() * 20);
    }
}

/// Adds newly scheduled models to the timetable. Their times count from their last runs, so a missed run is made up.
fn enter_new_models(world: &mut impl World, project: &Arc<Project>, timetable: &mut Timetable) {
    let models = &project.files.models;
    let is_new = |index: &usize| {
        let (name, refresh) = (&models[*index].name, &models[*index].refresh);
        (refresh.usual.is_some() || refresh.full.is_some())
            && !timetable.last_runs.contains_key(name)
    };
    let new: Vec<_> = (0..models.len()).filter(is_new).collect();
    for (name, mut last_runs) in world.history(project, &new) {
        // A full refresh is expensive, so we do not start one merely because the time of the last is unknown.
        last_runs.full.get_or_insert(world.now());
        timetable.last_runs.entry(name).or_insert(last_runs);
    }
}
