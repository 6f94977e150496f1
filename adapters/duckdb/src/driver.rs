//! A connection of the `duckdb` crate, with the SDK's errors and with cancellation.

use std::sync::{Arc, Mutex};

use alluvia_plugin_sdk::{Error, ErrorKind, Result, SqlType};
use duckdb::Statement;
use duckdb::arrow::array::AsArray;
use duckdb::arrow::compute::cast;
use duckdb::arrow::datatypes::{DataType, Int64Type};

use crate::database::locked;
use crate::error::{from_driver, internal};
use crate::{raw, statement, types};

pub(crate) struct Connection {
    inner: duckdb::Connection,
    pub(crate) database: Arc<raw::Database>,
    cancel: Arc<Mutex<Cancel>>,
}

#[derive(Default)]
struct Cancel {
    /// Whether the running statement must be allowed to finish.
    ignored: bool,
    /// Whether a cancel has arrived since the last statement began to be prepared.
    requested: bool,
}

impl Connection {
    pub(crate) fn open(database: &Arc<raw::Database>) -> Result<Self> {
        Ok(Self { inner: database.connect()?, database: database.clone(), cancel: Arc::default() })
    }

    /// Returns a function that stops whatever the connection is running.
    pub(crate) fn interrupter(&self) -> impl Fn() + Send + Sync + use<> {
        let (handle, cancel) = (self.inner.interrupt_handle(), self.cancel.clone());
        move || {
            let mut cancel = locked(&cancel);
            if !cancel.ignored {
                cancel.requested = true;
                handle.interrupt();
            }
        }
    }

    /// Runs one or more statements and discards their results.
    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        self.inner.execute_batch(sql).map_err(from_driver)
    }

    /// Runs SQL that a cancel must not stop.
    pub(crate) fn run_uninterrupted(&self, sql: &str) -> Result<()> {
        locked(&self.cancel).ignored = true;
        let done = self.run(sql);
        locked(&self.cancel).ignored = false;
        done
    }

    /// Runs SQL, and returns the number of rows that it changed if DuckDB counts them.
    pub(crate) fn execute(&self, sql: &str) -> Result<Option<u64>> {
        // Only a prepared statement gives its count, and preparing doubles the cost of a short one.
        if !statement::counts_rows(sql) {
            return self.run(sql).map(|()| None);
        }
        let mut statement = self.prepare(sql)?;
        statement.execute([]).map_err(from_driver)?;
        // The crate's own count is 0 both for no rows and for no count, so the result is read.
        let result = statement.step().map_err(from_driver)?;
        let count = result.as_ref().and_then(|result| result.column_by_name("Count"));
        let count = count.and_then(|count| count.as_primitive_opt::<Int64Type>());
        Ok(count.map(|count| count.value(0).cast_unsigned()))
    }

    pub(crate) fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        locked(&self.cancel).requested = false;
        let statement = self.inner.prepare(sql).map_err(from_driver)?;
        // DuckDB forgets an interrupt when it goes from preparing a statement to running it.
        match locked(&self.cancel).requested {
            true => Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled")),
            false => Ok(statement),
        }
    }

    /// Returns the rows of a small query whose columns are all text. NULL becomes the empty string.
    pub(crate) fn texts(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let (mut statement, mut rows) = (self.prepare(sql)?, Vec::new());
        statement.execute([]).map_err(from_driver)?;
        while let Some(chunk) = statement.step().map_err(from_driver)? {
            let first = rows.len();
            for column in chunk.columns() {
                if !column.data_type().is_string() {
                    return Err(internal("a catalog query gave more than text"));
                }
                let column = cast(column, &DataType::Utf8).map_err(internal)?;
                rows.resize(first + column.len(), Vec::new());
                for (row, text) in rows[first..].iter_mut().zip(column.as_string::<i32>()) {
                    row.push(text.unwrap_or_default().to_owned());
                }
            }
        }
        Ok(rows)
    }

    /// Returns the value of a query of one column and at most one row, which is text.
    pub(crate) fn text(&self, sql: &str) -> Result<String> {
        Ok(self.texts(sql)?.concat().concat())
    }

    /// Returns the types of a query's columns without running it.
    pub(crate) fn column_types(&self, sql: &str) -> Result<Vec<SqlType>> {
        Ok(types::of_columns(&self.prepare(sql)?))
    }
}
