//! Comparing a model's list with its ledger before any partition runs, so that no rows are loaded
//! twice or thrown away unasked.

use std::collections::{HashMap, HashSet};

use super::PartitionSource;
use crate::ledger::{BuiltAs, Generation, PartitionEntries, PartitionEntry};
use crate::plan::partitions::{Partition, PartitionList};
use crate::project::Strategy;
use crate::run::listing::identity::{Identity, unlisted};
use crate::run::prepare::COLUMNS_CHANGED;
use crate::run::{Target, Task, glob};
use crate::{Error, Result};

/// The most partitions that a message names.
const NAMED: usize = 3;

pub(super) struct Review<'a> {
    task: &'a Task<'a>,
    pub identity: Identity<'a>,
    /// Whether the model's `partitions` have been edited since its table was built.
    list_was_edited: bool,
    /// The command that would rebuild the table, for hints.
    full_refresh: String,
}

impl<'a> Review<'a> {
    pub(super) fn new(target: &Target<'a>, list: &PartitionList) -> Self {
        let (task, full_refresh) = (target.task, target.full_refresh_command());
        let mut changes = target.head().built.iter().flat_map(|built| built.changes(task.model));
        let list_was_edited = changes.any(|part| part == "partitions");
        let identity = Identity::new(task.project, task.model, list);
        Self { task, identity, list_was_edited, full_refresh }
    }

    /// Refuses a list whose new partitions may be old ones in another form, and warns of files that
    /// seem renamed. The list must have been [recognised](Identity::recognise).
    pub(super) fn check(
        &self,
        generation: &Generation,
        list: &PartitionList,
        entries: &PartitionEntries,
    ) -> Result<()> {
        if !entries.any_written() {
            return Ok(());
        }
        // An empty list may not know its columns, so it suits any generation.
        if generation.columns != list.columns && !list.partitions.is_empty() {
            let (old, new) = (generation.columns.join(", "), list.columns.join(", "));
            let message = format!(
                "the partition list's columns changed from ({old}) to ({new}), so every partition would look new"
            );
            let hint = format!("run a full refresh: `{}`", self.full_refresh);
            return Err(Error::refused(message).with_hint(hint));
        }
        let new: Vec<_> =
            list.partitions.iter().filter(|it| !entries.latest.contains_key(&it.key)).collect();
        let mut left: Vec<_> =
            unlisted(list, entries).into_iter().map(|(_, entry)| entry).collect();
        left.retain(|entry| entry.rows() > 0);
        if new.is_empty() || left.is_empty() {
            return Ok(());
        }
        let identity = &self.identity;
        let doubt = self.retyped(entries, &left, &new).or_else(|| self.regrouped(&left, &new));
        if let Some((why, entry, partition)) = doubt.filter(|_| !self.task.options.adopt) {
            let (old, new) = (identity.name(&entry.values), identity.name(&partition.values.0));
            let message = format!(
                "{why}, so the new partition ({new}) may hold the same rows as ({old}), which has left the list"
            );
            return Err(Error::refused(message).with_hint(format!(
                "rebuild the table with `{}`, or if the new partitions have only new rows, load them \
                 with `{}`",
                self.full_refresh,
                self.task.commands().adopting().run(&[])
            )));
        }
        self.warn_of_renames(&left, &new);
        Ok(())
    }

    /// Finds a new partition whose values have other types than those of one that has left. Once a
    /// partition has been written with the list's present types, they are no longer in doubt.
    fn retyped<'p>(
        &self,
        entries: &PartitionEntries,
        left: &[&'p PartitionEntry],
        new: &[&'p Partition],
    ) -> Option<(&'static str, &'p PartitionEntry, &'p Partition)> {
        let newest = entries.latest.values().max_by_key(|entry| entry.sequence)?;
        let partition = new.iter().find(|partition| self.identity.is_retyped(newest, partition))?;
        let entry = left.iter().find(|entry| self.identity.is_retyped(entry, partition))?;
        Some(("the partitions' values have another type than before", entry, partition))
    }

    /// Finds a file that was a partition and now lies in one that is a folder, or the other way round.
    fn regrouped<'p>(
        &self,
        left: &[&'p PartitionEntry],
        new: &[&'p Partition],
    ) -> Option<(&'static str, &'p PartitionEntry, &'p Partition)> {
        if !self.list_was_edited {
            return None;
        }
        let old: HashMap<_, _> =
            left.iter().filter_map(|it| Some((self.identity.path(&it.values)?, *it))).collect();
        let new: HashMap<_, _> =
            new.iter().filter_map(|it| Some((self.identity.path(&it.values.0)?, *it))).collect();
        let gathered =
            old.iter().find_map(|(path, entry)| Some((*entry, *new.get(path.parent()?)?)));
        let parted = || {
            new.iter().find_map(|(path, partition)| Some((*old.get(path.parent()?)?, *partition)))
        };
        let (entry, partition) = gathered.or_else(parted)?;
        Some(("the glob groups its files in another way than before", entry, partition))
    }

    fn warn_of_renames(&self, left: &[&PartitionEntry], new: &[&Partition]) {
        // An entry from before sizes were kept has only its time.
        let sign = |entry: &PartitionEntry| {
            entry.stamp.clone().unwrap_or_else(|| entry.watermark.to_json())
        };
        let left: HashMap<_, _> = left.iter().map(|entry| (sign(entry), entry)).collect();
        let renamed = new.iter().filter_map(|partition| {
            let by_time = || {
                left.get(&partition.watermark.to_json()).filter(|_| !partition.watermark.is_null())
            };
            let entry = left.get(partition.stamp.as_ref()?).or_else(by_time)?;
            let [old, new] = [&entry.values, &partition.values.0].map(|it| self.identity.name(it));
            Some(format!("{old} to {new}"))
        });
        let renamed: Vec<_> = renamed.collect();
        if !renamed.is_empty() {
            self.task.warn(format!(
                "a new file has the size and time of one that has left, as if it was renamed ({}), so its \
                 rows may now be in the table twice; `{}` deletes the rows of every file that has left",
                some_of(renamed),
                self.task.commands().verify(&["--repair", "--delete-extra"])
            ));
        }
    }

    /// Warns of a glob that matches nothing, and never has.
    pub(super) fn warn_of_no_match(&self, list: &PartitionList, entries: &PartitionEntries) {
        let is_empty = list.partitions.is_empty() && entries.latest.is_empty();
        if let Some(glob) = self.task.model.glob().filter(|_| is_empty) {
            let folder = glob::folder(self.task.project, glob);
            self.task.warn(format!("the glob {} lists no file; it looked in {folder}", glob.path));
        }
    }

    /// Why a rebuild that nobody asked for must wait, if it would drop rows that cannot be read
    /// again. The partitions in `rebuilt` have been read already.
    pub(super) fn rebuild_must_wait(
        &self,
        target: &mut Target<'_>,
        list: &PartitionList,
        rebuilt: &PartitionEntries,
        why: &str,
    ) -> Result<Option<String>> {
        let built = target.head().built.as_ref().filter(|built| built.kind == BuiltAs::Incremental);
        let generation = built.and_then(|built| built.generation.clone());
        let Some(generation) = generation.filter(|_| self.task.model.incremental().is_some())
        else {
            return Ok(None);
        };
        let (entries, identity) = (target.entries(Some(generation.clone()))?, &self.identity);
        let mut list = list.clone();
        identity.recognise(&mut list, &entries);
        let is_local = self.task.model.glob().is_some_and(|glob| glob.bucket().is_none());
        // Whoever edits the list means to choose the partitions, but not to lose files that are gone.
        let is_chosen = |entry| self.list_was_edited && (!is_local || identity.exists(entry));
        let name = |entry: &PartitionEntry| identity.name(&entry.values);
        let read: HashSet<_> =
            rebuilt.latest.values().filter(|it| it.counts.is_some()).map(name).collect();
        let lost = unlisted(&list, &entries).into_iter().map(|(_, entry)| entry);
        let lost = lost.filter(|entry| entry.rows() > 0 && !is_chosen(entry)).map(name);
        let lost: Vec<_> = lost.filter(|name| !read.contains(name)).collect();
        if lost.is_empty() {
            return Ok(None);
        }
        // After these edits `patch` is refused, as old rows cannot be matched with new ones.
        let cannot_go_on =
            target.head().built.as_ref().is_some_and(|it| it.is_rekeyed(self.task.model))
                || (generation.columns != list.columns && !list.partitions.is_empty());
        let keep = match why {
            COLUMNS_CHANGED => "set `on_schema_change: evolve`",
            _ if cannot_go_on => "undo the edit",
            _ => "set `change_mode: patch`",
        };
        Ok(Some(format!(
            "{why}, but a rebuild would drop the rows of partitions that are no longer listed ({}); \
             {keep} to keep them and go on, or run `{}` to accept the loss",
            some_of(lost),
            self.full_refresh
        )))
    }
}

impl PartitionSource<'_> {
    /// Warns of partitions that have just overwritten keys which later ones, loaded by an earlier
    /// run, may have had too.
    pub(super) fn warn_of_overtaking(&self) {
        match self.task.model.strategy() {
            Strategy::Merge(merge) if merge.latest_by.is_none() => {}
            Strategy::DeleteInsert { .. } => {}
            _ => return,
        }
        let identity = Identity::new(self.task.project, self.task.model, &self.list);
        let (mut has_later, mut later_overlaps, mut early) = (false, false, Vec::new());
        for (at, partition) in self.list.partitions.iter().enumerate().rev() {
            let entry = self.entries.latest.get(&partition.key).filter(|it| it.error.is_none());
            let Some((entry, counts)) = entry.and_then(|it| Some((it, it.counts?))) else {
                continue;
            };
            if entry.run_id != self.task.invocation.id {
                has_later = true;
                later_overlaps |= counts.read > counts.inserted || counts.deleted > 0;
            } else if counts.updated + counts.deleted > 0
                && (later_overlaps || (has_later && self.new.contains(&at)))
            {
                early.push(identity.name(&partition.values.0));
            }
        }
        if !early.is_empty() {
            self.task.warn(format!(
                "a partition ({}) was loaded after those that follow it in the list, so its rows may \
                 have replaced their newer ones; `{}` makes the last in the list win",
                some_of(early),
                self.task.commands().verify(&["--repair"])
            ));
        }
    }
}

pub(super) fn some_of(mut names: Vec<String>) -> String {
    let more = names.split_off(NAMED.min(names.len())).len();
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join("; ")
}
