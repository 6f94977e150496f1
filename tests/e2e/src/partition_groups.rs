//! Small partitions share commits, and leave the table, the ledger and the report as if each had been committed alone.
//!
//! The model `alone` reads two partitions at once, so it never groups them.

use crate::faults::crashes::kill;
use crate::harness::{Output, Project};

on_every_route!(a_group_writes_and_counts_as_its_partitions_would_alone);
on_each_warehouse!(
    a_partition_that_fails_in_a_group_fails_alone,
    a_kill_in_a_group_loses_no_partition_and_repeats_none,
    a_query_that_reads_its_own_table_sees_every_earlier_partition,
);

/// On a slow machine, groups would otherwise end early.
const NO_TIME: &str = "no_time_passes=return";
const LIST: &str = "incremental: true
partitions: {sql: 'SELECT part, version FROM parts ORDER BY part'}
partitions_watermark: version";
const OWN_ROWS: &str = "SELECT part, n, val FROM source WHERE part = {{ .partition.part }}";

/// Twenty partitions, of which every seventh is empty. The others have a row twice.
fn twenty(project: &Project) {
    project.source(
        "CREATE TABLE parts AS SELECT part, 1 AS version FROM generate_series(1, 20) AS p(part);
         CREATE TABLE source AS SELECT part, least(n, 3) AS n, CAST('old' AS text) AS val
         FROM parts, generate_series(1, 4) AS numbers(n) WHERE part % 7 <> 0",
    );
}

fn run(project: &Project, arguments: &str) -> Output {
    Output::of(project.command(arguments).env("FAILPOINTS", NO_TIME))
}

/// Each partition's key, counts and error, as the ledger has them.
fn entries(project: &Project, model: &str) -> Vec<String> {
    let sql = format!(
        "SELECT partition_key, entry FROM _alluvia.partitions WHERE target LIKE '%.{model}'"
    );
    let outcome = |row: &String| {
        let (key, entry) = row.split_once('|').unwrap();
        let entry: serde_json::Value = serde_json::from_str(entry).unwrap();
        format!("{key} {} {}", entry["counts"], entry["error"].is_string())
    };
    project.rows(&sql).iter().map(outcome).collect()
}

fn a_group_writes_and_counts_as_its_partitions_would_alone(project: &Project) {
    twenty(project);
    project.model("grouped", &format!("{LIST}\nsql: {OWN_ROWS}"));
    project.model("alone", &format!("{LIST}\npartitions_concurrency: 2\nsql: {OWN_ROWS}"));
    let follow = "follow={'key': 'part', 'inputs': {'grouped': 'part'}}";
    let sums = "SELECT part, count(*) AS n, max(val) AS val FROM";
    project.write(
        "models/sums.sql",
        &format!("{{{{ config({follow}) }}}} {sums} {{{{ ref('grouped') }}}} GROUP BY part"),
    );
    let changes = [
        "SELECT 1",
        "UPDATE source SET val = 'real' WHERE part % 2 = 0 AND n = 1; DELETE FROM source WHERE part IN (5, 11);
         INSERT INTO source VALUES (7, 1, NULL), (9, 3, 'old'); UPDATE parts SET version = 2",
        // The thirteenth is too large to join, and the last ones are new.
        "INSERT INTO source SELECT 13, n, 'many' FROM generate_series(1, 20001) AS numbers(n);
         INSERT INTO source VALUES (22, 1, 'new'); UPDATE parts SET version = 3; INSERT INTO parts VALUES (21, 1), (22, 1)",
        "DELETE FROM source WHERE part > 2; UPDATE parts SET version = 4",
    ];
    for change in changes {
        project.source(change);
        let ran = run(project, "run --json --log-level debug").ok();
        for field in ["rows", "partitions"] {
            assert_eq!(ran.model("grouped")[field], ran.model("alone")[field], "{change}");
        }
        assert_eq!(project.table("grouped"), project.table("alone"));
        assert_eq!(entries(project, "grouped"), entries(project, "alone"));
        assert_eq!(project.table("sums"), project.rows(&format!("{sums} alone GROUP BY part")));
        let commits = ran.stderr.matches(r#""model":"grouped","message":"commit""#).count();
        assert!((1..14).contains(&commits), "{commits} commits after {change}");
    }
    // Releases delete superseded entries by their numbers, so no two may share one.
    let shared = "SELECT seq FROM _alluvia.partitions GROUP BY target, seq HAVING count(*) > 1";
    assert_eq!(project.rows(shared), [""; 0]);
    project.assert_no_stage_is_left();
}

fn a_partition_that_fails_in_a_group_fails_alone(project: &Project) {
    twenty(project);
    project.source(
        "UPDATE source SET val = 'bad' WHERE part = 6; UPDATE source SET val = 'x' WHERE part = 18",
    );
    let sql =
        format!("{OWN_ROWS} AND CAST(CASE WHEN val = 'x' THEN val ELSE '1' END AS integer) = 1");
    project.model(
        "grouped",
        &format!("{LIST}\ntests: [{{name: good, assert: val <> 'bad'}}]\nsql: {sql}"),
    );

    let ran = run(project, "run --json").exits(1);

    assert_eq!(ran.model("grouped")["partitions"]["succeeded"], 18);
    let errored = project.alluvia("partitions grouped --errored --json").ok().json();
    let errored =
        errored["partitions"].as_array().unwrap().iter().map(|it| it["values"]["part"].clone());
    assert_eq!(Vec::from_iter(errored), [6, 18]);
    let stored = "SELECT part, n, val FROM grouped";
    assert_eq!(
        project.rows(stored),
        project.rows("SELECT * FROM source WHERE part NOT IN (6, 18)")
    );
    project.source("UPDATE source SET val = 'good' WHERE part IN (6, 18)");
    assert_eq!(project.run().model("grouped")["partitions"]["succeeded"], 2);
    assert_eq!(project.rows(stored), project.table("source"));
}

fn a_kill_in_a_group_loses_no_partition_and_repeats_none(project: &Project) {
    twenty(project);
    project.model("grouped", &format!("{LIST}\nsql: {OWN_ROWS}"));
    for (version, step) in ["after_write", "after_commit", "after_stage"].into_iter().enumerate() {
        project.source(&format!(
            "UPDATE source SET val = '{step}' WHERE n > 1; UPDATE parts SET version = {version}"
        ));
        let skipped = if step == "after_stage" { 6 } else { 4 };
        kill(project, "run", &format!("{NO_TIME};{step}={skipped}*off->return(abort)"));
        project.run();
        assert_eq!(project.rows("SELECT part, n, val FROM grouped"), project.table("source"));
        project.assert_no_stage_is_left();
    }
}

fn a_query_that_reads_its_own_table_sees_every_earlier_partition(project: &Project) {
    project.source("CREATE TABLE parts AS SELECT 1 AS part, 1 AS version");
    let before = "{{ if incremental }} (SELECT count(*) FROM running) {{ else }} CAST(0 AS bigint) {{ end }}";
    project.model("running", &format!("{LIST}\nsql: SELECT {before} AS earlier"));
    project.run();
    project.source("INSERT INTO parts SELECT part, 1 FROM generate_series(2, 9) AS p(part)");

    run(project, "run").ok();

    assert_eq!(
        project.rows("SELECT earlier FROM running"),
        ["0", "1", "2", "3", "4", "5", "6", "7", "8"]
    );
}

#[test]
fn a_file_is_read_in_the_types_that_the_files_before_it_have_settled() {
    let project = Project::duckdb();
    project.model("files", "files: data/*.csv\non_bad_rows: quarantine\noutput: {on_schema_change: evolve}\ncolumns: {id: integer}");
    let notes = ["", "", "", "", "words", "007", "7", "", "more", "8"];
    for (id, note) in notes.iter().enumerate() {
        let bad = if id == 8 { "none,x\n" } else { "" };
        project.write(&format!("data/{id}.csv"), &format!("id,note\n{id},{note}\n{bad}"));
    }

    run(&project, "run").ok();

    let rows = project.rows("SELECT id, note FROM files WHERE note IS NOT NULL");
    assert_eq!(rows, ["4|words", "5|007", "6|7", "8|more", "9|8"]);
    assert_eq!(project.rows("SELECT file, row_text FROM files_rejects"), ["data/8.csv|none,x"]);
}
