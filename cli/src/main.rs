//! The `alluvia` command parses its arguments, calls `alluvia-core`, and prints the result as text or JSON.

#![forbid(unsafe_code)]

mod args;
mod commands;
mod console;
mod context;
mod failure;
mod install;
mod log;
mod metrics;
mod packages;
#[cfg(test)]
mod reference;
mod signals;
mod sync;
mod view;
mod web;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use console::Console;
use context::Context;
use failure::{Exit, Failure};

fn main() -> ExitCode {
    #[cfg(feature = "failpoints")]
    let _failpoints = fail::FailScenario::setup();

    let _ = signals::survive_the_file_size_limit();

    if std::env::args_os().skip(1).eq([alluvia_core::COURIER_COMMAND]) {
        alluvia_core::act_as_courier(std::io::stdin());
        return ExitCode::SUCCESS;
    }

    let exit = match Cli::try_parse() {
        Ok(cli) => {
            log::start(cli.global.log_level, cli.global.log_format, cli.global.json);
            let context = Context::new(cli.global, cli.command.flags());
            let ended = cli.command.execute(&context);
            context.finish(ended)
        }
        Err(error) => explain_usage(&error),
    };
    ExitCode::from(exit as u8)
}

/// Prints the help, the version, or what is wrong with the arguments.
fn explain_usage(error: &clap::Error) -> Exit {
    let mut flags = std::env::args_os().take_while(|argument| argument != "--");
    if error.use_stderr() && flags.any(|flag| flag == "--json") {
        let text = error.to_string();
        let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let failure = Failure::usage(message).with_hint("`alluvia help` lists the commands");
        Console::new(true, ".".into()).failure(&failure);
    } else {
        let _ = error.print();
    }
    if error.use_stderr() { Exit::Usage } else { Exit::Success }
}
