//! Encodes a partition's rows as a Parquet file, and sums them up in a digest that does not depend on their order.

use std::sync::Arc;

use alluvia_abi::arrow::schema;
use alluvia_abi::{Column, Expr, SqlType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;

use crate::ledger::digest;
use crate::plan::record::ROWS;
use crate::plan::sql::{cast, column_of};
use crate::run::Task;
use crate::run::spool::no_room;
use crate::{Error, Result};

/// A larger file waits for its turn in a temporary file that has no name, so that a kill leaves nothing behind.
const IN_MEMORY: usize = 16 << 20;

/// A row group is held in memory until it has this size.
const GROUP_BYTES: usize = 64 << 20;

/// What is selected for a column. Parquet's own intervals have neither a sign nor microseconds.
pub(super) fn selected(own: &Column) -> Expr {
    let value = column_of(ROWS, &own.name);
    if own.ty.sql == SqlType::Interval { cast(value, SqlType::Text) } else { value }
}

/// Names the columns whose values are kept, though their types are not.
pub(super) fn warn_of_texts(columns: &[Column], task: &Task<'_>) {
    for own in columns {
        let Some(ty) = leaves(&own.ty.sql).into_iter().find(|ty| {
            matches!(ty, SqlType::Numeric | SqlType::TimeTz) || own.ty.sql == SqlType::Interval
        }) else {
            continue;
        };
        let advice = match ty {
            SqlType::Numeric => "; to keep it a number, cast it to a DECIMAL with a precision",
            _ => "",
        };
        let name = &own.name;
        task.warn(format!("Parquet has no {ty}, so \"{name}\" is exported as text{advice}"));
    }
}

/// The plain types within a type, in the order of Parquet's columns.
fn leaves(ty: &SqlType) -> Vec<&SqlType> {
    match ty {
        SqlType::List(item) => leaves(item),
        SqlType::Map(key, value) => [leaves(key), leaves(value)].concat(),
        SqlType::Struct(fields) if !fields.is_empty() => {
            fields.iter().flat_map(|(_, ty)| leaves(ty)).collect()
        }
        _ => vec![ty],
    }
}

/// What the files of one table have in common.
pub(super) struct Shape {
    /// It has the columns, and no rows.
    empty: RecordBatch,
    schema: SchemaDescriptor,
    converter: RowConverter,
    digest: String,
}

/// A file that is being made.
pub(super) struct Draft {
    writer: ArrowWriter<SpooledTempFile>,
    pub rows: u64,
    /// The sum of its rows' hashes.
    sum: u128,
}

impl Shape {
    /// The files get the names of the table's `own` columns, and the types that their query has `given`.
    pub(super) fn new(own: &[Column], given: &[Column]) -> Result<Self> {
        let named = |(own, given): (&Column, &Column)| Column::new(&own.name, given.ty.sql.clone());
        let columns = Vec::from_iter(own.iter().zip(given).map(named));
        let is_unfit = |ty: &&SqlType| matches!(ty, SqlType::Interval | SqlType::Struct(_));
        for Column { name, ty } in &columns {
            if leaves(&ty.sql).iter().any(is_unfit) {
                let message = format!("Parquet cannot hold \"{name}\", whose type is {ty}");
                return Err(Error::data(message).with_hint("cast it to text in the model's query"));
            }
        }
        let arrow = schema(&columns)?;
        // Coercion gives the parts of lists and maps the names that the format prescribes.
        let plain = ArrowSchemaConverter::new().with_coerce_types(true).convert(&arrow);
        let mut types = columns.iter().flat_map(|own| leaves(&own.ty.sql));
        let root = plain.and_then(|it| annotated(it.root_schema(), &mut types)).map_err(failed)?;
        let fields = arrow.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.collect()).map_err(failed)?,
            empty: RecordBatch::new_empty(arrow),
            schema: SchemaDescriptor::new(root.into()),
            digest: digest(columns.iter().flat_map(|it| [it.name.to_string(), it.ty.to_string()])),
        })
    }

    pub(super) fn draft(&self) -> Result<Draft> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.set_coerce_types(true).build())
            .with_parquet_schema(self.schema.clone())
            .with_skip_arrow_metadata(true);
        let file = SpooledTempFile::new(IN_MEMORY);
        let writer = ArrowWriter::try_new_with_options(file, self.empty.schema(), options);
        Ok(Draft { writer: writer.map_err(failed)?, rows: 0, sum: 0 })
    }

    pub(super) fn push(&self, draft: &mut Draft, arrays: Vec<ArrayRef>) -> Result<()> {
        for row in &self.converter.convert_columns(&arrays).map_err(failed)? {
            let hash = Sha256::digest(row.data());
            let hash = hash.first_chunk().copied().map_or(0, u128::from_le_bytes);
            (draft.sum, draft.rows) = (draft.sum.wrapping_add(hash), draft.rows + 1);
        }
        let batch = RecordBatch::try_new(self.empty.schema(), arrays).map_err(failed)?;
        draft.writer.write(&batch).map_err(unwritten)?;
        match draft.writer.memory_size() >= GROUP_BYTES {
            true => draft.writer.flush().map_err(unwritten),
            false => Ok(()),
        }
    }

    /// Another release may give another digest, which costs one rewrite.
    pub(super) fn digest(&self, draft: &Draft) -> String {
        digest([self.digest.clone(), draft.rows.to_string(), draft.sum.to_string()])
    }
}

impl Draft {
    pub(super) fn finish(self) -> Result<SpooledTempFile> {
        self.writer.into_inner().map_err(unwritten)
    }
}

/// The same type, with its UUIDs and its JSON marked as such. `types` gives those of its leaves.
fn annotated(
    plain: &Type,
    types: &mut dyn Iterator<Item = &SqlType>,
) -> Result<Type, ParquetError> {
    match plain {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| annotated(field, types).map(Arc::new));
            let fields = fields.collect::<Result<_, _>>()?;
            Ok(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let logical = match types.next() {
                Some(SqlType::Uuid) => LogicalType::Uuid,
                Some(SqlType::Json) => LogicalType::Json,
                _ => return Ok(plain.clone()),
            };
            Type::primitive_type_builder(basic_info.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_length(*type_length)
                .with_logical_type(Some(logical))
                .build()
        }
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::data(format!("cannot write the rows as Parquet: {error}"))
}

fn unwritten(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<std::io::Error>() => no_room(cause),
        error => failed(error),
    }
}
