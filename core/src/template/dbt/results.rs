//! A run's outcome in dbt's words, for `on-run-end` hooks and for `run_results.json`.

use std::collections::HashMap;

use indexmap::IndexSet;
use minijinja::Value;
use minijinja::value::Tuple;
use serde_json::{Value as Json, json};

use super::python::{from_json, list};
use super::{Dialect, Kind, Resource};
use crate::template::RunFacts;
use crate::{Error, Outcome, RunReport, TestOutcome};

impl Dialect {
    /// The result of each resource that was in the run.
    pub(crate) fn results(&self, report: &RunReport) -> Vec<(&Resource, Json)> {
        let all = self.catalog.resources.iter();
        let built: HashMap<_, _> =
            all.clone().filter(|it| it.is_built()).map(|it| (&it.own_name, it)).collect();
        let others: HashMap<_, _> = all.map(|it| (&it.id, it)).collect();
        let text = |error: &Option<Error>| error.as_ref().map(Error::to_string);
        let entry = |resource: &Resource, status: &str, seconds: f64, message: Option<String>| {
            json!({
                "status": status,
                "timing": [],
                "thread_id": "main",
                "execution_time": seconds,
                "adapter_response": {},
                "message": message,
                "failures": null,
                "unique_id": resource.id,
                "compiled": null,
                "compiled_code": null,
                "relation_name": resource.is_built().then(|| resource.place.spelt(&self.conventions.quotes)),
                "batch_results": null,
            })
        };
        let status = |outcome| match outcome {
            Outcome::Succeeded => "success",
            Outcome::Skipped | Outcome::Paused => "skipped",
            Outcome::Failed | Outcome::Interrupted => "error",
        };
        let models = report.models.iter().filter_map(|model| {
            let (resource, message) =
                (*built.get(&model.model)?, text(&model.error).or(model.reason.clone()));
            let mut result = entry(resource, status(model.outcome), model.seconds, message);
            result["adapter_response"] =
                json!({"rows_affected": model.rows.inserted + model.rows.updated});
            Some((resource, result))
        });
        let tests = report.tests.iter().filter_map(|test| {
            let status = match test.outcome {
                _ if test.error.is_some() => "error",
                TestOutcome::Passed => "pass",
                TestOutcome::Warned => "warn",
                TestOutcome::Failed => "fail",
                TestOutcome::Skipped => "skipped",
            };
            let resource = *others.get(test.id.as_ref()?)?;
            let mut result = entry(resource, status, test.seconds, text(&test.error));
            result["failures"] = json!(test.failures);
            Some((resource, result))
        });
        let hooks = report.hooks.iter().filter_map(|hook| {
            let resource =
                *others.values().find(|it| it.kind == Kind::Operation && it.name == hook.name)?;
            Some((resource, entry(resource, status(hook.outcome), hook.seconds, text(&hook.error))))
        });
        models.chain(tests).chain(hooks).collect()
    }
}

/// The variable `selected_resources`, `results`, `schemas` or `database_schemas`.
pub(super) fn variable(dialect: &Dialect, run: Option<&RunFacts>, name: &str) -> Value {
    let results = run
        .and_then(|run| run.report.get())
        .map(|report| dialect.results(report))
        .unwrap_or_default();
    let built = results
        .iter()
        .filter(|(resource, result)| resource.is_built() && result["status"] == "success");
    let places =
        built.map(|(resource, _)| [0, 1].map(|at| Value::from(resource.place.parts[at].as_ref())));
    match name {
        "schemas" => list(IndexSet::<Value>::from_iter(places.map(|[_, schema]| schema))),
        "database_schemas" => list(
            IndexSet::<[Value; 2]>::from_iter(places)
                .into_iter()
                .map(|it| Tuple::from(it.to_vec())),
        ),
        "results" => list(results.into_iter().map(|(resource, mut result)| {
            result["node"] = resource.to_json(&dialect.conventions.quotes);
            from_json(&result)
        })),
        _ => {
            let is_selected = |it: &&Resource| {
                let name = if it.is_built() { &it.own_name } else { &it.id };
                run.is_some_and(|run| run.selected.contains(name))
            };
            list(dialect.catalog.resources.iter().filter(is_selected).map(|it| &it.id))
        }
    }
}
