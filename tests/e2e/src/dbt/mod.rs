//! dbt projects run as they are.

mod additions;
mod checks;
mod comparison;
mod models;
mod packages;
mod profiles;
mod seeds;
mod selectors;
mod warehouses;

use crate::harness::{Engine, Project};

/// A dbt project named `shop` on DuckDB, with these files.
pub(crate) fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty(Engine::DuckDb, Engine::DuckDb);
    project.write("dbt_project.yml", "name: shop\nprofile: shop\n");
    write_profile(&project, "main");
    files.iter().for_each(|(file, text)| project.write(file, text));
    project
}

/// Writes a `profiles.yml` whose one target is the project's warehouse.
fn write_profile(project: &Project, schema: &str) {
    let keys = match project.output {
        Engine::DuckDb => {
            "path: warehouse.duckdb, config_options: {autoinstall_known_extensions: false}".into()
        }
        Engine::Postgres => {
            let it = project.postgres();
            format!(
                "host: {}, port: {}, user: {}, password: '{}', dbname: {}, sslmode: disable",
                it.host, it.port, it.user, it.password, it.name
            )
        }
    };
    let target = format!("{{type: {}, schema: {schema}, {keys}}}", project.output.name());
    project
        .write("profiles.yml", &format!("shop:\n  target: dev\n  outputs:\n    dev: {target}\n"));
}

/// Each `unique_id` in one of the files in `target`, with its status.
fn statuses(project: &Project, file: &str) -> Vec<String> {
    let document: serde_json::Value =
        serde_json::from_str(&project.read(&format!("target/{file}"))).unwrap();
    let results = document["results"].as_array().unwrap().iter();
    let mut lines: Vec<_> = results
        .map(|it| ["unique_id", "status"].map(|key| it[key].as_str().unwrap()).join(" "))
        .collect();
    lines.sort();
    lines
}
