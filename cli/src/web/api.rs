//! Answers the web page's API requests. Each one rereads the project's files, and leaves no database open.

use std::collections::HashMap;
use std::path::PathBuf;

use alluvia_core::{Error, OpenOptions, PlanOptions, Project, Rows, RunOptions, Selection};
use serde_json::{Value as Json, json};
use tiny_http::Method;

use super::runner::Runner;
use crate::failure::Failure;
use crate::view::text::shortened;

const PREVIEW_ROWS: u64 = 50;
const LONGEST_CELL: usize = 500;
const RUNS: usize = 40;
const PARTITIONS: usize = 200;

/// An HTTP error status, with the error to report.
pub(super) struct Refusal(pub u16, pub Box<Failure>);

impl Refusal {
    pub(super) fn new(status: u16, message: &str) -> Self {
        Self(status, Failure::usage(message))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(422, error.into())
    }
}

pub(super) struct Api {
    root: PathBuf,
    options: OpenOptions,
    pub runner: Runner,
}

impl Api {
    pub(super) fn new(root: PathBuf, options: OpenOptions) -> Self {
        Self { root, options, runner: Runner::default() }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.options.interrupt.is_raised()
    }

    pub(super) fn answer(
        &self,
        method: &Method,
        route: &str,
        query: &str,
    ) -> Result<Json, Refusal> {
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let given = |name: &str| query.get(name).map_or("", AsRef::as_ref);
        let open = || Project::open(&self.root, self.options.clone());
        let (model, all) = (Selection::model(given("model")), Selection::default());
        let mut answer = match (method, route) {
            (Method::Get, "project") => {
                let project = open()?;
                let (name, target, models) =
                    (project.name(), project.target(), project.models(&all)?);
                json!({"name": name, "target": target, "models": models})
            }
            (Method::Get, "status") => {
                json!(open()?.status(if given("model").is_empty() { &all } else { &model })?)
            }
            (Method::Get, "sql") => json!(open()?.compile(&model, false)?.pop()),
            (Method::Get, "plan") => {
                let mut options = PlanOptions::default();
                options.selection = model;
                json!(open()?.plan(&options, |_| {})?.pop())
            }
            (Method::Get, "history") => json!(open()?.history(&model, RUNS)?),
            (Method::Get, "preview") => {
                json!(open()?.preview(given("model"), PREVIEW_ROWS)?.map(as_text))
            }
            (Method::Get, "partitions") => {
                partitions(&open()?, given("model"), given("state"), given("search"))?
            }
            (Method::Get, "run") => self.runner.progress(),
            (Method::Post, "run") => {
                let mut options = RunOptions::default();
                options.selection = if given("model").is_empty() { all } else { model };
                options.full_refresh = given("full") == "true";
                options.partitions.extend(query.get("partition").map(ToString::to_string));
                options.errored_partitions = given("errored") == "true";
                self.runner.start(&self.root, self.options.clone(), options)?;
                self.runner.progress()
            }
            (Method::Post, "stop") => {
                self.runner.stop();
                self.runner.progress()
            }
            _ => return Err(Refusal::new(404, "there is no such route")),
        };
        spell_out_large_integers(&mut answer);
        Ok(answer)
    }
}

fn as_text(rows: Rows) -> Json {
    let columns = rows.columns.iter().map(|it| json!({"name": it.name, "type": it.ty.to_string()}));
    let cell = |value: &alluvia_core::Value| {
        (!value.is_null()).then(|| shortened(&value.to_string(), LONGEST_CELL))
    };
    let values = rows.values.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>());
    json!({"columns": columns.collect::<Vec<_>>(), "rows": values.collect::<Vec<_>>()})
}

/// Returns the first partitions that are in `state` and contain `search`, and the count for each state.
fn partitions(project: &Project, model: &str, state: &str, search: &str) -> Result<Json, Error> {
    let (list, search) = (project.partitions(model)?, search.to_lowercase());
    let (mut counts, mut matching) = (HashMap::<String, usize>::new(), Vec::new());
    for partition in &list.partitions {
        let own = crate::view::text::word(partition.state);
        let mentions = || partition.values.to_string().to_lowercase().contains(&search);
        if (state.is_empty() || state == own) && mentions() {
            matching.push(partition);
        }
        *counts.entry(own).or_default() += 1;
    }
    let first = &matching[..matching.len().min(PARTITIONS)];
    Ok(
        json!({"counts": counts, "matching": matching.len(), "partitions": first, "error": list.error}),
    )
}

/// Turns integers of more than 53 bits into strings, since JavaScript would round them.
fn spell_out_large_integers(json: &mut Json) {
    match json {
        Json::Number(number) if number.as_i64().is_some_and(|n| n.unsigned_abs() >= 1 << 53) => {
            *json = number.to_string().into();
        }
        Json::Array(items) => items.iter_mut().for_each(spell_out_large_integers),
        Json::Object(keys) => keys.values_mut().for_each(spell_out_large_integers),
        _ => {}
    }
}
