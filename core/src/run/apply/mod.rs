//! `run`: carrying out a model's prepared work, as often as its `retry` allows. Each attempt starts
//! afresh from the ledger, which is why a retry never applies a write twice.

mod units;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;

use super::source::partitions::abandon_refresh;
use super::{Access, Goal, Invocation, Next, Prepared, Progress, Script, Target, Task, prepare};
use crate::ledger::Built;
use crate::project::Model;
use crate::{Cause, Error, ErrorKind, Event, ModelReport, Outcome, Phase, Result, RunKind};

impl Invocation<'_> {
    pub(super) fn run_model(
        &self,
        model: &Model,
        parents: &[usize],
        events: Sender<Event>,
    ) -> ModelReport {
        let task = self.start_task(model, parents, model.timeout, events);
        let mut progress = Progress::new(model);
        let ended = task.retrying(&mut progress, |progress| task.attempt(progress));
        let mut report = progress.report;
        if let Err(mut error) = ended.map_err(|error| task.finished(error)) {
            if progress.commit_in_doubt {
                error = error.with_hint(
                    "the reply to a commit was lost, so its rows may have landed, together with \
                     their ledger entry; either way, the next run goes on from there",
                );
            }
            let interrupted = error.kind() == ErrorKind::Interrupted;
            report.outcome = if interrupted { Outcome::Interrupted } else { Outcome::Failed };
            report.error = Some(error);
        }
        report.state.iter_mut().for_each(|state| self.project.secrets.hide_in_row(state));
        let collected = task.monitor.take_collected();
        (report.warnings, report.usage) = (collected.warnings, collected.usage);
        (report.phases, report.seconds) = (task.phases.stop(), task.clock.elapsed().as_secs_f64());
        let is_idle = self.options.is_watching && model.mirror.is_some() && report.error.is_none();
        let is_last = task.turn.as_ref().is_none_or(|turn| turn.is_last);
        if (!progress.is_recorded || report.error.is_some()) && is_last && !is_idle {
            self.defer_history(model, task.started, &report);
        } else if progress.is_recorded {
            self.defer_details(model, &task.run_id(), &report);
        }
        if let Some(turn) = &task.turn {
            report.rows += turn.earlier.rows;
            report.seconds += turn.earlier.seconds;
        }
        report
    }
}

impl Task<'_> {
    /// Whether `error` calls for another attempt.
    pub(super) fn retries(&self, error: &Error, progress: &Progress) -> bool {
        let retry = &self.model.retry;
        let may_pass = matches!(
            error.cause(),
            Some(Cause::Retryable | Cause::Conflict | Cause::OutcomeUnknown)
        );
        let matches =
            retry.if_error_matches.iter().any(|pattern| pattern.is_match(error.message()));
        // A commit in doubt always gets one more attempt, to learn what became of it.
        let attempts = retry.attempts.saturating_add(progress.commit_in_doubt.into());
        (may_pass || matches)
            && progress.failures + 1 < attempts
            && !error.is_settled()
            && self.monitor.check().is_ok()
    }

    /// Makes attempts for as long as the model's `retry` allows.
    pub(super) fn retrying(
        &self,
        progress: &mut Progress,
        mut attempt: impl FnMut(&mut Progress) -> Result<()>,
    ) -> Result<()> {
        let (pool, retry) = (&self.invocation.pool, &self.model.retry);
        let hooked = self.model.hooks().map(|hook| hook.connector.as_str());
        let connectors: BTreeSet<_> = self.model.connectors().chain(hooked).collect();
        loop {
            let reservation = pool.reserve(&connectors, &self.monitor);
            let Err(error) = attempt(progress) else { return Ok(()) };
            drop(reservation);
            if !self.retries(&error, progress) {
                pool.give_up_after(&error);
                return Err(error);
            }
            let doublings = if retry.exponential_backoff { progress.failures.min(16) } else { 0 };
            let delay = retry.delay.saturating_mul(1 << doublings);
            (progress.failures, progress.is_retry) = (progress.failures + 1, true);
            self.monitor.tell(Event::Retrying {
                model: self.model.name.clone(),
                attempt: progress.failures + 1,
                delay_seconds: delay.as_secs_f64(),
                error: self.finished(error),
            });
            self.phases.enter(Phase::Wait);
            self.monitor.sleep(delay)?;
            self.monitor.rows().store(progress.report.rows.read, Ordering::Relaxed);
            pool.discard_idle();
        }
    }

    /// Counts the time of `run` as that of hooks, if the model has any.
    fn hooking(&self, run: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.model.pre_hooks.is_empty() && self.model.post_hooks.is_empty() {
            true => run(),
            false => self.phases.during(Phase::Hooks, run),
        }
    }

    fn attempt(&self, progress: &mut Progress) -> Result<()> {
        self.check_connectors()?;
        let work = |target: &mut Target<'_>| {
            let outcome = apply_and_export(target);
            let built = target.head().built.clone();
            target.progress.report.state = built.as_ref().and_then(Built::state);
            target.progress.report.may_be_stale = built.and_then(|built| self.staleness(&built));
            outcome
        };
        let outcome = Target::with(self, Access::Write, progress, work);
        if !progress.was_overtaken {
            return outcome;
        }
        // This time it waits for the lock before it reads anything.
        self.phases.enter(Phase::Wait);
        self.monitor.rows().store(0, Ordering::Relaxed);
        Target::with(self, Access::Write, progress, work)
    }
}

fn apply_and_export(target: &mut Target<'_>) -> Result<()> {
    if !target.progress.is_applied
        && let Err(error) = apply(target)
    {
        if !target.task.retries(&error, target.progress) {
            target.export_despite(&error);
        }
        return Err(error);
    }
    target.progress.is_applied = true;
    target.export()
}

fn apply(target: &mut Target<'_>) -> Result<()> {
    if was_committed_after_all(target)? {
        return Ok(());
    }
    let task = target.task;
    task.warn_of_orphans(&mut target.staging.conns);
    for goal in [Goal::Next, Goal::Rebuild] {
        task.phases.enter(Phase::Plan);
        let Prepared { kind, reason, existing, work, .. } = prepare(target, goal)?;
        if matches!(&work, Ok(Next::Work(work)) if !work.may_be_idle && !work.script.due.is_empty())
        {
            task.phases.during(Phase::Wait, || target.hold())?;
        }
        if std::mem::replace(&mut target.progress.report.kind, kind) != kind || kind.is_none() {
            target.progress.report.reason = Some(reason.clone());
            let model = task.model.name.clone();
            kind.inspect(|&kind| task.monitor.tell(Event::ModelPlanned { model, kind, reason }));
        }
        let mut work = match work? {
            Next::Work(work) => work,
            Next::Pause { abandons_refresh } => {
                target.progress.report.outcome = Outcome::Paused;
                return if abandons_refresh { abandon_refresh(target) } else { Ok(()) };
            }
        };
        if existing.is_none() {
            target.ensure_schema()?;
        }
        task.hooking(|| work.script.start(&mut target.staging.conns))?;
        work.source.begin(target)?;
        target.note_outside_changes()?;
        let fits = units::run(target, &mut work);
        work.source.report(&mut target.progress.report);
        if fits? {
            task.phases.enter(Phase::Write);
            let is_complete = work.source.finish(target, &work.script)?;
            target.relay_touches()?;
            let end = || work.script.end(&mut target.staging.conns);
            return if is_complete { task.hooking(end) } else { Ok(()) };
        }
    }
    Ok(())
}

/// Looks for the last commit of an earlier attempt, whose reply may have been lost, and runs the
/// hooks that follow it. The lock is ours again, so that commit has either happened or never will.
fn was_committed_after_all(target: &mut Target<'_>) -> Result<bool> {
    if !target.progress.is_retry {
        return Ok(false);
    }
    let (task, address) = (target.task, &target.address);
    let found = address.find_commit(target.staging.output()?, &task.run_id())?;
    target.progress.commit_in_doubt = false;
    let Some(entry) = found else { return Ok(false) };
    target.progress.note_recorded(entry.rows);
    let (kind, state) =
        (entry.kind.unwrap_or(RunKind::Full), target.head().built.as_ref().and_then(Built::state));
    Script::new(task, kind, state, address.table.clone())
        .end(&mut target.staging.conns)
        .map(|()| true)
}
