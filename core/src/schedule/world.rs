//! Connects the scheduler to the real clock, files and ledgers, and starts a thread for each run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::sentinel::keep_watch;
use super::timetable::{Due, LastRuns};
use super::{ScheduleEvent, World};
use crate::host::LONG_WAIT;
use crate::inspect::Inspection;
use crate::mirror::ListFrom;
use crate::sync::locked;
use crate::{
    Error, Event, OpenOptions, Project, Result, RunKind, RunOptions, RunReport, Selection,
};

const TICK: Duration = Duration::from_millis(50);

pub(super) struct RealWorld<'s, 'e, F> {
    scope: &'s Scope<'s, 'e>,
    dir: &'s Path,
    options: &'s OpenOptions,
    observer: F,
    events: (Sender<Event>, Receiver<Event>),
    /// Each run comes with the names of its mirrors, which report only as their tables.
    runs: Vec<(ScopedJoinHandle<'s, Result<RunReport>>, Vec<String>)>,
    busy: HashSet<String>,
    /// The ledger reads that are in progress, by connector. Each sends the times of its models' last runs, by name.
    ledger_reads: HashMap<String, Receiver<HashMap<String, LastRuns>>>,
    /// The project as it was last read, for the sentinel.
    current: Arc<Mutex<Option<Arc<Project>>>>,
    /// Dropping it ends the sentinel.
    _alive: Sender<()>,
}

impl<'s, 'e, F: FnMut(&ScheduleEvent)> RealWorld<'s, 'e, F> {
    pub(super) fn new(
        scope: &'s Scope<'s, 'e>,
        dir: &'s Path,
        options: &'s OpenOptions,
        observer: F,
    ) -> Self {
        let (runs, busy, ledger_reads) = Default::default();
        let (events, (_alive, stop)) = (channel(), channel());
        let current = Arc::new(Mutex::new(None));
        let (project, warnings) = (current.clone(), events.0.clone());
        scope.spawn(move || {
            keep_watch(|| locked(&project).clone(), &Selection::default(), &stop, &warnings)
        });
        Self { scope, dir, options, observer, events, runs, busy, ledger_reads, current, _alive }
    }

    fn pass_on(&mut self, event: Event) {
        if let Event::ModelFinished(report) = &event {
            self.busy.remove(&report.model);
        }
        self.emit(ScheduleEvent::Run(event));
    }

    /// Reports the runs that have ended, and says whether there were any.
    fn reap(&mut self) -> Result<bool> {
        let ended: Vec<_> = self.runs.extract_if(.., |(run, _)| run.is_finished()).collect();
        while let Ok(event) = self.events.1.try_recv() {
            self.pass_on(event);
        }
        let any = !ended.is_empty();
        for (run, mirrors) in ended {
            self.busy.retain(|name| !mirrors.contains(name));
            let report = run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            self.emit(ScheduleEvent::RunFinished(report));
        }
        Ok(any)
    }
}

impl<F: FnMut(&ScheduleEvent)> World for RealWorld<'_, '_, F> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn wait(&mut self, time: Duration) -> Result<bool> {
        let began = Instant::now();
        loop {
            let (has_ended, left) = (self.reap()?, time.saturating_sub(began.elapsed()));
            let pause = match self.options.interrupt.is_raised() {
                true if self.runs.is_empty() => return Ok(false),
                true => TICK,
                false if has_ended || left.is_zero() => return Ok(true),
                false => left.min(TICK),
            };
            if let Ok(event) = self.events.1.recv_timeout(pause) {
                self.pass_on(event);
            }
        }
    }

    fn open(&mut self) -> Result<Arc<Project>> {
        let project = Arc::new(Project::open(self.dir, self.options.clone())?);
        *locked(&self.current) = Some(project.clone());
        Ok(project)
    }

    fn history(&mut self, project: &Arc<Project>, models: &[usize]) -> HashMap<String, LastRuns> {
        let mut unasked = BTreeMap::<_, Vec<_>>::new();
        for index in models {
            unasked.entry(&project.files.models[*index].output).or_default().push(*index);
        }
        unasked.retain(|connector, _| !self.ledger_reads.contains_key(*connector));
        let patience = if unasked.is_empty() { Duration::ZERO } else { LONG_WAIT };
        for (connector, models) in unasked {
            let (project, (answer, answered)) = (project.clone(), channel());
            self.scope.spawn(move || answer.send(last_runs(&project, &models)));
            self.ledger_reads.insert(connector.clone(), answered);
        }
        // We wait so that models that are due together run together, but only briefly, in case a ledger hangs.
        let (deadline, mut found) = (Instant::now() + patience, HashMap::new());
        self.ledger_reads.retain(|_, answered| {
            let answer = answered.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            answer.map(|last_runs| found.extend(last_runs)).is_err()
        });
        found
    }

    fn start(&mut self, project: &Arc<Project>, due: Due) {
        self.busy.extend(project.models_at(&due.models).iter().map(|model| model.name.clone()));
        let (project, events) = (project.clone(), self.events.0.clone());
        let mirrors =
            project.models_at(&due.models).into_iter().filter(|model| model.is_whole_mirror());
        let mirrors = mirrors.map(|model| model.name.clone()).collect();
        let run = self.scope.spawn(move || {
            let options = RunOptions {
                rebuilt: due.rebuilt,
                spreads: true,
                is_one_of_many: true,
                ..RunOptions::default()
            };
            project.run_models(&due.models, &options, |event| drop(events.send(event.clone())))
        });
        self.runs.push((run, mirrors));
    }

    fn busy(&self) -> &HashSet<String> {
        &self.busy
    }

    fn is_idle(&self) -> bool {
        self.runs.is_empty() && self.ledger_reads.is_empty()
    }

    fn emit(&mut self, event: ScheduleEvent) {
        (self.observer)(&event);
    }
}

fn last_runs(project: &Project, models: &[usize]) -> HashMap<String, LastRuns> {
    use RunKind::{First, Full, Incremental, View};
    let inspection = Inspection::at(project, models);
    let read = |index: &usize| {
        let name = project.files.models[*index].name.clone();
        // A mirror has the history of its tables, which run together.
        let listed = project.with_tables_of(&[*index], ListFrom::Ledger).ok().flatten();
        let tables = listed.as_ref().into_iter().flat_map(|listed| &listed.files.models);
        let model = tables
            .into_iter()
            .find(|model| model.answers_to(&name))
            .unwrap_or(&project.files.models[*index]);
        let last_runs = inspection.with(|conns| {
            let (address, conn) = (project.address(model)?, conns.get(&model.output)?);
            if !address.ledger.exists(conn)? {
                return Ok(LastRuns::default());
            }
            let mut last = |kinds: &[RunKind]| {
                let entry = address.last_success(conn, kinds)?;
                Ok::<_, Error>(entry.and_then(|entry| entry.started_at.parse().ok()))
            };
            Ok(LastRuns {
                usual: last(&[First, Full, Incremental, View])?,
                full: last(&[First, Full, View])?,
            })
        });
        // If the ledger cannot be reached, the model is due at once, and its run reports the error.
        (name, last_runs.unwrap_or_default())
    };
    models.iter().map(read).collect()
}
