//! Exports and imports Arrow C streams, without ever letting a panic cross the plugin boundary.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use crate::{Column, Error, ErrorKind, Result};

/// The batches of a stream. It ends at its first error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Exports `batches` as a C stream. They must be in the canonical form of `columns`.
pub fn export(columns: &[Column], batches: Batches) -> Result<FFI_ArrowArrayStream> {
    let schema = super::schema(columns)?;
    Ok(FFI_ArrowArrayStream::new(Box::new(Guarded {
        schema,
        batches: Some(batches),
        failure: None,
    })))
}

/// Imports a C stream, after checking that its schema is the canonical form of `columns`.
pub fn import(columns: &[Column], stream: FFI_ArrowArrayStream) -> Result<Batches> {
    let broken = |error: ArrowError| Error::new(ErrorKind::Internal, error.to_string());
    let reader = RecordBatchStreamReader::try_new(stream).map_err(broken)?;
    let (expected, found) = (super::schema(columns)?, reader.schema());
    if expected.fields() != found.fields() {
        let message = format!("a stream of {found} is not in the canonical form, {expected}");
        return Err(Error::new(ErrorKind::Internal, message));
    }
    // The C interface forbids a pull after an error or the end.
    let mut reader = Some(reader);
    Ok(Box::new(std::iter::from_fn(move || {
        let next = reader.as_mut()?.next();
        if !matches!(next, Some(Ok(_))) {
            reader = None;
        }
        Some(next?.map_err(broken))
    })))
}

struct Guarded {
    schema: SchemaRef,
    batches: Option<Batches>,
    /// The first error. Every later pull repeats it, so that a failure is never mistaken for the end of the stream.
    failure: Option<String>,
}

impl Guarded {
    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.batches.as_mut().and_then(Iterator::next).transpose()? else {
            return Ok(None);
        };
        // The consumer reads buffers by the schema alone, so a mismatch would be read as garbage.
        let expected = self.schema.fields().iter().map(|field| field.data_type());
        if !expected.eq(batch.columns().iter().map(|array| array.data_type())) {
            let message = format!("a batch of {} in a stream of {}", batch.schema(), self.schema);
            return Err(Error::new(ErrorKind::Internal, message));
        }
        Ok(Some(batch))
    }
}

impl Iterator for Guarded {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failure.is_none() {
            let pulled = catch_unwind(AssertUnwindSafe(|| self.pull()));
            match pulled.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
                Ok(batch) => return batch.map(Ok),
                // Arrow panics on a NUL in an error's text.
                Err(error) => self.failure = Some(error.to_string().replace('\0', "\\0")),
            }
        }
        self.failure.clone().map(|text| Err(ArrowError::ExternalError(text.into())))
    }
}

impl RecordBatchReader for Guarded {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let batches = self.batches.take();
        // This runs in the C release callback, where a panic would abort the process.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(batches)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int32Array};

    use super::*;
    use crate::SqlType;

    fn first_error(batches: Batches) -> String {
        let columns = [Column::new("id", SqlType::Int64)];
        let mut imported = import(&columns, export(&columns, batches).unwrap()).unwrap();
        imported.next().unwrap().unwrap_err().message
    }

    #[test]
    fn a_panic_with_a_nul_in_its_text_arrives_as_an_error() {
        let message = first_error(Box::new(std::iter::from_fn(|| panic!("bad\0byte"))));
        assert!(message.contains("panicked: bad\\0byte"), "{message}");
    }

    #[test]
    fn a_batch_of_another_type_is_refused() {
        let narrow: ArrayRef = Arc::new(Int32Array::from(vec![1]));
        let batch = RecordBatch::try_from_iter([("id", narrow)]).unwrap();
        assert!(first_error(Box::new([Ok(batch)].into_iter())).contains("in a stream of"));
    }

    #[test]
    fn every_type_keeps_its_canonical_form_across_the_c_interface() {
        let json = || Box::new(SqlType::Json);
        let columns = [
            Column::new("a", SqlType::Map(Box::new(SqlType::Uuid), json())),
            Column::new("b", SqlType::Struct(vec![("c".into(), SqlType::List(json()))])),
            Column::new("d", SqlType::TimestampTz(crate::TimeUnit::Nano)),
        ];
        let stream = export(&columns, Box::new(std::iter::empty())).unwrap();
        assert_eq!(import(&columns, stream).unwrap().count(), 0);
    }

    #[test]
    fn an_extension_that_the_columns_do_not_name_is_refused() {
        let stream = export(&[Column::new("a", SqlType::Json)], Box::new(std::iter::empty()));
        assert!(import(&[Column::new("a", SqlType::Text)], stream.unwrap()).is_err());
    }
}
