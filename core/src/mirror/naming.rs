//! Gives each of a mirror's tables its name and its model.

use std::collections::HashMap;

use alluvia_abi::{Description, Render, SourceTable};

use super::listing::{Known, Listing, usual_for};
use crate::plan::sql::{column, select, table, unnamed};
use crate::project::{Mirror, MirroredTable, Model, Part, READER};
use crate::{Error, Result};

impl Listing<'_> {
    /// Makes a model of each table, which comes with whether it is gone. Earlier ones get their names first.
    pub(super) fn models(
        &self,
        mirror: &Mirror,
        tables: Vec<(SourceTable, bool)>,
        known: &Known,
        origin: &[String],
    ) -> Result<Vec<Model>> {
        let writes: HashMap<_, _> =
            known.values().map(|state| (&state.source, state.writes)).collect();
        let (whole, usual) = (self.mirror, self.usual_schema());
        let output = self.project.connector(&whole.output)?;
        let mut holders = HashMap::new();
        for model in &self.taken {
            let is_beside = model.output == whole.output
                && output.schema_of(model).matches(output.schema_of(whole));
            for name in is_beside
                .then_some(model.table.as_str())
                .into_iter()
                .chain(whole.table_named(&model.name))
            {
                holders.insert(name.to_lowercase(), format!("the model {}", model.name));
            }
        }
        let mut models = Vec::new();
        for (source, is_gone) in tables {
            let (name, full) =
                (self.name_of(mirror, &source.name, &usual), source.name.to_string());
            if let Some(holder) = holders.get(&name.as_str().to_lowercase()) {
                let hint = match mirror.is_copy {
                    true => "copy it into another `--schema`".to_owned(),
                    false => {
                        format!("give it another under `options`, as in `{full}: {{table: NAME}}`")
                    }
                };
                let problem =
                    Error::project(format!("{full} would get the name {name}, which {holder} has"));
                let mut free =
                    (1..).map(|n| if n == 1 { full.clone() } else { format!("{full}.{n}") });
                let free = free
                    .find(|name| !holders.contains_key(&name.to_lowercase()))
                    .unwrap_or_default();
                models.push(
                    whole.of_part(&free.as_str().into(), Part::Refused(problem.with_hint(hint))),
                );
                holders.insert(free.to_lowercase(), full);
                continue;
            }
            holders.insert(name.as_str().to_lowercase(), full);
            let options = mirror.options_of(&source.name, usual_for(&source.name, &usual));
            let writes = writes.get(&source.name).copied().unwrap_or(0);
            let table = MirroredTable { source, options, is_gone, origin: origin.to_vec(), writes };
            let sql = self.sql_of(&table);
            let mut model = whole.of_table(&name, table, &sql);
            if whole.input == whole.output && output.has_feature(Description::SNAPSHOTS) {
                model.input += READER;
            }
            models.push(model);
        }
        Ok(models)
    }

    fn sql_of(&self, MirroredTable { source, options, .. }: &MirroredTable) -> String {
        let columns = options.include_columns.iter().flatten().map(|name| unnamed(column(name)));
        let query = Render::Query(select(table(&source.name, "t"), columns).into());
        let sql = self.project.connector(&self.mirror.input).and_then(|input| input.render(query));
        let left_out =
            options.exclude_columns.iter().map(|name| format!("-- without {:?}\n", name.as_str()));
        String::from_iter(left_out) + &sql.unwrap_or_default()
    }
}
