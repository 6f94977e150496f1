//! `alluvia ui`: the page in a real browser, and who may ask its server.

mod browser;
mod failures;
mod keyboard;
mod large;
mod runs;

use std::io::PipeWriter;

use browser::{Browser, http};

use crate::harness::{Process, Project};

const MARKUP: &str = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>";

/// The server, and the address that it printed.
fn serve(project: &Project) -> (Process, String) {
    let server = Process::start(&mut project.command("ui --port 0"));
    let url = server.first_line();
    (server, url)
}

/// Starts a command whose runs wait once they have read a model's rows, until the gate is dropped.
fn gated(project: &Project, arguments: &str) -> (Process, PipeWriter) {
    let ((input, gate), mut command) = (std::io::pipe().unwrap(), project.command(arguments));
    (Process::start(command.stdin(input).env("FAILPOINTS", "after_stage=return(wait)")), gate)
}

/// Adds the model `daily`, with a partition for each of the days 1 and 2. The second fails.
pub(crate) fn with_a_bad_day(project: &Project) {
    project.source(
        "CREATE TABLE source (day int, amount text); INSERT INTO source VALUES (1, '1'), (2, 'x')",
    );
    project.model(
        "daily",
        "
        incremental: true
        partitions: {sql: SELECT day FROM source ORDER BY day}
        sql: SELECT amount::int AS amount FROM source WHERE day = {{ .partition.day }}",
    );
    project.alluvia("run").exits(1);
}

#[test]
fn a_mirror_shows_as_its_tables_once_it_has_run() {
    let project = Project::duckdb();
    project.source("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2)");
    project.write("models/app.yaml", "mirror: {connector: duckdb}");
    project.run();
    project.source("DELETE FROM orders WHERE id = 1");
    let (_server, url) = serve(&project);
    let page = Browser::open(&url);
    page.click("app.orders");
    page.sees("#panel", "main.orders");
    page.sees("#panel", "all rows, by the key (id)");
    page.click("Incremental refresh");
    page.sees("#outcome", "1 deleted");
    assert_eq!(project.table("app.orders"), ["2"]);
}

#[test]
fn a_follower_shows_its_next_run_and_batches_show_as_a_calendar() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS FROM (VALUES (DATE '2024-01-01', '1'), (DATE '2024-01-02', 'x')) t(day, amount)");
    let sql = "SELECT day, amount::int AS amount FROM source WHERE day = '{{ .batch.start }}'";
    project.model(
        "sales",
        &format!("batches: {{column: day, size: day, begin: 2024-01-01}}\nsql: {sql}"),
    );
    project.model("daily", "follow: {key: day, inputs: {sales: day}}\nsql: SELECT day, sum(amount) AS total FROM sales GROUP BY day");
    project.alluvia("run --end 2024-01-04").exits(1);
    project.alluvia("run daily").ok();
    let (_server, url) = serve(&project);
    let page = Browser::open(&url);
    page.click("sales");
    page.sees("#content", "1 failed");
    let labels = "[...document.querySelectorAll('.calendar > div:last-child .batch')].map((it) => it.title).sort().slice(0, 4).join()";
    assert_eq!(
        page.evaluate(labels),
        "2024-01-01: done,2024-01-02: failed,2024-01-03: done,2024-01-04: missing"
    );

    project.source("UPDATE source SET amount = '2' WHERE amount = 'x'");
    project.alluvia("run sales --end 2024-01-04").ok();
    page.click("daily");
    page.sees("#next-run", "1 key to recompute (sales changed)");
    page.click("Incremental refresh");
    page.sees("#outcome", "1 key recomputed");
    page.sees("#next-run", "0 keys to recompute (no input has changed)");
}

#[test]
fn both_refreshes_change_the_state_and_markup_stays_text() {
    let project = Project::duckdb();
    let note = MARKUP.replace('\'', "''");
    project
        .source(&format!("CREATE TABLE source AS SELECT 9007199254740993 AS id, '{note}' AS note"));
    project.model(
        "events",
        "
        incremental: true
        state: {sql: 'SELECT max(id) AS top, max(note) AS note'}
        sql: FROM source {{ if incremental }} WHERE id > {{ .state.top }} {{ end }}",
    );
    project.run();
    let (server, url) = serve(&project);
    let page = Browser::open(&url);
    page.click("events");
    page.sees("#panel", "Incremental processing");
    page.sees("#state", "9007199254740993");
    page.sees("#state", MARKUP);
    page.sees("#content", MARKUP);

    project.source("UPDATE source SET id = id + 2");
    page.click("Incremental refresh");
    page.sees("#outcome", "incremental, 1 inserted");
    page.sees("#state", "9007199254740995");

    project.source("UPDATE source SET id = 7");
    page.click("Full refresh…");
    page.click("Cancel");
    assert_eq!(project.table("events").len(), 2);
    page.click("Full refresh…");
    page.click("Rebuild the table");
    page.sees("#outcome", "full build, 1 inserted");
    page.sees("#state", "top\n7\n");
    page.click("Schema");
    page.sees("#content", "BIGINT");
    page.click("SQL");
    page.sees("#content", "WHERE id > 7");

    project.source("DROP TABLE source");
    page.click("Incremental refresh");
    page.sees("#outcome", "source does not exist");
    page.sees("#graph", "failed");
    assert_eq!(
        page.evaluate("[window.ran ?? 0, location.hash]").to_string(),
        r##"[0,"#model=events"]"##
    );
    server.signal("TERM");
    server.finish().ok();
}

#[test]
fn the_sql_has_the_cursors_filter_and_a_snapshot_offers_no_rebuild() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT 41 AS id");
    project.model("events", "cursor: id\nsql: SELECT id FROM source");
    project.write(
        "models/versions.sql",
        "{{ config(materialized='snapshot', unique_key='id', strategy='check', check_cols='all') }}
         SELECT id, 1 AS plan FROM source",
    );
    project.run();
    let (_server, url) = serve(&project);
    let page = Browser::open(&url);
    page.click("events");
    page.sees("#panel", "Full refresh…");
    page.click("SQL");
    page.sees("#content", r#""id" >= 41"#);
    page.click("versions");
    page.sees("#panel", "alluvia run -s versions --reset-history");
    page.loses("#panel", "Full refresh…");
}

#[test]
fn data_and_runs_need_the_token_and_a_local_host_and_origin() {
    let project = Project::duckdb();
    project.write(".env", "API_PASSWORD=hunter2-planted");
    project.model("one", "materialize: true\nsql: SELECT '{{ .env.API_PASSWORD }}' AS word");
    let (_server, url) = serve(&project);
    let (address, token) = url.split_once("/#token=").unwrap();
    let port = address.strip_prefix("http://127.0.0.1:").unwrap().parse().unwrap();
    let bearer = format!("Authorization: Bearer {token}");
    let status = |request, headers: &[&str]| http(port, request, headers, "").0;

    assert_eq!(status("GET /", &[]), 200);
    assert_eq!(status("GET /../alluvia.yaml", &[]), 404);
    assert_eq!(status("GET /", &["Host: 127.0.0.1.example"]), 403);
    for request in ["GET /api/project", "GET /api/preview?model=one", "POST /api/run"] {
        assert_eq!(status(request, &[]), 401);
        assert_eq!(status(request, &["Authorization: Bearer 0"]), 401);
        assert_eq!(status(request, &[&bearer, "Host: rebound.example"]), 403);
        assert_eq!(status(request, &[&bearer, "Origin: http://127.0.0.1:1"]), 403);
    }
    assert_eq!(project.tables(), [""; 0]);

    project.run();
    for route in ["sql", "preview"] {
        let (status, body) = http(port, &format!("GET /api/{route}?model=one"), &[&bearer], "");
        assert!(status == 200 && body.contains("***") && !body.contains("hunter2"), "{body}");
    }
    assert_eq!(status("GET /api/preview?model=%00%ff", &[&bearer]), 422);
}
