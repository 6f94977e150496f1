//! Removing a target: its table, the tables beside it, and all that the ledger has of it.

use alluvia_abi::{Step, TableKind};

use super::Target;
use crate::Result;
use crate::ledger::{Head, Record};
use crate::run::failpoint;
use crate::run::source::partitions::existing_rejects;

impl Target<'_> {
    /// The head goes last, so that whatever a killed command leaves can still be found.
    pub(crate) fn remove(&mut self, kind: Option<TableKind>) -> Result<()> {
        let own = self.address.table.clone();
        let drop = kind.map(|kind| match kind {
            TableKind::View => Step::DropView(own),
            _ => Step::DropTable(own),
        });
        self.staging.execute_all(drop)?;
        failpoint::pass("after_drop")?;
        let rejects = existing_rejects(self)?.into_iter().chain([self.address.rejects_aside()]);
        self.staging.execute_all(rejects.map(Step::DropTable))?;
        self.address.delete_partitions(self.staging.output()?)?;
        self.address.delete_runs(self.staging.output()?)?;
        self.forget()
    }

    /// Removes the head, the change record, the stages and the lock. Nothing can be committed afterwards.
    pub(super) fn forget(&mut self) -> Result<()> {
        let tables = self.head().stages().cloned().chain([self.address.change_record()]);
        self.staging.execute_all(Vec::from_iter(tables.map(Step::DropTable)))?;
        // A lease may hold the last commit, and would bring it back if this stopped before the lease is gone.
        self.transaction(Vec::new(), |_| Ok((Head::default(), Vec::new())))?;
        self.address.delete_heads(self.staging.output()?)?;
        self.lock.note_released();
        self.record = Record::default();
        Ok(())
    }
}
