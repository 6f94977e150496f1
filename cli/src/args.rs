//! The arguments that several commands share. Each command's own are in its file.

use std::path::PathBuf;
use std::time::Duration;

use alluvia_core::Selection;
use clap::{Args, Parser};

use crate::commands::Command;
use crate::log::{Format, Level};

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
    /// The target whose overrides apply [default: ALLUVIA_TARGET, or else dev]
    #[arg(long, global = true, value_name = "NAME")]
    pub target: Option<String>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// How much to log: `warn` is silent while all is well, `debug` shows each statement
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
    /// How to spell the log: `json` gives one object a line, on standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: Format,
}

// These flags are not global, because clap would drop a `--var` before the command's name if another came after it.
#[derive(Args)]
pub(crate) struct Opening {
    /// Set a variable, over the project's own; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub vars: Vec<(String, String)>,
    /// Set variables from a map in YAML, such as '{region: eu, days: 3}'
    #[arg(long = "vars", value_name = "YAML")]
    pub vars_yaml: Option<String>,
    /// In a dbt project, the profile to use [default: the one that the project names]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// In a dbt project, the folder of profiles.yml [default: the project's, then ~/.dbt]
    #[arg(long, value_name = "DIR")]
    pub profiles_dir: Option<PathBuf>,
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
    #[arg(short, long, short_alias = 'm', alias = "models", value_name = "SELECTOR", num_args = 1..)]
    select: Vec<String>,
    /// Leave these models out; may be repeated
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
    /// In a dbt project, take what a selector of selectors.yml means
    #[arg(long, value_name = "NAME", conflicts_with_all = ["selectors", "select"])]
    selector: Option<String>,
    /// In a dbt project, the folder of the earlier run with which `state:` and `result:` compare
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

// The flags of the commands that take more than models.
#[derive(Args)]
pub(crate) struct SelectingResources {
    #[command(flatten)]
    selecting: Selecting,
    /// Take only these types, such as `model`, `seed`, `snapshot` or `test`
    #[arg(long, alias = "resource-types", value_name = "TYPE", num_args = 1.., value_parser = RESOURCE_TYPES, hide_possible_values = true)]
    resource_type: Vec<String>,
    /// In a dbt project, which tests go with the selected models [default: eager]
    #[arg(long, value_name = "MODE", value_parser = ["eager", "cautious", "buildable", "empty"])]
    indirect_selection: Option<String>,
}

const RESOURCE_TYPES: [&str; 12] = [
    "all",
    "model",
    "seed",
    "snapshot",
    "test",
    "unit_test",
    "source",
    "analysis",
    "exposure",
    "metric",
    "semantic_model",
    "saved_query",
];

impl SelectingResources {
    pub(crate) fn selection(&self) -> Selection {
        let mut selection = self.selecting.selection();
        selection.resource_types.clone_from(&self.resource_type);
        selection.indirect_selection.clone_from(&self.indirect_selection);
        selection
    }
}

impl Selecting {
    pub(crate) fn selection(&self) -> Selection {
        let mut selection = Selection::matching(self.selectors.iter().chain(&self.select));
        selection.exclude.clone_from(&self.exclude);
        selection.selector.clone_from(&self.selector);
        selection.state = self.state.as_ref().and_then(|folder| std::path::absolute(folder).ok());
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
