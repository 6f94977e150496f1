//! A table's version: what the ledger tells the models downstream of the changes to its rows.
//!
//! A release that does not know of versions leaves it out of each head that it writes, which the readers take for a change
//! that nobody recorded.

use std::collections::BTreeMap;
use std::ops::{Not, Range};

use alluvia_abi::Identifier;
use serde::{Deserialize, Serialize};

use super::built::Built;
use super::partitioning::{MOST_LISTED, Partition};
use crate::clock;
use crate::project::Model;

/// Beyond this many, the oldest touched ranges are joined into one.
const MOST_TOUCHES: usize = 32;

/// A head holds this list up to twice, and some warehouses keep 65,535 bytes in a column.
const MOST_LISTED_BYTES: usize = 6_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Version {
    /// It grows with each commit that changes the table. It is the time of that commit, so that a table which is put back
    /// from a backup never reaches the same number with other rows.
    pub number: i64,
    /// The change record, if there is one that leads up to this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<ChangeRecord>,
    /// The latest change that was not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<(i64, Gap)>,
    /// Whether rows may have changed since this number was given, because the warehouse could not do both at once.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_open: bool,
    /// The latest change that deleted rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<i64>,
    /// The latest rebuild or repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<(i64, Rewrite)>,
    /// The ranges of time whose rows changed, here or upstream, oldest first and each with a number that grows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub touches: Vec<(i64, Range<i64>)>,
    /// For each input, the last of its touches that are among these.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub relayed: Positions,
    /// What the model's last export left, and what has changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exported: Option<Exported>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exported {
    /// A digest of the manifest that it wrote.
    pub manifest: String,
    /// A digest of the way in which it cut the table.
    partitioning: String,
    /// The files equal the table of this version, except in these partitions.
    until: i64,
    changed: Vec<Partition>,
}

impl Exported {
    pub(crate) fn new(manifest: String, partitioning: String, version: i64) -> Self {
        Self { manifest, partitioning, until: version, changed: Vec::new() }
    }

    /// The partitions that have changed, if every commit up to this `version` has listed its own.
    pub(crate) fn changed_until(&self, version: i64, partitioning: &str) -> Option<&[Partition]> {
        (self.until == version && self.partitioning == partitioning).then_some(&self.changed)
    }

    /// Adds those of the commit that leads to `version`. If the head has no room for them, it stays behind.
    pub(crate) fn advance(&mut self, version: i64, partitions: &[Partition]) {
        let mut changed = self.changed.clone();
        for partition in partitions {
            if !changed.contains(partition) {
                changed.push(partition.clone());
            }
        }
        let fits = serde_json::to_vec(&changed).is_ok_and(|json| json.len() <= MOST_LISTED_BYTES);
        if fits && changed.len() <= MOST_LISTED {
            (self.until, self.changed) = (version, changed);
        }
    }
}

/// A number for each of some models, by name.
pub(crate) type Positions = BTreeMap<String, i64>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangeRecord {
    pub columns: Vec<Identifier>,
    /// It has at most so many rows.
    pub rows: u64,
}

/// Why a change was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gap {
    Rebuilt,
    Columns,
    Defaults,
    Hook,
    Restored,
    Unfollowed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rewrite {
    Rebuilt,
    Repaired,
}

/// A follower's checkpoint, which commits with its rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FollowState {
    /// The version of each table that its rows agree with, if that is known.
    pub positions: Option<Positions>,
    /// Its key as its query spells it, which its table may not.
    pub key: Vec<Identifier>,
    /// How many keys it had when they were last counted.
    pub keys: u64,
}

impl Gap {
    /// What happened to the table, to follow its name.
    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Rebuilt => "was rebuilt",
            Self::Columns => "has other columns now",
            Self::Defaults => "has a followed column that its warehouse fills",
            Self::Hook => "was written by a hook",
            Self::Restored => "was put back from a backup",
            Self::Unfollowed => "changed while its changes were not recorded",
        }
    }
}

fn after(number: i64) -> i64 {
    i64::try_from(clock::now() / 1000).unwrap_or(0).max(number.saturating_add(1))
}

impl Version {
    /// The version of a head that has none, which differs for each commit of such heads.
    pub(crate) fn unknown(sequence: i64) -> Self {
        Self { number: -sequence, ..Self::default() }
    }

    pub(crate) fn advance(&mut self) {
        (self.number, self.is_open) = (after(self.number), false);
    }

    /// Advances over a change that was not recorded, which ends the record.
    pub(crate) fn skip(&mut self, gap: Gap) {
        self.advance();
        (self.record, self.gap) = (None, Some((self.number, gap)));
    }

    pub(crate) fn last_touch(&self) -> i64 {
        self.touches.last().map_or(0, |(number, _)| *number)
    }

    pub(crate) fn touches_after(&self, seen: i64) -> impl Iterator<Item = Range<i64>> {
        self.touches
            .iter()
            .filter(move |(number, _)| *number > seen)
            .map(|(_, range)| range.clone())
    }

    /// Notes that the rows of a range of time have changed. It is in seconds since 1970.
    pub(crate) fn touch(&mut self, range: Range<i64>) {
        let number = after(self.last_touch());
        self.touches.retain(|(_, earlier)| earlier.start < range.start || earlier.end > range.end);
        self.touches.push((number, range));
        if self.touches.len() > MOST_TOUCHES {
            let (_, oldest) = self.touches.remove(0);
            let (_, next) = &mut self.touches[0];
            *next = next.start.min(oldest.start)..next.end.max(oldest.end);
        }
    }

    /// The latest change that a model which reads only new rows cannot have seen, with its number.
    fn upset(&self, sees_deletes: bool) -> Option<(i64, &'static str)> {
        let deleted =
            self.deleted.filter(|_| !sees_deletes).map(|number| (number, "has deleted rows"));
        let rewritten = self.rewritten.map(|(number, how)| {
            (number, if how == Rewrite::Rebuilt { "was rebuilt" } else { "was repaired" })
        });
        deleted.into_iter().chain(rewritten).max_by_key(|(number, _)| *number)
    }
}

/// What a table that has just been built or verified has seen of its `inputs`, for [`staleness`].
pub(crate) fn upsets(inputs: &BTreeMap<String, Version>) -> Positions {
    inputs
        .iter()
        .filter_map(|(name, version)| Some((name.clone(), version.upset(false)?.0)))
        .collect()
}

/// Why the table of a model that reads only new rows may no longer equal its rebuild.
pub(crate) fn staleness(
    model: &Model,
    built: &Built,
    inputs: &BTreeMap<String, Version>,
) -> Option<String> {
    inputs.iter().find_map(|(name, version)| {
        let (number, what) = version.upset(model.deletes().is_some())?;
        built.verified.get(name).is_none_or(|seen| *seen < number).then(|| format!("{name} {what}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_lags_far_behind_still_meets_every_touched_range() {
        let mut version = Version::default();
        (0..100).for_each(|day| version.touch(day..day + 1));
        let seen = version.last_touch();
        version.touch(7..8);
        assert_eq!(version.touches.len(), MOST_TOUCHES);
        assert!((0..100).all(|day| version.touches_after(0).any(|range| range.contains(&day))));
        assert_eq!(
            Vec::from_iter(version.touches_after(seen).map(|range| (range.start, range.end))),
            [(7, 8)]
        );
    }
}
