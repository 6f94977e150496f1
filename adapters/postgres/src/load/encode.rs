//! Encodes Arrow's values in Postgres's binary forms.

use std::ops::Range;

use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use alluvia_plugin_sdk::arrow_array::{
    Array, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray,
};
use alluvia_plugin_sdk::arrow_buffer::{IntervalMonthDayNano, NullBuffer};
use alluvia_plugin_sdk::{Result, SqlType, TimeUnit, Value, dialect};

use crate::numeric;
use crate::types::{self, EPOCH_DAYS, EPOCH_MICROS};

pub(super) const NUL_IN_TEXT: &str = "a text holds a NUL character, which Postgres cannot store";

/// The days and microseconds since 2000 that Postgres has, from 4714 BC on.
const DATES: Range<i32> = -2_451_545..2_145_031_949;
const TIMESTAMPS: Range<i64> = -211_813_488_000_000_000..9_223_371_331_200_000_000;

/// Why a value cannot be stored.
type Written = Result<(), String>;

/// One array of a batch.
pub(super) struct Encoder<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128], u8),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
    Interval(&'a [IntervalMonthDayNano]),
    Uuid(&'a FixedSizeBinaryArray),
    Bytes(&'a BinaryArray),
    Text { texts: &'a StringArray, may_hold_nul: bool },
    Numeric(&'a StringArray),
    TimeTz(&'a StringArray),
    Array { offsets: &'a [i32], items: Box<Encoder<'a>>, item_oid: u32 },
}

impl<'a> Encoder<'a> {
    /// An encoder of a canonical array of a type that Postgres stores.
    pub(super) fn new(ty: &SqlType, array: &'a dyn Array) -> Result<Self> {
        let values = match ty {
            SqlType::Boolean => Values::Boolean(array.as_boolean()),
            SqlType::Int16 => Values::Int16(array.as_primitive::<Int16Type>().values()),
            SqlType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            SqlType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            SqlType::Float32 => Values::Float32(array.as_primitive::<Float32Type>().values()),
            SqlType::Float64 => Values::Float64(array.as_primitive::<Float64Type>().values()),
            SqlType::Decimal { scale, .. } => {
                Values::Decimal(array.as_primitive::<Decimal128Type>().values(), *scale)
            }
            SqlType::Date => Values::Date(array.as_primitive::<Date32Type>().values()),
            SqlType::Time(_) => {
                Values::Int64(array.as_primitive::<Time64MicrosecondType>().values())
            }
            SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
                Values::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            SqlType::Interval => {
                Values::Interval(array.as_primitive::<IntervalMonthDayNanoType>().values())
            }
            SqlType::Uuid => Values::Uuid(array.as_fixed_size_binary()),
            SqlType::Bytes => Values::Bytes(array.as_binary()),
            SqlType::Text | SqlType::Json => {
                let texts: &StringArray = array.as_string();
                let offsets = texts.value_offsets();
                let used = offsets[0] as usize..offsets[texts.len()] as usize;
                Values::Text { texts, may_hold_nul: texts.value_data()[used].contains(&0) }
            }
            SqlType::Numeric => Values::Numeric(array.as_string()),
            SqlType::TimeTz => Values::TimeTz(array.as_string()),
            SqlType::List(item) => Values::Array {
                offsets: array.as_list().value_offsets(),
                items: Box::new(Self::new(item, array.as_list::<i32>().values())?),
                item_oid: types::built_in(item)?.0,
            },
            other => return Err(dialect::unsupported(other)),
        };
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    /// Appends a row's value, with its length before it.
    #[inline(always)]
    pub(super) fn write(&self, row: usize, out: &mut Vec<u8>) -> Written {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            out.extend_from_slice(&(-1_i32).to_be_bytes());
            return Ok(());
        }
        match &self.values {
            Values::Boolean(flags) => put(&[flags.value(row).into()], out),
            Values::Int16(numbers) => put(&numbers[row].to_be_bytes(), out),
            Values::Int32(numbers) => put(&numbers[row].to_be_bytes(), out),
            Values::Int64(numbers) => put(&numbers[row].to_be_bytes(), out),
            Values::Float32(numbers) => put(&numbers[row].to_be_bytes(), out),
            Values::Float64(numbers) => put(&numbers[row].to_be_bytes(), out),
            Values::Decimal(numbers, scale) => sized(out, |out| {
                numeric::write_decimal(numbers[row], *scale, out);
                Ok(())
            })?,
            Values::Date(days) => put(&date(days[row])?.to_be_bytes(), out),
            Values::Timestamp(micros) => put(&timestamp(micros[row])?.to_be_bytes(), out),
            Values::Interval(intervals) => sized(out, |out| interval(intervals[row], out))?,
            Values::Uuid(uuids) => put(uuids.value(row), out),
            Values::Bytes(bytes) => put(bytes.value(row), out),
            Values::Text { texts, may_hold_nul } => {
                if *may_hold_nul && texts.value(row).contains('\0') {
                    return Err(NUL_IN_TEXT.into());
                }
                put(texts.value(row).as_bytes(), out);
            }
            Values::Numeric(texts) => sized(out, |out| {
                numeric::write_text(texts.value(row), out)
                    .ok_or_else(|| does_not_fit(texts.value(row)))
            })?,
            Values::TimeTz(texts) => sized(out, |out| {
                time_with_zone(texts.value(row), out).ok_or_else(|| does_not_fit(texts.value(row)))
            })?,
            Values::Array { offsets, items, item_oid } => {
                items.write_array(offsets[row]..offsets[row + 1], *item_oid, out)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn write_array(&self, rows: Range<i32>, oid: u32, out: &mut Vec<u8>) -> Written {
        sized(out, |out| {
            // One dimension, no flags, the items' type, their number, and the first index.
            let header = [1, 0, oid, rows.len() as u32, 1];
            out.extend_from_slice(header.map(u32::to_be_bytes).as_flattened());
            rows.into_iter().try_for_each(|row| self.write(row as usize, out))
        })
    }
}

/// Arrow's own offsets are of 32 bits, so the length fits.
#[inline(always)]
fn put(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_be_bytes());
    out.extend_from_slice(value);
}

/// Appends what `write` does, with its length before it.
#[inline(always)]
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Written) -> Written {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start).map_err(|_| "a value is over 2 GB")?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

#[inline]
fn date(days: i32) -> Result<i32, String> {
    match days.checked_sub(EPOCH_DAYS) {
        Some(days) if DATES.contains(&days) => Ok(days),
        _ if days == i32::MAX => Ok(i32::MAX),
        _ if days == -i32::MAX => Ok(i32::MIN),
        _ => Err(does_not_fit(&Value::Date(days).to_string())),
    }
}

#[inline]
fn timestamp(micros: i64) -> Result<i64, String> {
    match micros.checked_sub(EPOCH_MICROS) {
        _ if micros == i64::MAX => Ok(i64::MAX),
        Some(micros) if TIMESTAMPS.contains(&micros) => Ok(micros),
        _ if micros == -i64::MAX => Ok(i64::MIN),
        _ => Err(does_not_fit(&Value::Timestamp(i128::from(micros) * 1000).to_string())),
    }
}

fn interval(value: IntervalMonthDayNano, out: &mut Vec<u8>) -> Written {
    let IntervalMonthDayNano { months, days, nanoseconds } = value;
    if nanoseconds % 1000 != 0 {
        return Err(does_not_fit(&Value::Interval(months, days, nanoseconds).to_string()));
    }
    out.extend_from_slice(&(nanoseconds / 1000).to_be_bytes());
    out.extend_from_slice([days, months].map(i32::to_be_bytes).as_flattened());
    Ok(())
}

fn time_with_zone(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let whole = |text, unit: i64| match Value::parse(&SqlType::Time(TimeUnit::Nano), text)? {
        Value::Time(nanos) if nanos % unit == 0 => Some(nanos / unit),
        _ => None,
    };
    let (time, offset) = text.split_once(['+', '-'])?;
    let offset = i32::try_from(whole(offset, 1_000_000_000)?).ok()?;
    let west = if text.contains('-') { offset } else { -offset };
    out.extend_from_slice(&whole(time, 1000)?.to_be_bytes());
    out.extend_from_slice(&west.to_be_bytes());
    Some(())
}

#[cold]
fn does_not_fit(value: &str) -> String {
    format!("Postgres cannot hold the value {value:.80} exactly")
}
