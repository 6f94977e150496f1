//! Applies mirrors' changes as they come, and then runs the models that read them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::ScheduleEvent;
use super::sentinel::keep_watch;
use crate::connect::Pool;
use crate::health::Findings;
use crate::ledger::rounds_between_trims;
use crate::mirror::ListFrom;
use crate::{
    Cause, Error, Event, ModelReport, Outcome, Project, Result, RunKind, RunOptions, RunReport,
    Warning, failpoint,
};

/// How long a model that has failed is left alone, so that it neither slows the others nor floods the log.
fn rest() -> Duration {
    if failpoint::is_set("short_rests") { Duration::ZERO } else { Duration::from_secs(15) }
}

struct Watch<F> {
    observer: F,
    options: RunOptions,
    /// The models that have yet to follow a change.
    owed: HashSet<String>,
    resting: HashMap<String, Instant>,
    said: HashSet<String>,
    /// How often each mirrored table had been written when its readers were last owed a run. Another process may write too.
    writes: HashMap<String, u64>,
    /// When each model with a `freshness` last left a success in the history.
    renewed: HashMap<String, Instant>,
    /// When a copy last failed to be published, unless that has been made good.
    unpublished: Option<Instant>,
}

impl Project {
    /// Runs the selected models, and then keeps their mirrors up to date until
    /// [`OpenOptions::interrupt`](crate::OpenOptions::interrupt) is raised. It looks for changes every `interval`, and
    /// runs the selected models that read a table which changed. It holds no connection between rounds, and tells
    /// `observer` only of the rounds in which something happened.
    pub fn watch(
        &self,
        options: &RunOptions,
        interval: Duration,
        observer: impl FnMut(&ScheduleEvent),
    ) -> Result<()> {
        let (owed, resting, said, writes, renewed, unpublished) = Default::default();
        let first = RunOptions { is_one_of_many: true, ..options.clone() };
        let watch =
            Watch { observer, options: first, owed, resting, said, writes, renewed, unpublished };
        let ((alive, stop), (warnings, heard)) = (channel::<()>(), channel());
        std::thread::scope(|scope| {
            scope.spawn(move || keep_watch(|| Some(self), &options.selection, &stop, &warnings));
            let _alive = alive;
            self.go_round(watch, options, interval, &heard)
        })
    }

    fn go_round(
        &self,
        mut watch: Watch<impl FnMut(&ScheduleEvent)>,
        options: &RunOptions,
        interval: Duration,
        warnings: &Receiver<Event>,
    ) -> Result<()> {
        let monitor = self.monitor();
        for round in 0.. {
            let (began, is_first) = (Instant::now(), round == 0);
            let listed = match self.with_mirrored_tables(&options.selection, ListFrom::Source) {
                Err(_) if self.options.interrupt.is_raised() => return Ok(()),
                listed => listed?,
            };
            let project = listed.as_ref().unwrap_or(self);
            let selected = project.pick_for_run(&options.selection)?.models;
            let mut mirrors = project
                .models_at(&selected)
                .into_iter()
                .filter_map(|model| model.mirror())
                .peekable();
            if mirrors.peek().is_none() {
                return Err(Error::usage("`--watch` follows mirrors, and none is selected")
                    .with_hint(
                        "select a mirror, or run models by the clock with `alluvia schedule`",
                    ));
            }
            // A scan costs the source in proportion to its tables, so it gets at least as long a rest as it took.
            let scans = mirrors.any(|mirror| !mirror.follows_log) && !is_first;
            watch.round(self, project, &selected, is_first)?;
            if round % rounds_between_trims() == 0 {
                watch.trim_history(project, &selected);
            }
            warnings.try_iter().for_each(|event| (watch.observer)(&ScheduleEvent::Run(event)));
            if monitor.sleep(if scans { interval.max(began.elapsed()) } else { interval }).is_err()
            {
                break;
            }
        }
        Ok(())
    }
}

/// The connectors that these models write to.
fn outputs<'p>(project: &'p Project, models: &[usize]) -> BTreeSet<&'p String> {
    project.models_at(models).into_iter().map(|model| &model.output).collect()
}

fn has_changed(report: &ModelReport) -> bool {
    report.kind != Some(RunKind::Incremental)
        || report.rows.has_changes()
        || report.outcome == Outcome::Failed
}

impl<F: FnMut(&ScheduleEvent)> Watch<F> {
    /// `project` is `unlisted` with its tables.
    fn round(
        &mut self,
        unlisted: &Project,
        project: &Project,
        selected: &[usize],
        is_first: bool,
    ) -> Result<()> {
        let models = &project.files.models;
        self.resting.retain(|_, since| since.elapsed() < rest());
        let is_resting = |resting: &HashMap<String, Instant>, at: usize| {
            resting.keys().any(|name| models[at].answers_to(name))
        };
        let tables = selected
            .iter()
            .copied()
            .filter(|at| models[*at].mirror.is_some() && !is_resting(&self.resting, *at));
        let tables: Vec<_> = tables.collect();
        // A model whose source is quiet is up to date, and its history must say so before it would count as stale.
        for at in selected.iter().filter(|at| !is_resting(&self.resting, **at)) {
            let model = &models[*at];
            let limit = model.freshness.as_ref().filter(|limit| limit.column.is_none());
            let since = self.renewed.get(&model.name).map(Instant::elapsed);
            if limit.zip(since).is_some_and(|(limit, since)| since >= limit.max_age / 2) {
                match model.mirror {
                    Some(_) => self.options.is_watching = false,
                    None => drop(self.owed.insert(model.name.clone())),
                }
            }
        }
        let mut report = self.run(project, if is_first { selected } else { &tables }, is_first)?;
        // What was asked of the first run, such as a full refresh, is not done again.
        let RunOptions { selection, threads, allow_deletes, .. } = self.options.clone();
        self.options = RunOptions {
            selection,
            threads,
            allow_deletes,
            is_watching: true,
            is_round: true,
            is_one_of_many: true,
            ..RunOptions::default()
        };

        let has_read =
            is_first || report.models.iter().any(|model| has_changed(model) || model.rows.read > 0);
        let relisted = has_read.then(|| {
            unlisted.with_mirrored_tables(&self.options.selection, ListFrom::Ledger).ok()?
        });
        let mut changed = Vec::new();
        for model in &relisted.flatten().as_ref().unwrap_or(project).files.models {
            let Some(writes) = model.mirrored_table().map(|table| table.writes) else { continue };
            if self.writes.insert(model.name.clone(), writes) != Some(writes) {
                changed.extend(project.index_of(&model.name).ok());
            }
        }
        if !is_first {
            report.models.retain(has_changed);
            let readers = project
                .graph
                .downstream(changed)
                .into_iter()
                .filter(|at| models[*at].mirror.is_none());
            self.owed.extend(readers.map(|at| models[at].name.clone()));
            let blocked = project
                .graph
                .downstream((0..models.len()).filter(|at| is_resting(&self.resting, *at)));
            let is_due =
                |at: &usize| self.owed.contains(&models[*at].name) && !blocked.contains(at);
            let due: Vec<_> = selected.iter().copied().filter(is_due).collect();
            if !due.is_empty() {
                let readers = self.run(project, &due, false)?;
                report.models.extend(readers.models);
                (report.seconds, report.interrupted) =
                    (report.seconds + readers.seconds, readers.interrupted);
            }
        }
        if !is_first && !report.interrupted {
            self.publish(project, selected, &mut report);
        }
        if report.published.iter().any(|copy| copy.error.is_some()) {
            self.unpublished = Some(Instant::now());
        }
        if !(report.models.is_empty() && report.published.is_empty() || report.interrupted) {
            (self.observer)(&ScheduleEvent::RunFinished(report));
        }
        Ok(())
    }

    fn trim_history(&mut self, project: &Project, selected: &[usize]) {
        let (pool, monitor) = (Pool::new(&project.connectors), project.monitor());
        for name in outputs(project, selected) {
            let trim =
                || project.connector(name)?.ledger.trim_rounds(&mut *pool.get(name, &monitor)?);
            // A ledger that is out of reach has failed the round too, which has said so.
            if let Err(error) = trim()
                && error.is(Cause::Sql)
                && self.said.insert(format!("trim {name}"))
            {
                let error = project.secrets.hide_in(error);
                let message = format!("old rounds stay in the history in \"{name}\": {error}");
                let warning = Warning::new(message, None);
                (self.observer)(&ScheduleEvent::Run(Event::Warning { model: None, warning }));
            }
        }
    }

    /// Publishes after a round in which something happened, so that no reader sees a table ahead of the models that read it.
    fn publish(&mut self, project: &Project, selected: &[usize], report: &mut RunReport) {
        let is_owed = self.unpublished.is_some_and(|since| since.elapsed() >= rest());
        if report.models.is_empty() && !is_owed {
            return;
        }
        let (pool, monitor) = (Pool::new(&project.connectors), project.monitor());
        let publish = |name: &String| project.publish_with(name, &pool, &monitor);
        report.published = outputs(project, selected).into_iter().filter_map(publish).collect();
        (report.interrupted, self.unpublished) = (monitor.check().is_err(), None);
        if !report.interrupted {
            let mut findings = Findings::default();
            findings.note_publications(&report.published);
            // The next round warns of a receiver that is down.
            project.raise_alerts(&findings, Duration::ZERO);
        }
    }

    fn run(&mut self, project: &Project, order: &[usize], tells_all: bool) -> Result<RunReport> {
        let began = Instant::now();
        self.options.owed = self.owed.iter().cloned().collect();
        let report = project.run_models(order, &self.options, |event| {
            let is_news = match event {
                Event::Warning { model, warning } => {
                    self.said.insert(format!("{model:?} {warning}"))
                }
                Event::ModelFinished(report) => {
                    tells_all || (has_changed(report) && !project.options.interrupt.is_raised())
                }
                Event::ModelStarted { .. }
                | Event::ModelPlanned { .. }
                | Event::Progress { .. }
                | Event::RunStarted { .. } => tells_all,
                _ => true,
            };
            if is_news {
                (self.observer)(&ScheduleEvent::Run(event.clone()));
            }
        })?;
        for model in &report.models {
            match model.outcome {
                Outcome::Succeeded => {
                    self.owed.remove(&model.model);
                    let is_mirrored = || {
                        project
                            .index_of(&model.model)
                            .is_ok_and(|at| project.files.models[at].mirror.is_some())
                    };
                    if !self.options.is_watching || has_changed(model) || !is_mirrored() {
                        self.renewed.insert(model.model.clone(), began);
                    }
                }
                Outcome::Skipped => drop(self.owed.insert(model.model.clone())),
                _ => {
                    self.owed.insert(model.model.clone());
                    self.resting.insert(model.model.clone(), Instant::now());
                }
            }
        }
        Ok(report)
    }
}
