//! Looking at a model's table before deciding what to do with it. Nothing here writes.

use alluvia_abi::{TableInfo, TableKind};

use super::Target;
use crate::plan::decide::{Decision, Facts, decide};
use crate::plan::sql::any_row;
use crate::plan::witness;
use crate::{Cause, Result};

/// A model's table or view, if there is one.
#[derive(Default)]
pub(crate) struct Existing {
    pub table: Option<TableInfo>,
    /// This is known only for an incremental model without partitions.
    is_empty: bool,
    /// Whether the table has the row that the ledger remembers from the latest write.
    pub has_witness: bool,
}

impl Existing {
    pub(super) fn read(target: &mut Target<'_>) -> Result<Self> {
        let (model, name) = (target.task.model, target.address.table.clone());
        let built = target.head().built.as_ref().filter(|built| !built.witness.is_empty());
        let probe = built.map(|built| witness::probe(&name, &built.witness));
        let was_empty = target.head().built.as_ref().is_some_and(|it| {
            (it.mirror.is_some() || it.follow.is_some() || it.batches.is_some())
                && it.rows == Some(0)
        });
        let (seen, output) = (std::mem::take(&mut target.seen), target.output()?);
        let table = seen.view.map_or_else(|| output.table(&name), |view| Ok(Some(view)))?;
        let is_table = table.as_ref().is_some_and(|table| table.kind == TableKind::Table);
        output.remember(seen.answers);
        let is_witnessed = probe.is_some();
        let has_witness = match probe.filter(|_| is_table).map(|probe| output.finds(probe)) {
            Some(Ok(found)) => found,
            Some(Err(error)) if !matches!(error.cause(), Some(Cause::Sql | Cause::Data)) => {
                return Err(error);
            }
            // The probe fails on a table that was restored with other columns or types.
            _ => false,
        };
        let matters = is_table && model.incremental().is_some() && model.partitions.is_none();
        // A table that is empty because its source or its query has no rows goes on from where it is.
        // So does a shared one, as it would under the other tool.
        let goes_on = was_empty || (model.is_shared && model.follow.is_none());
        let is_empty = matters && !goes_on && !has_witness && !output.finds(any_row(&name))?;
        if is_witnessed && !has_witness {
            // Another run may have changed that row since the survey.
            target.hold()?;
        }
        Ok(Self { table, is_empty, has_witness })
    }

    pub(super) fn kind(&self) -> Option<TableKind> {
        self.table.as_ref().map(|table| table.kind)
    }

    pub(super) fn decide(&self, target: &Target<'_>) -> Result<Decision> {
        let (task, head) = (target.task, target.head());
        let (model, options) = (task.model, task.options);
        let facts = Facts {
            table: &target.address.table,
            exists: self.kind(),
            empty: self.is_empty,
            built: head.built.as_ref(),
            upstream: &task.upstream,
            target: task.project.target(),
            target_flag: task.project.target_flag(),
            project: task.project.files.declared_name.as_deref(),
            full_refresh: task.is_refreshed_whole(),
            reset_history: options.reset_history && super::is_named(options, model),
            // A refresh that is under way was allowed to take the table over when it began.
            adopt: options.adopt
                || model.is_shared
                || (head.built.is_none() && head.rebuild.is_some()),
            refreshed: options.selection.models.contains(&model.name),
        };
        decide(model, &facts)
    }
}
