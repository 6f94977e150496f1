//! Answers the web page's API requests. Each one rereads the project's files, and leaves no database open.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alluvia_core::{
    Error, ErrorKind, OpenOptions, PlanOptions, Project, Rows, RunOptions, Selection,
};
use serde_json::{Value as Json, json};
use tiny_http::Method;

use super::runner::Runner;
use super::runs::Runs;
use super::statuses::Statuses;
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
    statuses: Statuses,
    pub runs: Arc<Runs>,
    pub runner: Runner,
}

impl Api {
    pub(super) fn new(project: &Project, options: OpenOptions) -> Self {
        let (root, runs) = (project.root().to_owned(), Arc::new(Runs::of(project)));
        let (statuses, runner) = (Statuses::default(), Runner::new(runs.clone()));
        Self { root, options, statuses, runs, runner }
    }

    /// Opens the project to look at it. That never waits for a database that another process holds, since the page
    /// would rather say so and ask again.
    fn open(&self) -> Result<Project, Error> {
        let mut options = self.options.clone();
        options.lock_timeout = Duration::ZERO;
        Project::open(&self.root, options)
    }

    pub(super) fn statuses(&self) -> Result<Json, Error> {
        let version = self.runs.version();
        self.statuses.read(&self.open()?, version)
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
        let (name, all) = (given("model"), Selection::default());
        let model = Selection::model(name);
        let mut answer = match (method, route) {
            (Method::Get, "project") => {
                let project = self.open()?;
                let (name, target, models) =
                    (project.name(), project.target(), project.models(&all)?);
                json!({"name": name, "target": target, "models": models})
            }
            (Method::Get, "status") => self.statuses()?,
            (Method::Get, "sql") => {
                let project = self.open()?;
                let compiled = project.compile(&model, false).map(|mut all| all.pop());
                // `compile` shows a first build if it cannot read the ledger, which would mislead here.
                if !matches!(&compiled, Ok(Some(compiled)) if compiled.incremental) {
                    check_is_free(&project, name)?;
                }
                json!(compiled?)
            }
            (Method::Get, "plan") => {
                let mut options = PlanOptions::default();
                options.selection = model;
                json!(self.look_at(name, |project| project.plan(&options, |_| {}))?.pop())
            }
            (Method::Get, "history") => json!(self.look_at(name, |it| it.history(&model, RUNS))?),
            (Method::Get, "preview") => {
                json!(self.look_at(name, |it| it.preview(name, PREVIEW_ROWS))?.map(as_text))
            }
            (Method::Get, "partitions") => {
                self.look_at(name, |it| partitions(it, name, given("state"), given("search")))?
            }
            (Method::Get, "runs") => self.runs.since(given("since").parse().unwrap_or(0)),
            (Method::Post, "run") => {
                let mut options = RunOptions::default();
                options.selection = if name.is_empty() { all } else { model };
                options.full_refresh = given("full") == "true";
                options.partitions.extend(query.get("partition").map(ToString::to_string));
                options.errored_partitions = given("errored") == "true";
                self.runner.start(self.root.clone(), self.options.clone(), options)?;
                Json::Null
            }
            (Method::Post, "stop") => {
                self.runner.stop();
                Json::Null
            }
            _ => return Err(Refusal::new(404, "there is no such route")),
        };
        spell_out_large_integers(&mut answer);
        Ok(answer)
    }

    /// Reads something of a model. A mirror's tables are unknown while its database is held, so the lock is the truer error.
    fn look_at<T>(
        &self,
        model: &str,
        read: impl FnOnce(&Project) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let project = self.open()?;
        read(&project).or_else(|error| match error.kind() {
            ErrorKind::Usage => check_is_free(&project, model).and(Err(error)),
            _ => Err(error),
        })
    }
}

/// Fails if another process holds the database of a model's table.
fn check_is_free(project: &Project, model: &str) -> Result<(), Error> {
    let statuses = project.status(&Selection::model(model))?.into_iter();
    let mut errors = statuses.filter_map(|status| status.error);
    errors.find(|error| error.kind() == ErrorKind::Locked).map_or(Ok(()), Err)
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
