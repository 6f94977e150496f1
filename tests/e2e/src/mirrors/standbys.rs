//! Standbys: one that is read, and one that takes over.

use alluvia_test_servers::Postgres;

use super::reports::written;
use super::rig::{LOGICAL, Rig, SyncKind};
use super::{SHOP, TRADE};
use crate::harness::{Engine, wait_until};

on_each_sync!(commits_that_a_failover_takes_back_leave_the_tables);

fn commits_that_a_failover_takes_back_leave_the_tables(sync: SyncKind) {
    let primary = Postgres::start(LOGICAL);
    let rig = Rig::on(&primary, Engine::DuckDb, sync, SHOP);
    rig.settle();
    let mut standby = primary.standby();
    standby.stop();
    rig.sql(TRADE);
    rig.settle();

    standby.take_over_from(&primary);
    // The new primary goes past the old one's transaction numbers, and no count of rows has changed.
    rig.sql("UPDATE orders SET amount = 33 WHERE id = 3");
    rig.sql(&"SELECT txid_current();".repeat(100));
    rig.settle();
    assert_eq!(rig.rows("SELECT id, amount FROM app.orders"), ["1|10", "2|20", "3|33"]);
    rig.sql("DELETE FROM users WHERE id = 1");
    rig.settle();
}

#[test]
fn a_scan_reads_a_standby_and_misses_no_late_commit_there() {
    let primary = Postgres::start("");
    let rig = Rig::on(&primary, Engine::DuckDb, SyncKind::Scan, SHOP);
    let standby = primary.standby();
    let copy = standby.copy_of(&rig.source);
    rig.project.edit("alluvia.yaml", &rig.source.dsn(), &copy.dsn());
    let settle = || {
        let position = rig.sql("SELECT pg_current_wal_flush_lsn()");
        let replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
        wait_until("the standby has caught up", || copy.psql(&replayed) == "t");
        rig.settle()
    };
    settle();
    let mut late = rig.source.client();
    late.batch_execute("BEGIN; UPDATE orders SET amount = 33 WHERE id = 3").unwrap();
    rig.sql(TRADE);
    assert_eq!(written(&settle(), "app.orders"), [1, 1, 1]);
    late.batch_execute("COMMIT").unwrap();
    assert_eq!(written(&settle(), "app.orders"), [0, 1, 0]);
}
