//! Reads one value from an Arrow array that is in the canonical form of its SQL type.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};

use crate::{Error, ErrorKind, Result, SqlType, TimeUnit, Value};

/// The value at `row` of an array in the canonical form of `ty`.
pub fn value_at(array: &dyn Array, ty: &SqlType, row: usize) -> Result<Value> {
    read(array, ty, row).ok_or_else(|| {
        let found = array.data_type();
        Error::new(ErrorKind::Internal, format!("row {row} of a {found} array is not a {ty}"))
    })
}

fn primitive<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> Option<T::Native> {
    Some(array.as_primitive_opt::<T>()?.value(row))
}

fn read(array: &dyn Array, ty: &SqlType, row: usize) -> Option<Value> {
    if row >= array.len() {
        return None;
    }
    if array.is_null(row) {
        return Some(Value::Null);
    }
    let text = || Some(array.as_string_opt::<i32>()?.value(row).to_owned());
    Some(match ty {
        SqlType::Boolean => Value::Boolean(array.as_boolean_opt()?.value(row)),
        SqlType::Int8 => Value::Integer(primitive::<Int8Type>(array, row)?.into()),
        SqlType::Int16 => Value::Integer(primitive::<Int16Type>(array, row)?.into()),
        SqlType::Int32 => Value::Integer(primitive::<Int32Type>(array, row)?.into()),
        SqlType::Int64 => Value::Integer(primitive::<Int64Type>(array, row)?),
        SqlType::Float32 => Value::Real(primitive::<Float32Type>(array, row)?),
        SqlType::Float64 => Value::Double(primitive::<Float64Type>(array, row)?),
        SqlType::Decimal { scale, .. } => {
            Value::decimal(primitive::<Decimal128Type>(array, row)?, *scale)
        }
        SqlType::Numeric => Value::parse(ty, &text()?)?,
        SqlType::Text | SqlType::TimeTz => Value::Text(text()?),
        SqlType::Json => Value::Json(text()?),
        SqlType::Bytes => Value::Bytes(array.as_binary_opt::<i32>()?.value(row).to_vec()),
        SqlType::Date => Value::Date(primitive::<Date32Type>(array, row)?),
        SqlType::Time(TimeUnit::Micro) => {
            Value::Time(primitive::<Time64MicrosecondType>(array, row)?.checked_mul(1000)?)
        }
        SqlType::Time(TimeUnit::Nano) => {
            Value::Time(primitive::<Time64NanosecondType>(array, row)?)
        }
        SqlType::Timestamp(unit) => Value::Timestamp(instant(array, *unit, row)?),
        SqlType::TimestampTz(unit) => Value::TimestampTz(instant(array, *unit, row)?),
        SqlType::Interval => {
            let interval = primitive::<IntervalMonthDayNanoType>(array, row)?;
            Value::Interval(interval.months, interval.days, interval.nanoseconds)
        }
        SqlType::Uuid => Value::Uuid(array.as_fixed_size_binary_opt()?.value(row).try_into().ok()?),
        SqlType::List(item) => list(&array.as_list_opt::<i32>()?.value(row), item)?,
        SqlType::Struct(fields) => {
            let children = array.as_struct_opt()?.columns().iter().zip(fields);
            let fields =
                children.map(|(child, (name, ty))| Some((name.clone(), read(child, ty, row)?)));
            Value::Struct(fields.collect::<Option<_>>()?)
        }
        SqlType::Map(key, value) => {
            let entry = vec![("key".into(), (**key).clone()), ("value".into(), (**value).clone())];
            list(&array.as_map_opt()?.value(row), &SqlType::Struct(entry))?
        }
        SqlType::Other(_) => return None,
    })
}

fn list(items: &dyn Array, ty: &SqlType) -> Option<Value> {
    Some(Value::List((0..items.len()).map(|row| read(items, ty, row)).collect::<Option<_>>()?))
}

fn instant(array: &dyn Array, unit: TimeUnit, row: usize) -> Option<i128> {
    let count = match unit {
        TimeUnit::Micro => primitive::<TimestampMicrosecondType>(array, row)?,
        TimeUnit::Nano => primitive::<TimestampNanosecondType>(array, row)?,
    };
    Some(if count.unsigned_abs() == i64::MAX.unsigned_abs() {
        i128::from(count.signum()) * i128::MAX
    } else {
        i128::from(count) * i128::from(unit.nanos())
    })
}
