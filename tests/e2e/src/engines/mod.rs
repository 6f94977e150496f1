//! What is particular to DuckDB or to Postgres.

mod duckdb_files;
mod duckdb_refresh;
mod libpq;
mod misfits;
mod publications;
mod search_path;

use crate::harness::Project;

/// Runs a command that must fail the model, and gives the error's message and hint.
#[track_caller]
fn failure(project: &Project, arguments: &str, model: &str) -> (String, String) {
    let report = project.alluvia(&format!("{arguments} --json")).exits(1).model(model);
    let text = |key: &str| report["error"][key].as_str().unwrap_or_default().to_owned();
    (text("message"), text("hint"))
}

/// The pieces of a hint that stand between backticks.
fn code_in(hint: &str) -> Vec<&str> {
    hint.split('`').skip(1).step_by(2).collect()
}
