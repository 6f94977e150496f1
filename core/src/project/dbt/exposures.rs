//! Reads the resources that nothing builds: exposures, metrics, semantic models and saved queries. Selectors and `graph`
//! know them.

use serde_json::json;

use super::descriptions::Description;
use super::nodes::in_file;
use super::{Draft, Loader, config, entries, items, object, text, texts};
use crate::template::dbt::{Kind, Parsed};
use crate::{Result, Warning};

impl Loader<'_, '_> {
    pub(super) fn read_exposures(&mut self) -> Result<()> {
        let mut counts = Vec::new();
        for kind in [Kind::Exposure, Kind::Metric, Kind::SemanticModel, Kind::SavedQuery] {
            let descriptions = self.take_descriptions(kind.section());
            counts.extend(
                (!descriptions.is_empty())
                    .then(|| format!("{} {}", descriptions.len(), kind.name())),
            );
            for description in &descriptions {
                let Description { package, name, entry, file, location, .. } = description;
                let mut resource = in_file(kind, package, name, file, location.clone());
                config::apply(&mut resource, &self.packages, &[description.config()]);
                if kind == Kind::Exposure {
                    resource
                        .properties
                        .extend(object(&json!({"maturity": null, "url": null, "label": null})));
                }
                let given = entries(entry)
                    .filter(|(key, _)| !["config", "depends_on"].contains(&key.as_str()));
                resource.properties.extend(given.map(|(key, value)| (key.clone(), value.clone())));
                resource.properties.insert("tags".to_owned(), texts(&entry["tags"]).into());
                let mut parsed = Parsed::default();
                let calls = items(&entry["depends_on"])
                    .iter()
                    .chain(items(&entry["model"]))
                    .filter_map(text);
                for call in calls.filter(|call| !call.trim_start().starts_with("metric")) {
                    self.dialect.parse(&resource, &format!("{{{{ {call} }}}}"), &mut parsed)?;
                }
                self.drafts.push(Draft { resource, references: parsed.references });
            }
        }
        if !counts.is_empty() {
            self.warnings.push(Warning::new(
                format!("these are read, and have nothing to build: {}", counts.join(", ")),
                None,
            ));
        }
        Ok(())
    }
}
