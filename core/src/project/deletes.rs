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

/// The values of `hard_deletes` that only snapshots have, here or in dbt, and those that only other models have.
pub(super) const OF_SNAPSHOTS: [&str; 2] = ["invalidate", "new_record"];
pub(super) const OF_MODELS: [&str; 2] = ["delete", "mark"];

fn is_among(node: &Node, words: &[&str]) -> bool {
    node.name().is_ok_and(|word| words.contains(&word.to_lowercase().as_str()))
}

/// Forgets a project's default for `hard_deletes` if it is one of these, which are for another kind of model.
pub(super) fn skip_default(settings: &mut Settings<'_>, words: &[&str]) {
    if settings
        .peek("hard_deletes")
        .is_some_and(|node| !settings.is_own(node) && is_among(node, words))
    {
        settings.take_written("hard_deletes");
    }
}

/// Refuses a hook that may narrow what the query reads. The keys would be those of its window, and all others deleted.
pub(super) fn check_hooks(settings: &Settings<'_>, model: &Model) -> Result<()> {
    let hooks = model
        .pre_hooks
        .iter()
        .filter(|hook| hook.connector == model.input && model.deletes().is_some());
    let mut narrowing = hooks.filter(|hook| settings.renderer.has_incremental_condition(&hook.sql));
    narrowing.next().map_or(Ok(()), |hook| {
let why = "`hard_deletes` needs the keys of a full build, and this hook may narrow what the query reads";
Err(super::invalid(hook.sql.location(), why).with_hint("move its incremental condition into the query"))
})
}

/// Reads `hard_deletes` of a model that is not a snapshot.
pub(super) fn read(
    settings: &mut Settings<'_>,
    model: &Model,
    strategy: &Strategy,
) -> Result<Option<Deletes>> {
    // The words for snapshots have no effect here, of which the user is warned.
    if settings.peek("hard_deletes").is_some_and(|node| is_among(node, &OF_SNAPSHOTS)) {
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
            "`hard_deletes` needs a `unique_key`, and the strategy `merge` or `delete+insert`",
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
