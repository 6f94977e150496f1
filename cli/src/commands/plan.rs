//! `alluvia plan`: what a run would do, and why.

use alluvia_core::{ModelPlan, Outcome, PlanOptions, RunKind};
use clap::Args;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::args::{Opening, Selecting};
use crate::console::Console;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::report::{batches, kind_name, row_counts};
use crate::view::text::{BAD, FAINT, GOOD, PLAIN, STRONG, WARY, counted, paint, tally};

#[derive(Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    selecting: Selecting,
    /// Plan a full refresh
    #[arg(short, long)]
    full_refresh: bool,
    /// Run each query, and count the rows that would be inserted, updated and deleted
    #[arg(long)]
    rows: bool,
    /// Print the statements that would read and write the rows
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Plan {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, mut options) = (&context.console, PlanOptions::default());
        options.selection = self.selecting.selection();
        (options.full_refresh, options.rows, options.statements) =
            (self.full_refresh, self.rows, self.verbose);
        let models = context.open(&self.opening)?.plan(&options, |event| aside(console, event))?;
        if console.json {
            console.document(&json!({"models": models}));
        } else {
            let width = models.iter().map(|plan| plan.model.width()).max().unwrap_or(0);
            models.iter().for_each(|plan| print(console, plan, width));
        }
        Ok(Exit::success_if(models.iter().all(|plan| plan.error.is_none())))
    }
}

fn print(console: &Console, plan: &ModelPlan, width: usize) {
    let (style, action) = match (plan.outcome, plan.kind) {
        (Outcome::Paused, _) => (WARY, "paused".to_owned()),
        (Outcome::Skipped, _) => (WARY, "skipped".to_owned()),
        (Outcome::Succeeded, Some(kind @ RunKind::Full)) => (WARY, kind_name(kind)),
        (Outcome::Succeeded, Some(kind)) => (GOOD, kind_name(kind)),
        _ => (BAD, "would fail".to_owned()),
    };
    let name = paint(STRONG, &plan.model) + &" ".repeat(width - plan.model.width());
    let action = paint(style, format!("{action:<11}"));
    console.result(format!("{name}  {action}  {}", paint(PLAIN, why(plan))).trim_end());

    let line = |style, text: &str| console.result(&format!("    {}", paint(style, text)));
    details(plan).iter().for_each(|detail| line(PLAIN, detail));
    plan.caveats.iter().for_each(|caveat| line(WARY, &format!("note: {caveat}")));
    for text in plan.diff.iter().flat_map(|diff| diff.lines()) {
        let style = [('+', GOOD), ('-', BAD)].into_iter().find(|(mark, _)| text.starts_with(*mark));
        line(style.map_or(FAINT, |(_, style)| style), &text.replace('\t', "    "));
    }
    for statement in &plan.statements {
        line(FAINT, &format!("-- on {}", statement.connector));
        format!("{};", statement.sql)
            .lines()
            .for_each(|sql| line(PLAIN, &sql.replace('\t', "    ")));
    }
    if let Some(error) = &plan.error {
        console.error(&plan.model, error);
    }
}

/// Explains a plan: its reason, the state or watermark that it starts from, and the partitions, batches or keys that are due.
fn why(plan: &ModelPlan) -> String {
    let state = plan.state.iter().filter(|state| !state.is_empty()).map(ToString::to_string);
    let watermark = plan.watermark.iter().map(|watermark| format!("watermark {watermark}"));
    let from: Vec<_> = state.chain(watermark).collect();
    let from = (!from.is_empty()).then(|| format!("from {}", from.join(", ")));
    let partitions = plan.partitions.map(|due| {
        let counts = [(due.new, "new"), (due.changed, "changed"), (due.failed, "failed")];
        let counts = tally(counts.map(|(count, word)| (count as u64, word)));
        let counts = if counts.is_empty() { "none" } else { &counts };
        format!("{counts} of {}", counted(due.listed as u64, "partition"))
    });
    let batches = plan.batches.map(|due| {
        let counts = [
            (due.missing, "missing"),
            (due.failed, "failed"),
            (due.open, "open"),
            (due.again, "done before"),
        ];
        let all = batches(counts.iter().map(|(count, _)| count).sum());
        format!("{all} ({})", tally(counts.map(|(count, word)| (count as u64, word))))
            .replace(" ()", "")
    });
    let keys = plan.keys.map(|keys| format!("{} to recompute", counted(keys, "key")));
    let parts: Vec<_> = [plan.reason.clone(), plan.method.clone(), from, partitions, batches, keys]
        .into_iter()
        .flatten()
        .collect();
    parts.join("; ")
}

fn details(plan: &ModelPlan) -> Vec<String> {
    let rows = plan.kind.zip(plan.rows).map(|(kind, rows)| row_counts(kind, rows));
    let columns = plan.schema_change.iter().flat_map(|change| {
        [
            ("new", &change.added),
            ("discarded", &change.discarded),
            ("missing", &change.missing),
            ("widened", &change.widened),
        ]
    });
    let columns = columns.filter(|(_, names)| !names.is_empty());
    let columns = columns.map(|(how, names)| format!("{how} columns: {}", names.join(", ")));
    rows.into_iter().chain(columns).collect()
}
