//! What other programs read: the published copy of a DuckDB file, and a model's Parquet files.

mod export;
mod export_faults;
mod export_values;
mod publish;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use crate::harness::{Output, Project};

/// Each file below a folder, with what tells it from one that has replaced it.
pub(crate) fn files(folder: &Path) -> BTreeMap<String, (u64, SystemTime)> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().into_iter().flatten().map(Result::unwrap) {
        let (name, file) = (entry.file_name().into_string().unwrap(), entry.metadata().unwrap());
        if file.is_dir() {
            found.extend(
                files(&entry.path()).into_iter().map(|(path, id)| (format!("{name}/{path}"), id)),
            );
        } else {
            found.insert(name, (file.ino(), file.modified().unwrap()));
        }
    }
    found
}

/// A project of its own, which reads the file at `path` in another.
pub(crate) fn reader_of(project: &Project, path: &str) -> Project {
    let reader = Project::duckdb();
    let path = format!("path: '{}', mode: read", project.path(path).display());
    reader.edit("alluvia.yaml", "path: warehouse.duckdb", &path);
    reader
}

/// The sorted rows of a query on the project's own DuckDB, whatever its default connector is.
#[track_caller]
pub(crate) fn on_duckdb(project: &Project, sql: &str) -> Vec<String> {
    let output = Output::of(project.command("query -c duckdb --format csv").arg(sql)).ok();
    let mut rows: Vec<_> = output.stdout.lines().skip(1).map(str::to_owned).collect();
    rows.sort();
    rows
}

/// The files in `out/NAME` have the rows of the table with that name.
#[track_caller]
pub(crate) fn assert_exported(project: &Project, name: &str) {
    let sorted = |connector: &[&str], sql: String| {
        let json = Output::of(project.command("query --json").args(connector).arg(sql)).ok().json();
        let mut rows: Vec<_> = json.as_array().unwrap().iter().map(ToString::to_string).collect();
        rows.sort();
        rows
    };
    let glob = format!("out/{}/**/alluvia.parquet", name.replace('.', "/"));
    let read = format!("FROM read_parquet('{glob}', hive_partitioning = false)");
    assert_eq!(sorted(&["-c", "duckdb"], read), sorted(&[], format!("SELECT * FROM {name}")));
}

/// Does `work`, and names the folders in `out/m` whose files it wrote or removed. A removed one has a minus before it.
fn rewritten_by<T>(project: &Project, work: impl FnOnce() -> T) -> Vec<String> {
    let before = files(&project.path("out/m"));
    work();
    let after = files(&project.path("out/m"));
    let written = after.iter().filter(|(path, id)| before.get(*path) != Some(id));
    let removed = before.keys().filter(|path| !after.contains_key(*path));
    let paths = written.map(|(path, _)| path.clone()).chain(removed.map(|path| format!("-{path}")));
    let folder =
        |path: String| Some(path.strip_suffix("alluvia.parquet")?.trim_end_matches('/').into());
    paths.filter_map(folder).collect()
}

/// A command that aborts at a failpoint.
#[track_caller]
fn killed_at(project: &Project, point: &str, command: &str) {
    let script = format!("ulimit -c 0; FAILPOINTS='{point}=return(abort)' exec alluvia {command}");
    let output = project.shell(&script);
    assert_eq!(output.status.code(), None, "{output}");
}

/// Three days of orders, which `m` merges and exports by day.
fn orders(project: &Project, keys: &str) {
    project.source(
        "CREATE TABLE source (id int, day date, amount int, version int);
         INSERT INTO source VALUES (1, '2024-01-01', 10, 1), (2, '2024-01-02', 20, 1),
                                   (3, '2024-01-02', 30, 1), (4, '2024-01-03', 40, 1)",
    );
    let output = "output: {unique_key: id, hard_deletes: delete, max_deletes: 100, on_schema_change: evolve}";
    let export = "export: {path: out/m, partition_by: day}";
    project.model(
        "m",
        &format!("cursor: version\n{output}\n{export}\nsql: SELECT * FROM source\n{keys}"),
    );
}
