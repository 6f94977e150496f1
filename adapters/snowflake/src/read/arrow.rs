//! Converts Snowflake's Arrow arrays to the canonical form of each type.
//!
//! Snowflake sends a number as a scaled integer, as narrow as each chunk allows. A time is such an
//! integer too, or a struct of seconds, nanoseconds and perhaps a zone.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::{
    Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    Time64NanosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use alluvia_plugin_sdk::arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, Decimal128Array, Int64Array, StringArray,
};
use alluvia_plugin_sdk::arrow_schema::DataType;
use alluvia_plugin_sdk::{Error, Result, SqlType, TimeUnit, Value, arrow_field};
use arrow_ipc::reader::StreamReader;

use super::{Field, Piece, malformed};
use crate::variant;

const SECOND: i128 = 1_000_000_000;

pub(super) fn pieces(stream: impl Read) -> Result<Vec<Piece>> {
    let mut stream = BufReader::new(stream);
    if stream.fill_buf().map_err(malformed)?.is_empty() {
        return Ok(Vec::new());
    }
    let batches = StreamReader::try_new(stream, None).map_err(malformed)?;
    batches.map(|batch| batch.map(Piece::Arrow).map_err(malformed)).collect()
}

pub(super) fn canonical(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    let (name, ty) = (&field.column.name, &field.column.ty.sql);
    let wanted = arrow_field(name.as_str(), ty)?.data_type().clone();
    let unknown = || {
        let sent = array.data_type();
        Error::data(name, format!("Snowflake sent its {ty} values as {sent}, which is not read"))
    };
    Ok(match ty {
        SqlType::Json => json(array.as_string_opt().ok_or_else(unknown)?),
        _ if *array.data_type() == wanted => array.clone(),
        SqlType::Decimal { .. } => {
            Arc::new(unscaled(array, field.scale).ok_or_else(unknown)?.with_data_type(wanted))
        }
        SqlType::Int64 => {
            let too_large = |number| Error::data(name, format!("{number} does not fit {ty}"));
            let numbers = unscaled(array, 0).ok_or_else(unknown)?;
            Arc::new(
                numbers.try_unary::<_, Int64Type, _>(|n| n.try_into().map_err(|_| too_large(n)))?,
            )
        }
        SqlType::Time(unit) | SqlType::Timestamp(unit) | SqlType::TimestampTz(unit) => {
            let nanos = nanoseconds(array, field.scale).ok_or_else(unknown)?;
            let counts = nanos.try_unary(|nanos| count(field, nanos, *unit))?;
            match (ty, unit) {
                (SqlType::Time(_), TimeUnit::Micro) => {
                    cast::<Time64MicrosecondType>(&counts, wanted)
                }
                (SqlType::Time(_), _) => cast::<Time64NanosecondType>(&counts, wanted),
                (_, TimeUnit::Micro) => cast::<TimestampMicrosecondType>(&counts, wanted),
                _ => cast::<TimestampNanosecondType>(&counts, wanted),
            }
        }
        _ => return Err(unknown()),
    })
}

fn json(texts: &StringArray) -> ArrayRef {
    Arc::new(texts.iter().map(|text| text.map(variant::as_json)).collect::<StringArray>())
}

fn cast<T: ArrowPrimitiveType<Native = i64>>(counts: &Int64Array, ty: DataType) -> ArrayRef {
    Arc::new(counts.reinterpret_cast::<T>().with_data_type(ty))
}

/// The digits of numbers that have `scale` of them after the point.
fn unscaled(array: &dyn Array, scale: u32) -> Option<Decimal128Array> {
    Some(match array.data_type() {
        DataType::Int8 => array.as_primitive::<Int8Type>().unary(i128::from),
        DataType::Int16 => array.as_primitive::<Int16Type>().unary(i128::from),
        DataType::Int32 => array.as_primitive::<Int32Type>().unary(i128::from),
        DataType::Int64 => array.as_primitive::<Int64Type>().unary(i128::from),
        DataType::Decimal128(_, sent) if *sent == 0 || u32::try_from(*sent) == Ok(scale) => {
            array.as_primitive::<Decimal128Type>().clone()
        }
        _ => return None,
    })
}

fn nanoseconds(array: &dyn Array, scale: u32) -> Option<Decimal128Array> {
    let step = 10_i128.pow(9_u32.checked_sub(scale)?);
    let Some(parts) = array.as_struct_opt() else {
        return Some(unscaled(array, scale)?.unary(|count| count.saturating_mul(step)));
    };
    // The epoch is in UTC whatever the zone. It is in seconds only if a fraction follows.
    let epoch = parts.column_by_name("epoch")?.as_primitive_opt::<Int64Type>()?;
    let seconds = epoch.values().iter().map(|epoch| i128::from(*epoch));
    let nanos = match parts.column_by_name("fraction") {
        Some(fraction) => {
            let fraction = fraction.as_primitive_opt::<Int32Type>()?.values();
            seconds.zip(fraction).map(|(s, nanos)| s * SECOND + i128::from(*nanos)).collect()
        }
        None => seconds.map(|count| count * step).collect(),
    };
    let nulls = alluvia_plugin_sdk::arrow_buffer::NullBuffer::union(parts.nulls(), epoch.nulls());
    Some(Decimal128Array::new(nanos, nulls))
}

/// Counts a time in `unit`. The least and greatest counts are refused, since they mean infinity.
fn count(field: &Field, nanos: i128, unit: TimeUnit) -> Result<i64> {
    let step = i128::from(unit.nanos());
    let count =
        i64::try_from(nanos / step).ok().filter(|count| count.unsigned_abs() < i64::MAX as u64);
    count.filter(|_| nanos % step == 0).ok_or_else(|| {
        let (name, ty) = (&field.column.name, &field.column.ty.sql);
        let value = match (ty, i64::try_from(nanos)) {
            (SqlType::Time(_), Ok(nanos)) => Value::Time(nanos),
            _ => Value::Timestamp(nanos),
        };
        let hint = match unit {
            TimeUnit::Micro => "set `nanoseconds: true` on the connector, or cast it to six digits",
            TimeUnit::Nano => "nanoseconds reach from 1677 to 2262; cast it to six digits or text",
        };
        Error::data(name, format!("the value {value} does not fit {ty} exactly")).with_hint(hint)
    })
}
