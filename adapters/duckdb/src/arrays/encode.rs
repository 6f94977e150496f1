//! Writes the SDK's canonical arrays into DuckDB's vectors, through the `duckdb` crate's writer.
//!
//! That writer copies integers into a vector of any type, bit for bit. So a type that it would get
//! wrong is handed to it as integers that have the layout of DuckDB's own values.

use std::sync::Arc;

use alluvia_plugin_sdk::TimeUnit::{Micro, Nano};
use alluvia_plugin_sdk::{SqlType, value_at};
use duckdb::arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use duckdb::arrow::compute::{cast, is_null, nullif};
use duckdb::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use duckdb::core::DataChunkHandle;
use duckdb::ffi;
use duckdb::vtab::arrow::write_arrow_array_to_vector;

use super::{Result, rebased};

/// DuckDB can store earlier timestamps, but it cannot print them or compute with them.
const FIRST_MICROSECOND: i64 = -9_223_372_022_400_000_000;
const FIRST_NANOSECOND: i64 = -9_223_286_400_000_000_000;

/// Fills one column of `chunk`, whose type must be [`loaded_as(ty)`](crate::types::loaded_as).
#[allow(unsafe_code)]
pub(crate) fn write_column(
    array: &ArrayRef,
    ty: &SqlType,
    chunk: &mut DataChunkHandle,
    at: usize,
) -> Result<()> {
    // SAFETY: the chunk is live and has this column. The crate has no safe way to write one
    // column, and its writer of whole batches does not say in which column it failed.
    let mut vector = unsafe { ffi::duckdb_data_chunk_get_vector(chunk.get_ptr(), at as _) };
    let Some(texts) = array.as_string_opt::<i32>() else {
        return write_arrow_array_to_vector(&encode(array, ty)?, &mut vector);
    };
    // For every string the crate calls DuckDB, which checks its UTF-8 a second time. Going round
    // that saves a load of ordinary tables a few percent of its time.
    let mut flat = chunk.flat_vector(at);
    assert!(texts.len() <= flat.capacity());
    // SAFETY: the pointer is used only for the writes below.
    let slots = unsafe { flat.as_mut_ptr::<[u8; 16]>() };
    for (row, ends) in texts.value_offsets().windows(2).enumerate() {
        let (bytes, length) = (&texts.value_data()[ends[0] as usize..], ends[1] - ends[0]);
        // SAFETY: the vector has this row, and a `StringArray` holds valid UTF-8 at its offsets.
        unsafe {
            if texts.is_null(row) {
                slots.add(row).write([0; 16]);
                flat.set_null(row);
            } else if let Some(slot) = inlined(bytes, length) {
                slots.add(row).write(slot);
            } else {
                let assign = ffi::duckdb_unsafe_vector_assign_string_element_len;
                assign(vector, row as _, bytes.as_ptr().cast(), length as _);
            }
        }
    }
    Ok(())
}

/// The first `length` bytes as a `duckdb_string_t`, which holds up to 12 after their length, padded
/// with zeros. Taking 16 bytes and masking them is faster than a copy of varying length.
fn inlined(bytes: &[u8], length: i32) -> Option<[u8; 16]> {
    let bytes = bytes.first_chunk().filter(|_| length <= 12)?;
    let mut slot = ((u128::from_le_bytes(*bytes) & ((1 << (8 * length)) - 1)) << 32).to_le_bytes();
    slot[..4].copy_from_slice(&length.to_ne_bytes());
    Some(slot)
}

/// Checks that DuckDB can hold every value, and gives the array a form that the crate writes well.
fn encode(array: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    // The crate would cut nanoseconds from times and from timestamps with a zone.
    let counts = |fits: &dyn Fn(i64) -> bool| {
        let counts = cast(array, &DataType::Int64)?;
        check::<Int64Type>(&counts, (array, ty), fits).map(|()| counts)
    };
    Ok(match ty {
        SqlType::Date => {
            check::<Date32Type>(array, (array, ty), |days| days != i32::MIN)?;
            array.clone()
        }
        SqlType::Time(Micro) => counts(&|time| (0..=86_400_000_000).contains(&time))?,
        SqlType::Time(Nano) => counts(&|time| (0..=86_400_000_000_000).contains(&time))?,
        SqlType::Timestamp(unit) | SqlType::TimestampTz(unit) => {
            let first = if *unit == Micro { FIRST_MICROSECOND } else { FIRST_NANOSECOND };
            counts(&|time| time >= first || time == -i64::MAX)?
        }
        // The crate would count the digits of each value, which is slower than one comparison.
        SqlType::Decimal { precision, .. } => {
            let limit = 10_u128.pow((*precision).into());
            check::<Decimal128Type>(array, (array, ty), |number| number.unsigned_abs() < limit)?;
            let numbers = array.as_primitive::<Decimal128Type>();
            match precision {
                ..=4 => Arc::new(numbers.unary::<_, Int16Type>(|number| number as i16)),
                5..=9 => Arc::new(numbers.unary::<_, Int32Type>(|number| number as i32)),
                10..=18 => Arc::new(numbers.unary::<_, Int64Type>(|number| number as i64)),
                _ => array.clone(),
            }
        }
        // The crate would turn NULL intervals into values. A decimal is its only 128-bit integer,
        // and microseconds that came from nanoseconds keep these below its 38 digits.
        SqlType::Interval => {
            let is_whole = |interval: IntervalMonthDayNano| interval.nanoseconds % 1000 == 0;
            check::<IntervalMonthDayNanoType>(array, (array, ty), is_whole)?;
            let pack = |IntervalMonthDayNano { months, days, nanoseconds }| {
                let [months, days] = [months, days].map(|n| i128::from(n.cast_unsigned()));
                months | days << 32 | i128::from(nanoseconds / 1000) << 64
            };
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.unary::<_, Decimal128Type>(pack))
        }
        SqlType::List(item) => {
            let lists = array.as_list::<i32>();
            encode_lists(array, lists.value_offsets(), lists.values(), item)?
        }
        SqlType::Map(key, value) => {
            let entry = vec![("key".into(), (**key).clone()), ("value".into(), (**value).clone())];
            let maps = array.as_map();
            encode_lists(array, maps.value_offsets(), maps.entries(), &SqlType::Struct(entry))?
        }
        // DuckDB needs the fields of a NULL struct to be NULL too, and the crate does not see to it.
        SqlType::Struct(types) => {
            let (absent, mut fields, mut columns) = (is_null(array)?, Vec::new(), Vec::new());
            for (column, (name, ty)) in array.as_struct().columns().iter().zip(types) {
                let column = encode(&nullif(column, &absent)?, ty)?;
                fields.push(Field::new(name.as_str(), column.data_type().clone(), true));
                columns.push(column);
            }
            Arc::new(StructArray::try_new(fields.into(), columns, array.nulls().cloned())?)
        }
        _ => array.clone(),
    })
}

/// Keeps only the items of these rows. The crate would write those of the whole batch each time.
fn encode_lists(
    lists: &dyn Array,
    offsets: &[i32],
    items: &dyn Array,
    ty: &SqlType,
) -> Result<ArrayRef> {
    let (offsets, range) = rebased(offsets)?;
    let items = encode(&items.slice(range.start, range.len()), ty)?;
    let field = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, items, lists.nulls().cloned())?))
}

/// Fails if one of `values` does not fit, showing it as the `original` array has it.
fn check<T: ArrowPrimitiveType>(
    values: &dyn Array,
    (original, ty): (&ArrayRef, &SqlType),
    fits: impl Fn(T::Native) -> bool,
) -> Result<()> {
    let mut rows = values.as_primitive::<T>().values().iter().enumerate();
    match rows.find(|(row, value)| !fits(**value) && values.is_valid(*row)) {
        Some((row, _)) => {
            let value = value_at(original, ty, row)?;
            Err(format!("DuckDB's {ty} cannot hold {value} exactly").into())
        }
        None => Ok(()),
    }
}
