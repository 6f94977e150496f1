//! What the ledger will say of a table once it is rebuilt, or as it goes on.

use super::Target;
use crate::ledger::Built;
use crate::plan::decide::DEFAULT_TARGET;
use crate::plan::version::upsets;
use crate::run::Task;

/// A head holds its SQL up to three times, and some warehouses keep 65,535 bytes in a column.
const LONGEST_STORED_SQL: usize = 12_000;

impl Target<'_> {
    /// The ledger's entry for the table once it is built from scratch.
    pub(crate) fn rebuilt(&self) -> Built {
        let (Task { project, options, model, upstream, .. }, old) = (self.task, &self.head().built);
        let target = match old {
            // A run that forgot its `--target` must not hand the table over to the default one.
            Some(old) if project.target() == DEFAULT_TARGET && !options.adopt => &old.target,
            _ => project.target(),
        };
        let mut built = Built::new(model, target, upstream.clone());
        built.project.clone_from(&project.files.declared_name);
        built.has_source_lengths = self.keeps_lengths && !model.is_view();
        built.is_shared = model.is_shared;
        built.has_no_file = project.index_of(&model.name).is_err();
        let sql = Some(model.sql.text())
            .filter(|sql| sql.len() <= LONGEST_STORED_SQL && model.mirror.is_none());
        built.sql = sql.map(|sql| project.secrets.mask(sql));
        if self.task.may_go_stale {
            built.verified = upsets(&self.task.inputs);
        }
        if let Some(old) = old {
            // A parent whose ledger is new, or out of reach just now, has not changed its logic.
            built.upstream = old.upstream.clone().into_iter().chain(built.upstream).collect();
            if !self.has_other_logic(old) {
                built.epoch.clone_from(&old.epoch);
            }
        }
        built
    }

    /// The ledger's entry for the table as it goes on, under the model's present definition.
    pub(crate) fn continued(&self) -> Built {
        let (model, fresh) = (self.task.model, self.rebuilt());
        let Some(old) = self.head().built.clone() else {
            return Built { unpadded: false, has_source_lengths: false, is_adopted: true, ..fresh };
        };
        let (state_query, cursor) = (model.state_query(), model.cursor());
        let state_changed = old.changes(model).iter().any(|part| part == "state");
        let keeps_state =
            state_query.is_some_and(|query| !state_changed || query.connector != model.output);
        // The description comes from the model as it is now, and every checkpoint from the old entry.
        let Built { target, project, has_no_file, kind, definition, sql, upstream, .. } = fresh;
        let mut built =
            Built { target, project, has_no_file, kind, definition, sql, upstream, ..old.clone() };
        built.is_shared = model.is_shared;
        built.patched = self.has_other_logic(&old);
        built.state.take_if(|_| !keeps_state);
        built.state_is_stale &= keeps_state;
        built.cursor.take_if(|(name, _)| !cursor.is_some_and(|it| it.column.matches(name)));
        built.rows.take_if(|_| !self.task.counts_rows());
        built.mirror.take_if(|_| model.mirror.is_none());
        built
    }

    /// Whether the model's definition, or the epoch of a model that it reads, has changed since this epoch began.
    fn has_other_logic(&self, old: &Built) -> bool {
        old.patched
            || !old.changes(self.task.model).is_empty()
            || old.moved(&self.task.upstream).is_some()
    }
}
