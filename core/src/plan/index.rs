//! The index that speeds up a model's later runs.

use alluvia_abi::{Column, Identifier, Step, TableName};

use super::batch::find;
use super::overwrite::PARTITION_COLUMN;
use crate::project::{Model, Strategy};

/// The columns by which later runs look up the table's rows, if they do.
pub(crate) fn lookup_columns(model: &Model) -> Option<Vec<Identifier>> {
    Some(match model.strategy() {
        _ if model.marks_partitions() => vec![PARTITION_COLUMN.into()],
        Strategy::PartitionOverwrite { by } => vec![by.as_deref()?.trim().into()],
        Strategy::Append => vec![model.cursor()?.column.clone()],
        keyed => keyed.key()?.columns().to_vec(),
    })
}

/// The step that indexes those among a table's `columns`. A warehouse may ignore it.
pub(crate) fn index(model: &Model, table: &TableName, columns: &[Column]) -> Option<Step> {
    let stored = |name| Some(find(columns, &name, |column| &column.name)?.name.clone());
    let columns = lookup_columns(model)?.into_iter().map(stored).collect::<Option<_>>()?;
    Some(Step::Index { table: table.clone(), columns })
}
