//! Finds out which models are failing or stale, and tells the project's webhooks and the metrics of it.
//!
//! ```text
//! a run, `status --check` or the sentinel → findings → what each webhook has not heard → its mailbox → the courier
//! ```

mod ages;
mod courier;
mod mailbox;
mod message;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::ages::{Ages, time_of};
pub use self::courier::{COURIER_COMMAND, act_as_courier};
use self::mailbox::Mailbox;
use crate::connect::{Connections, Pool};
use crate::project::{Model, Webhook};
use crate::{
    Error, ModelFreshness, Outcome, Problem, Project, Publication, Reading, Result, RunReport,
    TestOutcome, Warning,
};

/// How long a command that is about to end waits for a receiver. The courier goes on without it, unless the end of the
/// command is also that of its container.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// A problem of one model, test, hook or publication.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Concern {
    resource_type: String,
    name: String,
    problem: Problem,
}

/// What one look at the project has found.
#[derive(Default)]
pub(crate) struct Findings {
    pub run_id: Option<String>,
    /// Each concern that was looked at, with the reason if the problem is there.
    found: Vec<(Concern, Option<String>)>,
    /// The failures that the ledger knows of from before, for a webhook of which this machine remembers nothing.
    earlier: BTreeSet<Concern>,
}

impl Concern {
    fn new(resource_type: &str, name: &str, problem: Problem) -> Self {
        Self { resource_type: resource_type.to_owned(), name: name.to_owned(), problem }
    }
}

impl Findings {
    pub(crate) fn note_failure(&mut self, model: &str, why: Option<String>) {
        self.found.push((Concern::new("model", model, Problem::Failing), why));
    }

    pub(crate) fn note_age(&mut self, model: &str, freshness: &ModelFreshness) {
        let why = freshness.stale.then(|| freshness.to_string());
        self.found.push((Concern::new("model", model, Problem::Stale), why));
    }

    pub(crate) fn note_publications(&mut self, published: &[Publication]) {
        for Publication { connector, error, .. } in published {
            let concern = Concern::new("publication", connector, Problem::Failing);
            self.found.push((concern, error.as_ref().map(|it| it.message().to_owned())));
        }
    }

    /// What was skipped or interrupted stays as it was.
    fn of_run(report: &RunReport, models: &[&Model]) -> Self {
        let mut findings = Self { run_id: Some(report.run_id.clone()), ..Self::default() };
        let message = |error: &Option<Error>| error.as_ref().map(|it| it.message().to_owned());
        for model in &report.models {
            let why = match model.outcome {
                Outcome::Succeeded => None,
                Outcome::Failed => message(&model.error),
                Outcome::Paused => model.reason.as_ref().map(|why| format!("it is paused: {why}")),
                Outcome::Skipped | Outcome::Interrupted => continue,
            };
            findings.note_failure(&model.model, why);
        }
        // A mirror fails under its own name, and succeeds under those of its tables.
        let has_run =
            |model: &&&Model| report.model(&model.name).is_some_and(|it| it.kind.is_some());
        let mirrors = models.iter().filter(|it| it.mirror.is_some()).filter(has_run);
        let mirrors = BTreeSet::from_iter(mirrors.filter_map(|it| Some(&it.mirror()?.name)));
        for mirror in mirrors.into_iter().filter(|name| report.model(name).is_none()) {
            findings.note_failure(mirror, None);
        }
        for test in report.tests.iter().filter(|test| test.outcome != TestOutcome::Skipped) {
            let why = (test.outcome == TestOutcome::Failed)
                .then(|| message(&test.error).unwrap_or_else(|| "rows break it".to_owned()));
            findings.found.push((Concern::new("test", &test.name, Problem::Failing), why));
        }
        let has_ended = |outcome| matches!(outcome, Outcome::Succeeded | Outcome::Failed);
        for hook in report.hooks.iter().filter(|hook| has_ended(hook.outcome)) {
            let concern = Concern::new("hook", &hook.name, Problem::Failing);
            findings.found.push((concern, message(&hook.error)));
        }
        findings.note_publications(if report.interrupted { &[] } else { &report.published });
        findings
    }
}

impl Project {
    /// Whether anyone listens to findings.
    pub(crate) fn is_monitored(&self) -> bool {
        !self.files.webhooks.is_empty() || self.options.meter.is_some()
    }

    /// What a run of these models has shown, and how old they are now if `with_ages`. It uses the run's connections.
    pub(crate) fn findings_of(
        &self,
        report: &RunReport,
        models: &[&Model],
        with_ages: bool,
        pool: &Pool<'_>,
    ) -> Findings {
        if !self.is_monitored() {
            return Findings::default();
        }
        self.options.meter.iter().for_each(|meter| meter.take(Reading::Run(report)));
        let (mut findings, monitor) = (Findings::of_run(report, models), self.monitor());
        let mut conns = Connections::new(pool, &monitor);
        // A server that has just been out of reach is not waited for once more.
        let errors = report.models.iter().flat_map(|model| &model.error);
        let lost = BTreeSet::from_iter(errors.filter_map(Error::connector));
        let models = || models.iter().filter(|model| !lost.contains(model.output.as_str()));
        let mut ages = Ages::new(self);
        for model in models().filter(|_| with_ages) {
            if let Ok(Some(freshness)) = ages.freshness(model, &mut conns) {
                findings.note_age(&model.name, &freshness);
            }
        }
        let is_new = |webhook| self.mailbox(webhook).is_ok_and(|mailbox| mailbox.is_new());
        if self.files.webhooks.iter().any(is_new) {
            let mut before = Ages::before(self, &report.run_id);
            let has_succeeded = |model: &&&Model| {
                report.model(&model.name).is_some_and(|it| it.outcome == Outcome::Succeeded)
            };
            let failing = models().filter(has_succeeded);
            let failing = failing.filter(|model| before.is_failing(model, &mut conns) == Ok(true));
            findings.earlier =
                failing.map(|model| Concern::new("model", &model.name, Problem::Failing)).collect();
        }
        findings
    }

    /// Passes findings on, and has any messages delivered that are still waiting. Whatever goes wrong is only a warning.
    pub(crate) fn raise_alerts(&self, findings: &Findings, patience: Duration) -> Vec<Warning> {
        if let Some(meter) = &self.options.meter {
            for (concern, why) in findings.found.iter().filter(|it| it.0.resource_type == "model") {
                let (model, problem) = (&concern.name, concern.problem);
                meter.take(Reading::Problem { model, problem, is_present: why.is_some() });
            }
        }
        let post = |webhook| {
            let mailbox = self.mailbox(webhook)?;
            let has_news =
                mailbox.post(findings, |news| message::write(self, webhook, findings, news))?;
            Ok(courier::send(mailbox, self.options.courier.as_deref(), has_news))
        };
        // All are on their way before any is waited for.
        let sent: Vec<Result<_>> = self.files.webhooks.iter().map(post).collect();
        let deadline = std::time::Instant::now() + patience;
        let warning = |(webhook, sent): (&Webhook, Result<courier::Delivery>)| {
            let error = sent.and_then(|delivery| delivery.wait(deadline)).err()?;
            let error = self.secrets.hide_in(error).at(webhook.location.clone());
            Some(Warning::of("the webhook was not told", &error))
        };
        self.files.webhooks.iter().zip(sent).filter_map(warning).collect()
    }

    fn mailbox(&self, webhook: &Webhook) -> Result<Mailbox> {
        Mailbox::of(self, &webhook.url.clone()?)
    }
}
