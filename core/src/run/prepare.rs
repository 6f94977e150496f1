//! Preparing a model: deciding its kind of run and finding its units of work, without changing its
//! table or its ledger. `compile`, `plan`, `run` and `verify` all start from [`prepare`].

use alluvia_abi::{TableInfo, Value};

use super::source::partitions::{self, Destination};
use super::source::{batches, follow, mirror, query};
use super::{Existing, Script, Source, Target};
use crate::ledger::Built;
use crate::plan::decide::{Action, Decision};
use crate::{DueBatches, DuePartitions, Result, Row, RunKind};

/// The reason for [`Goal::Rebuild`].
pub(super) const COLUMNS_CHANGED: &str = "its columns changed";

/// What a model is prepared for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Whatever the ledger, the table and the user's options call for.
    Next,
    /// The full refresh that follows when a unit of [`Next`](Self::Next) brings other columns.
    Rebuild,
    /// A first build, as if neither the table nor the ledger existed. It needs no connection to them.
    First,
    /// An incremental run from the ledger as it stands, whatever has happened to the table.
    Increment,
    /// A full build beside the table, to compare with it. It may leave out the units that the
    /// table has never taken.
    Compare { only_written: bool },
}

/// What a command should do with a model, and why.
pub(crate) struct Prepared<'a> {
    /// The kind of run, or none if the model is paused.
    pub kind: Option<RunKind>,
    pub reason: String,
    /// The epoch that the table will have afterwards, which its dependants compare with theirs.
    pub epoch: Option<String>,
    /// The model's table or view as it stands.
    pub existing: Option<TableInfo>,
    /// The work, or why it cannot be done. The kind of run is known and reported either way.
    pub work: Result<Next<'a>>,
}

pub(crate) enum Next<'a> {
    Work(Box<Work<'a>>),
    /// The model does not run. If `abandons_refresh` is set, any unfinished full refresh is discarded.
    Pause {
        abandons_refresh: bool,
    },
}

/// The units that are due with their SQL and hooks, and the source that knows how to write them.
pub(crate) struct Work<'a> {
    pub script: Script<'a>,
    pub source: Box<dyn Source + 'a>,
    /// How many units may be read at once.
    pub concurrency: usize,
    /// Whether the table that the units are written to already has rows and settled columns.
    pub has_rows: bool,
    /// Whether its one unit may turn out to need no write, which a run then finds without the lock.
    pub may_be_idle: bool,
    /// The cursor's watermark that an incremental run starts from.
    pub watermark: Option<Value>,
    pub partitions: Option<DuePartitions>,
    /// The first partition in the list, whether it is due or not.
    pub first_listed: Option<Row>,
    pub batches: Option<DueBatches>,
    /// How many keys a follower recomputes, unless it is rebuilt.
    pub keys: Option<u64>,
    /// For a mirrored table, how its changes are found.
    pub method: Option<String>,
    /// The kind of run and its reason, where the source knows better than what was decided.
    pub kind: Option<RunKind>,
    pub detour: Option<String>,
}

/// The decision on a model, from which its source is opened.
pub(crate) struct Start {
    pub goal: Goal,
    pub action: Action,
    pub kind: RunKind,
    pub reason: String,
    /// The ledger's entry for the table when the work begins.
    pub built: Built,
    pub existing: Existing,
    /// Where the partitions go, if the model has any.
    pub destination: Option<Destination>,
}

pub(super) fn prepare<'a>(target: &mut Target<'a>, goal: Goal) -> Result<Prepared<'a>> {
    let mut start = Start::decide(target, goal)?;
    let (mut kind, mut reason, epoch) =
        (start.kind, start.reason.clone(), start.built.epoch.clone());
    let existing = start.existing.table.clone();
    let paused = |reason, abandons_refresh, existing| {
        let work = Ok(Next::Pause { abandons_refresh });
        Ok(Prepared { kind: None, reason, epoch: None, existing, work })
    };
    if start.action == Action::Pause {
        return paused(reason, false, existing);
    }
    let model = target.task.model;
    let opened = match model.partitions.as_ref().zip(start.destination.take()) {
        Some((list, destination)) => partitions::open(target, list, &destination, start),
        None if let Some(table) = model.mirrored_table() => {
            mirror::open(target, table, start).map(Ok)
        }
        None if let Some(follow) = &model.follow => follow::open(target, follow, start).map(Ok),
        None if let Some(batches) = &model.batches => batches::open(target, batches, start).map(Ok),
        None => query::open(target, start).map(Ok),
    };
    let work = match opened {
        Ok(Err(reason)) => return paused(reason, true, existing),
        Ok(Ok(mut work)) => {
            (kind, reason) = (work.kind.unwrap_or(kind), work.detour.take().unwrap_or(reason));
            Ok(Next::Work(Box::new(work)))
        }
        Err(error) => Err(error),
    };
    Ok(Prepared { kind: Some(kind), reason, epoch: Some(epoch), existing, work })
}

impl Start {
    pub(super) fn decide(target: &mut Target<'_>, goal: Goal) -> Result<Self> {
        target.check_not_renaming()?;
        let existing = match goal {
            Goal::First | Goal::Compare { .. } => Existing::default(),
            Goal::Next | Goal::Rebuild | Goal::Increment => Existing::read(target)?,
        };
        let forced = |action| Decision { action, reason: String::new() };
        let Decision { action, mut reason } = match goal {
            _ if target.task.model.mirrored_table().is_some_and(|table| table.is_gone) => {
                Decision {
                    action: Action::Incremental,
                    reason: "the source no longer has it".to_owned(),
                }
            }
            Goal::Next | Goal::First => existing.decide(target)?,
            Goal::Rebuild => Decision { action: Action::Full, reason: COLUMNS_CHANGED.to_owned() },
            Goal::Increment => forced(Action::Incremental),
            Goal::Compare { .. } => forced(Action::Full),
        };
        let (mut kind, mut destination) = (action.kind(), None);
        let mut continues = matches!(action, Action::Incremental | Action::Fill);
        if target.task.model.partitions.is_some() && action != Action::Pause {
            let chosen = match goal {
                Goal::Next | Goal::Increment => Destination::choose(target, action, &existing)?,
                Goal::Rebuild | Goal::Compare { .. } => Destination::Aside(None),
                Goal::First => Destination::InPlace(None),
            };
            (kind, reason) = (chosen.kind(), chosen.reason(reason));
            continues = matches!(chosen, Destination::InPlace(Some(_)));
            destination = Some(chosen);
        }
        let built = if continues { target.continued() } else { target.rebuilt() };
        Ok(Self { goal, action, kind, reason, built, existing, destination })
    }

    /// The model's templates as this run sees them. If the ledger lacks the state, as for an adopted
    /// table, or a crash kept the state from following its rows, it is computed here.
    pub(super) fn script<'a>(&mut self, target: &mut Target<'a>) -> Result<Script<'a>> {
        let (task, built) = (target.task, &mut self.built);
        let incremental = self.kind == RunKind::Incremental;
        if incremental && (built.state.is_none() || built.state_is_stale) {
            let earlier = built.state();
            let mut context = task.context();
            (context.incremental, context.state) = (earlier.is_some(), earlier.as_ref());
            task.update_state(&mut target.staging.conns, built, context)?;
        }
        let state = built.state().filter(|_| incremental);
        Ok(Script::new(task, self.kind, state, target.address.table.clone()))
    }
}

impl<'a> Work<'a> {
    pub(super) fn new(script: Script<'a>, source: impl Source + 'a) -> Self {
        Self {
            script,
            source: Box::new(source),
            concurrency: 1,
            has_rows: false,
            may_be_idle: false,
            watermark: None,
            partitions: None,
            first_listed: None,
            batches: None,
            keys: None,
            method: None,
            kind: None,
            detour: None,
        }
    }
}
