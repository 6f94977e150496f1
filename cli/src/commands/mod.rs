//! The commands, each in a file with its own arguments.

mod adapter;
mod compile;
mod completions;
mod copy;
mod debug;
mod drop;
mod history;
mod init;
mod partitions;
mod plan;
mod query;
mod refresh;
mod run;
mod schedule;
mod schema;
mod status;
mod test;
mod ui;
mod verify;

use clap::Subcommand;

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
    /// Check that each connector works
    Debug(debug::Debug),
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
    pub(crate) fn execute(self, context: &Context) -> Ended {
        match self {
            Self::Copy(command) => command.execute(context),
            Self::Drop(command) => command.execute(context),
            Self::Init(command) => command.execute(context),
            Self::Run(command) => command.execute(context),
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
