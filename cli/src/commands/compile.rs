//! `alluvia compile`: each model's SQL, with its templates rendered.

use alluvia_core::Compiled;
use clap::Args;
use serde_json::json;

use crate::args::{Opening, Selecting};
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::text::{FAINT, paint};

#[derive(Args)]
pub(crate) struct Compile {
    #[command(flatten)]
    selecting: Selecting,
    /// Print the SQL of a full build
    #[arg(short, long)]
    pub full_refresh: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Compile {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let project = context.open(&self.opening)?;
        let models = project.compile(&self.selecting.selection(), self.full_refresh)?;
        if console.json {
            console.document(&json!({"models": models}));
        } else {
            for (index, model) in models.iter().enumerate() {
                if let Some(sql) = &model.sql {
                    let gap = if index > 0 { "\n" } else { "" };
                    console.result(&format!("{gap}{}", paint(FAINT, heading(model))));
                    console.verbatim(&format!("{}\n", sql.trim()));
                }
                if let Some(error) = &model.error {
                    console.error(&model.model, error);
                }
            }
        }
        Ok(Exit::success_if(models.iter().all(|model| model.error.is_none())))
    }
}

fn heading(model: &Compiled) -> String {
    let kind = if model.incremental { ", incremental" } else { "" };
    let partition = model.partition.as_ref().map(|values| format!(", partition {values}"));
    format!("-- {} on {}{kind}{}", model.model, model.connector, partition.unwrap_or_default())
}
