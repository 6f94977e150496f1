//! Makes the project's tests, freshness checks and run hooks of its resources.

use std::collections::HashMap;

use alluvia_abi::TableName;

use super::models::{query, script};
use super::{flag, text};
use crate::project::freshness::Freshness;
use crate::project::{FailureStore, Files, Measure, QueryTest, RunHook};
use crate::template::dbt::{Dialect, Kind, Resource};

pub(super) fn add(dialect: &Dialect, files: &mut Files) {
    let all = &dialect.catalog.resources;
    let mut readers = HashMap::<_, Vec<_>>::new();
    for model in all.iter().filter(|it| it.is_built()) {
        let sources =
            dialect.catalog.inputs(model).into_iter().filter(|at| all[*at].kind == Kind::Source);
        sources.for_each(|at| readers.entry(at).or_default().push(model.own_name.clone()));
    }
    let names: HashMap<_, _> = all.iter().map(|it| (it.id.as_str(), &it.own_name)).collect();
    for (at, resource) in all.iter().enumerate() {
        match resource.kind {
            Kind::Test | Kind::UnitTest => {
                let mut test = test(at, resource, dialect);
                let sources = dialect
                    .catalog
                    .inputs(resource)
                    .into_iter()
                    .filter(|at| all[*at].kind == Kind::Source);
                if resource.kind == Kind::UnitTest {
                    let model = &all[resource.parents[0]];
                    (test.model, test.goes_first) =
                        (Some(model.own_name.clone()), model.is_built());
                } else {
                    test.model = resource
                        .property("attached_node")
                        .as_str()
                        .and_then(|id| names.get(id))
                        .map(|it| (*it).clone());
                    test.source_readers =
                        sources.map(|at| readers.get(&at).cloned().unwrap_or_default()).collect();
                }
                files.query_tests.push(test);
            }
            Kind::Source => {
                let (entry, location) = (resource.properties.clone().into(), &resource.location);
                let found =
                    Freshness::read(&resource.own_name, &entry, "{{ this }}", location, |sql| {
                        Ok(script(at, resource, sql))
                    });
                files
                    .freshness
                    .extend(found.map(|it| Freshness { id: Some(resource.id.clone()), ..it }));
            }
            Kind::Operation => {
                let is_first = resource.tags().contains(&"on-run-start");
                files.run_hooks.push(RunHook {
                    name: resource.name.clone(),
                    sql: script(at, resource, &resource.code),
                    is_first,
                });
            }
            _ => {}
        }
    }
    // The packages' hooks go before the root project's.
    files
        .run_hooks
        .sort_by_key(|hook| hook.name.starts_with(&format!("{}-", dialect.settings.root)));
}

pub(super) fn stores_failures(test: &Resource, dialect: &Dialect) -> bool {
    let asked = [test.config.get("store_failures"), dialect.settings.flags.get("store_failures")]
        .into_iter()
        .flatten()
        .find_map(flag);
    test.kind == Kind::Test
        && test
            .configured("store_failures_as")
            .map_or(asked == Some(true), |kind| kind != "ephemeral")
}

fn test(at: usize, resource: &Resource, dialect: &Dialect) -> QueryTest {
    let setting = |key, usual: &str| {
        resource.config.get(key).and_then(text).unwrap_or_else(|| usual.to_owned())
    };
    let store = match &resource.place.parts {
        [_, Some(schema), Some(name)] if stores_failures(resource, dialect) => Some(FailureStore {
            table: TableName::new(schema.as_str(), name.as_str()),
            is_view: resource.configured("store_failures_as") == Some("view"),
        }),
        _ => None,
    };
    QueryTest {
        id: Some(resource.id.clone()),
        warn: setting("severity", "").eq_ignore_ascii_case("warn"),
        measure: Some(Measure {
            value: setting("fail_calc", "count(*)"),
            warn_if: setting("warn_if", "!= 0"),
            error_if: setting("error_if", "!= 0"),
        }),
        store,
        ..QueryTest::new(&resource.name, query(at, resource))
    }
}
