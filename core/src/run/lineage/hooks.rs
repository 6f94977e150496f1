//! Finding the tables that hooks may write to, whose changes no commit records.

use std::collections::HashMap;

use crate::Project;
use crate::context::Context;
use crate::project::{Hook, Model};
use crate::run::{Invocation, Task};
use crate::template::{Mention, written_tables};

impl Project {
    /// The models whose tables one model's hooks may write to.
    fn hooked_by(&self, index: usize) -> Vec<usize> {
        let (models, mut found) = (&self.files.models, Vec::new());
        let own = &models[index];
        for hook in own.hooks() {
            match self.written_by(own, hook) {
                Some(tables) => {
                    let is_written = |at: &usize| {
                        tables.iter().any(|table| self.is_table_of(*at, &hook.connector, table))
                    };
                    found.extend((0..models.len()).filter(is_written));
                }
                // A hook whose tables are not known is taken to write to its own model's.
                None => found.extend((hook.connector == own.output).then_some(index)),
            }
        }
        found
    }

    /// A branch that this run does not take may have been taken by an earlier one, so all count.
    fn written_by(&self, model: &Model, hook: &Hook) -> Option<Vec<Mention>> {
        let context = Context::new(self, Some(model));
        let text =
            hook.sql.every_branch(|tag| Some(context.script(tag, &hook.connector).ok()?.join(";")));
        let mut statements = context.script(&hook.sql, &hook.connector).unwrap_or_default();
        statements.extend(
            self.connector(&hook.connector)
                .ok()?
                .profile
                .syntax
                .statements(&text)
                .into_iter()
                .map(str::to_owned),
        );
        Some(statements.iter().map(|sql| written_tables(sql)).collect::<Option<Vec<_>>>()?.concat())
    }
}

impl Invocation<'_> {
    /// A model with a hook that may write to this model's table.
    pub(crate) fn hook_writing(&self, table: usize) -> Option<usize> {
        let find = || {
            let hooked = (0..self.project.files.models.len())
                .flat_map(|by| self.project.hooked_by(by).into_iter().map(move |at| (at, by)));
            HashMap::from_iter(hooked)
        };
        self.lineages.hooked.get_or_init(find).get(&table).copied()
    }
}

impl Task<'_> {
    pub(crate) fn hooks_write_own_table(&self) -> bool {
        self.project
            .index_of(&self.model.name)
            .is_ok_and(|index| self.project.hooked_by(index).contains(&index))
    }
}
