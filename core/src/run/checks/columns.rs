//! Lining a batch's columns up with its table's by name, and what follows where they differ.

use alluvia_abi::{Column, Description, Identifier, Render, TableInfo, TableKind, TableName};

use super::Checks;
use crate::plan::batch::{Batch, quoted};
use crate::plan::overwrite::PARTITION_COLUMN;
use crate::plan::padding::{Padding, padded_columns};
use crate::plan::{merge, snapshot};
use crate::project::{DELETED_AT, OnSchemaChange, SnapshotChange, Strategy};
use crate::run::Staged;
use crate::{Error, Result};

impl Checks<'_, '_> {
    /// Lines a stage up with a table's columns, less those that Alluvia or the warehouse fills.
    pub(crate) fn line_up(
        &self,
        staged: Staged,
        target: TableName,
        table: TableInfo,
    ) -> Result<Batch> {
        let mut incoming = staged.columns;
        let is_marker = |column: &Column| {
            self.model.marks_partitions() && column.name.matches(&PARTITION_COLUMN.into())
        };
        // An upstream model's marker, come through `SELECT *`, gives way to this model's.
        incoming.retain(|column| !is_marker(column));
        if self.model.has_version_columns() {
            snapshot::check_names(&incoming)?;
        }
        let mut batch = Batch::new(staged.table, staged.rows, incoming, target, table.columns);
        (batch.is_placeholder, batch.known) = (staged.is_placeholder, staged.known);
        let is_own = |column: &Column| {
            is_marker(column) || (self.model.has_version_columns() && snapshot::fills(&column.name))
        };
        batch.missing.retain(|column| !is_own(column));
        self.finish_lining_up(&mut batch, &table.defaulted)?;
        Ok(batch)
    }

    /// Leaves alone the columns that the batch lacks, if they are `defaulted` or a mirror's source has dropped them.
    pub(crate) fn finish_lining_up(
        &self,
        batch: &mut Batch,
        defaulted: &[Identifier],
    ) -> Result<()> {
        let is_kept =
            |column: &Column| self.model.mirror.is_some() || defaulted.contains(&column.name);
        batch.has_defaults = batch.missing.iter().any(is_kept);
        batch.missing.retain(|column| !is_kept(column));
        batch.marks_deletes = self.model.marks_deletes();
        if batch.marks_deletes {
            batch.admit(&DELETED_AT.into());
        }
        batch.converts_by_name = self.output_has(Description::CONVERT)?;
        Ok(())
    }

    /// The batch of a stage whose own columns will be the table's.
    pub(crate) fn line_up_alone(&self, staged: Staged, target: TableName) -> Result<Batch> {
        let table = TableInfo::new(TableKind::Table, staged.columns.clone());
        Ok(Batch { makes_table: true, ..self.line_up(staged, target, table)? })
    }

    /// Decides what becomes of new and missing columns. If `refresh_helps` is set, messages suggest a full refresh,
    /// because it would give every row the new columns.
    pub(crate) fn fit_names(
        &self,
        batch: &mut Batch,
        mode: OnSchemaChange,
        refresh_helps: bool,
    ) -> Result<()> {
        if let Strategy::Snapshot(options) = self.model.strategy()
            && let SnapshotChange::Timestamp { updated_at } = &options.change
        {
            batch.admit(updated_at);
        }
        if self.model.glob().is_some() && !batch.shares_a_column() {
            let message = format!(
                "it has none of the columns of table \"{}\" ({}), and reads as ({}): it may have a title \
                 or a line of spaces, another separator, or no header",
                batch.target.name,
                quoted(batch.missing.iter()),
                quoted(batch.new_columns()),
            );
            return Err(Error::data(message).with_hint(
                "mend the file, or give its reader the option `skip`, `delim` or `header`",
            ));
        }
        batch.resolve(mode).map_err(|error| {
            let cure = "to add the new columns and leave the missing ones NULL";
            error.with_hint(self.schema_hint(cure, refresh_helps))
        })?;
        if !batch.missing.is_empty() && batch.new_columns().next().is_some() {
            let refill = match refresh_helps && !self.model.is_snapshot() {
                true => format!(", and fill it again with `{}`", self.full_refresh),
                false => String::new(),
            };
            self.task.warn(format!(
                "the new data lacks {} and has {}, which the table lacks; if a column was renamed, \
                 give it its old name in the query with AS{refill}",
                quoted(batch.missing.iter()),
                quoted(batch.new_columns()),
            ));
        }
        Ok(())
    }

    /// The ways out of a change of schema that work for this model.
    pub(super) fn schema_hint(&self, cure: &str, refresh_helps: bool) -> String {
        let mut hint = match self.model.incremental() {
            // Only `verify` meets a difference that a run would have mended.
            Some(model) if model.on_schema_change == OnSchemaChange::Evolve => {
                let again = "; a file with rejects is read again once you save it anew";
                format!("run the model {cure}{}", if self.model.quarantines() { again } else { "" })
            }
            Some(_) if self.model.database.is_some() => {
                format!("set `on_schema_change` to `sync_all_columns` {cure}")
            }
            Some(_) => format!("set `on_schema_change: evolve` (in YAML, under `output`) {cure}"),
            None => format!(
                "set `incremental: true` and, under `output`, `on_schema_change: evolve` {cure}"
            ),
        };
        if refresh_helps && !self.model.is_snapshot() {
            hint += &format!(", or rebuild the table with `{}`", self.full_refresh);
        }
        hint
    }

    /// Plans a copy of the table without `char(n)` padding, if it holds any. It returns whether it checked, so that
    /// later runs can skip the check.
    pub(crate) fn check_padding(
        &mut self,
        batch: &mut Batch,
        at_source: &[Column],
    ) -> Result<bool> {
        let padded = padded_columns(batch, at_source);
        if padded.is_empty() {
            return Ok(false);
        }
        let connector = self.task.project.connector(&self.model.output)?;
        let quote =
            |name: Identifier| Ok((name.clone(), connector.render(Render::Identifier(name))?));
        let padding = Padding::new(batch, padded.into_iter().map(quote).collect::<Result<_>>()?);
        if !self.staging.output()?.finds(padding.any())? {
            return Ok(true);
        }
        let stored = |name| batch.matched(name, "unique_key").map(|column| column.stored.name);
        let key = self.model.strategy().key().map_or(&[][..], |key| key.columns());
        let key = key.iter().map(stored).collect::<Result<Vec<_>>>()?;
        let latest_by = match self.model.strategy() {
            Strategy::Merge(options) => merge::latest_by(batch, options)?.map(|it| it.stored.name),
            _ => None,
        };
        let order = latest_by.or_else(|| stored(&self.model.cursor()?.column).ok());
        batch.unpadded = Some(padding.unpadded(&key, order.as_ref(), self.model.is_snapshot()));
        self.task.warn(
            "the table holds `char(n)` values with their padding, so it is copied once without it",
        );
        Ok(true)
    }
}
