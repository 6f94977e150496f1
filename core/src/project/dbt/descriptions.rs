//! Reads the YAML files that describe a project's resources, such as `schema.yml`.

use serde_json::{Map, Value as Json, json};

use super::config::{Config, HOOKS};
use super::package::File;
use super::profile::read_yaml;
use super::{Loader, entries, items, object, rendered, text, texts};
use crate::project::folder::stem;
use crate::project::node::Node;
use crate::template::dbt::Resource;
use crate::{Location, Result};

const SECTIONS: [&str; 10] = [
    "models",
    "seeds",
    "snapshots",
    "analyses",
    "sources",
    "unit_tests",
    "exposures",
    "metrics",
    "semantic_models",
    "saved_queries",
];

/// The keys whose templates are rendered later, or never.
const VERBATIM: [&str; 9] = [
    "tests",
    "data_tests",
    "loaded_at_query",
    "filter",
    "expr",
    "where",
    "input",
    "relation",
    "expression",
];

/// One item of a section of such a file.
#[derive(Clone)]
pub(super) struct Description {
    pub section: &'static str,
    pub name: String,
    pub package: String,
    pub entry: Json,
    pub file: File,
    pub location: Location,
}

impl Loader<'_, '_> {
    /// Reads every package's descriptions. It gives the files among them that define mirrors.
    pub(super) fn read_descriptions(&mut self) -> Result<Vec<Node>> {
        let (verbatim, mut mirrors) = ([&VERBATIM[..], &HOOKS].concat(), Vec::new());
        for package in self.packages.clone().iter() {
            for file in package.files_anywhere(self.folder, &["yml", "yaml"])? {
                let whole = read_yaml(self.folder, &file.path)?;
                if whole.get("mirror").is_some() {
                    mirrors.push(Node { key: stem(&file.path), ..whole });
                    continue;
                }
                for section in SECTIONS {
                    for item in whole.items_of(section) {
                        let entry = rendered(item, &self.dialect, Some(&package.name), &verbatim)?;
                        let name = text(&entry["name"]).ok_or_else(|| {
                            item.invalid(format!("each of `{section}` needs a `name`"))
                        })?;
                        let (package, file, location) =
                            (package.name.clone(), file.clone(), item.location.clone());
                        self.descriptions.push(Description {
                            section,
                            name,
                            package,
                            entry,
                            file,
                            location,
                        });
                    }
                }
            }
        }
        Ok(mirrors)
    }

    pub(super) fn take_descriptions(&mut self, section: &str) -> Vec<Description> {
        self.descriptions.extract_if(.., |it| it.section == section).collect()
    }
}

impl Description {
    /// The description of each version of a model, with the names that its file may have. A model with none has itself.
    pub(super) fn versions(self) -> Vec<(Vec<String>, Self)> {
        let versions = items(&self.entry["versions"]);
        let number =
            |version: &&Json| text(version).and_then(|it| it.parse::<f64>().ok()).unwrap_or(0.0);
        let highest =
            versions.iter().map(|it| &it["v"]).max_by(|a, b| number(a).total_cmp(&number(b)));
        let Some(highest) = highest else { return vec![(vec![self.name.clone()], self)] };
        let named = versions
            .iter()
            .map(|it| &it["v"])
            .find(|own| text(own) == text(&self.entry["latest_version"]));
        let latest = named.unwrap_or(highest);
        let describe = |version: &Json| {
            let mut entry = self.entry.clone();
            entries(version).for_each(|(key, value)| entry[key] = value.clone());
            entry["config"] = object(&self.entry["config"])
                .into_iter()
                .chain(object(&version["config"]))
                .collect();
            entry["columns"] = columns_of_version(&self.entry["columns"], &version["columns"]);
            (entry["version"], entry["latest_version"]) = (version["v"].clone(), latest.clone());
            let usual = format!("{}_v{}", self.name, text(&version["v"]).unwrap_or_default());
            let stems = [text(&version["defined_in"]).unwrap_or(usual)].into_iter();
            (
                stems.chain((version["v"] == *latest).then(|| self.name.clone())).collect(),
                Self { entry, ..self.clone() },
            )
        };
        versions.iter().map(describe).collect()
    }

    /// Its layer of the resource's config.
    pub(super) fn config(&self) -> Config {
        let outside = entries(&self.entry)
            .filter(|(key, _)| ["meta", "docs", "access", "group"].contains(&key.as_str()));
        outside
            .map(|(key, value)| (key.clone(), value.clone()))
            .chain(object(&self.entry["config"]))
            .collect()
    }

    /// Gives a resource what its description says, apart from its config.
    pub(super) fn apply(&self, resource: &mut Resource) {
        for key in [
            "description",
            "version",
            "latest_version",
            "constraints",
            "deprecation_date",
            "time_spine",
        ] {
            resource
                .properties
                .extend(self.entry.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        let path = format!("{}://{}", self.package, self.file.in_package.display());
        resource
            .properties
            .extend(object(&json!({"columns": columns(&self.entry), "patch_path": path})));
    }
}

/// The columns of a model or a source's table, by name.
pub(super) fn columns(entry: &Json) -> Map<String, Json> {
    let described = |column: &Json| {
        let mut all = json!({"description": "", "meta": {}, "data_type": null, "constraints": [], "quote": null, "tags": []});
        let given = entries(column)
            .chain(entries(&column["config"]))
            .filter(|(key, value)| !key.ends_with("tests") && !value.is_null());
        given.for_each(|(key, value)| all[key] = value.clone());
        all["constraints"] = items(&all["constraints"]).iter().map(constraint).collect();
        Some((text(&column["name"])?, all))
    };
    items(&entry["columns"]).iter().filter_map(described).collect()
}

/// A constraint with every key, as `graph` has it.
fn constraint(written: &Json) -> Json {
    let mut all = json!({
        "type": null, "name": null, "expression": null, "warn_unenforced": true, "warn_unsupported": true, "to": null, "to_columns": [],
    });
    entries(written).for_each(|(key, value)| all[key] = value.clone());
    all
}

/// A version has its model's columns, less those that it excludes, and its own.
fn columns_of_version(of_model: &Json, of_version: &Json) -> Json {
    let (rules, own): (Vec<_>, Vec<_>) =
        items(of_version).iter().partition(|it| it.get("name").is_none());
    let stays = |column: &&Json| {
        let is_among = |list: &Json| {
            texts(list).iter().any(|it| it == "all" || it == "*" || column["name"] == *it)
        };
        rules.iter().all(|rule| is_among(&rule["include"]) && !is_among(&rule["exclude"]))
            && !own.iter().any(|it| it["name"] == column["name"])
    };
    items(of_model).iter().filter(stays).chain(own.iter().copied()).cloned().collect()
}
