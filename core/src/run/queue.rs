//! Running models and tests side by side, each after those that it reads.

pub(super) mod history;
mod order;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use self::order::{Job, Queue};
use super::{Invocation, Task};
use crate::connect::Monitor;
use crate::project::{Model, Picked};
use crate::{Error, Event, Interrupt, ModelReport, Outcome, RunReport, TestOutcome, TestResult};

const DEFAULT_THREADS: usize = 4;
/// Embedded engines parse and plan on the calling thread, recursively.
pub(super) const STACK_BYTES: usize = 16 << 20;

impl Invocation<'_> {
    /// Runs the models and the tests between the run's own hooks. The reports come in dependency order.
    pub(super) fn carry_out(&self, picked: &Picked, events: Sender<Event>) -> RunReport {
        let (order, models) = (&picked.models, self.project.models_at(&picked.models));
        self.survey.cover(order);
        let has_work = !models.is_empty() || !picked.tests.is_empty();
        let monitor = self.monitor(self.project.options.interrupt.clone(), &events);
        let hooked = (has_work && !self.project.files.run_hooks.is_empty())
            .then(|| self.project.default_connector());
        let others = picked.tests.iter().map(|test| self.connector_of_test(*test)).chain(hooked);
        let mut report = self.with_connectors_and(&models, others, &events, || {
            let (run_id, hooks) = (
                self.id.clone(),
                if has_work { self.run_first_hooks(&models, &monitor) } else { Vec::new() },
            );
            let mut report = RunReport {
                run_id,
                models: Vec::new(),
                tests: Vec::new(),
                hooks,
                published: Vec::new(),
                seconds: 0.0,
                interrupted: false,
            };
            if !report.succeeded() {
                let reason = Some("a hook at the start of the run failed".to_owned());
                let skipped = |model: &&Model| ModelReport {
                    reason: reason.clone(),
                    ..ModelReport::new(&model.name, Outcome::Skipped)
                };
                report.models = models.iter().map(skipped).collect();
                report.tests = picked
                    .tests
                    .iter()
                    .map(|at| self.test_result(*at, TestOutcome::Skipped))
                    .collect();
                return report;
            }
            self.recording(&models, &monitor, || {
                (report.models, report.tests) = self.schedule_with(
                    order,
                    &picked.tests,
                    &self.follow_logs(order, &events),
                    &events,
                );
                // A mirror whose log failed has one report for all its tables.
                let mut seen = HashSet::new();
                report.models.retain(|report| seen.insert(report.model.clone()));
                self.trim_records(&models, &monitor);
            });
            if has_work {
                self.run_last_hooks(&mut report, &monitor);
            }
            report
        });
        // An interrupted run has stopped halfway, which is no state to show.
        if monitor.check().is_ok() && !self.options.is_round {
            let publish = |name: &String| self.project.publish_with(name, &self.pool, &monitor);
            report.published = self.written_connectors().iter().filter_map(publish).collect();
        }
        report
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
        self.with_connectors_and(models, [].into_iter(), events, work)
    }

    fn with_connectors_and<'m, T>(
        &self,
        models: &[&'m Model],
        others: impl Iterator<Item = &'m str>,
        events: &Sender<Event>,
        work: impl FnOnce() -> T,
    ) -> T {
        let monitor = |interrupt| self.monitor(interrupt, events);
        let names: BTreeSet<_> =
            models.iter().flat_map(|model| model.connectors()).chain(others).collect();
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
        let monitor = monitor(Interrupt::default());
        self.drop_discards(&monitor);
        self.write_history(&monitor);
        outcome
    }

    /// Runs the models that are not `done` yet, and gives the reports of all.
    pub(super) fn schedule(
        &self,
        order: &[usize],
        done: &HashMap<usize, ModelReport>,
        events: &Sender<Event>,
    ) -> Vec<ModelReport> {
        self.schedule_with(order, &[], done, events).0
    }

    fn schedule_with(
        &self,
        order: &[usize],
        tests: &[usize],
        done: &HashMap<usize, ModelReport>,
        events: &Sender<Event>,
    ) -> (Vec<ModelReport>, Vec<TestResult>) {
        let mut queue = Queue::new(self.project, order, tests);
        let mut results: Vec<Option<Ended>> = vec![None; queue.jobs.len()];
        let mut failed = done.values().any(|report| report.outcome == Outcome::Failed);
        let (mut running, threads) =
            (BTreeSet::new(), self.options.threads.or(self.project.files.threads));
        let connectors = self.project.models_at(order).into_iter().map(Model::connectors);
        let connectors: Vec<BTreeSet<_>> = connectors.map(Iterator::collect).collect();
        let (ended, finished) = channel();
        let of_tests = (!tests.is_empty())
            .then(|| self.monitor(self.project.options.interrupt.clone(), events));
        std::thread::scope(|scope| {
            loop {
                let room = running.len() < threads.unwrap_or(DEFAULT_THREADS);
                let is_apart = |at: &usize| {
                    running
                        .iter()
                        .all(|other: &usize| connectors.get(*other) != connectors.get(*at))
                };
                let next = match (room, self.options.spreads) {
                    (true, _) => queue.ready.first().copied(),
                    (false, true) => queue.ready.iter().copied().find(is_apart),
                    (false, false) => None,
                };
                let (at, result) = if let Some(at) = next {
                    queue.ready.remove(&at);
                    let job = queue.jobs[at];
                    if let Some(report) = order.get(at).and_then(|model| done.get(model)) {
                        results[at] = Some(Ended::Model(report.clone()));
                        queue.finish(at);
                        continue;
                    }
                    let needs = queue.needs[at].iter().filter_map(|need| results[*need].as_ref());
                    let Some(reason) = self.reason_to_skip(needs, failed) else {
                        let (own_end, events, of_tests) =
                            (ended.clone(), events.clone(), of_tests.as_ref());
                        let work = move || {
                            let result = catch_unwind(AssertUnwindSafe(|| {
                                self.do_job(job, events, of_tests)
                            }));
                            let _ = own_end.send((
                                at,
                                result.unwrap_or_else(|_| self.broken(job, "its thread panicked")),
                            ));
                        };
                        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                        if let Err(error) = thread.spawn_scoped(scope, work) {
                            let _ = ended.send((at, self.broken(job, &error.to_string())));
                        }
                        running.insert(at);
                        continue;
                    };
                    (at, self.skipped(job, reason))
                } else if !running.is_empty()
                    && let Ok(ended) = finished.recv()
                {
                    running.remove(&ended.0);
                    ended
                } else {
                    break;
                };
                let (is_failure, event) = match &result {
                    Ended::Model(report) => (
                        report.outcome == Outcome::Failed,
                        Event::ModelFinished(report.clone().into()),
                    ),
                    Ended::Test(test) => (
                        test.outcome == TestOutcome::Failed,
                        Event::TestFinished(test.clone().into()),
                    ),
                };
                failed |= is_failure;
                let _ = events.send(event);
                results[at] = Some(result);
                queue.finish(at);
            }
        });
        let (mut models, mut tests) = (Vec::new(), Vec::new());
        results.into_iter().flatten().for_each(|result| match result {
            Ended::Model(report) => models.push(report),
            Ended::Test(test) => tests.push(test),
        });
        (models, tests)
    }

    fn do_job(&self, job: Job, events: Sender<Event>, of_tests: Option<&Monitor>) -> Ended {
        match (job, of_tests) {
            (Job::Model(at), _) => Ended::Model(self.run_model(
                &self.project.files.models[at],
                self.project.graph.parents(at),
                events,
            )),
            (Job::Test(at), Some(monitor)) => Ended::Test(self.run_query_test(at, monitor)),
            (Job::Test(_), None) => self.broken(job, "the run has no tests"),
        }
    }

    fn reason_to_skip<'a>(
        &self,
        mut needs: impl Iterator<Item = &'a Ended>,
        failed: bool,
    ) -> Option<String> {
        let obstacle = |need: &Ended| match need {
            Ended::Model(report) => {
                let what = match report.outcome {
                    Outcome::Succeeded => return None,
                    Outcome::Paused => "is paused",
                    Outcome::Skipped => "was skipped",
                    _ => "failed",
                };
                Some(format!("{}, which it reads, {what}", report.model))
            }
            Ended::Test(test) => {
                test.stops().then(|| format!("the test {} did not pass", test.name))
            }
        };
        let is_interrupted = self.project.options.interrupt.is_raised();
        (is_interrupted.then(|| "the run was interrupted".to_owned()))
            .or_else(|| needs.find_map(obstacle))
            .or_else(|| {
                (failed && self.options.fail_fast).then(|| "another model failed".to_owned())
            })
    }

    fn skipped(&self, job: Job, reason: String) -> Ended {
        match job {
            Job::Model(at) => Ended::Model(ModelReport {
                reason: Some(reason),
                ..ModelReport::new(&self.project.files.models[at].name, Outcome::Skipped)
            }),
            Job::Test(at) => Ended::Test(self.test_result(at, TestOutcome::Skipped)),
        }
    }

    fn broken(&self, job: Job, why: &str) -> Ended {
        let error = Some(Error::adapter(format!("it could not be run: {why}")));
        match job {
            Job::Model(at) => Ended::Model(ModelReport {
                error,
                ..ModelReport::new(&self.project.files.models[at].name, Outcome::Failed)
            }),
            Job::Test(at) => {
                Ended::Test(TestResult { error, ..self.test_result(at, TestOutcome::Failed) })
            }
        }
    }
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there is one for each job")]
enum Ended {
    Model(ModelReport),
    Test(TestResult),
}
