//! Writes the files in `target` that other tools read after a command.

use std::path::Path;

use serde_json::{Map, Value as Json, json};

use super::{Dbt, state};
use crate::template::dbt::{DBT_VERSION, Kind};
use crate::{Error, FreshnessOutcome, Result, RunReport, SourceFreshness};

impl Dbt {
    pub(in crate::project) fn write_run(&self, root: &Path, report: &RunReport) -> Result<()> {
        let results =
            Vec::from_iter(self.dialect.results(report).into_iter().map(|(_, result)| result));
        let document = json!({
            "metadata": self.metadata("run-results/v6"),
            "results": results,
            "elapsed_time": report.seconds,
            "args": self.dialect.settings.flags,
        });
        self.write(root, Path::new("run_results.json"), &document.to_string())
    }

    pub(in crate::project) fn write_freshness(
        &self,
        root: &Path,
        sources: &[SourceFreshness],
    ) -> Result<()> {
        let result = |source: &SourceFreshness| {
            let status = match source.outcome {
                FreshnessOutcome::Passed => "pass",
                FreshnessOutcome::Warned => "warn",
                FreshnessOutcome::Failed if source.error.is_none() => "error",
                FreshnessOutcome::Failed => "runtime error",
            };
            json!({"unique_id": source.id, "status": status, "max_loaded_at": source.loaded_at, "max_loaded_at_time_ago_in_s": source.age_seconds})
        };
        let document = json!({"metadata": self.metadata("sources/v3"), "results": Vec::from_iter(sources.iter().map(result))});
        self.write(root, Path::new("sources.json"), &document.to_string())
    }

    /// Writes the SQL of models, each of which is given with its name, where dbt does.
    pub(in crate::project) fn write_compiled(
        &self,
        root: &Path,
        models: &[(&str, &str)],
    ) -> Result<()> {
        let models: std::collections::HashMap<_, _> = models.iter().copied().collect();
        for resource in self.dialect.catalog.resources.iter().filter(|it| it.kind == Kind::Model) {
            if let Some((sql, path)) = models
                .get(resource.own_name.as_str())
                .zip(resource.property("original_file_path").as_str())
            {
                self.write(
                    root,
                    &Path::new("compiled").join(&resource.package).join(path.replace("../", "")),
                    sql,
                )?;
            }
        }
        Ok(())
    }

    /// The manifest has what `graph` has, and the macros, which is what `state:modified` needs of it.
    pub(in crate::project) fn write_manifest(
        &self,
        root: &Path,
        hide: &dyn Fn(&str) -> String,
    ) -> Result<()> {
        let mut document = json!({"metadata": self.metadata("manifest/v12"), "macros": Map::new()});
        Kind::NAMED.iter().for_each(|(_, kind)| document[kind.section()] = Map::new().into());
        for resource in &self.dialect.catalog.resources {
            let mut entry = resource.to_json(&self.dialect.conventions.quotes);
            if resource.kind == Kind::Seed {
                entry["checksum"] =
                    json!({"name": "sha256", "checksum": state::checksum(resource, root)});
            }
            document[resource.kind.section()][&resource.id] = entry;
        }
        for definition in self.dialect.macros.definitions().iter().filter(|it| !it.is_built_in()) {
            document["macros"][definition.id()] =
                json!({"name": definition.name, "macro_sql": definition.text});
        }
        self.write(root, Path::new("manifest.json"), &hide(&document.to_string()))
    }

    fn metadata(&self, schema: &str) -> Json {
        json!({
            "dbt_schema_version": format!("https://schemas.getdbt.com/dbt/{schema}.json"),
            "dbt_version": DBT_VERSION,
            "generated_at": format!("{:.6}", jiff::Timestamp::now()),
            "invocation_id": self.dialect.invocation_id,
            "invocation_started_at": format!("{:.6}", self.dialect.started),
            "env": {},
        })
    }

    fn write(&self, root: &Path, name: &Path, text: &str) -> Result<()> {
        let path = root.join(&self.target_path).join(name);
        let write = || std::fs::write(&path, text);
        write()
            .or_else(|_| {
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| write())
            })
            .map_err(|error| Error::project(format!("cannot write {}: {error}", path.display())))
    }
}
