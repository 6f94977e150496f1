//! `alluvia copy`: mirror one database in another, with no project.

use alluvia_core::{CopyOptions, RunOptions};
use clap::{Args, ValueEnum};

use super::run::{Watching, carry_out};
use crate::args::Opening;
use crate::context::Context;
use crate::failure::Ended;

#[derive(Args)]
pub(crate) struct Copy {
    /// A URL such as postgres://USER@HOST/DATABASE, a DuckDB file, or a connector of the project
    source: String,
    /// The same, for where the tables go
    destination: String,
    /// The tables to copy, as SCHEMA.TABLE with `*` for any text; may be repeated [default: all in the source's default schema]
    #[arg(long, value_name = "PATTERN")]
    tables: Vec<String>,
    /// Leave these tables out; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Never copy these columns; may be repeated
    #[arg(long, value_name = "TABLE.COLUMN")]
    exclude_columns: Vec<String>,
    /// Copy these columns as text, if the destination cannot hold their values; may be repeated
    #[arg(long, value_name = "TABLE.COLUMN")]
    text_columns: Vec<String>,
    /// The schema that the tables go to [default: the destination's default]
    #[arg(long, value_name = "NAME")]
    schema: Option<String>,
    /// How changes are found
    #[arg(long, value_name = "HOW", default_value = "scan")]
    sync: Sync,
    /// Build the tables anew and swap them in
    #[arg(short, long)]
    full_refresh: bool,
    /// Replace tables that this copy did not make
    #[arg(long)]
    adopt: bool,
    /// How many tables are copied at once [default: 4]
    #[arg(short, long, value_name = "N")]
    threads: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    watching: Watching,
    #[command(flatten)]
    opening: Opening,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Sync {
    Scan,
    Log,
}

impl Copy {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let mut copy = CopyOptions::default();
        (copy.source, copy.destination, copy.schema) = (self.source, self.destination, self.schema);
        (copy.tables, copy.exclude, copy.follows_log) =
            (self.tables, self.exclude, self.sync == Sync::Log);
        (copy.exclude_columns, copy.text_columns) = (self.exclude_columns, self.text_columns);
        let mut options = RunOptions::default();
        (options.full_refresh, options.adopt) = (self.full_refresh, self.adopt);
        options.threads = self.threads.map(std::num::NonZeroUsize::get);
        context.serve_metrics(self.watching.metrics)?;
        carry_out(&context.open_copy(&copy, &self.opening)?, &options, &self.watching, context)
    }
}
