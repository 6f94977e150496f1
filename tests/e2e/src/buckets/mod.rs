//! Files in buckets: listing them as partitions, and reading them with DuckDB.

mod connectors;
mod exporting;
mod listing;
mod reading;

use alluvia_test_servers::S3;

use crate::harness::{Output, Project};

/// A connector's keys for the S3 stand-in, or for a server in its place.
fn s3_keys(endpoint: &str) -> String {
    let (id, secret) = (S3::ACCESS_KEY_ID, S3::SECRET_ACCESS_KEY);
    format!(
        "driver: s3, endpoint: '{endpoint}', aws_access_key_id: {id}, aws_secret_access_key: {secret}"
    )
}

fn declare(project: &Project, name: &str, keys: &str) {
    project.append("alluvia.yaml", &format!("  {name}: {{{keys}}}\n"));
}

/// Writes the model `files`, which has a row for each partition and reads no file.
fn list_model(project: &Project, glob: &str) {
    let sql = "sql: SELECT '{{ .partition.uri }}' AS uri";
    let keys = format!("incremental: true\nretry: {{attempts: 1}}\npartitions:\n  glob: {glob}");
    project.model("files", &format!("{keys}\n{sql}"));
}

/// One value of each partition that a glob has.
#[track_caller]
fn listed(project: &Project, glob: &str, value: &str) -> Vec<String> {
    list_model(project, glob);
    let list = project.alluvia("partitions files --json").ok().json();
    let text = |partition: &serde_json::Value| partition["values"][value].as_str().map(Into::into);
    list["partitions"].as_array().unwrap().iter().map(text).collect::<Option<_>>().unwrap()
}

/// How many partitions of `files` a run listed, and how many it ran.
#[track_caller]
fn counts(run: &Output) -> (u64, u64) {
    let counts = &run.model("files")["partitions"];
    (counts["listed"].as_u64().unwrap(), counts["succeeded"].as_u64().unwrap())
}
