//! Logs each request to a connector with its SQL and its time, and what the plugin logs itself.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use alluvia_abi::{Line, LogEntry, LogRequest, Render, Request};

use super::Connection;
use crate::sync::locked;

/// The log of one connection, which has one only if `tracing` takes debug events.
pub(crate) struct Log {
    pub connector: String,
    /// Hides the secrets in a text.
    pub mask: Box<dyn Fn(&str) -> String + Send + Sync>,
    /// The SQL of the current request.
    pub sql: Mutex<Option<String>>,
}

/// A request that has been sent. It is logged when this is dropped.
pub(super) struct Sent {
    log: Arc<Log>,
    what: String,
    since: Instant,
    pub failed: bool,
}

impl Log {
    /// Notes that `request` is about to be sent, unless it is of a kind that is not logged.
    pub(super) fn begin(self: Arc<Self>, request: &Request, on: &mut Connection) -> Option<Sent> {
        let mut render = |item| on.render(item).ok();
        let sql = match request {
            Request::Execute { step, .. } => render(Render::Step(step.clone())),
            Request::Query(query) => render(Render::Query(query.clone())),
            Request::Statement(sql) => Some(sql.clone()),
            Request::Script(script) => {
                let lines = script.lines.iter().filter_map(|line| match line {
                    Line::Execute(step) => render(Render::Step(step.clone())),
                    Line::Require(query) => Some(format!(
                        "/* must give a row */ {}",
                        render(Render::Query(query.clone()))?
                    )),
                    other => Some(format!("{other:?}").to_uppercase()),
                });
                let mut lines = Vec::from_iter(lines);
                lines.extend(script.query.clone().and_then(|query| render(Render::Query(query))));
                Some(lines.join(";\n"))
            }
            _ => None,
        };
        let what = match request {
            // A step that means nothing to this warehouse has no SQL.
            Request::Execute { .. } if sql.as_deref() != Some("") => "execute".into(),
            Request::Query(_) | Request::Statement(_) => "query".into(),
            Request::Script(_) => "script".into(),
            Request::Describe(tables) => format!("describe {} tables", tables.len()),
            Request::Load { table, .. } => format!("load {table}"),
            Request::Table(table) | Request::CanAlter { table, .. } => format!("describe {table}"),
            Request::Tables { schema, .. } => format!("list the tables of {schema}"),
            Request::Mark(table) | Request::Landed { table, .. } => format!("history of {table}"),
            Request::Lock { key, .. } => format!("lock {key}"),
            Request::Unlock(key) => format!("unlock {key}"),
            Request::Connect | Request::Begin | Request::Commit | Request::Rollback => {
                format!("{request:?}").to_lowercase()
            }
            Request::Files(_) => "list files".into(),
            Request::ReadFile(file) => format!("read {}", file.path),
            Request::WriteFile { file, .. } => format!("write {}", file.path),
            Request::DeleteFile(file) => format!("delete {}", file.path),
            Request::Publish { .. } => "publish".into(),
            Request::Catalog { .. } => "list tables".into(),
            Request::BeginSnapshot(_) => "begin a snapshot".into(),
            Request::EndSnapshot => "end the snapshot".into(),
            Request::ChangeLog(LogRequest::Open { .. }) => "open the change log".into(),
            Request::ChangeLog(LogRequest::Read { .. }) => "read the change log".into(),
            Request::ChangeLog(LogRequest::Release(_)) => "release the change log".into(),
            _ => return None,
        };
        let (connector, mask) = (&self.connector, &self.mask);
        tracing::trace!(connector, sql = sql.as_deref().map(mask), "start {}", mask(&what));
        *locked(&self.sql) = sql;
        Some(Sent { log: self, what, since: Instant::now(), failed: false })
    }

    /// Logs an entry of the plugin's, unless it is the statement that the request's own line shows.
    pub(super) fn forward(&self, entry: &LogEntry) {
        if entry.sql.is_none() || entry.sql != *locked(&self.sql) {
            let time = entry.micros.map(Duration::from_micros);
            self.write(&entry.message, entry.sql.as_deref(), time, false);
        }
    }

    fn write(&self, what: &str, sql: Option<&str>, time: Option<Duration>, failed: bool) {
        let (connector, mask, failed) = (&self.connector, &self.mask, failed.then_some(true));
        let seconds = time.map(|time| time.as_secs_f64());
        tracing::debug!(connector, seconds, failed, sql = sql.map(mask), "{}", mask(what));
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        let sql = locked(&self.log.sql).take();
        self.log.write(&self.what, sql.as_deref(), Some(self.since.elapsed()), self.failed);
    }
}
