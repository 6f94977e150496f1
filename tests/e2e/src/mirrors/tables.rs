//! Which tables a mirror takes, what they are called, and how they are keyed.

use super::reports::{failed, models, refused, written};
use super::rig::SyncKind::Scan;
use super::rig::{MIRROR, Rig};
use super::{SHOP, TRADE};
use crate::harness::{Engine, Project};

on_each_destination!(a_table_with_no_key_is_mirrored_with_its_repeats);

const BILLING: &str = "
    CREATE SCHEMA billing;
    CREATE TABLE billing.invoices (id int PRIMARY KEY); INSERT INTO billing.invoices VALUES (1);";

#[test]
fn patterns_match_within_a_part_and_exclude_takes_tables_out() {
    let more = "CREATE TABLE audit_log (id int); CREATE TABLE billing.old_invoices (id int)";
    let rig = Rig::new(Scan, &format!("{SHOP}{BILLING}{more}"));
    for (tables, exclude, expected) in [
        ("[public.*, billing.invoices]", "[public.audit_*]", "app.invoices app.orders app.users"),
        ("[users, 'a*']", "[]", "app.audit_log app.users"),
        ("['*.*invoices']", "[]", "app.invoices app.old_invoices"),
        ("[public.orders, public.o*]", "[]", "app.orders"),
    ] {
        let lines = [format!("tables: {tables}"), format!("exclude: {exclude}")];
        rig.mirror(&lines.each_ref().map(String::as_str));
        assert_eq!(models(&rig.alluvia("plan --json").ok()).join(" "), expected, "{tables}");
    }
    assert_eq!(models(&rig.project.run()), ["app.orders"]);
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error() {
    let rig = Rig::new(Scan, SHOP);
    rig.mirror(&["tables: [public.orders, public.usres*]"]);
    refused(rig.alluvia("run")).says("usres*");
}

#[test]
fn neither_the_ledger_nor_the_catalog_matches_a_pattern() {
    let rig = Rig::new(Scan, SHOP);
    let made = "connector: app\nmaterialize: true\nsql: SELECT 1 AS id\noutput: {connector: app}\n";
    rig.project.write("models/made.yaml", made);
    rig.alluvia("run made").ok();
    std::fs::remove_file(rig.project.path("models/made.yaml")).unwrap();
    assert_eq!(rig.sql("SELECT count(*) FROM _alluvia.models"), "1");
    rig.sql("CREATE TABLE _alv_stage_left_behind (id int)");
    rig.mirror(&["tables: ['*.*']"]);
    assert_eq!(models(&rig.project.run()), ["app.made", "app.orders", "app.users"]);
}

#[test]
fn of_two_tables_with_one_name_only_the_newcomer_fails_and_table_mends_it() {
    let rig = Rig::new(Scan, &format!("{SHOP}{BILLING}"));
    let tables = "tables: [billing.*, public.*]";
    rig.mirror(&[tables]);
    rig.settle();
    rig.sql(&format!("CREATE TABLE billing.orders AS SELECT 99 AS id; {TRADE}"));
    let run = rig.alluvia("run --json").exits(1).prints("billing.orders");
    assert_eq!(failed(&run).len(), 1, "{run}");
    rig.assert_equal(&["orders", "users"]);

    rig.mirror(&[tables, "options: {billing.orders: {table: billed}}"]);
    rig.settle();
    assert_eq!(rig.rows("SELECT id FROM app.billed"), ["99"]);
}

#[test]
fn the_tables_go_to_the_schema_that_output_names() {
    let rig = Rig::new(Scan, SHOP);
    rig.project.append(MIRROR, "  schema: raw\n");
    assert_eq!(models(&rig.project.run()), ["app.orders", "app.users"]);
    assert_eq!(rig.rows("SELECT name FROM raw.users"), ["Ann", "Bob"]);
}

#[test]
fn a_unique_index_is_a_key_only_if_it_tells_all_rows_apart() {
    let rig = Rig::loaded(
        Scan,
        "CREATE TABLE coded (code int NOT NULL UNIQUE, v int);
         CREATE TABLE nullable (code int UNIQUE, v int);
         CREATE TABLE partial (code int NOT NULL, v int);
         CREATE UNIQUE INDEX ON partial (code) WHERE v > 5;
         INSERT INTO coded VALUES (1, 0), (2, 0);
         INSERT INTO nullable VALUES (NULL, 0), (NULL, 1);
         INSERT INTO partial VALUES (1, 0), (1, 1)",
    );
    rig.sql(
        "UPDATE coded SET v = 2 WHERE code = 1;
         UPDATE nullable SET v = 2 WHERE v = 0;
         UPDATE partial SET v = 2 WHERE v = 0",
    );
    assert_eq!(written(&rig.settle(), "app.coded"), [0, 1, 0]);
}

fn a_table_with_no_key_is_mirrored_with_its_repeats(destination: Engine) {
    let rig = Rig::to(destination, Scan, "CREATE TABLE t (a int, b text)");
    rig.sql("INSERT INTO t VALUES (1, NULL), (1, NULL), (1, NULL), (2, 'x')");
    rig.settle();
    rig.sql("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t); INSERT INTO t VALUES (2, 'x')");
    rig.project.run();
    assert_eq!(rig.rows("SELECT a, b FROM app.t"), ["1|NULL", "1|NULL", "2|x", "2|x"]);
}

#[test]
fn a_mirror_runs_after_the_models_whose_tables_it_copies() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    project.alluvia("query CHECKPOINT").ok();
    project.write(
        "models/a_copy.yaml",
        "mirror: {connector: duckdb, tables: [marts.*]}\noutput: {connector: postgres}",
    );
    for total in ["1", "50"] {
        project.write(
            "models/total.sql",
            &format!("{{{{ config(materialized='table', schema='marts') }}}} SELECT {total} AS n"),
        );
        project.run();
        assert_eq!(project.postgres().psql("SELECT n FROM a_copy.total"), total);
    }
}
