//! Converts the rows of a load to the types that the destination stores.

use alluvia_abi::arrow::{Batches, import, schema, value_at};
use arrow_array::RecordBatch;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_schema::SchemaRef;

use super::{array_of, fit_errors, values_of};
use crate::{Column, Dialect, Error, ErrorKind, Host, Result, Value};

/// The batches of a load. After an error, every further pull fails the same way.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let columns = vec![Column::new("id", SqlType::Int64)];
/// let batch = testing::batch(&columns, &[vec![7.into()]]);
/// let mut rows = Incoming::new(columns, [batch].into_iter(), &Sql)?;
/// assert_eq!(rows.next_values()?, Some(vec![vec![7.into()]]));
/// assert!(rows.next_batch()?.is_none());
/// # Ok::<(), Error>(())
/// ```
pub struct Incoming {
    sent: Vec<Column>,
    stored: Vec<Column>,
    schema: SchemaRef,
    batches: Batches,
    host: Host,
    failure: Option<Error>,
}

impl Incoming {
    /// A load of canonical `batches`, converted for `dialect`. The SDK makes these; an adapter's
    /// own tests may too.
    pub fn new(
        columns: Vec<Column>,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        dialect: &dyn Dialect,
    ) -> Result<Self> {
        let stored = |column: &Column| Column::new(&column.name, dialect.stored_as(&column.ty.sql));
        let stored: Vec<_> = columns.iter().map(stored).collect();
        let (schema, batches) = (schema(&stored)?, Box::new(batches));
        Ok(Self { sent: columns, stored, schema, batches, host: Host::default(), failure: None })
    }

    pub(crate) fn import(
        columns: Vec<Column>,
        stream: FFI_ArrowArrayStream,
        dialect: &dyn Dialect,
        host: Host,
    ) -> Result<Self> {
        let batches = import(&columns, stream)?;
        Ok(Self { host, ..Self::new(columns, batches, dialect)? })
    }

    /// The columns of every batch.
    pub fn columns(&self) -> &[Column] {
        &self.stored
    }

    /// The Arrow schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.pull().inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// The next batch as rows of values, for a driver that takes no Arrow.
    pub fn next_values(&mut self) -> Result<Option<Vec<Vec<Value>>>> {
        let Some(batch) = self.next_batch()? else { return Ok(None) };
        values_of(&self.stored, &[batch]).map(Some)
    }

    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        self.host.check()?;
        let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
        let columns = batch.columns().iter().zip(self.sent.iter().zip(&self.stored));
        let arrays = columns.map(|(array, (sent, stored))| {
            if sent.ty.sql == stored.ty.sql {
                return Ok(array.clone());
            }
            let values = || (0..array.len()).map(|row| value_at(array, &sent.ty.sql, row));
            array_of(stored, values().collect::<Result<_>>()?)
                .map_err(|error| fit_errors::with_rounding(error, stored, values().flatten()))
        });
        RecordBatch::try_new(self.schema(), arrays.collect::<Result<_>>()?)
            .map(Some)
            .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
    }
}
