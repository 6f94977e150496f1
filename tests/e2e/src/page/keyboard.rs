//! The page works by keyboard, and on a narrow screen.

use super::browser::Browser;
use super::{serve, with_a_bad_day};
use crate::harness::Project;

// These are WebDriver's codes for the keys.
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';
const ESCAPE: char = '\u{e00c}';
const LEFT: char = '\u{e012}';
const RIGHT: char = '\u{e014}';

/// The first line of whatever has the focus.
fn focused(page: &Browser) -> String {
    page.evaluate("document.activeElement.innerText.split('\\n')[0]").as_str().unwrap().to_owned()
}

fn tab_to(page: &Browser, text: &str) {
    let is_there = |_| {
        page.press(TAB);
        focused(page) == text
    };
    assert!((0..20).any(is_there), "Tab never comes to {text}");
}

#[test]
fn the_focus_enters_the_panel_outlasts_each_action_and_differs_from_the_choice() {
    let project = Project::duckdb();
    with_a_bad_day(&project);
    project.write("models/total.sql", "SELECT sum(amount) AS total FROM daily");
    let (_server, url) = serve(&project);
    let page = Browser::open(&url).settled();
    page.sees("#summary", "1 failed");
    tab_to(&page, "daily");
    page.press(RIGHT);
    assert_eq!(focused(&page), "total");
    page.press(LEFT);
    page.press(ENTER);
    assert_eq!(page.evaluate("document.activeElement.matches('#panel h2')"), true);

    tab_to(&page, "Incremental refresh");
    page.press(ENTER);
    page.sees("#outcome", "1 of 2 partitions failed");
    assert_eq!(focused(&page), "Incremental refresh");
    page.sees("#content", "Retry");
    tab_to(&page, "Retry");
    project.source("UPDATE source SET amount = '2' WHERE day = 2");
    page.press(ENTER);
    page.loses("#content", "Retry");
    let row = page.evaluate("document.activeElement.closest('tr').innerText.split('\\n')[0]");
    assert_eq!(row, "day=2");

    tab_to(&page, "daily");
    page.press(RIGHT);
    let look = |model: &str| {
        let style = format!("getComputedStyle(document.querySelector('[data-model={model}]'))");
        ["outlineStyle", "backgroundColor"].map(|part| page.evaluate(&format!("{style}.{part}")))
    };
    let ([chosen_ring, chosen_fill], [ring, fill]) = (look("daily"), look("total"));
    assert_eq!([chosen_ring, ring], ["none", "solid"]);
    assert_ne!(chosen_fill, fill);

    page.press(ENTER);
    tab_to(&page, "Preview");
    page.press(RIGHT);
    assert_eq!(page.evaluate("document.querySelector('[aria-selected=true]').innerText"), "Schema");
    page.press(ESCAPE);
    assert_eq!(
        page.evaluate("[panel.hidden, document.activeElement.dataset.model]").to_string(),
        r#"[true,"total"]"#
    );
}

#[test]
fn every_button_is_within_a_narrow_screen() {
    let project = Project::duckdb();
    with_a_bad_day(&project);
    project.edit(
        "models/daily.yaml",
        "SELECT day FROM",
        "\"SELECT day, repeat('folder/', 20) AS path FROM",
    );
    project.edit("models/daily.yaml", "BY day}", "BY day\"}");
    project.alluvia("run").exits(1);
    let (_server, url) = serve(&project);
    let page = Browser::open(&url).settled();
    page.set_width(420);
    let outside = "[...document.querySelectorAll('button, input, select')]
        .filter((it) => it.getBoundingClientRect().right > 420).map((it) => it.outerHTML).join()";
    page.sees("#summary", "1 failed");
    assert_eq!(page.evaluate(outside), "");
    page.click("daily");
    page.sees("#content", "Retry");
    page.sees("#content", "folder/folder/");
    assert_eq!(page.evaluate(outside), "");
}
