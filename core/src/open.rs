//! An open project, which everything public starts from.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::connect::{Connector, Connectors, Monitor, Secrets};
use crate::ledger::Address;
use crate::plan::commands::Commands;
use crate::plan::decide::DEFAULT_TARGET;
use crate::project::{self, Files, Graph, LoadOptions, Model, Picked, Role};
use crate::{Error, OpenOptions, Result, Selection, Warning};

/// A project's files, read and checked. It holds no connection between calls, and does not see
/// later edits.
pub struct Project {
    pub(crate) files: Arc<Files>,
    pub(crate) graph: Graph,
    pub(crate) options: OpenOptions,
    pub(crate) secrets: Secrets,
    pub(crate) connectors: Connectors,
    /// Whether its mirrors' tables have been listed, for one command.
    pub(crate) is_listed: bool,
    /// What was amiss in that listing.
    pub(crate) notes: Vec<Warning>,
    knows_every_secret: OnceLock<()>,
}

// Jinja's environments hold closures, which the compiler cannot vouch for. They do not change once they are made.
impl UnwindSafe for Project {}
impl RefUnwindSafe for Project {}

impl Project {
    /// Opens the nearest project at or above `dir`. It reaches no server.
    pub fn open(dir: impl AsRef<Path>, options: OpenOptions) -> Result<Self> {
        let load = LoadOptions::from(&options);
        let secrets = Secrets::default();
        let files = Files::load(&project::find_root(dir.as_ref())?, &load)
            .map_err(|error| secrets.hide_in(error))?;
        Self::of(files, options, secrets)
    }

    pub(crate) fn of(files: Files, options: OpenOptions, secrets: Secrets) -> Result<Self> {
        let files = Arc::new(files);
        files.secret_values().iter().for_each(|value| secrets.add(value));
        let hooks = files.models.iter().flat_map(Model::hooks);
        hooks.for_each(|hook| secrets.add_written(hook.sql.text()));
        let connectors = Connectors::new(files.clone(), options.clone(), secrets.clone());
        let default_schema = |name: &str| Some(connectors.get(name).ok()?.profile.schema.clone());
        let graph =
            Graph::build(&files, &default_schema).map_err(|error| secrets.hide_in(error))?;
        let (is_listed, notes, knows_every_secret) = Default::default();
        Ok(Self {
            files,
            graph,
            options,
            secrets,
            connectors,
            is_listed,
            notes,
            knows_every_secret,
        })
    }

    /// The project's folder.
    pub fn root(&self) -> &Path {
        &self.files.root
    }

    /// The project's name.
    pub fn name(&self) -> &str {
        &self.files.name
    }

    /// The target whose overrides apply.
    pub fn target(&self) -> &str {
        &self.files.target
    }

    /// The `--target` that a hint must repeat. Even `dev` may have been given to override `ALLUVIA_TARGET`.
    pub(crate) fn target_flag(&self) -> Option<&str> {
        Some(self.target()).filter(|name| *name != DEFAULT_TARGET || self.options.target.is_some())
    }

    /// Spells the commands that a hint suggests for a model.
    pub(crate) fn commands<'a>(&'a self, model: &'a str) -> Commands<'a> {
        Commands { model, target: self.target_flag(), adopt: false, is_copy: false }
    }

    /// The connector where tables go unless a model says otherwise.
    pub fn default_connector(&self) -> &str {
        &self.files.default_connector
    }

    /// What was amiss in the files.
    pub fn warnings(&self) -> &[Warning] {
        &self.files.warnings
    }

    /// A connector's keys with their variables worked out, and its `driver` and `read_only`. For
    /// the conformance suite; no part of the stable API.
    #[doc(hidden)]
    pub fn connector_keys(&self, name: &str) -> Result<serde_json::Map<String, serde_json::Value>> {
        let mut config = self.files.connector(name)?;
        self.files.write_refusal(name, &config).map_or(Ok(()), Err)?;
        config.keys.insert("driver".to_owned(), config.driver.into());
        config.keys.insert("read_only".to_owned(), config.read_only.into());
        Ok(config.keys)
    }

    pub(crate) fn connector(&self, name: &str) -> Result<Arc<Connector>> {
        self.connectors.get(name)
    }

    /// Learns the secrets of the connectors and the queries that this command has no other use for.
    pub(crate) fn know_every_secret(&self) {
        self.knows_every_secret.get_or_init(|| {
            self.files.connector_names().iter().for_each(|name| drop(self.connector(name)));
            self.files.models.iter().for_each(|model| self.secrets.add_written(model.sql.text()));
        });
    }

    pub(crate) fn address(&self, model: &Model) -> Result<Address> {
        self.connector(&model.output)?.address(model)
    }

    /// A monitor for work that belongs to no model.
    pub(crate) fn monitor(&self) -> Monitor {
        let OpenOptions { interrupt, waits, .. } = &self.options;
        Monitor::quiet(interrupt.clone(), self.secrets.clone(), waits.clone())
    }

    pub(crate) fn index_of(&self, name: &str) -> Result<usize> {
        let models = &self.files.models;
        models.binary_search_by(|model| model.name.as_str().cmp(name)).map_err(|_| {
            let error = Error::usage(format!("there is no model named \"{name}\""));
            match crate::spelling::nearest(name, models.iter().map(|model| model.name.as_str())) {
                Some(nearest) => error.with_hint(format!("did you mean \"{nearest}\"?")),
                None => error,
            }
        })
    }

    /// As [`index_of`](Self::index_of), but a mirror's name means all its tables. A table's name means its mirror if
    /// the tables are not known.
    pub(crate) fn indices_of(&self, name: &str) -> Result<Vec<usize>> {
        let models = self.files.models.iter().enumerate();
        let is_meant = |model: &Model| {
            model.answers_to(name) || (model.is_whole_mirror() && model.table_named(name).is_some())
        };
        let found: Vec<_> = models.filter(|(_, model)| is_meant(model)).map(|(at, _)| at).collect();
        if found.is_empty() { self.index_of(name).map(|at| vec![at]) } else { Ok(found) }
    }

    pub(crate) fn models_at(&self, indices: &[usize]) -> Vec<&Model> {
        indices.iter().map(|index| &self.files.models[*index]).collect()
    }

    /// The selected models, each after those that it reads. A seed that is only a file in `seeds` must be asked for.
    pub(crate) fn select(&self, selection: &Selection) -> Result<Vec<usize>> {
        let (mut models, is_all) = (
            self.pick(selection)?.models,
            selection.select.is_empty() && selection.models.is_empty(),
        );
        models.retain(|at| {
            !is_all
                || self.files.models[*at].role != Role::Seed
                || self.files.models[*at].seed.is_some()
        });
        Ok(models)
    }

    /// What `run` takes: no tests but audits, and seeds and dbt's snapshots only by their type or their exact names.
    pub(crate) fn pick_for_run(&self, selection: &Selection) -> Result<Picked> {
        let mut picked = self.pick(selection)?;
        picked.models.retain(|at| {
            let model = &self.files.models[*at];
            model.role == Role::Model
                || !selection.resource_types.is_empty()
                || selection.models.contains(&model.name)
        });
        picked.tests.retain(|at| {
            let test = &self.files.query_tests[*at];
            test.is_audit
                && picked
                    .models
                    .iter()
                    .any(|at| test.model.as_ref() == Some(&self.files.models[*at].name))
        });
        Ok(picked)
    }

    /// All that a selection means.
    pub(crate) fn pick(&self, selection: &Selection) -> Result<Picked> {
        let matched = self.graph.pick(&self.files, selection)?;
        if selection.models.is_empty() {
            return Ok(matched);
        }
        let named = selection.models.iter().map(|name| self.indices_of(name));
        let mut wanted = named.collect::<Result<Vec<_>>>()?.concat();
        if !selection.select.is_empty() {
            wanted.extend(matched.models);
        }
        let mut models = self
            .graph
            .pick(&self.files, &Selection { select: Vec::new(), ..selection.clone() })?
            .models;
        models.retain(|model| wanted.contains(model));
        Ok(Picked {
            tests: self.graph.tests_of(&self.files, &models, false),
            models,
            ..Picked::default()
        })
    }

    /// The models, tests and other resources that a selection means. It reaches no server.
    pub fn list(&self, selection: &Selection) -> Result<Vec<crate::Listed>> {
        self.graph.list(&self.files, selection)
    }
}

impl std::fmt::Debug for Project {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Project").field("root", &self.root()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn a_project_can_be_used_across_threads_and_within_catch_unwind() {
        fn is_shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
        is_shareable::<(OpenOptions, Project)>();

        let (folder, options) = (tempfile::tempdir().unwrap(), OpenOptions::default());
        std::fs::write(folder.path().join("alluvia.yaml"), "name: shop\n").unwrap();
        let project = catch_unwind(|| Project::open(&folder, options)).unwrap().unwrap();
        assert_eq!(catch_unwind(|| project.name()).unwrap(), "shop");
    }
}
