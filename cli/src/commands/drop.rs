//! `alluvia drop`: remove what a source keeps for a mirror's log.

use alluvia_core::CopyOptions;
use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::text::visible;

#[derive(Args)]
pub(crate) struct Drop {
    /// A mirror of the project, or the source of a copy
    #[arg(value_name = "MIRROR|SOURCE")]
    mirror: String,
    /// The destination of that copy
    destination: Option<String>,
    /// The schema of that copy [default: every schema that it has gone to]
    #[arg(long, value_name = "NAME", requires = "destination")]
    schema: Option<String>,
    #[command(flatten)]
    opening: Opening,
}

impl Drop {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let (project, mirror) = match self.destination {
            // A URL must not be quoted as the name of a mirror that does not exist.
            None if self.mirror.contains([':', '=']) => {
                return Err(crate::failure::Failure::usage(
                    "a copy is named by its source and its destination",
                )
                .with_hint("write `alluvia drop SOURCE DESTINATION`"));
            }
            None => (context.open(&self.opening)?, self.mirror),
            Some(destination) => {
                let mut copy = CopyOptions::default();
                (copy.source, copy.destination, copy.schema, copy.follows_log) =
                    (self.mirror, destination, self.schema, true);
                let project = context.open_copy(&copy, &self.opening)?;
                let name = project.name().to_owned();
                (project, name)
            }
        };
        let removed = project.drop_log(&mirror, |event| aside(console, event))?;
        if console.json {
            console.document(&json!({"mirror": mirror, "removed": removed}));
        } else if removed.is_empty() {
            console.result(
                "The source keeps nothing that Alluvia made for this mirror and destination.",
            );
        } else {
            console
                .result(&visible(&format!("Removed {}. The tables stay.", removed.join(" and "))));
        }
        Ok(Exit::Success)
    }
}
