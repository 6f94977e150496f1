//! Changes of rows that the log tells only in part, or in an order that matters.

use alluvia_test_servers::Postgres;

use super::reports::{failed, method, written};
use super::rig::SyncKind::Log;
use super::rig::{LOGICAL, Rig};
use super::{LARGE, SHOP, TRADE};
use crate::harness::Engine;

on_each_destination!(
    only_the_last_change_of_each_key_is_applied,
    a_large_value_that_an_update_leaves_untouched_is_kept,
    a_key_that_moves_twice_frees_its_first_value,
    one_of_two_equal_rows_stays_when_the_other_is_deleted,
    a_delete_that_carries_only_the_key_passes_not_null_columns,
);

#[test]
fn a_run_reads_only_what_changed() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql("INSERT INTO orders VALUES (4, 40); UPDATE orders SET amount = 11 WHERE id = 1");
    let run = rig.settle();
    assert_eq!(written(&run, "app.orders"), [1, 1, 0]);
    assert_eq!(run.model("app.orders")["rows"]["read"], 2);
    assert_eq!(run.model("app.users")["rows"]["read"], 0);
    assert_eq!(rig.settle().model("app.orders")["rows"]["read"], 0);
}

/// A table whose changes cannot be applied is compared whole, which gives the same rows but reads more.
fn only_the_last_change_of_each_key_is_applied(destination: Engine) {
    let table = |name: &str| {
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, v int, body text);
         INSERT INTO {name} SELECT id, 0, id || {LARGE} FROM generate_series(1, 20) id;"
        )
    };
    let rig = Rig::to(destination, Log, &["kept", "marked"].map(table).concat());
    rig.mirror(&["options: {public.marked: {hard_deletes: mark}}"]);
    rig.settle();
    let changes = |name: &str| {
        format!(
            "INSERT INTO {name} VALUES (21, 0, 'a'), (22, 0, 'b');
         UPDATE {name} SET v = 1 WHERE id IN (1, 2, 21);
         DELETE FROM {name} WHERE id IN (2, 3, 22);
         INSERT INTO {name} VALUES (3, 3, 'c');"
        )
    };
    rig.sql(&["kept", "marked"].map(changes).concat());
    let run = rig.project.run();
    rig.assert_equal(&["kept"]);
    for model in ["app.kept", "app.marked"] {
        assert_eq!(written(&run, model), [1, 2, 1]);
        assert_eq!(run.model(model)["rows"]["read"], 3);
    }
    assert_eq!(rig.columns("marked"), ["_deleted_at", "body", "id", "v"]);
    assert_eq!(rig.rows("SELECT id FROM app.marked WHERE _deleted_at IS NOT NULL"), ["2"]);
}

fn a_large_value_that_an_update_leaves_untouched_is_kept(destination: Engine) {
    let rig = Rig::to(destination, Log, "CREATE TABLE docs (id int PRIMARY KEY, v int, body text)");
    rig.sql(&format!("INSERT INTO docs SELECT id, 0, id || {LARGE} FROM generate_series(1, 3) id"));
    rig.settle();
    // Row 2 also changes its key, row 3 really loses its value, and row 4 comes in the same batch.
    rig.sql(&format!(
        "UPDATE docs SET id = 20 WHERE id = 2;
         UPDATE docs SET body = NULL WHERE id = 3;
         INSERT INTO docs VALUES (4, 0, 4 || {LARGE});
         UPDATE docs SET v = 1"
    ));
    rig.settle();
    assert_eq!(rig.rows("SELECT id FROM app.docs WHERE length(body) > 9000"), ["1", "20", "4"]);
}

#[test]
fn a_table_recovers_once_a_value_that_cannot_be_held_is_corrected() {
    let prices = "CREATE TABLE prices (id int PRIMARY KEY, price numeric(6, 2));";
    let rig = Rig::loaded(Log, &format!("{SHOP}{prices} INSERT INTO prices VALUES (1, 1)"));
    rig.sql(&format!("INSERT INTO prices VALUES (2, 'NaN'); {TRADE}"));
    assert_eq!(failed(&rig.alluvia("run --json").exits(1)), ["app.prices"]);
    rig.assert_equal(&["orders", "users"]);

    let position = rig.position();
    rig.sql("UPDATE prices SET price = 2 WHERE id = 2");
    rig.settle();
    assert!(rig.slot_is_past(&position));

    // No run sees this one before it is corrected, but the log still has it.
    rig.sql("UPDATE prices SET price = 'NaN'; UPDATE prices SET price = 3");
    rig.settle();
}

fn a_key_that_moves_twice_frees_its_first_value(destination: Engine) {
    let rig = Rig::to(destination, Log, "CREATE TABLE t (id int PRIMARY KEY, v text)");
    rig.sql("INSERT INTO t VALUES (1, 'old')");
    rig.settle();
    rig.sql("UPDATE t SET id = 2; UPDATE t SET id = 3; INSERT INTO t VALUES (1, 'new')");
    rig.project.run();
    assert_eq!(rig.rows("SELECT id, v FROM app.t"), ["1|new", "3|old"]);
}

#[test]
fn only_the_insert_after_a_truncate_stays() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql(
        "INSERT INTO orders VALUES (4, 40); TRUNCATE orders; INSERT INTO orders VALUES (5, 50)",
    );
    rig.settle();
    assert_eq!(rig.rows("SELECT id FROM app.orders"), ["5"]);
}

#[test]
fn a_transaction_that_commits_after_a_runs_stop_lands_in_the_next_run() {
    let server = Postgres::start(LOGICAL);
    let rig = Rig::on(&server, Engine::DuckDb, Log, SHOP);
    rig.settle();
    let mut late = rig.source.client();
    late.batch_execute("BEGIN; INSERT INTO orders VALUES (4, 40)").unwrap();
    rig.sql("INSERT INTO orders VALUES (5, 50)");
    assert_eq!(written(&rig.settle(), "app.orders"), [1, 0, 0]);
    late.batch_execute("DELETE FROM orders WHERE id = 1; COMMIT").unwrap();
    assert_eq!(written(&rig.settle(), "app.orders"), [1, 0, 1]);
}

fn one_of_two_equal_rows_stays_when_the_other_is_deleted(destination: Engine) {
    let rig = Rig::to(destination, Log, "CREATE TABLE t (a int, b text)");
    rig.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, NULL), (1, NULL)");
    rig.settle();
    rig.sql("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)");
    rig.project.run();
    assert_eq!(rig.rows("SELECT a, b FROM app.t"), ["1|NULL"]);
}

/// The log names a deleted row by the index alone, even where the table has a primary key.
#[test]
fn a_table_whose_identity_is_an_index_is_keyed_by_that_index() {
    let rig = Rig::loaded(
        Log,
        "CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, v int);
         CREATE UNIQUE INDEX by_code ON t (code);
         ALTER TABLE t REPLICA IDENTITY USING INDEX by_code;
         INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)",
    );
    assert_eq!(method(&rig.alluvia("plan --json").ok(), "app.t"), "log");
    rig.sql("DELETE FROM t WHERE code = 'a'; UPDATE t SET id = 20 WHERE code = 'b'");
    assert_eq!(written(&rig.settle(), "app.t"), [0, 1, 1]);
    rig.sql("UPDATE t SET code = 'z' WHERE code = 'c'");
    rig.settle();
}

#[test]
fn a_generated_column_equals_the_sources() {
    let rig = Rig::loaded(
        Log,
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * v) STORED, v int);
         INSERT INTO t (id, v) VALUES (1, 1)",
    );
    rig.sql("UPDATE t SET v = 5; INSERT INTO t (id, v) VALUES (2, 7)");
    rig.project.run();
    assert_eq!(rig.rows("SELECT id, twice, v FROM app.t"), ["1|10|5", "2|14|7"]);
}

/// One partition has its columns in another order than its parent.
#[test]
fn a_row_that_moves_between_partitions_stays_one_row_of_one_table() {
    let rig = Rig::loaded(
        Log,
        "CREATE TABLE t (id int, region text, v int, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
         CREATE TABLE t_east PARTITION OF t FOR VALUES IN ('east');
         CREATE TABLE t_west (v int, region text NOT NULL, id int NOT NULL);
         ALTER TABLE t ATTACH PARTITION t_west FOR VALUES IN ('west');
         INSERT INTO t VALUES (1, 'east', 10), (2, 'west', 20)",
    );
    rig.sql("UPDATE t SET region = 'west' WHERE id = 1; INSERT INTO t_east VALUES (3, 'east', 30)");
    assert_eq!(rig.settle().each("models", "model"), ["app.t"]);
    // Postgres publishes nothing under the parent's name for this.
    rig.sql("TRUNCATE t_west");
    rig.settle();
    assert_eq!(rig.rows("SELECT id FROM app.t"), ["3"]);
}

fn a_delete_that_carries_only_the_key_passes_not_null_columns(destination: Engine) {
    let rig = Rig::to(destination, Log, "CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL)");
    rig.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    rig.settle();
    // The project's own input is the destination.
    rig.project.source("ALTER TABLE app.t ALTER name SET NOT NULL");
    rig.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(written(&rig.settle(), "app.t"), [0, 0, 1]);
}
