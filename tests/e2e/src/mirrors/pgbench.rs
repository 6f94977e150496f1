//! Each of pgbench's transactions adds one amount to four tables, so their sums agree at every commit.

use super::rig::{Rig, SyncKind};
use crate::harness::{Engine, Output, Process, wait_until};

on_each_destination!(all_tables_stop_at_the_same_commit_while_writers_write);

const SUMS: &str = "SELECT
    (SELECT sum(abalance) FROM app.pgbench_accounts)::bigint AS accounts,
    (SELECT sum(bbalance) FROM app.pgbench_branches)::bigint AS branches,
    (SELECT sum(tbalance) FROM app.pgbench_tellers)::bigint AS tellers,
    (SELECT sum(delta) FROM app.pgbench_history)::bigint AS history,
    (SELECT count(*) FROM app.pgbench_history) AS transactions";

/// The history has no key, so its scan must stop where the log of the other three does.
fn all_tables_stop_at_the_same_commit_while_writers_write(destination: Engine) {
    let rig = Rig::to(destination, SyncKind::Log, "");
    Output::of(&mut rig.source.pgbench("--initialize --quiet --no-vacuum")).ok();
    let _writers =
        Process::start(&mut rig.source.pgbench("--no-vacuum --client=2 --rate=100 --time=3600"));
    let committed = || rig.sql("SELECT count(*) FROM pgbench_history").parse::<i64>().unwrap();
    let mut mirrored = 0;
    for run in 0..4 {
        wait_until("pgbench has written more", || committed() > mirrored + 20);
        let before = committed();
        rig.project.run();
        let row = rig.rows(SUMS).concat();
        let sums: Vec<i64> = row.split('|').map(|sum| sum.parse().expect(&row)).collect();
        assert_eq!(sums[..4], [sums[0]; 4], "run {run}");
        mirrored = sums[4];
        assert!(mirrored >= before, "run {run} has {mirrored} of {before} earlier transactions");
    }
}
