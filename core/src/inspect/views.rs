//! What the commands that only look give back.

use alluvia_abi::Value;
use serde::Serialize;

use crate::row::serialize_optional;
use crate::{Error, HistoryEntry, Location, ModelFreshness, PartitionCounts, Row, Warning};

/// A model as the project defines it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name.
    pub model: String,
    /// Its file.
    pub location: Location,
    /// `view`, `table`, `incremental` or `snapshot`; or `mirror`, for a mirror whose tables are not known yet.
    pub materialized: &'static str,
    /// For an incremental model: `append`, `merge`, `delete+insert`, `partition_overwrite`, `follow` or `batches`.
    pub strategy: Option<&'static str>,
    /// The connector that its query runs on.
    pub connector: String,
    /// The connector that holds its table.
    pub output_connector: String,
    /// Whether it has partitions.
    pub partitioned: bool,
    /// Its tags.
    pub tags: Vec<String>,
    /// The models that it reads.
    pub depends_on: Vec<String>,
    /// Whether a full refresh does more than a usual run. For the command line; no part of the stable API.
    #[doc(hidden)]
    #[serde(skip)]
    pub takes_full_refresh: bool,
}

/// Where a model stands.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelStatus {
    /// Its definition.
    #[serde(flatten)]
    pub info: ModelInfo,
    /// Its table, as `schema.name`, unless the connector cannot be opened.
    pub table: Option<String>,
    /// Whether the table exists.
    pub exists: bool,
    /// The parts of its definition that have changed since it last ran.
    pub changed: Vec<String>,
    /// The values of its state query.
    pub state: Option<Row>,
    /// Its cursor's watermark.
    #[serde(serialize_with = "serialize_optional")]
    pub watermark: Option<Value>,
    /// The partitions in its ledger: `listed` counts all that have ever run, and `failed` leaves out those that a run
    /// has since found gone from the list.
    pub partitions: Option<PartitionCounts>,
    /// Its time batches, once it has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<BatchStatus>,
    /// The column of its cursor or its batches. The table misses a change that this column does not show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rests_on: Option<String>,
    /// Why it may no longer equal a rebuild, if it reads only new rows and an input has changed its old ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_be_stale: Option<String>,
    /// For a mirrored table, where it comes from and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<MirrorStatus>,
    /// How it stands against its `freshness`, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freshness: Option<ModelFreshness>,
    /// Its latest run.
    pub last_run: Option<HistoryEntry>,
    /// Why its ledger could not be read.
    pub error: Option<Error>,
    /// What the user should know of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// A model's time batches, from its `begin` until now.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BatchStatus {
    /// `hour`, `day`, `week`, `month` or `year`.
    pub size: &'static str,
    /// The runs of neighbouring batches that stand alike, oldest first.
    pub ranges: Vec<BatchRange>,
}

/// Neighbouring batches that stand alike.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BatchRange {
    /// The local time at which the first begins, as `2024-01-31T00:00:00`.
    pub start: String,
    /// The local time at which the last ends.
    pub end: String,
    /// How many they are.
    pub batches: usize,
    /// Where they stand.
    pub standing: BatchStanding,
}

/// Where a time batch stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BatchStanding {
    /// It ran after its time was over.
    Done,
    /// It has run, and must run again.
    Open,
    /// It failed last time.
    Failed,
    /// It has never run.
    Missing,
}

/// How a mirrored table is kept up to date.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MirrorStatus {
    /// The mirror's name.
    pub name: String,
    /// The source's table, as `schema.name`.
    pub source: String,
    /// How its changes were last found, and why in that way. It begins with `log`, `row versions`, `cursor`,
    /// `all rows`, or `kept` if the source has dropped it. Only a cursor can miss a change.
    pub method: String,
    /// What the mirror's log costs the source, if it has one and the source answered.
    pub log: Option<LogUse>,
}

/// The log that a source keeps for a mirror.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LogUse {
    /// The source's name for what keeps it, such as a replication slot.
    pub slot: String,
    /// Its size.
    pub held_bytes: u64,
}

/// Where a partition stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// It is new, or its watermark has advanced.
    Pending,
    /// Its rows are in the table.
    Done,
    /// It failed last time.
    Errored,
}

/// One partition of a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The key that [`RunOptions::partitions`](crate::RunOptions::partitions) takes.
    pub key: String,
    /// Its row in the list.
    pub values: Row,
    /// Where it stands.
    pub state: PartitionState,
    /// Whether the list still has it. One that vanished keeps its rows.
    pub listed: bool,
    /// The rows that it gave when it last ran.
    pub rows: Option<u64>,
    /// When it last ran.
    pub finished_at: Option<String>,
    /// Why it failed.
    pub error: Option<String>,
}

/// A model's partitions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionList {
    /// Those in the list, in its order, then those that only the ledger has.
    pub partitions: Vec<PartitionStatus>,
    /// Why the list could not be made. The partitions are then the ledger's alone.
    pub error: Option<Error>,
}

/// Whether a connector works.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConnectorCheck {
    /// Its name.
    pub connector: String,
    /// Its driver.
    pub driver: Option<String>,
    /// The server's name and version, if it answered a query.
    pub server: Option<String>,
    /// Keys that its adapter does not know.
    pub warnings: Vec<crate::Warning>,
    /// Why it does not work.
    pub error: Option<Error>,
}
