//! Finding the partitions whose rows the table has lost, or has without the ledger's knowing.

use std::collections::HashMap;

use alluvia_abi::{Condition, Source, Step, TableInfo, TableName, Value};

use super::destination::Opened;
use super::review::some_of;
use crate::ledger::{PartitionEntries, PartitionEntry};
use crate::plan::overwrite::{PARTITION_COLUMN, Replacement, count_by_mark};
use crate::plan::partitions::PartitionList;
use crate::plan::sql::{count_rows, table};
use crate::run::listing::identity::{Identity, unlisted};
use crate::run::source::restores::{Age, age};
use crate::run::{Start, Target};
use crate::{Result, RowCounts};

/// With more keys than this to ask about, all partitions are counted.
const MOST_KEYS: usize = 1000;

/// Compares the model's own table with its ledger. The partitions that the table has lost become due.
pub(super) fn reconcile(
    target: &mut Target<'_>,
    start: &mut Start,
    opened: &mut Opened,
    list: &mut PartitionList,
) -> Result<()> {
    let (task, Start { existing, built, .. }, Opened { generation, entries, .. }) =
        (target.task, start, opened);
    let intact_until = match &existing.table {
        Some(table) if target.task.model.marks_partitions() => {
            by_marks(target, table, list, entries)?
        }
        Some(_) if task.counts_rows() && !existing.has_witness => {
            let (age, found) = age(target, built)?;
            let was_emptied = found == 0 && built.rows != Some(0) && !entries.wrote_no_rows();
            built.rows = Some(found);
            built.witness.clear();
            (age == Age::Older || was_emptied).then_some(0)
        }
        Some(_) => None,
        None => {
            (built.rows, built.witness) = (task.counts_rows().then_some(0), Vec::new());
            None
        }
    };
    let earlier = generation.lost.clone();
    target.was_restored = intact_until.is_some();
    if let Some(intact_until) = intact_until {
        let first = earlier.as_ref().map_or(i64::MAX, |lost| *lost.start()).min(intact_until + 1);
        generation.lost = Some(first..=target.sequence());
    }
    entries.note_lost(generation);
    if intact_until.is_some() && earlier.is_none() {
        let identity = Identity::new(task.project, task.model, list);
        let gone = unlisted(list, entries).into_iter().filter(|(_, it)| it.lost && it.rows() > 0);
        let gone: Vec<_> = gone.map(|(_, entry)| identity.name(&entry.values)).collect();
        let but = match gone.is_empty() {
            true => String::new(),
            false => format!(
                "; these are no longer listed, so list them again if they are missing: {}",
                some_of(gone)
            ),
        };
        task.warn(format!(
            "{} lacks rows that were written to it, as if it was emptied or put back from a backup, \
             so the partitions in doubt are loaded again{but}",
            target.address.table
        ));
    }
    Ok(())
}

/// Counts the rows of the newest partitions and of those that have never been written. If some
/// count is wrong, gives the number of the last commit up to which the table is known to be intact.
fn by_marks(
    target: &mut Target<'_>,
    stored: &TableInfo,
    list: &mut PartitionList,
    entries: &PartitionEntries,
) -> Result<Option<i64>> {
    if !stored.columns.iter().any(|it| it.name.matches(&PARTITION_COLUMN.into())) {
        return Ok(None);
    }
    let listed = || list.partitions.iter().filter_map(|it| entries.latest.get_key_value(&it.key));
    let (of_listed, of_all) = (newest(listed()), newest(entries.latest.iter()));
    let new = list.partitions.iter().map(|it| &it.key).filter(|key| !entries.is_written(key));
    let asked: Vec<_> =
        of_listed.into_iter().chain(of_all).map(|(key, _)| key).chain(new).cloned().collect();
    if asked.is_empty() {
        return Ok(None);
    }
    let held = rows_by_mark(target, Some(&asked).filter(|keys| keys.len() <= MOST_KEYS))?;
    for partition in &mut list.partitions {
        partition.is_in_table = held.contains_key(&partition.key);
    }

    let hooks_write = target.task.model.hooks_write();
    let is_amiss =
        |held: &HashMap<String, u64>, key: &String, entry: &PartitionEntry| match held.get(key) {
            Some(rows) => *rows != entry.rows() && !hooks_write,
            None => entry.rows() > 0,
        };
    let mut written = asked.iter().filter_map(|key| entries.latest.get_key_value(key));
    if !written.any(|(key, entry)| entry.counts.is_some() && is_amiss(&held, key, entry)) {
        return Ok(None);
    }
    // A partition that ran twice may have as many rows in its older form, so only one that ran
    // once proves that the table is at least as new as it is.
    let held = rows_by_mark(target, None)?;
    let amiss =
        entries.latest.iter().filter(|(key, it)| it.counts.is_some() && is_amiss(&held, key, it));
    let first_amiss = amiss.map(|(_, entry)| entry.sequence).min().unwrap_or(i64::MAX);
    let ran_once = |it: &&PartitionEntry| {
        it.error.is_none()
            && it.counts.is_some_and(|counts| {
                counts.deleted == 0 && counts.inserted == counts.read && counts.read > 0
            })
    };
    let proofs = entries.latest.values().filter(ran_once).map(|entry| entry.sequence);
    Ok(Some(proofs.filter(|sequence| *sequence < first_amiss).max().unwrap_or(0)))
}

/// How many rows the table has of these partitions, or of all.
fn rows_by_mark(
    target: &mut Target<'_>,
    keys: Option<&Vec<String>>,
) -> Result<HashMap<String, u64>> {
    let filter =
        keys.map(|keys| Replacement::of_partitions(keys.iter().map(String::as_str)).filter);
    counted_by_mark(target, table(&target.address.table, Step::TARGET), filter)
}

pub(super) fn counted_by_mark(
    target: &mut Target<'_>,
    rows: Source,
    filter: Option<Condition>,
) -> Result<HashMap<String, u64>> {
    let counted = |row: &Vec<Value>| {
        Some((row.first()?.to_string(), row.get(1)?.as_integer()?.unsigned_abs()))
    };
    Ok(target
        .output()?
        .fetch(count_by_mark(rows, filter))?
        .values
        .iter()
        .filter_map(counted)
        .collect())
}

/// Whether an unfinished refresh's table still has the rows that its entries tell of.
pub(super) fn is_intact(
    target: &mut Target<'_>,
    name: &TableName,
    entries: &PartitionEntries,
) -> Result<bool> {
    let mut sum = RowCounts::default();
    entries.latest.values().filter_map(|entry| entry.counts).for_each(|counts| sum += counts);
    let has_marks = target.task.model.marks_partitions();
    let expected = if has_marks { sum.read } else { sum.inserted.saturating_sub(sum.deleted) };
    Ok(target.output()?.fetch_count(count_rows(name))? == expected)
}

/// The entry that last changed the table, or failing that the last one that has rows.
fn newest<'e>(
    entries: impl Iterator<Item = (&'e String, &'e PartitionEntry)>,
) -> Option<(&'e String, &'e PartitionEntry)> {
    let changed =
        |entry: &PartitionEntry| entry.counts.is_some_and(|it| it.inserted + it.deleted > 0);
    let landed = entries.filter(|(_, entry)| entry.error.is_none() && entry.rows() > 0);
    landed.max_by_key(|(_, entry)| (changed(entry), entry.sequence))
}
