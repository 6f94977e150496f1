//! Reads a large result by `UNLOAD`. Every slice writes Parquet to S3, and the files are read in turn.

use std::sync::Arc;

use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::TimestampMicrosecondType;
use alluvia_plugin_sdk::arrow_array::{Array, ArrayRef};
use alluvia_plugin_sdk::arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use alluvia_plugin_sdk::serde_json::{self, Value as Json};
use alluvia_plugin_sdk::{
    BATCH_BYTES, BATCH_ROWS, Column, Error, ErrorKind, Result, RowSink, SqlType, Transfers, Value,
    array_of, arrow_field, value_at,
};
use alluvia_postgres_client::Field;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use crate::bucket::{FILE_MEGABYTES, Folder, IN_FLIGHT};
use crate::dialect::quote;
use crate::session::Session;
use crate::types::{self, WIDEST_TEXT};

/// Sends the rows and gives the server's count, or sends nothing if they must come another way.
pub(super) fn read(
    session: &mut Session,
    sql: &str,
    fields: &[Field],
    out: &RowSink,
) -> Result<Option<u64>> {
    let Some(query) = unloadable(sql, fields) else { return Ok(None) };
    let Some(bucket) = session.bucket()? else { return Ok(None) };
    let folder = bucket.folder();
    let (query, to) = (quote(&query), quote(&folder.url("")));
    let unload = |by: &str| {
        format!(
            "UNLOAD ({query}) TO {to} {by} FORMAT AS PARQUET MANIFEST MAXFILESIZE {FILE_MEGABYTES} MB"
        )
    };
    match folder.run(&mut session.client, unload) {
        // UNLOAD refuses some valid queries, such as those that only the leader can run. A query
        // that is wrong will fail again in the cursor.
        Err(error) if error.kind == ErrorKind::Sql => {
            session
                .client
                .host()
                .warn(format!("reading by a cursor, since UNLOAD failed: {error}"));
            return Ok(None);
        }
        outcome => outcome?,
    }
    let expected = session.count("SELECT pg_last_unload_count()")?;
    let sent = if expected == 0 { 0 } else { download(&folder, &super::columns(fields), out)? };
    if sent != expected {
        return Err(damaged(format!("they hold {sent} rows of {expected}")));
    }
    Ok(Some(expected))
}

/// The query in types that Parquet carries exactly. As a subquery it may also have a `LIMIT`.
fn unloadable(sql: &str, fields: &[Field]) -> Option<String> {
    let names: Vec<_> = (0..fields.len()).map(|at| format!("c{at}")).collect();
    let value = |(field, name): (&Field, &String)| match types::of_field(field)? {
        SqlType::Bytes => None,
        _ if types::padded_width(field).is_some() => Some(format!("RTRIM({name}, ' ') AS {name}")),
        SqlType::Json => Some(format!("JSON_SERIALIZE({name}) AS {name}")),
        SqlType::Time(_) | SqlType::TimeTz | SqlType::Numeric => {
            Some(format!("CAST({name} AS {WIDEST_TEXT}) AS {name}"))
        }
        _ => Some(name.clone()),
    };
    let values: Vec<_> = fields.iter().zip(&names).map(value).collect::<Option<_>>()?;
    Some(format!("SELECT {} FROM ({sql}\n) AS result ({})", values.join(", "), names.join(", ")))
}

fn download(folder: &Folder, columns: &[Column], out: &RowSink) -> Result<u64> {
    let manifest: Json = serde_json::from_slice(&folder.get("manifest")()?).map_err(damaged)?;
    let jobs = manifest["entries"].as_array().into_iter().flatten().map(|entry| {
        let file = entry["url"].as_str().and_then(|url| url.strip_prefix(&folder.url("")));
        Ok(folder.get(file.ok_or_else(|| damaged("one lies elsewhere"))?))
    });
    let mut downloads = Transfers::new(IN_FLIGHT, jobs);
    let sent = downloads.by_ref().map(|file| send(file?, columns, out)).sum();
    downloads.abandon();
    sent
}

fn send(file: Bytes, columns: &[Column], out: &RowSink) -> Result<u64> {
    // A slice with no rows may leave a file with no bytes.
    if file.is_empty() {
        return Ok(0);
    }
    let found = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(damaged)?;
    // Timestamps are INT96, which would be read as nanoseconds and overflow after the year 2262.
    let in_micros = |field: &FieldRef| match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => field
            .as_ref()
            .clone()
            .with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        _ => field.as_ref().clone(),
    };
    let schema = Schema::new(found.schema().fields().iter().map(in_micros).collect::<Vec<_>>());
    if schema.fields().len() != columns.len() {
        return Err(damaged("they have other columns than the query"));
    }
    let groups = found.metadata().row_groups().iter();
    let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let row_bytes = usize::try_from(row_bytes.unwrap_or(1)).unwrap_or(1).max(1);
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    let batches = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
        .and_then(|reader| {
            reader.with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS)).build()
        })
        .map_err(damaged)?;
    let mut sent = 0;
    for batch in batches {
        let batch = batch.map_err(damaged)?;
        out.send(columns.iter().zip(batch.columns()).map(canonical).collect::<Result<_>>()?)?;
        sent += batch.num_rows() as u64;
    }
    Ok(sent)
}

fn canonical((column, array): (&Column, &ArrayRef)) -> Result<ArrayRef> {
    let wanted = arrow_field(column.name.as_str(), &column.ty.sql)?.data_type().clone();
    let by_value = |ty: SqlType| {
        let value = |row| match value_at(array, &ty, row)? {
            Value::Text(text) => super::text::parse(column, &text),
            value => Ok(value),
        };
        array_of(column, (0..array.len()).map(value).collect::<Result<_>>()?)
    };
    let array = match (array.data_type(), &wanted) {
        (found, _) if *found == wanted && column.ty.sql != SqlType::TimeTz => array.clone(),
        (DataType::Timestamp(TimeUnit::Microsecond, _), DataType::Timestamp(_, zone)) => {
            let times = array.as_primitive::<TimestampMicrosecondType>().clone();
            Arc::new(times.with_timezone_opt(zone.clone()))
        }
        (DataType::Utf8, _) => by_value(SqlType::Text)?,
        (DataType::Int32, _) => by_value(SqlType::Int32)?,
        (DataType::Decimal128(precision, scale @ 0..), _) => {
            by_value(SqlType::Decimal { precision: *precision, scale: scale.cast_unsigned() })?
        }
        (found, _) => return Err(Error::data(&column.name, format!("UNLOAD wrote it as {found}"))),
    };
    types::check_years(column, &array).map(|()| array)
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Retryable, format!("the files of an UNLOAD cannot be used: {why}"))
}
