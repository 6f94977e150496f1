//! `alluvia schedule`: run models by their `refresh` until a signal comes.

use std::net::SocketAddr;

use alluvia_core::run_on_schedule;
use clap::Args;

use crate::args::Opening;
use crate::context::Context;
use crate::failure::Ended;
use crate::metrics;
use crate::view::rounds::Rounds;

#[derive(Args)]
pub(crate) struct Schedule {
    /// Serve metrics for Prometheus on this port of loopback, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::address)]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    opening: Opening,
}

impl Schedule {
    pub(super) fn execute(self, context: &Context) -> Ended {
        context.serve_metrics(self.metrics)?;
        let root = context.open(&self.opening)?.root().to_owned();
        let mut view = Rounds::new(&context.console);
        run_on_schedule(root, &context.options(&self.opening), |event| view.show(event))?;
        Ok(view.finish())
    }
}
