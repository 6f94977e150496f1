//! Snapshots, whose history no hint may discard unless it says so.

use super::{YAML, across, given, loaded, postgres, stuck};
use crate::harness::Project;

const SOURCE: &str = "CREATE TABLE src AS SELECT 1 AS id, 1 AS n";
const CHECK: &str = "snapshot: {unique_key: id, strategy: check}\nsql: SELECT id, n FROM src";

/// The snapshot `m`, with two versions of one row.
fn with_history() -> Project {
    let project = loaded(across(), SOURCE, CHECK);
    project.source("UPDATE src SET n = 2");
    project.run();
    project
}

#[test]
fn a_change_that_history_cannot_follow_is_undone_or_discards_it() {
    let block = "snapshot: {unique_key: id, strategy: check}";
    let refused = |from, to, arguments| {
        let project = with_history();
        project.edit(YAML, from, to);
        stuck(project, arguments, "holds a snapshot's history")
    };
    refused("key: id", "key: n", "run")
        .edit("undo", YAML, "key: n", "key: id")
        .gives("n FROM m", &["1", "2"]);
    for (from, to, arguments) in [
        ("key: id", "key: n", "run"),
        ("key: id", "key: n", "refresh --model m --full"),
        (block, "materialize: true", "run"),
        (block, "cursor: n", "run"),
    ] {
        refused(from, to, arguments).paste("--reset-history").for_good().gives("n FROM m", &["2"]);
    }
}

#[test]
fn a_table_that_is_no_snapshot_is_replaced_by_one() {
    for rows in ["true", "false"] {
        let source = format!("{SOURCE}; CREATE TABLE m AS SELECT 7 AS id, 7 AS n WHERE {rows}");
        let user = stuck(given(postgres(), &source, CHECK), "run", "it is not a snapshot");
        user.paste("--reset-history").for_good().gives("id, _is_current FROM m", &["1|true"]);
    }
}

#[test]
fn history_is_reset_once_the_snapshot_is_named() {
    let user = stuck(with_history(), "run --reset-history", "needs the snapshot named");
    let command = format!("{} {}", user.typed, user.quoted("--select").replace("NAME", "m"));
    user.retype("add", &command).gives("n FROM m", &["2"]);
}

#[test]
fn an_updated_at_that_is_no_time_is_made_one_or_not_used() {
    for (value, trouble, words, mended) in [
        ("NULL::timestamp", "is NULL for id=1", "COALESCE", "COALESCE(at, '2024-01-01')"),
        ("1700000000", "is a number", "timestamp", "to_timestamp(at)"),
    ] {
        let refused = || {
            let source = format!("CREATE TABLE src AS SELECT 1 AS id, {value} AS at");
            let yaml = "snapshot: {unique_key: id, strategy: timestamp}
sql: SELECT id, at AS updated_at FROM src";
            stuck(given(across(), &source, yaml), "run", trouble)
        };
        refused().edit(words, YAML, "at AS", &format!("{mended} AS")).gives("id FROM m", &["1"]);
        refused().edit("`check`", YAML, "timestamp", "check").gives("id FROM m", &["1"]);
    }
}

#[test]
fn a_snapshot_that_has_drifted_is_offered_no_repair() {
    let project = with_history();
    project.source("UPDATE src SET id = 2");
    let found = project.alluvia("verify").exits(1).prints("1 missing, 1 extra");
    let mut offers = found.stderr.lines().filter(|line| line.contains("--repair"));
    assert!(offers.all(|line| line.ends_with("except in a snapshot")), "{found}");
}
