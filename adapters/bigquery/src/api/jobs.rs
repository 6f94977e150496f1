//! Runs the jobs that write. The adapter chooses each job's id, so a request that is sent twice
//! makes one job, and a job whose reply was lost can be found and cancelled.

use std::time::{Duration, Instant};

use alluvia_plugin_sdk::http::{Http, Method, Repeat, Request, Retries};
use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::wire::{DatasetRef, Job, JobRef, Statistics, segment};
use super::{Api, CLEANUP_TIMEOUT, error};
use crate::abandoned;

/// How long the server keeps a poll open while the job is still running.
pub(crate) const POLL_MILLISECONDS: &str = "10000";
/// The label of the jobs in our transactions.
pub(crate) const IN_TRANSACTION: &str = "alluvia_transaction";

/// The default dataset, location and session with which a statement runs.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub dataset: Option<DatasetRef>,
    pub location: Option<String>,
    pub session: SessionUse,
    pub in_transaction: bool,
}

#[derive(Clone, Default)]
pub(crate) enum SessionUse {
    #[default]
    None,
    New,
    Existing(String),
}

impl Scope {
    /// The scope of later statements in the session that `job` made.
    pub(crate) fn in_session_of(&self, job: &Job) -> Result<Self> {
        let made = job.statistics.session_info.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::Retryable, "BigQuery did not start the session it was asked for")
        })?;
        let session = SessionUse::Existing(made.session_id.clone());
        Ok(Self { session, location: job.job_reference.location.clone(), ..self.clone() })
    }

    /// The fields that a job's `query` and a request to `jobs.query` share.
    pub(crate) fn query(&self, api: &Api, sql: &str) -> Json {
        let mut query = json!({"query": sql, "useLegacySql": false});
        if let Some(dataset) = &self.dataset {
            query["defaultDataset"] = json!(dataset);
        }
        if let Some(bytes) = api.config.max_bytes_billed {
            query["maximumBytesBilled"] = bytes.to_string().into();
        }
        match &self.session {
            SessionUse::None => {}
            SessionUse::New => query["createSession"] = true.into(),
            SessionUse::Existing(id) => {
                query["connectionProperties"] = json!([{"key": "session_id", "value": id}]);
            }
        }
        query
    }

    /// The configuration of a job that runs `sql`.
    pub(crate) fn job(&self, api: &Api, sql: &str) -> Json {
        let mut job = json!({"query": self.query(api, sql), "labels": self.labels(api)});
        if api.jobs.batch {
            job["query"]["priority"] = "BATCH".into();
        }
        job
    }

    pub(crate) fn labels(&self, api: &Api) -> Json {
        let mut labels = json!({"client": "alluvia"});
        for (name, value) in &api.jobs.labels {
            labels[name] = value.as_str().into();
        }
        if self.in_transaction {
            labels[IN_TRANSACTION] = "true".into();
        }
        labels
    }
}

impl JobRef {
    pub(crate) fn new(api: &Api, location: Option<String>) -> Self {
        let job_id = format!("alluvia_{}", Uuid::new_v4().simple());
        Self { project_id: api.config.project.clone(), job_id, location }
    }

    /// The URL of the jobs of this job's project.
    pub(crate) fn collection(&self, api: &Api) -> String {
        api.config.url(&format!("projects/{}/jobs", segment(&self.project_id)))
    }

    /// A request about this job, in the collection `jobs` or `queries`.
    pub(crate) fn request(&self, api: &Api, method: Method, within: &str, verb: &str) -> Request {
        let (project, job) = (segment(&self.project_id), segment(&self.job_id));
        let url = api.config.url(&format!("projects/{project}/{within}/{job}{verb}"));
        let request = api.http.request(method, url).repeat(Repeat::Safe);
        self.location.iter().fold(request, |request, at| request.query("location", at))
    }

    pub(crate) fn get(&self, api: &Api) -> Result<Job> {
        api.fetch(|_| self.request(api, Method::GET, "jobs", ""))
    }

    /// Asks the server to stop the job, and returns the job if it ends soon.
    pub(crate) fn cancel(&self, api: &Api) -> Option<Job> {
        let (api, start) = (api.for_cleanup(), Instant::now());
        while start.elapsed() < CLEANUP_TIMEOUT {
            // A cancel is only a request, so it is repeated.
            api.send(|_| self.request(&api, Method::POST, "jobs", "/cancel")).ok()?;
            match self.get(&api).ok()? {
                job if job.status.state == "DONE" => return Some(job),
                _ => std::thread::sleep(Duration::from_millis(200)),
            }
        }
        None
    }
}

/// Runs one statement.
pub(crate) fn execute(api: &Api, scope: &Scope, sql: &str) -> Result<Job> {
    run(api, scope, &scope.job(api, sql))
}

/// Runs a query once, and gives its job whether it succeeded or failed.
pub(crate) fn execute_once(api: &Api, scope: &Scope, sql: &str) -> Result<Job> {
    submit(api, JobRef::new(api, scope.location.clone()), &scope.job(api, sql))
}

/// The statistics that a query would have. This makes no job and costs nothing.
pub(crate) fn dry_run(api: &Api, scope: &Scope, sql: &str) -> Result<Statistics> {
    #[derive(Deserialize)]
    struct DryRun {
        statistics: Statistics,
    }
    let mut configuration = scope.job(api, sql);
    configuration["dryRun"] = true.into();
    configuration["query"]["useQueryCache"] = false.into();
    let id = JobRef::new(api, scope.location.clone());
    let url = id.collection(api);
    let body = json!({"jobReference": id, "configuration": configuration});
    let reply: DryRun = api.fetch(|http| http.post(&url).json(&body).repeat(Repeat::Safe))?;
    Ok(reply.statistics)
}

/// Runs a job, and runs it again if BigQuery rejected it without changing anything.
pub(crate) fn run(api: &Api, scope: &Scope, configuration: &Json) -> Result<Job> {
    let mut backoff = api.http.backoff();
    loop {
        let job = submit(api, JobRef::new(api, scope.location.clone()), configuration)?;
        // A script that failed may have run some of its statements.
        let untouched = !scope.in_transaction && job.statistics.query.statement_type != "SCRIPT";
        let location = job.job_reference.location.clone();
        let error = match outcome(api, job) {
            Ok(job) => return Ok(job),
            Err(error) => error,
        };
        if error.kind == ErrorKind::Conflict {
            abandoned::end_transactions(api, location.as_deref());
        }
        let transient = error::is_rate_limit(&error) || error.kind == ErrorKind::Conflict;
        if !(untouched && transient && backoff.wait(None)?) {
            return Err(error);
        }
    }
}

/// Starts a job and returns it once it has succeeded or failed.
fn submit(api: &Api, mut id: JobRef, configuration: &Json) -> Result<Job> {
    api.stop.check()?;
    let url = id.collection(api);
    let body = json!({"jobReference": id, "configuration": configuration});
    let insert = |http: &Http| {
        http.post(&url).json(&body).repeat(Repeat::Deduplicated).retry_if(error::is_throttled)
    };
    let started = match api.send(insert).and_then(error::checked) {
        Ok(response) => response.json().ok(),
        Err(error) if error::is(&error, "duplicate") => {
            id.location = id.location.take().or_else(|| location_in(&error.message, &id.job_id));
            None
        }
        Err(error) if error.kind == ErrorKind::Cancelled => {
            // The request may arrive after its cancel, and the job would then run on unwatched.
            // Sending it again makes sure that there is a job to cancel.
            let _ = api.for_cleanup().send(insert);
            return give_up(api, &id, error);
        }
        Err(error) if error.kind == ErrorKind::OutcomeUnknown => return give_up(api, &id, error),
        Err(error) => return Err(error),
    };
    finish(api, id, started)
}

/// Reads the location from the message "Already Exists: Job PROJECT:LOCATION.ID".
fn location_in(message: &str, job_id: &str) -> Option<String> {
    Some(message.split_once(&format!(".{job_id}"))?.0.rsplit_once(':')?.1.to_owned())
}

/// Waits for a job that the server has accepted, and cancels it if the wait fails.
pub(crate) fn finish(api: &Api, id: JobRef, seen: Option<Job>) -> Result<Job> {
    let id = seen.as_ref().map_or(id, |job| job.job_reference.clone());
    wait(api, &id, seen).or_else(|error| give_up(api, &id, error))
}

fn wait(api: &Api, id: &JobRef, seen: Option<Job>) -> Result<Job> {
    let mut job = seen.map_or_else(|| id.get(api), Ok)?;
    let once =
        Api { http: api.http.clone().with_retries(Retries::new(1, Duration::ZERO)), ..api.clone() };
    // The search for what holds a job up is a job too, and a batch job is expected to wait.
    let patience = if api.jobs.batch { 90 } else { 6 };
    let mut polls = 0_u32;
    while job.status.state != "DONE" {
        let is_query = job.configuration.get("query").is_some();
        if is_query && polls % patience == patience / 3 && is_queued(api, &job) {
            abandoned::end_transactions(api, id.location.as_deref());
        }
        // This returns as soon as a query ends. Its errors are ambiguous, so only `get` is believed.
        let held = is_query
            && once
                .send(|_| {
                    let poll = id.request(&once, Method::GET, "queries", "");
                    poll.query("maxResults", "0").query("timeoutMs", POLL_MILLISECONDS)
                })
                .is_ok_and(|response| response.status().is_success());
        if !held {
            api.stop.sleep(Duration::from_millis(100 << polls.min(4)))?;
        }
        job = id.get(api)?;
        polls += 1;
    }
    Ok(job)
}

/// Whether a query waits for its turn, as one does behind an open transaction.
fn is_queued(api: &Api, job: &Job) -> bool {
    if job.statistics.query.statement_type != "SCRIPT" {
        return job.status.state == "PENDING";
    }
    // A script counts as running while one of its statements waits.
    let id = &job.job_reference;
    let url = id.collection(api);
    let waiting = api.fetch::<Json>(|http| {
        http.get(&url).query("parentJobId", &id.job_id).query("stateFilter", "pending")
    });
    waiting.is_ok_and(|list| list["jobs"].get(0).is_some())
}

/// Stops a job that we can no longer wait for. It may turn out to have succeeded.
fn give_up(api: &Api, id: &JobRef, why: Error) -> Result<Job> {
    match id.cancel(api) {
        Some(job) if job.status.error_result.is_none() => Ok(job),
        Some(_) if why.kind == ErrorKind::Cancelled => Err(why),
        Some(_) => Err(Error::new(ErrorKind::Retryable, why.message)),
        None => {
            let message = format!("the outcome of the job {} is unknown: {why}", id.job_id);
            Err(Error::new(ErrorKind::OutcomeUnknown, message))
        }
    }
}

/// Reports what an ended job cost, and gives its error if it has one.
pub(crate) fn outcome(api: &Api, mut job: Job) -> Result<Job> {
    if let Some(billed) = job.statistics.query.total_bytes_billed {
        api.host.usage("bytes_billed", billed.0);
    }
    let Some(mut fault) = job.status.error_result.take() else { return Ok(job) };
    // A load's main error only refers to the list of errors, which names the column.
    let detail = job.status.errors.iter().find(|other| !fault.message.contains(&other.message));
    if let Some(detail) = detail {
        fault.message = format!("{}; {}", fault.message, detail.message);
    }
    Err(fault.into())
}

/// Ends a session, which rolls back its transaction and drops its temporary tables. Gives whether
/// that is known to have worked.
pub(crate) fn end_session(api: &Api, session: &Scope) -> bool {
    let api = api.for_cleanup();
    let mut request = session.query(&api, "CALL BQ.ABORT_SESSION()");
    request["labels"] = Scope { in_transaction: true, ..Scope::default() }.labels(&api);
    request["timeoutMs"] = 5000.into();
    crate::read::ask(&api, session, request).is_ok_and(|reply| reply.job_complete)
}
