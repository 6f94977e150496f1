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
    console.result(&lines(test));
    print_error(console, test);
}

/// A test's outcome, and below it the rows that offend.
pub(super) fn lines(test: &TestResult) -> String {
    let style = match test.outcome {
        TestOutcome::Passed => GOOD,
        TestOutcome::Failed => BAD,
        _ => WARY,
    };
    let failures = test.failures.filter(|_| test.outcome != TestOutcome::Passed);
    let failures = failures.map(|count| format!("  ({count})")).unwrap_or_default();
    let rows = test.rows.iter().map(|row| format!("\n          {}", paint(PLAIN, row)));
    let (outcome, name) = (paint(style, word(test.outcome)), paint(PLAIN, name(test)));
    format!("{outcome}  {name}{failures}{}", String::from_iter(rows))
}

pub(super) fn print_error(console: &Console, test: &TestResult) {
    test.error.iter().for_each(|error| console.error(&name(test), error));
}

fn name(test: &TestResult) -> String {
    test.model.as_ref().map_or(test.name.clone(), |model| format!("{model}: {}", test.name))
}
