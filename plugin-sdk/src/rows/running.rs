//! Runs a query on a thread of its own while the destination loads, and checks that every row of
//! its stream arrived.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};
use std::thread::JoinHandle;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;

use super::sink::{Message, RowSink};
use crate::{Column, Error, ErrorKind, Host, Result};

/// Batches that may wait between a source and its destination.
const BATCHES_IN_FLIGHT: usize = 2;
/// The stack is large because embedded engines parse and plan recursively on the calling thread.
const STACK_BYTES: usize = 16 << 20;

pub(crate) type Producer<C> = fn(&mut C, &str, &RowSink) -> Result<Option<u64>>;

pub(crate) struct Running<C> {
    /// Gives the connection back, unless the query panicked.
    worker: JoinHandle<Option<C>>,
    /// Nothing is sent on it: it closes when the worker is done.
    done: Receiver<()>,
    consumer: Arc<Mutex<Consumer>>,
    host: Host,
}

struct Consumer {
    channel: Option<Receiver<Message>>,
    rows: u64,
    outcome: Option<Result<()>>,
}

pub(super) fn abandoned() -> Error {
    Error::new(ErrorKind::Cancelled, "the query was abandoned before its last row")
}

impl<C: Send + 'static> Running<C> {
    pub(crate) fn start(
        mut connection: C,
        sql: String,
        producer: Producer<C>,
        host: Host,
    ) -> Result<Self> {
        let (sender, receiver) = sync_channel(BATCHES_IN_FLIGHT);
        let (alive, done) = sync_channel(0);
        let sink = RowSink { channel: sender, shape: OnceLock::new(), host: host.clone() };
        let work = move || {
            let _alive = alive;
            let ended = catch_unwind(AssertUnwindSafe(|| producer(&mut connection, &sql, &sink)));
            let connection = ended.is_ok().then_some(connection);
            let ended = ended.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
            let _ = sink.channel.send(Message::End(ended.map_err(|e| e.with_statement(sql))));
            connection
        };
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map_err(|e| {
                Error::new(ErrorKind::Internal, format!("cannot start a thread for a query: {e}"))
            })?;
        let consumer = Consumer { channel: Some(receiver), rows: 0, outcome: None };
        Ok(Self { worker, done, consumer: Arc::new(Mutex::new(consumer)), host })
    }

    /// Waits for the columns, and gives them with the stream of rows.
    pub(crate) fn stream(&self) -> Result<(Vec<Column>, FFI_ArrowArrayStream)> {
        let columns = match locked(&self.consumer).receive()? {
            Some(Message::Columns(columns)) => columns,
            _ => Vec::new(),
        };
        let stream =
            alluvia_abi::arrow::export(&columns, Box::new(Outgoing(self.consumer.clone())))?;
        Ok((columns, stream))
    }

    /// Gives the connection back, with the number of rows if the host took every one.
    pub(crate) fn finish(self) -> (Option<C>, Result<u64>) {
        // Another thread may hold the consumer while it waits for the server, so interrupt it.
        while matches!(self.consumer.try_lock(), Err(TryLockError::WouldBlock)) {
            self.host.interrupt();
            std::thread::sleep(Duration::from_millis(10));
        }
        let (outcome, rows) = {
            let mut consumer = locked(&self.consumer);
            consumer.channel = None;
            (consumer.outcome.clone(), consumer.rows)
        };
        if outcome.is_none() {
            let patience = Duration::from_millis(50);
            while self.done.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                self.host.interrupt();
            }
        }
        let connection = self.worker.join().ok().flatten();
        (connection, outcome.unwrap_or_else(|| Err(abandoned())).map(|()| rows))
    }
}

fn locked(consumer: &Mutex<Consumer>) -> MutexGuard<'_, Consumer> {
    consumer.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Consumer {
    /// The next columns or batch; `None` only after a confirmed end.
    fn receive(&mut self) -> Result<Option<Message>> {
        if let Some(outcome) = &self.outcome {
            return outcome.clone().map(|()| None);
        }
        let outcome = match self.channel.as_ref().ok_or_else(abandoned)?.recv() {
            Ok(Message::End(Ok(Some(counted)))) if counted != self.rows => Err(Error::new(
                ErrorKind::Retryable,
                format!("the server counted {counted} rows, but {} arrived", self.rows),
            )),
            Ok(Message::End(ended)) => ended.map(drop),
            Ok(message) => {
                if let Message::Batch(batch) = &message {
                    self.rows += batch.num_rows() as u64;
                }
                return Ok(Some(message));
            }
            Err(_) => Err(Error::new(ErrorKind::Internal, "the query's thread vanished")),
        };
        self.outcome.insert(outcome).clone().map(|()| None)
    }
}

struct Outgoing(Arc<Mutex<Consumer>>);

impl Iterator for Outgoing {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match locked(&self.0).receive() {
            Ok(Some(Message::Batch(batch))) => Some(Ok(batch)),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        locked(&self.0).channel = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SqlType, Value};

    fn send_two(out: &RowSink) -> Result<()> {
        out.start(vec![Column::new("id", SqlType::Int64)])?;
        let mut rows = out.rows()?;
        rows.push([Value::Integer(1)])?;
        rows.push([Value::Integer(2)])?;
        rows.flush()
    }

    /// Pulls at most `pulls` times, then finishes.
    fn run(producer: Producer<()>, pulls: usize) -> (Option<()>, Result<u64>) {
        let running = Running::start((), "q".into(), producer, Host::default()).unwrap();
        let (columns, stream) = running.stream().unwrap();
        alluvia_abi::arrow::import(&columns, stream).unwrap().take(pulls).for_each(drop);
        running.finish()
    }

    #[test]
    fn a_whole_stream_finishes_with_its_count() {
        assert_eq!(run(|(), _, out| send_two(out).map(|()| Some(2)), 9), (Some(()), Ok(2)));
    }

    #[test]
    fn fewer_rows_than_the_server_counted_are_an_error() {
        let (_, rows) = run(|(), _, out| send_two(out).map(|()| Some(3)), 9);
        assert_eq!(rows.unwrap_err().message, "the server counted 3 rows, but 2 arrived");
    }

    #[test]
    fn an_early_release_stops_an_endless_query_and_is_no_success() {
        let endless: Producer<()> = |(), _, out| {
            send_two(out)?;
            loop {
                let mut rows = out.rows()?;
                rows.push([Value::Null])?;
                rows.flush()?;
            }
        };
        assert_eq!(run(endless, 1), (Some(()), Err(abandoned())));
    }

    #[test]
    fn a_panic_fails_the_stream_and_loses_the_connection() {
        let (connection, rows) = run(|(), _, out| send_two(out).map(|()| panic!("boom")), 9);
        assert_eq!(connection, None);
        assert_eq!(rows.unwrap_err().message, "the adapter panicked: boom");
    }
}
