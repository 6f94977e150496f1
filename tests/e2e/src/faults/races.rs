//! Many runs at once, and a reader beside them.

use super::workload::Workload;
use crate::harness::{Engine, Process, Project};

on_every_route!(eight_processes_land_each_row_once_from_the_very_first_run);

fn eight_processes_land_each_row_once_from_the_very_first_run(project: &Project) {
    let mut workload = Workload::new(project);
    for _ in 0..2 {
        let runs =
            [(); 8].map(|()| Process::start(&mut project.command("run --json --lock-timeout 5m")));
        let reports = runs.map(|run| run.finish().ok().model("appended"));
        let landed = reports.iter().filter(|report| report["rows"]["inserted"] != 0);
        assert_eq!(landed.count(), 1);
        workload.settles("eight runs at once");
        workload.change();
    }
}

#[test]
fn a_reader_never_sees_a_table_missing_or_half_written() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    let output = "output: {incremental_strategy: delete+insert, unique_key: id}";
    let sql = "sql: SELECT id, {{ .vars.round }} AS round FROM range(20000) t(id)";
    project.model("busy", &format!("incremental: true\n{output}\n{sql}"));
    project.alluvia("run --var round=0").ok();
    let postgres = project.postgres();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let runs = (1..=8).map(|round| {
                project.alluvia(&format!("run --var round={round} {}", ["", "-f"][round % 2]))
            });
            runs.collect::<Vec<_>>()
        });
        let look = "SELECT count(*), count(DISTINCT round) FROM busy;".repeat(20);
        while !writer.is_finished() {
            assert_eq!(postgres.psql(&look), ["20000|1"; 20].join("\n"));
        }
        writer.join().unwrap().into_iter().for_each(|run| drop(run.ok()));
    });
    assert_eq!(postgres.psql("SELECT DISTINCT round FROM busy"), "8");
}
