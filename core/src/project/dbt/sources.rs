//! Makes a resource of each table of each source.

use serde_json::{Value as Json, json};

use super::config;
use super::data_tests::Subject;
use super::descriptions::{Description, columns};
use super::nodes::in_file;
use super::{Draft, Loader, entries, flag, items, object, text, texts};
use crate::Result;
use crate::project::freshness::merged;
use crate::project::invalid;
use crate::template::dbt::{Dialect, Kind, Resource};

impl Loader<'_, '_> {
    pub(super) fn read_sources(&mut self) -> Result<()> {
        let (overrides, mut sources): (Vec<_>, Vec<_>) = self
            .take_descriptions("sources")
            .into_iter()
            .partition(|it| it.entry.get("overrides").is_some());
        for over in overrides {
            let is_meant = |it: &&mut Description| {
                it.name == over.name && over.entry["overrides"] == it.package
            };
            sources
                .iter_mut()
                .filter(is_meant)
                .for_each(|source| override_with(&mut source.entry, &over.entry));
        }
        let mut tests = Vec::new();
        for source in &sources {
            for table in items(&source.entry["tables"]) {
                let name = text(&table["name"])
                    .ok_or_else(|| invalid(&source.location, "each of `tables` needs a `name`"))?;
                let mut resource = in_file(
                    Kind::Source,
                    &source.package,
                    &name,
                    &source.file,
                    source.location.clone(),
                );
                resource.fqn.insert(resource.fqn.len() - 1, source.name.clone());
                resource.own_name = format!("{}.{name}", source.name);
                resource.id = format!("source.{}.{}", source.package, resource.own_name);
                let own = |entry: &Json| {
                    let outside =
                        entries(entry).filter(|(key, _)| ["meta", "tags"].contains(&key.as_str()));
                    [
                        outside.map(|(key, value)| (key.clone(), value.clone())).collect(),
                        object(&entry["config"]),
                    ]
                };
                config::apply(
                    &mut resource,
                    &self.packages,
                    &[own(&source.entry), own(table)].concat(),
                );
                describe(&mut resource, &source.entry, table, &self.dialect);
                let subject = Subject {
                    description: source,
                    entry: table,
                    call: format!("source('{}', '{name}')", source.name),
                    name: format!("{}_{name}", source.name),
                    is_source: true,
                    tags: resource.tags().into_iter().map(str::to_owned).collect(),
                };
                tests.extend(subject.tests(&self.dialect)?);
                self.drafts.push(Draft { resource, references: Vec::new() });
            }
        }
        self.read_templates(tests);
        Ok(())
    }
}

/// A root project's entry replaces the keys of a package's source, and of its tables.
fn override_with(source: &mut Json, over: &Json) {
    for (key, value) in entries(over) {
        let Some(tables) = source[key].as_array_mut().filter(|_| key == "tables") else {
            source[key] = value.clone();
            continue;
        };
        for new in items(value) {
            tables
                .iter_mut()
                .filter(|table| table.is_object() && table["name"] == new["name"])
                .for_each(|table| override_with(table, new));
        }
    }
}

fn describe(resource: &mut Resource, source: &Json, table: &Json, dialect: &Dialect) {
    let either = |key: &str| {
        let places = [&table["config"], table, &source["config"], source]
            .into_iter()
            .filter_map(|it| it.get(key));
        places.chain(resource.config.get(key)).next().cloned().unwrap_or_default()
    };
    let database = text(&source["database"])
        .or(text(&source["project"]))
        .or(text(&dialect.settings.target["database"]));
    let schema = text(&source["schema"]).or(text(&source["dataset"])).or(text(&source["name"]));
    let freshness = whole_freshness(resource, source, table);
    let described = json!({
        "source_name": source["name"],
        "source_description": text(&source["description"]).unwrap_or_default(),
        "description": text(&table["description"]).unwrap_or_default(),
        "loader": text(&source["loader"]).unwrap_or_default(),
        "source_meta": object(&source["meta"]),
        "columns": columns(table),
        "external": table["external"],
        "loaded_at_field": either("loaded_at_field"),
        "loaded_at_query": either("loaded_at_query"),
        "freshness": freshness,
        "path": resource.property("original_file_path"),
    });
    resource.properties.extend(object(&described));
    resource.config.insert("freshness".to_owned(), freshness);
    resource.place.parts = [database, schema, text(&table["identifier"]).or(text(&table["name"]))];
    resource.place.is_quoted = ["database", "schema", "identifier"].map(|part| {
        flag(&table["quoting"][part])
            .or(flag(&source["quoting"][part]))
            .unwrap_or(dialect.conventions.quoting)
    });
    if dialect.conventions.reads_external_locations {
        resource.place.sql = external_location(resource);
    }
}

/// A table's `freshness` with every key, as `graph` has it, unless it is switched off.
fn whole_freshness(resource: &Resource, source: &Json, table: &Json) -> Json {
    let unset = json!({"warn_after": {"count": null, "period": null}, "error_after": {"count": null, "period": null}, "filter": null});
    let written =
        merged(Some(resource.config.get("freshness").unwrap_or(&json!({}))), source, table);
    let set = entries(&written)
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), value.clone()));
    if written.is_null() {
        written.clone()
    } else {
        object(&unset).into_iter().chain(set).collect()
    }
}

/// The file or the call that stands for a source's table, with the table's own names filled in.
fn external_location(resource: &Resource) -> Option<String> {
    let mut location = text(resource.setting("external_location")?)?;
    let [database, schema, identifier] = resource.place.parts.clone();
    let names = [
        ("name", Some(resource.name.clone())),
        ("identifier", identifier),
        ("schema", schema),
        ("database", database),
    ];
    let others = entries(&resource.config["meta"])
        .chain(&resource.config)
        .map(|(key, value)| (key.as_str(), texts(value).pop()));
    let formatter =
        resource.setting("formatter").and_then(text).unwrap_or_else(|| "newstyle".to_owned());
    for (name, value) in names.into_iter().chain(others) {
        let marks = match formatter.as_str() {
            "oldstyle" => vec![format!("%({name})s")],
            "template" => vec![format!("${{{name}}}"), format!("${name}")],
            _ => vec![format!("{{{name}}}")],
        };
        location = marks
            .iter()
            .fold(location, |text, mark| text.replace(mark, value.as_deref().unwrap_or_default()));
    }
    if formatter == "newstyle" {
        location = location.replace("{{", "{").replace("}}", "}");
    }
    Some(if location.contains('(') || location.starts_with('\'') {
        location
    } else {
        format!("'{location}'")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_leaves_a_table_that_is_no_mapping_to_be_refused() {
        let mut source = json!({"tables": ["orders", {"name": "users"}]});
        let over = json!({"tables": [{"identifier": "a"}, {"name": "users", "identifier": "b"}]});
        override_with(&mut source, &over);
        assert_eq!(source, json!({"tables": ["orders", {"name": "users", "identifier": "b"}]}));
    }
}
