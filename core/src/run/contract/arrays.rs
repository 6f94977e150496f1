//! Packs the values that a [`Rule`](super::Rule) has converted into Arrow batches for loading.

use alluvia_abi::arrow::{Batches, array_of, schema};
use alluvia_abi::{Column, Value};
use arrow_array::{ArrayRef, RecordBatch};

use crate::Result;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

type Built<T> = alluvia_abi::Result<T>;

pub(super) fn broken(why: impl ToString) -> alluvia_abi::Error {
    alluvia_abi::Error::new(alluvia_abi::ErrorKind::Internal, why.to_string())
}

pub(crate) fn batches(
    columns: Vec<Column>,
    mut rows: impl Iterator<Item = Result<Vec<Value>>> + Send + 'static,
) -> Batches {
    let mut next = move || {
        let (mut values, mut count, mut bytes) = (vec![Vec::new(); columns.len()], 0, 0);
        while count < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(row) = rows.next() else { break };
            for (column, value) in values.iter_mut().zip(row.map_err(broken)?) {
                bytes += match &value {
                    Value::Text(text) | Value::Json(text) => text.len(),
                    Value::Bytes(bytes) => bytes.len(),
                    _ => 16,
                };
                column.push(value);
            }
            count += 1;
        }
        let arrays = columns.iter().zip(values).map(|(column, values)| array_of(column, values));
        (count > 0).then(|| batch(&columns, arrays.collect::<Built<_>>()?)).transpose()
    };
    Box::new(std::iter::from_fn(move || next().transpose()).fuse())
}

pub(super) fn batch(columns: &[Column], arrays: Vec<ArrayRef>) -> Built<RecordBatch> {
    RecordBatch::try_new(schema(columns)?, arrays).map_err(broken)
}
