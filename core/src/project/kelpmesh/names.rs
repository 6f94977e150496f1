//! Lets SQL name a model that has a `schema` by its bare name, as it can in KelpMesh, where `schema` has no effect.

use std::collections::HashMap;

use super::super::{Files, Model, column_tests};
use super::is_sql_file;
use crate::Result;
use crate::template::{Renderer, Template, with_tables_renamed};

pub(super) fn qualify(renderer: &Renderer, files: &mut Files) -> Result<()> {
    // A name that two tables have is left to the warehouse.
    let mut meant = HashMap::new();
    for model in files.models.iter().filter(|model| model.output == files.default_connector) {
        let name = (model.schema.is_some() && is_sql_file(model)).then(|| model.name.clone());
        meant.entry(table_of(model)).and_modify(|name| *name = None).or_insert(name);
    }
    if meant.values().all(Option::is_none) {
        return Ok(());
    }
    let qualified = |template: &Template, except: Option<&str>| {
        template.with_sql_edited(|sql| {
            Ok(with_tables_renamed(sql, |parts| {
                let [table] = parts else { return None };
                let name = meant
                    .get(&table.to_lowercase())?
                    .as_deref()
                    .filter(|name| Some(*name) != except)?;
                Some(column_tests::table_of(name))
            }))
        })
    };
    let is_here = |model: &&mut Model| is_sql_file(model) && model.input == files.default_connector;
    for model in files.models.iter_mut().filter(is_here) {
        // A first run cannot read the model's own table, so there its name is a source's.
        let is_own = |parts: &Vec<String>| matches!(&parts[..], [only] if only.to_lowercase() == table_of(model));
        let first = renderer.tables_of_first_run(&model.sql, (&*model).into());
        let names_source = first.is_none_or(|tables| tables.iter().any(is_own));
        model.sql = qualified(&model.sql, names_source.then_some(&model.name))?;
        for hook in model.pre_hooks.iter_mut().chain(&mut model.post_hooks) {
            hook.sql = qualified(&hook.sql, names_source.then_some(&model.name))?;
        }
    }
    for test in &mut files.query_tests {
        test.sql = qualified(&test.sql, None)?;
    }
    Ok(())
}

fn table_of(model: &Model) -> String {
    model.table.as_str().to_lowercase()
}
