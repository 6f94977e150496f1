//! Following a source's log for a mirror. One stream serves all its tables, so it is read here, in rounds, and each
//! table then takes its own path with what was read for it.
//!
//! ```text
//! lock the mirror → open the log, which fixes the stop
//!   → for each round: read → run the tables → commit the positions → release the log
//! ```

mod backlog;
mod drop;
mod follower;
mod table;
mod turn;

use std::collections::HashMap;
use std::sync::mpsc::Sender;

pub(crate) use self::backlog::{Backlog, OPERATION, SEQUENCE};
use self::follower::Follower;
pub(crate) use self::turn::{Turn, Way};
use super::{Access, Invocation, Progress, Target};
use crate::project::{Model, Part};
use crate::sync::locked;
use crate::{ErrorKind, Event, ModelReport, Outcome};

/// The reports of the models that have run, by their indices.
type Done = HashMap<usize, ModelReport>;

impl Invocation<'_> {
    /// Runs those of the models that are tables of mirrors with `sync: log`, and any that they read.
    pub(super) fn follow_logs(&self, order: &[usize], events: &Sender<Event>) -> Done {
        let (models, mut done) = (&self.project.files.models, Done::new());
        for whole in self
            .project
            .files
            .mirrors
            .iter()
            .filter(|it| it.mirror().is_some_and(|it| it.follows_log))
        {
            let is_own = |at: &usize| {
                models[*at].answers_to(&whole.name)
                    && models[*at].mirrored_table().is_some_and(|it| !it.is_gone)
            };
            let selected: Vec<_> = order.iter().copied().filter(is_own).collect();
            let upstream = self.project.graph.upstream(selected.iter().copied());
            let downstream = self.project.graph.downstream(selected.iter().copied());
            let inputs: Vec<_> = order
                .iter()
                .copied()
                .filter(|at| upstream.contains(at) && !downstream.contains(at))
                .collect();
            let reports = self.schedule(&inputs, &done, events);
            done.extend(inputs.into_iter().zip(reports));
            // The log must be released even if every table has been dropped or refused.
            let any_part = order
                .iter()
                .find(|at| models[**at].answers_to(&whole.name) && !models[**at].is_whole_mirror());
            if let Some(&any_part) =
                any_part.filter(|_| !self.project.options.interrupt.is_raised())
            {
                let tables: Vec<_> = (0..models.len()).filter(is_own).collect();
                self.follow_log(whole, &tables, (&selected, any_part), &mut done, events);
            }
        }
        done
    }

    fn follow_log(
        &self,
        whole: &Model,
        tables: &[usize],
        (selected, any_part): (&[usize], usize),
        done: &mut Done,
        events: &Sender<Event>,
    ) {
        let (task, mut progress) =
            (self.unannounced_task(whole, events.clone()), Progress::new(whole));
        let ended = task.retrying(&mut progress, |progress| {
            task.check_connectors()?;
            let pending: Vec<_> =
                selected.iter().copied().filter(|at| !done.contains_key(at)).collect();
            Target::with(&task, Access::Write, progress, |target| {
                Follower::open(target, tables, &pending)?.run(done, events)
            })
        });
        locked(&self.turns).clear();
        let warnings = task.monitor.take_collected().warnings;
        let Err(error) = ended.map_err(|error| task.finished(error)) else {
            // The mirror has no report of its own, so its first table carries its warnings.
            selected
                .first()
                .and_then(|at| done.get_mut(at))
                .into_iter()
                .for_each(|it| it.warnings.extend(warnings.clone()));
            return;
        };
        let outcome = if error.kind() == ErrorKind::Interrupted {
            Outcome::Interrupted
        } else {
            Outcome::Failed
        };
        let seconds = task.clock.elapsed().as_secs_f64();
        let report = ModelReport {
            error: Some(error),
            warnings,
            seconds,
            ..ModelReport::new(&whole.name, outcome)
        };
        let mut failed: Vec<_> =
            selected.iter().copied().filter(|at| !done.contains_key(at)).collect();
        if failed.is_empty() {
            // The tables are up to date but the log was not released, which the run must not pass over.
            failed.push(any_part);
        }
        let tables = self.project.models_at(&failed).into_iter().cloned().collect();
        self.defer_history(
            &whole.as_part(Part::Whole { problem: None, tables }),
            task.started,
            &report,
        );
        let _ = events.send(Event::ModelFinished(Box::new(report.clone())));
        done.extend(failed.into_iter().map(|at| (at, report.clone())));
    }
}
