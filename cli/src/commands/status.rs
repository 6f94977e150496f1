//! `alluvia status`: where each model stands. One model is shown in full.

use clap::Args;
use serde_json::json;

use crate::args::{Opening, Selecting};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::{check, status};

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    selecting: Selecting,
    /// List only what is failing or stale, exit with 1 if anything is, and tell the webhooks
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Status {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let (project, selection) = (context.open(&self.opening)?, self.selecting.selection());
        if self.check {
            let models = project.check_status(&selection)?;
            let exit = check::show(console, &models);
            status::print_troubles(console, if console.json { &[] } else { &models });
            return Ok(exit);
        }
        let models = project.status(&selection)?;
        if console.json {
            console.document(&json!({"models": models}));
        } else {
            status::print(console, &models);
        }
        Ok(Exit::success_if(models.iter().all(|model| model.error.is_none())))
    }
}
