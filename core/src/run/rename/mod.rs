//! `rename`: giving a model that has a new name the table and the state that it had under its old one.

mod former;
mod readers;

use std::sync::mpsc::Sender;

use serde::Serialize;

use self::readers::Rename;
use super::{Access, HookScope, Invocation, Target, failpoint, observed};
use crate::ledger::{Head, Renaming};
use crate::mirror::ListFrom;
use crate::project::Model;
use crate::{Error, Event, Project, Result, RunOptions, Selection};

/// What [`Project::rename`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Renamed {
    /// The model's new name.
    pub model: String,
    /// Its table as it was called, with its schema.
    pub from: String,
    /// Its table as it is called now. It is the same if the model names its table itself.
    pub to: String,
    /// The models, of this one and those downstream, whose definitions have changed in more than the name. Their next runs
    /// treat that as any edit.
    pub edited: Vec<String>,
}

impl Project {
    /// Gives the model `new` the table and the state that it had as `old`, so that its next run and its readers' go on from
    /// there. The project's files must have the new name already. `old` may also be the name of the table.
    ///
    /// If it is stopped halfway, the model refuses to run until the same call has finished the work.
    pub fn rename(&self, old: &str, new: &str, observer: impl FnMut(&Event)) -> Result<Renamed> {
        if let Some(project) = self.with_mirrored_tables(&Selection::default(), ListFrom::Ledger)? {
            return project.rename(old, new, observer);
        }
        let (index, options) = (self.renamed_model(old, new)?, RunOptions::default());
        let run = Invocation::new(self, &options, HookScope::Session);
        let models = self.models_at(&Vec::from_iter(self.graph.downstream([index])));
        observed(observer, |events| {
            run.pool.hold(models.iter().map(|model| model.output.as_str()), &self.monitor());
            let task = run.unannounced_task(&self.files.models[index], events.clone());
            let rename = |target: &mut Target<'_>| run.rename(target, index, old, &events);
            let renamed =
                task.check_connectors().and_then(|()| Target::once(&task, Access::Write, rename));
            run.drop_discards(&self.monitor());
            let renamed = renamed.map_err(|error| task.finished(error))?;
            self.publish(&task.model.output).map(|()| renamed)
        })
    }

    fn renamed_model(&self, old: &str, new: &str) -> Result<usize> {
        let is_mirror = |name| {
            self.files.mirrors.iter().any(|it| it.name == name || it.table_named(name).is_some())
        };
        if let Some(name) =
            [new, old].into_iter().find(|name| is_mirror(name) && self.indices_of(name).is_ok())
        {
            return Err(Error::usage(format!("\"{name}\" is a mirror or one of its tables, which cannot be renamed"))
                .with_hint("a mirror copies a table anew under its new name; `alluvia prune` then drops the old one"));
        }
        self.index_of(new).map_err(|error| match self.index_of(old) {
            Ok(at) => {
                let hint = format!(
                    "first rename its file, and the name in the models that read it; then, before any run, `{}`",
                    self.commands(new).rename(old)
                );
                Error::usage(format!("the model is still named \"{old}\""))
                    .with_hint(hint)
                    .at(self.files.models[at].location.clone())
            }
            Err(_) => error,
        })
    }
}

impl Invocation<'_> {
    fn rename(
        &self,
        target: &mut Target<'_>,
        index: usize,
        old: &str,
        events: &Sender<Event>,
    ) -> Result<Renamed> {
        let (model, former) = (target.task.model, former::find(target, old)?);
        let readers = self.built_readers(target, index)?;
        let before =
            Model { name: former.model.clone(), table: former.table.clone(), ..model.clone() };
        let (from, to) = (self.project.address(&before)?, target.address.clone());
        let renaming = Renaming { from: former, to: model.name.clone() };
        let mut head = target.head().clone();
        let is_done = head.renaming.is_none()
            && head.built.as_ref().is_some_and(|it| it.former.as_ref() == Some(&renaming.from));
        if from.key == to.key {
            head.built.iter_mut().for_each(|built| built.former = Some(renaming.from.clone()));
            target.commit_head(Head { renaming: Some(renaming), ..head })?;
            to.hand_over(target.output()?, &to, &model.name)?;
        } else if !is_done {
            let task = self.unannounced_task(&before, events.clone());
            Target::once(&task, Access::Write, |old| {
                if old.head().renaming.as_ref() != Some(&renaming) {
                    old.check_not_renaming()?;
                }
                target.take_over(old, &renaming)
            })?;
        }

        let built = target.head().built.as_ref();
        let latest = built.map(|built| self.rename_of(model, built)).transpose()?.flatten();
        let latest = latest.ok_or_else(|| Error::refused(format!("{} has no state", to.table)))?;
        let mut edited = Vec::new();
        for at in readers {
            let task = self.unannounced_task(&self.project.files.models[at], events.clone());
            let update = |reader: &mut Target<'_>| self.update_head(reader, at, &latest);
            let is_edited = Target::once(&task, Access::Write, update)
                .map_err(|error| error.context(format_args!("its reader {}", task.model.name)))?;
            edited.extend(is_edited.then(|| task.model.name.clone()));
            failpoint::pass("after_reader")?;
        }
        edited.splice(..0, self.update_head(target, index, &latest)?.then(|| model.name.clone()));
        target.commit_head(Head { renaming: None, ..target.head().clone() })?;
        let [from, to] = [from, to].map(|address| address.table.to_string());
        Ok(Renamed { model: model.name.clone(), from, to, edited })
    }

    /// The models downstream whose heads may hold the old name. If one cannot be reached, nothing has changed yet.
    fn built_readers(&self, target: &mut Target<'_>, index: usize) -> Result<Vec<usize>> {
        let (project, mut readers) = (self.project, Vec::new());
        let (graph, models) = (&project.graph, &project.files.models);
        let is_reader = |at: &usize| {
            graph.parents(*at).contains(&index)
                || (graph.parents(*at).iter().any(|it| models[*it].is_view()))
        };
        for at in graph.downstream([index]).into_iter().filter(|at| *at != index).filter(is_reader)
        {
            let record = self.head_of(&models[at], &mut target.staging.conns)?;
            if record
                .head
                .built
                .as_ref()
                .is_some_and(|it| former::check_owner(project, "", it).is_ok())
            {
                project.connector(&models[at].output)?.check_target()?;
                readers.push(at);
            }
        }
        Ok(readers)
    }

    /// Says whether the model's definition differs from its head all the same.
    fn update_head(&self, target: &mut Target<'_>, index: usize, latest: &Rename) -> Result<bool> {
        let renames = self.renames_above(index, latest, &mut target.staging.conns);
        let (mut head, mut is_edited) =
            (self.with_new_names(index, target.head(), &renames), false);
        if let Some(built) = &mut head.built {
            is_edited = !built.changes(target.task.model).is_empty();
            if !is_edited {
                built.sql = target.rebuilt().sql;
            }
        }
        target.commit_head(head).map(|()| is_edited)
    }
}
