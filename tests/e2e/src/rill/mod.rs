//! A Rill project runs as it is, and does what Rill's manual says of incremental models.

mod change_modes;
mod incremental;
mod leniency;
mod schema_changes;
mod sources;

use crate::harness::{Engine, Project};

const REFRESH: &str = "project refresh --local --model events";
const FULL_REFRESH: &str = "project refresh --local --model events --full";
const MODEL: &str = "models/events.yaml";

/// A Rill project whose connector `bigquery` is Postgres, after `sources` has run there.
fn project(sources: &str) -> Project {
    let project = Project::empty(Engine::Postgres, Engine::DuckDb);
    project.write("rill.yaml", "compiler: rillv1\ndisplay_name: Shop\nolap_connector: duckdb\n");
    project.write(".env", &format!("DSN={}\n", project.postgres().dsn()));
    project.write(
        "connectors/bigquery.yaml",
        "type: connector\ndriver: postgres\ndsn: \"{{ .env.DSN }}\"\n",
    );
    project.write(
        "connectors/duckdb.yaml",
        "type: connector\ndriver: duckdb\npath: rill.duckdb\nauto_install_extensions: false\n",
    );
    project.source(sources);
    project
}

/// Writes the model `events`: incremental, from `bigquery`, with these further keys.
fn write_model(project: &Project, keys: &str) {
    project.write(MODEL, &format!("type: model\nincremental: true\nconnector: bigquery\n{keys}\n"));
}
