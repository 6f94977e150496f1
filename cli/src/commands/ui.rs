//! `alluvia ui`: serve the web page until a signal comes.

use clap::Args;
use serde_json::json;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::web::Site;

#[derive(Args)]
pub(crate) struct Ui {
    /// The port on 127.0.0.1; 0 takes any free one [default: 7878, or any if that is taken]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    #[command(flatten)]
    opening: Opening,
}

impl Ui {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let project = context.open(&self.opening)?;
        let site = Site::bind(self.port, &project, context.options(&self.opening))?;
        if console.json {
            console.document(&json!({"url": site.url()}));
        } else {
            console.result(&site.url());
            console.note("Open this address, whose token lasts until Ctrl-C stops the server.");
        }
        site.serve();
        Ok(Exit::Success)
    }
}
