//! Telling the models with batches downstream which ranges of time have changed.

use alluvia_abi::{Column, Expr, Value};

use super::{Target, Write};
use crate::Result;
use crate::clock::SECOND;
use crate::plan::calendar::{Axis, Span};
use crate::plan::cursor::is_time;
use crate::plan::sql::{aggregate, column};
use crate::project::{Batches, Model};
use crate::template::references;

/// Whether a model may cut its batches by this column of a table upstream.
fn is_cut_by(reader: &Model, batches: &Batches, own: &Column) -> bool {
    let name = own.name.as_str().to_lowercase();
    let has_bounds = |line: &&str| line.contains("batch");
    let filters = reader
        .sql
        .text()
        .lines()
        .filter(has_bounds)
        .flat_map(|line| references(line).into_iter().map(|it| it.name));
    is_time(&own.ty.sql)
        && (batches.column.matches(&own.name) || filters.into_iter().any(|other| other == name))
}

impl Target<'_> {
    /// The instants that a batch, a range or a repair touches. Beside its own span, those are the times that its rows have or
    /// had in each other column by which a model downstream may cut its batches.
    pub(super) fn touched_by(&mut self, write: &Write) -> Result<Vec<Span>> {
        let (project, model, mut spans) =
            (self.task.project, self.task.model, Vec::from_iter(write.span.clone()));
        let cut_by =
            model.batches.as_ref().map(|it| &it.column).or(model.cursor().map(|it| &it.column));
        let is_covered = |own: &Column| {
            write.span.is_some() && cut_by.is_some_and(|name| name.matches(&own.name))
        };
        let downstream = project.graph.downstream(project.index_of(&model.name).ok());
        for reader in downstream
            .into_iter()
            .map(|at| &project.files.models[at])
            .filter(|it| it.name != model.name)
        {
            let Some(batches) = &reader.batches else { continue };
            let columns = Vec::from_iter(
                write
                    .batch
                    .table_columns
                    .iter()
                    .filter(|own| is_cut_by(reader, batches, own) && !is_covered(own)),
            );
            // A repair with no such column may touch any time, and so may a write whose table cannot be asked before it is altered.
            let is_unknown =
                if columns.is_empty() { write.span.is_none() } else { !write.ddl.is_empty() };
            if is_unknown {
                return Ok(Vec::from_iter(std::iter::once(i64::MIN..i64::MAX)));
            }
            for own in columns {
                let recorder = self.recorder(vec![own.clone()]);
                for rows in
                    write.changes.iter().filter_map(|change| recorder.values_of(&change.step))
                {
                    let value = || Box::new(column(&own.name));
                    let ends = self
                        .output()?
                        .fetch_row(aggregate(rows, [Expr::Min(value()), Expr::Max(value())]))?;
                    let second = |end: &Value| {
                        Some(
                            end.as_instant()?
                                .div_euclid(SECOND)
                                .clamp(i64::MIN.into(), (i64::MAX - 1).into())
                                as i64,
                        )
                    };
                    let span = ends.first().and_then(second).zip(ends.last().and_then(second));
                    spans.extend(span.map(|(first, last)| {
                        Axis::new(&own.ty.sql, &batches.zone).instants(&(first..last + 1))
                    }));
                }
            }
        }
        Ok(spans)
    }

    /// Passes the ranges of time that changed in the inputs on to the models with batches further down.
    pub(crate) fn relay_touches(&mut self) -> Result<()> {
        if !self.task.relays_touches || self.head().built.is_none() {
            return Ok(());
        }
        let before = self.record.version();
        let mut version = before.clone();
        for (name, input) in self.task.inputs.iter().filter(|(_, input)| !input.touches.is_empty())
        {
            let seen = version.relayed.insert(name.clone(), input.last_touch());
            input.touches_after(seen.unwrap_or(0)).for_each(|range| version.touch(range));
        }
        if version == before { Ok(()) } else { self.commit_version(version) }
    }
}
