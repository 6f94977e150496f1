//! A mirror's slot: who owns it, how it advances, and what follows when it cannot be trusted.

use alluvia_test_servers::Postgres;

use super::comparison::differences;
use super::reports::warns_of;
use super::rig::SyncKind::Log;
use super::rig::{LOGICAL, MIRROR, Rig};
use super::{SHOP, TRADE};
use crate::harness::{Engine, Output, wait_until};

/// The run warns and ends equal, and the one after it is back on the log.
#[track_caller]
fn assert_noticed(rig: &Rig) {
    let run = rig.settle();
    assert!(warns_of(&run, "slot"), "{run}");
    rig.sql("INSERT INTO orders VALUES (9, 90)");
    assert_eq!(rig.settle().model("app.orders")["rows"]["read"], 1);
    assert_eq!(rig.slots().len(), 1);
}

#[test]
fn the_first_run_makes_one_slot_and_one_publication_and_says_so() {
    let rig = Rig::new(Log, SHOP);
    rig.alluvia("plan").ok();
    assert_eq!([rig.slots().len(), rig.publications().len()], [0, 0]);
    let run = rig.alluvia("run").ok();
    assert!(run.to_string().contains("slot"), "{run}");
    rig.settle();
    for names in [rig.slots(), rig.publications()] {
        assert!(matches!(&names[..], [name] if name.starts_with("alluvia_")), "{names:?}");
    }
}

#[test]
fn the_slot_advances_while_only_other_tables_and_databases_write() {
    let server = Postgres::start(LOGICAL);
    let rig = Rig::on(&server, Engine::DuckDb, Log, &format!("{SHOP} CREATE SCHEMA other"));
    rig.settle();
    let write =
        "CREATE TABLE IF NOT EXISTS other.noise (n int); INSERT INTO other.noise VALUES (1)";
    let elsewhere = server.database();
    elsewhere.psql("CREATE SCHEMA other");
    for database in [&rig.source, &elsewhere] {
        database.psql(write);
        let position = rig.position();
        database.psql(write);
        assert_eq!(rig.project.run().model("app.orders")["rows"]["read"], 0);
        assert!(rig.slot_is_past(&position), "{}", database.name);
    }
    // Had the ledger been left behind, the slot would now look as if someone else had read it.
    assert!(!warns_of(&rig.settle(), "slot"));
}

#[test]
fn a_slot_that_is_missing_is_noticed() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql(&format!("{TRADE} SELECT pg_drop_replication_slot('{}')", rig.idle_slot()));
    assert_noticed(&rig);
}

#[test]
fn a_slot_that_is_dropped_and_made_again_is_noticed() {
    let rig = Rig::loaded(Log, SHOP);
    let slot = rig.idle_slot();
    rig.sql(&format!(
        "SELECT pg_drop_replication_slot('{slot}');
         {TRADE}
         SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput');
         INSERT INTO orders VALUES (5, 50)"
    ));
    assert_noticed(&rig);
}

#[test]
fn a_slot_that_someone_else_has_read_is_noticed() {
    let rig = Rig::loaded(Log, SHOP);
    let slot = rig.idle_slot();
    rig.sql(&format!("{TRADE} SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())"));
    assert_noticed(&rig);
}

#[test]
fn a_destination_that_is_restored_from_a_backup_is_noticed() {
    let rig = Rig::loaded(Log, SHOP);
    rig.project.shell("mkdir backup; cp warehouse.duckdb* backup").ok();
    rig.sql(TRADE);
    rig.settle();
    rig.project.shell("rm warehouse.duckdb*; cp backup/* .").ok();
    assert_noticed(&rig);
}

#[test]
fn a_slot_whose_log_the_server_has_removed_is_noticed() {
    let server = Postgres::start(&format!("{LOGICAL}max_slot_wal_keep_size = 16MB"));
    let rig = Rig::on(&server, Engine::DuckDb, Log, SHOP);
    rig.settle();
    rig.sql(TRADE);
    wait_until("the slot is lost", || {
        rig.sql("UPDATE orders SET amount = amount + 1; SELECT pg_switch_wal(); CHECKPOINT");
        rig.sql("SELECT wal_status FROM pg_replication_slots") == "lost"
    });
    assert_noticed(&rig);
}

#[test]
fn dev_never_consumes_the_changes_of_prod() {
    let rig = Rig::new(Log, SHOP);
    rig.project.append("alluvia.yaml", "prod:\n  connectors: {duckdb: {path: prod.duckdb}}\n");
    rig.alluvia("run --target prod").ok();
    let of_prod = rig.slots();
    rig.settle();
    assert_eq!([rig.slots().len(), rig.publications().len()], [2, 2]);

    rig.sql(TRADE);
    rig.settle();
    let run = rig.alluvia("run --target prod --json").ok();
    assert!(!warns_of(&run, "slot"), "{run}");
    let read = |sql: &str| {
        let rows = Output::of(rig.project.command("query --target prod --format csv").arg(sql));
        rows.ok().stdout.lines().skip(1).map(str::to_owned).collect()
    };
    assert_eq!(differences(&rig.source, &[], "app", read), "");

    rig.alluvia("drop app").ok();
    assert_eq!(rig.slots(), of_prod);
}

#[test]
fn drop_removes_the_slot_and_the_publication_and_leaves_the_tables() {
    let rig = Rig::loaded(Log, SHOP);
    rig.alluvia("drop app").ok();
    assert_eq!([rig.slots().len(), rig.publications().len()], [0, 0]);
    rig.assert_equal(&["orders", "users"]);

    rig.sql(TRADE);
    rig.settle();
    assert_eq!(rig.slots().len(), 1);
}

#[test]
fn the_slot_advances_when_every_table_has_been_dropped() {
    let rig = Rig::loaded(Log, SHOP);
    let before = rig.position();
    rig.sql("DROP TABLE orders, users");
    rig.alluvia("run").ok().says("no longer has");
    assert!(rig.slot_is_past(&before));
}

#[test]
fn a_slot_that_no_mirror_reads_any_more_is_named_and_can_be_dropped() {
    let rig = Rig::loaded(Log, SHOP);
    let slot = rig.idle_slot();
    rig.project.append(MIRROR, "  schema: elsewhere\n");
    rig.alluvia("run").ok().says(&format!("no mirror reads the slot {slot}"));
    assert_eq!(rig.slots().len(), 2);

    std::fs::remove_file(rig.project.path(MIRROR)).unwrap();
    rig.project.write("models/one.sql", "SELECT 1 AS n");
    rig.alluvia("status").ok().says(&slot).says("`alluvia drop app`");
    rig.alluvia("drop app").ok();
    assert_eq!((rig.slots(), rig.publications()), (Vec::new(), Vec::new()));
    rig.alluvia("status").ok().hides("slot");
}

#[test]
fn a_target_that_may_not_write_to_the_source_neither_makes_nor_moves_nor_drops_a_slot() {
    const REFUSAL: &str = "may not write to the connector \"app\"";
    let rig = Rig::new(Log, SHOP);
    rig.project.edit("alluvia.yaml", "app: {", "app: {targets: [prod], ");
    rig.alluvia("run").exits(1).says(REFUSAL);
    assert_eq!([rig.slots().len(), rig.publications().len()], [0, 0]);
    rig.alluvia("run --target prod").ok();
    rig.sql("INSERT INTO orders VALUES (9, 90)");
    rig.alluvia("run").exits(1).says(REFUSAL);
    rig.alluvia("drop app").exits(1).says(REFUSAL);
    let run = rig.alluvia("run --target prod --json").ok();
    assert_eq!(run.model("app.orders")["rows"]["read"], 1);
}
