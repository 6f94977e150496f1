//! What a monitor asks: whether any model is failing or stale.

use super::{Inspection, ModelStatus};
use crate::health::{Ages, Findings, GRACE};
use crate::ledger::KILLED;
use crate::{BatchStanding, Outcome, Project, Result, Selection};

impl Project {
    /// As [`status`](Self::status), and also tells the project's webhooks what they have not heard.
    pub fn check_status(&self, selection: &Selection) -> Result<Vec<ModelStatus>> {
        let (mut models, mut findings) = (self.status(selection)?, Findings::default());
        for status in &models {
            let name = &status.info.model;
            let has_succeeded =
                status.last_run.as_ref().is_some_and(|it| it.outcome == Outcome::Succeeded);
            // A mirror's failure is in the history of each of its tables, and its run has told of it as one.
            match status.last_failure() {
                Some(why) if status.mirror.is_none() => findings.note_failure(name, Some(why)),
                None if has_succeeded => findings.note_failure(name, None),
                _ => {}
            }
            status.freshness.iter().for_each(|freshness| findings.note_age(name, freshness));
        }
        let warnings = self.raise_alerts(&findings, GRACE);
        models.iter_mut().take(1).for_each(|first| first.warnings.extend(warnings.clone()));
        Ok(models)
    }

    pub(super) fn add_freshness(&self, inspection: &Inspection<'_>, models: &mut [ModelStatus]) {
        let mut ages = Ages::new(self);
        for status in models.iter_mut().filter(|status| status.error.is_none()) {
            let Ok(at) = self.index_of(&status.info.model) else { continue };
            match inspection.with(|conns| ages.freshness(&self.files.models[at], conns)) {
                Ok(freshness) => status.freshness = freshness,
                Err(error) => status.error = Some(error),
            }
        }
    }
}

impl ModelStatus {
    /// Why the model needs attention, apart from its [`freshness`](Self::freshness) and an [`error`](Self::error) in
    /// finding out: its latest run failed, was paused or was killed, or it has failed partitions or batches, or no table.
    pub fn failure(&self) -> Option<String> {
        self.last_failure().or_else(|| {
            let why = if self.partitions.is_some_and(|counts| counts.failed > 0) {
                "some of its partitions failed"
            } else if self.failed_parts() > 0 {
                "some of its batches failed"
            } else if !self.exists && self.error.is_none() {
                "it is not built"
            } else {
                return None;
            };
            Some(why.to_owned())
        })
    }

    /// How many partitions or batches have failed and are still not loaded. A later run of others may have succeeded. For
    /// the command line; no part of the stable API.
    #[doc(hidden)]
    pub fn failed_parts(&self) -> usize {
        let ranges = self.batches.iter().flat_map(|batches| &batches.ranges);
        let failed = ranges.filter(|range| range.standing == BatchStanding::Failed);
        failed.map(|range| range.batches).chain(self.partitions.map(|counts| counts.failed)).sum()
    }

    /// A run that a signal stopped is no failure, since that is how a scheduler is restarted.
    fn last_failure(&self) -> Option<String> {
        let run = self.last_run.as_ref()?;
        match run.outcome {
            Outcome::Failed => run.error.clone(),
            Outcome::Paused => Some("it is paused, and waits for a refresh".to_owned()),
            Outcome::Interrupted => run.error.clone().filter(|error| error.starts_with(KILLED)),
            Outcome::Succeeded | Outcome::Skipped => None,
        }
    }
}
