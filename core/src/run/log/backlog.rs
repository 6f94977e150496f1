//! Holds a round's changes between the log and their tables: in memory while they are few, and else in a temporary
//! file that has no name, so that a kill leaves nothing behind.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use alluvia_abi::arrow::{Batches, schema};
use alluvia_abi::{Column, ErrorKind, Operation, SqlType};
use arrow_array::cast::AsArray;
use arrow_array::types::Int16Type;
use arrow_array::{Int64Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use crate::run::spool::no_room;
use crate::{Error, Result};

/// The columns of a stage of changes that say what each is, and in which order they happened.
pub(crate) const OPERATION: &str = "_alluvia_operation";
pub(crate) const SEQUENCE: &str = "_alluvia_sequence";

const IN_MEMORY: usize = 16 << 20;

/// The room that all tables of a round share, so that they need only one file.
#[derive(Default)]
pub(super) struct Store {
    in_memory: usize,
    file: Option<Arc<File>>,
    length: u64,
}

#[derive(Clone)]
enum Kept {
    InMemory(RecordBatch),
    InFile { file: Arc<File>, start: u64, length: usize },
}

/// One table's changes, in order.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The table's own columns, which in each batch follow that of the operation.
    columns: Vec<Column>,
    batches: Vec<Kept>,
    /// A bit for each operation that occurs.
    operations: u8,
    pub rows: u64,
    pub bytes: usize,
}

impl Store {
    fn keep(&mut self, batch: RecordBatch) -> Result<Kept> {
        if self.in_memory < IN_MEMORY {
            self.in_memory += batch.get_array_memory_size();
            return Ok(Kept::InMemory(batch));
        }
        let file = match self.file.clone() {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile().map_err(no_room)?)).clone(),
        };
        let room = Vec::with_capacity(batch.get_array_memory_size());
        let mut writer = StreamWriter::try_new(room, batch.schema_ref()).map_err(no_room)?;
        writer.write(&batch).map_err(no_room)?;
        let (bytes, start) = (writer.into_inner().map_err(no_room)?, self.length);
        file.write_all_at(&bytes, start).map_err(no_room)?;
        self.length += bytes.len() as u64;
        Ok(Kept::InFile { file, start, length: bytes.len() })
    }
}

impl Kept {
    fn batch(self) -> Result<RecordBatch, Box<dyn std::error::Error>> {
        let (file, start, length) = match self {
            Self::InMemory(batch) => return Ok(batch),
            Self::InFile { file, start, length } => (file, start, length),
        };
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, start)?;
        Ok(StreamReader::try_new(Cursor::new(bytes), None)?
            .next()
            .ok_or("a batch is missing")??)
    }
}

impl Backlog {
    pub(super) fn push(
        &mut self,
        store: &mut Store,
        columns: &[Column],
        batch: RecordBatch,
    ) -> Result<()> {
        let broken = |what: &str| Error::adapter(format!("the adapter's log has {what}"));
        let operations =
            batch.columns().first().and_then(|array| array.as_primitive_opt::<Int16Type>());
        for operation in operations.ok_or_else(|| broken("no column of operations"))? {
            let known = operation
                .filter(|code| (Operation::Insert as i16..=Operation::Touch as i16).contains(code));
            self.operations |= 1 << known.ok_or_else(|| broken("an unknown operation"))?;
        }
        if self.batches.is_empty() {
            self.columns = columns[1..].to_vec();
        } else if self.columns != columns[1..] {
            return Err(broken("two sets of columns for one table"));
        }
        self.rows += batch.num_rows() as u64;
        self.bytes += batch.get_array_memory_size();
        self.batches.push(store.keep(batch)?);
        Ok(())
    }

    pub(crate) fn has(&self, operation: Operation) -> bool {
        self.operations & (1 << operation as u8) != 0
    }

    pub(crate) fn has_only_inserts(&self) -> bool {
        self.operations & !(1 << Operation::Insert as u8) == 0
    }

    /// The rows with their columns, which end in [`OPERATION`] and [`SEQUENCE`] if they are to be `numbered`.
    pub(crate) fn read(&self, numbered: bool) -> (Vec<Column>, Batches) {
        let own = [Column::new(OPERATION, SqlType::Int16), Column::new(SEQUENCE, SqlType::Int64)];
        let columns: Vec<_> =
            self.columns.iter().cloned().chain(own.into_iter().filter(|_| numbered)).collect();
        let (schema, mut next) = (schema(&columns), 0);
        let unreadable = |why: String| {
            alluvia_abi::Error::new(ErrorKind::Internal, format!("cannot read changes back: {why}"))
        };
        let batches = self.batches.clone().into_iter().map(move |kept| {
            let batch = kept.batch().map_err(|why| unreadable(why.to_string()))?;
            let (mut arrays, first) = (batch.columns()[1..].to_vec(), next);
            next += batch.num_rows() as i64;
            if numbered {
                arrays.extend([
                    batch.column(0).clone(),
                    Arc::new(Int64Array::from_iter_values(first..next)),
                ]);
            }
            RecordBatch::try_new(schema.clone()?, arrays).map_err(|why| unreadable(why.to_string()))
        });
        (columns, Box::new(batches))
    }
}
