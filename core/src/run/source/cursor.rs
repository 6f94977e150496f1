//! A cursor in a run: the window of rows that is read, and the watermark that follows.

use std::cmp::Ordering;

use alluvia_abi::{Column, Condition, Identifier, Query, Select, Source, Step, TableName, Value};
use jiff::tz::TimeZone;

use crate::connect::Connections;
use crate::ledger::Built;
use crate::plan::Change;
use crate::plan::batch::{BATCH, Batch, required};
use crate::plan::calendar::{Axis, Span, bound};
use crate::plan::cursor::{self, Extent, Kind};
use crate::plan::keys::BoundKey;
use crate::plan::overwrite::Replacement;
use crate::plan::sql::{column_of, select, subquery, table};
use crate::project::{Cursor, Model, Strategy};
use crate::run::{Checks, Target, Task};
use crate::{Result, clock};

/// The part of a query that one run reads. For a model with no cursor that is all of it.
#[derive(Default)]
pub(super) struct Window {
    /// This holds the cursor's column when only the input connector can sort its values.
    label: Option<Column>,
    /// When the reading began. A later time in the cursor's column is in the future.
    began: i128,
    /// Whether it is the range that the user asked to read again, which leaves the watermark where it is.
    is_range: bool,
    /// The instants of that range, if it is one of time.
    pub span: Option<Span>,
    /// The query's columns, if it has a cursor.
    pub columns: Option<Vec<Column>>,
    /// The cursor and the watermark that the window starts from, unless it is a range.
    start: Option<(Cursor, Value)>,
}

impl Window {
    /// Narrows a query to the rows from the watermark on. `stored` has the table's columns, or none in a full build.
    pub(super) fn narrow(
        &mut self,
        target: &mut Target<'_>,
        all: Query,
        stored: &[Column],
        built: &mut Built,
    ) -> Result<Query> {
        let model = target.task.model;
        let Some(cursor) = model.cursor() else { return Ok(all) };
        // The query is asked for the column's exact name and type, which the model may not give.
        let columns =
            target.staging.conns.get(&model.input)?.fetch(cursor::shape(all.clone()))?.columns;
        let found = required(&columns, &cursor.column, "cursor")?;
        cursor::check(cursor, found)?;

        let kind = Kind::of(&found.ty.sql);
        self.label = (kind == Kind::Label).then(|| found.clone());
        let watermark = match built.cursor.take() {
            Some((_, watermark)) => Some(watermark),
            None => stored_watermark(target, cursor, stored)?,
        };
        let watermark = watermark.filter(|it| kind.has(it)).unwrap_or(Value::Null);
        let mut window = cursor::window(all.clone(), cursor, found, &watermark);
        if let Some(bounds) = target.task.asked_bounds(found).filter(|_| !stored.is_empty()) {
            window.filter = Some(cursor::range(found, &bounds));
            let second = |bound: &Option<Value>| {
                i64::try_from(bound.as_ref()?.as_instant()? / clock::SECOND).ok()
            };
            let span =
                second(&bounds[0]).unwrap_or(i64::MIN)..second(&bounds[1]).unwrap_or(i64::MAX);
            (self.is_range, self.label, self.span) =
                (true, None, (kind == Kind::Time).then_some(span));
        }
        self.start = (!self.is_range).then(|| (cursor.clone(), watermark.clone()));
        built.cursor = Some((cursor.column.clone(), watermark));
        let narrowed =
            if window.filter.is_none() { all } else { whole_keys(model, window, &columns)? };
        self.columns = Some(columns);
        Ok(narrowed)
    }

    /// What the table's rows pass if their cursor is in the window.
    pub(super) fn in_table(&self, batch: &Batch) -> Option<Condition> {
        let (cursor, watermark) = self.start.as_ref()?;
        let incoming = &batch.incoming(&cursor.column, "cursor").ok()?.incoming;
        let stored = batch.matched(&cursor.column, "cursor").ok()?.stored;
        let since =
            cursor::since(column_of(Step::TARGET, &stored.name), cursor, &stored, watermark);
        since.filter(|_| incoming.ty.sql == stored.ty.sql && batch.widened.is_empty())
    }

    /// The same window of a table with the `stored` columns, under [`Step::TARGET`].
    pub(super) fn of_table(
        &self,
        model: &Model,
        name: &TableName,
        stored: &[Column],
    ) -> Option<Source> {
        let (cursor, watermark) = self.start.as_ref()?;
        let found = required(stored, &cursor.column, "cursor").ok()?;
        let is_alike = Kind::of(&found.ty.sql).has(watermark)
            && !matches!(model.strategy(), Strategy::PartitionOverwrite { .. });
        let window = cursor::window(select(table(name, "t"), []).into(), cursor, found, watermark);
        is_alike.then_some(subquery(whole_keys(model, window, stored).ok()?, Step::TARGET))
    }

    /// Whether a row with these `columns` is surely new.
    pub(super) fn is_past_watermark(&self, columns: &[Column], row: &[Value]) -> bool {
        self.start.as_ref().is_some_and(|(cursor, watermark)| {
            let mut cells = columns.iter().zip(row);
            let value = cells.find(|(column, _)| column.name.matches(&cursor.column));
            value.and_then(|(_, value)| value.compare(watermark)) == Some(Ordering::Greater)
        })
    }

    /// The query with which [`advance`](Self::advance) measures a batch.
    pub(super) fn extent_query(&self, model: &Model, batch: &Batch) -> Option<Select> {
        let column = &batch.incoming(&model.cursor()?.column, "cursor").ok()?.incoming;
        Some(Extent::query(table(&batch.stage, BATCH), column, self.began))
    }

    /// A watermark that only the input can find is moved here, before any row is read, so that a
    /// row which arrives meanwhile is read again and never skipped.
    pub(super) fn begin_reading(
        &mut self,
        task: &Task<'_>,
        conns: &mut Connections<'_>,
        query: &Query,
        built: &mut Built,
    ) -> Result<()> {
        if let (Some(label), Some((_, watermark))) = (&self.label, &mut built.cursor) {
            let greatest = cursor::greatest(select(subquery(query.clone(), BATCH), []), label);
            if let Some(value) =
                conns.get(&task.model.input)?.fetch(greatest)?.values.iter().flatten().next()
            {
                *watermark = value.to_string().into();
            }
        }
        self.began = clock::now();
        Ok(())
    }

    /// Moves the watermark past a staged batch.
    pub(super) fn advance(
        &self,
        target: &mut Target<'_>,
        batch: &Batch,
        built: &mut Built,
    ) -> Result<Option<Extent>> {
        let Some(cursor) = target.task.model.cursor() else { return Ok(None) };
        let column = &batch.incoming(&cursor.column, "cursor")?.incoming;
        cursor::check(cursor, column)?;
        let watermark = built.watermark().cloned().unwrap_or(Value::Null);
        let row = match batch.rows {
            0 => Vec::new(),
            _ if batch.is_placeholder => vec![watermark.clone(), Value::Null, 1.into(), 1.into()],
            _ => target.output()?.fetch_row(Extent::query(
                table(&batch.stage, BATCH),
                column,
                self.began,
            ))?,
        };
        let extent = Extent::read(row, column);
        if extent.future > 0 && !self.is_range {
            target.task.warn(format!(
                "{} of the rows have a cursor \"{}\" in the future; they are loaded, \
                 but the watermark does not move to them",
                extent.future, column.name
            ));
        }
        let kind = Kind::of(&column.ty.sql);
        if kind != Kind::Label && kind.has(&watermark) && !self.is_range {
            built.cursor = Some((cursor.column.clone(), extent.advance(&watermark)));
        }
        Ok(Some(extent))
    }

    /// Moves the watermark past a batch, and gives the changes that write it. An append by a
    /// cursor replaces the window's rows, since some of them have been read before.
    pub(super) fn changes(
        &self,
        target: &mut Target<'_>,
        batch: &mut Batch,
        built: &mut Built,
    ) -> Result<Vec<Change>> {
        let (model, before) = (target.task.model, built.watermark().cloned());
        let extent = self.advance(target, batch, built)?;
        let mut checks = Checks::new(target);
        let (Some(cursor), Some(extent), Strategy::Append) =
            (model.cursor(), extent, model.strategy())
        else {
            return checks.changes(batch);
        };
        if batch.rows == 0 {
            return Ok(Vec::new());
        }
        let column = batch.matched(&cursor.column, "cursor")?;
        let incoming = Kind::of(&batch.incoming(&cursor.column, "cursor")?.incoming.ty.sql);
        // If the table may order the values in another way than the input, each value is named.
        let replacement = if incoming == Kind::Label || incoming != Kind::of(&column.stored.ty.sql)
        {
            Replacement::of_keys(batch, &checks.with_counts(BoundKey::of(vec![column]), batch)?)
        } else {
            extent.replacement(batch, &column, before.as_ref().filter(|it| incoming.has(it)))
        };
        checks.replace_rows(batch, &replacement)
    }
}

/// A batch that replaces all the rows of its keys must have them all, so its window is widened to those.
fn whole_keys(model: &Model, window: Select, columns: &[Column]) -> Result<Query> {
    let Strategy::DeleteInsert { key, .. } = model.strategy() else { return Ok(window.into()) };
    let spelt = |name| required(columns, name, "unique_key").map(|it| it.name.clone());
    let key: Vec<Identifier> = key.columns().iter().map(spelt).collect::<Result<_>>()?;
    Ok(cursor::rows_of_keys(window, &key).into())
}

impl Task<'_> {
    /// `--start` and `--end` as values of a cursor's type, if the model takes them.
    fn asked_bounds(&self, cursor: &Column) -> Option<[Option<Value>; 2]> {
        let options =
            Some(self.options).filter(|options| options.has_range() && self.model.takes_range())?;
        if self.model.state_query().is_some()
            || self.project.files.renderer.has_incremental_condition(&self.model.sql)
        {
            self.warn("its query has an incremental filter of its own, which no range can get past, so it runs as usual");
            return None;
        }
        let ty = &cursor.ty.sql;
        let read = |text: &String| match Kind::of(ty) {
            Kind::Time => Some(bound(Axis::new(ty, &TimeZone::UTC).point(text.parse().ok()?), ty)),
            _ => Value::parse(ty, text.trim()),
        };
        let [start, end] = [&options.start, &options.end]
            .map(|text| text.as_ref().map_or(Some(None), |text| read(text).map(Some)));
        if start.is_none() || end.is_none() {
            self.warn(format!(
                "the range is not one of its cursor \"{}\", which is {}, so it runs as usual",
                cursor.name, cursor.ty
            ));
        }
        Some([start?, end?])
    }
}

/// The watermark by the table's own rows, if it has the column. The greatest text by bytes may not
/// be the input's greatest, but it is never past that.
fn stored_watermark(
    target: &mut Target<'_>,
    cursor: &Cursor,
    stored: &[Column],
) -> Result<Option<Value>> {
    let Ok(column) = required(stored, &cursor.column, "cursor") else { return Ok(None) };
    let query = Extent::query(table(&target.address.table, BATCH), column, clock::now());
    Ok(Some(Extent::read(target.output()?.fetch_row(query)?, column).advance(&Value::Null)))
}

/// Takes the watermark back to what the table holds, if it is past that.
pub(super) fn rewind(target: &mut Target<'_>, stored: &[Column], built: &mut Built) -> Result<()> {
    let model = target.task.model;
    let Some((cursor, watermark)) = model.cursor().zip(built.watermark().cloned()) else {
        return Ok(());
    };
    let Some(held) = stored_watermark(target, cursor, stored)? else { return Ok(()) };
    let (is_label, order) = (Kind::Label.has(&watermark), held.compare(&watermark));
    if order == Some(Ordering::Equal) || (!is_label && order == Some(Ordering::Greater)) {
        return Ok(());
    }
    if !is_label && order.is_some() && model.stores_rows_as_given() {
        target.was_restored = true;
        target.task.warn(format!(
            "{} lacks rows that were written to it, as if it was put back from a backup, so the \
             watermark goes back from {watermark} to {held}",
            target.address.table
        ));
    }
    built.cursor = Some((cursor.column.clone(), held));
    Ok(())
}
