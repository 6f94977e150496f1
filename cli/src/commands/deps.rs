//! `alluvia deps`: install the packages of a dbt project.

use alluvia_core::Dependencies;
use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::packages;
use crate::view::text::{counted, visible};

#[derive(Args)]
pub(crate) struct Deps {
    /// Take the latest versions that the project allows, whatever package-lock.yml says
    #[arg(long)]
    upgrade: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Deps {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, options) = (&context.console, context.options(&self.opening));
        let installed = packages::install(
            &Dependencies::of_project(context.folder(), &options)?,
            &options,
            self.upgrade,
        )?;
        if console.json {
            console.document(&json!({"packages": installed}));
        } else {
            installed
                .iter()
                .for_each(|it| console.result(&visible(&format!("{}  {}", it.name, it.from))));
            console.result(&format!("{} installed.", counted(installed.len() as u64, "package")));
        }
        Ok(Exit::Success)
    }
}
