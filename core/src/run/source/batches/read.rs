//! Reading neighbouring batches into one stage.

use std::time::{Duration, Instant};

use alluvia_abi::{
    Column, Layout, Query, Render, SqlType, Step, TableName, TimeUnit, Transactions,
};

use super::BatchSource;
use crate::context::Context;
use crate::plan::batch::{BATCH, required};
use crate::plan::calendar::{Axis, BatchState, Span, within};
use crate::plan::cursor::{is_time, shape};
use crate::plan::sql::{column, filtered, named, select, subquery, table};
use crate::project::{BatchSize, Batches};
use crate::run::{Access, Script, Staged, Target, Task, Unit};
use crate::template::with_tables_replaced;
use crate::{Cause, Error, Result};

/// About how long a group of batches is read for, which is the most work that a kill can cost.
const GROUP_TIME: Duration = Duration::from_secs(5);

/// Makes the query of a span of time.
pub(super) struct Reader<'a> {
    task: &'a Task<'a>,
    /// The batches' column, as the query gives it.
    pub column: Column,
    pub axis: Axis,
    /// The inputs that are filtered too, by their indices, each with its table and its `event_time`.
    inputs: Vec<(usize, TableName, Column)>,
}

impl<'a> Reader<'a> {
    /// The bounds have the column's type, and only a query that has bounds can tell that type. So it is first asked
    /// with the bounds that it had last time, or else with those of a type that any column of time compares with.
    pub(super) fn open(
        target: &mut Target<'a>,
        batches: &Batches,
        stored: Option<&BatchState>,
        now: i64,
    ) -> Result<Self> {
        let (task, timestamp) = (target.task, SqlType::Timestamp(TimeUnit::Micro));
        let guesses = match (stored, batches.size) {
            (Some(state), _) => vec![state.column.ty.sql.clone()],
            (None, BatchSize::Hour) => vec![timestamp],
            (None, _) => vec![SqlType::Date, timestamp],
        };
        let mut tried = guesses.iter().map(|ty| {
            let axis = Axis::new(ty, &batches.zone);
            let all = axis.batches(batches, axis.at(now).max(axis.point(batches.begin)))?;
            let bounds = if stored.is_some() { all.last() } else { all.first() }
                .map(|batch| axis.bounds(batch));
            let sql = task.sql(Context { partition: bounds.as_ref(), ..task.context() })?;
            Ok(target.staging.conns.get(&task.model.input)?.fetch(shape(Query::Sql(sql)))?.columns)
        });
        let first = tried.next().unwrap_or_else(|| Ok(Vec::new()));
        let columns = first.or_else(|error: Error| {
            if error.is(Cause::Sql) {
                tried.find(Result::is_ok).unwrap_or(Err(error))
            } else {
                Err(error)
            }
        });
        let column = match (columns, stored) {
            (Ok(columns), _) => required(&columns, &batches.column, "batches")?.clone(),
            // The query may fail for one batch alone, as when its file has yet to come.
            (Err(error), Some(state)) if error.is(Cause::Sql) || error.is(Cause::Data) => {
                state.column.clone()
            }
            (Err(_), None) if target.access == Access::Offline => {
                Column::new(&batches.column, guesses[0].clone())
            }
            (Err(error), _) => return Err(error),
        };
        check_type(target, batches, &column, stored)?;
        let (axis, mut inputs) = (Axis::new(&column.ty.sql, &batches.zone), Vec::new());
        let parents = task.project.graph.parents(task.project.index_of(&task.model.name)?);
        for at in parents
            .iter()
            .copied()
            .filter(|_| batches.filters_inputs && target.access != Access::Offline)
        {
            let input = &task.project.files.models[at];
            let Some(name) = input.event_time.as_ref().filter(|_| input.output == task.model.input)
            else {
                continue;
            };
            let table = task.project.address(input)?.table;
            let Some(found) = target.staging.conns.get(&input.output)?.table(&table)? else {
                continue;
            };
            inputs.push((
                at,
                table,
                required(&found.columns, name, "event_time")
                    .map_err(|error| error.context(&input.name))?
                    .clone(),
            ));
        }
        Ok(Self { task, column, axis, inputs })
    }

    pub(super) fn query(&self, script: &Script<'_>, span: &Span) -> Result<Query> {
        let (project, model, bounds) = (self.task.project, self.task.model, self.axis.bounds(span));
        let mut sql = self.task.sql(Context { partition: Some(&bounds), ..script.context() })?;
        let test = |own: &Column| within(&column(&own.name), &own.ty.sql, span);
        for (at, name, event_time) in &self.inputs {
            let rows = project
                .connector(&model.input)?
                .render(Render::Query(filtered(table(name, "t"), [], test(event_time)).into()))?;
            let reader = project.index_of(&model.name)?;
            sql = with_tables_replaced(&sql, |mention| {
                (project.model_meant(reader, mention) == Some(*at)).then(|| rows.clone())
            });
        }
        Ok(filtered(subquery(Query::Sql(sql), "query"), [], test(&self.column)).into())
    }
}

fn check_type(
    target: &Target<'_>,
    batches: &Batches,
    column: &Column,
    stored: Option<&BatchState>,
) -> Result<()> {
    let (name, ty) = (&column.name, &column.ty.sql);
    let is_zoned = |ty: &SqlType| matches!(ty, SqlType::TimestampTz(_));
    let (message, hint) = match stored.map(|state| &state.column.ty) {
        _ if !is_time(ty) => (
            format!("the batches' column \"{name}\" is {ty}"),
            "cast it to a date or a timestamp in the query".to_owned(),
        ),
        _ if *ty == SqlType::Date && batches.size == BatchSize::Hour => (
            format!("the batches' column \"{name}\" is a date, which has no hours"),
            "choose a larger `size`".to_owned(),
        ),
        Some(old) if is_zoned(&old.sql) != is_zoned(ty) => (
            format!(
                "the batches' column \"{name}\" was {old} and is now {ty}, so the batches that are done had other bounds"
            ),
            format!("rebuild the table with `{}`", target.full_refresh_command()),
        ),
        _ => return Ok(()),
    };
    Err(Error::data(message).with_hint(hint))
}

impl BatchSource<'_> {
    /// Stages a unit's batch and some of those after it, and notes which they are.
    pub(super) fn read_group(&mut self, target: &mut Target<'_>, unit: Unit<'_>) -> Result<Staged> {
        let (first, began) = (unit.index, Instant::now());
        let neighbours = 1 + self.due[first..]
            .windows(2)
            .take_while(|pair| pair[0].end == pair[1].start)
            .count();
        let end = first + neighbours.min(self.most);
        // A stage can become the table only where that can be undone, should a test fail.
        self.is_swapped_in = self.may_swap
            && !self.has_columns
            && target.output()?.capabilities.transactions == Transactions::Full;
        if self.batches.independent && !self.goes_singly {
            self.group = first..end;
            let mark = target.staging.mark();
            let staged = self.extract(target, unit, &self.span(), self.is_swapped_in)?;
            // The next span is as long as this one's speed allows, within reason, since this one may have had no rows.
            let pace = (GROUP_TIME.as_secs_f64() / began.elapsed().as_secs_f64()).min(64.0);
            self.most = (((end - first) as f64 * pace) as usize).max(1);
            // The rows of a stage that becomes the table are written once, which is worth reading a few of them again.
            let is_trial = self.is_swapped_in
                && self.failures == 0
                && neighbours.min(self.most) >= 8 * (end - first);
            if is_trial {
                target.staging.drop_since(mark);
                return self.read_group(target, unit);
            }
            return Ok(staged);
        }
        let mut staged = self.extract(target, unit, &self.due[first], self.is_swapped_in)?;
        while self.group.end < end && began.elapsed() < GROUP_TIME {
            let mark = target.staging.mark();
            // A batch that fails, or has other columns, begins the next group.
            let next = match self.extract(target, unit, &self.due[self.group.end], false) {
                Err(error) if matches!(error.cause(), Some(Cause::Sql | Cause::Data)) => break,
                next => next?,
            };
            if next.columns != staged.columns {
                break;
            }
            if next.rows > 0 {
                let columns: Vec<_> = next.columns.iter().map(|own| own.name.clone()).collect();
                let query = select(
                    table(&next.table, BATCH),
                    columns.iter().map(|name| named(column(name), name)),
                )
                .into();
                target.output()?.execute(Step::Insert {
                    table: staged.table.clone(),
                    columns,
                    query,
                })?;
            }
            target.staging.drop_since(mark);
            (staged.rows, self.group.end) = (staged.rows + next.rows, self.group.end + 1);
        }
        Ok(staged)
    }

    fn extract(
        &self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        span: &Span,
        becomes_table: bool,
    ) -> Result<Staged> {
        let (query, stage) =
            (self.reader.query(unit.script, span)?, target.staging.new_stage(!becomes_table)?);
        let layout = if becomes_table { self.task.model.layout.clone() } else { Layout::new() };
        self.task.extract(&mut target.staging.conns, query, stage, layout)
    }
}
