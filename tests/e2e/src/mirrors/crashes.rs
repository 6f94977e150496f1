//! A run is killed at each of its steps, and the next run leaves what one clean run would.

use std::os::unix::process::ExitStatusExt;

use super::SHOP;
use super::rig::{Rig, SyncKind};
use crate::harness::Engine;

pub(super) const STEPS: [&str; 6] =
    ["after_lock", "after_stage", "before_write", "after_write", "before_commit", "after_commit"];
pub(super) const LOG_STEPS: [&str; 3] =
    ["after_log_read", "before_log_position", "before_log_release"];

on_each_destination!(a_kill_at_any_step_of_a_log_run_ends_as_one_clean_run);
on_each_sync!(a_first_load_that_is_killed_misses_no_later_write);

/// A change that is applied twice shows in a table with no key.
const VISITS: &str = "
    CREATE TABLE visits (page int); ALTER TABLE visits REPLICA IDENTITY FULL;
    INSERT INTO visits VALUES (0), (0);";

#[track_caller]
fn kill_at(rig: &Rig, step: &str) {
    let output = rig.start_run(&format!("FAILPOINTS='{step}=return(abort)'")).finish();
    assert!(output.status.signal().is_some(), "{step} was not reached\n{output}");
}

/// Changes every table in one transaction, and gives a position just before its commit.
fn write(rig: &Rig, round: usize) -> String {
    rig.sql(&format!(
        "BEGIN;
         UPDATE orders SET id = id + 100 WHERE id = (SELECT min(id) FROM orders);
         INSERT INTO users VALUES ({round} + 10, 'new');
         DELETE FROM users WHERE id = (SELECT min(id) FROM users);
         INSERT INTO visits VALUES ({round}), ({round});
         DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits);
         SELECT pg_current_wal_insert_lsn();
         COMMIT"
    ))
}

fn a_kill_at_any_step_of_a_log_run_ends_as_one_clean_run(destination: Engine) {
    let rig = Rig::to(destination, SyncKind::Log, &format!("{SHOP}{VISITS}"));
    rig.settle();
    for (round, step) in STEPS.into_iter().chain(LOG_STEPS).enumerate() {
        let position = write(&rig, round);
        kill_at(&rig, step);
        assert!(!rig.slot_is_past(&position), "the slot was told before {step}");
        rig.project.run();
        assert_eq!(rig.differences(&[]), "", "{step}");
        assert!(rig.slot_is_past(&position), "the slot was not told after {step}");
    }
    let tables = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'app'";
    assert_eq!(rig.rows(tables), ["orders", "users", "visits"]);
}

fn a_first_load_that_is_killed_misses_no_later_write(sync: SyncKind) {
    let rig = Rig::new(sync, &format!("{SHOP}{VISITS}"));
    for (round, step) in ["after_lock", "before_commit", "after_commit"].into_iter().enumerate() {
        kill_at(&rig, step);
        write(&rig, round);
    }
    rig.settle();
    assert_eq!(rig.slots().len(), usize::from(sync == SyncKind::Log));
}
