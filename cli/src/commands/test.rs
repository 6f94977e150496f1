//! `alluvia test`: the models' tests and the files in `tests/`, on the tables as they stand.

use std::num::NonZeroUsize;

use alluvia_core::{Event, RunOptions, TestOutcome};
use clap::Args;
use serde_json::json;

use crate::args::{Opening, SelectingResources};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::tests::{print, summary};

#[derive(Args)]
pub(crate) struct Test {
    #[command(flatten)]
    selecting: SelectingResources,
    /// How many tests run at once [default: 4]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Start no further test once one has failed
    #[arg(short = 'x', long)]
    fail_fast: bool,
    /// In a dbt project, keep each test's rows in a table
    #[arg(long)]
    pub store_failures: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Test {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, mut options) = (&context.console, RunOptions::default());
        (options.selection, options.fail_fast) = (self.selecting.selection(), self.fail_fast);
        options.threads = self.threads.map(NonZeroUsize::get);
        let tests = context.open(&self.opening)?.test_with(&options, |event| {
            if matches!(
                event,
                Event::Waiting { .. } | Event::Warning { .. } | Event::Message { .. }
            ) {
                aside(console, event);
            }
        })?;
        if console.json {
            console.document(&json!({"tests": tests}));
        } else if tests.is_empty() {
            console.result("No tests to run.");
        } else {
            tests.iter().for_each(|test| print(console, test));
            console.result(&summary(&tests));
        }
        Ok(Exit::success_if(
            tests
                .iter()
                .all(|test| matches!(test.outcome, TestOutcome::Passed | TestOutcome::Warned)),
        ))
    }
}
