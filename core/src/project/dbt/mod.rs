//! Reads a dbt project as dbt does, and makes models and tests of it.
//!
//! ```text
//! profile → packages → macros → YAML descriptions → resources → links between them → models, tests and hooks
//! ```

mod artifacts;
mod bigquery;
mod config;
mod connector;
mod data_tests;
mod dependencies;
mod descriptions;
mod duckdb;
mod exposures;
mod link;
mod models;
mod nodes;
mod package;
mod profile;
mod queries;
mod seed;
mod select;
mod selector;
mod sources;
mod state;
mod strategy;
mod unit_tests;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

pub use self::dependencies::{Dependencies, Dependency};
use self::descriptions::Description;
use self::package::Package;
pub(super) use self::profile::Profile;
pub(crate) use self::seed::{Seed, SeedRows};
use super::discover::Reader;
use super::folder::Folder;
use super::node::{Content, Node};
use super::{Files, LoadOptions};
use crate::template::dbt::{Dialect, Macros, Reference, Resource};
use crate::{Result, Warning, host};

pub(super) const PROJECT_FILE: &str = "dbt_project.yml";

/// What stays of a dbt project once its models are made: enough to select among its resources and to report on them.
pub(crate) struct Dbt {
    dialect: Arc<Dialect>,
    children: Vec<Vec<usize>>,
    /// The entries of `selectors.yml`.
    selectors: Vec<Json>,
    /// The folder for `run_results.json` and its like.
    target_path: PathBuf,
}

/// A resource whose references have yet to be looked up.
struct Draft {
    resource: Resource,
    references: Vec<Reference>,
}

struct Loader<'a, 'f> {
    folder: &'a mut Folder<'f>,
    warnings: &'a mut Vec<Warning>,
    dialect: Dialect,
    /// The root project is the first.
    packages: Arc<[Package]>,
    descriptions: Vec<Description>,
    drafts: Vec<Draft>,
}

/// Adds the project's models, tests and hooks to `files`.
pub(super) fn load(
    reader: &mut Reader<'_>,
    profile: Profile,
    options: &LoadOptions,
    files: &mut Files,
) -> Result<()> {
    let Reader { folder, warnings, .. } = reader;
    let packages: Arc<[_]> = Package::read_all(folder, &profile.dialect)?.into();
    let mut settings = profile.dialect.settings.clone();
    package::add_settings(&packages, folder, &mut settings)?;
    // A missing adapter is reported by the first command that needs it.
    let adapter =
        host::find(&settings.driver, &options.adapter_paths).ok().map(|it| &it.plugin.description);
    if adapter.is_some_and(|it| it.macros.is_empty()) {
        let why = format!(
            "the {} adapter has no spellings of dbt's macros; a later release of it may",
            settings.driver
        );
        warnings.push(Warning::new(why, None));
    }
    let mut macros = Macros::built_in(adapter.map_or("", |it| &it.macros))?;
    packages.iter().try_for_each(|package| package.add_macros(folder, &mut macros, warnings))?;

    let dialect = Dialect::new(settings, macros)?;
    let mut loader = Loader {
        folder,
        warnings,
        dialect,
        packages,
        descriptions: Vec::new(),
        drafts: Vec::new(),
    };
    let mirrors = loader.read_descriptions()?;
    loader.read_nodes()?;
    loader.read_sources()?;
    loader.read_unit_tests()?;
    loader.read_exposures()?;
    files.disabled = loader.link()?;
    let selectors = loader.read_selectors()?;
    let Loader { mut dialect, packages, .. } = loader;

    files.default_connector.clone_from(&dialect.settings.driver);
    files.threads = profile.threads();
    files.name.clone_from(&dialect.settings.root);
    models::add(&mut dialect, &profile, reader, files)?;
    queries::add(&dialect, files);
    for mirror in mirrors {
        files.models.extend(reader.mirror(mirror, &files.default_connector)?);
    }

    let mut children = vec![Vec::new(); dialect.catalog.resources.len()];
    for (at, resource) in dialect.catalog.resources.iter().enumerate() {
        resource.parents.iter().for_each(|parent| children[*parent].push(at));
    }
    let from_environment = dialect.settings.environment.get("DBT_TARGET_PATH").map(String::as_str);
    let target_path = from_environment
        .or(packages[0].settings["target-path"].as_str())
        .unwrap_or("target")
        .into();
    let dialect = Arc::new(dialect);
    reader.renderer.dbt = Some(dialect.clone());
    files.dbt = Some(Arc::new(Dbt { dialect, children, selectors, target_path }));
    Ok(())
}

/// A YAML value with its templates worked out, but for those under the `verbatim` keys. See [`Dialect::setting`].
fn rendered(
    node: &Node,
    dialect: &Dialect,
    package: Option<&str>,
    verbatim: &[&str],
) -> Result<Json> {
    let inner = |node| rendered(node, dialect, package, verbatim);
    match &node.content {
        _ if verbatim.contains(&node.key.trim_start_matches('+')) => Ok(node.to_json()),
        // A description decides no row, so one that cannot be rendered stays as it is.
        Content::Scalar(Json::String(text)) if node.key == "description" => {
            Ok(dialect.setting(text, &node.location, package).unwrap_or_else(|_| node.to_json()))
        }
        Content::Scalar(Json::String(text)) => dialect.setting(text, &node.location, package),
        Content::Scalar(scalar) => Ok(scalar.clone()),
        Content::List(items) => items.iter().map(inner).collect(),
        Content::Map(entries) => {
            entries.iter().map(|entry| Ok((entry.key.clone(), inner(entry)?))).collect()
        }
    }
}

/// The items of a list. Null has none, and any other value is a list of one.
fn items(value: &Json) -> &[Json] {
    match value {
        Json::Null => &[],
        Json::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}

fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

fn object(value: &Json) -> Map<String, Json> {
    value.as_object().cloned().unwrap_or_default()
}

/// The text of a value that is not null.
fn text(value: &Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn texts(value: &Json) -> Vec<String> {
    items(value).iter().filter_map(text).collect()
}

/// dbt's YAML takes `yes` and `off` for booleans too.
fn flag(value: &Json) -> Option<bool> {
    match text(value)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
