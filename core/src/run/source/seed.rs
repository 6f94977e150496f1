//! Gets a seed's rows into the warehouse, as text, for its query to give them their types.

use std::sync::Arc;

use alluvia_abi::{Column, Layout, Query, Render, SqlType, Value};

use crate::Result;
use crate::plan::sql::{create_table, slot};
use crate::project::{Seed, SeedRows};
use crate::run::Target;
use crate::run::contract::batches;

/// Loads the file into a stage, and gives the query of the seed's table.
pub(super) fn load(target: &mut Target<'_>, seed: &Seed) -> Result<Query> {
    let (project, model) = (target.task.project, target.task.model);
    let SeedRows { rows, columns } = seed.read(project.root())?;
    let texts = Vec::from_iter((0..columns.len()).map(|at| Column::new(slot(at), SqlType::Text)));
    let (stage, output) = (target.staging.new_stage(true)?, target.output()?);
    output.execute(create_table(&stage, texts.clone(), Layout::new()))?;
    let rows = rows
        .into_iter()
        .map(|row| Ok(row.into_iter().map(|cell| cell.map_or(Value::Null, Value::Text)).collect()));
    output.load(&stage, texts.clone(), batches(texts.clone(), rows), Arc::default())?;

    let connector = project.connector(&model.output)?;
    let selected = columns.iter().zip(texts).map(|(column, text)| {
        Ok(column.selected(&connector.render(Render::Identifier(text.name))?))
    });
    let selected = selected.collect::<Result<Vec<_>>>()?.join(", ");
    // Any word may follow AS. Naming the columns again refuses one that the table's readers could not name so.
    let (names, stage) = (
        Vec::from_iter(columns.iter().map(|it| it.name())).join(", "),
        output.render(Render::Table(stage))?,
    );
    Ok(Query::Sql(format!("SELECT {names} FROM (SELECT {selected} FROM {stage}) AS seed")))
}
