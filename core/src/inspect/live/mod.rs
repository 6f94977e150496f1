//! `debug --live`: trying on a real warehouse what the core and the adapter assume of it, in tables of its own.
//!
//! The checks run one at a time, so that none can fail through another's work.

mod anonymity;
mod catalog;
mod claims;
mod exclusion;
mod report;
mod runner;
mod scratch;
mod scripts;
mod trial;
mod values;
mod writes;

use std::time::Instant;

use alluvia_abi::{Capabilities, Description, Identifier, Request};

use self::anonymity::Anonymity;
pub use self::report::{LiveCheck, LiveOptions, LiveOutcome, LiveReport};
use self::runner::Runner;
use self::trial::{Scratch, Trial};
use super::Inspection;
use crate::connect::Connector;
use crate::{Error, Project, Result};

/// How many times the usual limit the first steps and the last may take. A person may have to sign in, or a warehouse
/// to start, and there may be many tables to drop.
const SLOW: u32 = 5;

impl Project {
    /// Tries what Alluvia and the connector's adapter assume of its warehouse, in a scratch schema that is dropped
    /// afterwards. `observer` sees the report after each check.
    ///
    /// It is an error only if nothing could be tried. After an interrupt, it still cleans up and gives the report.
    pub fn check_live(
        &self,
        connector: &str,
        options: &LiveOptions,
        mut observer: impl FnMut(&LiveReport),
    ) -> Result<LiveReport> {
        let hide = |error| self.secrets.hide_in(self.or_undeclared(connector, error));
        let connector = self.connector(connector).map_err(hide)?;
        let scratch = Scratch::new(options.schema.as_deref());
        check_use(&connector, &scratch, options)?;
        self.know_every_secret();

        // This waits for a database file, and keeps a database in memory alive between the checks.
        let _held = Inspection::new(self, [connector.name.as_str()]);
        let mut live = Live {
            report: LiveReport::new(&connector, &scratch),
            anonymity: Anonymity::new(self, &connector, &scratch)?,
            runner: Runner::new(self, connector.clone(), scratch.clone()),
            obstacle: None,
            project: self,
            options,
            observer: &mut observer,
        };
        let began = Instant::now();
        if let Some(capabilities) = live.connect() {
            live.make_schema();
            for (claim, check) in
                claims::of(&capabilities, connector.has_feature(Description::SCRIPTS))
            {
                let tried = live.attempt(1, check);
                live.note(claim, false, tried);
            }
        }
        if connector.has_feature(Description::ASSUMPTIONS) {
            live.try_adapter(&connector, &scratch);
        }
        live.clean_up(&scratch);
        Ok(LiveReport { seconds: began.elapsed().as_secs_f64(), ..live.report })
    }

    /// Whether a run of this project may make tables in a schema.
    fn writes_to(&self, connector: &Connector, schema: &Identifier) -> bool {
        let models = self.files.models.iter().filter(|model| model.output == connector.name);
        let mut schemas = models.map(|it| connector.schema_of(it));
        schemas.any(|own| own.matches(schema))
    }
}

fn check_use(connector: &Connector, scratch: &Scratch, options: &LiveOptions) -> Result<()> {
    connector.check_target()?;
    let name = &connector.name;
    let (message, hint) = if !connector.schemes().is_empty() {
        (format!("the connector \"{name}\" is storage, and has no tables"), "name a warehouse")
    } else if connector.is_read_only() {
        let message = format!("the connector \"{name}\" is read-only, and the checks make tables");
        (message, "name a connector that may write; `alluvia debug` alone only reads")
    } else if scratch.schema.as_str().trim().is_empty() {
        ("the schema's name is empty".to_owned(), "name a schema that exists, or none")
    } else if scratch.schema.matches(&connector.ledger.schema) {
        (format!("the schema {} holds the ledger", scratch.schema), "name another, or none")
    } else if options.timeout.is_zero() {
        ("the checks have no time".to_owned(), "give a timeout above zero")
    } else {
        return Ok(());
    };
    Err(Error::usage(message).with_hint(hint))
}

/// One call of [`Project::check_live`].
struct Live<'a> {
    project: &'a Project,
    options: &'a LiveOptions,
    observer: &'a mut dyn FnMut(&LiveReport),
    runner: Runner<'a>,
    anonymity: Anonymity,
    report: LiveReport,
    /// Why no further check can be tried.
    obstacle: Option<&'static str>,
}

impl Live<'_> {
    fn connect(&mut self) -> Option<Capabilities> {
        let connected = self.attempt(SLOW, |trial| Ok(trial.session()?.capabilities.clone()));
        let capabilities = connected.as_ref().and_then(|(ended, _)| ended.clone().ok());
        self.report.server = capabilities.as_ref().map(|it| self.anonymity.hide(&it.server));
        let told =
            connected.map(|(ended, seconds)| (ended.map(|it| claims::summary(&it)), seconds));
        if !self.note("The connector signs in.", false, told) {
            self.obstacle = Some("there is no connection");
        }
        capabilities
    }

    fn make_schema(&mut self) {
        let made = self.attempt(SLOW, scratch::make);
        let claim = match self.options.schema {
            Some(_) => "A table can be made in the given schema.",
            None => "A schema can be made, and a table in it.",
        };
        if !self.note(claim, false, made) {
            self.obstacle = Some("there is no schema to work in");
        }
    }

    fn try_adapter(&mut self, connector: &Connector, scratch: &Scratch) {
        let listed = connector.open().and_then(|mut it| it.request(&Request::Assumptions));
        let claims: Vec<String> = listed.unwrap_or_else(|error| {
            self.note("The adapter lists its assumptions.", true, Some((Err(error), 0.0)));
            Vec::new()
        });
        // An adapter's checks give their tables plain names, which only an empty schema keeps apart from a user's.
        if !scratch.is_own && !claims.is_empty() && self.obstacle.is_none() {
            self.obstacle = match self.project.writes_to(connector, &scratch.schema) {
                true => Some("it needs a schema in which no model of the project lies"),
                false => match self.attempt(1, scratch::take_if_empty) {
                    Some((Ok(true), _)) => None,
                    Some((Ok(false), _)) => Some("it needs an empty schema"),
                    _ => Some("it needs a schema that is known to be empty"),
                },
            };
        }
        for (assumption, claim) in claims.iter().enumerate() {
            let request = Request::Try { assumption, schema: scratch.schema.clone() };
            let check = move |trial: &mut Trial| trial.session()?.request(&request);
            let tried = self.attempt(1, move |trial| check(trial).map(|()| String::new()));
            self.note(claim, true, tried);
        }
    }

    fn clean_up(&mut self, scratch: &Scratch) {
        if scratch.left().is_empty() {
            return;
        }
        let limit = self.options.timeout.saturating_mul(SLOW);
        let (ended, seconds) = self.runner.run(limit, false, scratch::clear);
        self.report.left = scratch.left();
        let ended = ended.map(|()| String::new());
        self.note("All that was made is dropped.", false, Some((ended, seconds)));
    }

    /// Runs a check for up to `times` the limit, unless something is in the way. Also gives its seconds.
    fn attempt<T: Send + 'static>(
        &mut self,
        times: u32,
        check: impl FnOnce(&mut Trial) -> Result<T> + Send + 'static,
    ) -> Option<(Result<T>, f64)> {
        let limit = self.options.timeout.saturating_mul(times);
        (self.obstacle.is_none() && !self.is_interrupted())
            .then(|| self.runner.run(limit, true, check))
    }

    fn is_interrupted(&self) -> bool {
        self.project.options.interrupt.is_raised()
    }

    /// Adds a check to the report, and says whether its claim held.
    fn note(
        &mut self,
        claim: &str,
        of_adapter: bool,
        tried: Option<(Result<String>, f64)>,
    ) -> bool {
        let (ended, seconds) = tried.unzip();
        let (outcome, seen, statement) = match ended {
            Some(Ok(seen)) => (LiveOutcome::Ok, self.anonymity.hide(&seen), None),
            Some(Err(error)) if !(self.is_interrupted() && runner::was_cancelled(&error)) => {
                let (seen, statement) = self.anonymity.describe(error);
                (LiveOutcome::Failed, seen, statement)
            }
            _ => {
                self.report.interrupted |= self.is_interrupted();
                let why = self.obstacle.filter(|_| !self.is_interrupted());
                (LiveOutcome::Skipped, why.unwrap_or("interrupted").to_owned(), None)
            }
        };
        self.report.checks.push(LiveCheck {
            claim: claim.to_owned(),
            of_adapter,
            outcome,
            seconds: seconds.unwrap_or(0.0),
            seen: Some(seen).filter(|seen| !seen.is_empty()),
            statement,
        });
        (self.observer)(&self.report);
        outcome == LiveOutcome::Ok
    }
}
