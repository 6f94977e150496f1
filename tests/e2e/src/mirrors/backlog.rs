//! Much log at once: it is applied in bounded rounds and memory, and no table pins it.
//!
//! `ALLUVIA_LOG_ROWS=5000000` gives the large transaction its full size, at which memory is checked.

use std::os::unix::process::ExitStatusExt;

use alluvia_test_servers::Postgres;

use super::reports::{failed, models, warns_of};
use super::rig::SyncKind::Log;
use super::rig::{LOGICAL, Rig};
use super::{SHOP, TRADE};
use crate::harness::{Engine, Process, setting, wait_until};

on_each_destination!(one_large_transaction_takes_bounded_memory);

const FULL_SIZE: u64 = 5_000_000;
const SMALL_LIMIT: [&str; 2] = ["tables: [public.*]", "max_log_size: 1MB"];
/// Writes about 3 MB of log.
const MANY_USERS: &str =
    "INSERT INTO users SELECT n, repeat('x', 900) FROM generate_series(100, 3100) n;";

/// The most memory that the process had held when it was last seen, in MB. It needs Linux.
fn peak_memory(run: &Process) -> u64 {
    let now = || -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.split_whitespace().next()?.parse().ok()
    };
    let mut kilobytes = now().expect("/proc tells a process's memory");
    while let Some(peak) = now() {
        kilobytes = peak;
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    kilobytes / 1024
}

fn one_large_transaction_takes_bounded_memory(destination: Engine) {
    let (rows, server) = (setting("ALLUVIA_LOG_ROWS", 100_000), Postgres::start(LOGICAL));
    let rig = Rig::on(&server, destination, Log, "CREATE TABLE t (id int PRIMARY KEY, body text)");
    rig.project.edit("alluvia.yaml", "driver: duckdb,", "driver: duckdb, memory_limit_gb: 0.5,");
    rig.settle();
    rig.sql(&format!(
        "BEGIN;
         INSERT INTO t SELECT n, repeat(md5(n::text), 4) FROM generate_series(1, {rows}) n;
         UPDATE t SET body = 'changed' WHERE id = 1;
         DELETE FROM t WHERE id = 2;
         COMMIT"
    ));
    let run = rig.start_run("");
    let peak = (rows >= FULL_SIZE).then(|| peak_memory(&run));
    run.finish().ok();
    let sums =
        "SELECT count(*) AS n, sum(id)::bigint AS ids, sum(length(body))::bigint AS size FROM";
    assert_eq!(rig.rows(&format!("{sums} app.t")), [rig.sql(&format!("{sums} t"))]);
    if let Some(peak) = peak {
        // The values alone take 640 MB. DuckDB runs in the process, with 500 MB of its own.
        let bound = if destination == Engine::DuckDb { 1000 } else { 500 };
        println!("{rows} rows took {peak} MB");
        assert!(peak < bound, "{peak} MB");
    }
}

#[test]
fn a_table_that_was_empty_is_not_scanned_once_for_each_new_row() {
    let rig = Rig::to(Engine::Postgres, Log, "CREATE TABLE t (id int PRIMARY KEY)");
    rig.settle();
    rig.project.postgres().client().batch_execute("ANALYZE app.t").unwrap();
    rig.sql("INSERT INTO t SELECT generate_series(1, 2000)");
    assert_eq!(rig.settle().model("app.t")["rows"]["inserted"], 2000);
    let scans = "SELECT seq_scan FROM pg_stat_user_tables WHERE relid = 'app.t'::regclass AND n_tup_ins >= 2000";
    wait_until("the server has counted the run", || !rig.rows(scans).is_empty());
    let scans: u64 = rig.rows(scans)[0].parse().unwrap();
    assert!(scans < 100, "{scans} scans");
}

#[test]
fn a_long_backlog_is_applied_in_rounds_that_each_release_log() {
    let table = |name| format!("CREATE TABLE {name} (id int PRIMARY KEY, body text);");
    let rig = Rig::loaded(Log, &(table("a") + &table("b")));
    let position = rig.position();
    let transaction = |n| {
        let row = format!("VALUES ({n}, repeat('x', 1000))");
        format!("BEGIN; INSERT INTO a {row}; INSERT INTO b {row}; COMMIT;")
    };
    rig.sql(&(0..40).map(transaction).collect::<String>());
    let rounds = "ALLUVIA_LOG_ROUND_BYTES=10000";
    let third = "FAILPOINTS='before_log_release=2*off->return(abort)'";
    let killed = rig.start_run(&format!("{rounds} {third}")).finish();
    assert!(killed.status.signal().is_some(), "there was no third round\n{killed}");

    let ids = rig.rows("SELECT id FROM app.a");
    assert!((1..40).contains(&ids.len()), "{ids:?}");
    assert_eq!(rig.rows("SELECT id FROM app.b"), ids);
    assert!(rig.slot_is_past(&position));
    rig.start_run(rounds).finish().ok();
    rig.assert_equal(&["a", "b"]);
}

#[test]
fn a_table_that_is_not_selected_catches_up_later() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql(TRADE);
    assert_eq!(models(&rig.alluvia("run app.orders --json").ok()), ["app.orders"]);
    rig.assert_equal(&["orders"]);
    assert_eq!(rig.rows("SELECT name FROM app.users"), ["Ann", "Bob"]);
    let run = rig.settle();
    let read = ["app.orders", "app.users"].map(|model| run.model(model)["rows"]["read"].clone());
    assert_eq!(read, [0, 1]);
}

#[test]
fn a_table_that_is_never_selected_is_let_go_and_comes_back() {
    let rig = Rig::new(Log, SHOP);
    rig.mirror(&SMALL_LIMIT);
    rig.settle();
    rig.sql(&format!("DELETE FROM users WHERE id = 1; {MANY_USERS}"));
    let position = rig.position();
    rig.sql(TRADE);
    rig.alluvia("run app.orders").ok();
    assert!(rig.slot_is_past(&position));
    rig.settle();
    rig.sql("DELETE FROM users WHERE id = 2");
    rig.settle();
}

#[test]
fn a_table_that_keeps_failing_is_let_go_and_comes_back() {
    let prices = "CREATE TABLE prices (id int PRIMARY KEY, price numeric(6, 2))";
    let rig = Rig::new(Log, &format!("{SHOP}{prices}"));
    rig.mirror(&SMALL_LIMIT);
    rig.settle();
    rig.sql("INSERT INTO prices VALUES (1, 1), (2, 'NaN')");
    assert_eq!(failed(&rig.alluvia("run --json").exits(1)), ["app.prices"]);
    let position = rig.position();
    rig.sql(MANY_USERS);
    assert_eq!(failed(&rig.alluvia("run --json").exits(1)), ["app.prices"]);
    assert!(rig.slot_is_past(&position));
    rig.sql("DELETE FROM prices WHERE id = 2");
    rig.settle();
}

#[test]
fn status_shows_the_log_that_a_slot_holds_and_warns_past_the_limit() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql(MANY_USERS);
    let status = rig.alluvia("status --json").ok();
    let log = &status.model("app.users")["mirror"]["log"];
    assert_eq!(log["slot"], rig.idle_slot());
    assert!(log["held_bytes"].as_u64() > Some(2 << 20), "{log}");
    assert!(!warns_of(&status, "slot"), "{status}");

    rig.mirror(&SMALL_LIMIT);
    let status = rig.alluvia("status --json").ok();
    assert!(warns_of(&status, "slot"), "{status}");
}
