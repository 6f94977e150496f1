//! A mirror's tables are models to every command, and to the models that read them.

use serde_json::json;

use super::reports::{method, models};
use super::rig::{Rig, SyncKind};
use super::{SHOP, TRADE};
use crate::harness::{Process, wait_until};

on_each_sync!(
    plan_status_and_history_list_each_table,
    verify_finds_and_repairs_a_table_that_was_changed_by_hand,
    a_full_refresh_misses_no_later_change,
);

const BOTH: [&str; 2] = ["app.orders", "app.users"];

/// `total` reads the orders through `ref`, and `names` reads the users by their table's name.
fn with_dependants(sync: SyncKind) -> Rig {
    let (rig, table) = (Rig::new(sync, SHOP), "{{ config(materialized='table') }}");
    let total = "SELECT sum(amount)::int AS total FROM {{ ref('app.orders') }}";
    rig.project.write("models/total.sql", &format!("{table} {total}"));
    rig.project.write("models/names.sql", &format!("{table} SELECT name FROM app.users"));
    rig
}

#[test]
fn a_model_runs_after_the_mirrored_table_that_it_names() {
    let rig = with_dependants(SyncKind::Scan);
    rig.project.run();
    assert_eq!(rig.project.table("total"), ["60"]);
    rig.sql(TRADE);
    rig.project.run();
    assert_eq!(rig.project.table("total"), ["81"]);
    assert_eq!(rig.project.table("names"), ["Ann", "Bo"]);
    let status = rig.alluvia("status --json").ok();
    assert_eq!(status.model("total")["depends_on"], json!(["app.orders"]));
    assert_eq!(status.model("names")["depends_on"], json!(["app.users"]));
}

#[test]
fn selectors_take_a_whole_mirror_or_one_of_its_tables() {
    let rig = with_dependants(SyncKind::Scan);
    for (arguments, expected) in [
        ("+total", "app.orders total"),
        ("app", "app.orders app.users"),
        ("app.users", "app.users"),
        ("app.users+", "app.users names"),
        ("app+", "app.orders app.users names total"),
        ("app --exclude app.users", "app.orders"),
        ("--exclude app", "names total"),
    ] {
        let run = rig.alluvia(&format!("run --json {arguments}")).ok();
        assert_eq!(models(&run).join(" "), expected, "{arguments}");
    }
    rig.alluvia("run app.usres").exits(2).says("usres");
}

fn plan_status_and_history_list_each_table(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    let expected = if sync == SyncKind::Log { "log" } else { "row versions" };
    let plan = rig.alluvia("plan --json").ok();
    assert_eq!(models(&plan), BOTH);
    assert_eq!(BOTH.map(|model| method(&plan, model)), [expected; 2]);
    rig.settle();

    rig.sql(TRADE);
    rig.alluvia("plan").ok().prints("app.orders").prints(expected);
    assert_eq!(rig.rows("SELECT amount FROM app.orders"), ["10", "20", "30"]);
    rig.settle();

    let status = rig.alluvia("status --json").ok();
    assert_eq!(models(&status), BOTH);
    let mirror = &status.model("app.orders")["mirror"];
    assert_eq!([&mirror["name"], &mirror["source"]], ["app", "public.orders"]);
    assert!(mirror["method"].as_str().unwrap().starts_with(expected), "{mirror}");
    assert_eq!(mirror["log"].is_null(), sync == SyncKind::Scan, "{mirror}");
    let history = rig.alluvia("history app.orders --json").ok();
    assert_eq!(history.each("history", "model"), ["app.orders"; 2]);
    assert_eq!(history.each("history", "kind"), ["incremental", "first"]);
}

#[test]
fn status_and_history_take_the_tables_from_the_ledger_when_the_source_is_out_of_reach() {
    let rig = Rig::loaded(SyncKind::Log, SHOP);
    rig.project.edit("alluvia.yaml", rig.source.password, "wrong");
    assert_eq!(models(&rig.alluvia("status --json").ok()), BOTH);
    assert_eq!(rig.alluvia("history app --json").ok().each("history", "model").len(), 2);
}

fn verify_finds_and_repairs_a_table_that_was_changed_by_hand(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    assert_eq!(rig.alluvia("verify --json").ok().each("models", "verdict"), ["equal"; 2]);
    // The project's own input is the destination.
    rig.project.source("DELETE FROM app.orders WHERE id = 1; UPDATE app.orders SET amount = 0");
    let verify = rig.alluvia("verify --json").exits(1);
    assert_eq!(BOTH.map(|model| verify.model(model)["verdict"].clone()), ["drifted", "equal"]);
    let orders = verify.model("app.orders");
    assert_eq!([&orders["missing"]["count"], &orders["different"]["count"]], [1, 2]);

    rig.alluvia("verify app.orders --repair").ok();
    rig.assert_equal(&["orders"]);
    rig.sql(TRADE);
    rig.settle();
}

fn a_full_refresh_misses_no_later_change(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    rig.sql(TRADE);
    let refresh = rig.alluvia("run app.orders --full-refresh --json").ok();
    assert_eq!(refresh.model("app.orders")["kind"], "full");
    rig.assert_equal(&["orders"]);
    rig.sql("UPDATE orders SET id = 2 WHERE id = 4");
    rig.settle();
}

/// Each look at `total` is another process that opens the DuckDB file.
#[test]
fn watch_applies_changes_runs_what_follows_and_leaves_the_file_free_between_rounds() {
    let rig = with_dependants(SyncKind::Log);
    rig.project.run();
    let watch = Process::start(&mut rig.project.command("run --watch --interval 1s"));
    for (change, total) in [(TRADE, "81"), ("DELETE FROM orders WHERE id = 4", "41")] {
        rig.sql(change);
        wait_until("the total follows", || {
            assert!(!watch.said().contains("error:"), "{}", watch.said());
            // Looking without a pause would itself keep the file from the watcher.
            std::thread::sleep(std::time::Duration::from_millis(300));
            rig.project.table("total") == [total]
        });
    }
    watch.signal("INT");
    let output = watch.finish();
    assert!(matches!(output.status.code(), Some(0 | 130)), "{output}");
    rig.assert_equal(&["orders", "users"]);
}

#[test]
fn a_watch_runs_a_reader_after_a_new_column_and_after_another_processs_write() {
    let rig = Rig::new(SyncKind::Log, SHOP);
    rig.project.write(
        "models/wide.sql",
        "{{ config(materialized='table') }} SELECT * FROM app.orders WHERE id = 1",
    );
    let mut watch = Process::start(&mut rig.project.command("run --watch --interval 2s"));
    watch.wait_for("wide");
    rig.sql("ALTER TABLE orders ADD more int");
    let reads = |row: &str| {
        // A reader that never pauses would keep the watch from the file.
        std::thread::sleep(std::time::Duration::from_millis(300));
        rig.rows("SELECT * FROM wide") == [row]
    };
    wait_until("the reader has the column", || reads("1|10|NULL"));
    rig.sql("UPDATE orders SET amount = 99");
    rig.alluvia("run app.orders").ok();
    wait_until("the reader has the value", || reads("1|99|NULL"));
    watch.signal("INT");
    watch.finish().ok();
}
