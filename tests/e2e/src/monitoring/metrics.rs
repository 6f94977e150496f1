//! The metrics of `schedule` and `run --watch`.

use std::process::Command;

use super::{add_orders, break_orders, let_a_day_pass};
use crate::harness::{Engine, Output, Process, Project, wait_until};

struct Served {
    _process: Process,
    address: String,
}

impl Served {
    fn start(project: &Project, command: &str) -> Self {
        let mut process = Process::start(&mut project.command(&format!("{command} --metrics 0")));
        process.wait_for("/metrics");
        let address = process.said().split('/').nth(2).unwrap().to_owned();
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        Self { _process: process, address }
    }

    #[track_caller]
    fn wait_for(&self, start: &str) {
        let mut scrape = Command::new("curl");
        scrape.args(["-sf", "--noproxy", "*", &format!("http://{}/metrics", self.address)]);
        wait_until(start, || {
            Output::of(&mut scrape).ok().stdout.lines().any(|it| it.starts_with(start))
        });
    }
}

#[test]
fn a_scheduler_counts_runs_and_rows_and_starts_from_what_the_ledger_knows() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    project.model("rare", "freshness: 2h\nsql: SELECT 1 AS id");
    project.run();
    let_a_day_pass(&project);
    add_orders(&project, "refresh: {every: 1s}");

    let served = Served::start(&project, "schedule");
    served.wait_for(r#"alluvia_model_rows_total{model="orders",kind="inserted"} 1"#);
    served.wait_for(r#"alluvia_model_phase_seconds_total{model="orders",phase="write"}"#);
    served.wait_for(r#"alluvia_model_failing{model="orders"} 0"#);
    served.wait_for(r#"alluvia_model_stale{model="rare"} 1"#);
    served.wait_for(r#"alluvia_model_last_success_timestamp_seconds{model="rare"} 1"#);
    break_orders(&project);
    served.wait_for(r#"alluvia_model_failing{model="orders"} 1"#);
    served.wait_for(r#"alluvia_runs_total{outcome="failed"}"#);

    let taken = format!("schedule --metrics {}", served.address);
    project.alluvia(&taken).exits(2).says("cannot serve metrics");
    project.alluvia("run --metrics 0").exits(2).says("--watch");
}

#[test]
fn a_watch_counts_its_idle_rounds_and_a_tables_name_stays_a_label() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    project.source(r#"CREATE TABLE "a""b" (id int PRIMARY KEY); INSERT INTO "a""b" VALUES (1)"#);
    project.write("models/app.yaml", "mirror: {connector: postgres}");
    let served = Served::start(&project, "run --watch --interval 100ms");
    served.wait_for(r#"alluvia_model_runs_total{model="app.a\"b",outcome="succeeded"} 3"#);
    project.source(r#"DELETE FROM "a""b""#);
    served.wait_for(r#"alluvia_model_rows_total{model="app.a\"b",kind="deleted"} 1"#);
}
