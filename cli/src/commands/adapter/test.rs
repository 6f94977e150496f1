//! `alluvia adapter test`: the conformance suite, on a project's connector.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;

use alluvia_conformance::{Pair, Refusals, Scenario, scenarios};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::args::Opening;
use crate::console::Console;
use crate::context::Context;
use crate::failure::{Ended, Exit, Failure};
use crate::view::text::{BAD, FAINT, GOOD, PLAIN, counted, paint, tally, visible_lines};

#[derive(Args)]
pub(crate) struct Test {
    /// The project's connector that models write to
    connector: String,
    /// The connector that models read from [default: the same]
    #[arg(long, value_name = "CONNECTOR")]
    source: Option<String>,
    /// Check only the rules whose names hold this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// A YAML file that declares which odd names and extreme values a driver refuses
    #[arg(long, value_name = "FILE")]
    refusals: Option<PathBuf>,
    /// Also check the source's change log, for which its server must be set up
    #[arg(long)]
    change_log: bool,
    /// How many rules are checked at once
    #[arg(short, long, value_name = "N", default_value = "2")]
    threads: NonZeroUsize,
    #[command(flatten)]
    opening: Opening,
}

#[derive(Serialize)]
struct Checked {
    rule: String,
    passed: bool,
    /// Notes on behaviour in which the rule allows warehouses to differ, and this one does.
    notes: Vec<String>,
    error: Option<String>,
}

impl Test {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, project) = (&context.console, context.open(&self.opening)?);
        let refusals = self.refusals.as_deref().map(read_refusals).transpose()?;
        let source = self.source.as_deref().filter(|source| *source != self.connector);
        // These stay open throughout, so that no other process takes a database file and a bad key is reported once.
        let sessions =
            source.into_iter().chain([&*self.connector]).map(|name| project.connect(name));
        let _sessions = sessions.collect::<Result<Vec<_>, _>>()?;
        let mut pair = Pair::of_project(&project, source, &self.connector)?;
        (pair.refusals, pair.change_log) = (refusals.unwrap_or(pair.refusals), self.change_log);
        let wanted = |rule: &Scenario| {
            self.only.is_empty() || self.only.iter().any(|text| rule.name().contains(text))
        };
        let rules: Vec<_> =
            scenarios().filter(|rule| rule.applies_to(&pair) && wanted(rule)).collect();
        if rules.is_empty() {
            return Err(Failure::usage("no rule's name holds that text")
                .with_hint("try a group, such as `--only merge`"));
        }

        let (next, (done, results), mut all) = (AtomicUsize::new(0), channel(), Vec::new());
        let (interrupt, pair, rules, next) = (&context.interrupt, &pair, &rules, &next);
        std::thread::scope(|scope| {
            for done in vec![done; self.threads.get().min(rules.len())] {
                // After an interrupt we still let a running rule finish, so that it drops its schemas.
                let take = move || {
                    rules
                        .get(next.fetch_add(1, Ordering::Relaxed))
                        .filter(|_| !interrupt.is_raised())
                };
                scope.spawn(move || {
                    std::iter::from_fn(take).try_for_each(|rule| done.send(check(rule, pair)))
                });
            }
            all.extend(results.iter().inspect(|checked| print(console, checked)));
        });
        all.sort_by(|a, b| a.rule.cmp(&b.rule));
        let failed = all.iter().filter(|checked| !checked.passed).count() as u64;
        if console.json {
            console.document(&json!({"rules": all}));
        } else {
            let total = all.len() as u64;
            let counts = tally([(total - failed, "passed"), (failed, "failed")]);
            console.result(&format!(
                "{}: {}",
                counted(total, "rule"),
                paint(if failed == 0 { GOOD } else { BAD }, counts)
            ));
        }
        Ok(Exit::success_if(failed == 0 && all.len() == rules.len()))
    }
}

fn read_refusals(path: &Path) -> Result<Refusals, Box<Failure>> {
    let invalid = |why: String| {
        Failure::usage(format!("cannot read the refusals in {}: {why}", path.display()))
            .with_hint("write them as `DRIVER: {source: [CASE, …], destination: [CASE, …]}`")
    };
    let yaml = std::fs::read_to_string(path).map_err(|error| invalid(error.to_string()))?;
    let mut refusals = Refusals::default();
    refusals.declare(&yaml).map_err(|failure| invalid(failure.to_string()))?;
    Ok(refusals)
}

fn check(rule: &Scenario, pair: &Pair) -> Checked {
    let (notes, error) = match rule.run(pair) {
        Ok(passed) => (passed.notes, None),
        Err(failure) => (Vec::new(), Some(failure.to_string())),
    };
    Checked { rule: rule.name(), passed: error.is_none(), notes, error }
}

fn print(console: &Console, checked: &Checked) {
    if console.json {
        return;
    }
    let verdict = if checked.passed { paint(GOOD, "passed") } else { paint(BAD, "failed") };
    console.result(&format!("{verdict}  {}", paint(PLAIN, &checked.rule)));
    checked
        .notes
        .iter()
        .for_each(|note| console.result(&format!("          {}", paint(FAINT, note))));
    let error = checked.error.as_deref().map(visible_lines).unwrap_or_default();
    error.lines().for_each(|line| console.result(&format!("          {line}")));
}
