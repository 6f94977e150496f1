//! Deciding what a commit records for the models that follow its table, and keeping that record's table.

use alluvia_abi::{Column, SqlType, Step, TableKind, TableName};

use super::tracker::Tracker;
use super::{Target, Write};
use crate::ledger::{Built, Head};
use crate::plan::Change;
use crate::plan::cursor::is_time;
use crate::plan::record::Recorder;
use crate::plan::sql::{column, count_rows, fetchable, limited, named, select, table};
use crate::plan::version::{ChangeRecord, Gap, Rewrite, Version};
use crate::run::checks::if_comparable;
use crate::run::lineage::Demand;
use crate::{Result, RowCounts, RunKind};

/// A record that has more rows than this is begun anew before it takes more. A follower that still needed them is rebuilt.
const MOST_RECORDED: u64 = 5_000_000;

/// Comparing a larger table with its successor takes about as long as rebuilding what follows it.
const MOST_COMPARED: u64 = 1_000_000;

const LONGEST_INDEXED: usize = 64;

impl Target<'_> {
    pub(super) fn has_record(&self) -> bool {
        self.head().version.as_ref().is_some_and(|version| version.record.is_some())
    }

    /// Commits the head with another version, and nothing else.
    pub(crate) fn commit_version(&mut self, version: Version) -> Result<()> {
        self.commit_head(Head { version: Some(version), ..self.head().clone() })
    }

    /// Begins to track a write. It may make the record's table, so it comes before the transaction.
    pub(super) fn track(&mut self, write: &Write) -> Result<Tracker> {
        let (batch, own) = (&write.batch, self.address.table.clone());
        if batch.target != own {
            return Ok(Tracker::new(None, Gap::Unfollowed));
        }
        let reshapes = write.ddl.iter().any(|step| match step {
            Step::AddColumns { table, .. }
            | Step::AlterColumns { table, .. }
            | Step::Replace { table, .. }
            | Step::CreateTable { table, .. } => *table == own,
            _ => false,
        });
        let mut tracker = Tracker::new(Some(self.record.version()), Gap::Unfollowed);
        tracker.rewrite =
            (self.progress.report.kind == Some(RunKind::Repair)).then_some(Rewrite::Repaired);
        if write.span.is_some() || tracker.rewrite.is_some() {
            tracker.spans = self.touched_by(write)?;
        }
        if reshapes {
            let gap = if batch.makes_table { Gap::Rebuilt } else { Gap::Columns };
            return Ok(Tracker { recorder: Err(gap), is_certain: true, ..tracker });
        }
        tracker.partitions = self.changed_partitions(&batch.table_columns);
        let demand = self.task.demand();
        // The followers will be rebuilt for a gap of this same run, so the rest of it need not be recorded.
        let is_recent = |(number, _): &(i64, Gap)| i128::from(*number) * 1000 >= self.task.started;
        let is_filled = |own: &Column| batch.filled().any(|(filled, _)| filled.name == own.name);
        if let Some((_, gap)) = self.record.version().gap.filter(is_recent) {
            tracker.recorder = Err(gap);
        } else if batch.has_defaults
            && !demand.columns_among(&batch.table_columns).iter().all(is_filled)
        {
            tracker.recorder = Err(Gap::Defaults);
        } else if !demand.mapping.is_empty() && !write.changes.is_empty() {
            self.begin_recording(&mut tracker, &demand, &batch.table_columns)?;
        }
        Ok(tracker)
    }

    /// Tracks a replacement of the table whose rows are not compared.
    pub(super) fn unrecorded_replacement(&self) -> Tracker {
        let rewrite = self.head().built.as_ref().map(|_| Rewrite::Rebuilt);
        let is_news = self.task.model.batches.is_some() || self.task.is_refreshed_whole();
        let spans = Vec::from_iter(is_news.then_some(i64::MIN..i64::MAX));
        Tracker {
            is_certain: true,
            rewrite,
            spans,
            ..Tracker::new(Some(self.record.version()), Gap::Rebuilt)
        }
    }

    /// Begins to track the replacement of the table by a `stage`, or by a view. A small table that is rebuilt as a matter of
    /// course is compared with its successor, and the step that records the difference is given too.
    pub(super) fn track_replacement(
        &mut self,
        existing: Option<TableKind>,
        stage: Option<&TableName>,
        built: &mut Built,
        counts: RowCounts,
    ) -> Result<(Tracker, Option<Step>)> {
        let Some(stage) = stage else { return Ok((Tracker::new(None, Gap::Unfollowed), None)) };
        let (task, own, demand) = (self.task, self.address.table.clone(), self.task.demand());
        let mut tracker = self.unrecorded_replacement();
        // An incremental model whose table is empty has a first load in each run.
        let is_routine = task.model.incremental().is_none()
            || task.model.follow.is_some()
            || counts.inserted == 0;
        if !demand.is_followed || !is_routine {
            return Ok((tracker, None));
        }
        built.rows = Some(counts.inserted);
        let old = self
            .head()
            .built
            .as_ref()
            .filter(|old| old.epoch == built.epoch && existing == Some(TableKind::Table));
        let rows = old
            .and_then(|old| old.rows)
            .filter(|rows| *rows.max(&counts.inserted) <= MOST_COMPARED);
        // A table that someone else has changed no longer shows what the followers have read.
        if rows.is_none()
            || self.was_restored
            || task.is_refreshed_whole()
            || Some(self.output()?.fetch_count(count_rows(&own))?) != rows
        {
            return Ok((tracker, None));
        }
        let [old, new] = [&own, stage].map(|name| {
            Ok::<_, crate::Error>(
                self.output()?.table(name)?.map(|it| it.columns).unwrap_or_default(),
            )
        });
        let columns = old?;
        if columns != new? {
            tracker.recorder = Err(Gap::Columns);
            return Ok((tracker, None));
        }
        let recorder = self.recorder(demand.columns_among(&columns));
        let Some(differing) =
            if_comparable(self.staging.derive(recorder.difference(stage, &columns), false))?
        else {
            return Ok((tracker, None));
        };
        if differing.rows == 0 {
            return Ok((Tracker::new(None, Gap::Unfollowed), None));
        }
        if !demand.mapping.is_empty() {
            // The successor has none of the indexes, and a table of this size needs none.
            self.begin_recording(
                &mut tracker,
                &Demand { indexed: Vec::new(), ..demand },
                &columns,
            )?;
        }
        let step = tracker
            .recorder
            .as_ref()
            .ok()
            .map(|recorder| recorder.insert(table(&differing.table, "differing")));
        Ok((tracker, step))
    }

    pub(super) fn recorder(&self, columns: Vec<Column>) -> Recorder {
        let (record, table) = (self.address.change_record(), self.address.table.clone());
        Recorder { record, table, columns, after: self.record.version().number }
    }

    /// Makes sure of a record that has the columns in demand, and has room.
    fn begin_recording(
        &mut self,
        tracker: &mut Tracker,
        demand: &Demand,
        columns: &[Column],
    ) -> Result<()> {
        let mut recorder = self.recorder(demand.columns_among(columns));
        let mut version = self.record.version();
        let has_all = |record: &ChangeRecord| {
            recorder.columns.iter().all(|own| record.columns.contains(&own.name))
        };
        let output = self.staging.output()?;
        let mut usable = version.record.take().filter(has_all);
        if usable.is_some() && output.table(&recorder.record)?.is_none() {
            usable = None;
        }
        // Followers trim the record without the head's knowing.
        if let Some(record) = usable.as_mut().filter(|record| record.rows > MOST_RECORDED) {
            record.rows = output.fetch_count(count_rows(&recorder.record))?;
        }
        let record = match usable.filter(|record| record.rows <= MOST_RECORDED) {
            Some(record) => {
                recorder.columns = columns
                    .iter()
                    .filter(|own| record.columns.contains(&own.name))
                    .cloned()
                    .collect();
                record
            }
            None => {
                // No head may speak of the old record while the new one takes its name.
                if self.has_record() {
                    self.commit_version(version.clone())?;
                }
                self.staging.execute_all(recorder.create())?;
                let is_indexed =
                    |own: &&Column| demand.indexed.contains(&own.name.as_str().to_lowercase());
                recorder
                    .columns
                    .iter()
                    .filter(is_indexed)
                    .try_for_each(|own| self.index_for_followers(own))?;
                ChangeRecord {
                    columns: recorder.columns.iter().map(|own| own.name.clone()).collect(),
                    rows: 0,
                }
            }
        };
        (tracker.before, tracker.recorder) =
            (Some(Version { record: Some(record), ..version }), Ok(recorder));
        Ok(())
    }

    /// An index may refuse a long value, and would then fail the table's own load. So a text must look like a short code.
    fn index_for_followers(&mut self, own: &Column) -> Result<()> {
        let name = self.address.table.clone();
        if !own.ty.sql.is_exact_number() && !is_time(&own.ty.sql) && own.ty.sql != SqlType::Uuid {
            let sample = limited(
                select(table(&name, "t"), [named(fetchable(column(&own.name), &own.ty.sql), "v")]),
                1000,
            );
            let values = self.output()?.fetch(sample)?.values;
            if values.len() < 1000
                || values.iter().flatten().any(|value| value.to_string().len() > LONGEST_INDEXED)
            {
                return Ok(());
            }
        }
        if let Err(error) =
            self.staging.execute_all([Step::Index { table: name, columns: vec![own.name.clone()] }])
        {
            self.task
                .warn(format!("\"{}\" could not be indexed for its followers: {error}", own.name));
        }
        Ok(())
    }

    /// Records changes that will be made with no intent, and tells the readers that the version no longer holds.
    pub(super) fn open_version(&mut self, tracker: &mut Tracker, changes: &[Change]) -> Result<()> {
        tracker.record(self.output()?, changes)?;
        let Some(before) = tracker.before.clone().filter(|_| self.task.has_readers()) else {
            return Ok(());
        };
        self.commit_version(Version { is_open: true, ..before })
    }

    /// Gives a new version to whatever an earlier run did after [`open_version`](Self::open_version).
    pub(super) fn close_version(&mut self) -> Result<()> {
        let Some(mut version) = self.head().version.clone().filter(|version| version.is_open)
        else {
            return Ok(());
        };
        version.skip(Gap::Unfollowed);
        version.deleted = Some(version.number);
        self.commit_version(version)
    }

    /// Tells the followers of any change to the table that no commit makes: a restore, or the work of the model's own hooks.
    pub(crate) fn note_outside_changes(&mut self) -> Result<()> {
        let gap = match self.was_restored {
            true => Gap::Restored,
            false if self.task.hooks_write_own_table() => Gap::Hook,
            false => return Ok(()),
        };
        let is_exported = gap == Gap::Restored && self.task.model.export.is_some();
        if self.head().built.is_none() || !(self.task.demand().is_followed || is_exported) {
            return Ok(());
        }
        let mut version = self.record.version();
        version.skip(gap);
        self.commit_version(version)
    }
}
