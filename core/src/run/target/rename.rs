//! Moving a target's table and state to another target, under the locks of both.
//!
//! ```text
//! mark the new head → mark the old → move the tables → move the ledger's rows → commit the new head → remove the old
//! ```
//!
//! A marked head keeps its model from running, so nothing changes between one attempt and the next. Each step can be
//! repeated, and the same command finishes whatever a killed one began.

use alluvia_abi::{Query, Step, TableKind, TableName};

use super::Target;
use crate::ledger::{BuiltAs, Head, Renaming, digest};
use crate::plan::commands::Commands;
use crate::plan::sql::count_rows;
use crate::run::failpoint;
use crate::run::orphans::kind_of;
use crate::run::source::partitions::{existing_rejects, rejects_address};
use crate::{Error, ErrorKind, Result};

impl Target<'_> {
    pub(crate) fn check_not_renaming(&self) -> Result<()> {
        let Some(Renaming { from, to }) = &self.head().renaming else { return Ok(()) };
        let command = Commands { model: to, ..self.task.commands() }.rename(&from.model);
        Err(Error::refused(format!("the rename of {} to {to} is unfinished", from.model))
            .with_hint(format!("finish it with `{command}`")))
    }

    /// Takes over what `old` has. This head stays marked, for the caller to bring it and its readers' up to date.
    pub(crate) fn take_over(&mut self, old: &mut Target<'_>, renaming: &Renaming) -> Result<()> {
        let mark = || Some(renaming.clone());
        let marks = [self.head(), old.head()].map(|head| head.renaming.is_some());
        if !marks[0] || (!marks[1] && self.head().built.is_none()) {
            self.check_room_for(old)?;
            // A table of this name that was dropped by hand may have left these.
            self.address.delete_partitions(self.staging.output()?)?;
            let left = self.head().stages().cloned();
            let left = left.chain([self.address.change_record(), self.address.rejects_aside()]);
            self.staging.execute_all(Vec::from_iter(left.map(Step::DropTable)))?;
            let head = Head { renaming: mark(), ..Head::default() };
            self.transaction(Vec::new(), |_| Ok((head, Vec::new())))?;
        }
        if self.head().built.is_none() {
            if let Err(error) = self.move_own_table(old, renaming) {
                // After any other error, a statement that is still under way may yet move the table.
                if error.is_about_statement()
                    || matches!(error.kind(), ErrorKind::Refused | ErrorKind::Project)
                {
                    let _ = self.withdraw(old);
                }
                return Err(error);
            }
            self.move_the_rest(old, renaming)?;
        }
        if old.head().renaming.is_none() {
            return Ok(());
        }
        let name = old.address.table.clone();
        if old.was_view()?
            && let Err(error) = old.staging.execute_all([Step::DropView(name.clone())])
        {
            if !error.is_about_statement() {
                return Err(error);
            }
            self.task.warn(format!(
                "the view {name} stays, since the warehouse will not drop it yet; once the views above it \
                 have run, `alluvia prune` can: {error}"
            ));
            return old.commit_head(Head { renaming: None, ..old.head().clone() });
        }
        old.forget()
    }

    fn check_room_for(&mut self, old: &mut Target<'_>) -> Result<()> {
        let rejects = existing_rejects(old)?.map(|_| rejects_address(self)).transpose()?;
        for name in [self.address.table.clone()].into_iter().chain(rejects.map(|it| it.table)) {
            if self.output()?.table(&name)?.is_some() {
                let prune = Commands { model: &old.address.key, ..self.task.commands() }.prune();
                let hint = format!(
                    "drop it and try again, to go on from {}; or keep it, and drop the old table with `{prune}`",
                    old.address.table
                );
                return Err(Error::refused(format!("{name} exists already")).with_hint(hint));
            }
        }
        Ok(())
    }

    fn move_own_table(&mut self, old: &mut Target<'_>, renaming: &Renaming) -> Result<()> {
        let (from, to) = (old.address.table.clone(), self.address.table.clone());
        // A view may have gone with its input, and its readers need only its state.
        let is_view = old.head().built.as_ref().is_some_and(|built| built.kind == BuiltAs::View);
        let kind =
            kind_of(self.output()?, &from, old.head())?.or(is_view.then_some(TableKind::View));
        let has_moved = old.head().renaming.is_some() && self.output()?.table(&to)?.is_some();
        if old.head().built.is_none() || (kind.is_none() && !has_moved) {
            return Err(Error::refused(format!(
                "{from} does not exist, so there is nothing to move"
            ))
            .with_hint("run the model, which builds its table anew"));
        }
        old.commit_head(Head { renaming: Some(renaming.clone()), ..old.head().clone() })?;
        if kind != Some(TableKind::View) {
            return self.move_table(&from, &to);
        }
        if has_moved || !self.task.model.is_view() {
            return Ok(());
        }
        let query = Query::Sql(self.task.sql(self.task.context())?);
        match self.change(Step::CreateView { view: to, query }) {
            // What it reads may be waiting for a rename of its own.
            Err(error) if error.is_about_statement() => {
                self.task.warn(format!("the view is left for its next run to define: {error}"));
                Ok(())
            }
            defined => defined,
        }
    }

    /// Whether the target was built as a view, and that view is still there.
    fn was_view(&mut self) -> Result<bool> {
        let head = &self.record.head;
        Ok(head.built.as_ref().is_some_and(|built| built.kind == BuiltAs::View)
            && kind_of(self.staging.output()?, &self.address.table, head)? == Some(TableKind::View))
    }

    /// Takes the marks off again if nothing has moved, so that a rename which cannot work blocks no run.
    fn withdraw(&mut self, old: &mut Target<'_>) -> Result<()> {
        let to = self.address.table.clone();
        if old.head().renaming.is_some() && self.output()?.table(&to)?.is_some() {
            return Ok(());
        }
        old.commit_head(Head { renaming: None, ..old.head().clone() })?;
        self.commit_head(Head::default())
    }

    fn move_the_rest(&mut self, old: &mut Target<'_>, renaming: &Renaming) -> Result<()> {
        if let Some(rejects) = existing_rejects(old)? {
            self.move_table(&rejects, &rejects_address(self)?.table)?;
        }
        self.move_table(&old.address.rejects_aside(), &self.address.rejects_aside())?;
        self.move_table(&old.address.change_record(), &self.address.change_record())?;
        if old.head().rebuild.is_some() {
            self.task.warn("its unfinished full refresh is discarded");
            old.commit_and_abandon(Head { rebuild: None, ..old.head().clone() })?;
        }
        old.address.hand_over(self.staging.output()?, &self.address, &renaming.to)?;
        // Each entry of a partition has the number of its commit, and later commits must have greater ones.
        if self.sequence() < old.sequence() {
            self.staging
                .execute_all([self.address.renumber_head(self.sequence(), old.sequence())])?;
            self.record.sequence = old.sequence();
        }
        failpoint::pass("after_hand_over")?;
        let mut head = old.head().clone();
        if let Some(built) = &mut head.built {
            built.former = Some(renaming.from.clone());
            if self.task.model.is_view() && built.rendered.is_some() {
                built.rendered = Some(digest([self.task.sql(self.task.context())?]));
            }
        }
        self.commit_head(head)
    }

    /// Moves a table, if there is one. Some warehouses rename it, and others copy it.
    fn move_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let Some(old) = self.output()?.table(from)? else { return Ok(()) };
        match self.output()?.table(to)? {
            None => {
                let is_own = *to == self.address.table;
                let layout =
                    if is_own { self.task.model.layout.clone() } else { Default::default() };
                self.change(Step::Replace { table: to.clone(), stage: from.clone(), layout })
                    .map_err(|error| error.context(format_args!("moving {from}")))?;
                failpoint::pass("after_replace")?;
            }
            // An earlier attempt made the copy, unless someone has since made another table of either name.
            Some(new) => {
                let output = self.output()?;
                if new.columns != old.columns
                    || output.fetch_count(count_rows(from))?
                        != output.fetch_count(count_rows(to))?
                {
                    let message = format!("both {from} and {to} exist now, and they differ");
                    let hint = "drop the one that was made since the rename began, and try again";
                    return Err(Error::refused(message).with_hint(hint));
                }
            }
        }
        self.staging.execute_all([Step::DropTable(from.clone())])
    }

    /// Runs DDL as a run would: within a fenced transaction, where one can hold it.
    fn change(&mut self, step: Step) -> Result<()> {
        self.transaction(vec![step], |target| Ok((target.head().clone(), Vec::new())))
    }
}
