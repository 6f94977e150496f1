//! A failure shows for as long as it holds, and no longer.

use super::browser::Browser;
use super::{serve, with_a_bad_day};
use crate::harness::Project;

#[test]
fn a_model_is_failed_while_a_partition_or_a_batch_is_whatever_its_last_run_did() {
    let project = Project::duckdb();
    with_a_bad_day(&project);
    let sql = "SELECT DATE '2024-01-01' + (day - 1) AS at, amount::int AS amount FROM source \
               WHERE DATE '2024-01-01' + (day - 1) = '{{ .batch.start }}'";
    project.model(
        "sales",
        &format!("batches: {{column: at, size: day, begin: 2024-01-01}}\nsql: {sql}"),
    );
    project.alluvia("run sales --end 2024-01-03").exits(1);
    project.alluvia("run sales --start 2024-01-01 --end 2024-01-02").ok();
    let (_server, url) = serve(&project);
    let page = Browser::open(&url).settled();
    page.click("sales");
    page.sees("#status", "1 batch has failed");
    page.click("daily");
    page.click("Run");
    page.sees("#outcome", "Done");
    page.sees("#status", "1 partition has failed");
    page.sees("#summary", "2 models · 2 failed");
    project.alluvia("status daily").ok().prints("daily  failed");
    project.alluvia("status sales").ok().prints("sales  failed");

    project.source("UPDATE source SET amount = '2' WHERE day = 2");
    page.click("Retry");
    page.sees("#summary", "2 models · 1 failed");
    project.alluvia("status daily").ok().prints("daily  ok");
}

#[test]
fn an_error_names_its_line_and_nothing_outlasts_its_cause() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT 1 AS id");
    project.model("other", "sql: SELECT 1 AS id");
    project.model(
        "totals",
        "materialize: true\nsql: |\n  SELECT id,\n    nope AS total\n  FROM source",
    );
    project.alluvia("run other").ok();
    let (_server, url) = serve(&project);
    let page = Browser::open(&url).settled();
    page.click("totals");
    page.click("Refresh");
    page.sees("#outcome", "models/totals.yaml:5");
    page.sees("#outcome", "LINE 5:");
    page.fill("Find a model", "failed");
    page.has_boxes("totals");

    project.edit("models/totals.yaml", "nope", "2");
    page.click("Reload");
    page.sees("#status", "edited since its last run failed");
    page.loses("#panel", "nope");
    page.click("Refresh");
    page.sees("#outcome", "Done");
    page.sees("#graph", "No model matches");

    project.source("DROP TABLE source");
    project.alluvia("run totals").exits(1);
    page.sees("#panel", "source does not exist");
    page.loses("#panel", "Done");
    page.has_boxes("totals");

    project.edit("models/totals.yaml", "FROM source", "{{ if }}");
    page.click("Refresh");
    page.sees("#banner", "models/totals.yaml:6");
    project.edit("models/totals.yaml", "{{ if }}", "FROM other");
    page.click("Reload");
    page.sees("#panel", "Reads\nother");
    page.loses("#banner", "totals.yaml");
}
