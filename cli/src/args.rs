//! The arguments that several commands share. Each command's own are in its file.

use std::path::PathBuf;
use std::time::Duration;

use alluvia_core::Selection;
use clap::{Args, Parser};

use crate::commands::Command;
use crate::log::Level;

/// Keeps warehouse tables up to date by processing only what changed
#[derive(Parser)]
#[command(name = "alluvia", version, max_term_width = 100)]
#[command(after_help = "To begin: alluvia init shop && cd shop && alluvia run")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The project's folder [default: the nearest at or above the current one]
    #[arg(short, long, global = true, value_name = "DIR")]
    pub project_dir: Option<PathBuf>,
    /// The target whose overrides apply [default: dev]
    #[arg(long, global = true, value_name = "NAME")]
    pub target: Option<String>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Log to standard error: `debug` shows each statement with its time, `trace` also its start
    #[arg(long, global = true, value_name = "LEVEL", default_value = "off")]
    pub log_level: Level,
}

// These flags are not global, because clap would drop a `--var` before the command's name if another came after it.
#[derive(Args)]
pub(crate) struct Opening {
    /// Set a variable, over the project's own; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub vars: Vec<(String, String)>,
    /// How long to wait for a model or a database file that another run holds [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub lock_timeout: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct Selecting {
    /// The models to take [default: all]: `m`, `+m` (with all that it reads), `m+` (with all that
    /// reads it), `tag:x`, a folder, `stg_*`
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,
    /// The same as giving SELECTOR; may be repeated
    #[arg(short, long, value_name = "SELECTOR", num_args = 1..)]
    select: Vec<String>,
    /// Leave these models out; may be repeated
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
}

impl Selecting {
    pub(crate) fn selection(&self) -> Selection {
        let mut selection = Selection::matching(self.selectors.iter().chain(&self.select));
        selection.exclude.clone_from(&self.exclude);
        selection
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        _ => Err("write NAME=VALUE, as in --var region=eu"),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    alluvia_core::parse_duration(text).ok_or("write seconds, or a length such as 90s, 5m or 2h")
}
