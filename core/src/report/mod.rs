//! What a run says while it goes and when it ends. All of it serialises to the JSON that the
//! command line prints.

mod counts;
mod event;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::counts::{BatchCounts, ExportCounts, PartitionCounts, RowCounts};
pub use self::event::Event;
use crate::{Error, Row, TestOutcome, TestResult, Warning};

/// What kind of run a model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// There was no table, or an empty one.
    First,
    /// Only what changed was processed.
    Incremental,
    /// The table was built anew and swapped in.
    Full,
    /// A view was defined.
    View,
    /// Rows that had drifted were mended.
    Repair,
}

/// How a model ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It is up to date.
    Succeeded,
    /// It, or one of its partitions, failed.
    Failed,
    /// It changed under `change_mode: manual`, and waits for a refresh.
    Paused,
    /// It did not start: something it needs failed, or the run was stopping.
    Skipped,
    /// It was stopped and rolled back.
    Interrupted,
}

/// A part of a model's run, by which its time is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Connecting, taking the lock, reading the ledger, and pausing before a retry.
    Wait,
    /// Finding out what is due, as by listing partitions or changed keys.
    Plan,
    /// Running the model's hooks.
    Hooks,
    /// Running the query, and bringing its rows to the table's warehouse.
    Read,
    /// Comparing those rows with the table and its rules.
    Check,
    /// Writing, testing and committing.
    Write,
    /// Bringing the Parquet files of its `export` up to date.
    Export,
    /// Dropping the stages and releasing the lock.
    Finish,
}

/// The reasons for the run of a view that is the same as before.
pub(crate) const VIEW_DEFINED_AGAIN: &str = "a view is defined by every run";
pub(crate) const VIEW_LEFT_ALONE: &str = "the view is as it was last defined";

/// What a run did to one model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelReport {
    /// The model's name.
    pub model: String,
    /// How it ended.
    pub outcome: Outcome,
    /// What kind of run it had, if it got that far.
    pub kind: Option<RunKind>,
    /// Why it had that kind, or why it was paused or skipped.
    pub reason: Option<String>,
    /// The rows that were committed.
    pub rows: RowCounts,
    /// Its partitions, if it has any.
    pub partitions: Option<PartitionCounts>,
    /// Its time batches, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<BatchCounts>,
    /// Its Parquet files, if it has an `export` and they are up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export: Option<ExportCounts>,
    /// How many keys it recomputed, if it is a follower and was not rebuilt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<u64>,
    /// Why it may no longer equal a rebuild, if it reads only new rows and an input has changed its old ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_be_stale: Option<String>,
    /// Its state after the run.
    pub state: Option<Row>,
    /// Costs that its adapters reported, such as `bytes_billed`.
    pub usage: BTreeMap<String, u64>,
    /// How long it took.
    pub seconds: f64,
    /// How many of those seconds each phase took.
    pub phases: BTreeMap<Phase, f64>,
    /// What it warned of.
    pub warnings: Vec<Warning>,
    /// Why it failed.
    pub error: Option<Error>,
}

impl ModelReport {
    pub(crate) fn new(model: &str, outcome: Outcome) -> Self {
        Self {
            model: model.to_owned(),
            outcome,
            kind: None,
            reason: None,
            rows: RowCounts::default(),
            partitions: None,
            batches: None,
            export: None,
            keys: None,
            may_be_stale: None,
            state: None,
            usage: BTreeMap::new(),
            seconds: 0.0,
            phases: BTreeMap::new(),
            warnings: Vec::new(),
            error: None,
        }
    }

    /// Whether it succeeded and had nothing new. For the command line; no part of the stable API.
    #[doc(hidden)]
    pub fn is_idle(&self) -> bool {
        let is_same = match self.kind {
            _ if self.export.is_some_and(|files| files.written + files.removed > 0) => false,
            Some(RunKind::Incremental) => {
                self.rows == RowCounts { read: self.rows.read, ..RowCounts::default() }
                    && self.partitions.is_none_or(|counts| counts.succeeded == 0)
            }
            Some(RunKind::View) => {
                matches!(self.reason.as_deref(), Some(VIEW_DEFINED_AGAIN | VIEW_LEFT_ALONE))
            }
            _ => false,
        };
        is_same && self.outcome == Outcome::Succeeded && self.may_be_stale.is_none()
    }
}

/// What became of a hook at the start or the end of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HookReport {
    /// Its name, such as `shop-on-run-end-0`.
    pub name: String,
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took.
    pub seconds: f64,
    /// Why it failed.
    pub error: Option<Error>,
}

/// What became of the copy that a connector's `publish` asks for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Publication {
    /// The connector's name.
    pub connector: String,
    /// Where the copy lies.
    pub path: String,
    /// Whether it was replaced. One that is up to date is not.
    pub replaced: bool,
    /// How long it took.
    pub seconds: f64,
    /// Why it is out of date.
    pub error: Option<Error>,
}

/// What a run did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// The run's name in the ledger.
    pub run_id: String,
    /// Each selected model, in dependency order.
    pub models: Vec<ModelReport>,
    /// Each test of a build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<TestResult>,
    /// Each hook at the start or the end of the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookReport>,
    /// The published copy of each connector that its models write to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub published: Vec<Publication>,
    /// How long it took.
    pub seconds: f64,
    /// Whether it was interrupted.
    pub interrupted: bool,
}

impl RunReport {
    /// Whether every model succeeded, and no test, hook or publication failed.
    pub fn succeeded(&self) -> bool {
        self.models.iter().all(|model| model.outcome == Outcome::Succeeded)
            && self.tests.iter().all(|test| test.outcome != TestOutcome::Failed)
            && self.hooks.iter().all(|hook| hook.outcome == Outcome::Succeeded)
            && self.published.iter().all(|copy| copy.error.is_none())
    }

    /// The report of the model with this name.
    pub fn model(&self, name: &str) -> Option<&ModelReport> {
        self.models.iter().find(|model| model.model == name)
    }
}

/// One past run of one model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The run's name.
    pub run_id: String,
    /// The model's name.
    pub model: String,
    /// When the model began, as `2024-01-31T10:00:00.031153Z`.
    pub started_at: String,
    /// How long it took.
    pub seconds: f64,
    /// How it ended.
    pub outcome: Outcome,
    /// What kind of run it had.
    pub kind: Option<RunKind>,
    /// The rows that were committed.
    pub rows: RowCounts,
    /// Why it failed.
    pub error: Option<String>,
    /// How many seconds each phase took. Only [`history`](crate::Project::history) gives these, and a killed run has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub phases: BTreeMap<Phase, f64>,
    /// The statement that failed, which also only `history` gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
}
