//! What a plan says of a model.

use alluvia_abi::Value;
use serde::Serialize;

use crate::row::serialize_optional;
use crate::{Error, Outcome, Row, RowCounts, RunKind, Warning};

/// What the next run would do to one model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelPlan {
    /// The model's name.
    pub model: String,
    /// How it would end, as far as the plan looked.
    pub outcome: Outcome,
    /// What kind of run it would have.
    pub kind: Option<RunKind>,
    /// Why it would have that kind, or be paused or skipped.
    pub reason: Option<String>,
    /// For a mirrored table, how its changes are found, and why in that way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The parts of its definition that have changed since it last ran.
    pub changed: Vec<String>,
    /// How its SQL has changed, as a unified diff.
    pub diff: Option<String>,
    /// The state that an incremental run would start from.
    pub state: Option<Row>,
    /// The cursor's watermark that it would start from.
    #[serde(serialize_with = "serialize_optional")]
    pub watermark: Option<Value>,
    /// The partitions that would run.
    pub partitions: Option<DuePartitions>,
    /// The time batches that would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<DueBatches>,
    /// How many keys it would recompute, if it is a follower and would not be rebuilt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<u64>,
    /// The counts that the run would report, if they were asked for and can be known.
    pub rows: Option<RowCounts>,
    /// How the query's columns differ from the table's, if the query was run and they do.
    pub schema_change: Option<SchemaChange>,
    /// What could make the run differ from this plan, though no source changed meanwhile.
    pub caveats: Vec<String>,
    /// The statements that read and write its rows, if they were asked for.
    pub statements: Vec<Statement>,
    /// What it would warn of.
    pub warnings: Vec<Warning>,
    /// Why it would fail.
    pub error: Option<Error>,
}

impl ModelPlan {
    pub(super) fn new(model: &str) -> Self {
        Self {
            model: model.to_owned(),
            outcome: Outcome::Succeeded,
            kind: None,
            reason: None,
            method: None,
            changed: Vec::new(),
            diff: None,
            state: None,
            watermark: None,
            partitions: None,
            batches: None,
            keys: None,
            rows: None,
            schema_change: None,
            caveats: Vec::new(),
            statements: Vec::new(),
            warnings: Vec::new(),
            error: None,
        }
    }
}

/// Why a model's partitions would run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DuePartitions {
    /// Those that the list holds, due or not.
    pub listed: usize,
    /// Those that have never run.
    pub new: usize,
    /// Those whose watermark has advanced.
    pub changed: usize,
    /// Those that failed last time.
    pub failed: usize,
}

/// Why a model's time batches would run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DueBatches {
    /// Those that have never run.
    pub missing: usize,
    /// Those that ran before their time was over, or before an input changed within it.
    pub open: usize,
    /// Those that failed last time.
    pub failed: usize,
    /// Those that are done, and within the `lookback`.
    pub again: usize,
}

/// The columns in which the query and the table differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SchemaChange {
    /// Those that the table would gain.
    pub added: Vec<String>,
    /// Those that the query gives and the table would not take.
    pub discarded: Vec<String>,
    /// Those that the query lacks. A rebuild drops them, and an incremental run leaves them NULL.
    pub missing: Vec<String>,
    /// Those that would take a wider type.
    pub widened: Vec<String>,
}

/// SQL that a run would send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Statement {
    /// Where it would run.
    pub connector: String,
    /// Its text, with secrets hidden.
    pub sql: String,
}
