//! Taking models through their one path. [`prepare`] decides a model's kind of run and opens its
//! [`source`], which yields units of work. Then `compile` prints the result, [`dry_run`] explains
//! it, [`apply`] carries it out, and [`verify`] carries it out beside the table.
//!
//! ```text
//! lock → read ledger → prepare → for each unit: render → stage → check
//!                                  → BEGIN  write · tests · checkpoint  COMMIT → clean up
//! ```

mod apply;
mod checks;
mod compile;
mod contract;
mod dry_run;
mod error_line;
mod existing;
mod export;
mod files;
mod glob;
mod heads;
mod invocation;
mod lineage;
mod listing;
mod log;
pub(crate) mod model_tests;
pub(crate) mod orphans;
mod prepare;
mod prune;
mod publish;
mod query_tests;
mod queue;
mod rename;
mod run_hooks;
mod script;
mod snapshot_call;
mod source;
mod spool;
mod staging;
mod stopwatch;
mod survey;
mod target;
mod task;
mod unit;
mod usage;
mod verify;

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use self::checks::Checks;
pub use self::compile::Compiled;
pub use self::dry_run::{DueBatches, DuePartitions, ModelPlan, SchemaChange, Statement};
use self::existing::Existing;
use self::invocation::Invocation;
use self::prepare::{Goal, Next, Prepared, Start, Work, prepare};
pub use self::prune::{Orphan, PruneOptions, PruneOutcome};
pub use self::rename::Renamed;
use self::script::{HookScope, Script};
pub use self::snapshot_call::{Snapshot, SnapshotStrategy};
use self::source::Source;
pub(crate) use self::source::partitions::list_as_next_run;
use self::staging::{Staged, Staging};
use self::target::{Access, Checkpoint, Progress, Successor, Target, Write};
use self::task::Task;
use self::unit::Unit;
pub use self::verify::{DifferentRow, Drift, Verdict, Verification};
use crate::feed::Feed;
use crate::health::GRACE;
use crate::mirror::ListFrom;
use crate::project::{Model, Picked};
use crate::{Event, Project, Result, RunOptions, RunReport, Selection, Warning, failpoint};

impl Project {
    /// Brings the selected models up to date, telling `observer` on this thread how it goes.
    ///
    /// It fails only if nothing could be started; a model's failure is in the report.
    pub fn run(&self, options: &RunOptions, observer: impl FnMut(&Event)) -> Result<RunReport> {
        let listed = self.with_mirrored_tables(&options.selection, ListFrom::Source)?;
        let project = listed.as_ref().unwrap_or(self);
        project.run_picked(&project.pick_for_run(&options.selection)?, options, observer)
    }

    /// As [`run`](Self::run), with seeds, snapshots and tests too. Each test follows what it reads, and if it fails, the
    /// models below are skipped.
    pub fn build(&self, options: &RunOptions, observer: impl FnMut(&Event)) -> Result<RunReport> {
        let listed = self.with_mirrored_tables(&options.selection, ListFrom::Source)?;
        let project = listed.as_ref().unwrap_or(self);
        project.run_picked(&project.pick(&options.selection)?, options, observer)
    }

    /// As [`run`](Self::run), for these models, which come in dependency order.
    pub(crate) fn run_models(
        &self,
        order: &[usize],
        options: &RunOptions,
        observer: impl FnMut(&Event),
    ) -> Result<RunReport> {
        self.run_picked(&Picked { models: order.to_vec(), ..Picked::default() }, options, observer)
    }

    pub(crate) fn run_picked(
        &self,
        picked: &Picked,
        options: &RunOptions,
        mut observer: impl FnMut(&Event),
    ) -> Result<RunReport> {
        let order = &picked.models;
        if let Some(project) = self.with_tables_of(order, ListFrom::Source)? {
            let names = self.models_at(order);
            let is_meant =
                |at: &usize| names.iter().any(|it| project.files.models[*at].answers_to(&it.name));
            let order: Vec<_> = project.graph.order().iter().copied().filter(is_meant).collect();
            return project.run_picked(
                &Picked { models: order, tests: picked.tests.clone(), ..Picked::default() },
                options,
                observer,
            );
        }
        let started = Instant::now();
        let models = self.models_at(order);
        usage::check_options(options, &models)?;
        let mut run = Invocation::new(self, options, HookScope::All);
        let mut feed = Feed::new(self, &run.id, options.is_watching);
        let mut observer = |event: &Event| {
            feed.tell(event);
            observer(event);
        };
        let names: Vec<_> = models.iter().map(|model| model.name.clone()).collect();
        let ids = picked.tests.iter().filter_map(|at| self.files.query_tests[*at].id.clone());
        run.facts.selected = names.iter().cloned().chain(ids).collect();
        observer(&Event::RunStarted { run_id: run.id.clone(), models: names });
        picked
            .warnings
            .iter()
            .for_each(|it| observer(&Event::Warning { model: None, warning: it.clone() }));
        let (mut report, described) = std::thread::scope(|scope| {
            let describing =
                scope.spawn(|| self.files.record_project(&|text| self.secrets.hide_known(text)));
            (
                observed(&mut observer, |events| run.carry_out(picked, events)),
                describing.join().unwrap_or(Ok(())),
            )
        });
        (report.seconds, report.interrupted) =
            (started.elapsed().as_secs_f64(), self.options.interrupt.is_raised());
        // The tables are built, so a file that cannot be written fails nothing.
        if let Err(error) = self.files.record_run(&report).and(described) {
            observer(&Event::Warning { model: None, warning: Warning::new(error.message(), None) });
        }
        let findings = self.findings_of(&report, &models, !options.is_watching, &run.pool);
        drop(run);
        let patience = if options.is_one_of_many { Duration::ZERO } else { GRACE };
        for warning in self.raise_alerts(&findings, patience) {
            observer(&Event::Warning { model: None, warning });
        }
        Ok(report)
    }

    /// Does `work` on each selected model in turn, for a command that does not run them.
    fn go_through<T: Send>(
        &self,
        selection: &Selection,
        options: &RunOptions,
        observer: impl FnMut(&Event),
        mut work: impl FnMut(&Invocation<'_>, usize, &Sender<Event>) -> T + Send,
    ) -> Result<Vec<T>> {
        let order = self.select(selection)?;
        let run = Invocation::new(self, options, HookScope::Session);
        Ok(observed(observer, |events| {
            let each = || order.iter().map(|index| work(&run, *index, &events)).collect();
            run.with_connectors(&self.models_at(&order), &events, each)
        }))
    }
}

/// Does `work` on another thread, and tells its events to `observer` on this one.
fn observed<T: Send>(
    mut observer: impl FnMut(&Event),
    work: impl FnOnce(Sender<Event>) -> T + Send,
) -> T {
    let (events, heard) = channel();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(queue::STACK_BYTES);
        let worker = thread.spawn_scoped(scope, || work(events)).expect("a thread can be started");
        heard.iter().for_each(|event| observer(&event));
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Whether the selection gives the model's own name, and does not merely match it.
fn is_named(options: &RunOptions, model: &Model) -> bool {
    let selectors = options.selection.select.iter().flat_map(|words| words.split([' ', ',']));
    options.selection.models.contains(&model.name)
        || options.selection.select.contains(&model.name)
        || selectors.map(|selector| selector.trim_matches('+')).any(|name| name == model.name)
}
