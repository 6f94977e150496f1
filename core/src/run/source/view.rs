//! Defining a view, unless a remote warehouse has it just as it would be defined.

use alluvia_abi::{Query, TableInfo, TableKind};

use crate::ledger::{Built, BuiltAs, digest};
use crate::plan::batch::BATCH;
use crate::plan::cursor::shape;
use crate::plan::idle::shape_digest;
use crate::plan::sql::subquery;
use crate::report::VIEW_LEFT_ALONE;
use crate::run::checks::if_comparable;
use crate::run::{Script, Successor, Target};
use crate::{Result, RowCounts};

pub(super) fn define(
    target: &mut Target<'_>,
    script: &Script<'_>,
    existing: Option<&TableInfo>,
    built: &Built,
) -> Result<()> {
    let (task, context) = (script.task, script.context());
    let sql = task.sql(context)?;
    task.run_asserts(target.output()?, &subquery(Query::Sql(sql.clone()), BATCH), context)?;
    let mut built = Built { rendered: Some(digest([&sql])), ..built.clone() };
    if target.output()?.is_remote() {
        let earlier = target.head().built.as_ref().and_then(|built| built.shape.clone());
        let view =
            existing.filter(|view| view.kind == TableKind::View && !task.is_refreshed_whole());
        built.view = view.and_then(|view| target.view_digest(view));
        built.shape = earlier;
        let is_same = built.view.is_some() && target.holds(&built);
        // Most warehouses fix a view's columns when it is defined, and its query may have others by now.
        if !(is_same && view.is_some_and(|view| view.follows_query)) {
            let columns = if_comparable(target.output()?.fetch(shape(Query::Sql(sql.clone()))))?;
            built.shape = columns.map(|rows| shape_digest(&rows.columns));
        }
        if is_same && built.shape.is_some() && target.holds(&built) {
            target.progress.report.reason = Some(VIEW_LEFT_ALONE.to_owned());
            return target.run_tests(&task.sql_tests(), context);
        }
        built.view = None;
    }
    target.ends_with_history = true;
    let existing = existing.map(|table| table.kind);
    target.replace(existing, Successor::View(sql), built, RowCounts::default(), context)
}

impl Target<'_> {
    fn view_digest(&self, view: &TableInfo) -> Option<String> {
        let layout = serde_json::to_string(&self.task.model.layout).ok()?;
        // A column that an input has lost may break the view, and one that it has gained may belong in it.
        let inputs = self.task.invocation.input_shapes(self.task.model, &self.task.monitor);
        Some(digest([view.definition.as_ref()?, &layout].into_iter().chain(&inputs)))
    }

    /// Has `built` remember how a remote catalog tells of a view that has just been defined.
    pub(crate) fn note_view(&mut self, built: &mut Built) -> Result<()> {
        if built.kind == BuiltAs::View && self.output()?.is_remote() {
            let view = self.staging.output()?.table(&self.address.table)?;
            built.view = view.and_then(|view| self.view_digest(&view));
        }
        Ok(())
    }
}
