//! Keeping a model's Parquet files equal to its table.
//!
//! ```text
//! list the files → read the partitions that changed → replace those that differ → count → remove the rest → manifest → head
//! ```
//!
//! The head names the manifest that the last export left, and the partitions that commits have changed since. Only those are
//! read, if the manifest and the files are still as they were left. In any doubt the whole table is read, and each partition is
//! compared with its file by a digest. So a kill at any step costs only that reading.

mod destination;
mod manifest;
mod parquet;
mod partitions;

use std::collections::BTreeMap;

use alluvia_abi::TableKind;

use self::destination::Destination;
use self::manifest::{Manifest, Owner};
use self::partitions::Writer;
use super::{Target, failpoint};
use crate::plan::hive;
use crate::plan::partitioning::{Partition, Partitioning};
use crate::plan::sql::count_rows;
use crate::plan::version::{Exported, Version};
use crate::project::Export;
use crate::{Error, ErrorKind, ExportCounts, Phase, Result};

impl Target<'_> {
    /// Brings the model's files up to date with its table, if it has both.
    pub(super) fn export(&mut self) -> Result<()> {
        let task = self.task;
        // A mirror's later rounds follow at once.
        let is_last = task.turn.as_ref().is_none_or(|turn| turn.is_last);
        let Some(export) = task.model.export.as_ref().filter(|_| is_last) else { return Ok(()) };
        task.phases.enter(Phase::Export);
        let exported = Destination::open(task, export).and_then(|mut destination| {
            self.export_to(export, &mut destination).map(|()| destination.close(task))
        });
        exported.map_err(|error| error.context(format_args!("the export to {}", export.path)))
    }

    /// As [`export`](Self::export), after a `failure`. What was committed before that is in the table, so it belongs in the files.
    pub(super) fn export_despite(&mut self, failure: &Error) {
        let has_written = i128::from(self.version().number) * 1000 >= self.task.started;
        if has_written
            && !(self.progress.commit_in_doubt || self.head().is_unsettled())
            && !matches!(failure.kind(), ErrorKind::Interrupted | ErrorKind::Timeout)
            && let Err(error) = self.export()
        {
            self.task.warn(error.message());
        }
    }

    fn export_to(&mut self, export: &Export, destination: &mut Destination) -> Result<()> {
        let (task, name) = (self.task, self.address.table.clone());
        let (Some(built), Some(table)) = (self.head().built.clone(), self.output()?.table(&name)?)
        else {
            return Ok(());
        };
        let partitioning = Partitioning::new(task.model, export, &table.columns)?;
        let listed = destination.list()?;
        let old = Manifest::read(destination, &listed)?;
        let version = self.version();
        // A head that names the manifest is its owner's, whatever the model is called by now.
        let mark = version.exported.as_ref().zip(old.as_ref());
        let mark = mark.filter(|(mark, old)| mark.manifest == old.digest()).map(|(mark, _)| mark);
        let owner = Owner::of(task.model, &built);
        if let Some(old) = old.as_ref().filter(|_| mark.is_none() && !task.options.adopt) {
            owner.check(&old.owner, task)?;
        }

        let stamps = own_files(&listed);
        let mut new = Manifest::new(owner, &table.columns, old.as_ref(), &stamps);
        let is_intact = old.as_ref().is_some_and(|old| {
            (&old.columns, old.files.len(), new.files.len())
                == (&new.columns, stamps.len(), stamps.len())
        });
        let changed = mark
            .filter(|_| is_intact && table.kind == TableKind::Table && !self.may_be_hooked())
            .and_then(|mark| mark.changed_until(version.number, &partitioning.digest()));

        if old.as_ref().is_none_or(|old| old.columns != new.columns) {
            parquet::warn_of_texts(&table.columns, task);
        }
        let mut writer = Writer::new(task, &partitioning, &table.columns, destination);
        if !self.write_changed(changed, &mut writer, &mut new)? {
            self.hold()?;
            new.files = writer.write(self.staging.output()?, &name, None, &new.files)?;
        }
        let written = writer.written;
        let gone = Vec::from_iter(stamps.keys().filter(|path| !new.files.contains_key(*path)));
        if !gone.is_empty() {
            self.hold()?;
        }
        gone.iter().try_for_each(|path| destination.remove(path))?;
        if written > 0 {
            new.stamp(&own_files(&destination.list()?))?;
            warn_of_strangers(&listed, &stamps, self);
        }
        failpoint::pass("before_manifest")?;
        if old.as_ref() != Some(&new) {
            self.hold()?;
            new.write(destination)?;
        }
        destination.remove_drafts(&listed)?;
        failpoint::pass("after_manifest")?;
        self.progress.report.export =
            Some(ExportCounts { files: new.files.len(), written, removed: gone.len() });
        let exported = Exported::new(new.digest(), partitioning.digest(), version.number);
        self.commit_version(Version { exported: Some(exported), ..version })
    }

    /// Writes the partitions that are known to have `changed`, and says whether the files then have as many rows as the table.
    fn write_changed(
        &mut self,
        changed: Option<&[Partition]>,
        writer: &mut Writer<'_>,
        manifest: &mut Manifest,
    ) -> Result<bool> {
        let (Some(changed), name) = (changed, self.address.table.clone()) else { return Ok(false) };
        let mut files = manifest.files.clone();
        if !changed.is_empty() {
            self.hold()?;
            let found = writer.write(self.staging.output()?, &name, Some(changed), &files)?;
            changed.iter().for_each(|partition| drop(files.remove(&writer.path(partition))));
            files.retain(|_, file| file.rows > 0);
            files.extend(found.clone());
            manifest.files.extend(found);
        }
        let rows = self.output()?.fetch_count(count_rows(&name))?;
        let agrees = !files.is_empty() && files.values().map(|file| file.rows).sum::<u64>() == rows;
        if agrees {
            manifest.files = files;
        }
        Ok(agrees)
    }

    /// Whether a hook may write to the table, which no commit tells.
    fn may_be_hooked(&self) -> bool {
        let index = self.task.project.index_of(&self.task.model.name);
        index.is_ok_and(|index| self.task.invocation.hook_writing(index).is_some())
    }
}

/// The stamps of the listed files that an export wrote, except in a folder that has a manifest of its own.
fn own_files(listed: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_another = |path: &str| {
        let mut folders = path.match_indices('/').map(|(at, _)| &path[..=at]);
        folders.any(|folder| listed.contains_key(&format!("{folder}{}", Manifest::NAME)))
    };
    let own = listed.iter().filter(|(path, _)| hive::is_own(path) && !is_another(path));
    own.map(|(path, stamp)| (path.clone(), stamp.clone())).collect()
}

fn warn_of_strangers(
    listed: &BTreeMap<String, String>,
    own: &BTreeMap<String, String>,
    target: &Target<'_>,
) {
    let is_stranger = |path: &&String| path.ends_with(".parquet") && !own.contains_key(*path);
    if let Some(path) = listed.keys().find(is_stranger) {
        target.task.warn(format!(
            "its export's folder also holds {path}, which is left alone, and which a reader may take for its rows"
        ));
    }
}
