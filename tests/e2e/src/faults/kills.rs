//! Runs of every kind of model are killed at their steps and at random moments, often several times in a row.
//!
//! `ALLUVIA_KILLS=2000` sets the kills of each route, and `ALLUVIA_SEED` the seed. With `--nocapture`, each route says
//! how many it made. A kill counts only if the process was still running.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use alluvia_test_servers::{Databricks, Snowflake};
use fastrand::Rng;

use super::crashes::STEPS;
use super::other_kinds::{self, OtherKinds};
use super::workload::{MODELS, Workload};
use crate::harness::{Process, Project, setting};

/// After so many changes a new project begins, so that first loads are killed too, and no table grows.
const CHANGES: usize = 8;
const EXPORT_STEPS: [&str; 4] =
    ["before_export_rename", "after_export_file", "before_manifest", "after_manifest"];

on_every_route!(no_row_is_lost_or_repeated);

#[test]
fn no_row_is_lost_or_repeated_where_transactions_hold_only_rows() {
    let project = Project::writing_to("snowflake", Snowflake::shared().keys());
    Killer::new(6, &["after_intent", "after_replace"]).attack_stand_in(&project);
}

#[test]
fn no_row_is_lost_or_repeated_without_transactions() {
    let project = Project::writing_to("databricks", Databricks::shared().catalog());
    let steps = ["after_intent", "after_replace", "after_apply", "after_journal"];
    Killer::new(6, &steps).attack_stand_in(&project);
}

fn no_row_is_lost_or_repeated(project: &Project) {
    let mut killer = Killer::new(16, &[]);
    // Each route takes a path of its own from the one seed.
    killer.rng.seed(killer.seed * 4 + 2 * project.input as u64 + project.output as u64);
    killer.attack(project);
    while killer.has_more() {
        killer.attack(&Project::between(project.input, project.output));
    }
}

struct Killer {
    seed: u64,
    rng: Rng,
    steps: Vec<&'static str>,
    /// How many kills are still to be made.
    left: u64,
    /// The failpoint that gives each run its time.
    clock: String,
    /// The longest wait before a kill, for each command. It settles where one run in eight ends before its kill.
    reaches: BTreeMap<String, Duration>,
    /// What was done since the tables were last found right.
    blows: Vec<String>,
    by_model: BTreeMap<&'static str, u64>,
    at_random: u64,
    in_full_refreshes: u64,
}

impl Killer {
    fn new(kills: u64, more_steps: &[&'static str]) -> Self {
        let seed = setting("ALLUVIA_SEED", 1);
        Self {
            seed,
            rng: Rng::with_seed(seed),
            steps: [&STEPS, more_steps].concat(),
            left: setting("ALLUVIA_KILLS", kills),
            clock: String::new(),
            reaches: BTreeMap::new(),
            blows: Vec::new(),
            by_model: BTreeMap::new(),
            at_random: 0,
            in_full_refreshes: 0,
        }
    }

    fn has_more(&self) -> bool {
        self.left > 0
    }

    fn attack(&mut self, project: &Project) {
        let (mut workload, mut others) = (Workload::new(project), OtherKinds::new(project));
        for _ in 0..CHANGES {
            self.clock = others.clock();
            self.kill_some(
                project,
                MODELS.map(|(name, _)| name).into_iter().chain(other_kinds::NAMES),
            );
            let after = self.take_blows();
            workload.settles_with(&self.clock, &after);
            others.assert_settled(&after);
            if !self.has_more() {
                return;
            }
            workload.change();
            others.change();
        }
    }

    fn attack_stand_in(mut self, project: &Project) {
        let mut workload = Workload::new(project);
        while self.has_more() {
            self.kill_some(project, MODELS.map(|(name, _)| name));
            workload.settles(&self.take_blows());
            workload.change();
        }
    }

    fn take_blows(&mut self) -> String {
        format!("seed {}: {:#?}", self.seed, std::mem::take(&mut self.blows))
    }

    /// Uses at most half of the kills that are left, so that even a few meet both first loads and later runs.
    fn kill_some(&mut self, project: &Project, models: impl IntoIterator<Item = &'static str>) {
        let mut models = Vec::from_iter(models);
        self.rng.shuffle(&mut models);
        let spared = if self.left > 8 || self.by_model.is_empty() { self.left / 2 } else { 0 };
        for model in models {
            if model == "followed" && self.left > spared {
                project.alluvia("run pruned").ok();
            }
            // Each later run is killed while it recovers from the last. A run that ends leaves nothing to interrupt.
            for _ in 0..self.rng.u8(1..6) {
                if self.left <= spared || !self.kill(project, model) {
                    break;
                }
            }
        }
    }

    /// Says whether the run was killed before it ended.
    fn kill(&mut self, project: &Project, model: &'static str) -> bool {
        let (is_full, is_random) = (self.rng.u8(..4) == 0, self.rng.u8(..3) > 0);
        let arguments = format!("run --json {model}{}", if is_full { " -f" } else { "" });
        let failpoint = if is_random { String::new() } else { self.failpoint(model, is_full) };
        let script = format!(
            "ulimit -c 0; FAILPOINTS='{};{failpoint}' exec alluvia {arguments}",
            self.clock
        );
        let mut run = Process::start(project.program("/bin/sh").args(["-ec", &script]));
        let reach = *self.reaches.get(&arguments).unwrap_or(&Duration::from_millis(150));
        let delay = is_random.then(|| reach.mul_f64(self.rng.f64()));
        if let Some(delay) = delay {
            // Before this, the process has only read the project's files.
            run.wait_for("run_started");
            std::thread::sleep(delay);
            run.kill();
        }
        let output = run.finish();
        let is_killed = matches!(output.status.signal(), Some(6 | 9));
        self.blows.push(format!("{script}, {delay:?}: {}", output.status));
        assert!(is_killed || output.status.success(), "{output}\n{}", self.take_blows());
        if is_random {
            self.reaches.insert(arguments, reach.mul_f64(if is_killed { 1.03 } else { 0.8 }));
        }
        if is_killed {
            self.left -= 1;
            *self.by_model.entry(model).or_default() += 1;
            self.at_random += u64::from(is_random);
            self.in_full_refreshes += u64::from(is_full);
        }
        is_killed
    }

    fn failpoint(&mut self, model: &str, is_full: bool) -> String {
        let has_units = ["partitioned", "batched", "daily", "loaded"].contains(&model);
        let mut steps = self.steps.clone();
        steps.extend((has_units && is_full).then_some("before_swap"));
        steps.extend(EXPORT_STEPS.into_iter().filter(|_| model == "exported"));
        let step = self.rng.choice(steps).unwrap();
        let is_repeated = has_units && !["after_lock", "before_swap"].contains(&step);
        let skip =
            if is_repeated { self.rng.choice(["", "", "1*off->", "2*off->"]).unwrap() } else { "" };
        format!("{step}={skip}return(abort)")
    }
}

/// However the test ends, it says what it did.
impl Drop for Killer {
    fn drop(&mut self) {
        let Self { by_model, at_random, in_full_refreshes, .. } = self;
        let kills: u64 = by_model.values().sum();
        println!(
            "{kills} kills, {at_random} at random, {in_full_refreshes} in full refreshes: {by_model:?}"
        );
    }
}
