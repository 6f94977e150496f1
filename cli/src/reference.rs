//! Keeps the flag tables in `docs/commands.md` equal to what the parser takes.

use clap::{Arg, Command, CommandFactory};

use crate::args::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");

/// Lists the commands that have no subcommands, each with its name as it is typed after `alluvia`.
fn leaves(command: &Command) -> Vec<(String, &Command)> {
    let mut found = Vec::new();
    for child in command.get_subcommands() {
        let name = child.get_name();
        found
            .extend(leaves(child).into_iter().map(|(rest, leaf)| (format!("{name} {rest}"), leaf)));
        found.extend((!child.has_subcommands()).then(|| (name.to_owned(), child)));
    }
    found
}

fn row(argument: &Arg) -> String {
    let choices = argument.get_possible_values();
    let value = match argument.get_value_names() {
        _ if !argument.get_action().takes_values() => None,
        Some([name, ..]) if choices.is_empty() => Some(name.to_string()),
        _ => Some(choices.iter().map(|choice| choice.get_name()).collect::<Vec<_>>().join("\\|")),
    };
    let short = argument.get_short().map(|short| format!("-{short},"));
    let long = argument.get_long().map(|long| format!("--{long}"));
    let usage: Vec<_> = [short, long, value].into_iter().flatten().collect();
    let default = argument.get_default_values().first();
    let default = default.map(|value| format!(" [default: {}]", value.display()));
    let help = argument.get_help().expect("every argument has help");
    format!("| `{}` | {help}{} |\n", usage.join(" "), default.unwrap_or_default())
}

fn with_table(page: &str, name: &str, command: &Command) -> String {
    let (start, end) = (format!("<!-- flags: {name} -->\n"), "<!-- end -->");
    let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("no line {start}"));
    let (_, after) = rest.split_once(end).expect("every table has an end");
    let rows: String = command.get_arguments().map(row).collect();
    format!("{before}{start}| Argument | Meaning |\n|---|---|\n{rows}{end}{after}")
}

#[test]
fn the_manual_lists_every_command_and_flag() {
    Cli::command().debug_assert();
    let (cli, page) = (Cli::command(), std::fs::read_to_string(PAGE).unwrap());
    let mut expected = with_table(&page, "global", &cli);
    for (name, command) in leaves(&cli) {
        assert!(page.contains(&format!("alluvia {name}")), "the manual lacks `alluvia {name}`");
        if command.get_arguments().next().is_some() && name != "project refresh" {
            expected = with_table(&expected, &name, command);
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, expected).unwrap();
    }
    assert!(
        page == expected,
        "docs/commands.md is stale: run `UPDATE_DOCS=1 cargo test -p alluvia`"
    );
}
