//! Defines the trait through which an adapter offers its source's log of changes to mirrors.

use alluvia_abi::arrow::export;
use alluvia_abi::{Changes, LogRequest};
pub use alluvia_abi::{
    LogRead, LogStatus, LoggedTable, OpenedLog, Operation, Standing, Subscriber, Subscription,
};
use arrow_array::{ArrayRef, RecordBatch};

use crate::dialect::unsupported;
use crate::session::{Answer, reply};
use crate::{Column, Error, ErrorKind, Result, SqlType, TableName, arrow_schema_of};

/// A source's log of changes, on one connection.
///
/// The adapter turns the log into rows, and the host decides what they mean. A run calls [`open`](Self::open) once.
/// Each round then calls [`read`](Self::read), calls [`next`](Self::next) until the round ends, commits the tables,
/// and calls [`release`](Self::release). The connection is dropped after the last round.
///
/// A run may be killed at any point, and the next one asks again from the positions that were stored. So reading must
/// consume nothing: only `release` lets the source forget. And whenever there is any doubt that the log has every
/// change since a position, say that the table [joins](Standing::Joins). That costs a scan, and is always right.
pub trait ChangeLog {
    /// What the subscription costs, and what keeps it from following these tables. Change nothing.
    fn status(&mut self, subscription: &Subscription, tables: &[TableName]) -> Result<LogStatus>;

    /// Makes the subscription if it is missing, has it log these tables and no others, and fixes the stop.
    fn open(&mut self, subscription: &Subscription, tables: &[Subscriber]) -> Result<OpenedLog>;

    /// Begins a round, which ends at the stop, or between two transactions after about this many `bytes`.
    fn read(&mut self, tables: Vec<LogRead>, bytes: u64) -> Result<()>;

    /// The next part of the round. Hold only a few batches in memory, however large a transaction is.
    fn next(&mut self) -> Result<Part>;

    /// Lets the source forget the log that none of these positions needs, or all up to the stop if there are none.
    fn release(&mut self, positions: &[(TableName, String)]) -> Result<()>;

    /// Removes what `open` made, and names each thing that was removed.
    fn remove(&mut self, subscription: &Subscription) -> Result<Vec<String>>;
}

/// A part of a round. Each `table` is a place in the list that [`ChangeLog::read`] was given.
#[derive(Debug)]
#[non_exhaustive]
pub enum Part {
    /// Committed changes of one table, in the order in which they happened.
    Rows {
        /// The table.
        table: usize,
        /// What each row means.
        operations: Vec<Operation>,
        /// The columns that were asked for, with the types that a query gives them.
        columns: Vec<Column>,
        /// One array for each column, in the canonical form of its type.
        arrays: Vec<ArrayRef>,
    },
    /// The table's changes cannot be given exactly, as after a truncation. The host reads all its rows instead.
    Unreadable {
        /// The table.
        table: usize,
        /// Why.
        reason: String,
    },
    /// The round has given every change up to these positions, and none after them.
    End {
        /// A position for each table, including those that were unreadable. If one of those has none, it
        /// joins the log again in the next run.
        positions: Vec<Option<String>>,
        /// Whether they are the stop.
        is_last: bool,
    },
}

pub(crate) fn answer(log: &mut dyn ChangeLog, request: LogRequest) -> Result<Answer> {
    match request {
        LogRequest::Status { subscription, tables } => reply(log.status(&subscription, &tables)?),
        LogRequest::Open { subscription, tables } => reply(log.open(&subscription, &tables)?),
        LogRequest::Read { tables, bytes } => reply(log.read(tables, bytes)?),
        LogRequest::Next => send(log.next()?),
        LogRequest::Release(positions) => reply(log.release(&positions)?),
        LogRequest::Drop(subscription) => reply(log.remove(&subscription)?),
        other => Err(unsupported(&other)),
    }
}

fn send(part: Part) -> Result<Answer> {
    match part {
        Part::Unreadable { table, reason } => reply(Changes::Unreadable { table, reason }),
        Part::End { positions, is_last } => reply(Changes::End { positions, is_last }),
        Part::Rows { table, operations, mut columns, mut arrays } => {
            let codes = operations.iter().map(|operation| *operation as i16);
            columns.insert(0, Column::new("_alluvia_operation", SqlType::Int16));
            arrays.insert(0, std::sync::Arc::new(arrow_array::Int16Array::from_iter_values(codes)));
            let batch = RecordBatch::try_new(arrow_schema_of(&columns)?, arrays)
                .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
            let stream = export(&columns, Box::new(std::iter::once(Ok(batch))))?;
            let changes = Changes::Rows { table, columns, rows: operations.len() as u64 };
            Ok((reply(changes)?.0, Some(stream)))
        }
    }
}
