//! The page shows every run, whoever started it, and whatever becomes of it or of the connection.

use std::fs;

use super::browser::Browser;
use super::{gated, serve};
use crate::harness::{Process, Project};

on_each_warehouse!(a_run_from_a_terminal_shows_and_a_click_waits_in_the_open);

/// `events` has the row 1 and its source also 2. `apart` has nothing to do with either.
fn one_row_behind(project: &Project) {
    project.source("CREATE TABLE source (id int); INSERT INTO source VALUES (1)");
    project.model("events", "cursor: id\nsql: SELECT id FROM source");
    project.model("apart", "sql: SELECT 1 AS id");
    project.run();
    project.source("INSERT INTO source VALUES (2)");
}

fn a_run_from_a_terminal_shows_and_a_click_waits_in_the_open(project: &Project) {
    one_row_behind(project);
    let (_server, url) = serve(project);
    let page = Browser::open(&url).settled();
    page.sees("[data-model=apart]", "ok");
    let (mut terminal, gate) = gated(project, "run events");
    terminal.wait_for("waiting at");
    page.sees("#banner", &format!("started elsewhere is going (process {})", terminal.id()));

    // A tab that is opened during the run knows as much as the first.
    let first = page.open_tab(&url);
    page.sees("[data-model=events]", "running");
    page.sees("[data-model=apart]", "ok");
    page.click("events");
    page.sees("#state", "watermark\n1");
    page.click("Full refresh…");
    page.sees("#question", "may wait");
    page.click("Rebuild the table");
    page.sees("#banner", "This page's run is waiting");
    page.click("Stop");
    page.loses("#banner", "is waiting");
    page.until("document.getElementById('stop').hidden");
    page.sees("#summary", "2 models · 1 running");

    drop(gate);
    terminal.finish().ok();
    page.sees("#state", "watermark\n2");
    page.sees("#content", "2");
    page.switch_to(&first);
    page.until("summary.innerText === '2 models' && banner.innerText === ''");
    let kinds = project.alluvia("history events --json").ok().each("history", "kind");
    assert!(!kinds.contains(&"full".to_owned()), "{kinds:?}");
}

#[test]
fn a_killed_run_stops_showing_as_going_and_leaves_nothing_in_the_project() {
    let project = Project::duckdb();
    one_row_behind(&project);
    let (mut terminal, _gate) = gated(&project, "run events");
    terminal.wait_for("waiting at");
    let (_server, url) = serve(&project);
    let page = Browser::open(&url);
    page.sees("#progress", "0 of 1 done");
    page.sees("#banner", "The statuses will follow");
    page.click("events");
    page.click("SQL");
    page.sees("#content", "once the other process lets go");

    terminal.signal("KILL");
    page.sees("#banner", "was killed, with 0 of 1 done");
    page.sees("[data-model=events]", "interrupted");
    page.sees("[data-model=apart]", "ok");
    page.sees("#content", r#""id" >= 1"#);
    page.click("Incremental refresh");
    page.sees("#outcome", "Done");
    page.until("summary.innerText === '2 models' && banner.innerText === ''");

    let names = fs::read_dir(project.path("")).unwrap().map(|file| file.unwrap().file_name());
    let mut names = Vec::from_iter(names.filter(|it| !it.to_string_lossy().contains(".duckdb")));
    names.sort();
    assert_eq!(names, ["alluvia.yaml", "models"]);
}

#[test]
fn the_statuses_stay_while_another_program_holds_the_database() {
    let project = Project::duckdb();
    one_row_behind(&project);
    project.write("models/app.yaml", "mirror: {connector: duckdb, tables: [source]}");
    project.run();
    let (_server, url) = serve(&project);
    let page = Browser::open(&url).settled();
    page.sees("[data-model='app.source']", "ok");

    // A run with another home is out of the page's sight, as one of another user's is.
    project.source("INSERT INTO source VALUES (3)");
    let mut command = project.command("run events");
    command.env("XDG_DATA_HOME", project.home().join("other"));
    let mut holder = Process::start(command.env("FAILPOINTS", "before_write=return(stall)"));
    holder.wait_for("stalled at");
    page.click("Reload");
    page.sees("#banner", "holds the database. The statuses are the last known ones");
    page.has_boxes("apart app.source events");
    assert_eq!(page.evaluate("summary.innerText"), "3 models");
    page.click("app.source");
    page.sees("#content", "once the other process lets go");

    drop(holder);
    page.loses("#banner", "holds the database");
    page.sees("#content", "id");
    page.sees("[data-model=events]", "interrupted");
}

#[test]
fn a_second_tab_follows_the_firsts_run_and_forgets_its_refusal_when_that_ends() {
    let project = Project::duckdb();
    one_row_behind(&project);
    let (server, gate) = gated(&project, "ui --port 0");
    let page = Browser::open(&server.first_line()).settled();
    let first = page.open_tab(&server.first_line());
    page.sees("[data-model=events]", "ok");
    let second = page.switch_to(&first);
    page.click("Run all");
    page.sees("#progress", "1 of 2 done");

    page.switch_to(&second);
    page.sees("[data-model=events]", "running");
    page.click("Run all");
    page.sees("#banner", "another run is still going");
    drop(gate);
    page.until("summary.innerText === '2 models' && banner.innerText === ''");
    page.click("events");
    page.click("Incremental refresh");
    page.sees("#outcome", "no change");
}

#[test]
fn a_lost_connection_is_said_and_the_page_recovers_by_itself() {
    let project = Project::duckdb();
    one_row_behind(&project);
    let (server, gate) = gated(&project, "ui --port 0");
    let page = Browser::open(&server.first_line()).settled();
    page.click("events");
    page.click("Incremental refresh");
    page.sees("[data-model=events]", "running");

    // A stopped server takes connections and says nothing, as a tunnel that has died does.
    server.signal("STOP");
    page.sees("#banner", "The connection to the server is lost");
    server.signal("CONT");
    page.loses("#banner", "is lost");
    page.sees("#progress", "0 of 1 done");

    page.set_offline(true);
    page.sees("#banner", "The connection to the server is lost");
    drop(gate);
    assert_eq!(project.table("events"), ["1", "2"]);
    page.set_offline(false);
    page.sees("#outcome", "Done");
    page.sees("#state", "watermark\n2");
    page.until("summary.innerText === '2 models' && banner.innerText === ''");
}
