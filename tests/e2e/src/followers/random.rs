//! Random graphs of followers take random changes, with partial selections, failures and kills between their runs. After each
//! whole run every table equals its query over the sources, and no follower was rebuilt without need.
//!
//! A sequence is one graph with three rounds of changes. `ALLUVIA_SEQUENCES=1000` sets the sequences of each of the two tests, and
//! `ALLUVIA_SEED` the first seed. With `--nocapture`, each test says what it did.

use std::os::unix::process::ExitStatusExt;

use fastrand::Rng;
use serde_json::Value;

use super::graphs::{Graph, Kind, SOURCES};
use crate::faults::crashes::STEPS;
use crate::harness::{Engine, Output, Project, setting};

/// Several graphs share a project, and so the cost of starting its runs.
const GRAPHS: u64 = 4;

#[test]
fn every_table_equals_its_rebuild_on_duckdb() {
    follow_sequences(Engine::DuckDb);
}

#[test]
fn every_table_equals_its_rebuild_on_postgres() {
    follow_sequences(Engine::Postgres);
}

#[derive(Debug, Default)]
struct Tally {
    sequences: u64,
    kills: u64,
    failures: u64,
    partial_runs: u64,
    /// Of the runs of followers whose inputs are all mapped.
    recomputed: u64,
    idle: u64,
    rebuilt: u64,
}

fn follow_sequences(engine: Engine) {
    let (first, mut tally) = (setting("ALLUVIA_SEED", 1), Tally::default());
    for seed in first..first + setting("ALLUVIA_SEQUENCES", 24).div_ceil(GRAPHS) {
        let mut rng = Rng::with_seed(2 * seed + engine as u64);
        let graphs = (0..GRAPHS).map(|at| Graph::new(&format!("g{at}"), &mut rng)).collect();
        Trial {
            project: Project::between(engine, engine),
            graphs,
            rng,
            seed,
            next_id: 30,
            log: String::new(),
            tally: &mut tally,
        }
        .run();
    }
    println!("{}: {tally:?}", engine.name());
    assert!(tally.recomputed > tally.sequences, "{tally:?}");
}

struct Trial<'t> {
    project: Project,
    graphs: Vec<Graph>,
    rng: Rng,
    seed: u64,
    next_id: i32,
    log: String,
    tally: &'t mut Tally,
}

impl Trial<'_> {
    fn run(&mut self) {
        let mut script = String::new();
        for table in self.sources() {
            let key = if self.rng.bool() { " PRIMARY KEY" } else { "" };
            let rows = Vec::from_iter((0..24).map(|id| self.row(id))).join(", ");
            script += &format!(
                "CREATE TABLE {table} (id bigint{key}, a bigint, b bigint, v bigint); INSERT INTO {table} VALUES {rows};"
            );
        }
        self.project.source(&script);
        for graph in &self.graphs {
            for (name, text) in
                graph.nodes.iter().map(|node| graph.file(node, self.project.input.name()))
            {
                self.log += &format!("--- {name}\n{text}\n");
                self.project.write(&format!("models/{name}.yaml"), &text);
            }
        }
        self.project.run();
        for _ in 0..3 {
            let mut may_rebuild = false;
            for _ in 0..self.rng.u8(..3) {
                self.change();
                may_rebuild |= self.disturb();
            }
            self.change();
            self.settle(may_rebuild);
        }
        self.tally.sequences += GRAPHS;
    }

    fn sources(&self) -> Vec<String> {
        (0..GRAPHS)
            .flat_map(|graph| (0..SOURCES).map(move |at| format!("g{graph}_source_{at}")))
            .collect()
    }

    fn value(&mut self, below: u8) -> String {
        if self.rng.u8(..8) == 0 { "NULL".to_owned() } else { self.rng.u8(..below).to_string() }
    }

    fn row(&mut self, id: i32) -> String {
        format!("({id}, {}, {}, {})", self.value(12), self.value(4), self.rng.u8(..100))
    }

    /// The ids below 12 are those that are looked up, so they go and come back.
    fn change(&mut self) {
        let mut script = "SELECT 1;".to_owned();
        for table in self.sources() {
            for _ in 0..self.rng.u8(..3) {
                let id = self.rng.i32(..).rem_euclid(20);
                self.next_id += 1;
                script += &match self.rng.u8(..6) {
                    0 => format!("INSERT INTO {table} VALUES {};", self.row(self.next_id)),
                    1 => format!("DELETE FROM {table} WHERE id = {id};"),
                    2 => format!(
                        "DELETE FROM {table} WHERE id = {id}; INSERT INTO {table} VALUES {};",
                        self.row(id)
                    ),
                    3 => format!("UPDATE {table} SET a = {} WHERE id = {id};", self.value(12)),
                    4 => format!("UPDATE {table} SET b = {} WHERE id = {id};", self.value(4)),
                    _ => format!("UPDATE {table} SET v = v + 1 WHERE id = {id};"),
                };
            }
        }
        self.log += &format!("{script}\n");
        self.project.source(&script);
    }

    /// Makes a run that is not whole, and says whether it gives the followers a reason to be rebuilt.
    fn disturb(&mut self) -> bool {
        let names: Vec<_> = self
            .graphs
            .iter()
            .flat_map(|graph| &graph.nodes)
            .map(|node| node.name.clone())
            .collect();
        let some = |rng: &mut Rng, one_in: u8| {
            Vec::from_iter(
                names.iter().filter(|_| rng.u8(..one_in) == 0).chain(&names[..1]).cloned(),
            )
            .join(" ")
        };
        let point = format!("{}={}*off->", self.rng.choice(STEPS).unwrap(), self.rng.u8(1..24));
        let choice = self.rng.u8(..10);
        let (failpoint, arguments) = match choice {
            0..3 => (String::new(), some(&mut self.rng, 2)),
            3..5 => (format!("{point}2*return(error)"), String::new()),
            5..9 => (format!("{point}return(abort)"), String::new()),
            _ => (String::new(), format!("--full-refresh {}", some(&mut self.rng, 8))),
        };
        let script = format!("ulimit -c 0; FAILPOINTS='{failpoint}' exec alluvia run {arguments}");
        self.log += &format!("{script}\n");
        let output = self.project.shell(&script);
        assert!(output.status.success() || !failpoint.is_empty(), "{output}");
        self.tally.kills += u64::from(output.status.signal().is_some());
        self.tally.failures += u64::from(output.status.code() == Some(1));
        self.tally.partial_runs += u64::from(failpoint.is_empty());
        choice == 9
    }

    fn settle(&mut self, may_rebuild: bool) {
        self.log += "alluvia run\n";
        let reports = self.project.run().json()["models"].take();
        let (scripts, queries): (String, Vec<_>) =
            self.graphs.iter().map(Graph::comparison).unzip();
        let differing = Output::of(
            self.project.command("query --json").arg(scripts + &queries.join(" UNION ALL ")),
        )
        .ok()
        .json();
        assert_eq!(differing, Value::Array(Vec::new()));

        for node in self
            .graphs
            .iter()
            .flat_map(|graph| &graph.nodes)
            .filter(|node| matches!(node.kind, Kind::Mapped(_)))
        {
            let report = reports
                .as_array()
                .unwrap()
                .iter()
                .find(|report| report["model"] == node.name)
                .unwrap();
            let has_most_keys =
                report["reason"].as_str().unwrap().contains("keys changed, and it has");
            assert!(report["kind"] == "incremental" || may_rebuild || has_most_keys, "{report}");
            *match report["keys"].as_u64() {
                None => &mut self.tally.rebuilt,
                Some(0) => &mut self.tally.idle,
                Some(_) => &mut self.tally.recomputed,
            } += 1;
        }
    }
}

/// A trial that fails says how to repeat it, and what it did.
impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}seed {}", self.log, self.seed);
        }
    }
}
