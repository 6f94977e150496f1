//! The commands, each in a file with its own arguments.

mod adapter;
mod build;
mod compile;
mod completions;
mod copy;
mod debug;
mod deps;
mod drop;
mod history;
mod init;
mod ls;
mod partitions;
mod plan;
mod prune;
mod query;
mod refresh;
mod rename;
mod run;
mod schedule;
mod schema;
mod source;
mod status;
mod test;
mod ui;
mod verify;

use clap::Subcommand;
use serde_json::{Map, Value};

use crate::context::Context;
use crate::failure::Ended;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Copy a database's tables to another, or bring that copy up to date
    Copy(copy::Copy),
    /// Create a small project that runs as it is
    Init(init::Init),
    /// Bring the models' tables up to date
    Run(run::Run),
    /// Load the seeds, run the models and snapshots, and test each before what reads it
    Build(build::Build),
    /// Load the seeds
    Seed(build::OfOneType),
    /// Run the snapshots
    Snapshot(build::OfOneType),
    /// Run models by name, even paused ones, or some of their partitions
    Refresh(refresh::Refresh),
    /// Show what a run would do, and why
    Plan(plan::Plan),
    /// Compare tables with what a full rebuild would give, and mend them
    Verify(verify::Verify),
    /// Run models by their `refresh` schedules until stopped
    Schedule(schedule::Schedule),
    /// Serve a page on this machine to see and refresh the models
    Ui(ui::Ui),
    /// Run SQL on a connector and print the result
    Query(query::Query),
    /// Print the SQL of each model's next run
    Compile(compile::Compile),
    /// Show each model's table, state and latest run
    Status(status::Status),
    /// List a model's partitions
    Partitions(partitions::Partitions),
    /// List past runs, newest first
    History(history::History),
    /// Run the tests on the tables as they stand
    Test(test::Test),
    /// Work with the project's sources
    #[command(subcommand)]
    Source(source::Source),
    /// List the models, tests and other resources that a selection means
    #[command(alias = "list")]
    Ls(ls::Ls),
    /// Install the packages of a dbt project
    Deps(deps::Deps),
    /// Check that each connector works
    Debug(debug::Debug),
    /// Give a model whose file was renamed its old table and state, with no reload
    Rename(rename::Rename),
    /// List the tables whose model is gone, and drop them when told
    Prune(prune::Prune),
    /// Remove the replication slot and the publication of a mirror or a copy
    Drop(drop::Drop),
    /// Work with the plugins that reach warehouses
    #[command(subcommand)]
    Adapter(adapter::Adapter),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
    /// Print a JSON Schema with which editors check the project's files
    Schema(schema::Schema),
    /// Commands as Rill spells them
    #[command(subcommand)]
    Project(refresh::Project),
}

impl Command {
    /// What the templates of a dbt project see of the command.
    pub(crate) fn flags(&self) -> Map<String, Value> {
        let (which, full_refresh, store_failures) = match self {
            Self::Run(command) => ("run", command.full_refresh, false),
            Self::Build(command) => ("build", command.full_refresh, command.store_failures),
            Self::Seed(command) => ("seed", command.full_refresh, false),
            Self::Snapshot(_) => ("snapshot", false, false),
            Self::Compile(command) => ("compile", command.full_refresh, false),
            Self::Test(command) => ("test", false, command.store_failures),
            Self::Source(_) => ("freshness", false, false),
            Self::Ls(_) => ("list", false, false),
            _ => ("run", false, false),
        };
        let flags = [
            ("which", which.into()),
            ("full_refresh", full_refresh.into()),
            ("store_failures", store_failures.into()),
        ];
        flags.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub(crate) fn execute(self, context: &Context) -> Ended {
        match self {
            Self::Copy(command) => command.execute(context),
            Self::Drop(command) => command.execute(context),
            Self::Rename(command) => command.execute(context),
            Self::Prune(command) => command.execute(context),
            Self::Init(command) => command.execute(context),
            Self::Run(command) => command.execute(context),
            Self::Build(command) => command.execute(context),
            Self::Seed(command) => command.execute("seed", context),
            Self::Snapshot(command) => command.execute("snapshot", context),
            Self::Source(command) => command.execute(context),
            Self::Ls(command) => command.execute(context),
            Self::Deps(command) => command.execute(context),
            Self::Refresh(command) => command.execute(context),
            Self::Plan(command) => command.execute(context),
            Self::Verify(command) => command.execute(context),
            Self::Schedule(command) => command.execute(context),
            Self::Ui(command) => command.execute(context),
            Self::Completions(command) => command.execute(context),
            Self::Schema(command) => command.execute(context),
            Self::Query(command) => command.execute(context),
            Self::Compile(command) => command.execute(context),
            Self::Status(command) => command.execute(context),
            Self::Partitions(command) => command.execute(context),
            Self::History(command) => command.execute(context),
            Self::Test(command) => command.execute(context),
            Self::Debug(command) => command.execute(context),
            Self::Adapter(command) => command.execute(context),
            Self::Project(command) => command.execute(context),
        }
    }
}
