//! Builds `fixtures/dbt/shop` with dbt itself and with Alluvia, while its sources change, and compares the warehouses.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use alluvia_test_servers::Venv;

use super::{statuses, write_profile};
use crate::harness::{Engine, Output, Project, workspace};

/// DuckDB has the version of our adapter, so that each tool opens the other's file.
const PACKAGES: &[&str] =
    &["dbt-core==1.10.23", "dbt-duckdb==1.10.1", "dbt-postgres==1.10.2", "duckdb==1.5.5"];

static VENV: LazyLock<Venv> = LazyLock::new(|| Venv::install("dbt", 10..=13, PACKAGES));

#[derive(Clone, Copy, Debug)]
enum Tool {
    Dbt,
    Alluvia,
}

/// dbt itself, with its telemetry off.
pub(super) fn dbt(project: &Project) -> Command {
    let mut dbt = project.program(VENV.program("dbt"));
    dbt.env("DO_NOT_TRACK", "1").env("DBT_SEND_ANONYMOUS_USAGE_STATS", "false");
    dbt.env("PYTHONUTF8", "1");
    dbt
}

fn fixture(name: &str) -> PathBuf {
    workspace().join("tests/e2e/fixtures/dbt").join(name)
}

/// Runs a script on the warehouse, or with none, gives all that it holds.
fn warehouse(project: &Project, script: Option<String>) -> String {
    let place = match project.output {
        Engine::DuckDb => "warehouse.duckdb".to_owned(),
        Engine::Postgres => project.postgres().dsn(),
    };
    let mut python = project.program(VENV.program("python"));
    python.env("PYTHONUTF8", "1").arg(fixture("warehouse.py")).arg(place).args(script);
    Output::of(&mut python).ok().stdout
}

/// Builds a copy of the fixture once with each tool. After each round, it notes every status, column and row.
fn rounds(engine: Engine, tools: [Tool; 3]) -> Vec<String> {
    let project = Project::empty(engine, engine);
    Output::of(project.program("cp").arg("-R").arg(fixture("shop/.")).arg(".")).ok();
    write_profile(&project, "shop");
    project.alluvia("deps").ok();
    let mut facts = Vec::new();
    for (round, tool) in (1..).zip(tools) {
        let changes = fs::read_to_string(fixture(&format!("round-{round}.sql"))).unwrap();
        warehouse(&project, Some(changes));
        let mut command = match tool {
            Tool::Dbt => dbt(&project),
            Tool::Alluvia => project.command(""),
        };
        let variables = format!("{{round: {round}}}");
        command.args(["build", "--vars", &variables]);
        // Some of the fixture's models and tests are meant to fail.
        let output = Output::of(&mut command).exits(1);
        println!("{tools:?}, round {round}: {output}");
        if let Tool::Dbt = tool {
            let mut ls = project.command("ls -s state:modified --state target --vars");
            assert_eq!(Output::of(ls.arg(&variables)).ok().stdout, "", "dbt's own manifest");
        }
        let results = statuses(&project, "run_results.json");
        fs::remove_file(project.path("target/run_results.json")).unwrap();
        let held = warehouse(&project, None);
        let lines = results.iter().map(String::as_str).chain(held.lines());
        facts.extend(lines.map(|line| format!("round {round}: {line}")));
    }
    facts.sort();
    facts
}

/// The lines of `all` that are left when each line of `others` has taken away one equal.
fn without<'a>(all: &'a [String], others: &[String]) -> Vec<&'a String> {
    let mut left = Vec::from_iter(all);
    for other in others {
        if let Some(at) = left.iter().position(|line| *line == other) {
            left.remove(at);
        }
    }
    left
}

fn either_tool_gives_what_dbt_gives_and_goes_on_from_the_other(engine: Engine) {
    use Tool::{Alluvia, Dbt};
    let expected = rounds(engine, [Dbt; 3]);
    // Two tools that fail alike would be equal too.
    let errors = Vec::from_iter(expected.iter().filter(|line| line.ends_with(" error")));
    let meant = [
        "round 1: model.shop.broken error",
        "round 2: model.shop.broken error",
        "round 2: model.shop.columns_refused error",
        "round 3: model.shop.broken error",
        "round 3: model.shop.contracted error",
    ];
    assert_eq!(errors, meant);

    let mut differences = Vec::new();
    for tools in [[Alluvia; 3], [Dbt, Alluvia, Alluvia], [Alluvia, Dbt, Alluvia]] {
        let found = rounds(engine, tools);
        for (side, lines) in
            [("lacks", without(&expected, &found)), ("adds", without(&found, &expected))]
        {
            differences.extend(lines.iter().map(|line| format!("{tools:?} {side} {line}")));
        }
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn on_duckdb_either_tool_gives_what_dbt_gives_and_goes_on_from_the_other() {
    either_tool_gives_what_dbt_gives_and_goes_on_from_the_other(Engine::DuckDb);
}

#[test]
fn on_postgres_either_tool_gives_what_dbt_gives_and_goes_on_from_the_other() {
    either_tool_gives_what_dbt_gives_and_goes_on_from_the_other(Engine::Postgres);
}
