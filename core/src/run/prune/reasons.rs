//! Decides whether a table that no model writes may be dropped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use alluvia_abi::{TableKind, TableName};

use crate::connect::Connector;
use crate::host::Connection;
use crate::ledger::{Built, BuiltAs, Head, Past};
use crate::plan::witness;
use crate::project::Model;
use crate::run::orphans::{self, reader_of};
use crate::{Project, Result};

/// Why a table is not dropped.
pub(super) enum Reason {
    Certain(String),
    /// Only the user can tell, and does so by naming the table.
    Doubt(String),
}

/// A target of this project's in a ledger, which no model of the project has.
pub(super) struct Candidate<'a> {
    pub project: &'a Project,
    pub connector: &'a Connector,
    pub key: &'a str,
    pub table: TableName,
    pub past: Past,
    /// The files that could define a model, by their stems in lower case.
    pub files: &'a BTreeMap<String, PathBuf>,
    /// The models of the connector that have not been built.
    pub unbuilt: &'a [&'a Model],
}

/// Whether a model of this project made the table under this target, and not a program or `alluvia copy`.
pub(super) fn is_ours(project: &Project, built: &Built) -> bool {
    orphans::is_ours(project, built)
        && built.mirror.as_ref().is_none_or(|state| state.origin.is_empty())
}

impl Candidate<'_> {
    /// The model that last wrote it.
    pub(super) fn model(&self) -> &str {
        self.past.models.last().map_or(self.table.name.as_str(), |name| name)
    }

    pub(super) fn reason_to_keep(
        &self,
        head: &Head,
        found: Option<TableKind>,
        conn: &mut Connection,
    ) -> Result<Option<Reason>> {
        let Some(built) = head.built.as_ref().filter(|built| is_ours(self.project, built)) else {
            return Ok(Some(Reason::Certain("its state has changed meanwhile".to_owned())));
        };
        if let Some(why) = self.certainty(built, found) {
            return Ok(Some(Reason::Certain(why)));
        }
        if let Some(renaming) = &head.renaming {
            let finish = self.project.commands(&renaming.to).rename(&renaming.from.model);
            return Ok(Some(Reason::Doubt(format!("`{finish}` is unfinished"))));
        }
        let Some(found) = found else { return Ok(None) };
        let mut doubt = self.doubt(built);
        if doubt.is_none() && found == TableKind::Table && !built.witness.is_empty() {
            let has_witness = match conn.finds(witness::probe(&self.table, &built.witness)) {
                Err(error) if error.is_about_statement() => false,
                other => other?,
            };
            doubt = (!has_witness).then(|| "it lacks what Alluvia last wrote to it".to_owned());
        }
        Ok(doubt.map(Reason::Doubt))
    }

    fn certainty(&self, built: &Built, found: Option<TableKind>) -> Option<String> {
        let (files, name) = (&self.project.files, self.model());
        let mirror = built.mirror.as_ref().map(|state| state.mirror.as_str());
        let mut names = [name, self.table.name.as_str()].into_iter().chain(mirror);
        let has_failed = |model: &&Model| match model.is_whole_mirror() {
            true => {
                mirror.is_some_and(|it| it == model.name || model.output == self.connector.name)
            }
            false => {
                model.name == name && model.problem.as_ref().or(model.mirror_problem()).is_some()
            }
        };
        let is_view = built.kind == BuiltAs::View;
        Some(if built.is_shared || (files.is_shared() && mirror.is_none()) {
            "it is shared with another tool".to_owned()
        } else if let Some(name) = names.find(|name| files.is_disabled(name)) {
            format!("the model {name} is only disabled")
        } else if let Some(model) = files.models.iter().find(has_failed) {
            match model.is_whole_mirror() {
                true => format!("the tables of the mirror {} could not be listed", model.name),
                false => format!("the model {name} failed to load"),
            }
        } else if built.is_adopted && found.is_some()
            || found.is_some_and(|kind| (kind == TableKind::View) != is_view)
        {
            "Alluvia did not make it".to_owned()
        } else {
            let reader = reader_of(self.project, self.connector, &self.table)?;
            format!("the model {} reads it", reader.name)
        })
    }

    fn doubt(&self, built: &Built) -> Option<String> {
        let (project, name) = (self.project, self.model());
        let models = &project.files.models;
        let may_write_it = |model: &&Model| {
            project.files.driver(&model.output) == project.files.driver(&self.connector.name)
                && self.connector.profile.exclusive.is_none()
                && self.connector.address(model).is_ok_and(|it| it.key == self.key)
        };
        let is_successor = |model: &&&Model| built.changes(model) == ["table"];
        Some(if let Some(model) = models.iter().find(may_write_it) {
            format!("the model {} has such a table on \"{}\"", model.name, model.output)
        } else if let Some(model) = self.unbuilt.iter().find(is_successor) {
            format!(
                "it may have been renamed: `{}`",
                self.project.commands(&model.name).rename(self.key)
            )
        } else if models.iter().any(|model| model.name == name) {
            format!("the model {name} still exists, with another table")
        } else if let Some(path) = self.files.get(&name.to_lowercase()) {
            format!("{} is still there", path.display())
        } else if built.project.is_none() {
            "its project had no `name`, so it may be another's".to_owned()
        } else if built.kind == BuiltAs::Snapshot {
            "it holds a snapshot's history".to_owned()
        } else if !self.past.was_made && built.kind != BuiltAs::View {
            "its history does not show that Alluvia made it".to_owned()
        } else {
            return None;
        })
    }
}
