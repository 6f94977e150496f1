//! Reads the files in the style of dbt's `schema.yml`, in a project that is not dbt's.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::column_tests::{ColumnTests, Subject, table_of};
use super::discover::Reader;
use super::folder::FileKind;
use super::freshness::{self, Freshness};
use super::manifest::Kind;
use super::node::Node;
use super::{Files, yaml};
use crate::template::{Language, Template, jinja_string};
use crate::{Location, Result, Warning};

/// What a KelpMesh project's folder may hold beside its own files.
const NOT_SEARCHED: [&str; 6] =
    ["target", "node_modules", "kelpmesh_packages", "dbt_packages", "venv", "dbt_project.yml"];

/// The files that describe models, seeds and sources.
#[derive(Default)]
pub(super) struct Descriptions(pub Vec<Node>);

impl Descriptions {
    /// Adds the files that lie beside the seeds, or in a KelpMesh project anywhere.
    pub(super) fn add_others(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        let (seeds, is_kelpmesh) =
            (reader.manifest.folder("seeds")?, reader.manifest.kind == Kind::KelpMesh);
        let start = if is_kelpmesh { Path::new("") } else { &seeds };
        let is_yaml = |path: &Path| FileKind::of(path) == Some(FileKind::Yaml);
        let list =
            |start| reader.folder.list_where(start, &NOT_SEARCHED.map(PathBuf::from), &is_yaml);
        for path in list(start).or_else(|_| list(&seeds)).unwrap_or_default() {
            if self
                .0
                .iter()
                .chain([&reader.manifest.settings])
                .any(|file| file.location.path == path)
            {
                continue;
            }
            // The folders may hold other tools' files, whose secrets and mistakes are not the project's.
            let text = std::fs::read(reader.folder.root.join(&path)).unwrap_or_default();
            let is_listing = |line: &str| {
                ["models:", "seeds:"]
                    .iter()
                    .any(|key| line.trim_start_matches('\u{feff}').starts_with(key))
            };
            if !path.starts_with(&seeds) && !String::from_utf8_lossy(&text).lines().any(is_listing)
            {
                continue;
            }
            match reader
                .folder
                .read(&path)
                .and_then(|text| yaml::parse_leniently(&text, &Location::new(&path, None)))
            {
                Ok(mut file) => {
                    file.remove("sources");
                    self.0.push(file);
                }
                Err(error) => reader.warnings.push(Warning::of("this file is not read", &error)),
            }
        }
        Ok(())
    }

    /// The named entries of a list, such as `seeds`, in all the files.
    pub(super) fn entries(&self, key: &str) -> Vec<Node> {
        let items = self.0.iter().filter_map(|file| file.get(key)).flat_map(Node::items);
        items.filter(|item| name_of(item, "name").is_some()).cloned().collect()
    }

    pub(super) fn add_checks(&self, reader: &mut Reader<'_>, files: &mut Files) {
        let kind = reader.manifest.kind;
        let lists =
            self.0.iter().flat_map(|file| ["models", "seeds"].map(|key| file.get(key))).flatten();
        for item in lists.flat_map(Node::items).filter(|item| name_of(item, "name").is_none()) {
            let why = format!("an entry of `{}` has no `name`, and is ignored", item.key);
            reader.warnings.push(Warning::new(why, Some(item.location.clone())));
        }
        let mut tests = ColumnTests {
            kind,
            models: &files.models,
            renderer: &reader.renderer,
            warnings: &mut reader.warnings,
            tests: &mut files.query_tests,
        };
        for key in ["models", "seeds"] {
            for entry in self.entries(key) {
                let name = name_of(&entry, "name").unwrap_or_default();
                let mut warn = |node: &Node, why: String| {
                    tests.warnings.push(Warning::new(why, Some(node.location.clone())))
                };
                if let Some(config) = entry.get("config").filter(|_| key == "models") {
                    warn(
                        config,
                        "the settings under `config` are not read; put them in the model"
                            .to_owned(),
                    );
                }
                if tests.has_model(&name) {
                    tests.add(&Subject { table: table_of(&name), name, is_model: true }, &entry);
                } else if !files.disabled.contains(&name) {
                    let why = format!(
                        "`{name}` is no model or seed, so what is said of it here is ignored"
                    );
                    tests.warnings.push(Warning::new(why, Some(entry.location.clone())));
                }
            }
        }
        for source in self.entries("sources") {
            let flat = name_of(&source, "table").map(|name| (name, &source));
            let listed = source.get("tables").into_iter().flat_map(Node::items);
            for (name, table) in
                listed.filter_map(|table| Some((name_of(table, "name")?, table))).chain(flat)
            {
                let of = name_of(&source, "name").unwrap_or_default();
                let sql =
                    format!("{{{{ source({}, {}) }}}}", jinja_string(&of), jinja_string(&name));
                let location = &table.location;
                let template =
                    |text: &str| Template::parse(text, location.clone(), Language::Jinja);
                let rule = freshness_rule(kind, &source.to_json(), &table.to_json());
                files.freshness.extend(Freshness::read(
                    &format!("{of}.{name}"),
                    &rule,
                    &sql,
                    location,
                    template,
                ));
                tests.add(
                    &Subject { name: format!("{of}_{name}"), table: sql, is_model: false },
                    table,
                );
            }
        }
    }
}

fn name_of(entry: &Node, key: &str) -> Option<String> {
    entry.get(key)?.name().ok()
}

/// A table's `freshness`, with the keys that say when it was loaded.
fn freshness_rule(kind: Kind, source: &Json, table: &Json) -> Json {
    let mut rule = json!({"freshness": freshness::merged(None, source, table)});
    let keys = ["loaded_at_field", "loaded_at_query"];
    let layers = [&table["config"], table, &source["config"], source];
    if let Some(layer) =
        layers.into_iter().find(|layer| keys.iter().any(|key| !layer[key].is_null()))
    {
        keys.into_iter().for_each(|key| rule[key] = layer[key].clone());
    } else if kind == Kind::KelpMesh
        && source["table"].is_string()
        && source["freshness"].is_object()
    {
        // In KelpMesh's flat form `filter` names the column, the limits have defaults, and a bare number is hours.
        let column = rule["freshness"]["filter"].take();
        rule["loaded_at_field"] = if column.is_null() { "loaded_at".into() } else { column };
        for (key, hours) in [("warn_after", "24"), ("error_after", "72")] {
            let limit = &mut rule["freshness"][key];
            let text = if limit.is_null() {
                hours.to_owned()
            } else {
                limit.as_str().map_or(limit.to_string(), str::to_owned)
            };
            let (count, unit) =
                text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
            if !count.is_empty() && unit.trim().chars().all(char::is_alphabetic) {
                *limit =
                    format!("{count}{}", unit.trim().to_lowercase().chars().next().unwrap_or('h'))
                        .into();
            }
        }
    }
    rule
}
