//! Loads projects from temporary folders.

mod columns;
mod files;
mod fuzz;
mod fuzz_dbt;
mod graph;
mod models;
mod projects;
mod rules;
mod schemas;
mod sessions;

use std::collections::BTreeMap;

use tempfile::TempDir;

use super::*;
use crate::Result;

struct Project {
    folder: TempDir,
    options: LoadOptions,
    environment: BTreeMap<String, String>,
}

/// A project of these files, with an empty `alluvia.yaml` unless it has a project file.
fn project(files: &[(&str, &str)]) -> Project {
    let folder = TempDir::new().unwrap();
    let project = Project { folder, options: LoadOptions::default(), environment: BTreeMap::new() };
    if !files.iter().any(|(path, _)| matches!(*path, "rill.yaml" | "kelpmesh.yml")) {
        project.write("alluvia.yaml", "");
    }
    files.iter().for_each(|(path, text)| project.write(path, text));
    project
}

impl Project {
    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn target(mut self, target: &str) -> Self {
        self.options.target = Some(target.to_owned());
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.insert(name.to_owned(), value.to_owned());
        self
    }

    fn try_load(&self) -> Result<Files> {
        Files::load_with(self.folder.path(), &self.options, self.environment.clone())
    }

    #[track_caller]
    fn load(&self) -> Files {
        self.try_load().unwrap()
    }

    /// Loads the project, asserts that it gives no warnings, and returns its first model.
    #[track_caller]
    fn model(&self) -> Model {
        let mut files = self.load();
        assert_eq!(files.warnings, []);
        files.models.remove(0)
    }

    #[track_caller]
    fn fails(&self, part: &str) {
        fails(self.try_load(), part);
    }

    #[track_caller]
    fn warns(&self, part: &str) -> Files {
        let files = self.load();
        let warnings: Vec<_> = files.warnings.iter().map(ToString::to_string).collect();
        assert!(matches!(&warnings[..], [only] if only.contains(part)), "{part:?} in {warnings:?}");
        files
    }
}

#[track_caller]
fn fails<T>(outcome: Result<T>, part: &str) {
    let error = outcome.err().map(|error| format!("{error:#}")).unwrap_or_default();
    assert!(error.contains(part), "{part:?} in {error:?}");
}

/// One YAML model, with some SQL after its settings.
fn yaml(settings: &str) -> Project {
    project(&[("models/m.yaml", &format!("{settings}\nsql: select 1"))])
}

/// One SQL model with these arguments to `config`.
fn header(arguments: &str) -> Project {
    project(&[("models/m.sql", &format!("{{{{ config({arguments}) }}}}\nselect 1"))])
}

fn strategy(model: &Model) -> &Strategy {
    &model.incremental().unwrap().strategy
}

fn key(columns: &[&str]) -> Key {
    Key::new(columns.iter().map(|name| (*name).into()).collect()).unwrap()
}

fn merge_on(columns: &[&str]) -> Strategy {
    Strategy::Merge(MergeOptions {
        key: key(columns),
        latest_by: None,
        delete_when: None,
        update: UpdateColumns::All,
        predicates: Vec::new(),
    })
}
