//! A project with a model of each strategy, and the tables that clean runs would give it.

use std::collections::BTreeMap;

use crate::harness::{Output, Project};

const CHANGED_DAYS: &str = "state: {sql: SELECT max(version) AS version}
sql: SELECT * FROM source {{ if incremental }} WHERE bucket IN (SELECT bucket FROM source WHERE version > {{ .state.version }}) {{ end }}";

pub(super) const MODELS: [(&str, &str); 7] = [
    (
        "appended",
        "state: {sql: SELECT max(id) AS id}
sql: SELECT id, 0 AS version FROM source {{ if incremental }} WHERE id > {{ .state.id }} {{ end }}",
    ),
    ("merged", "cursor: version\noutput: {unique_key: id}\nsql: SELECT * FROM source"),
    ("replaced", "output: {incremental_strategy: delete+insert, unique_key: bucket}"),
    ("overwritten", "output: {incremental_strategy: partition_overwrite, partition_by: bucket}"),
    (
        "partitioned",
        "partitions: {sql: 'SELECT bucket, max(version) AS version FROM source GROUP BY bucket'}
partitions_watermark: version
sql: SELECT * FROM source WHERE bucket = {{ .partition.bucket }}",
    ),
    ("windowed", "cursor: id\nsql: SELECT id, 0 AS version FROM source"),
    (
        "history",
        "snapshot: {unique_key: id, strategy: check}\nsql: SELECT * FROM source WHERE id = 0",
    ),
];

pub(super) struct Workload<'a> {
    pub project: &'a Project,
    /// The version of each id at the source.
    source: BTreeMap<u32, u32>,
    version: u32,
}

impl<'a> Workload<'a> {
    pub(super) fn new(project: &'a Project) -> Self {
        project.source("CREATE TABLE source (id int, bucket int, version int)");
        project.source("INSERT INTO source VALUES (0, 0, 0), (1, 1, 0)");
        for (name, keys) in MODELS {
            let sql = if keys.contains("sql:") { "" } else { CHANGED_DAYS };
            let incremental = if name == "history" { "" } else { "incremental: true" };
            project.model(name, &format!("retry: {{delay: 0}}\n{incremental}\n{keys}\n{sql}"));
        }
        Self { project, source: BTreeMap::from([(0, 0), (1, 0)]), version: 0 }
    }

    /// Changes the first row, and adds one.
    pub(super) fn change(&mut self) {
        self.version += 1;
        let (version, id) = (self.version, self.version + 1);
        self.project.source(&format!(
            "UPDATE source SET version = {version} WHERE id = 0; INSERT INTO source VALUES ({id}, {id} % 3, {version})"
        ));
        self.source.extend([(0, version), (id, version)]);
    }

    /// Runs, and expects the tables and states of clean runs, one for each change, and no stage.
    #[track_caller]
    pub(super) fn settles(&self, after: &str) {
        self.settles_with("", after);
    }

    /// As [`Self::settles`], with failpoints that steer the run.
    #[track_caller]
    pub(super) fn settles_with(&self, failpoints: &str, after: &str) {
        let report = Output::of(self.project.command("run --json").env("FAILPOINTS", failpoints));
        assert!(report.status.success(), "after {after}: {report}");
        let state =
            |model| report.model(model)["state"].as_object().unwrap().values().next().cloned();
        let states = ["appended", "replaced", "overwritten"].map(state);
        let tops = [self.version + 1, self.version, self.version].map(|top| Some(top.into()));
        assert_eq!(states, tops, "after {after}");

        let mut expected = Vec::new();
        for (name, keys) in MODELS {
            let rows = self.source.iter().map(|(id, version)| (*id, *version));
            let rows: Vec<_> = match name {
                "history" => (0..=self.version).map(|version| (0, version)).collect(),
                _ if keys.contains("0 AS version") => rows.map(|(id, _)| (id, 0)).collect(),
                _ => rows.collect(),
            };
            expected.extend(rows.iter().map(|(id, version)| format!("{name}|{id}|{version}")));
        }
        expected.push(format!("open|0|{}", self.version));
        expected.sort();
        let all =
            MODELS.map(|(name, _)| format!("SELECT '{name}' AS model, id, version FROM {name}"));
        let open = "SELECT 'open' AS model, id, version FROM history WHERE _is_current";
        let found = self.project.rows(&format!("{} UNION ALL {open}", all.join(" UNION ALL ")));
        assert_eq!(found, expected, "after {after}");

        let listing = match self.project.read("alluvia.yaml").contains("databricks") {
            true => "SHOW TABLES IN default",
            false => "SELECT table_name FROM information_schema.tables",
        };
        let tables =
            Output::of(self.project.command("query").arg(listing)).ok().stdout.to_lowercase();
        assert!(tables.contains("merged") && !tables.contains("_alv_"), "after {after}: {tables}");
    }
}
