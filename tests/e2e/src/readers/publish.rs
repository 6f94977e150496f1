//! `publish`: a copy of a DuckDB file that other programs can hold open.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::{files, killed_at, reader_of};
use crate::harness::{Output, Process, Project, wait_until};

const COPY: &str = "public/shop.duckdb";

/// `orders` is loaded by a cursor, and `total` follows it. The second project reads the copy.
fn shop() -> (Project, Project) {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT 1 AS id");
    project.edit("alluvia.yaml", "driver: duckdb", &format!("driver: duckdb, publish: {COPY}"));
    project.model("orders", "cursor: id\nsql: FROM source");
    project.model("shown", "sql: FROM {{ ref \"orders\" }}");
    let total = "sql: SELECT 1 AS one, count(*) AS n FROM orders GROUP BY 1";
    project.model("total", &format!("follow: {{key: one, inputs: {{orders: '1'}}}}\n{total}"));
    let reader = reader_of(&project, COPY);
    (project, reader)
}

/// What tells the copy from one that has replaced it, or from itself once it is changed.
fn id_of_copy(project: &Project) -> Option<(PathBuf, SystemTime)> {
    let file = project.path(COPY).canonicalize().ok()?;
    Some((file.clone(), file.metadata().ok()?.modified().ok()?))
}

/// Runs the project, and says whether the copy was replaced. The report and the file must agree on that.
#[track_caller]
fn publishes(project: &Project) -> bool {
    let id = || id_of_copy(project);
    let (before, report) = (id(), project.run().json());
    assert_eq!(report["published"][0]["replaced"], before != id());
    before != id()
}

#[test]
fn a_second_process_reads_all_through_ten_runs_and_never_sees_half_of_one() {
    let (project, reader) = shop();
    project.run();
    let holder = reader_of(&project, COPY);
    holder.append("alluvia.yaml", "  own: {driver: duckdb, path: own.duckdb}\n");
    holder.model("seen", "output: {connector: own}\nsql: SELECT count(*) AS n FROM orders");
    let mut command = holder.command("run");
    let mut holding =
        Process::start(command.env("FAILPOINTS", "after_lock=return(wait)").stdin(Stdio::piped()));
    holding.wait_for("waiting at after_lock");

    let seen = AtomicU64::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..=10 {
                project.source(&format!(
                    "INSERT INTO source SELECT {round} * 1000 + range FROM range(1000)"
                ));
                project.alluvia("run --lock-timeout 0").ok();
                wait_until("the reader has seen the run", || {
                    seen.load(Ordering::SeqCst) > round * 1000
                });
            }
        });
        let check = "SELECT n, n = (SELECT count(*) FROM shown) AS agrees FROM total";
        while !writer.is_finished() {
            let read = Output::of(reader.command("query --json --lock-timeout 0").arg(check));
            let row = read.ok().json()[0].clone();
            let rows = row["n"].as_u64().unwrap();
            assert!(row["agrees"] == true && rows % 1000 == 1, "{row}");
            assert!(seen.swap(rows, Ordering::SeqCst) <= rows);
        }
    });
    assert_eq!(seen.into_inner(), 10_001);
    // It has had the first copy open all the while.
    holding.finish().ok();
    holder.shell("alluvia query -c own --format csv 'FROM seen'").ok().prints("n\n1\n");
}

#[test]
fn the_copy_is_replaced_only_when_it_would_differ() {
    let (project, reader) = shop();
    project.append("models/orders.yaml", "pre_exec: SET threads = 2\n");
    assert_eq!([publishes(&project), publishes(&project)], [true, false]);
    let before = id_of_copy(&project);
    project.alluvia("plan").ok();
    project.alluvia("verify").ok();
    project.table("orders");
    project.alluvia("run").ok().hides("published");
    assert_eq!(id_of_copy(&project), before);

    project.edit("models/shown.yaml", "FROM", "SELECT -id AS id FROM");
    assert_eq!([publishes(&project), publishes(&project)], [true, false]);
    assert_eq!(reader.table("shown"), ["-1"]);

    project.source("UPDATE source SET id = 0");
    assert_eq!([publishes(&project), publishes(&project)], [true, false]);
    assert_eq!(reader.table("source"), ["0"]);

    std::fs::remove_file(project.path(COPY)).unwrap();
    project.alluvia("build").ok().says("published ");

    project.append("models/orders.yaml", "post_exec: UPDATE source SET id = id - 1\n");
    assert!(publishes(&project));
    assert_eq!(reader.table("source"), ["-1"]);
}

#[test]
fn what_a_killed_run_committed_is_published_by_an_idle_one() {
    let (project, reader) = shop();
    project.append("alluvia.yaml", "  other: {driver: duckdb, path: other.duckdb}\n");
    let merge = "connector: other\ncursor: version\noutput: {unique_key: id}\nsql: SELECT 1 AS id, 1 AS version";
    project.write("models/merged.yaml", &format!("{merge}\nchange_mode: patch"));
    project.run();
    project.edit("models/merged.yaml", "1 AS version", "2 AS version");
    killed_at(&project, "before_publish", "run");
    assert_eq!(reader.table("merged"), ["1|1"]);
    assert_eq!([publishes(&project), publishes(&project)], [true, false]);
    assert_eq!(reader.table("merged"), ["1|2"]);
}

#[test]
fn the_copy_has_no_log_and_no_stage_of_an_unfinished_refresh() {
    let (project, reader) = shop();
    let partitions = "incremental: true\npartitions: {sql: SELECT * FROM range(2) t(n)}";
    project.model("parts", &format!("{partitions}\nsql: SELECT {{{{ .partition.n }}}} AS n"));
    project.run();
    killed_at(&project, "before_swap", "run parts --full-refresh");
    project.write(&format!("{COPY}.wal"), "left by a reader that wrote");
    project.source("INSERT INTO source VALUES (2)");
    project.alluvia("run orders").ok();
    assert!(project.tables().iter().any(|table| table.starts_with("_alv_")));
    assert_eq!(reader.tables(), ["orders", "parts", "shown", "source", "total"]);
    assert_eq!(reader.table("orders"), ["1", "2"]);
    assert!(!files(&project.path("public")).keys().any(|name| name.ends_with(".wal")));
}

/// DuckDB resolves the path, and then opens that file more than once.
#[test]
fn the_file_that_a_reader_has_found_stays_as_it_is_for_a_while() {
    let (project, reader) = shop();
    project.run();
    let found = project.path(COPY).canonicalize().unwrap();
    project.source("INSERT INTO source VALUES (2)");
    project.run();
    assert_eq!(reader_of(&project, found.to_str().unwrap()).table("orders"), ["1"]);

    let long_ago = SystemTime::now() - Duration::from_secs(60);
    std::fs::File::open(&found).unwrap().set_modified(long_ago).unwrap();
    assert!(!publishes(&project) && !found.exists());
    assert_eq!(reader.table("orders"), ["1", "2"]);
}

#[test]
fn a_copy_of_the_published_copy_goes_on_as_that_is_replaced() {
    let (project, _) = shop();
    for id in [2, 3] {
        project.source(&format!("INSERT INTO source VALUES ({id})"));
        project.run();
        project
            .alluvia(&format!("copy {COPY} second.duckdb --tables orders"))
            .ok()
            .hides("warning");
    }
    assert_eq!(reader_of(&project, "second.duckdb").table("orders"), ["1", "2", "3"]);
}

#[test]
fn a_repair_and_a_run_that_partly_fails_are_published() {
    let (project, reader) = shop();
    project.model("broken", "sql: FROM missing");
    project.alluvia("run").exits(1);
    assert_eq!(reader.table("orders"), ["1"]);
    project.source("INSERT INTO source VALUES (0)");
    project.alluvia("verify orders --repair").ok();
    assert_eq!(reader.table("orders"), ["0", "1"]);
}

#[test]
fn a_schedule_publishes_while_another_of_its_runs_writes_and_keeps_the_file_locked() {
    let (project, reader) = shop();
    project.model("ticks", "incremental: true\nrefresh: {every: 1s}\nsql: SELECT 1 AS n");
    project.run();
    project.shell("mkfifo pipe").ok();
    let waits = "sql: SELECT length(content) AS n FROM read_text('pipe')";
    project.model("slow", &format!("materialize: true\nrefresh: {{every: 1h}}\n{waits}"));
    let schedule = Process::start(&mut project.command("schedule"));
    wait_until("three rounds are published", || {
        reader.rows("SELECT count(*) > 3 FROM ticks") == ["true"]
    });
    project.alluvia("status --lock-timeout 0").says("lock");
    reader.assert_no_stage_is_left();
    drop(schedule);
}

#[test]
fn a_copy_that_cannot_be_written_fails_the_command_until_it_can() {
    let (project, reader) = shop();
    project.write("public", "a file in the folder's place");
    project.alluvia("run").exits(1).says("\"duckdb\" could not be published to");
    let report = project.alluvia("run --json").exits(1);
    assert_eq!(report.model("orders")["outcome"], "succeeded");
    assert_eq!(report.json()["published"][0]["error"]["kind"], "project");
    project.alluvia("verify --repair").exits(1).says("could not be published");

    std::fs::remove_file(project.path("public")).unwrap();
    assert!(publishes(&project));
    assert_eq!(reader.table("orders"), ["1"]);
}

#[test]
fn no_database_and_no_other_targets_copy_is_ever_replaced() {
    let (project, reader) = shop();
    project.shell("ln -s warehouse.duckdb link; cp warehouse.duckdb precious.duckdb").ok();
    for (path, why) in [
        ("public/../warehouse.duckdb", "must be another file than the database"),
        ("link", "must be another file than the database"),
        ("warehouse.duckdb.wal", "must be another file than the database"),
        ("s3://bucket/shop.duckdb", "must be the path of a local file"),
        ("precious.duckdb", "a file is there that Alluvia did not publish"),
        ("models", "it is a folder"),
    ] {
        let (usual, refused) = (format!("publish: {COPY}"), format!("publish: '{path}'"));
        project.edit("alluvia.yaml", &usual, &refused);
        assert!(!project.alluvia("run").says(why).status.success());
        project.edit("alluvia.yaml", &refused, &usual);
    }
    assert_eq!(reader_of(&project, "precious.duckdb").tables(), ["source"]);

    project.run();
    project.append("alluvia.yaml", "prod:\n  connectors:\n    duckdb: {path: precious.duckdb}\n");
    project.shell("alluvia query --target prod 'INSERT INTO source VALUES (2)'").ok();
    project
        .alluvia("run --target prod")
        .exits(1)
        .says("the copy of another database, warehouse.duckdb");
    project.edit("alluvia.yaml", "precious.duckdb}", "precious.duckdb, publish: null}");
    project.alluvia("run --target prod").ok().hides("published");
    project.edit("alluvia.yaml", "null", "prod/shop.duckdb");
    project.alluvia("run --target prod").ok();
    assert_eq!(reader_of(&project, "prod/shop.duckdb").table("orders"), ["1", "2"]);
    assert_eq!(reader.table("orders"), ["1"]);
}

#[test]
fn a_view_that_names_its_database_works_in_a_copy_of_another_name() {
    let (project, reader) = shop();
    project.model("bound", "sql: FROM warehouse.main.source");
    project.run();
    assert_eq!(reader.table("bound"), ["1"]);
}

#[test]
fn a_rename_and_a_prune_are_published_and_an_export_stays_with_its_model() {
    let (project, reader) = shop();
    project.model("old", "cursor: id\nexport: out/m\nsql: FROM source");
    project.run();
    project.shell("mv models/old.yaml models/new.yaml; alluvia rename old new").ok();
    assert_eq!(reader.table("new"), ["1"]);
    assert_eq!(project.run().model("new")["export"]["written"], 0);
    project.shell("rm models/new.yaml; alluvia prune --drop").ok();
    assert_eq!(reader.tables(), ["orders", "shown", "source", "total"]);
}
