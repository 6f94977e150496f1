//! `alluvia history`: past runs, from the ledger.

use alluvia_core::{HistoryEntry, Outcome};
use clap::Args;
use serde_json::json;

use crate::args::{Opening, Selecting};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::report::{kind_name, row_counts, style_of};
use crate::view::table::{Cell, Layout};
use crate::view::text::{STRONG, elapsed, first_line, listed, moment, paint, word};

#[derive(Args)]
pub(crate) struct History {
    #[command(flatten)]
    selecting: Selecting,
    /// How many entries to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Show each entry in full: its phases with their times, its error and the statement that failed
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    opening: Opening,
}

impl History {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let project = context.open(&self.opening)?;
        let history = project.history(&self.selecting.selection(), self.limit as usize)?;
        if console.json {
            console.document(&json!({"history": history}));
        } else if history.is_empty() {
            console.note("No runs yet.");
        } else if self.details {
            console.result(&history.iter().map(in_full).collect::<Vec<_>>().join("\n\n"));
        } else {
            let headings = ["started (UTC)", "model", "outcome", "kind", "time", "result"];
            Layout::print(console, &headings, &history.iter().map(row).collect::<Vec<_>>());
        }
        Ok(Exit::Success)
    }
}

fn rows(entry: &HistoryEntry) -> Option<String> {
    let kind = entry.kind.filter(|_| entry.outcome == Outcome::Succeeded)?;
    Some(row_counts(kind, entry.rows))
}

fn in_full(entry: &HistoryEntry) -> String {
    let phase = |(phase, seconds): (_, &f64)| format!("{} {}", word(phase), elapsed(*seconds));
    let facts = [
        ("run", Some(entry.run_id.clone())),
        ("started", Some(format!("{} UTC", moment(&entry.started_at)))),
        ("kind", entry.kind.map(kind_name)),
        ("time", Some(elapsed(entry.seconds))),
        ("phases", Some(entry.phases.iter().map(phase).collect::<Vec<_>>().join(", "))),
        ("rows", rows(entry)),
        ("error", entry.error.clone()),
        ("statement", entry.statement.clone()),
    ];
    let outcome = paint(style_of(entry.outcome), word(entry.outcome));
    format!("{}  {outcome}{}", paint(STRONG, &entry.model), listed(facts))
}

fn row(entry: &HistoryEntry) -> Vec<Cell> {
    let error = entry.error.as_deref().map(|error| first_line(error).to_owned());
    let result = error.or_else(|| rows(entry)).unwrap_or_default();
    vec![
        Cell::new(moment(&entry.started_at)),
        Cell::new(&entry.model),
        Cell::styled(style_of(entry.outcome), word(entry.outcome)),
        Cell::optional(entry.kind.map(kind_name)),
        Cell::number(elapsed(entry.seconds)),
        Cell::new(result),
    ]
}
