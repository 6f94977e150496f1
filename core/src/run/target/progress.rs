//! What a model's run has done so far, which each attempt leaves for the next.

use super::Target;
use crate::ledger::{Entry, Ledger};
use crate::project::Model;
use crate::{Error, ModelReport, Outcome, RowCounts};

pub(crate) struct Progress {
    pub report: ModelReport,
    pub is_retry: bool,
    /// How many attempts have failed since a unit was last committed.
    pub failures: u32,
    /// Whether the reply to a commit was lost, so that it may or may not have happened.
    pub commit_in_doubt: bool,
    /// Whether a commit has written the model's history.
    pub is_recorded: bool,
    /// Whether the table and its hooks are done, so that another attempt has only the export left.
    pub is_applied: bool,
    /// Whether the last attempt failed only because it had not begun with the lock, and wrote nothing.
    pub was_overtaken: bool,
    /// The error of the first unit that failed while the others went on.
    pub unit_error: Option<Error>,
}

impl Progress {
    pub(crate) fn new(model: &Model) -> Self {
        let report = ModelReport::new(&model.name, Outcome::Succeeded);
        let (is_retry, commit_in_doubt, is_recorded) = (false, false, false);
        Self {
            report,
            is_retry,
            failures: 0,
            commit_in_doubt,
            is_recorded,
            is_applied: false,
            was_overtaken: false,
            unit_error: None,
        }
    }

    /// Notes that the model's history was committed with these counts.
    pub(crate) fn note_recorded(&mut self, counts: RowCounts) {
        (self.report.rows, self.is_recorded) = (counts, true);
    }
}

impl Target<'_> {
    /// The history of a run that ends with the next commit.
    pub(crate) fn history(&self, rows: RowCounts) -> Entry {
        let (task, seconds) = (self.task, self.task.clock.elapsed().as_secs_f64());
        let (run_id, report) = (&task.run_id(), self.progress.report.clone());
        let report = ModelReport { rows, seconds, ..report };
        Entry::History(Ledger::history_row(&self.address.key, run_id, task.started, &report))
    }
}
