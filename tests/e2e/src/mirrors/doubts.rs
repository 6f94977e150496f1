//! Things that change a table with no trace in its rows' versions or in the log, and that a run must notice.

use alluvia_test_servers::Postgres;

use super::rig::{LOGICAL, MIRROR, Rig, SyncKind};
use super::{SHOP, TRADE};
use crate::harness::{Engine, wait_until};

on_each_sync!(
    another_hard_deletes_looks_at_the_rows_that_were_kept,
    kept_rows_are_never_lost_to_a_rebuild_unasked
);

fn another_hard_deletes_looks_at_the_rows_that_were_kept(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    rig.mirror(&["options: {orders: {hard_deletes: ignore}}"]);
    rig.settle();
    rig.sql(TRADE);
    rig.project.run();
    assert_eq!(rig.rows("SELECT id FROM app.orders"), ["1", "2", "3", "4"]);
    rig.mirror(&[]);
    rig.settle();
}

fn kept_rows_are_never_lost_to_a_rebuild_unasked(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    rig.mirror(&["options: {orders: {hard_deletes: mark}}"]);
    rig.settle();
    rig.sql(TRADE);
    rig.project.run();
    rig.sql("ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, amount)");
    rig.alluvia("run").exits(1).says("alluvia refresh --model app.orders --full");
    assert_eq!(rig.rows("SELECT id FROM app.orders WHERE _deleted_at IS NOT NULL"), ["2"]);
    rig.alluvia("refresh --model app.orders --full").ok();
    rig.settle();
}

#[test]
fn a_table_that_fails_after_its_commit_is_not_given_the_same_inserts_again() {
    let script = "CREATE TABLE events (n int); ALTER TABLE events REPLICA IDENTITY FULL; INSERT INTO events VALUES (1);";
    let rig = Rig::loaded(SyncKind::Log, &format!("{SHOP} {script}"));
    rig.sql("INSERT INTO events VALUES (2)");
    rig.start_run("FAILPOINTS='after_commit=1*return'").finish().exits(1);
    rig.settle();
}

#[test]
fn a_key_that_was_dropped_for_a_while_is_noticed() {
    let rig =
        Rig::loaded(SyncKind::Log, &format!("{SHOP} ALTER TABLE orders REPLICA IDENTITY FULL"));
    rig.sql(
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey;
        INSERT INTO orders VALUES (1, 99); DELETE FROM orders WHERE amount = 99;
        ALTER TABLE orders ADD PRIMARY KEY (id)",
    );
    rig.settle();
}

/// A mirror with an administrator's slot, and a publication of this definition.
fn administered(script: &str, publication: &str) -> Rig {
    let rig = Rig::new(SyncKind::Log, script);
    let slot = format!("slot_of_{}", rig.source.name);
    rig.sql(&format!("CREATE PUBLICATION theirs {publication}; SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    rig.mirror(&[&format!("slot: {slot}"), "publication: theirs"]);
    rig.settle();
    rig
}

#[test]
fn a_partition_that_came_and_went_leaves_no_rows() {
    let script = "CREATE TABLE days (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (10); INSERT INTO days VALUES (1)";
    let rig = administered(script, "FOR TABLE days WITH (publish_via_partition_root)");
    rig.sql("CREATE TABLE late PARTITION OF days FOR VALUES FROM (10) TO (20); INSERT INTO days VALUES (11); DROP TABLE late");
    rig.settle();
}

#[test]
fn a_table_that_left_a_published_schema_for_a_while_is_noticed() {
    let rig = administered(SHOP, "FOR TABLES IN SCHEMA public");
    rig.sql(
        "CREATE SCHEMA away; ALTER TABLE orders SET SCHEMA away;
        INSERT INTO away.orders VALUES (9, 90); ALTER TABLE away.orders SET SCHEMA public",
    );
    rig.settle();
}

#[test]
fn a_scan_compares_all_rows_after_the_server_has_recovered_from_a_crash() {
    let server = Postgres::start(LOGICAL);
    let rig = Rig::on(&server, Engine::DuckDb, SyncKind::Scan, SHOP);
    rig.settle();
    let mut victim = rig.source.client();
    let process: i32 = victim.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
    let mut bystander = rig.source.client();
    rig.project.shell(&format!("kill -KILL {process}")).ok();
    wait_until("the server notices", || bystander.batch_execute("SELECT 1").is_err());
    wait_until("the server is back", || {
        postgres::Client::connect(&rig.source.dsn(), postgres::NoTls).is_ok()
    });
    assert_eq!(rig.settle().model("app.orders")["rows"]["read"], 3);
}

#[test]
fn a_change_that_the_server_cannot_decode_does_not_stop_the_mirror() {
    let server = Postgres::start(LOGICAL);
    let rig = Rig::on(
        &server,
        Engine::DuckDb,
        SyncKind::Log,
        "CREATE DATABASE legacy ENCODING 'WIN1252' TEMPLATE template0",
    );
    let mut legacy = rig.source.clone();
    legacy.name = "legacy".to_owned();
    rig.project.edit("alluvia.yaml", &rig.source.dsn(), &legacy.dsn());
    legacy.psql(SHOP);
    rig.project.run();
    legacy.psql(
        "UPDATE users SET name = chr(129) WHERE id = 1; UPDATE users SET name = 'Al' WHERE id = 1",
    );
    rig.project.run();
    assert_eq!(rig.rows("SELECT name FROM app.users"), ["Al", "Bob"]);
    rig.project.run();
    assert_eq!(rig.project.run().model("app.users")["rows"]["read"], 0);
}

#[test]
fn a_type_that_the_log_cannot_carry_is_scanned() {
    let script = "CREATE TABLE hosts (address inet PRIMARY KEY); CREATE TABLE grants (id int PRIMARY KEY, rights aclitem[]);";
    let rig = Rig::new(SyncKind::Log, &format!("{SHOP} {script}"));
    rig.project.run();
    assert_eq!(rig.published_tables(), ["orders", "users"]);
    rig.sql("INSERT INTO hosts VALUES ('10.0.0.1'); INSERT INTO grants VALUES (1, '{=r/alluvia}')");
    rig.project.run();
    assert_eq!(
        rig.rows("SELECT address, rights FROM app.hosts, app.grants"),
        ["10.0.0.1|{=r/alluvia}"]
    );
}

#[test]
fn a_unique_key_that_is_no_longer_unique_fails_and_hides_no_delete() {
    let rig = Rig::new(SyncKind::Scan, SHOP);
    rig.mirror(&["options: {users: {unique_key: name}}"]);
    rig.settle();
    rig.sql("DELETE FROM users WHERE name = 'Ann'; INSERT INTO users VALUES (3, 'Bob')");
    rig.alluvia("run").exits(1).says("`unique_key` is repeated");
    rig.project.edit(MIRROR, "{unique_key: name}", "{}");
    rig.settle();
}

#[test]
fn an_excluded_column_is_not_copied_under_a_new_name() {
    let rig = Rig::new(SyncKind::Scan, SHOP);
    rig.mirror(&["options: {'*': {exclude_columns: [amount]}, users: {exclude_columns: [name]}}"]);
    rig.project.run();
    rig.sql("ALTER TABLE users RENAME name TO full_name");
    rig.alluvia("run").exits(1).says("no column \"name\"");
    assert_eq!([rig.columns("orders"), rig.columns("users")], [["id"], ["id"]]);

    rig.mirror(&["options: {'*': {exclude_columns: [amuont]}}"]);
    rig.alluvia("run").exits(1).says("amuont");
    rig.mirror(&[]);
    rig.project.append(MIRROR, "exclude: [users]\n");
    rig.alluvia("run").exits(2).says("`exclude` belongs under `mirror`");
}
