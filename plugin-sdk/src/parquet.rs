//! Writes the rows of a load as Parquet files of bounded size, for a warehouse's bulk route.

use ::parquet::arrow::ArrowWriter;
use ::parquet::arrow::arrow_writer::ArrowWriterOptions;
use ::parquet::basic::Compression;
use ::parquet::errors::ParquetError;
use ::parquet::file::properties::WriterProperties;
use arrow_array::RecordBatch;

use crate::{Error, ErrorKind, Incoming, Result};

/// A row group is held in memory until it has this size.
const GROUP_BYTES: usize = 32 << 20;

type Prepare = Box<dyn FnMut(RecordBatch) -> Result<RecordBatch> + Send>;

/// Cuts a load into Snappy-compressed files. Lists have the standard three levels.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn upload(rows: Incoming, mut put: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
///     let mut files = parquet::Files::new(rows, 128 << 20);
///     while let Some(file) = files.next_file()? {
///         put(&file.bytes)?;
///     }
///     Ok(())
/// }
/// ```
pub struct Files {
    rows: Incoming,
    file_bytes: usize,
    prepare: Prepare,
}

/// A whole file in memory.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn rows_in(files: &[parquet::File]) -> u64 {
///     files.iter().map(|file| file.rows).sum()
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct File {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Its number of rows, at least one.
    pub rows: u64,
}

impl Files {
    /// Files that each end with the batch that takes them to `file_bytes`.
    pub fn new(rows: Incoming, file_bytes: usize) -> Self {
        Self { rows, file_bytes, prepare: Box::new(Ok) }
    }

    /// Checks or rewrites each batch first, as for an interval, which Parquet cannot hold. Every
    /// batch that `prepare` gives must have the same schema.
    #[must_use]
    pub fn with(
        self,
        prepare: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Self {
        Self { prepare: Box::new(prepare), ..self }
    }

    /// The next file, or `None` when no rows are left.
    pub fn next_file(&mut self) -> Result<Option<File>> {
        let mut bytes = Vec::new();
        let rows = self.stream_file(|piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(rows.map(|rows| File { bytes, rows }))
    }

    /// Hands the next file to `out` piece by piece, so that it may be larger than memory, and
    /// gives its number of rows. When no rows are left, `out` is not called.
    pub fn stream_file(&mut self, mut out: impl FnMut(&[u8]) -> Result<()>) -> Result<Option<u64>> {
        let Some(mut batch) = self.next_batch()? else { return Ok(None) };
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        // Coercion gives the parts of lists and maps the names that the format prescribes.
        let properties = properties.set_coerce_types(true).build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)
            .map_err(failed)?;
        let mut rows = 0;
        loop {
            writer.write(&batch).map_err(failed)?;
            rows += batch.num_rows() as u64;
            if writer.memory_size() >= GROUP_BYTES {
                writer.flush().map_err(failed)?;
            }
            // The writer counts its offsets itself, so what it has written may be taken away.
            let piece = std::mem::take(writer.inner_mut());
            if !piece.is_empty() {
                out(&piece)?;
            }
            if writer.bytes_written() + writer.in_progress_size() >= self.file_bytes {
                break;
            }
            let Some(next) = self.next_batch()? else { break };
            batch = next;
        }
        out(&writer.into_inner().map_err(failed)?)?;
        Ok(Some(rows))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(batch) = self.rows.next_batch()? {
            if batch.num_rows() > 0 {
                return (self.prepare)(batch).map(Some);
            }
        }
        Ok(None)
    }
}

/// Gives what [`Files::next_file`] gives. Stop at the first error.
impl Iterator for Files {
    type Item = Result<File>;

    fn next(&mut self) -> Option<Result<File>> {
        self.next_file().transpose()
    }
}

fn failed(error: ParquetError) -> Error {
    Error::new(ErrorKind::Data, format!("cannot write the rows as Parquet: {error}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use ::parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;
    use crate::dialect::tests::Standard;
    use crate::{Column, SqlType, Value, testing, value_at};

    fn files(batches: &[std::ops::Range<i64>], file_bytes: usize) -> Files {
        let columns = vec![Column::new("id", SqlType::Int64)];
        let batch = |ids: &std::ops::Range<i64>| {
            testing::batch(&columns, &ids.clone().map(|id| vec![id.into()]).collect::<Vec<_>>())
        };
        let batches: Vec<_> = batches.iter().map(batch).collect();
        Files::new(Incoming::new(columns, batches.into_iter(), &Standard).unwrap(), file_bytes)
    }

    fn ids(file: &File) -> Vec<Value> {
        let mut saved = tempfile::tempfile().unwrap();
        saved.write_all(&file.bytes).unwrap();
        let batches = ParquetRecordBatchReader::try_new(saved, 1000).unwrap().map(|b| b.unwrap());
        let values = |batch: RecordBatch| {
            (0..batch.num_rows()).map(move |row| value_at(batch.column(0), &SqlType::Int64, row))
        };
        batches.flat_map(values).collect::<Result<_>>().unwrap()
    }

    #[test]
    fn a_file_ends_with_the_batch_that_fills_it_and_no_row_is_lost() {
        let files = files(&[0..10, 10..10, 10..5000, 5000..5003], 4000);
        let files: Vec<_> = files.map(Result::unwrap).collect();
        assert_eq!(files.iter().map(|file| file.rows).collect::<Vec<_>>(), [5000, 3]);
        let all: Vec<_> = files.iter().flat_map(ids).collect();
        assert_eq!(all, (0..5003).map(Value::Integer).collect::<Vec<_>>());
    }

    #[test]
    fn no_rows_make_no_file() {
        assert!(files(&[0..0, 0..0], 4000).next_file().unwrap().is_none());
    }
}
