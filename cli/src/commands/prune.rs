//! `alluvia prune`: the tables whose model is gone.

use alluvia_core::{Orphan, PruneOptions, PruneOutcome};
use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::table::{Cell, Layout};
use crate::view::text::{BAD, GOOD, PLAIN, WARY};

#[derive(Args)]
pub(crate) struct Prune {
    /// Take only these tables, even if they are in doubt [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Drop them, and remove their state and history from the ledger
    #[arg(long)]
    drop: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Prune {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, project) = (&context.console, context.open(&self.opening)?);
        let mut options = PruneOptions::default();
        (options.drop, options.tables) = (self.drop, self.tables);
        let orphans = project.prune(&options, |event| aside(console, event))?;
        let any = |outcome| orphans.iter().any(|orphan| orphan.outcome == outcome);
        if console.json {
            console.document(&json!({"tables": orphans}));
        } else if orphans.is_empty() {
            console.result("Every table that this project made under this target has its model.");
        } else {
            let headings = ["table", "connector", "model", "outcome", "reason"];
            Layout::print(console, &headings, &Vec::from_iter(orphans.iter().map(row)));
            for orphan in &orphans {
                orphan.error.iter().for_each(|error| console.error(&orphan.table, error));
            }
            if any(PruneOutcome::Droppable) {
                console.note("Nothing was dropped. Add `--drop` to drop what is droppable.");
            }
            if any(PruneOutcome::InDoubt) {
                console
                    .note("A table in doubt is dropped only if you name it, with `--drop TABLE`.");
            }
        }
        let is_refused = options.drop && !options.tables.is_empty() && any(PruneOutcome::Kept);
        Ok(Exit::success_if(!any(PruneOutcome::Failed) && !is_refused))
    }
}

fn row(orphan: &Orphan) -> Vec<Cell> {
    let (style, outcome) = match orphan.outcome {
        PruneOutcome::Droppable => (PLAIN, "droppable"),
        PruneOutcome::InDoubt => (WARY, "in doubt"),
        PruneOutcome::Dropped => (GOOD, "dropped"),
        PruneOutcome::Failed => (BAD, "failed"),
        _ => (PLAIN, "kept"),
    };
    let is_only_state = orphan.outcome == PruneOutcome::Droppable && !orphan.exists;
    let reason = orphan.reason.as_deref().or(is_only_state.then_some("only its state is left"));
    vec![
        Cell::new(&orphan.table),
        Cell::new(&orphan.connector),
        Cell::new(&orphan.model),
        Cell::styled(style, outcome),
        Cell::optional(reason),
    ]
}
