//! `alluvia rename`: give a renamed model its old table and state.

use clap::Args;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::text::visible;

#[derive(Args)]
pub(crate) struct Rename {
    /// The name that the model had, or its table
    old: String,
    /// The name that it has in the project's files now
    new: String,
    #[command(flatten)]
    opening: Opening,
}

impl Rename {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, project) = (&context.console, context.open(&self.opening)?);
        let renamed = project.rename(&self.old, &self.new, |event| aside(console, event))?;
        if console.json {
            console.document(&renamed);
            return Ok(Exit::Success);
        }
        console.result(&visible(&match renamed.from == renamed.to {
            true => {
                format!("Renamed {} to {}. Its table is still {}.", self.old, self.new, renamed.to)
            }
            false => format!("Renamed {} to {}.", renamed.from, renamed.to),
        }));
        if !renamed.edited.is_empty() {
            console.note(&visible(&format!(
                "More than the name has changed in {}; `alluvia plan` shows what the next run does.",
                renamed.edited.join(", ")
            )));
        }
        Ok(Exit::Success)
    }
}
