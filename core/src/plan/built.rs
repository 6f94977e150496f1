//! Describes how an existing table was built. The ledger stores this, and the next run is planned from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Not, RangeInclusive};

use alluvia_abi::{Identifier, Value};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::calendar::BatchState;
use super::mirror_state::TableState;
use super::version::{FollowState, Positions};
use super::witness::Witness;
use crate::Row;
use crate::project::{Materialization, Model};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Built {
    /// The `--target` that the table belongs to.
    pub target: String,
    /// The name of the project that owns the table, if its project file gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Whether the model has no file, because a program defines it through the library.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_no_file: bool,
    pub kind: BuiltAs,
    /// A digest of each part of the model's fingerprint. The parts are not stored, since they may hold secrets.
    pub definition: BTreeMap<String, String>,
    /// The model's SQL with secrets masked, so that `plan` can show what an edit changed. Long SQL is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// A hash that changes when the table is rebuilt after an edit of this model or of one that it reads.
    pub epoch: String,
    /// Whether the model was edited and then run without a rebuild since this epoch began.
    #[serde(default)]
    pub patched: bool,
    /// The epoch of each model that this one read, by model name.
    pub upstream: BTreeMap<String, String>,
    pub state: Option<Vec<(Identifier, Value)>>,
    /// Whether the table has been written to since the state query last ran on it.
    #[serde(default)]
    pub state_is_stale: bool,
    /// The cursor's column and its watermark. The watermark is NULL until the model has read a usable value.
    pub cursor: Option<(Identifier, Value)>,
    pub generation: Option<Generation>,
    /// Some values of a row of the latest write, and the expected row count. They are stored only if the ledger decides
    /// what is read next, and reveal that the table or the ledger was restored from a backup without the other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witness: Witness,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Whether the values that came from `char(n)` columns are known to have no padding.
    #[serde(default)]
    pub unpadded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Box<TableState>>,
    /// A digest of a view's or a follower's SQL as it was rendered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendered: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<FollowState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batches: Option<Box<BatchState>>,
    /// The last delete, repair or rebuild of each input that this table is known to have come after.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verified: Positions,
    /// On a remote warehouse, a digest of the query's columns when its rows were last staged or its view was defined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// On a remote warehouse, a digest of a view's layout, its inputs' columns, and its definition as the catalog then had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// Whether its new rows took so long to stage that running the query twice would cost more than it could save.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_slow: bool,
    /// Whether the lengths of its texts came from its query's, and so grow with those. An adopted table's are its owner's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_source_lengths: bool,
    /// Whether someone else made the table, and it has not been rebuilt since.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_adopted: bool,
    /// Whether another tool may build the table too.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_shared: bool,
    /// What it was called before it was last renamed, which a model that reads it may still go by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<FormerName>,
}

/// What a model and its table were called. The schema was the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FormerName {
    pub model: String,
    pub table: Identifier,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BuiltAs {
    #[default]
    View,
    Table,
    Incremental,
    Snapshot,
}

/// One build of a partitioned table. A full refresh starts a new generation, which has its own partition entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub id: String,
    pub columns: Vec<String>,
    /// True until every partition in the list has been loaded successfully for the first time.
    pub building: bool,
    /// The sequence numbers of the entries whose rows are missing from the table. It is cleared once all are reloaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<RangeInclusive<i64>>,
    /// The failures up to the entry with this number are of partitions that had left the list when it was last done whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_unlisted_failure: Option<i64>,
}

impl BuiltAs {
    pub(crate) fn of(model: &Model) -> Self {
        match &model.materialization {
            Materialization::View => Self::View,
            Materialization::Table => Self::Table,
            Materialization::Incremental(_) if model.is_snapshot() => Self::Snapshot,
            Materialization::Incremental(_) => Self::Incremental,
        }
    }
}

impl Built {
    /// Describes a table that has just been built from scratch. It has no state or watermark yet.
    pub(crate) fn new(model: &Model, target: &str, upstream: BTreeMap<String, String>) -> Self {
        let definition = definition(model);
        let epoch =
            digest(definition.iter().chain(&upstream).flat_map(|(name, part)| [name, part]));
        let (target, kind) = (target.to_owned(), BuiltAs::of(model));
        Self { target, kind, definition, epoch, upstream, unpadded: true, ..Self::default() }
    }

    /// Names the parts of the fingerprint that have changed in `model` since the table was built.
    pub(crate) fn changes(&self, model: &Model) -> Vec<String> {
        let now = definition(model);
        let parts: BTreeSet<_> = now.keys().chain(self.definition.keys()).collect();
        let differs = |part: &&String| now.get(*part) != self.definition.get(*part);
        parts.into_iter().filter(differs).cloned().collect()
    }

    /// Finds a model that this one reads and whose epoch has changed since this table was built.
    pub(crate) fn moved<'a>(&self, upstream: &'a BTreeMap<String, String>) -> Option<&'a String> {
        let moved = |(parent, epoch): &(&String, &String)| {
            self.upstream.get(*parent).is_some_and(|seen| seen != *epoch)
        };
        upstream.iter().find(moved).map(|(parent, _)| parent)
    }

    /// Whether `model` now has a different key or partitioning than the one that the table was built with.
    pub(crate) fn is_rekeyed(&self, model: &Model) -> bool {
        self.generation.is_some() != model.partitions.is_some()
            || self.changes(model).iter().any(|part| {
                ["unique_key", "partition_by", "batches", "follow"].contains(&part.as_str())
            })
    }

    pub(crate) fn state(&self) -> Option<Row> {
        self.state.clone().map(Row)
    }

    /// The cursor's watermark, once it has had a usable value.
    pub(crate) fn watermark(&self) -> Option<&Value> {
        Some(&self.cursor.as_ref()?.1).filter(|watermark| !watermark.is_null())
    }
}

fn definition(model: &Model) -> BTreeMap<String, String> {
    model.fingerprint.iter().map(|(name, part)| (name.clone(), digest([part]))).collect()
}

/// Hashes some texts into sixteen hexadecimal digits. The ledger stores these, so the algorithm must never change.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
