//! Stages one CSV or JSON file of a model with `files`.
//!
//! DuckDB reads the file as text, and the core converts the values by the same rules as for `columns`. That way a file
//! loads the same on every warehouse, and a bad row can be reported with its line number.

mod csv;
mod infer;
mod json;
mod quoting;
mod records;
mod separator;
mod sheet;
mod source;
mod totals;

use std::sync::Arc;

use alluvia_abi::{Column, Identifier, Layout, Query, Render, SqlType, Step, TableName};

use self::records::{Expected, Records};
use self::source::Source;
use super::contract::{BadRow, BadRows};
use super::glob::hive_keys;
use super::staging::describe;
use super::{Staged, Task};
use crate::connect::Connections;
use crate::context::Context;
use crate::host::Connection;
use crate::plan::batch::find;
use crate::plan::sql::STAGE_PREFIX;
use crate::plan::sql::{any_row, any_value, create_table};
use crate::project::{DeclaredColumn, FileFormat, OnSchemaChange};
use crate::template::{Aliases, check_readable};
use crate::{Cause, Result, clock};

impl Task<'_> {
    /// Stages a partition of a model with `files`. The table's `settled` columns are asked for, unless they are given.
    pub(super) fn extract_file(
        &self,
        conns: &mut Connections<'_>,
        (context, settled): (Context<'_>, Option<&[Column]>),
        stage: TableName,
    ) -> Result<Staged> {
        let Some(reader) = &self.model.files else {
            return self.extract(conns, Query::Sql(self.sql(context)?), stage, Layout::new());
        };
        let (model, bad) = (self.model, BadRows::new(self.model));
        check_readable(self.project.root(), &context.file_uri().unwrap_or_default())?;
        let rows = TableName::temporary(format!("{STAGE_PREFIX}file_{}", clock::token()));
        let is_text = reader.format == FileFormat::Csv || !reader.is_left_to_duckdb();
        let sql = self.sql(Context { file: is_text.then_some(&rows), ..context })?;
        let Some(uri) = context.file_uri().filter(|_| sql.contains(rows.name.as_str())) else {
            return self.extract(conns, Query::Sql(sql), stage, Layout::new());
        };
        let stored = match (settled, context.into) {
            (Some(columns), _) => columns.to_vec(),
            (None, Some(into)) => settled_columns(conns.get(&model.output)?, into)?,
            (None, None) => Vec::new(),
        };
        let expected = self.expected(&sql, stored);
        let mut source = Source::new(conns.get(&model.input)?, reader, &uri);
        let mut records = Records::new(reader, &expected, bad.clone());
        let path = context.file_path().unwrap_or_default();
        let read = read(&mut source, &mut records, &path);
        let copy = source.into_copy();

        let staged = match read {
            Ok(None) => self.stage_records(
                conns,
                records,
                context,
                reader.has_query.then_some((sql, rows)),
                stage,
            ),
            Ok(Some(fatal)) => {
                let mut source =
                    Source::new(conns.get(&model.input)?, reader, &uri).with_copy(copy);
                let mut fatal = [fatal];
                locate(&mut source, &mut fatal)?;
                return Err(fatal[0].error());
            }
            Err(error) => Err(error),
        };
        let mut rejects = bad.take();
        if !rejects.is_empty() {
            locate(
                &mut Source::new(conns.get(&model.input)?, reader, &uri).with_copy(copy),
                &mut rejects,
            )?;
        }
        bad.verdict(&rejects)?;
        let mut staged = staged?;
        rejects.append(&mut staged.rejects);
        bad.verdict(&rejects)?;
        if let Some(row) = rejects.iter().find(|row| row.outgrows_column) {
            self.warn(format!(
                "{path}: a row is quarantined only because earlier files had narrower values: {}; {}",
                row.error().message(),
                row.hint
            ));
        }
        Ok(Staged { rejects, ..staged })
    }

    /// Collects the types that the file's columns must have, from `columns` and from the table. Columns that the query
    /// computes are left out, since their types say nothing about a file's column of the same name.
    fn expected(&self, sql: &str, stored: Vec<Column>) -> Expected {
        let (model, aliases) = (self.model, Aliases::of(sql));
        let stored = stored
            .into_iter()
            .filter_map(|column| Some((aliases.source_of(&column.name)?, column)));
        let declared = model.columns.iter().filter_map(|column| {
            Some(DeclaredColumn { name: aliases.source_of(&column.name)?, ..column.clone() })
        });
        let evolves = model.on_schema_change() == OnSchemaChange::Evolve;
        Expected { declared: declared.collect(), stored: stored.collect(), evolves, aliases }
    }

    /// Loads the records into `stage`, or into the table that the model's `query` reads.
    fn stage_records(
        &self,
        conns: &mut Connections<'_>,
        mut records: Records<'_>,
        context: Context<'_>,
        query: Option<(String, TableName)>,
        mut stage: TableName,
    ) -> Result<Staged> {
        let (model, expected) = (self.model, records.expected);
        records.settle(|name| {
            let stored = expected.stored(name);
            let Some((into, stored)) = context.into.zip(stored) else { return Ok(false) };
            conns.get(&model.output)?.finds(any_value(into, &stored.name))
        })?;
        let path = context.file_path().unwrap_or_default();
        for warning in &records.warnings {
            self.warn(format!("{path}: {warning}"));
        }

        let mut columns = records.columns();
        let lacks = |name| find(&columns, name, |column| &column.name).is_none();
        let missing = model.columns.iter().filter(|declared| lacks(&declared.name));
        let missing: Vec<_> =
            missing.map(|declared| Column::new(&declared.name, declared.ty.clone())).collect();
        // A file with no rows may have no columns either, and no query could then read it.
        let is_empty = records.is_empty() || columns.is_empty();
        if let Some((sql, rows)) = query.filter(|_| !is_empty) {
            let input = conns.get(&model.input)?;
            input.execute(create_table(&rows, columns.clone(), Layout::new()))?;
            let (blanks, remark) = (records.blanks.clone(), records.remarks.first().cloned());
            let staged = records
                .into_batches(columns.clone())
                .and_then(|batches| input.load(&rows, columns, batches, Arc::default()))
                .and_then(|_| self.query_file(conns, &sql, (&rows, &blanks), stage))
                .map_err(|error| match remark {
                    Some(remark) if error.is(Cause::Sql) => error.with_hint(remark),
                    _ => error,
                });
            let dropped =
                conns.get(&model.input).and_then(|input| input.execute(Step::DropTable(rows)));
            return staged.and_then(|staged| dropped.map(|_| staged));
        }
        if !is_empty {
            self.check_listed(&missing, &columns, expected.stored.is_empty())?;
        }
        columns.extend(missing);
        if columns.is_empty() {
            columns.push(Column::new("column0", SqlType::Text));
        }
        if model.input != model.output {
            self.make_room(&mut stage, |_| records.is_small())?;
        }
        let output = conns.get(&model.output)?;
        output.execute(create_table(&stage, columns.clone(), Layout::new()))?;
        let rows = match is_empty {
            true => 0,
            false => output.load(
                &stage,
                columns.clone(),
                records.into_batches(columns.clone())?,
                self.monitor.rows(),
            )?,
        };
        super::failpoint::pass("after_stage")?;
        let at_source = if model.input == model.output { Vec::new() } else { columns };
        Ok(Staged { at_source, ..describe(output, stage, rows)? })
    }

    /// Runs the model's query over a file's `rows`, in which the `blanks` (columns with no values) are text. If the
    /// query fails, it is tried again with an untyped NULL for each of those, which fits any type.
    fn query_file(
        &self,
        conns: &mut Connections<'_>,
        sql: &str,
        (rows, blanks): (&TableName, &[Identifier]),
        stage: TableName,
    ) -> Result<Staged> {
        match self.extract(conns, Query::Sql(sql.to_owned()), stage.clone(), Layout::new()) {
            Err(error) if error.is(Cause::Sql) && !blanks.is_empty() => {
                let input = self.project.connector(&self.model.input)?;
                let null = |name: &Identifier| {
                    Ok(format!("NULL AS {}", input.render(Render::Identifier(name.clone()))?))
                };
                let nulls = blanks.iter().map(null).collect::<Result<Vec<_>>>()?.join(", ");
                let rows = input.render(Render::Table(rows.clone()))?;
                let sql = sql.replace(&rows, &format!("(SELECT * REPLACE ({nulls}) FROM {rows})"));
                self.extract(conns, Query::Sql(sql), stage, Layout::new()).map_err(|_| error)
            }
            staged => staged,
        }
    }
}

/// Returns a table's columns, or none if it is missing or empty, since the types of empty files mean nothing.
pub(super) fn settled_columns(output: &mut Connection, name: &TableName) -> Result<Vec<Column>> {
    let Some(table) = output.table(name)? else { return Ok(Vec::new()) };
    Ok(if output.finds(any_row(name))? { table.columns } else { Vec::new() })
}

/// Reads a file into `records`. If one row makes the whole file unreadable, it returns that row.
fn read(source: &mut Source<'_>, records: &mut Records<'_>, path: &str) -> Result<Option<BadRow>> {
    let reader = source.reader;
    if reader.is_left_to_duckdb() {
        return csv::read_as_duckdb_does(source, records, path).map(|()| None);
    }
    source.decode()?;
    let fatal = match reader.format {
        FileFormat::Csv => csv::read(source, records)?,
        _ => json::read(source, records).map(|()| None)?,
    };
    if records.columns().is_empty() {
        return Ok(fatal);
    }
    if let Some(name) = reader.option("filename").filter(|name| **name != false) {
        records.add_constant(name.as_str().unwrap_or("filename"), Some(source.uri()));
    }
    if reader.option("hive_partitioning").is_none_or(|flag| *flag != false) {
        for (key, value) in hive_keys(path.rsplit_once('/').map_or("", |(folder, _)| folder)) {
            // DuckDB writes a NULL partition value as the text `NULL`.
            records.add_constant(key, source::text(value).filter(|it| it != "NULL").as_deref());
        }
    }
    if reader.format == FileFormat::Json {
        records.add_absent();
    }
    Ok(fatal)
}

/// Gives bad rows their real line numbers, counting empty lines too, and sorts them by line.
fn locate(source: &mut Source<'_>, rows: &mut [BadRow]) -> Result<()> {
    let lines: Vec<_> = rows.iter_mut().filter_map(|row| row.line.as_mut()).collect();
    if !lines.is_empty() {
        source.true_lines(lines)?;
    } else if source.reader.format == FileFormat::Json {
        json::find_lines(&source.contents()?, rows);
    }
    rows.sort_by_key(|row| row.line);
    for row in rows {
        let above = row.line.unwrap_or(1).saturating_sub(1);
        row.hint = row.hint.replace(sheet::LINES_ABOVE, &format!("skip: {above}"));
    }
    Ok(())
}
