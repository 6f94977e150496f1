//! Tracks the project's runs on this machine for the web page: its own, and those of other processes.

use std::collections::BTreeMap;
use std::sync::Mutex;

use alluvia_core::{Project, RunFeeds};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::sync::locked;

/// How many runs are remembered once they have ended.
const ENDED_RUNS: usize = 20;

pub(super) struct Runs {
    feeds: Mutex<RunFeeds>,
    board: Mutex<Board>,
}

#[derive(Default)]
struct Board {
    /// It grows with each change, so that a page can ask for only what is new to it.
    version: u64,
    /// The runs, oldest first.
    runs: Vec<Run>,
}

#[derive(Default, Serialize)]
struct Run {
    name: String,
    /// Its name in the ledger, once it has begun.
    run_id: Json,
    /// The process that has it, unless that is this one.
    process: Json,
    /// The version at which it ended.
    ended: Option<u64>,
    killed: bool,
    stopping: bool,
    /// What the whole run waits for.
    waiting: Json,
    /// Why it could not start.
    error: Json,
    #[serde(skip)]
    models: BTreeMap<String, Model>,
}

#[derive(Default, Serialize)]
struct Model {
    started: bool,
    kind: Json,
    rows: Json,
    /// How many partitions or batches are done, and how many are due.
    parts: Option<(&'static str, Json, Json)>,
    message: Json,
    report: Json,
    #[serde(skip)]
    changed: u64,
}

impl Runs {
    pub(super) fn of(project: &Project) -> Self {
        let runs = Self { feeds: RunFeeds::of(project).into(), board: Mutex::default() };
        runs.catch_up();
        runs
    }

    /// Reads what other processes have said of their runs.
    pub(super) fn catch_up(&self) {
        for (run, events) in locked(&self.feeds).news() {
            events.into_iter().for_each(|event| self.note(&run, event));
        }
    }

    pub(super) fn version(&self) -> u64 {
        locked(&self.board).version
    }

    /// Takes in an event of a run, in the form of [`RunFeeds::news`].
    pub(super) fn note(&self, name: &str, event: Json) {
        let Board { version, runs } = &mut *locked(&self.board);
        *version += 1;
        if event["event"] == "opened" {
            let ended = runs.iter().filter(|run| run.ended.is_some());
            let newest_forgotten = ended.rev().nth(ENDED_RUNS).map(|run| run.name.clone());
            runs.retain(|run| Some(&run.name) != newest_forgotten.as_ref());
            runs.push(Run { name: name.to_owned(), ..Run::default() });
        }
        if let Some(run) = runs.iter_mut().find(|run| run.name == name && run.ended.is_none()) {
            run.note(event, *version);
        }
    }

    /// All the runs, each with those of its models that have changed since a version.
    pub(super) fn since(&self, version: u64) -> Json {
        let board = locked(&self.board);
        let runs = board.runs.iter().map(|run| {
            let models = run.models.iter().filter(|(_, model)| model.changed > version);
            let mut json = json!(run);
            json["models"] = json!(Vec::from_iter(models));
            json
        });
        json!({"version": board.version, "runs": Vec::from_iter(runs)})
    }
}

impl Run {
    fn note(&mut self, mut event: Json, version: u64) {
        let kind = event["event"].as_str().unwrap_or_default().to_owned();
        if let Some(name) = event["model"].as_str() {
            self.waiting = Json::Null;
            return self.models.entry(name.to_owned()).or_default().note(&kind, event, version);
        }
        match kind.as_str() {
            "opened" => self.process = event["process"].take(),
            "run_started" => {
                (self.run_id, self.waiting) = (event["run_id"].take(), Json::Null);
                let names = event["models"].as_array().into_iter().flatten().flat_map(Json::as_str);
                let queued =
                    |name: &str| (name.into(), Model { changed: version, ..Model::default() });
                self.models.extend(names.map(queued));
            }
            "waiting" => self.waiting = event["message"].take(),
            "stopping" => self.stopping = true,
            "closed" | "killed" => {
                (self.ended, self.killed) = (Some(version), kind == "killed");
                self.error = event["error"].take();
            }
            _ => {}
        }
    }
}

impl Model {
    fn note(&mut self, kind: &str, mut event: Json, version: u64) {
        self.changed = version;
        match kind {
            "model_started" => (self.started, self.report) = (true, Json::Null),
            "waiting" => self.message = event["message"].take(),
            "model_planned" => (self.kind, self.message) = (event["kind"].take(), Json::Null),
            "progress" => (self.rows, self.message) = (event["rows"].take(), Json::Null),
            "partition_finished" | "batches_finished" => {
                let noun = if kind == "batches_finished" { "batch" } else { "partition" };
                self.parts = Some((noun, event["done"].take(), event["total"].take()));
            }
            "retrying" => {
                let why = event["error"]["message"].as_str().unwrap_or_default();
                self.message = format!("attempt {}, after: {why}", event["attempt"]).into();
            }
            "model_finished" => self.report = event,
            _ => {}
        }
    }
}
