//! Refuses models that are each valid, but clash with one another or with their connectors.

use std::collections::BTreeMap;

use super::{Files, Model, invalid};
use crate::{Result, Warning};

impl Files {
    pub(super) fn check_conflicts(&mut self) -> Result<()> {
        self.check_names()?;
        self.check_rejects()?;
        self.check_connectors()
    }

    fn check_names(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        for model in &self.models {
            if let Some(first) = seen.insert(model.name.to_lowercase(), &model.location) {
                let why = format!("the model `{}` is also defined in {first}", model.name);
                return Err(invalid(&model.location, why).with_hint("rename one of them"));
            }
        }
        Ok(())
    }

    fn check_rejects(&self) -> Result<()> {
        for model in self.models.iter().filter(|model| model.quarantines()) {
            let rejects = model.rejects_table();
            let writes_it = |other: &&Model| {
                (&other.output, &other.schema) == (&model.output, &model.schema)
                    && other.table.matches(&rejects)
            };
            if let Some(other) = self.models.iter().find(writes_it) {
                let why = format!(
                    "the bad rows of `{}` would go to the table of the model `{}`",
                    model.name, other.name
                );
                return Err(invalid(&model.location, why)
                    .with_hint("give one of them another `table` under `output`"));
            }
        }
        Ok(())
    }

    fn check_connectors(&mut self) -> Result<()> {
        let names = self.connector_names();
        let is_read_only = |name: &&String| self.connectors.is_read_only(name, &self.renderer);
        let read_only: Vec<_> = names.iter().filter(is_read_only).collect();
        for model in &self.models {
            if read_only.contains(&&model.output) {
                let why = format!(
                    "`{}` would be written to `{}`, which is read-only",
                    model.name, model.output
                );
                return Err(
                    invalid(&model.location, why).with_hint("give the model another output")
                );
            }
            let mut hooks = model.hooks();
            if let Some(hook) = hooks.find(|hook| read_only.contains(&&hook.connector)) {
                let why =
                    format!("this hook would run on `{}`, which is read-only", hook.connector);
                let hint = "put it under `output` to run it where the table is";
                return Err(invalid(hook.sql.location(), why).with_hint(hint));
            }
            for name in model.connectors() {
                if let Some(near) = self.connectors.meant_by(name) {
                    let why = format!("no connector `{name}` is declared; did you mean `{near}`?");
                    self.warnings.push(Warning::new(why, Some(model.location.clone())));
                }
            }
        }
        Ok(())
    }
}
