//! Leaves out what is disabled, and looks up what the rest refers to.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::{Draft, Loader, config};
use crate::project::invalid;
use crate::template::dbt::{Catalog, Kind, Reference, Resource};
use crate::{Error, Result, Warning};

impl Loader<'_, '_> {
    /// Fills the catalog, and gives the names of the disabled models.
    pub(super) fn link(&mut self) -> Result<Vec<String>> {
        let (drafts, disabled): (Vec<_>, Vec<_>) = std::mem::take(&mut self.drafts)
            .into_iter()
            .partition(|it| config::is_enabled(&it.resource));
        let disabled = Catalog::new(disabled.into_iter().map(|it| it.resource).collect());
        let root = self.dialect.settings.root.clone();
        // Nothing refers to a test, so tests go last, and can be left out without moving the rest.
        let (tests, others): (Vec<_>, Vec<_>) =
            drafts.into_iter().partition(|it| it.resource.kind.is_test());
        let (resources, references): (Vec<_>, Vec<_>) =
            others.into_iter().map(|it| (it.resource, it.references)).unzip();
        let mut catalog = Catalog::new(resources);
        for (at, references) in references.iter().enumerate() {
            let found = Vec::from_iter(
                references.iter().map(|it| catalog.find(it, &root, &catalog.resources[at].package)),
            );
            let missing = references.iter().zip(&found).find(|(_, found)| found.is_none());
            let problem = missing.map(|(reference, _)| {
                not_found(reference, &catalog.resources[at], &catalog, &disabled)
            });
            let parents: Vec<_> =
                found.into_iter().flatten().filter(|parent| *parent != at).collect();
            let ids = ids(&catalog, &parents);
            connect(&mut catalog.resources[at], references, parents, ids);
            catalog.resources[at].problem = catalog.resources[at].problem.take().or(problem);
        }
        for Draft { mut resource, references } in tests {
            let found: Result<Vec<_>, _> = references
                .iter()
                .map(|it| catalog.find(it, &root, &resource.package).ok_or(it))
                .collect();
            match found {
                // As in dbt, a test of something that is disabled is disabled too.
                Err(reference) if disabled.find(reference, &root, &resource.package).is_some() => {}
                Err(reference) => {
                    let why = format!(
                        "the test `{}` is left out, since {reference} names nothing",
                        resource.name
                    );
                    self.warnings.push(Warning::new(why, Some(resource.location)));
                }
                Ok(mut parents) => {
                    attach(&mut resource, &references, &mut parents, &catalog);
                    let ids = ids(&catalog, &parents);
                    connect(&mut resource, &references, parents, ids);
                    catalog.resources.push(resource);
                }
            }
        }
        check_ids(&catalog.resources)?;
        name_apart(&mut catalog.resources, &root);
        check_cycles(&catalog.resources)?;
        self.dialect.catalog = catalog;
        Ok(disabled
            .resources
            .into_iter()
            .filter(|it| it.kind.is_referable())
            .map(|it| it.own_name)
            .collect())
    }
}

fn ids(catalog: &Catalog, places: &[usize]) -> Vec<String> {
    indexmap::IndexSet::<_>::from_iter(places.iter().map(|at| catalog.resources[*at].id.clone()))
        .into_iter()
        .collect()
}

fn connect(
    resource: &mut Resource,
    references: &[Reference],
    parents: Vec<usize>,
    ids: Vec<String>,
) {
    let (mut refs, mut sources) = (Vec::new(), Vec::new());
    for reference in references {
        match reference {
            Reference::Ref { package, name, version } => {
                refs.push(json!({"name": name, "package": package, "version": version}))
            }
            Reference::Source { source, table } => sources.push(json!([source, table])),
        }
    }
    resource.parents = indexmap::IndexSet::<_>::from_iter(parents).into_iter().collect();
    if resource.kind != Kind::Source {
        resource.properties.entry("depends_on").or_insert(json!({"macros": []}))["nodes"] =
            ids.into();
        resource
            .properties
            .extend([("refs".to_owned(), refs.into()), ("sources".to_owned(), sources.into())]);
    }
}

/// Tells a test what it is about. A unit test's only parent is its model.
fn attach(
    test: &mut Resource,
    references: &[Reference],
    parents: &mut Vec<usize>,
    catalog: &Catalog,
) {
    let id = |at: &usize| Json::from(catalog.resources[*at].id.as_str());
    if test.kind == Kind::UnitTest {
        let given =
            test.properties.get_mut("given").and_then(Json::as_array_mut).into_iter().flatten();
        given
            .filter(|it| it["input"] != "this")
            .zip(&parents[1..])
            .for_each(|(given, at)| given["resource"] = id(at));
        parents.truncate(1);
    } else if let Some(model) = test.property("test_metadata")["kwargs"]["model"].as_str() {
        let is_subject = |it: &Reference| matches!(it, Reference::Ref { name, .. } if model.contains(&format!("ref('{name}'")));
        let subject = references.iter().position(is_subject).map(|at| id(&parents[at]));
        test.properties.insert("attached_node".to_owned(), subject.into());
    }
}

fn not_found(
    reference: &Reference,
    own: &Resource,
    catalog: &Catalog,
    disabled: &Catalog,
) -> Error {
    let (Reference::Ref { name, .. } | Reference::Source { table: name, .. }) = reference;
    if disabled.find(reference, "", "").is_some() {
        return invalid(&own.location, format!("{reference} names something that is disabled"));
    }
    let is_alike =
        |it: &&Resource| it.kind.is_referable() == matches!(reference, Reference::Ref { .. });
    let names = catalog
        .resources
        .iter()
        .filter(is_alike)
        .map(|it| it.name.as_str())
        .filter(|other| other != name);
    invalid(&own.location, format!("{reference} names nothing in the project")).suggest(name, names)
}

fn check_ids(resources: &[Resource]) -> Result<()> {
    let mut seen = HashMap::new();
    for resource in resources.iter().filter(|it| !it.kind.is_test()) {
        if let Some(first) = seen.insert(&resource.id, &resource.location) {
            let why = format!(
                "the {} `{}` is also defined in {first}",
                resource.kind.name(),
                resource.name
            );
            return Err(invalid(&resource.location, why).with_hint("rename or disable one of them"));
        }
    }
    Ok(())
}

/// Where two packages have models of one name, those outside the root project are known by their package too.
fn name_apart(resources: &mut [Resource], root: &str) {
    let mut counts = HashMap::<_, usize>::new();
    resources
        .iter()
        .filter(|it| it.kind.is_referable())
        .for_each(|it| *counts.entry(it.own_name.to_lowercase()).or_default() += 1);
    for resource in resources.iter_mut().filter(|it| it.kind.is_referable() && it.package != root) {
        if counts[&resource.own_name.to_lowercase()] > 1 {
            resource.own_name = format!("{}.{}", resource.package, resource.own_name);
        }
    }
}

/// The graph of models finds any other cycle, but it does not have the ephemeral ones.
fn check_cycles(resources: &[Resource]) -> Result<()> {
    let edges = Vec::from_iter(resources.iter().map(|it| it.parents.clone()));
    let ephemeral = resources.iter().enumerate().filter(|(_, it)| it.is_ephemeral());
    let mut cyclic = ephemeral.filter(|(at, it)| {
        crate::project::graph::reachable(&edges, it.parents.clone()).contains(at)
    });
    cyclic.next().map_or(Ok(()), |(_, it)| {
        Err(invalid(&it.location, format!("`{}` depends on itself, through other models", it.name)))
    })
}
