//! Folders of files, and contracts on columns.

mod bad_rows;
mod buckets;
mod clouds;
mod columns;
mod damaged;
mod doubts;
mod loading;
mod names;
mod saved;

use crate::harness::{Engine, Project};

/// A project whose files DuckDB reads, and whose tables are on `output`.
fn writing_to(output: Engine) -> Project {
    Project::between(Engine::DuckDb, output)
}

/// Writes a file whose time differs from any that it had before, however coarse the clock is.
fn save(project: &Project, file: &str, bytes: impl AsRef<[u8]>) {
    let path = project.path(file);
    let before = path.metadata().and_then(|metadata| metadata.modified()).ok();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    if let Some(before) = before {
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.set_modified(before + std::time::Duration::from_secs(1)).unwrap();
    }
}

/// Each column of a table with its type, less Alluvia's own.
fn types(project: &Project, table: &str) -> Vec<String> {
    project.rows(&format!(
        "SELECT column_name, lower(data_type) AS type FROM information_schema.columns \
         WHERE table_name = '{table}' AND column_name <> '_alluvia_partition'"
    ))
}

/// Makes two tests of a function that takes a new project: into DuckDB, and into Postgres.
macro_rules! into_each_warehouse {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_routes!($test: duckdb(DuckDb, DuckDb), postgres(DuckDb, Postgres));
        }
    )+};
}
use into_each_warehouse;
