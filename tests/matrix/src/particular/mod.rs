//! Tests of the library that need one warehouse's own SQL, or that test the suite itself.

mod globs;
mod library;
mod native_types;
mod suite;

use std::fs;
use std::path::PathBuf;

use alluvia_core::{ModelReport, OpenOptions, Project, RunOptions};
use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::adapter_paths;

/// Defines `trials` from the names of a module's functions, which panic to fail.
macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        pub(super) fn trials() -> Vec<libtest_mimic::Trial> {
            let group = module_path!().rsplit("::").next().unwrap();
            vec![$(libtest_mimic::Trial::test(format!("{group}::{}", stringify!($test)), || {
                $test();
                Ok(())
            })),+]
        }
    };
}
use tests;

pub(crate) fn trials() -> Vec<Trial> {
    let groups = [globs::trials(), library::trials(), native_types::trials(), suite::trials()];
    groups.into_iter().flatten().collect()
}

/// A project in a temporary folder, with the connector `duckdb` and perhaps `pg`.
struct Folder {
    root: TempDir,
    options: OpenOptions,
}

impl Folder {
    fn new(postgres: Option<&alluvia_test_servers::Database>) -> Self {
        let mut options = OpenOptions::default();
        options.adapter_paths = adapter_paths();
        let mut settings = "name: test\nconnectors:\n  duckdb: {driver: duckdb, \
                            path: warehouse.duckdb, auto_install_extensions: false}\n"
            .to_owned();
        if let Some(database) = postgres {
            settings +=
                &format!("  pg: {{driver: postgres, dsn: '{}'}}\n", database.isolated_dsn());
        }
        let folder = Self { root: tempfile::tempdir().unwrap(), options };
        folder.write("alluvia.yaml", &settings);
        folder
    }

    fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn project(&self) -> Project {
        Project::open(self.root.path(), self.options.clone()).unwrap()
    }

    /// Runs every model, and gives the report of the last.
    fn try_run(&self) -> ModelReport {
        self.project().run(&RunOptions::default(), |_| {}).unwrap().models.pop().unwrap()
    }

    fn run(&self) -> ModelReport {
        let report = self.try_run();
        assert_eq!(report.outcome, alluvia_core::Outcome::Succeeded, "{report:#?}");
        report
    }

    /// A script's last result on DuckDB: a line for each row, with `|` between its values.
    fn query(&self, sql: &str) -> String {
        let rows = self.project().connect("duckdb").unwrap().query(sql).unwrap().values;
        let line = |row: Vec<_>| row.iter().map(ToString::to_string).collect::<Vec<_>>().join("|");
        rows.into_iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
