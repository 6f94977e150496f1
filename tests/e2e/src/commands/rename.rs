//! `alluvia rename`, also when it is killed.

use std::os::unix::process::ExitStatusExt;

use alluvia_test_servers::{BigQuery, Databricks};
use serde_json::json;

use crate::faults::crashes::kill;
use crate::harness::Engine::Postgres;
use crate::harness::{Process, Project};

/// The model `name` copies `source`, and `totals` follows it.
fn write_models(project: &Project, name: &str) {
    project.model(name, "cursor: id\noutput: {unique_key: id}\nsql: SELECT * FROM source");
    let follow = format!("follow: {{key: id, inputs: {{{name}: id}}}}");
    let sql = format!("SELECT {name}.id, COUNT(*) AS n FROM {name} GROUP BY {name}.id");
    project.write("models/totals.yaml", &format!("{follow}\nsql: {sql}"));
}

fn rename_files(project: &Project, old: &str, new: &str) {
    std::fs::remove_file(project.path(&format!("models/{old}.yaml"))).unwrap();
    write_models(project, new);
}

fn loaded(project: &Project) {
    project.source("CREATE TABLE source AS SELECT 0 AS id");
    write_models(project, "orders");
    project.run();
}

on_each_warehouse!(a_killed_rename_is_finished_by_the_same_command);

#[test]
fn a_killed_rename_is_finished_where_there_are_no_transactions() {
    let project = Project::writing_to("databricks", Databricks::shared().catalog());
    kill_at_each(&project, &["after_journal"], 3);
}

#[test]
fn a_killed_rename_is_finished_where_the_table_is_copied() {
    let server = BigQuery::start();
    let project = Project::writing_to("bigquery", server.keys().into());
    kill_at_each(&project, &["after_replace"], 1);
}

fn a_killed_rename_is_finished_by_the_same_command(project: &Project) {
    kill_at_each(project, &["after_commit", "after_replace", "after_hand_over"], 1);
}

/// Renames back and forth, and kills each rename at a later pass of a step, until one gets through.
fn kill_at_each(project: &Project, steps: &[&str], stride: usize) {
    loaded(project);
    let (mut names, mut rows, mut refusals) = (["orders", "sales"], 1, 0);
    for step in steps {
        for passes in (0..).step_by(stride) {
            let [old, new] = names;
            // The follower is left behind, so it needs the change record.
            project.source(&format!("INSERT INTO source VALUES ({rows})"));
            project.alluvia(&format!("run {old}")).ok();
            rename_files(project, old, new);
            let (rename, at) = (format!("rename {old} {new}"), format!("{step} after {passes}"));
            let failpoint = format!("{step}={passes}*off->return(abort)");
            let first = project
                .shell(&format!("ulimit -c 0; FAILPOINTS='{failpoint}' exec alluvia {rename}"));
            let was_killed = first.status.signal().is_some();
            assert!(was_killed || (first.status.success() && passes > 0), "{at}\n{first}");

            let mut run = project.alluvia("run --json");
            if !run.status.success() {
                run.prints(&format!("finish it with `alluvia {rename}`"));
                project.alluvia(&rename).ok();
                (run, refusals) = (project.run(), refusals + 1);
            }
            assert_eq!(run.model(new)["kind"], "incremental", "{at}\n{run}");
            assert_eq!(run.model("totals")["reason"], format!("{new} changed"), "{at}\n{run}");
            (names, rows) = ([new, old], rows + 1);
            assert_eq!(project.table("totals").len(), rows, "{at}");
            if !was_killed {
                break;
            }
        }
    }
    assert!(refusals > 1);
    assert_eq!(project.alluvia("prune --json").ok().json(), json!({"tables": []}));
}

#[test]
fn it_says_what_it_moved_and_may_be_repeated() {
    let project = Project::duckdb();
    loaded(&project);
    project.alluvia("rename orders sales").exits(2).says("first rename its file");
    project.shell("mv models/orders.yaml models/sales.yaml").ok();
    project.write("models/totals.yaml", "sql: SELECT * FROM orders");
    project
        .alluvia("rename orders sales")
        .exits(1)
        .says("the model totals still reads main.orders");
    write_models(&project, "sales");
    project.alluvia("plan sales").ok().says("`alluvia rename main.orders sales`");
    project.alluvia("rename order sales").exits(2).says("no table of a model named \"order\"");
    project.alluvia("rename main.orders sales").ok().prints("Renamed main.orders to main.sales.");
    let again = project.alluvia("rename orders sales --json").ok().json();
    assert_eq!(
        again,
        json!({"model": "sales", "from": "main.orders", "to": "main.sales", "edited": []})
    );
    assert_eq!(project.tables(), ["sales", "source", "totals"]);
}

#[test]
fn a_table_that_appears_while_a_rename_is_unfinished_is_not_taken_for_the_models() {
    let project = Project::duckdb();
    loaded(&project);
    rename_files(&project, "orders", "sales");
    for (passes, refusal) in [(0, "exists already"), (1, "they differ")] {
        let failpoint = format!("after_commit={passes}*off->return(abort)");
        kill(&project, "rename orders sales", &failpoint);
        project.source("CREATE TABLE sales (id int)");
        project.alluvia("rename orders sales").exits(1).says(refusal);
        project.source("DROP TABLE sales");
    }
    project.alluvia("rename orders sales").ok();
    assert_eq!(project.table("sales"), ["0"]);
}

#[test]
fn a_rename_that_the_warehouse_refuses_blocks_no_run() {
    let project = Project::duckdb();
    loaded(&project);
    project.source("CREATE INDEX by_id ON orders (id)");
    rename_files(&project, "orders", "sales");
    project.alluvia("rename orders sales").exits(1).says("moving main.orders");
    project.alluvia("prune --drop").ok().prints("may have been renamed");
    rename_files(&project, "sales", "orders");
    assert_eq!(project.run().model("orders")["kind"], "incremental");
}

#[test]
fn postgres_keeps_what_is_set_on_the_table_and_the_old_names_lock_is_awaited() {
    let project = Project::between(Postgres, Postgres);
    loaded(&project);
    project.source(
        "CREATE INDEX mine ON orders (id DESC); ALTER TABLE orders REPLICA IDENTITY FULL;
         CREATE VIEW report AS SELECT * FROM orders; INSERT INTO source VALUES (1)",
    );
    let mut run =
        Process::start(project.command("run").env("FAILPOINTS", "before_write=return(stall)"));
    run.wait_for("stalled at before_write");
    rename_files(&project, "orders", "sales");
    project.alluvia("rename orders sales --lock-timeout 0").exits(1).says("orders is locked");
    drop(run);
    project.alluvia("rename orders sales").ok();
    assert_eq!(project.table("report"), ["0"]);
    assert_eq!(
        project.rows("SELECT tablename FROM pg_indexes WHERE indexname = 'mine'"),
        ["sales"]
    );
    assert_eq!(
        project.rows("SELECT relreplident::text FROM pg_class WHERE relname = 'sales'"),
        ["f"]
    );
}
