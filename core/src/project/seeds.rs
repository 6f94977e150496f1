//! Makes a model of each file in `seeds`, in a project that is not dbt's.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::build::{self, Context};
use super::discover::Reader;
use super::folder::{FileKind, stem};
use super::manifest::Kind;
use super::node::Node;
use super::settings::Settings;
use super::{Files, Materialization, Model, Role, kelpmesh};
use crate::template::Template;
use crate::{Location, Result, Warning};

/// Adds the seeds. `described` has the entries under `seeds` in the project's YAML files.
pub(super) fn add(reader: &mut Reader<'_>, described: &[Node], files: &mut Files) {
    let (is_kelpmesh, connector) =
        (reader.manifest.kind == Kind::KelpMesh, files.default_connector.clone());
    let paths = list(reader).unwrap_or_else(|error| {
        reader.warnings.push(Warning::of("the seeds are not read", &error));
        Vec::new()
    });
    for path in paths {
        let (name, location) = (stem(&path), Location::new(&path, None));
        if let Some(other) =
            files.models.iter().find(|model| model.is_named_or_writes(&name, &connector))
        {
            if !stands_in_for(other, &path, reader) {
                let why = format!(
                    "this is not loaded as a seed, since {} has the name `{name}`",
                    other.location
                );
                reader.warnings.push(Warning::new(why, Some(location)));
            }
            continue;
        }
        let entry = described.iter().rfind(|entry| {
            entry.read("name", Node::name).is_ok_and(|own| own.as_ref() == Some(&name))
        });
        let setting = |key: &str| {
            entry.and_then(|entry| entry.get("config")?.get(key)).or_else(|| entry?.get(key))
        };
        if files.disabled.contains(&name) {
            continue;
        } else if setting("enabled").is_some_and(|node| node.flag().is_ok_and(|is_on| !is_on)) {
            files.disabled.push(name);
            continue;
        }
        let model = match is_kelpmesh {
            true => kelpmesh::seed(reader, &path, setting("column_types"), &connector),
            false => from_file(reader, &path, &setting, &connector),
        };
        let model = model.unwrap_or_else(|problem| Model {
            problem: Some(problem),
            ..Model::new(&name, &connector, Template::plain("", location), Materialization::Table)
        });
        files.models.push(Model { role: Role::Seed, ..model });
    }
    if is_kelpmesh {
        kelpmesh::order_seeds(&mut files.models);
    }
}

/// Whether a model that has a file's name is known to hold that file's rows.
fn stands_in_for(model: &Model, path: &Path, reader: &mut Reader<'_>) -> bool {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    // KelpMesh's importer writes each seed twice, as a CSV file and as a query that begins with this comment.
    let is_copy = FileKind::of(path) == Some(FileKind::Sql)
        && reader.folder.read(path).is_ok_and(|text| text.starts_with("-- Source:"));
    is_copy
        || (model.role != Role::Seed
            && (model.files.is_some() || model.sql.text().contains(&*file)))
}

/// The files, with the SQL ones last.
fn list(reader: &Reader<'_>) -> Result<Vec<PathBuf>> {
    let is_sql = |path: &Path| FileKind::of(path) == Some(FileKind::Sql);
    let is_seed = |path: &Path| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // Office keeps a file of this name beside one that is open.
        !stem(path).starts_with("~$")
            && (extension == "csv"
                || extension == "tsv"
                || (is_sql(path) && reader.manifest.kind == Kind::KelpMesh))
    };
    let mut paths = reader.folder.list_where(&reader.manifest.folder("seeds")?, &[], &is_seed)?;
    paths.sort_by_key(|path| is_sql(path));
    Ok(paths)
}

/// A table with `files`, which the project's defaults for models do not reach.
fn from_file<'a>(
    reader: &mut Reader<'_>,
    path: &Path,
    setting: &dyn Fn(&str) -> Option<&'a Node>,
    default_connector: &str,
) -> Result<Model> {
    let location = Location::new(path, None);
    let mut files = json!({"glob": globset::escape(&path.to_string_lossy())});
    if let Some(node) = setting("delimiter") {
        files["delim"] = node.to_json();
    }
    let model = Node::from_json("", json!({"files": files, "incremental": false}), &location);
    let defaults = &reader.manifest.settings.location;
    let mut settings =
        Settings::new(stem(path), location, &reader.renderer, defaults, &mut reader.warnings);
    settings.add_yaml(model)?;
    for (key, name) in [("column_types", "columns"), ("schema", "schema"), ("tags", "tags")] {
        setting(key).into_iter().for_each(|node| settings.set(name, node));
    }
    let reads_files = &|name: &str| reader.connectors.reads_files(name, &reader.renderer);
    let context =
        Context { default_connector, is_source: true, snapshots_by_time: false, reads_files };
    build::model(settings, None, &context)
}
