//! Streams a statement's rows out as Arrow, in batches of bounded size.

use alluvia_plugin_sdk::{
    BATCH_BYTES, BATCH_ROWS, Column, Error, Result, RowSink, SqlType, arrow_field,
};
use duckdb::Statement;
use duckdb::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use duckdb::arrow::compute::concat;
use duckdb::arrow::datatypes::Int32Type;
use duckdb::core::LogicalTypeId;

use crate::arrays::{INTERVAL_TOO_LONG, decode};
use crate::dialect::{quoted, syntax};
use crate::driver::Connection;
use crate::error::{from_driver, internal};
use crate::{raw, statement, types};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Warehouse,
    /// A person is shown every digit of a `HUGEINT`, though no other warehouse could store them.
    Person,
}

/// Runs `sql`, and sends the rows of the first of its statements that has any.
pub(crate) fn stream(
    connection: &Connection,
    sql: &str,
    reader: Reader,
    out: &RowSink,
) -> Result<()> {
    let mut out = Some(out);
    for sql in syntax().statements(sql) {
        let (statement, names) = start(connection, sql)?;
        // A statement that has no rows reports its outcome in a column with one of these names.
        let reports = matches!(&names[..], [name] if name == "Count" || name == "Success");
        match out.take_if(|_| !reports || statement::selects_columns(sql)) {
            Some(out) => send(&statement, names, reader, out)?,
            // A streamed statement is done only once its result has been read.
            None => while statement.step().map_err(from_driver)?.is_some() {},
        }
    }
    Ok(())
}

/// Starts a statement, and gives its columns' names. The result may have [`interval_check`] as a
/// further column.
fn start<'a>(connection: &'a Connection, sql: &str) -> Result<(Statement<'a>, Vec<String>)> {
    let begin = |statement: &mut Statement<'_>| match statement.stream_arrow([]) {
        Ok(_) => Ok(()),
        // The crate refuses a VARIANT, and says which column has it only by position.
        Err(duckdb::Error::FromSqlConversionFailure(at, ..)) => {
            let name = described(connection, sql).unwrap_or_default().into_iter().nth(at);
            let name = name.unwrap_or_else(|| format!("#{}", at + 1));
            Err(Error::data(name, "its type, VARIANT, cannot leave the warehouse"))
        }
        Err(error) => Err(from_driver(error)),
    };
    let check = |statement: &_| interval_check(statement).filter(|_| statement::is_query(sql));
    let mut statement = connection.prepare(sql)?;
    let names = match check(&statement) {
        None => begin(&mut statement).map(|()| statement.column_names())?,
        // They are found here, because the subquery below renames those that repeat.
        Some(_) => described(connection, sql)?,
    };
    // The types of a PIVOT are known only once it has begun.
    if let Some(check) = check(&statement) {
        drop(statement);
        statement = connection.prepare(&format!("SELECT *, {check} FROM ({sql})"))?;
        begin(&mut statement)?;
    }
    Ok((statement, names))
}

/// The names of a query's columns, which the crate gives only once the query has begun.
fn described(connection: &Connection, sql: &str) -> Result<Vec<String>> {
    let columns = connection.texts(&format!("DESCRIBE {sql}"))?;
    Ok(columns.into_iter().filter_map(|column| column.into_iter().next()).collect())
}

/// DuckDB exports an interval that is too long for Arrow as some other interval, with no error.
/// So this makes an expression that gives the position of a column which holds such a value.
fn interval_check(statement: &Statement<'_>) -> Option<String> {
    let case = |(at, ty): (usize, &SqlType)| {
        Some(format!("WHEN {} THEN {at} ", is_too_long(&format!("#{}", at + 1), ty)?))
    };
    let cases: String = types::of_columns(statement).iter().enumerate().filter_map(case).collect();
    (!cases.is_empty()).then(|| format!("CASE {cases}END"))
}

fn is_too_long(value: &str, ty: &SqlType) -> Option<String> {
    let in_list = |list: &str, ty| {
        Some(format!("list_bool_or(list_transform({list}, lambda x: {}))", is_too_long("x", ty)?))
    };
    let tests = match ty {
        SqlType::Interval => vec![Some(format!("abs(hour({value})) > 2562047"))],
        SqlType::List(item) => vec![in_list(value, item)],
        SqlType::Map(keys, values) => vec![
            in_list(&format!("map_keys({value})"), keys),
            in_list(&format!("map_values({value})"), values),
        ],
        SqlType::Struct(fields) => (fields.iter().zip(1..))
            .map(|((_, ty), at)| is_too_long(&format!("struct_extract_at({value}, {at})"), ty))
            .collect(),
        _ => Vec::new(),
    };
    tests.into_iter().flatten().reduce(|left, right| format!("{left} OR {right}"))
}

fn send(
    statement: &Statement<'_>,
    names: Vec<String>,
    reader: Reader,
    out: &RowSink,
) -> Result<()> {
    let mut columns = Vec::new();
    for (name, ty) in names.into_iter().zip(types::of_columns(statement)) {
        arrow_field(&name, &ty)?;
        let native = statement.column_logical_type(columns.len());
        columns.push(match native.id() {
            LogicalTypeId::Hugeint if reader == Reader::Person => {
                Column::new(name, SqlType::Numeric)
            }
            // An enum keeps its own type, since DuckDB compares it with text in the order of text.
            LogicalTypeId::Enum => {
                let labels: Vec<_> = raw::enum_labels(native).iter().map(|l| quoted(l)).collect();
                Column::native(name, ty, format!("ENUM({})", labels.join(", ")))
            }
            _ => Column::new(name, ty),
        });
    }
    out.start(columns.clone())?;
    let mut batcher = Batcher { columns, out, parts: Vec::new(), rows: 0, bytes: 0 };
    // The crate's iterator over a stream calls this same function, which reports a late error.
    while let Some(chunk) = statement.step().map_err(from_driver)? {
        if let Some(check) = chunk.columns().get(batcher.columns.len())
            && let Some(at) = check.as_primitive::<Int32Type>().iter().flatten().next()
        {
            return Err(Error::data(&batcher.columns[at as usize].name, INTERVAL_TOO_LONG));
        }
        batcher.push(&chunk.into())?;
    }
    batcher.flush()
}

/// Joins DuckDB's chunks into batches, and splits a chunk that is too large for one.
struct Batcher<'a> {
    columns: Vec<Column>,
    out: &'a RowSink,
    /// The decoded chunks of the next batch, each with an array for every column.
    parts: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl Batcher<'_> {
    fn push(&mut self, chunk: &RecordBatch) -> Result<()> {
        let arrays = self.columns.iter().zip(chunk.columns()).zip(chunk.schema_ref().fields());
        let arrays = arrays.map(|((column, array), field)| {
            decode(array, field, &column.ty.sql).map_err(|why| Error::data(&column.name, why))
        });
        let (arrays, rows) = (arrays.collect::<Result<Vec<_>>>(), chunk.num_rows());
        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
        let bytes = arrays.as_ref().map_or(usize::MAX, |arrays| arrays.iter().map(size).sum());
        // A chunk may fail for its size alone, so a failure counts only when it is one row's.
        if bytes > BATCH_BYTES && rows > 1 {
            drop(arrays);
            let step = rows.div_ceil(8);
            let mut starts = (0..rows).step_by(step);
            return starts.try_for_each(|at| self.push(&chunk.slice(at, step.min(rows - at))));
        }
        let arrays = arrays?;
        if self.rows > 0 && (self.rows + rows > BATCH_ROWS || self.bytes + bytes > BATCH_BYTES) {
            self.flush()?;
        }
        self.parts.push(arrays);
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let parts = std::mem::take(&mut self.parts);
        (self.rows, self.bytes) = (0, 0);
        if parts.is_empty() {
            return Ok(());
        }
        let column = |at: usize| concat(&parts.iter().map(|part| &*part[at]).collect::<Vec<_>>());
        let arrays = (0..self.columns.len()).map(|at| column(at).map_err(internal));
        let arrays = arrays.collect::<Result<_>>()?;
        drop(parts);
        self.out.send(arrays)
    }
}
