//! Fills a table by binary `COPY`, over several connections once the load proves large.

mod encode;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::{Column, Dialect, Error, ErrorKind, Incoming, Result, TableName, dialect};
use alluvia_postgres_client::Client;

use crate::dialect::PostgresSql;
use crate::session::Session;
use encode::Encoder;

/// Encoded rows are sent in pieces of this size, which stay in the processor's cache.
const SEND_BYTES: usize = 128 << 10;
/// Each `COPY` ends at about this size, because only then do we hear of a row that was refused.
const COPY_BYTES: usize = 64 << 20;
/// The size from which further connections save more than they cost.
const LARGE_BYTES: usize = 8 << 20;

pub(crate) fn load(session: &mut Session, table: &TableName, rows: Incoming) -> Result<u64> {
    let columns = rows.columns().to_vec();
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let target = format!("{} ({})", PostgresSql.table(table), dialect::names(&PostgresSql, &names));
    let (loaded, failure) = Default::default();
    let load = Load { target, columns, rows: Mutex::new(rows), loaded, failure };

    let shared = !table.is_temporary() && !session.client.in_transaction();
    let mut others = 1..if shared { session.config.load_streams } else { 1 };
    let connect = session.siblings();
    // A stream that cannot start leaves the rows to the others.
    let help = || {
        if let Ok(mut client) = connect()
            && client.copy_in(&load.target, |_| Ok(())).is_ok()
        {
            load.work(&mut client, || {});
        }
    };
    std::thread::scope(|scope| {
        load.work(&mut session.client, || others.by_ref().for_each(|_| drop(scope.spawn(help))));
    });
    load.failure.into_inner().map_or(Ok(load.loaded.into_inner()), Err)
}

struct Load {
    /// The table and its columns, as `COPY` names them.
    target: String,
    columns: Vec<Column>,
    rows: Mutex<Incoming>,
    loaded: AtomicU64,
    failure: OnceLock<Error>,
}

impl Load {
    /// Runs one `COPY` after another, until the rows end or any stream fails.
    fn work(&self, client: &mut Client, mut on_large: impl FnMut()) {
        let mut more = true;
        while more {
            let copied = client.copy_in(&self.target, |send| {
                self.feed(send, &mut on_large).map(|is_cut_short| more = is_cut_short)
            });
            match copied {
                Ok(rows) => self.loaded.fetch_add(rows, Ordering::Relaxed),
                Err(error) => return drop(self.failure.set(refused(error))),
            };
        }
    }

    /// Sends the rows of one `COPY`, and says whether there may be more.
    fn feed(
        &self,
        send: &mut dyn FnMut(Vec<u8>) -> Result<()>,
        on_large: &mut impl FnMut(),
    ) -> Result<bool> {
        let mut sent = 0;
        while sent < COPY_BYTES {
            let Some(batch) = self.next_batch()? else { return Ok(false) };
            if sent >= LARGE_BYTES {
                on_large();
            }
            sent += self.send(&batch, send)?;
        }
        Ok(true)
    }

    fn next_batch(&self) -> Result<Option<RecordBatch>> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => self.rows.lock().unwrap_or_else(PoisonError::into_inner).next_batch(),
        }
    }

    /// Sends a batch, and gives its size.
    fn send(
        &self,
        batch: &RecordBatch,
        send: &mut dyn FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<usize> {
        let columns = self.columns.iter().zip(batch.columns());
        let encoders: Vec<_> = columns
            .map(|(column, array)| Encoder::new(&column.ty.sql, array))
            .collect::<Result<_>>()?;
        let (width, mut sent) = ((encoders.len() as u16).to_be_bytes(), 0);
        let new_piece = || Vec::with_capacity(SEND_BYTES + SEND_BYTES / 8);
        let encoded = &mut new_piece();
        for row in 0..batch.num_rows() {
            encoded.extend_from_slice(&width);
            for (encoder, column) in encoders.iter().zip(&self.columns) {
                encoder.write(row, encoded).map_err(|why| does_not_fit(column, &why))?;
            }
            if encoded.len() >= SEND_BYTES || row + 1 == batch.num_rows() {
                sent += encoded.len();
                send(std::mem::replace(encoded, new_piece()))?;
            }
        }
        Ok(sent)
    }
}

#[cold]
fn does_not_fit(column: &Column, why: &str) -> Error {
    let error = Error::data(&column.name, why);
    if why != encode::NUL_IN_TEXT {
        return error;
    }
    let name = PostgresSql.identifier(&column.name);
    error.with_hint(format!("select `replace(CAST({name} AS text), chr(0), '')` in its place"))
}

/// Marks the server's refusal of a value as an error in the data. Its message names the column.
fn refused(mut error: Error) -> Error {
    if error.kind == ErrorKind::Sql
        && error.code.as_deref().is_some_and(|code| code.starts_with("22"))
    {
        error.kind = ErrorKind::Data;
    }
    error
}
