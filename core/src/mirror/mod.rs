//! Lists a mirror's tables, so that each can be a model.
//!
//! A project's files name only patterns. So each command begins by making a project of its own, in which the tables
//! stand in their mirror's place. A mirror whose tables cannot be listed stays one model, which fails with one error.

mod catalog;
mod copy;
mod listing;
mod naming;
mod subscription;

use std::collections::BTreeSet;

pub use self::copy::CopyOptions;
pub(crate) use self::subscription::{
    drop_command, forgotten_logs, log_size, owner, stored_logs, subscription,
};
use crate::connect::{Connections, Pool};
use crate::project::{Files, Model};
use crate::{Cause, Project, Result, Selection};

/// Where a command takes the list of tables from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListFrom {
    Ledger,
    Source,
    /// The source, which is also asked whether it could give its log.
    CheckedSource,
}

impl Project {
    /// This project with the tables that a selection needs, or `None` if it needs none that it lacks.
    pub(crate) fn with_mirrored_tables(
        &self,
        selection: &Selection,
        from: ListFrom,
    ) -> Result<Option<Self>> {
        if self.is_listed || self.files.mirrors.is_empty() {
            return Ok(None);
        }
        // A wildcard may match tables whose names are not known yet, and leaving out one table leaves its mirror in.
        let mut widest = selection.clone();
        let names_a_table = |text: &String| {
            self.files.mirrors.iter().any(|it| text.contains(&format!("{}.", it.name)))
        };
        widest.exclude.retain(|selector| !names_a_table(selector));
        let has_wildcard = widest.select.iter().any(|selector| selector.contains(['*', '?', '[']));
        let selected = self.select(&widest).ok().filter(|_| !has_wildcard);
        self.with_tables_of(&selected.unwrap_or_else(|| self.graph.order().to_vec()), from)
    }

    /// As [`with_mirrored_tables`](Self::with_mirrored_tables), for these models. A mirror that they or their followers only
    /// read is listed from the ledger.
    pub(crate) fn with_tables_of(
        &self,
        selected: &[usize],
        from: ListFrom,
    ) -> Result<Option<Self>> {
        if self.is_listed || self.files.mirrors.is_empty() {
            return Ok(None);
        }
        // What a table must record depends on all that its followers read.
        let models = &self.files.models;
        let readers = selected.iter().flat_map(|at| self.graph.readers(models, *at));
        let followers: BTreeSet<_> = readers.filter(|at| models[*at].follow.is_some()).collect();
        let read =
            selected.iter().chain(&followers).flat_map(|at| self.graph.tables_read(models, *at));
        let mut mirrors: BTreeSet<_> = selected.iter().copied().chain(read).collect();
        mirrors.retain(|at| self.files.models[*at].is_whole_mirror());
        if mirrors.is_empty() {
            return Ok(None);
        }
        let (pool, monitor) = (Pool::new(&self.connectors), self.monitor());
        let others = self.files.models.iter().enumerate().filter(|(at, _)| !mirrors.contains(at));
        let mut models: Vec<Model> = others.map(|(_, model)| model.clone()).collect();
        let (mut notes, mut tables) = (Vec::new(), Vec::new());
        for at in mirrors {
            let (mirror, from) = (
                &self.files.models[at],
                if selected.contains(&at) { from } else { ListFrom::Ledger },
            );
            let source = (from != ListFrom::Ledger).then_some(mirror.input.as_str());
            pool.hold([mirror.output.as_str()].into_iter().chain(source), &monitor);
            let mut attempts = 1..if from == ListFrom::Source { mirror.retry.attempts } else { 1 };
            let listed = loop {
                let (taken, mut conns) =
                    (models.iter().chain(&tables).collect(), Connections::new(&pool, &monitor));
                let listed = listing::Listing { project: self, mirror, taken, notes: &mut notes }
                    .tables(&mut conns, from);
                let problem =
                    listed.iter().find(|it| it.is_whole_mirror()).and_then(Model::mirror_problem);
                if !problem.is_some_and(|it| it.is(Cause::Retryable)) || attempts.next().is_none() {
                    problem.is_none().then(|| conns.give_back());
                    break listed;
                }
                monitor.sleep(mirror.retry.delay)?;
            };
            tables.extend(listed);
        }
        if from != ListFrom::Ledger {
            notes.extend(forgotten_logs(self, &[], &mut Connections::new(&pool, &monitor)));
        }
        monitor.check()?;
        models.extend(tables);
        models.sort_by(|a, b| a.name.cmp(&b.name));
        let mut files = Files::clone(&self.files);
        files.models = models;
        let mut project = Self::of(files, self.options.clone(), self.secrets.clone())?;
        (project.is_listed, project.notes) = (true, notes);
        Ok(Some(project))
    }
}
