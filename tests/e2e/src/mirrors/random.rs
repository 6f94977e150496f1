//! An application changes rows and columns at random, while runs are killed at their steps and at
//! random moments. Each run that completes leaves the source's committed rows.
//!
//! `ALLUVIA_KILLS=125` sets the kills of each of the four tests, and `ALLUVIA_SEED` the seed. With
//! `--nocapture`, each test says how many it made.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use alluvia_test_servers::Postgres;
use fastrand::Rng;
use postgres::Client;

use super::crashes::{LOG_STEPS, STEPS};
use super::rig::{LOGICAL, Rig, SyncKind};

use super::writers::Writers;
use crate::harness::{Engine, Output, Process, setting, wait_until};

on_each_destination!(
    each_completed_scan_equals_the_source,
    each_completed_log_run_equals_the_source,
);

fn each_completed_scan_equals_the_source(destination: Engine) {
    kill_runs(Rig::to(destination, SyncKind::Scan, ""), SyncKind::Scan);
}

fn each_completed_log_run_equals_the_source(destination: Engine) {
    let server = Postgres::start(LOGICAL);
    kill_runs(Rig::on(&server, destination, SyncKind::Log, ""), SyncKind::Log);
}

fn kill_runs(rig: Rig, sync: SyncKind) {
    let (kills, seed) = (setting("ALLUVIA_KILLS", 6), setting("ALLUVIA_SEED", 1));
    // Each of the four tests takes a path of its own from the one seed.
    let test = 2 * sync as u64 + rig.project.output as u64;
    let mut rng = Rng::with_seed(seed.wrapping_mul(4).wrapping_add(test));
    let (writers, observer) = (Writers::new(&rig.source, rng.fork()), rig.source.client());
    let run_takes = Duration::from_secs(1);
    let mut trial = Trial { rig, sync, seed, rng, writers, observer, run_takes, kills: 0 };
    let mut has_bare_table = false;
    while trial.kills < kills {
        if !has_bare_table && trial.kills >= kills / 2 {
            trial.writers.add_bare_table();
            has_bare_table = true;
        }
        trial.change();
        trial.kill_at_a_step();
        trial.change();
        trial.kill_at_random();
        trial.settle();
        // A run that follows no kill and no change of a table has nothing to repair.
        trial.writers.change_rows(40);
        trial.settle();
    }
    trial.writers.commit_all();
    trial.settle();
}

struct Trial {
    rig: Rig,
    sync: SyncKind,
    seed: u64,
    rng: Rng,
    writers: Writers,
    observer: Client,
    run_takes: Duration,
    kills: u64,
}

impl Trial {
    fn change(&mut self) {
        for _ in 0..self.rng.u8(..3) {
            self.writers.change_rows(10);
            self.writers.change_table();
        }
        self.writers.change_rows(30);
    }

    fn kill_at_a_step(&mut self) {
        let more: &[&str] = if self.sync == SyncKind::Log { &LOG_STEPS } else { &[] };
        let steps = [&STEPS, more].concat();
        let step = self.rng.choice(steps).unwrap();
        let skip = self.rng.choice(["", "", "1*off->", "3*off->"]).unwrap();
        let run = self.start(&format!("FAILPOINTS='{step}={skip}return(abort)'"));
        let (output, _) = self.finish(run);
        self.count(&output);
    }

    fn kill_at_random(&mut self) {
        let (run, delay) = (self.start(""), self.run_takes.mul_f64(self.rng.f64() / 10.0));
        for _ in 0..10 {
            std::thread::sleep(delay);
            self.writers.change_rows(2);
        }
        run.signal("KILL");
        self.writers.note(&format!("killed after {:?}", delay * 10));
        self.count(&run.finish());
    }

    fn count(&mut self, output: &Output) {
        assert!(output.status.success() || output.status.signal().is_some(), "{output}");
        self.kills += u64::from(!output.status.success());
    }

    fn settle(&mut self) {
        let began = Instant::now();
        let run = self.start("");
        let (mut output, has_committed) = self.finish(run);
        self.run_takes = began.elapsed();
        // What was committed during the run may rightly be left for the next one.
        if has_committed {
            output.ok();
            output = self.start("").finish();
        }
        let (output, differences) = (output.ok(), self.rig.differences(&[]));
        assert!(differences.is_empty(), "{differences}\n{output}");
        self.writers.take_record();
    }

    fn start(&mut self, environment: &str) -> Process {
        let rounds = self.rng.choice(["", "ALLUVIA_LOG_ROUND_BYTES=30000"]).unwrap();
        self.writers.note(&format!("{rounds} {environment} alluvia run"));
        self.rig.start_run(&format!("{rounds} {environment}"))
    }

    /// Waits for the run, and says whether the writers had to commit for it. Postgres gives a
    /// snapshot that is tied to a position only once every open transaction has ended.
    fn finish(&mut self, run: Process) -> (Output, bool) {
        let waits = "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted";
        let (run, mut has_committed) = (std::thread::spawn(|| run.finish()), false);
        wait_until("the run ends", || {
            if self.sync == SyncKind::Log && self.observer.execute(waits, &[]).unwrap() > 0 {
                self.writers.commit_all();
                has_committed = true;
            }
            run.is_finished()
        });
        (run.join().unwrap(), has_committed)
    }
}

/// However the test ends, it says how to repeat it, and what followed the last equal state.
impl Drop for Trial {
    fn drop(&mut self) {
        println!("{}seed {}, {} kills", self.writers.take_record(), self.seed, self.kills);
    }
}
