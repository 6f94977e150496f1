//! The table beside a model's that holds its quarantined rows.
//!
//! Each row names the partition and the generation that it came with. While a full refresh builds
//! the model's table aside, its rejects wait aside too, so that a refresh which fails leaves both
//! tables as they were.

use alluvia_abi::{Column, Identifier, Layout, SqlType, Step, TableKind, TableName, Value};

use crate::ledger::Address;
use crate::plan::overwrite::{PARTITION_COLUMN, Replacement};
use crate::plan::partitions::Partition;
use crate::plan::sql::{all, any_row_where, column, delete, filtered, is, not, table, unnamed};
use crate::project::Model;
use crate::run::Target;
use crate::run::contract::BadRow;
use crate::{Error, Result};

const GENERATION: &str = "_alluvia_generation";

/// Every warehouse takes a statement with this many rows and bytes.
const ROWS_AT_ONCE: usize = 200;
const BYTES_AT_ONCE: usize = 256 << 10;

fn columns() -> Vec<Column> {
    let names = ["file", "line", "column", "cause", "row_text", PARTITION_COLUMN, GENERATION];
    names
        .map(|name| Column::new(name, if name == "line" { SqlType::Int64 } else { SqlType::Text }))
        .into()
}

fn names() -> Vec<Identifier> {
    columns().into_iter().map(|column| column.name).collect()
}

fn create(table: &TableName) -> Step {
    let (table, primary_key, layout) = (table.clone(), Vec::new(), Layout::new());
    Step::CreateTable { table, columns: columns(), primary_key, layout, if_missing: true }
}

/// What a partition's commit does to the rejects.
#[derive(Default)]
pub(super) struct RejectSteps {
    pub ddl: Vec<Step>,
    pub changes: Vec<Step>,
}

/// Puts `rows`, which are the first partition's, in place of the rejects that the partitions had.
pub(super) fn replace(
    target: &mut Target<'_>,
    (generation, aside): (&str, bool),
    partitions: &[&Partition],
    rows: Vec<BadRow>,
) -> Result<RejectSteps> {
    let Some(partition) = partitions.first() else { return Ok(RejectSteps::default()) };
    let Some((own, exists)) = rejects_table(target)? else { return Ok(RejectSteps::default()) };
    let table = if aside { target.address.rejects_aside() } else { own };
    let exists = if aside { target.output()?.table(&table)?.is_some() } else { exists };
    if !exists && !target.task.model.quarantines() {
        return Ok(RejectSteps::default());
    }
    let values = &partition.values;
    let path =
        values.get("path").or(values.get("uri")).filter(|_| target.task.model.glob().is_some());
    let file = path.map_or_else(|| values.to_string(), Value::to_string);
    // Not every warehouse can hold a NUL.
    let text = |text: String| Value::Text(text.replace('\0', "\u{2400}"));
    let (mut chunks, mut bytes): (Vec<Vec<_>>, _) = (Vec::new(), BYTES_AT_ONCE);
    for row in rows {
        bytes += row.text.len();
        if bytes >= BYTES_AT_ONCE || chunks.last().is_none_or(|chunk| chunk.len() == ROWS_AT_ONCE) {
            chunks.push(Vec::new());
            bytes = row.text.len();
        }
        let line = row.line.and_then(|line| i64::try_from(line).ok());
        let place = [text(file.clone()), line.into(), row.column.map_or(Value::Null, text)];
        let rest =
            [text(row.cause), text(row.text), partition.key.as_str().into(), generation.into()];
        chunks.last_mut().into_iter().for_each(|chunk| chunk.push([&place[..], &rest].concat()));
    }
    let insert = |rows| Step::InsertValues { table: table.clone(), columns: names(), rows };
    let earlier = delete(
        &table,
        Replacement::of_partitions(partitions.iter().map(|it| it.key.as_str())).filter,
    );
    let changes = [earlier].into_iter().chain(chunks.into_iter().map(insert)).collect();
    Ok(RejectSteps { ddl: Vec::from_iter((!exists).then(|| create(&table))), changes })
}

/// Leaves the rejects with the rows of the table's generation, and no others. It may be
/// repeated, and so finishes what a killed run left undone.
pub(super) fn publish(target: &mut Target<'_>) -> Result<()> {
    let Some((own, exists)) = rejects_table(target)? else { return Ok(()) };
    let built = target.head().built.as_ref();
    let Some(generation) = built.and_then(|built| built.generation.as_ref()) else {
        return Ok(());
    };
    let (current, aside) = (is(GENERATION, &*generation.id), target.address.rejects_aside());
    let is_aside = target.output()?.table(&aside)?.is_some();
    let is_over = is_aside && target.head().rebuild.is_none();
    let mut has = |name, filter| target.output()?.finds(any_row_where(name, filter));
    let mut steps = Vec::new();
    if is_aside && has(&aside, current.clone())? {
        let rows = filtered(
            table(&aside, "t"),
            names().into_iter().map(|name| unnamed(column(name))),
            current,
        );
        let insert = Step::Insert { table: own.clone(), columns: names(), query: rows.into() };
        steps.extend([delete(&own, all([])), insert]);
    } else if exists && has(&own, not(current.clone()))? {
        steps.push(delete(&own, not(current)));
    }
    let ddl = Vec::from_iter((is_aside && !exists).then(|| create(&own)));
    if !steps.is_empty() || !ddl.is_empty() {
        target.transaction(ddl, |target| {
            target.staging.execute_all(steps).map(|()| (target.head().clone(), Vec::new()))
        })?;
    }
    target.staging.execute_all(is_over.then_some(Step::DropTable(aside)))
}

/// The table of bad rows that a target has, whatever its model says now.
pub(crate) fn existing_rejects(target: &mut Target<'_>) -> Result<Option<TableName>> {
    let Ok(address) = rejects_address(target) else { return Ok(None) };
    Ok((is_made_for_rejects(target, &address)? == Some(true)).then_some(address.table))
}

pub(crate) fn rejects_address(target: &Target<'_>) -> Result<Address> {
    let model = target.task.model;
    target.task.project.address(&Model { table: model.rejects_table(), ..model.clone() })
}

/// It gives nothing if there is no such table.
fn is_made_for_rejects(target: &mut Target<'_>, address: &Address) -> Result<Option<bool>> {
    let output = target.output()?;
    let Some(found) = output.table(&address.table)? else { return Ok(None) };
    let has = |name: &Identifier| found.columns.iter().any(|column| column.name.matches(name));
    // A model that copies another's rejects has their columns, and an entry in the ledger.
    Ok(Some(
        found.kind == TableKind::Table
            && names().iter().all(has)
            && address.read_head(output)?.head.built.is_none(),
    ))
}

/// The model's rejects table, and whether it exists. None if the model has no use for one.
fn rejects_table(target: &mut Target<'_>) -> Result<Option<(TableName, bool)>> {
    let model = target.task.model;
    if !model.validates_rows() {
        return Ok(None);
    }
    let address = match rejects_address(target) {
        Err(_) if !model.quarantines() => return Ok(None),
        address => address?,
    };
    let Some(is_ours) = is_made_for_rejects(target, &address)? else {
        return Ok(Some((address.table, false)));
    };
    match (is_ours, model.quarantines()) {
        (true, _) => Ok(Some((address.table, true))),
        (false, false) => Ok(None),
        (false, true) => {
            let message =
                format!("the bad rows would go to {}, which was not made for them", address.table);
            Err(Error::refused(message).with_hint(
                "rename that table, or give the model another with `table` under `output`",
            ))
        }
    }
}
