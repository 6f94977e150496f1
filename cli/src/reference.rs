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
        Some([name, ..]) if choices.is_empty() => Some(name.replace('|', "\\|")),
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

/// The sections of the page that list flags which many commands share, each with the first and last of them in `run`.
const SHARED: [(&str, &str, &str); 3] = [
    ("Selectors", "selectors", "state"),
    ("Run flags", "threads", "reset_history"),
    ("Project flags", "vars", "lock_timeout"),
];

fn rows(command: &Command) -> String {
    command.get_arguments().map(row).collect()
}

fn rows_between(command: &Command, first: &str, last: &str) -> String {
    let arguments = Vec::from_iter(command.get_arguments());
    let place = |id| arguments.iter().position(|it| it.get_id() == id).expect(id);
    arguments[place(first)..=place(last)].iter().copied().map(row).collect()
}

fn with_table(page: &str, marker: &str, rows: &str) -> String {
    let (start, end) = (format!("<!-- {marker} -->\n"), "<!-- end -->");
    let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("no line {start}"));
    let (_, after) = rest.split_once(end).expect("every table has an end");
    format!("{before}{start}| Argument | Meaning |\n|---|---|\n{rows}{end}{after}")
}

#[test]
fn the_manual_lists_every_command_and_flag() {
    Cli::command().debug_assert();
    let (cli, page) = (Cli::command(), std::fs::read_to_string(PAGE).unwrap());
    let mut expected = with_table(&page, "flags: global", &rows(&cli));
    let run = cli.find_subcommand("run").unwrap();
    let shared = SHARED.map(|(section, first, last)| (section, rows_between(run, first, last)));
    for (section, rows) in &shared {
        expected = with_table(&expected, &format!("shared: {section}"), rows);
    }
    for (name, command) in leaves(&cli) {
        assert!(page.contains(&format!("alluvia {name}")), "the manual lacks `alluvia {name}`");
        if command.get_arguments().next().is_some() && name != "project refresh" {
            let rows = shared.iter().fold(rows(command), |rows, (section, shared)| {
                let anchor = section.to_lowercase().replace(' ', "-");
                rows.replace(shared, &format!("| … | [{section}](#{anchor}) |\n"))
            });
            expected = with_table(&expected, &format!("flags: {name}"), &rows);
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
