//! `alluvia source freshness`: how recently the sources' tables were loaded.

use alluvia_core::FreshnessOutcome;
use clap::Subcommand;
use serde_json::json;

use crate::args::{Opening, Selecting};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::text::{BAD, GOOD, PLAIN, WARY, paint, word};

#[derive(Subcommand)]
pub(crate) enum Source {
    /// Check how recently each table with a `freshness` was loaded
    Freshness {
        #[command(flatten)]
        selecting: Selecting,
        #[command(flatten)]
        opening: Opening,
    },
}

impl Source {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, Self::Freshness { selecting, opening }) = (&context.console, self);
        let sources = context.open(&opening)?.freshness(&selecting.selection())?;
        if console.json {
            console.document(&json!({"sources": sources}));
        } else if sources.is_empty() {
            console.result("No selected source has a `freshness`.");
        }
        for source in sources.iter().filter(|_| !console.json) {
            let style = match source.outcome {
                FreshnessOutcome::Passed => GOOD,
                FreshnessOutcome::Failed => BAD,
                _ => WARY,
            };
            let loaded = match (&source.loaded_at, &source.error) {
                (Some(time), _) => format!("loaded at {time}"),
                (None, None) => "empty".to_owned(),
                (None, Some(_)) => "not checked".to_owned(),
            };
            console.result(&format!(
                "{}  {}  {loaded}",
                paint(style, word(source.outcome)),
                paint(PLAIN, &source.source)
            ));
            source.error.iter().for_each(|error| console.error(&source.source, error));
        }
        Ok(Exit::success_if(
            sources.iter().all(|source| source.outcome != FreshnessOutcome::Failed),
        ))
    }
}
