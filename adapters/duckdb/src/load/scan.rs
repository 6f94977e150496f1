//! The table function through which DuckDB's threads pull the rows of a load.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::{Column, Error, Incoming, Result};
use duckdb::core::{DataChunkHandle, LogicalTypeHandle, LogicalTypeId};
use duckdb::vtab::{BindInfo, InitInfo, TableFunctionInfo, VTab};

use crate::arrays::write_column;
use crate::database::locked;
use crate::error::from_driver;
use crate::{raw, types};

type CallbackResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NAME: &str = "_alluvia_load";
/// Each thread holds a row group in memory, and one stream cannot keep more of them busy.
const MAX_THREADS: u64 = 4;
/// With fewer chunks than this in the queue, one thread pulls a batch while the others work on.
const LOW_WATER: usize = 16;
/// The rows of a full row group. Each of a statement's tasks fills groups of its own, and stops early only at the end
/// of one. Otherwise some later checkpoint would merge the short group with its neighbours, and write them all again.
const ROW_GROUP: usize = 122_880;

/// The loads that are under way, by the number that is passed to the function.
static SOURCES: Mutex<BTreeMap<i64, Arc<Source>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Source {
    columns: Vec<Column>,
    /// This is `None` once the stream has ended.
    stream: Mutex<Option<Incoming>>,
    /// The rows that have been pulled but not written, cut to the size of DuckDB's chunks.
    chunks: Mutex<VecDeque<RecordBatch>>,
    /// The bytes that may still be pulled before the running statement's tasks begin to stop.
    budget: AtomicI64,
    /// How many rows each of those tasks has taken. A task is known by the address of the chunk that it has filled.
    taken: Mutex<HashMap<usize, usize>>,
    /// DuckDB keeps only the text of an error, so the error itself is kept here for the host.
    failure: OnceLock<Error>,
}

/// A stream that statements read as a table. Each statement goes on where the last one stopped.
pub(crate) struct Scan(i64, Arc<Source>);

impl Scan {
    /// Adds the table function to an instance.
    pub(crate) fn register(database: &raw::Database) -> Result<()> {
        database.connect()?.register_table_function::<Self>(NAME).map_err(from_driver)
    }

    pub(super) fn new(rows: Incoming) -> Self {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        let source = Source {
            columns: rows.columns().to_vec(),
            stream: Mutex::new(Some(rows)),
            chunks: Mutex::default(),
            budget: AtomicI64::new(0),
            taken: Mutex::default(),
            failure: OnceLock::new(),
        };
        let scan = Self(NEXT.fetch_add(1, Ordering::Relaxed), Arc::new(source));
        locked(&SOURCES).insert(scan.0, scan.1.clone());
        scan
    }

    /// The call of the function, to be written after `FROM`.
    pub(super) fn call(&self) -> String {
        format!("system.main.{NAME}({})", self.0)
    }

    /// Makes the next statement stop after about this many bytes of Arrow.
    pub(super) fn set_budget(&self, bytes: i64) {
        self.1.budget.store(bytes, Ordering::Relaxed);
        locked(&self.1.taken).clear();
    }

    /// Reads ahead, and says whether the stream has no more than one batch.
    pub(super) fn is_short(&self) -> Result<bool> {
        let mut stream = locked(&self.1.stream);
        Ok(!(self.1.pull(&mut stream)? && self.1.pull(&mut stream)?))
    }

    pub(super) fn has_ended(&self) -> bool {
        locked(&self.1.stream).is_none() && locked(&self.1.chunks).is_empty()
    }

    /// Releases the stream, and returns the error that stopped it if there was one.
    pub(super) fn finish(self) -> Result<()> {
        self.1.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        locked(&SOURCES).remove(&self.0);
        *locked(&self.1.stream) = None;
    }
}

impl VTab for Scan {
    type BindData = Arc<Source>;
    type InitData = ();

    fn parameters() -> Option<Vec<LogicalTypeHandle>> {
        Some(vec![LogicalTypeId::Bigint.into()])
    }

    fn bind(bind: &BindInfo) -> CallbackResult<Arc<Source>> {
        let source = locked(&SOURCES).get(&bind.get_parameter(0).to_int64()).cloned();
        let source = source.ok_or("no such load is under way")?;
        for (at, column) in source.columns.iter().enumerate() {
            let ty = source.keeping_failure(|| types::loaded_as(&column.ty.sql))?;
            bind.add_result_column(&format!("c{at}"), ty);
        }
        Ok(source)
    }

    fn init(init: &InitInfo) -> CallbackResult<()> {
        init.set_max_threads(MAX_THREADS);
        Ok(())
    }

    fn func(call: &TableFunctionInfo<Self>, output: &mut DataChunkHandle) -> CallbackResult<()> {
        let source = call.get_bind_data();
        source.keeping_failure(|| {
            let Some(rows) = source.rows_for(output.get_ptr().addr())? else { return Ok(()) };
            for (at, (array, column)) in rows.columns().iter().zip(&source.columns).enumerate() {
                write_column(array, &column.ty.sql, output, at)
                    .map_err(|why| Error::data(&column.name, why))?;
            }
            output.set_len(rows.num_rows());
            Ok(())
        })
    }
}

impl Source {
    fn keeping_failure<T>(&self, work: impl FnOnce() -> Result<T>) -> CallbackResult<T> {
        let done = catch_unwind(AssertUnwindSafe(work));
        done.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))).map_err(|error| {
            self.failure.get_or_init(|| error);
            "the load stopped".into()
        })
    }

    /// The next rows for a task, unless it is to stop.
    fn rows_for(&self, task: usize) -> Result<Option<RecordBatch>> {
        let taken = locked(&self.taken).get(&task).copied().unwrap_or(0);
        let room = ROW_GROUP - taken % ROW_GROUP;
        if room == ROW_GROUP && self.budget.load(Ordering::Relaxed) <= 0 {
            return Ok(None);
        }
        let Some(mut rows) = self.next_chunk()? else { return Ok(None) };
        if rows.num_rows() > room {
            locked(&self.chunks).push_front(rows.slice(room, rows.num_rows() - room));
            rows = rows.slice(0, room);
        }
        locked(&self.taken).insert(task, taken + rows.num_rows());
        Ok(Some(rows))
    }

    /// Returns `None` only when the queue is empty and the stream has ended.
    fn next_chunk(&self) -> Result<Option<RecordBatch>> {
        loop {
            let queued = locked(&self.chunks).len();
            // A stream that has panicked is poisoned, and is not pulled again.
            let stream = match queued {
                0 => self.stream.lock().ok(),
                1..LOW_WATER => self.stream.try_lock().ok(),
                _ => None,
            };
            let pulled = stream.map_or(Ok(false), |mut stream| self.pull(&mut stream))?;
            let chunk = locked(&self.chunks).pop_front();
            if chunk.is_some() || (queued == 0 && !pulled) {
                return Ok(chunk);
            }
        }
    }

    /// Moves a batch from the stream to the queue, and says whether there was one.
    fn pull(&self, stream: &mut Option<Incoming>) -> Result<bool> {
        let Some(batch) = stream.as_mut().map_or(Ok(None), Incoming::next_batch)? else {
            *stream = None;
            return Ok(false);
        };
        let (rows, size) = (batch.num_rows(), raw::chunk_rows());
        self.budget.fetch_sub(batch.get_array_memory_size() as i64, Ordering::Relaxed);
        let chunks =
            (0..rows).step_by(size).map(|start| batch.slice(start, size.min(rows - start)));
        locked(&self.chunks).extend(chunks);
        Ok(true)
    }
}
