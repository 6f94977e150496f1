//! Packs the values that a [`Rule`](super::Rule) has converted into Arrow batches for loading.

use std::sync::Arc;

use alluvia_abi::arrow::{Batches, field, schema};
use alluvia_abi::{Column, SqlType, TimeUnit, Value};
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray,
    RecordBatch, StringArray,
};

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
        let arrays = columns.iter().zip(&values).map(|(column, values)| array(column, values));
        (count > 0).then(|| batch(&columns, arrays.collect::<Built<_>>()?)).transpose()
    };
    Box::new(std::iter::from_fn(move || next().transpose()).fuse())
}

pub(super) fn batch(columns: &[Column], arrays: Vec<ArrayRef>) -> Built<RecordBatch> {
    RecordBatch::try_new(schema(columns)?, arrays).map_err(broken)
}

pub(super) fn array(column: &Column, values: &[Value]) -> Built<ArrayRef> {
    let cells = Cells { column, values };
    let whole = Value::as_integer;
    let time = |value: &Value, unit: TimeUnit| match value {
        Value::Time(nanos) => Some(nanos / unit.nanos()),
        _ => None,
    };
    let instant = |value: &Value, unit: TimeUnit| match value.as_instant()? {
        nanos if value.is_finite() => (nanos / i128::from(unit.nanos())).try_into().ok(),
        nanos => Some(nanos.signum() as i64 * i64::MAX),
    };
    match column.ty.sql {
        SqlType::Boolean => Ok(Arc::new(BooleanArray::from(
            cells.each(|value| Some(*value == Value::Boolean(true)))?,
        ))),
        SqlType::Int8 => cells.primitive::<Int8Type>(|value| whole(value)?.try_into().ok()),
        SqlType::Int16 => cells.primitive::<Int16Type>(|value| whole(value)?.try_into().ok()),
        SqlType::Int32 => cells.primitive::<Int32Type>(|value| whole(value)?.try_into().ok()),
        SqlType::Int64 => cells.primitive::<Int64Type>(whole),
        SqlType::Float32 => {
            cells.primitive::<Float32Type>(
                |value| if let Value::Real(n) = value { Some(*n) } else { None },
            )
        }
        SqlType::Float64 => cells.primitive::<Float64Type>(|value| {
            if let Value::Double(n) = value { Some(*n) } else { None }
        }),
        SqlType::Decimal { scale, .. } => {
            cells.primitive::<Decimal128Type>(|value| value.unscaled(scale))
        }
        SqlType::Date => {
            cells.primitive::<Date32Type>(
                |value| if let Value::Date(n) = value { Some(*n) } else { None },
            )
        }
        SqlType::Time(unit @ TimeUnit::Micro) => {
            cells.primitive::<Time64MicrosecondType>(|value| time(value, unit))
        }
        SqlType::Time(unit) => cells.primitive::<Time64NanosecondType>(|value| time(value, unit)),
        SqlType::Timestamp(unit) | SqlType::TimestampTz(unit) => match unit {
            TimeUnit::Micro => cells.primitive::<TimestampMicrosecondType>(|v| instant(v, unit)),
            TimeUnit::Nano => cells.primitive::<TimestampNanosecondType>(|v| instant(v, unit)),
        },
        SqlType::Uuid => {
            let uuids =
                cells.each(|value| if let Value::Uuid(id) = value { Some(*id) } else { None })?;
            let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16);
            Ok(Arc::new(array.map_err(broken)?))
        }
        SqlType::Bytes => {
            let bytes = cells
                .each(|value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None })?;
            Ok(Arc::new(BinaryArray::from_iter(bytes)))
        }
        _ => Ok(Arc::new(StringArray::from_iter(cells.each(|value| match value {
            Value::Text(text) | Value::Json(text) | Value::Decimal(text) => Some(text),
            _ => None,
        })?))),
    }
}

struct Cells<'a> {
    column: &'a Column,
    values: &'a [Value],
}

impl<'a> Cells<'a> {
    /// Converts each value with `native`. A value that it cannot convert is an error, and never becomes NULL.
    fn each<T>(&self, native: impl Fn(&'a Value) -> Option<T>) -> Built<Vec<Option<T>>> {
        let cell = |value: &'a Value| match value {
            Value::Null => Ok(None),
            _ => native(value).map(Some).ok_or_else(|| {
                alluvia_abi::Error::data(
                    &self.column.name,
                    format!("{value} is no {}", self.column.ty),
                )
            }),
        };
        self.values.iter().map(cell).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        native: impl Fn(&Value) -> Option<T::Native>,
    ) -> Built<ArrayRef> {
        let field = field(self.column.name.as_str(), &self.column.ty.sql)?;
        let array = PrimitiveArray::<T>::from_iter(self.each(native)?);
        Ok(Arc::new(array.with_data_type(field.data_type().clone())))
    }
}
