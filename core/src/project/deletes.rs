//! Reads what a model does with the rows whose keys its source no longer has.

use super::model::{Model, Strategy};
use super::node::Node;
use super::settings::Settings;
use crate::Result;

/// The column that says when a row was found to be gone, under `hard_deletes: mark`.
pub(crate) const DELETED_AT: &str = "_deleted_at";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Deletes {
    pub removal: Removal,
    pub bound: Option<MaxDeletes>,
}

/// What becomes of a row whose key is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Delete,
    Mark,
    /// A snapshot closes the key's current version.
    Close,
}

/// The most rows that one run may remove.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MaxDeletes {
    Rows(u64),
    /// A percentage of the table, which does not bind a small one.
    Share(f64),
}

impl MaxDeletes {
    pub(super) const USUAL: Self = Self::Share(50.0);
    const SMALL_TABLE: u64 = 1000;

    pub(crate) fn allows(self, removed: u64, of: u64) -> bool {
        match self {
            Self::Rows(most) => removed <= most,
            Self::Share(most) => {
                of <= Self::SMALL_TABLE || removed as f64 * 100.0 <= most * of as f64
            }
        }
    }

    pub(super) fn read(node: &Node) -> Result<Self> {
        let text = node.text()?;
        let bound = match text.trim().strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Share)
            }
            None => text.trim().parse().ok().map(Self::Rows),
        };
        bound.ok_or_else(|| node.must_be("a number of rows, or a percentage such as 80%"))
    }
}

pub(super) fn removal(node: &Node) -> Result<Option<Removal>> {
    node.choice(&[
        ("ignore", None),
        ("delete", Some(Removal::Delete)),
        ("mark", Some(Removal::Mark)),
    ])
}

/// Reads `hard_deletes` of a model that is not a snapshot.
pub(super) fn read(
    settings: &mut Settings<'_>,
    model: &Model,
    strategy: &Strategy,
) -> Result<Option<Deletes>> {
    // dbt's words for snapshots have no effect here, of which the user is warned.
    let is_for_snapshots = |word: String| ["invalidate", "new_record"].contains(&word.as_str());
    if settings.peek("hard_deletes").is_some_and(|node| node.name().is_ok_and(is_for_snapshots)) {
        return Ok(None);
    }
    let Some(node) = settings.take("hard_deletes")? else { return Ok(None) };
    let Some(removal) = removal(&node)? else { return Ok(None) };
    let (why, hint) = match strategy.key() {
        _ if model.partitions.is_some() => (
            "`hard_deletes` needs the keys of the whole query, which a model with partitions cannot give",
            "use `partition_overwrite`, which replaces a partition whole, or a `cursor` in place of the partitions",
        ),
        None => (
            "`hard_deletes` needs a `unique_key`",
            "name the columns that tell one row from another",
        ),
        Some(_) => return with_bound(settings, removal).map(Some),
    };
    if settings.is_own(&node) { Err(node.invalid(why).with_hint(hint)) } else { Ok(None) }
}

pub(super) fn with_bound(settings: &mut Settings<'_>, removal: Removal) -> Result<Deletes> {
    let bound = settings.read("max_deletes", MaxDeletes::read)?;
    Ok(Deletes { removal, bound: bound.or(Some(MaxDeletes::USUAL)) })
}
