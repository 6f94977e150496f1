//! Turns the arrays that DuckDB exports into the SDK's canonical ones.
//!
//! Connections set `arrow_lossless_conversion`, under which DuckDB exports the types that Arrow
//! lacks as the bytes in which it holds them.

use std::sync::Arc;

use alluvia_plugin_sdk::{SqlType, Value, arrow_field};
use duckdb::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, ListArray, MapArray, StringArray,
    StructArray, new_null_array,
};
use duckdb::arrow::compute::{CastOptions, cast, cast_with_options};
use duckdb::arrow::datatypes::{
    DataType, Decimal128Type, Field, Int64Type, IntervalMonthDayNanoType, TimeUnit,
    TimestampMicrosecondType,
};
use num_bigint::{BigInt, Sign};

use super::{Result, rebased};

pub(crate) const INTERVAL_TOO_LONG: &str = "an interval's time exceeds 2,562,047 hours";

/// Converts `array`, which DuckDB exported as `field`, to the canonical form of `ty`.
pub(crate) fn decode(array: &dyn Array, field: &Field, ty: &SqlType) -> Result<ArrayRef> {
    use DataType::*;
    let target = arrow_field(field.name(), ty)?;
    let (target, nulls) = (target.data_type(), array.nulls().cloned());
    Ok(match (array.data_type(), ty, target) {
        (Null, ..) => new_null_array(target, array.len()),
        (LargeUtf8, _, Utf8) => {
            let (offsets, bytes) = rebased(array.as_string::<i64>().value_offsets())?;
            let values = array.as_string::<i64>().values();
            let values = values.slice_with_length(bytes.start, bytes.len());
            Arc::new(StringArray::try_new(offsets, values, nulls)?)
        }
        (LargeBinary, _, Binary) => {
            let (offsets, bytes) = rebased(array.as_binary::<i64>().value_offsets())?;
            let values = array.as_binary::<i64>().values();
            let values = values.slice_with_length(bytes.start, bytes.len());
            Arc::new(BinaryArray::try_new(offsets, values, nulls)?)
        }
        (Binary | LargeBinary | BinaryView, SqlType::Text, _) => printed(array, bits)?,
        (Binary | LargeBinary | BinaryView, SqlType::Numeric, _) => printed(array, bignum)?,
        (FixedSizeBinary(8), SqlType::TimeTz, _) => printed(array, time_tz)?,
        (FixedSizeBinary(16), SqlType::Numeric, _) => {
            match field.extension_type_metadata().is_some_and(|json| json.contains("uhugeint")) {
                true => printed(array, |bytes| hugeint(bytes).cast_unsigned().to_string())?,
                false => printed(array, |bytes| hugeint(bytes).to_string())?,
            }
        }
        (FixedSizeBinary(16), SqlType::Decimal { .. }, _) => {
            let numbers = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(hugeint));
            decode(&Decimal128Array::from_iter(numbers).with_data_type(target.clone()), field, ty)?
        }
        (Decimal128(38, 0), SqlType::Decimal { .. }, _) => {
            let numbers = array.as_primitive::<Decimal128Type>();
            numbers.validate_decimal_precision(38).or(Err("a HUGEINT has more than 38 digits"))?;
            Arc::new(numbers.clone())
        }
        (Timestamp(unit @ (TimeUnit::Second | TimeUnit::Millisecond), _), ..) => {
            let micros = if *unit == TimeUnit::Second { 1_000_000 } else { 1000 };
            let is_infinite = |count: i64| count.unsigned_abs() == i64::MAX.unsigned_abs();
            let scale = |count| match is_infinite(count) {
                true => Ok(count),
                false => count.checked_mul(micros).ok_or("a timestamp is out of range"),
            };
            let counts = cast(array, &Int64)?;
            let counts = counts.as_primitive::<Int64Type>();
            Arc::new(counts.try_unary::<_, TimestampMicrosecondType, _>(scale)?)
        }
        // DuckDB lets its microseconds overflow when it turns them into nanoseconds. This catches
        // the smallest overflows, and `read` has DuckDB itself look for the larger ones.
        (Interval(_), ..) => {
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
            match intervals.iter().flatten().all(|interval| interval.nanoseconds % 1000 == 0) {
                true => Arc::new(intervals.clone()),
                false => return Err(INTERVAL_TOO_LONG.into()),
            }
        }
        (List(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item), ..) => {
            decode(&cast(array, &LargeList(item.clone()))?, field, ty)?
        }
        (LargeList(field), SqlType::List(item), List(target)) => {
            let (offsets, range) = rebased(array.as_list::<i64>().value_offsets())?;
            let items = array.as_list::<i64>().values().slice(range.start, range.len());
            let items = decode(&items, field, item)?;
            Arc::new(ListArray::try_new(target.clone(), offsets, items, nulls)?)
        }
        (Map(..), SqlType::Map(key, value), Map(entry, _)) => {
            let Struct(targets) = entry.data_type() else { return Err("a map has no keys".into()) };
            let (offsets, range) = rebased(array.as_map().value_offsets())?;
            let entries = array.as_map().entries().slice(range.start, range.len());
            let columns = decode_fields(&entries, [&**key, &**value].into_iter())?;
            let entries = StructArray::try_new(targets.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
        }
        (Struct(_), SqlType::Struct(fields), Struct(targets)) => {
            let columns = decode_fields(array.as_struct(), fields.iter().map(|(_, ty)| ty))?;
            let (targets, rows) = (targets.clone(), array.len());
            Arc::new(StructArray::try_new_with_length(targets, columns, nulls, rows)?)
        }
        (Time64(_) | Decimal128(..), _, Utf8) | (Utf8 | LargeUtf8, SqlType::Uuid, _) => {
            return Err("its values need DuckDB's setting `arrow_lossless_conversion`".into());
        }
        _ => cast_with_options(array, target, &CastOptions { safe: false, ..Default::default() })?,
    })
}

fn decode_fields<'a>(
    array: &StructArray,
    types: impl Iterator<Item = &'a SqlType>,
) -> Result<Vec<ArrayRef>> {
    let fields = array.columns().iter().zip(array.fields()).zip(types);
    fields.map(|((array, field), ty)| decode(array, field, ty)).collect()
}

fn printed(array: &dyn Array, print: fn(&[u8]) -> String) -> Result<ArrayRef> {
    let values = cast(array, &DataType::LargeBinary)?;
    let texts = values.as_binary::<i64>().iter().map(|bytes| bytes.map(print));
    Ok(Arc::new(StringArray::from_iter(texts)))
}

fn hugeint(bytes: &[u8]) -> i128 {
    i128::from_le_bytes(bytes.try_into().unwrap_or_default())
}

/// The first byte of a `BIT` value says how many bits of padding come before the rest.
fn bits(packed: &[u8]) -> String {
    let Some((padding, bytes)) = packed.split_first() else { return String::new() };
    let bits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1));
    bits.skip((*padding).into()).map(|bit| char::from(b'0' + bit)).collect()
}

/// The first three bytes of a `BIGNUM` hold its sign and length. Every bit of a negative number
/// is inverted.
fn bignum(packed: &[u8]) -> String {
    let negative = packed.first().is_some_and(|byte| byte & 0x80 == 0);
    let (sign, mask) = if negative { (Sign::Minus, 0xff) } else { (Sign::Plus, 0) };
    let magnitude: Vec<u8> = packed.iter().skip(3).map(|byte| byte ^ mask).collect();
    BigInt::from_bytes_be(sign, &magnitude).to_string()
}

/// The high 40 bits of a `TIMETZ` count microseconds. The low 24 say by how many seconds its
/// offset falls short of +15:59:59.
fn time_tz(packed: &[u8]) -> String {
    let packed = u64::from_le_bytes(packed.try_into().unwrap_or_default());
    let (micros, offset) = ((packed >> 24) as i64, 57_599 - (packed & 0xff_ffff) as i32);
    let mut clock = Value::Time(micros * 1000).to_string();
    if micros % 1_000_000 != 0 {
        clock.truncate(clock.trim_end_matches('0').len());
    }
    let (sign, offset) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    let seconds = if offset % 60 == 0 { String::new() } else { format!(":{:02}", offset % 60) };
    format!("{clock}{sign}{:02}:{:02}{seconds}", offset / 3600, offset / 60 % 60)
}
