//! What a run says while it goes.

use serde::Serialize;

use super::{ModelReport, RunKind};
use crate::{Error, Row, TestResult, Warning};

/// Something that happened in a run.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// The run has begun, and these models are in it.
    #[non_exhaustive]
    RunStarted { run_id: String, models: Vec<String> },
    /// A model has begun.
    #[non_exhaustive]
    ModelStarted { model: String },
    /// A model, or the whole run, waits for something that another process holds.
    #[non_exhaustive]
    Waiting { model: Option<String>, message: String },
    /// What a model will do, and why.
    #[non_exhaustive]
    ModelPlanned { model: String, kind: RunKind, reason: String },
    /// The rows that a model has read so far.
    #[non_exhaustive]
    Progress { model: String, rows: u64 },
    /// A partition has landed, or failed with `error`. It is number `done` of `total` due.
    #[non_exhaustive]
    PartitionFinished {
        model: String,
        key: String,
        values: Row,
        done: usize,
        total: usize,
        error: Option<Error>,
    },
    /// Neighbouring time batches within these `bounds` have landed, or one has failed with `error`. That makes `done` of
    /// `total` due.
    #[non_exhaustive]
    BatchesFinished { model: String, bounds: Row, done: usize, total: usize, error: Option<Error> },
    /// A try has failed, and try number `attempt` follows after a delay.
    #[non_exhaustive]
    Retrying { model: String, attempt: u32, delay_seconds: f64, error: Error },
    /// Something the user should know.
    #[non_exhaustive]
    Warning { model: Option<String>, warning: Warning },
    /// A model has ended, in any way.
    ModelFinished(Box<ModelReport>),
    /// A test of a build has ended, in any way.
    TestFinished(Box<TestResult>),
    /// A template has something to say, through dbt's `log` or `print`.
    #[non_exhaustive]
    Message { model: Option<String>, text: String },
}
