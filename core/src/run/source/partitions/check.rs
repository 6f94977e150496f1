//! Checking one staged partition, and planning its write.

use alluvia_abi::{Column, Layout, TableInfo, TableName, Value};

use super::PartitionSource;
use crate::ledger::Clash;
use crate::plan::batch::Batch;
use crate::plan::decide::rebuilds_on_schema_change;
use crate::plan::overwrite::{PARTITION_COLUMN, Replacement};
use crate::plan::partitions::Partition;
use crate::plan::sql::any_row;
use crate::plan::{Change, overwrite};
use crate::project::{OnSchemaChange, Strategy};
use crate::run::{Checks, Staged, Target, Unit, Write};
use crate::sync::locked;
use crate::{Error, Result};

impl PartitionSource<'_> {
    pub(super) fn check_partition(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        mut staged: Staged,
    ) -> Result<Option<Write>> {
        let (model, partition) = (self.task.model, &self.list.partitions[unit.index]);
        let (read, at_source, rejects) =
            (staged.rows, staged.at_source.clone(), std::mem::take(&mut staged.rejects));
        let has_rows = self.has_rows(partition);
        let script = unit.script;
        let own_rows = Replacement::of_partition(&partition.key);
        // Errors name the model's table, even while its successor is built under another name.
        let name = target.address.table.clone();
        let existing = target.output()?.table(&script.table)?;
        let exists = existing.is_some();
        let mut batch = match existing {
            Some(table) if !self.takes_new_columns(target, &script.table, &table, &staged)? => {
                Checks::new(target).line_up(staged, name, table)?
            }
            _ => Checks::new(target).line_up_alone(staged, name)?,
        };
        if read == 0 && self.group.members.is_empty() {
            // A file with no rows has no true columns or types, so they are not checked.
            batch.target = script.table.clone();
            let ddl = if batch.makes_table {
                Checks::new(target).first_table(&batch, exists, self.first_layout(0))?
            } else {
                Vec::new()
            };
            let changes = Vec::from_iter(
                (has_rows && model.marks_partitions()).then(|| own_rows.delete(&batch)),
            );
            (batch.columns, batch.missing) = (Vec::new(), Vec::new());
            return Ok(Some(Write { ddl, changes, rejects, ..Write::new(batch, read) }));
        }

        let mut mode = model.on_schema_change();
        if batch.changes_schema() && batch.shares_a_column() && rebuilds_on_schema_change(model) {
            if script.incremental {
                return Ok(None);
            }
            // Old and new partitions differ, which is what the table is being rebuilt for.
            mode = OnSchemaChange::AppendNewColumns;
        }
        let mut checks = Checks::new(target);
        checks.fit_names(&mut batch, mode, script.incremental && model.glob().is_none())?;
        batch.target = script.table.clone();
        // Each partition looks for padding, until one finds none.
        if !(self.is_aside || batch.makes_table || self.finished.unpadded) {
            self.finished.unpadded =
                checks.check_padding(&mut batch, &at_source)? && batch.unpadded.is_none();
        }
        checks.check_rows(&mut batch, unit)?;

        let ddl = if batch.makes_table {
            checks.first_table(&batch, exists, self.first_layout(batch.rows))?
        } else {
            checks.reshape(&batch)?
        };
        if !self.group.members.is_empty() {
            let changes = self.group_changes(target, &mut batch)?;
            return Ok(Some(Write { ddl, changes, ..Write::new(batch, read) }));
        }
        let changes = match model.strategy() {
            _ if model.marks_partitions() && has_rows => checks.replace_rows(&batch, &own_rows)?,
            _ if model.marks_partitions() => {
                overwrite::append(&batch, Some(overwrite::mark(&partition.key)))
            }
            Strategy::PartitionOverwrite { by: Some(by) } => {
                self.overwrite(&mut checks, unit, by, &batch)?
            }
            _ => checks.changes(&mut batch)?,
        };
        Ok(Some(Write { ddl, changes, rejects, ..Write::new(batch, read) }))
    }

    /// Whether the table may have rows of a partition.
    pub(super) fn has_rows(&self, partition: &Partition) -> bool {
        self.entries.is_written(&partition.key) || partition.is_in_table
    }

    /// Whether to make the table again with this partition's columns, which is allowed only while it is empty.
    fn takes_new_columns(
        &self,
        target: &mut Target<'_>,
        name: &TableName,
        table: &TableInfo,
        staged: &Staged,
    ) -> Result<bool> {
        let own = |column: &&Column| !column.name.matches(&PARTITION_COLUMN.into());
        let [stored, incoming] =
            [&table.columns, &staged.columns].map(|all| Vec::from_iter(all.iter().filter(own)));
        let differs = match staged.rows {
            0 => incoming.len() > stored.len(),
            _ => incoming != stored || self.first_layout(0) != self.task.model.layout,
        };
        Ok(differs && self.entries.wrote_no_rows() && !target.output()?.finds(any_row(name))?)
    }

    /// The layout of a table whose first partition has so many rows. An empty file may lack the
    /// columns that a layout names.
    fn first_layout(&self, rows: u64) -> Layout {
        let model = self.task.model;
        if rows == 0 && model.glob().is_some() { Layout::new() } else { model.layout.clone() }
    }

    /// The changes that replace the rows with the batch's `partition_by` values. The partition claims
    /// those values, so that no other one erases its rows.
    fn overwrite(
        &mut self,
        checks: &mut Checks<'_, '_>,
        unit: Unit<'_>,
        by: &str,
        batch: &Batch,
    ) -> Result<Vec<Change>> {
        let (partitions, (plan, values)) =
            (&self.list.partitions, checks.partition_values(by, batch)?);
        let (partition, replacement) = (&partitions[unit.index], plan.replacement(batch, &values));
        let earlier =
            self.entries.latest.get(&partition.key).and_then(|entry| entry.clash.as_ref());
        let (values, mut claims) =
            (Vec::from_iter(values.iter().map(Value::to_json)), locked(&self.task.claims));
        for value in &values {
            let earlier = earlier.filter(|clash| clash.value == *value).map(|clash| &clash.owner);
            let owner = claims.get(value).or(earlier).filter(|owner| **owner != partition.key);
            if let Some(other) =
                owner.and_then(|owner| partitions.iter().find(|it| it.key == *owner))
            {
                self.clash = Some(Clash { value: value.clone(), owner: other.key.clone() });
                let message = format!(
                    "the partitions ({}) and ({}) both have rows where partition_by ({by}) is {value}, so one would erase the other",
                    other.values, partition.values
                );
                return Err(Error::data(message).with_hint(
                    "remove `partition_by`, so that each partition replaces only its own rows",
                ));
            }
        }
        claims.extend(values.into_iter().map(|value| (value, partition.key.clone())));
        checks.replace_rows(batch, &replacement)
    }
}
