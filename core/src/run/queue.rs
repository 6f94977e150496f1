//! Running models side by side, each after those that it reads.

pub(super) mod history;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use super::{Invocation, Task};
use crate::connect::Monitor;
use crate::project::{Graph, Model};
use crate::{Error, Event, Interrupt, ModelReport, Outcome};

const DEFAULT_THREADS: usize = 4;
/// Embedded engines parse and plan on the calling thread, recursively.
pub(super) const STACK_BYTES: usize = 16 << 20;

impl Invocation<'_> {
    /// Runs the models, which come in dependency order, and gives their reports in that order.
    pub(super) fn carry_out(&self, order: &[usize], events: Sender<Event>) -> Vec<ModelReport> {
        let models = self.project.models_at(order);
        self.with_connectors(&models, &events, || {
            let monitor = self.monitor(self.project.options.interrupt.clone(), &events);
            self.recording(&models, &monitor, || {
                let mut reports = self.schedule(order, &self.follow_logs(order, &events), &events);
                // A mirror whose log failed has one report for all its tables.
                let mut seen = HashSet::new();
                reports.retain(|report| seen.insert(report.model.clone()));
                self.trim_records(&models, &monitor);
                reports
            })
        })
    }

    fn monitor(&self, interrupt: Interrupt, events: &Sender<Event>) -> Monitor {
        Monitor::start(interrupt, self.project.secrets.clone(), None, Some(events.clone()))
    }

    /// Starts on a model, and tells `events` so.
    pub(super) fn start_task<'a>(
        &'a self,
        model: &'a Model,
        parents: &[usize],
        timeout: Option<Duration>,
        events: Sender<Event>,
    ) -> Task<'a> {
        let (interrupt, secrets) = (&self.project.options.interrupt, self.project.secrets.clone());
        let named = Some((model.name.as_str(), timeout));
        let monitor = Monitor::start(interrupt.clone(), secrets, named, Some(events));
        monitor.tell(Event::ModelStarted { model: model.name.clone() });
        Task::new(self, model, parents, monitor)
    }

    /// Starts on a whole mirror, which is not one of the run's models.
    pub(super) fn unannounced_task<'a>(
        &'a self,
        whole: &'a Model,
        events: Sender<Event>,
    ) -> Task<'a> {
        let (interrupt, secrets) =
            (self.project.options.interrupt.clone(), self.project.secrets.clone());
        Task::new(
            self,
            whole,
            &[],
            Monitor::start(interrupt, secrets, Some((&whole.name, None)), Some(events)),
        )
    }

    /// Takes the connectors that `models` use before `work`, and writes the history after it.
    pub(super) fn with_connectors<T>(
        &self,
        models: &[&Model],
        events: &Sender<Event>,
        work: impl FnOnce() -> T,
    ) -> T {
        let monitor = |interrupt| self.monitor(interrupt, events);
        let names: BTreeSet<_> = models.iter().flat_map(|model| model.connectors()).collect();
        for connector in names.iter().filter_map(|name| self.project.connector(name).ok()) {
            for warning in connector.warnings.iter().cloned() {
                let _ = events.send(Event::Warning { model: None, warning });
            }
        }
        for warning in self.project.notes.iter().cloned() {
            let _ = events.send(Event::Warning { model: None, warning });
        }
        self.pool.hold(names, &monitor(self.project.options.interrupt.clone()));
        let outcome = work();
        // An interrupted run is history too.
        self.write_history(&monitor(Interrupt::default()));
        outcome
    }

    /// Runs the models that are not `done` yet, and gives the reports of all.
    pub(super) fn schedule(
        &self,
        order: &[usize],
        done: &HashMap<usize, ModelReport>,
        events: &Sender<Event>,
    ) -> Vec<ModelReport> {
        let mut queue = Queue::new(&self.project.graph, order);
        let mut reports: Vec<Option<ModelReport>> = vec![None; order.len()];
        let mut failed = done.values().any(|report| report.outcome == Outcome::Failed);
        let mut running = BTreeSet::new();
        let connectors = self.project.models_at(order).into_iter().map(Model::connectors);
        let connectors: Vec<BTreeSet<_>> = connectors.map(Iterator::collect).collect();
        let (ended, finished) = channel();
        std::thread::scope(|scope| {
            loop {
                let room = running.len() < self.options.threads.unwrap_or(DEFAULT_THREADS);
                let is_apart = |at: &usize| {
                    running.iter().all(|other: &usize| connectors[*other] != connectors[*at])
                };
                let next = match (room, self.options.spreads) {
                    (true, _) => queue.ready.first().copied(),
                    (false, true) => queue.ready.iter().copied().find(is_apart),
                    (false, false) => None,
                };
                let (at, report) = if let Some(at) = next {
                    queue.ready.remove(&at);
                    if let Some(report) = done.get(&order[at]) {
                        reports[at] = Some(report.clone());
                        queue.finish(at);
                        continue;
                    }
                    let model = &self.project.files.models[order[at]];
                    let blocked = queue.needs[at].iter().filter_map(|need| reports[*need].as_ref());
                    let Some(report) = self.skipped(model, blocked, failed) else {
                        let (own_end, events) = (ended.clone(), events.clone());
                        let parents = self.project.graph.parents(order[at]);
                        let work = move || {
                            let report = catch_unwind(AssertUnwindSafe(|| {
                                self.run_model(model, parents, events)
                            }));
                            let _ = own_end.send((
                                at,
                                report.unwrap_or_else(|_| broken(model, "its thread panicked")),
                            ));
                        };
                        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                        if let Err(error) = thread.spawn_scoped(scope, work) {
                            let _ = ended.send((at, broken(model, &error.to_string())));
                        }
                        running.insert(at);
                        continue;
                    };
                    (at, report)
                } else if !running.is_empty()
                    && let Ok(ended) = finished.recv()
                {
                    running.remove(&ended.0);
                    ended
                } else {
                    break;
                };
                failed |= report.outcome == Outcome::Failed;
                let _ = events.send(Event::ModelFinished(Box::new(report.clone())));
                reports[at] = Some(report);
                queue.finish(at);
            }
        });
        reports.into_iter().flatten().collect()
    }

    /// The report of a model that must not start.
    fn skipped<'a>(
        &self,
        model: &Model,
        mut needs: impl Iterator<Item = &'a ModelReport>,
        failed: bool,
    ) -> Option<ModelReport> {
        let reason = if self.project.options.interrupt.is_raised() {
            "the run was interrupted".to_owned()
        } else if let Some(need) = needs.find(|need| need.outcome != Outcome::Succeeded) {
            let what = match need.outcome {
                Outcome::Paused => "is paused",
                Outcome::Skipped => "was skipped",
                _ => "failed",
            };
            format!("{}, which it reads, {what}", need.model)
        } else if failed && self.options.fail_fast {
            "another model failed".to_owned()
        } else {
            return None;
        };
        Some(ModelReport {
            reason: Some(reason),
            ..ModelReport::new(&model.name, Outcome::Skipped)
        })
    }
}

fn broken(model: &Model, why: &str) -> ModelReport {
    let error = Error::adapter(format!("the model could not be run: {why}"));
    ModelReport { error: Some(error), ..ModelReport::new(&model.name, Outcome::Failed) }
}

/// Which models wait for which, by their places in the run.
struct Queue {
    needs: Vec<Vec<usize>>,
    needed_by: Vec<Vec<usize>>,
    unfinished: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Queue {
    fn new(graph: &Graph, order: &[usize]) -> Self {
        let places: HashMap<_, _> =
            order.iter().enumerate().map(|(at, model)| (*model, at)).collect();
        // If a parent is not in this run, the model waits for that parent's own parents instead.
        let needs_of = |model: &usize| {
            let (mut needs, mut seen, mut open) =
                (Vec::new(), HashSet::new(), graph.parents(*model).to_vec());
            while let Some(parent) = open.pop() {
                match places.get(&parent) {
                    _ if !seen.insert(parent) => {}
                    Some(at) => needs.push(*at),
                    None => open.extend(graph.parents(parent)),
                }
            }
            needs
        };
        let needs: Vec<_> = order.iter().map(needs_of).collect();
        let mut needed_by = vec![Vec::new(); order.len()];
        for (at, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|need| needed_by[*need].push(at));
        }
        let ready = (0..order.len()).filter(|at| needs[*at].is_empty()).collect();
        Self { unfinished: needs.iter().map(Vec::len).collect(), needs, needed_by, ready }
    }

    fn finish(&mut self, at: usize) {
        for next in &self.needed_by[at] {
            self.unfinished[*next] -= 1;
            if self.unfinished[*next] == 0 {
                self.ready.insert(*next);
            }
        }
    }
}
