//! Finding the rows whose keys are gone from the source, and refusing to remove too many.

use alluvia_abi::{Column, Step};

use super::Checks;
use crate::plan::Change;
use crate::plan::batch::Batch;
use crate::plan::deletes::{Keys, is_live};
use crate::plan::sql::{not, table};
use crate::project::{Deletes, MaxDeletes, Removal};
use crate::{Error, Result};

/// Which keys the source still has, beside those of the batch.
pub(crate) enum Survivors {
    /// The batch has all the source's rows.
    None,
    /// There are so many of these.
    Keys(Keys, u64),
    /// All but these.
    AllBut(Keys),
}

impl Checks<'_, '_> {
    /// The change that removes the rows whose keys are gone. A key that the batch has is never gone, so that a row
    /// which was inserted between two reads stays.
    pub(crate) fn removal(
        &mut self,
        batch: &Batch,
        survivors: &Survivors,
    ) -> Result<Option<Change>> {
        let Some((deletes, key)) = self.model.deletes().zip(self.model.strategy().key()) else {
            return Ok(None);
        };
        let columns: Vec<Column> = batch.filled().map(|(column, _)| column.clone()).collect();
        let live = is_live(Some(deletes.removal), &columns);
        let stored = Keys::new(batch.stored_rows(), &columns, key.columns())?.only(live);

        let incoming: Vec<_> = batch.columns.iter().map(|column| column.incoming.clone()).collect();
        let mut read = Keys::new(table(&batch.stage, "arrived"), &incoming, key.columns())?;
        read = if batch.known.has_unique_keys {
            read.without_nulls()
        } else {
            self.staging.with_counts(read)?
        };
        let unread = not(read.typed_like(&stored).include(&stored));
        let gone = match survivors {
            Survivors::Keys(_, 0) if deletes.removal == Removal::Close => {
                self.task.warn("the query gave no rows, so `hard_deletes: invalidate` closed none");
                return Ok(None);
            }
            Survivors::None => stored.clone().only(unread),
            Survivors::Keys(keys, _) => stored
                .clone()
                .only(not(keys.clone().typed_like(&stored).include(&stored)))
                .only(unread),
            Survivors::AllBut(keys) => {
                stored.clone().only(keys.clone().typed_like(&stored).include(&stored))
            }
        };
        self.staging.execute_all([Step::Analyze(batch.stage.clone())])?;
        let listed = self.staging.derive(gone.distinct(), false)?;
        if listed.rows == 0 && !batch.is_placeholder {
            return Ok(None);
        }
        let gone = self.staging.keys_in(&listed)?;
        if !batch.is_placeholder {
            self.check_bound(deletes, &stored, &gone)?;
        }
        Ok(Some(stored.remove(&batch.target, &gone, deletes.removal, self.task.invocation.started)))
    }

    fn check_bound(&mut self, deletes: Deletes, stored: &Keys, gone: &Keys) -> Result<()> {
        let Some(bound) = deletes.bound.filter(|_| !self.task.options.allow_deletes) else {
            return Ok(());
        };
        let output = self.staging.output()?;
        let doomed = output.fetch_count(stored.clone().only(gone.include(stored)).count())?;
        let rows = output.fetch_count(stored.count())?;
        if bound.allows(doomed, rows) {
            return Ok(());
        }
        let most = match bound {
            MaxDeletes::Rows(rows) => rows.to_string(),
            MaxDeletes::Share(share) => format!("{share}%"),
        };
        let message = format!(
            "the source lacks {doomed} of the table's {rows} rows, and `max_deletes` is {most}, so nothing was written"
        );
        Err(Error::refused(message).with_hint(format!(
            "check the query's filter and the role's grants; if the rows are really gone, run `{}`, or raise `max_deletes`",
            self.task.commands().run(&["--allow-deletes"])
        )))
    }
}
