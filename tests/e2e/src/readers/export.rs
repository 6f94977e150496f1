//! `export`: the files equal the table after every run, and only those that changed are read and written.

use super::{assert_exported, files, on_duckdb, orders, rewritten_by};
use crate::harness::Project;

on_each_warehouse!(
    only_the_partitions_that_rows_leave_or_enter_are_read_and_written,
    each_strategy_tells_its_partitions,
    a_rebuild_rewrites_only_what_differs,
    batches_are_files,
);

/// Runs the project with these flags. It says what the export read, `all` or `some` for each query, and names what it rewrote.
#[track_caller]
fn observed_run(project: &Project, flags: &str) -> (String, Vec<String>) {
    let mut log = Vec::new();
    let run = format!("run --json --log-level debug {flags}");
    let rewritten = rewritten_by(project, || log = project.alluvia(&run).ok().events());
    let reads = log.iter().filter_map(|entry| entry["sql"].as_str());
    let reads = reads.filter(|sql| sql.contains("\"changed\"") && sql.contains("ORDER BY"));
    let reads: Vec<_> =
        reads.map(|sql| if sql.contains("WHERE") { "some" } else { "all" }).collect();
    assert_exported(project, "m");
    (reads.join(" "), rewritten)
}

/// As [`observed_run`], where the export must read only some partitions.
#[track_caller]
fn narrow_run(project: &Project, flags: &str) -> Vec<String> {
    let (reads, rewritten) = observed_run(project, flags);
    assert_eq!(reads, "some");
    rewritten
}

fn only_the_partitions_that_rows_leave_or_enter_are_read_and_written(project: &Project) {
    orders(project, "");
    let (reads, rewritten) = observed_run(project, "");
    assert_eq!(
        (&*reads, &*rewritten.join(" ")),
        ("all", "day=2024-01-01 day=2024-01-02 day=2024-01-03")
    );

    let before = files(&project.path("out"));
    assert_eq!(observed_run(project, "").0, "");
    assert_eq!(files(&project.path("out")), before);

    project.source("UPDATE source SET day = '2024-01-05', version = 2 WHERE id = 2");
    assert_eq!(narrow_run(project, ""), ["day=2024-01-02", "day=2024-01-05"]);
    project.source("DELETE FROM source WHERE id = 1; INSERT INTO source VALUES (5, NULL, 50, 3)");
    assert_eq!(narrow_run(project, ""), ["day=__HIVE_DEFAULT_PARTITION__", "-day=2024-01-01"]);
    assert!(!project.path("out/m/day=2024-01-01").exists());

    project.source("UPDATE source SET amount = 41 WHERE id = 4");
    assert_eq!(
        rewritten_by(project, || project.alluvia("verify --repair").ok()),
        ["day=2024-01-03"]
    );
    assert_exported(project, "m");
}

fn each_strategy_tells_its_partitions(project: &Project) {
    let by_kind = "export: {path: out/m, partition_by: kind}";
    let by_name = "export: {path: out/m, partition_by: {initial: upper(kind)}}";
    let filtered = "sql: SELECT * FROM source {{ if incremental }} WHERE version = 2 {{ end }}";
    for (keys, export, expected) in [
        ("cursor: version", by_kind, "kind=c"),
        (
            "cursor: version\noutput: {unique_key: id, latest_by: version}",
            by_kind,
            "kind=c -kind=a",
        ),
        (
            "cursor: version\noutput: {unique_key: id, merge_exclude_columns: version}",
            by_name,
            "initial=C -initial=A",
        ),
        (
            "cursor: version\noutput: {unique_key: id, incremental_strategy: delete+insert}",
            by_kind,
            "kind=c -kind=a",
        ),
        ("snapshot: {unique_key: id, check_cols: kind}", by_kind, "kind=a kind=c"),
        (
            "incremental: true\noutput: {incremental_strategy: partition_overwrite, partition_by: id}",
            "export: out/m",
            "id=1",
        ),
        (
            "incremental: true\noutput: {incremental_strategy: partition_overwrite, partition_by: id * 10}",
            "export: out/m",
            "partition=10",
        ),
    ] {
        project.source(
            "DROP TABLE IF EXISTS m; DROP TABLE IF EXISTS source;
             CREATE TABLE source AS SELECT * FROM (VALUES (1, 'a', 1), (2, 'b', 1)) t(id, kind, version)",
        );
        project.model("m", &format!("{keys}\n{export}\n{filtered}"));
        project.run();
        project.source("UPDATE source SET kind = 'c', version = 2 WHERE id = 1");
        assert_eq!(narrow_run(project, "").join(" "), expected, "{keys}");
    }
}

fn a_rebuild_rewrites_only_what_differs(project: &Project) {
    orders(project, "");
    project.edit("models/m.yaml", "export:", "#export:");
    project.run();
    project.edit("models/m.yaml", "#export:", "export:");
    let report = project.run().model("m");
    assert_eq!((&report["kind"], &report["rows"]["inserted"]), (&"incremental".into(), &0.into()));
    assert_eq!(report["export"], serde_json::json!({"files": 3, "written": 3, "removed": 0}));

    project.source("UPDATE source SET amount = 0 WHERE id = 3; DELETE FROM source WHERE id = 4");
    let refresh = || project.alluvia("run -f").ok().prints("1 of 2 files exported, 1 removed");
    assert_eq!(rewritten_by(project, refresh), ["day=2024-01-02", "-day=2024-01-03"]);

    project.source("ALTER TABLE source ADD COLUMN note text; INSERT INTO source VALUES (5, '2024-01-01', 5, 2, 'new')");
    assert_eq!(rewritten_by(project, || project.run()), ["day=2024-01-01", "day=2024-01-02"]);
    assert_exported(project, "m");

    project.edit("models/m.yaml", "partition_by: day", "partition_by: [version, note]");
    let rewritten = rewritten_by(project, || project.run()).join(" ");
    assert_eq!(
        rewritten,
        "version=1/note=__HIVE_DEFAULT_PARTITION__ version=2/note=new -day=2024-01-01 -day=2024-01-02"
    );

    // A table with no rows still shows its columns.
    project.source("DELETE FROM source");
    project.alluvia("run -f").ok();
    assert_exported(project, "m");
    project.source("INSERT INTO source VALUES (6, '2024-01-01', 6, 3, 'last')");
    project.run();
    let paths = Vec::from_iter(files(&project.path("out/m")).into_keys());
    assert_eq!(paths, ["_alluvia.json", "version=3/note=last/alluvia.parquet"]);
}

fn batches_are_files(project: &Project) {
    project.source(
        "CREATE TABLE source (moment timestamptz, n int);
         INSERT INTO source VALUES ('2024-01-31 22:59:59Z', 1), ('2024-01-31 23:00:00Z', 2), ('2024-03-31 21:30:00Z', 3)",
    );
    let batches = "batches: {column: moment, size: month, begin: 2024-01-01, time_zone: Europe/Paris, independent: true}";
    project.model("m", &format!("{batches}\nexport: out/m\nsql: SELECT * FROM source"));
    let months = ["batch=2024-01-01", "batch=2024-02-01", "batch=2024-03-01"];
    assert_eq!(rewritten_by(project, || project.run()), months);

    project.source("UPDATE source SET n = 20 WHERE n = 2; DELETE FROM source WHERE n = 3");
    let rewritten = narrow_run(project, "--start 2024-01-01 --end 2024-04-01");
    assert_eq!(rewritten, ["batch=2024-02-01", "-batch=2024-03-01"]);
}

#[test]
fn a_change_to_more_partitions_than_a_head_lists_reads_all_and_rewrites_only_those() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT range AS id, 1 AS version FROM range(5)");
    let export = "export: {path: out/m, partition_by: id}";
    project.model("m", &format!("cursor: version\n{export}\nsql: FROM source"));
    project.run();
    project.source("INSERT INTO source SELECT range, 2 FROM range(4, 205)");
    let (reads, rewritten) = observed_run(&project, "");
    assert_eq!((&*reads, rewritten.len()), ("all", 201));
}

#[test]
fn each_partition_of_a_model_is_a_file_and_one_that_fails_holds_no_other_back() {
    let project = Project::duckdb();
    project.write("in/a.csv", "n\n1\n");
    project.write("in/b.csv", "n\n2\n");
    project.model("m", "files: in/*.csv\ncolumns: {n: integer}\nexport: out/m");
    let first = rewritten_by(&project, || project.run());
    assert!(first.len() == 2 && first[0].starts_with("partition="), "{first:?}");

    project.write("in/b.csv", "n\n20\n");
    assert_eq!(narrow_run(&project, "").len(), 1);
    project.write("in/c.csv", "n\nbad\n");
    project.write("in/d.csv", "n\n4\n");
    assert_eq!(rewritten_by(&project, || project.alluvia("run").exits(1)).len(), 1);
    assert_eq!(on_duckdb(&project, "SELECT n FROM 'out/m/*/*.parquet'"), ["1", "20", "4"]);
}

#[test]
fn a_view_and_a_table_that_give_the_same_rows_again_write_nothing() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT range AS id, range % 3 AS kind FROM range(9000)");
    let sql = "SELECT * FROM source ORDER BY random()";
    project.model("m", &format!("export: {{path: out/m, partition_by: kind}}\nsql: {sql}"));
    project.write(
        "models/t.sql",
        &format!("{{{{ config(materialized='table', export='out/t') }}}} {sql}"),
    );
    project.run();
    let before = files(&project.path("out"));
    project.run();
    assert_eq!(files(&project.path("out")), before);

    project.source("UPDATE source SET id = -id WHERE id = 4");
    assert_eq!(rewritten_by(&project, || project.run()), ["kind=1"]);
    ["m", "t"].into_iter().for_each(|name| assert_exported(&project, name));
}

#[test]
fn what_a_hook_or_a_person_does_to_the_table_reaches_the_files() {
    let project = Project::duckdb();
    orders(&project, "");
    project.run();
    project.source(
        "INSERT INTO m VALUES (9, '2024-01-09', 0, 0); INSERT INTO source FROM m WHERE id = 9",
    );
    assert_eq!(rewritten_by(&project, || project.run()), ["day=2024-01-09"]);
    project.append("models/m.yaml", "post_exec: UPDATE m SET amount = amount + 1 WHERE id = 1\n");
    assert_eq!(rewritten_by(&project, || project.run()), ["day=2024-01-01"]);
    assert_exported(&project, "m");
}
