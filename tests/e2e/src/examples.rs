//! Each project in `examples/` does what its README says, by the README's own commands.

use alluvia_test_servers::{BigQuery, Reply, Scripted};
use serde_json::json;

use crate::harness::{Built, Engine, Output, Project, workspace};

const EXAMPLES: [&str; 5] =
    ["bigquery-to-duckdb", "daily-files", "postgres-to-duckdb", "shop", "spreadsheets"];

fn copy_of(example: &str, input: Engine) -> Project {
    let project = Project::empty(input, Engine::DuckDb);
    let files = workspace().join("examples").join(example).join(".");
    Output::of(project.program("cp").arg("-R").arg(files).arg(".")).ok();
    // Someone may have run the example in place.
    project.shell("rm -f .env *.duckdb *.duckdb.wal").ok();
    project.forbid_downloads();
    project
}

/// Runs each block of commands in the README, with `between` after it.
fn run_blocks(project: &Project, mut between: impl FnMut()) {
    for block in project.read("README.md").split("```sh\n").skip(1) {
        project.shell(block.split("```").next().unwrap()).ok().hides("warning");
        between();
    }
}

fn follow_readme(example: &str, input: Engine) -> Project {
    let project = copy_of(example, input);
    if input == Engine::Postgres {
        project.write(".env", &format!("APP_DSN={}\n", project.postgres().dsn()));
    }
    run_blocks(&project, || {});
    project
}

#[test]
fn every_example_is_tested() {
    let entries =
        workspace().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for folder in entries.filter(|folder| folder.join("alluvia.yaml").exists()) {
        assert!(EXAMPLES.iter().any(|name| folder.ends_with(name)), "{}", folder.display());
    }
}

#[test]
fn shop_recomputes_the_deleted_customer_and_the_two_days() {
    let project = follow_readme("shop", Engine::DuckDb);
    let runs = "SELECT model, rows_read, rows_inserted, rows_deleted FROM _alluvia.history \
                WHERE kind = 'incremental' AND model NOT LIKE 'app.%'";
    assert_eq!(
        project.rows(runs),
        ["customer_revenue|0|0|1", "daily_revenue|2|2|2", "product_sales|0|0|0"]
    );
}

#[test]
fn daily_files_loads_each_file_once() {
    let project = follow_readme("daily-files", Engine::DuckDb);
    let days = project.rows("SELECT day, count(*) FROM readings GROUP BY day");
    assert_eq!(days, ["2025-01-06|2", "2025-01-07|3", "2025-01-08|1"]);
}

#[test]
fn spreadsheets_quarantines_a_bad_row_until_it_is_mended() {
    let (project, mut seen) = (copy_of("spreadsheets", Engine::DuckDb), Vec::new());
    run_blocks(&project, || {
        seen.extend(
            project.rows(
                "SELECT min(zip), sum(amount), (SELECT count(*) FROM sales_rejects) FROM sales",
            ),
        )
    });
    assert_eq!(seen, ["01220|1341.75|1", "01220|1381.75|0"]);
}

#[test]
fn postgres_to_duckdb_follows_changes_and_deletions() {
    let project = follow_readme("postgres-to-duckdb", Engine::Postgres);
    assert_eq!(project.rows("SELECT id, status FROM tickets"), ["1|closed", "3|open", "4|open"]);
    assert_eq!(project.rows("SELECT id FROM events"), ["1", "2", "3"]);
}

#[test]
fn bigquery_to_duckdb_reads_all_events_then_the_new_ones_then_none() {
    let project = copy_of("bigquery-to-duckdb", Engine::DuckDb);
    let google = Scripted::start(|_| Reply::json(json!({"access_token": "granted"})));
    let key = json!({"type": "service_account", "client_email": "loader@local.test",
        "private_key": BigQuery::private_key(), "token_uri": google.url()});
    project.write("key.json", &key.to_string());
    project
        .write(".env", &format!("BIGQUERY_PROJECT={}\nBIGQUERY_KEY=key.json\n", BigQuery::PROJECT));
    let (keys, driver) = (BigQuery::shared().keys(), "    driver: bigquery\n");
    let endpoints =
        ["endpoint", "storage_endpoint"].map(|key| format!("    {key}: {}\n", keys[key]));
    project.edit("alluvia.yaml", driver, &format!("{driver}{}", endpoints.concat()));

    let mut counts = Vec::new();
    run_blocks(&project, || {
        counts.extend(project.rows("SELECT count(*), count(DISTINCT id) FROM events"))
    });
    assert_eq!(counts, ["20000|20000", "20003|20003", "20003|20003"]);
    assert_eq!(project.rows("SELECT rows_read FROM _alluvia.history"), ["0", "20000", "3"]);
    assert_eq!(project.run().model("events")["usage"], json!({"bytes_billed": 0}));
}

#[test]
fn the_demo_shows_a_first_load_and_an_incremental_run() {
    let project = Project::empty(Engine::DuckDb, Engine::DuckDb);
    let mut demo = project.program(workspace().join("scripts/demo"));
    let demo = Output::of(demo.env("ALLUVIA", &Built::get().binary)).ok();
    demo.prints("100,000 rows")
        .prints("1 key recomputed")
        .prints("2 keys recomputed")
        .prints("6 equal");
}
