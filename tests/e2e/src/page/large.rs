//! A project of five hundred models can be followed.

use super::browser::Browser;
use super::{gated, with_a_bad_day};
use crate::harness::Project;

#[test]
fn five_hundred_models_show_by_folder_and_neighbourhood_and_change_as_they_finish() {
    let project = Project::duckdb();
    with_a_bad_day(&project);
    project.write("models/base.sql", "SELECT 1 AS id");
    for number in 1..499 {
        let parent = if number < 12 { "base".to_owned() } else { format!("m{}", number / 3) };
        let folder = if number < 100 { "staging" } else { "marts" };
        project
            .write(&format!("models/{folder}/m{number}.sql"), &format!("SELECT id FROM {parent}"));
    }
    let (server, gate) = gated(&project, "ui --port 0");
    let page = Browser::open(&server.first_line()).settled();
    page.sees("#summary", "500 models · 1 failed · 499 not built");
    page.sees("#graph", "models/staging\n99 models · 99 not built");
    page.has_boxes("daily");

    page.click("models/staging");
    page.click("m20");
    page.has_boxes("m20 m6 m60 m61 m62");
    page.click("m6");
    page.click("base");
    page.click("Show 4 more");
    page.has_boxes("base m1 m10 m11 m2 m3 m4 m5 m6 m7 m8 m9");

    // The run cannot end while `daily` waits, so these statuses come from the run itself.
    project.source("UPDATE source SET amount = '2' WHERE day = 2");
    page.click("Run all");
    page.sees("#progress", "499 of 500 done");
    assert_eq!(page.evaluate("summary.innerText"), "500 models · 1 running");
    page.evaluate(
        "new MutationObserver(() => (window.said += summary.innerText)).observe(summary, {childList: true})",
    );
    drop(gate);
    page.sees("#status", "Last run");
    assert_eq!(page.evaluate("window.said.split('500 models')[1]"), "");
    assert_eq!(page.evaluate("window.said.includes('not built')"), false);

    page.fill("Find a model", "dail");
    page.has_boxes("daily");
    page.click("daily");
    page.sees("#content", "day=2");
    page.fill("State", "errored");
    page.sees("#content", "No partition matches");
    assert_eq!(project.rows("SELECT amount FROM daily"), ["1", "2"]);
}
