//! An export that is killed, fails, or meets files that are not its own.

use std::fs;

use super::{assert_exported, files, killed_at, orders, rewritten_by};
use crate::harness::Project;

on_each_warehouse!(a_kill_at_any_step_leaves_whole_files_and_is_made_good);

fn a_kill_at_any_step_leaves_whole_files_and_is_made_good(project: &Project) {
    orders(project, "");
    project.run();
    let points =
        "after_commit before_export_rename after_export_file before_manifest after_manifest";
    for (round, point) in (1..).zip(points.split(' ')) {
        let change = |amount: &str, day, version| {
            project.source(&format!(
                "UPDATE source SET amount = {amount}, version = {version} WHERE id = 1;
                 UPDATE source SET day = '{day}', version = {version} WHERE id = 4"
            ));
        };
        change("amount + 1", format!("2023-01-0{round}"), 2 * round);
        killed_at(project, point, "run");
        super::on_duckdb(project, "FROM 'out/m/**/*.parquet'");
        // Every other time the next run is idle. Otherwise it takes back what the killed one may have written.
        if round % 2 == 1 {
            change("10", "2024-01-03".to_owned(), 2 * round + 1);
        }
        project.run();
        assert_exported(project, "m");
        assert_eq!(files(&project.path("out/m")).len(), 4, "{point}");
    }
}

#[test]
fn a_failed_export_fails_its_model_and_the_next_run_makes_it_good() {
    let project = Project::duckdb();
    orders(&project, "");
    project.model("after", "sql: FROM m");
    project.write("out", "a file in the folder's place");
    let report = project.alluvia("run --json").exits(1);
    assert_eq!(report.each("models", "outcome"), ["failed", "skipped"]);
    project.alluvia("status").prints("failed");
    project.alluvia("run").exits(1).says("the export to out/m: ");

    fs::remove_file(project.path("out")).unwrap();
    assert_eq!(project.run().model("m")["rows"]["inserted"], 0);
    assert_exported(&project, "m");
}

#[test]
fn a_retry_of_the_export_repeats_neither_the_write_nor_the_hooks() {
    let project = Project::duckdb();
    project.source("CREATE TABLE calls (n int)");
    let retry = "retry: {attempts: 2, delay: 0, if_error_matches: [failpoint]}";
    let hook = "post_exec: INSERT INTO calls VALUES (1)";
    project.model(
        "m",
        &format!("incremental: true\nexport: out/m\n{retry}\n{hook}\nsql: SELECT 1 AS n"),
    );
    project.shell("FAILPOINTS='before_export_rename=1*return' alluvia run").ok().says("failpoint");
    assert_eq!([project.table("m"), project.table("calls")], [["1"], ["1"]]);
    assert_exported(&project, "m");
}

#[test]
fn files_of_others_stay_and_ours_come_back() {
    let project = Project::duckdb();
    orders(&project, "");
    let others = [
        "notes.txt",
        "day=2024-01-01/mine.parquet",
        "day=x/data.parquet",
        "old/day=1/alluvia.parquet",
        "day=y/_alluvia.json",
        "day=y/alluvia.parquet",
    ];
    others.iter().for_each(|file| project.write(&format!("out/m/{file}"), "not ours"));
    project.alluvia("run").ok().says("also holds day=2024-01-01/mine.parquet");
    project.source("DELETE FROM source WHERE id = 1");
    assert_eq!(rewritten_by(&project, || project.alluvia("run -f").ok()), ["-day=2024-01-01"]);
    others.iter().for_each(|file| assert_eq!(project.read(&format!("out/m/{file}")), "not ours"));

    fs::remove_dir_all(project.path("out/m/day=2024-01-02")).unwrap();
    assert_eq!(rewritten_by(&project, || project.run()), ["day=2024-01-02"]);
    project.write("out/m/day=2024-01-03/alluvia.parquet", "damaged");
    assert_eq!(rewritten_by(&project, || project.run()), ["day=2024-01-03"]);
    project.write("out/m/_alluvia.json", "{");
    assert_eq!(rewritten_by(&project, || project.run()), ["day=2024-01-02", "day=2024-01-03"]);
}

#[test]
fn a_folder_belongs_to_one_model_of_one_target() {
    let project = Project::duckdb();
    orders(&project, "");
    project.run();
    project.append("alluvia.yaml", "prod:\n  connectors:\n    duckdb: {path: prod.duckdb}\n");
    project.model("m", "export: out/m\nsql: SELECT 1 AS id");
    let refused = || {
        let output = project.alluvia("run --target prod").exits(1);
        output.says("those of the model \"m\" of the project \"shop\", for the target \"dev\"")
    };
    assert!(rewritten_by(&project, refused).is_empty());
    let adopt = || project.alluvia("run --select m --adopt --target prod").ok();
    assert_eq!(rewritten_by(&project, adopt).len(), 4);

    project.model("other", "export: ./out/../out/m/inner/\nsql: SELECT 2 AS id");
    project.alluvia("run --target prod").exits(1).says("it shares a folder with that of \"other\"");
    project.append("models/other.yaml", "prod: {export: false}\n");
    project.alluvia("run --target prod").ok();
}

#[test]
fn a_setting_that_cannot_work_is_explained() {
    let project = Project::duckdb();
    for (export, why) in [
        ("true", "`export` needs a `path`"),
        ("{partition_by: id}", "`export` needs a `path`"),
        ("{path: out, partition: id}", "unknown key `partition`"),
        ("out/*.parquet", "must be a folder or a URI"),
        ("s3://bucket/a/../b", "must be a folder or a URI"),
        ("{path: out, connector: s3}", "a local folder needs no `connector`"),
        ("{path: out, partition_by: [id, ID]}", "must be distinct columns"),
        ("{path: out, partition_by: idd}", "did you mean `id`?"),
        ("{path: out, partition_by: {id: id + 1}}", "names both a column and an expression"),
        ("{path: out, partition_by: share}", "is of type double, which cannot name a folder"),
    ] {
        project.model("m", &format!("export: {export}\nsql: SELECT 1 AS id, 0.5::double AS share"));
        assert!(!project.alluvia("run").says(why).says("models/m.yaml").status.success());
    }
    assert!(!project.path("out").exists());
}

/// `ALLUVIA_FUZZ=100000` gives 400 tries.
#[test]
fn after_a_damaged_manifest_the_files_are_right_or_the_run_says_why_not() {
    let project = Project::duckdb();
    orders(&project, "");
    project.run();
    for seed in alluvia_fuzz::seeds(250) {
        let sound = project.read("out/m/_alluvia.json");
        let damaged = alluvia_fuzz::damaged(&sound, &[&sound], &mut fastrand::Rng::with_seed(seed));
        project.write("out/m/_alluvia.json", &damaged);
        project.source(&format!(
            "UPDATE source SET amount = {seed}, version = version + 1 WHERE id = 1"
        ));
        let output = project.alluvia("run");
        if !output.status.success() {
            let is_refused =
                ["its files are those of", "upgrade Alluvia"].map(|it| output.stderr.contains(it));
            assert!(is_refused.contains(&true), "seed {seed}: {output}");
            project.write("out/m/_alluvia.json", &sound);
            project.run();
        }
        assert_exported(&project, "m");
    }
}
