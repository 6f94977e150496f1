//! Runs of every kind of model are killed at their steps and at random moments.
//!
//! `ALLUVIA_KILLS=250` sets the kills of each route, and `ALLUVIA_SEED` the seed. With
//! `--nocapture`, each route says how many it made.

use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use alluvia_test_servers::{Databricks, Snowflake};
use fastrand::Rng;

use super::crashes::{STEPS, abort_at};
use super::workload::{MODELS, Workload};
use crate::harness::{Process, Project, setting};

on_every_route!(no_row_is_lost_or_repeated);

#[test]
fn no_row_is_lost_or_repeated_where_transactions_hold_only_rows() {
    let project = Project::writing_to("snowflake", Snowflake::shared().keys());
    kill_runs(&project, 6, &["after_intent", "after_replace"]);
}

#[test]
fn no_row_is_lost_or_repeated_without_transactions() {
    let project = Project::writing_to("databricks", Databricks::shared().catalog());
    kill_runs(&project, 6, &["after_intent", "after_replace", "after_apply", "after_journal"]);
}

fn no_row_is_lost_or_repeated(project: &Project) {
    kill_runs(project, 16, &[]);
}

fn kill_runs(project: &Project, kills: u64, more_steps: &[&str]) {
    let (kills, seed) = (setting("ALLUVIA_KILLS", kills), setting("ALLUVIA_SEED", 1));
    let (mut rng, mut workload) = (Rng::with_seed(seed), Workload::new(project));
    let steps = STEPS.iter().chain(more_steps).chain(&["before_swap"]);
    let mut unmet: Vec<_> = steps
        .flat_map(|step| MODELS.map(|(model, _)| [(*step, model, ""), (*step, model, "-f")]))
        .flatten()
        .collect();
    rng.shuffle(&mut unmet);
    let (mut at_steps, mut at_random, mut run_takes) = (0, 0, std::time::Duration::from_secs(1));
    while at_steps + at_random < kills {
        let mut blows = Vec::new();
        for (step, model, flag) in unmet.split_off(unmet.len().saturating_sub(3)) {
            let script = format!(
                "ulimit -c 0; FAILPOINTS='{}' exec alluvia run {model} {flag}",
                abort_at(step)
            );
            let status = project.shell(&script).status;
            assert!(status.success() || status.signal().is_some(), "{script}");
            at_steps += u64::from(!status.success());
            blows.push(format!("{model} {flag} at {step}"));
        }
        for _ in 0..3 {
            let arguments = if rng.u8(..3) == 0 { "run -f" } else { "run" };
            let (run, delay) =
                (Process::start(&mut project.command(arguments)), run_takes.mul_f64(rng.f64()));
            std::thread::sleep(delay);
            run.signal("KILL");
            let output = run.finish();
            assert!(output.status.success() || output.status.signal().is_some(), "{output}");
            at_random += u64::from(!output.status.success());
            blows.push(format!("{arguments} after {delay:?}"));
        }
        let began = Instant::now();
        workload.settles(&format!("seed {seed}: {blows:?}"));
        run_takes = began.elapsed().mul_f64(0.6);
        workload.change();
    }
    println!(
        "{at_steps} kills at steps and {at_random} at random; {} steps are unmet",
        unmet.len()
    );
}
