//! Formats the results of tests.

use alluvia_core::{TestOutcome, TestResult};

use super::text::{BAD, GOOD, PLAIN, WARY, counted, paint, tally, word};
use crate::console::Console;

pub(crate) fn summary(tests: &[TestResult]) -> String {
    use TestOutcome::{Failed, Passed, Skipped, Warned};
    let count = |outcome| tests.iter().filter(|test| test.outcome == outcome).count() as u64;
    let counts = [(Passed, "passed"), (Warned, "warned"), (Failed, "failed"), (Skipped, "skipped")];
    let counts = paint(
        if count(Failed) == 0 { GOOD } else { BAD },
        tally(counts.map(|(outcome, word)| (count(outcome), word))),
    );
    format!("{}: {counts}", counted(tests.len() as u64, "test"))
}

pub(crate) fn print(console: &Console, test: &TestResult) {
    let style = match test.outcome {
        TestOutcome::Passed => GOOD,
        TestOutcome::Failed => BAD,
        _ => WARY,
    };
    let name = test.model.as_ref().map_or(test.name.clone(), |m| format!("{m}: {}", test.name));
    let failures = test
        .failures
        .filter(|_| test.outcome != TestOutcome::Passed)
        .map(|count| format!("  ({count})"));
    console.result(&format!(
        "{}  {}{}",
        paint(style, word(test.outcome)),
        paint(PLAIN, &name),
        failures.unwrap_or_default()
    ));
    for row in &test.rows {
        console.result(&format!("          {}", paint(PLAIN, row)));
    }
    if let Some(error) = &test.error {
        console.error(&name, error);
    }
}
