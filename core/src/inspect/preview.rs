//! A glance at a model's table.

use alluvia_abi::Column;

use super::Inspection;
use crate::mirror::ListFrom;
use crate::plan::sql::{column, fetchable, limited, named, select, table};
use crate::{Project, Result, Rows, Selection};

impl Project {
    /// The columns of a model's table with up to `limit` of its rows, in no order, or nothing if
    /// there is no table yet. Secrets are hidden in texts.
    pub fn preview(&self, model: &str, limit: u64) -> Result<Option<Rows>> {
        if let Some(project) =
            self.with_mirrored_tables(&Selection::model(model), ListFrom::Ledger)?
        {
            return project.preview(model, limit);
        }
        let index = self.index_of(model)?;
        let model = &self.files.models[index];
        Inspection::at(self, &[index]).with(|conns| {
            let (address, conn) = (self.address(model)?, conns.get(&model.output)?);
            let Some(found) = conn.table(&address.table)? else { return Ok(None) };
            let shown = |it: &Column| named(fetchable(column(&it.name), &it.ty.sql), &it.name);
            let rows = select(table(&address.table, "t"), found.columns.iter().map(shown));
            let mut values = conn.fetch(limited(rows, limit))?.values;
            values.iter_mut().flatten().for_each(|value| self.secrets.hide_in_value(value));
            Ok(Some(Rows { columns: found.columns, values }))
        })
    }
}
