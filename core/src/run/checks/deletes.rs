//! Finding the rows whose keys are gone from the source, and refusing to remove too many.

use alluvia_abi::{Column, Condition};

use super::Checks;
use crate::plan::Change;
use crate::plan::batch::Batch;
use crate::plan::deletes::{Keys, is_live};
use crate::plan::sql::{not, table};
use crate::project::{Deletes, Key, MaxDeletes, Removal};
use crate::{Error, Result};

/// Which keys the source still has, beside those of the batch.
pub(crate) enum Survivors {
    /// The batch has all the source's rows.
    None,
    /// There are so many of these.
    Keys(Keys, u64),
    /// Of the table's rows that pass this test, these. They were read in one snapshot with the batch, and include its own.
    Among(Box<Condition>, Keys),
    /// All but these, of which the table need not have every one.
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

        let lack = |keys: &Keys| not(keys.clone().typed_like(&stored).include(&stored));
        let gone = match survivors {
            Survivors::Keys(_, 0) if deletes.removal == Removal::Close => {
                self.task.warn("the query gave no rows, so `hard_deletes: invalidate` closed none");
                return Ok(None);
            }
            Survivors::None => stored.clone().only(lack(&self.keys_read(batch, key)?)),
            Survivors::Keys(keys, _) => {
                stored.clone().only(lack(keys)).only(lack(&self.keys_read(batch, key)?))
            }
            Survivors::Among(rows, keys) => {
                stored.clone().only(Condition::clone(rows)).only(lack(keys))
            }
            Survivors::AllBut(keys) => keys.clone().typed_like(&stored),
        };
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

    fn keys_read(&mut self, batch: &Batch, key: &Key) -> Result<Keys> {
        let incoming: Vec<_> = batch.columns.iter().map(|column| column.incoming.clone()).collect();
        let read = Keys::new(table(&batch.stage, "arrived"), &incoming, key.columns())?;
        self.staging.analyse(&batch.stage, batch.rows)?;
        if batch.known.has_unique_keys {
            Ok(read.without_nulls())
        } else {
            self.staging.with_counts(read)
        }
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
