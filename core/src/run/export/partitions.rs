//! Cutting a stream of a table's rows into partitions, and writing those that differ from their files.

use alluvia_abi::arrow::value_at;
use alluvia_abi::{Column, Request, TableName};
use arrow_array::RecordBatch;

use super::destination::Destination;
use super::manifest::{File, Files};
use super::parquet::{Draft, Shape, selected};
use crate::host::Connection;
use crate::plan::partitioning::{Partition, Partitioning};
use crate::plan::record::ROWS;
use crate::plan::sql::table;
use crate::run::{Task, failpoint};
use crate::{Error, Result};

pub(super) struct Writer<'a> {
    task: &'a Task<'a>,
    partitioning: &'a Partitioning,
    columns: &'a [Column],
    destination: &'a mut Destination,
    /// How many files it has written.
    pub written: usize,
}

/// The state of one query.
struct Pass<'p> {
    shape: Shape,
    /// The columns of the keys, which follow the table's own.
    keys: Vec<Column>,
    known: &'p Files,
    found: Files,
    open: Option<(Partition, Draft)>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        task: &'a Task<'a>,
        partitioning: &'a Partitioning,
        columns: &'a [Column],
        destination: &'a mut Destination,
    ) -> Self {
        Self { task, partitioning, columns, destination, written: 0 }
    }

    pub(super) fn path(&self, partition: &Partition) -> String {
        self.partitioning.path(partition).path
    }

    /// Reads some partitions of a table or all, writes those that are not as `known`, and gives the files of all that it read.
    pub(super) fn write(
        &mut self,
        output: &mut Connection,
        name: &TableName,
        only: Option<&[Partition]>,
        known: &Files,
    ) -> Result<Files> {
        let values = self.columns.iter().map(selected).collect();
        let query = self.partitioning.rows(table(name, ROWS), values, only);
        let reading = output.read(&Request::Query(query.into()))?;
        let (given, keys) = reading.columns.split_at(self.columns.len().min(reading.columns.len()));
        self.partitioning.check_types(keys)?;
        let (shape, keys) = (Shape::new(self.columns, given)?, keys.to_vec());
        let mut pass = Pass { shape, keys, known, found: Files::new(), open: None };
        reading.consume(|batches| {
            let mut rows = 0;
            for batch in batches {
                rows += self.take(&mut pass, &batch?)?;
            }
            Ok(rows)
        })?;
        if pass.open.is_none() && only.is_none() {
            pass.open = Some((self.partitioning.empty_partition(), pass.shape.draft()?));
        }
        // Only now is it certain that the last partition has all its rows.
        self.close(&mut pass)?;
        Ok(pass.found)
    }

    fn take(&mut self, pass: &mut Pass<'_>, batch: &RecordBatch) -> Result<u64> {
        self.task.monitor.check()?;
        let (arrays, keys) = batch.columns().split_at(self.columns.len());
        let (mut start, mut span) = (0, 0..0);
        let push = |pass: &mut Pass<'_>, rows: std::ops::Range<usize>| match &mut pass.open {
            Some((_, draft)) if !rows.is_empty() => {
                let slices = arrays.iter().map(|array| array.slice(rows.start, rows.len()));
                pass.shape.push(draft, slices.collect())
            }
            _ => Ok(()),
        };
        for row in 0..batch.num_rows() {
            let cells = keys.iter().zip(&pass.keys);
            let values = cells.map(|(array, key)| value_at(array, &key.ty.sql, row));
            let partition =
                self.partitioning.partition(values.collect::<Result<_, _>>()?, &mut span);
            if pass.open.as_ref().is_none_or(|(open, _)| *open != partition) {
                push(pass, start..row)?;
                self.close(pass)?;
                (pass.open, start) = (Some((partition, pass.shape.draft()?)), row);
            }
        }
        push(pass, start..batch.num_rows())?;
        Ok(batch.num_rows() as u64)
    }

    fn close(&mut self, pass: &mut Pass<'_>) -> Result<()> {
        let Some((partition, draft)) = pass.open.take() else { return Ok(()) };
        let hive = self.partitioning.path(&partition);
        if pass.found.contains_key(&hive.path) {
            return Err(Error::data(format!("the rows of {} do not sort together", hive.path))
                .with_hint("its warehouse takes another value for the same, so make them equal with an expression in `partition_by`"));
        }
        let mut file = File { rows: draft.rows, digest: pass.shape.digest(&draft), stamp: None };
        match pass.known.get(&hive.path).filter(|known| known.digest == file.digest) {
            Some(known) => file.stamp.clone_from(&known.stamp),
            None => {
                self.destination.write(&hive.path, draft.finish()?)?;
                self.written += 1;
                if hive.is_shortened {
                    self.task.warn(
                        "a value in its export is too long for a folder's name, which is therefore shortened; \
                         read the whole value from the files, with `hive_partitioning = false`",
                    );
                }
                failpoint::pass("after_export_file")?;
            }
        }
        pass.found.insert(hive.path, file);
        Ok(())
    }
}
