//! A follower loses no change to a kill, to a run that overlaps its own, or to a release that knows nothing of it.

use alluvia_test_servers::Databricks;

use crate::faults::crashes::{STEPS, abort_at, kill};
use crate::harness::{Engine, Output, Process, Project, wait_until};

on_every_route!(a_kill_at_any_step_of_either_model_loses_no_key);
on_each_warehouse!(a_write_by_an_older_release_rebuilds_the_follower);

const TOTALS: &str = "follow: {key: customer, inputs: {orders: customer}}\n\
    sql: SELECT customer, sum(amount) AS total FROM {{ ref \"orders\" }} GROUP BY customer\n";

/// A copy of the table `source`, and its totals by customer, both on the connector `on`.
fn shop(project: &Project, on: &str) {
    project.source("CREATE TABLE source (id int, customer int, amount int); INSERT INTO source VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30)");
    project.model("orders", &format!("incremental: true\nsql: SELECT * FROM source\noutput: {{connector: {on}, unique_key: id, hard_deletes: delete}}"));
    project.write("models/totals.yaml", &format!("connector: {on}\n{TOTALS}"));
    project.run();
}

fn a_kill_at_any_step_of_either_model_loses_no_key(project: &Project) {
    shop(project, project.input.name());
    for (customer, step) in (10..).zip(STEPS) {
        project.source(&format!("UPDATE source SET customer = {customer} WHERE id = 1"));
        kill(project, "run orders", &abort_at(step));
        project.alluvia("run orders").ok();
        kill(project, "run totals", &abort_at(step));
        let keys = if step == "after_commit" { 0 } else { 2 };
        assert_eq!(project.run().model("totals")["keys"], keys, "{step}");
        assert_eq!(project.table("totals"), [&format!("{customer}|10"), "1|20", "2|30"], "{step}");
    }
    project.assert_no_stage_is_left();
}

/// The record goes first there, and a removal is a statement of its own. The follower is run alone before the input has
/// recovered, so it must not trust the input's version.
#[test]
fn without_transactions_a_follower_equals_whatever_a_killed_input_holds() {
    let project = Project::writing_to("databricks", Databricks::shared().catalog());
    shop(&project, "databricks");
    let steps = [
        ("before_write", 0),
        ("before_write", 1),
        ("after_intent", 0),
        ("after_apply", 0),
        ("after_journal", 2),
    ];
    for (round, (step, passes)) in (10..).zip(steps) {
        project.source(&format!(
            "DELETE FROM source WHERE id > 2; INSERT INTO source VALUES ({round}, {round}, 1)"
        ));
        let skip = if passes == 0 { String::new() } else { format!("{passes}*off->") };
        kill(&project, "run orders", &format!("{step}={skip}return(abort)"));
        project.alluvia("run totals").ok();
        assert_eq!(
            project.table("totals"),
            project.rows("SELECT customer, sum(amount) AS total FROM orders GROUP BY customer"),
            "{step}"
        );
        project.run();
        assert_eq!(project.table("totals"), [&format!("{round}|1"), "1|30"], "{step}");
    }
}

fn a_write_by_an_older_release_rebuilds_the_follower(project: &Project) {
    shop(project, project.input.name());
    project.source("UPDATE source SET amount = 11 WHERE id = 1");
    assert_eq!(project.run().model("totals")["keys"], 1);
    // Such a release writes the rows with no record, and the next head with only the fields that it knows.
    project.source(
        "DELETE FROM source WHERE id = 3; DELETE FROM orders WHERE id = 3;
         UPDATE _alluvia.models SET seq = seq + 1, entry = replace(entry, '\"version\"', '\"unknown\"') WHERE target LIKE '%.orders';
         UPDATE source SET amount = 12 WHERE id = 1",
    );
    let report = project.run().model("totals");
    assert_eq!(report["reason"], "the change record of orders has a gap");
    assert_eq!(project.table("totals"), ["1|32"]);
    project.source("UPDATE source SET amount = 13 WHERE id = 1");
    assert_eq!(project.run().model("totals")["keys"], 1);
}

#[test]
fn an_input_that_commits_while_its_follower_runs_loses_nothing() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    shop(&project, "postgres");
    let wait = "SELECT pg_advisory_xact_lock(7)";
    // The follower waits before it looks for its keys, or else just before its commit.
    for (customer, pause) in [
        (10, format!("pre_exec: {wait}")),
        (20, format!("tests: [{{name: waits, sql: 'SELECT 1 WHERE length(({wait})::text) > 0'}}]")),
    ] {
        project.write("models/totals.yaml", &format!("{TOTALS}{pause}"));
        let mut holder = project.postgres().client();
        holder.batch_execute("SELECT pg_advisory_lock(7)").unwrap();
        project.source(&format!("UPDATE source SET customer = {customer} WHERE id = 1"));
        project.alluvia("run orders").ok();
        let follower = Process::start(&mut project.command("run totals"));
        let waiting = "SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE datname = current_database() AND objid = 7 AND NOT granted";
        wait_until("the follower waits", || holder.execute(waiting, &[]).unwrap() > 0);
        project.source(&format!("UPDATE source SET customer = {customer} + 1 WHERE id IN (1, 3)"));
        project.alluvia("run orders").ok();
        drop(holder);
        follower.finish().ok();
        assert_eq!(project.run().model("totals")["keys"], 3);
        assert_eq!(
            project.rows("SELECT total, customer FROM totals"),
            ["20|1", &format!("40|{}", customer + 1)]
        );
    }
}

#[test]
fn a_record_that_nobody_reads_stops_at_its_bound() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT 0 AS id");
    project.model("numbers", "cursor: id\nsql: FROM source");
    project.model("tens", "follow: {key: ten, inputs: {numbers: id // 10}}\nsql: SELECT id // 10 AS ten, count(*) AS n FROM numbers GROUP BY 1");
    project.run();
    for rows in ["range(1, 5000002)", "range(5000002, 5000005)"] {
        project.source(&format!("INSERT INTO source FROM {rows}"));
        project.alluvia("run numbers").ok();
    }
    let record = project
        .rows("SELECT table_name FROM information_schema.tables WHERE table_name LIKE 'changes%'")
        .remove(0);
    assert_eq!(project.rows(&format!("SELECT count(*) FROM _alluvia.{record}")), ["3"]);
    assert_eq!(project.run().model("tens")["reason"], "the change record of numbers has a gap");
    assert_eq!(project.rows("SELECT sum(n) FROM tens"), ["5000005"]);
}

#[test]
fn a_query_that_cannot_be_narrowed_is_rebuilt_with_a_warning() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    shop(&project, "postgres");
    project.edit("models/totals.yaml", "FROM", "FROM ONLY");
    project.run();
    project.source("DELETE FROM source WHERE id = 1");
    Output::of(&mut project.command("run"))
        .ok()
        .says("it is rebuilt, since its query failed for the changed keys alone")
        .prints("full build");
    assert_eq!(project.table("totals"), ["1|20", "2|30"]);
}

#[test]
fn a_record_is_kept_for_a_follower_whose_mirror_the_run_did_not_list() {
    let project = Project::duckdb();
    project.source("CREATE TABLE customers AS SELECT 1 AS id");
    project.write("models/app.yaml", "mirror: {connector: duckdb, tables: [customers]}");
    let sql = "SELECT o.* FROM orders o JOIN app.customers c ON c.id = o.customer";
    project.model(
        "known",
        &format!(
            "follow: {{key: customer, inputs: {{orders: customer, app.customers: id}}}}\nsql: {sql}"
        ),
    );
    shop(&project, "duckdb");
    project.source("UPDATE source SET amount = 11 WHERE id = 1");
    project.alluvia("run orders").ok();
    project.alluvia("run totals").ok();
    assert_eq!(project.run().model("known")["keys"], 1);
}
