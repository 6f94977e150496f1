//! `alluvia ls`: what a selection means.

use clap::{Args, ValueEnum};
use serde_json::json;

use crate::args::{Opening, SelectingResources};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::text::{visible, visible_json};

#[derive(Args)]
pub(crate) struct Ls {
    #[command(flatten)]
    selecting: SelectingResources,
    /// What each line has
    #[arg(long, value_name = "FORM", default_value = "selector")]
    output: Form,
    #[command(flatten)]
    opening: Opening,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Selector,
    Name,
    Path,
    Json,
}

impl Ls {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let resources = context.open(&self.opening)?.list(&self.selecting.selection())?;
        if console.json {
            console.document(&json!({"resources": resources}));
            return Ok(Exit::Success);
        }
        for resource in &resources {
            console.result(&match self.output {
                Form::Selector => visible(&resource.selector),
                Form::Name => visible(&resource.name),
                Form::Path => visible(&resource.path.to_string_lossy()),
                Form::Json => visible_json(json!(resource).to_string()),
            });
        }
        if resources.is_empty() {
            console.note("Nothing is selected.");
        }
        Ok(Exit::Success)
    }
}
