//! Adds the kinds of model that only the real engines run quickly to a [`Workload`](super::workload::Workload), and
//! knows the rows that clean runs would give them.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use crate::harness::Project;
use crate::readers::{files, on_duckdb};

const PRUNED: &str = "cursor: version\nsql: SELECT * FROM facts
output: {unique_key: id, max_deletes: 100, hard_deletes: delete}";
const BATCHES: &str = "batches: {column: day, size: day, begin: 2024-01-01}
sql: SELECT * FROM events WHERE day >= '{{ .batch.start }}' AND day < '{{ .batch.end }}'";

/// Each comes after the models that it reads.
pub(super) const NAMES: [&str; 9] = [
    "pruned",
    "marked",
    "exported",
    "rebuilt",
    "followed",
    "copy.facts",
    "batched",
    "daily",
    "loaded",
];

pub(super) struct OtherKinds<'a> {
    project: &'a Project,
    /// The version of each id in `facts`, whose rows change their buckets and go.
    facts: BTreeMap<u32, u32>,
    /// It is also the latest id in `events`, which has a row for each day, and the number of the latest file.
    version: u32,
}

impl<'a> OtherKinds<'a> {
    pub(super) fn new(project: &'a Project) -> Self {
        project.source(
            "CREATE TABLE facts (id int PRIMARY KEY, bucket int, version int);
             INSERT INTO facts SELECT n, n % 3, 0 FROM generate_series(0, 7) AS numbers(n);
             CREATE TABLE events AS SELECT 0 AS id, 0 AS version, DATE '2024-01-01' AS day",
        );
        for (name, keys) in [
            ("pruned", PRUNED.to_owned()),
            ("marked", PRUNED.replace("hard_deletes: delete", "hard_deletes: mark")),
            ("exported", format!("{PRUNED}\nexport: {{path: out, partition_by: bucket}}")),
            ("rebuilt", "materialize: true\nsql: SELECT * FROM facts".to_owned()),
            ("batched", BATCHES.to_owned()),
            // A hook that needs the batch gives each its own commit.
            ("daily", format!("{BATCHES}\npre_exec: SELECT '{{{{ .batch.start }}}}'")),
        ] {
            project.model(name, &format!("retry: {{delay: 0}}\n{keys}"));
        }
        for (name, keys) in [
            (
                "followed",
                "follow: {key: bucket, inputs: {pruned: bucket}}\nsql: SELECT * FROM pruned",
            ),
            ("copy", &format!("mirror: {{connector: {}, tables: [facts]}}", project.input.name())),
            (
                "loaded",
                "connector: duckdb\nfiles: data/*.csv\ncolumns: {id: integer, version: integer}\non_bad_rows: quarantine",
            ),
        ] {
            project.write(&format!("models/{name}.yaml"), keys);
        }
        let kinds = Self { project, facts: (0..8).map(|id| (id, 0)).collect(), version: 0 };
        kinds.save_file(0);
        kinds
    }

    /// The failpoint by which a run takes it for noon on the day of the latest event.
    pub(super) fn clock(&self) -> String {
        format!("now=return(2024-01-{:02}T12:00:00Z)", self.version + 1)
    }

    /// A file has one good row and one bad one.
    fn save_file(&self, id: u32) {
        let (file, version) = (format!("data/{id}.csv"), self.version);
        self.project.write(&file, &format!("id,version\n{id},{version}\n{id},bad\n"));
        let file = std::fs::File::options().write(true).open(self.project.path(&file)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000 + u64::from(version)))
            .unwrap();
    }

    /// Deletes, moves and adds a fact, adds a day and a file, and rewrites the first file. It works 30 times.
    pub(super) fn change(&mut self) {
        self.version += 1;
        let (version, gone, moved, new) =
            (self.version, self.version - 1, self.version + 3, self.version + 7);
        self.project.source(&format!(
            "DELETE FROM facts WHERE id = {gone}; INSERT INTO facts VALUES ({new}, {new} % 3, {version});
             UPDATE facts SET bucket = 3 + id % 2, version = {version} WHERE id = {moved};
             INSERT INTO events VALUES ({version}, 0, DATE '2024-01-01' + {version})"
        ));
        self.facts.remove(&gone);
        self.facts.extend([(moved, version), (new, version)]);
        self.save_file(0);
        self.save_file(version);
    }

    /// Expects the tables and the files of clean runs.
    #[track_caller]
    pub(super) fn assert_settled(&self, after: &str) {
        let (mut queries, mut expected) = (Vec::new(), Vec::new());
        let days = || 0..=self.version;
        for name in NAMES {
            let rows: Vec<_> = match name {
                "batched" | "daily" => days().map(|id| (id, 0)).collect(),
                "loaded" => {
                    days().map(|id| (id, if id == 0 { self.version } else { id })).collect()
                }
                _ => self.facts.clone().into_iter().collect(),
            };
            expected.extend(rows.iter().map(|(id, version)| format!("{name}|{id}|{version}")));
            let filter = if name == "marked" { "WHERE _deleted_at IS NULL" } else { "" };
            queries.push(format!("SELECT '{name}' AS model, id, version FROM {name} {filter}"));
        }
        queries.push("SELECT file, line::int, 0 FROM loaded_rejects".to_owned());
        expected.extend(days().map(|id| format!("data/{id}.csv|3|0")));
        expected.sort();
        assert_eq!(self.project.rows(&queries.join(" UNION ALL ")), expected, "after {after}");

        let mut facts =
            Vec::from_iter(self.facts.iter().map(|(id, version)| format!("{id},{version}")));
        facts.sort();
        let exported = on_duckdb(self.project, "SELECT id, version FROM 'out/*/*.parquet'");
        assert_eq!(exported, facts, "after {after}");
        let mut strays = files(&self.project.path("out"));
        strays.retain(|path, _| !path.ends_with("/alluvia.parquet") && path != "_alluvia.json");
        assert!(strays.is_empty(), "after {after}: {strays:?}");
    }
}
