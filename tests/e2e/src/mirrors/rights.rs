//! A source that is not set up for the log says what is missing, and its SQL mends it.

use alluvia_test_servers::Postgres;

use super::reports::mirror_error;
use super::rig::Rig;
use super::rig::SyncKind::Log;
use super::{SHOP, TRADE};
use crate::harness::Engine;

/// Runs the statements in the hint of a failed run as a superuser, and gives the hint.
#[track_caller]
fn follow_hint(rig: &Rig, error: &serde_json::Value) -> String {
    let hint = error["hint"].as_str().unwrap_or_else(|| panic!("no hint in {error}"));
    let is_sql = |text: &&str| ["ALTER ", "GRANT ", "CREATE "].iter().any(|v| text.starts_with(v));
    let statements: Vec<_> = hint.split(['`', '\n']).map(str::trim).filter(is_sql).collect();
    assert!(!statements.is_empty(), "no SQL in {hint}");
    rig.sql(&statements.join(";\n"));
    hint.to_owned()
}

#[track_caller]
fn assert_debug_prints(rig: &Rig, word: &str) {
    let debug = rig.alluvia("debug").exits(1);
    assert!(debug.to_string().contains(word), "{debug}");
}

#[test]
fn the_sql_in_the_hint_gives_a_server_its_logical_log() {
    let server = Postgres::start("");
    let rig = Rig::on(&server, Engine::DuckDb, Log, SHOP);
    assert_debug_prints(&rig, "ALTER SYSTEM");
    let error = mirror_error(rig.alluvia("run --json"));
    assert_eq!(rig.publications(), [""; 0]);
    assert!(follow_hint(&rig, &error).contains("wal_level"));
    server.restart();
    rig.alluvia("debug").ok();
    rig.settle();
}

#[test]
fn the_sql_in_the_hints_gives_the_tables_owner_its_rights() {
    let rig = Rig::new(Log, SHOP);
    let role = rig.log_in_as_new_role();
    rig.sql(&format!("ALTER TABLE orders OWNER TO {role}; ALTER TABLE users OWNER TO {role}"));
    assert_debug_prints(&rig, "REPLICATION");
    follow_hint(&rig, &mirror_error(rig.alluvia("run --json")));
    // The role lacks two rights, which may be told one at a time.
    let second = rig.alluvia("run --json");
    if !second.status.success() {
        follow_hint(&rig, &mirror_error(second));
    }
    rig.alluvia("debug").ok();
    rig.settle();
    rig.sql(TRADE);
    assert_eq!(rig.settle().model("app.users")["rows"]["read"], 1);
    assert_eq!(rig.sql(&format!("SELECT rolsuper FROM pg_roles WHERE rolname = '{role}'")), "f");
}
