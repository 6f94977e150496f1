//! A run is killed at each of its steps, and the next run leaves what one clean run would.
//! Warehouses whose transactions cannot hold DDL have further steps, which these two never reach.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use super::append_by_state;
use crate::harness::{Output, Project};

pub(crate) const STEPS: [&str; 6] =
    ["after_lock", "after_stage", "before_write", "after_write", "before_commit", "after_commit"];

on_every_route!(
    a_first_load_lands_once,
    an_append_lands_once,
    a_merge_lands_once,
    a_full_refresh_is_all_or_nothing,
    each_partition_lands_once,
    a_partitioned_full_refresh_resumes_and_swaps_once,
    an_error_at_any_step_before_the_commit_changes_nothing,
);

#[track_caller]
pub(crate) fn kill(project: &Project, arguments: &str, failpoint: &str) {
    // No core dump, whatever the machine's limit.
    let script = format!("ulimit -c 0; FAILPOINTS='{failpoint}' exec alluvia {arguments}");
    let output = project.shell(&script);
    assert!(output.status.signal().is_some(), "{failpoint} was not reached\n{output}");
}

pub(crate) fn abort_at(step: &str) -> String {
    format!("{step}=return(abort)")
}

fn ids(last: usize) -> Vec<String> {
    let mut ids: Vec<_> = (1..=last).map(|id| id.to_string()).collect();
    ids.sort();
    ids
}

fn a_first_load_lands_once(project: &Project) {
    append_by_state(project, "");
    for step in STEPS {
        let model = format!("copy_{step}");
        project.write(&format!("models/{model}.yaml"), &project.read("models/copy.yaml"));
        kill(project, &format!("run {model}"), &abort_at(step));
        project.alluvia(&format!("run {model}")).ok();
        assert_eq!(project.table(&model), ["1"], "{step}");
    }
    project.assert_no_stage_is_left();
}

fn an_append_lands_once(project: &Project) {
    append_by_state(project, "");
    project.run();
    for (id, step) in (2..).zip(STEPS) {
        project.source(&format!("INSERT INTO source VALUES ({id})"));
        kill(project, "run", &abort_at(step));
        let report = project.run().model("copy");
        assert_eq!(report["rows"]["inserted"], u8::from(step != "after_commit"), "{step}");
        assert_eq!(report["state"], json!({"id": id}), "{step}");
    }
    assert_eq!(project.table("copy"), ids(STEPS.len() + 1));
    project.assert_no_stage_is_left();
}

fn a_merge_lands_once(project: &Project) {
    project.source("CREATE TABLE source (id int, version int); INSERT INTO source VALUES (1, 1)");
    let model =
        "incremental: true\ncursor: version\noutput: {unique_key: id}\nsql: SELECT * FROM source";
    project.model("copy", model);
    project.run();
    let mut expected = vec!["1|1".to_owned()];
    for (n, step) in (2..).zip(STEPS) {
        project.source(&format!(
            "UPDATE source SET version = {n} WHERE id = 1; INSERT INTO source VALUES ({n}, {n})"
        ));
        let before = expected.clone();
        expected[0] = format!("1|{n}");
        expected.push(format!("{n}|{n}"));
        kill(project, "run", &abort_at(step));
        let whole = if step == "after_commit" { &expected } else { &before };
        assert_eq!(&project.table("copy"), whole, "{step}");
        project.run();
        assert_eq!(project.table("copy"), expected, "{step}");
    }
    project.assert_no_stage_is_left();
}

fn a_full_refresh_is_all_or_nothing(project: &Project) {
    append_by_state(project, "");
    project.run();
    project.source("UPDATE source SET id = 0");
    for step in STEPS {
        kill(project, "run --full-refresh", &abort_at(step));
        let id = u8::from(step != "after_commit");
        assert_eq!(project.table("copy"), [id.to_string()], "{step}");
        assert_eq!(project.run().model("copy")["state"], json!({"id": id}), "{step}");
    }
    project.assert_no_stage_is_left();
}

fn an_error_at_any_step_before_the_commit_changes_nothing(project: &Project) {
    append_by_state(project, "");
    project.run();
    project.source("INSERT INTO source VALUES (2)");
    for step in STEPS.into_iter().filter(|step| *step != "after_commit") {
        for arguments in ["run", "run --full-refresh"] {
            let failpoint = format!("{step}=return(error)");
            Output::of(project.command(arguments).env("FAILPOINTS", failpoint)).exits(1);
        }
        project.assert_no_stage_is_left();
    }
    assert_eq!(project.table("copy"), ["1"]);
    project.run();
    assert_eq!(project.table("copy"), ["1", "2"]);
}

fn partitioned(project: &Project) {
    project.source("CREATE TABLE source (id int, version int)");
    project.source("INSERT INTO source VALUES (1, 0), (2, 0), (3, 0)");
    project.model(
        "copy",
        "
        incremental: true
        partitions: {sql: SELECT id FROM source ORDER BY id}
        sql: SELECT * FROM source WHERE id = {{ .partition.id }}
        output: {incremental_strategy: append}",
    );
}

fn each_partition_lands_once(project: &Project) {
    partitioned(project);
    for (round, step) in STEPS.into_iter().rev().enumerate() {
        project.source(&format!("INSERT INTO source VALUES ({0} + 4, 0), ({0} + 5, 0)", 2 * round));
        // The lock is taken once for all partitions; the other steps strike the second one.
        let skip = if step == "after_lock" { "" } else { "1*off->" };
        kill(project, "run", &format!("{step}={skip}return(abort)"));
        project.run();
        assert_eq!(project.rows("SELECT id FROM copy"), ids(2 * round + 5), "{step}");
    }
    assert_eq!(project.run().model("copy")["partitions"]["succeeded"], 0);
    project.assert_no_stage_is_left();
}

fn a_partitioned_full_refresh_resumes_and_swaps_once(project: &Project) {
    partitioned(project);
    project.run();
    // The first commit records the refresh, the next three land partitions, and the fifth swaps.
    let kills = [
        ("before_write=2*off->return(abort)", 2),
        ("after_write=2*off->return(abort)", 2),
        ("before_commit=3*off->return(abort)", 1),
        ("after_commit=2*off->return(abort)", 1),
        ("before_swap=return(abort)", 0),
        ("before_commit=4*off->return(abort)", 0),
    ];
    let versions = || project.rows("SELECT version FROM copy");
    for (version, (failpoint, left)) in (1..).zip(kills) {
        project.source(&format!("UPDATE source SET version = {version}"));
        kill(project, "run --full-refresh", failpoint);
        assert_eq!(versions(), vec![(version - 1).to_string(); 3], "{failpoint}");
        assert_eq!(project.run().model("copy")["partitions"]["succeeded"], left, "{failpoint}");
        assert_eq!(versions(), vec![version.to_string(); 3], "{failpoint}");
    }
    project.source("UPDATE source SET version = 9");
    kill(project, "run --full-refresh", "after_commit=4*off->return(abort)");
    assert_eq!(project.run().model("copy")["partitions"]["succeeded"], 0);
    assert_eq!(versions(), ["9"; 3]);
    project.assert_no_stage_is_left();
}
