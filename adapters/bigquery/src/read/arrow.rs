//! Converts the Storage Read API's Arrow arrays to the canonical form of each type.

use std::sync::Arc;

use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::{
    Decimal128Type, Decimal256Type, DecimalType, TimestampMicrosecondType,
};
use alluvia_plugin_sdk::arrow_array::{Array, ArrayRef, ListArray, PrimitiveArray, StructArray};
use alluvia_plugin_sdk::arrow_buffer::Buffer;
use alluvia_plugin_sdk::arrow_schema::{ArrowError, DataType, TimeUnit};
use alluvia_plugin_sdk::{Column, Error, ErrorKind, Result, SqlType, Value, array_of, arrow_field};
use arrow_ipc::reader::StreamDecoder;

/// Reads the messages of one stream.
pub(super) struct Decoder<'a> {
    ipc: StreamDecoder,
    columns: &'a [Column],
}

impl<'a> Decoder<'a> {
    pub(super) fn new(schema: &[u8], columns: &'a [Column]) -> Result<Self> {
        let mut ipc = StreamDecoder::new();
        ipc.decode(&mut Buffer::from(schema)).map_err(unreadable)?;
        Ok(Self { ipc, columns })
    }

    /// The number of rows in a message, and its arrays.
    pub(super) fn decode(&mut self, message: Vec<u8>) -> Result<(usize, Vec<ArrayRef>)> {
        let batch = self.ipc.decode(&mut Buffer::from_vec(message)).map_err(unreadable)?;
        let batch = batch.filter(|batch| batch.num_columns() == self.columns.len());
        let batch =
            batch.ok_or_else(|| unreadable(ArrowError::IpcError("no whole batch".into())))?;
        let arrays = batch.columns().iter().zip(self.columns).map(|(array, column)| {
            let wanted = arrow_field(column.name.as_str(), &column.ty.sql)?;
            canonical(array, column, &column.ty.sql, wanted.data_type())
        });
        Ok((batch.num_rows(), arrays.collect::<Result<_>>()?))
    }
}

fn unreadable(error: ArrowError) -> Error {
    Error::new(ErrorKind::Retryable, format!("BigQuery sent rows that cannot be read: {error}"))
}

fn canonical(
    array: &ArrayRef,
    column: &Column,
    ty: &SqlType,
    wanted: &DataType,
) -> Result<ArrayRef> {
    let decimals = |values| array_of(&Column::new(&column.name, ty.clone()), values);
    Ok(match (array.data_type(), ty, wanted) {
        (sent, ..) if sent == wanted => array.clone(),
        (DataType::Timestamp(TimeUnit::Microsecond, Some(_)), SqlType::TimestampTz(_), _) => {
            Arc::new(array.as_primitive::<TimestampMicrosecondType>().clone().with_timezone("UTC"))
        }
        (DataType::Decimal128(..), ..) if ty.is_exact_number() => {
            decimals(digits(array.as_primitive::<Decimal128Type>()))?
        }
        (DataType::Decimal256(..), ..) if ty.is_exact_number() => {
            decimals(digits(array.as_primitive::<Decimal256Type>()))?
        }
        (DataType::List(_), SqlType::List(item), DataType::List(field)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = canonical(&items, column, item, field.data_type())?;
            Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls).map_err(unreadable)?)
        }
        (DataType::Struct(_), SqlType::Struct(types), DataType::Struct(fields)) => {
            let (_, parts, nulls) = array.as_struct().clone().into_parts();
            let parts = parts.iter().zip(types).zip(fields);
            let parts = parts
                .map(|((part, (_, ty)), field)| canonical(part, column, ty, field.data_type()));
            let parts = parts.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), parts, nulls).map_err(unreadable)?)
        }
        (sent, ..) => return Err(Error::data(&column.name, format!("a {ty} arrived as {sent}"))),
    })
}

/// Each decimal's digits, without the zeros that pad it to its type's scale.
fn digits<T: DecimalType>(array: &PrimitiveArray<T>) -> Vec<Value> {
    let scale = usize::try_from(array.scale()).unwrap_or(0);
    let text = |unscaled: T::Native| {
        let unscaled = format!("{unscaled:?}");
        let (sign, magnitude) = unscaled.split_at(unscaled.starts_with('-').into());
        let padded = format!("{magnitude:0>width$}", width = scale + 1);
        let (whole, fraction) = padded.split_at(padded.len() - scale);
        let fraction = fraction.trim_end_matches('0');
        format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    };
    array
        .iter()
        .map(|value| value.map_or(Value::Null, |value| Value::Decimal(text(value))))
        .collect()
}

#[cfg(test)]
mod tests {
    use alluvia_plugin_sdk::arrow_array::{Decimal256Array, RecordBatch};
    use alluvia_plugin_sdk::arrow_buffer::i256;
    use alluvia_plugin_sdk::value_at;
    use arrow_ipc::CompressionType;
    use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};

    use super::*;

    /// The emulator neither compresses nor has decimals of this width.
    #[test]
    fn a_compressed_bignumeric_keeps_all_its_digits() {
        let nines = "9".repeat(38);
        let unscaled = [format!("-{nines}{nines}"), "1".into(), "0".into()];
        let array: Decimal256Array = unscaled.iter().map(|n| i256::from_string(n)).collect();
        let array: ArrayRef = Arc::new(array.with_precision_and_scale(76, 38).unwrap());
        let batch = RecordBatch::try_from_iter([("n", array)]).unwrap();
        let lz4 = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME));
        let mut writer =
            StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), lz4.unwrap()).unwrap();
        let schema = std::mem::take(writer.get_mut());
        writer.write(&batch).unwrap();

        let columns = [Column::new("n", SqlType::Numeric)];
        let mut decoder = Decoder::new(&schema, &columns).unwrap();
        let (rows, arrays) = decoder.decode(writer.get_ref().clone()).unwrap();
        let text = |row| value_at(&arrays[0], &SqlType::Numeric, row).unwrap().to_string();
        let expected = [format!("-{nines}.{nines}"), format!("0.{:038}", 1), "0".into()];
        assert_eq!((0..rows).map(text).collect::<Vec<_>>(), expected);
    }
}
