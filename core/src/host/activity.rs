//! Tracks what a connection's caller is waiting for, so that a long wait can be reported.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use alluvia_abi::{LogRequest, Request};

use crate::sync::locked;

/// How long a wait lasts before it is reported. Each reminder comes after four times as long.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Activity(Mutex<Option<Wait>>);

struct Wait {
    /// What the connector has yet to do, as in "send rows".
    what: &'static str,
    since: Instant,
    report_after: Duration,
}

impl Activity {
    pub(crate) fn begin(&self, what: &'static str) {
        *locked(&self.0) = Some(Wait { what, since: Instant::now(), report_after: LONG_WAIT });
    }

    pub(super) fn end(&self) {
        *locked(&self.0) = None;
    }

    pub(super) fn during<T>(&self, what: &'static str, wait: impl FnOnce() -> T) -> T {
        self.begin(what);
        let outcome = wait();
        self.end();
        outcome
    }

    /// What has been awaited and for how long, if a report is due.
    pub(crate) fn overdue(&self) -> Option<(&'static str, Duration)> {
        let mut wait = locked(&self.0);
        let wait = wait.as_mut().filter(|wait| wait.since.elapsed() >= wait.report_after)?;
        let waited = wait.report_after;
        wait.report_after = waited.saturating_mul(4);
        Some((wait.what, waited))
    }
}

pub(super) const TAKE_ROWS: &str = "take rows";

/// What a connector has yet to do while a request is unanswered.
pub(super) fn awaited(request: &Request) -> &'static str {
    match request {
        Request::Connect => "accept a connection",
        Request::Query(_) | Request::Finish => "answer a query",
        Request::Load { .. } => TAKE_ROWS,
        Request::Table(_)
        | Request::Describe(_)
        | Request::Tables { .. }
        | Request::Catalog { .. } => "describe its tables",
        Request::Commit => "commit",
        Request::Rollback => "roll back",
        Request::Files(_) => "list files",
        Request::ReadFile(_) | Request::DeleteFile(_) => "answer",
        Request::WriteFile { .. } => "take a file",
        Request::Publish { .. } => "publish its copy",
        Request::Access => "give credentials",
        Request::ChangeLog(LogRequest::Open { .. }) => {
            "open its log, which may need its open transactions to end"
        }
        Request::ChangeLog(_) => "go through its log",
        _ => "finish a statement",
    }
}
