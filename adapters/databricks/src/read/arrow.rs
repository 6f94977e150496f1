//! Converts Spark's Arrow arrays to the canonical form, and shares their buffers where it can.

use std::sync::Arc;

use alluvia_plugin_sdk::arrow_array::cast::AsArray;
use alluvia_plugin_sdk::arrow_array::types::{
    DurationMicrosecondType, IntervalMonthDayNanoType, IntervalYearMonthType,
    TimestampMicrosecondType,
};
use alluvia_plugin_sdk::arrow_array::{
    Array, ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray, new_null_array,
};
use alluvia_plugin_sdk::arrow_buffer::IntervalMonthDayNano;
use alluvia_plugin_sdk::arrow_schema::{DataType, TimeUnit};
use alluvia_plugin_sdk::{Column, Error, Result, arrow_field};

use crate::api::wire::Field;
use crate::types;

const DAY_MICROS: i64 = 86_400_000_000;

/// A column of a result. Only a fixed-width text has a native type, which marks it as padded.
pub(super) fn column(field: &Field) -> Column {
    let (name, ty) = (&*field.name, types::parse(&field.type_text));
    match field.type_text.to_ascii_uppercase().starts_with("CHAR(") {
        true => Column::native(name, ty, &field.type_text),
        false => Column::new(name, ty),
    }
}

pub(super) fn canonical(column: &Column, array: &ArrayRef) -> Result<ArrayRef> {
    let field = arrow_field(column.name.as_str(), &column.ty.sql)?;
    let converted = convert(array, field.data_type()).ok_or_else(|| {
        let why = format!("Databricks sent a {} as Arrow's {}", column.ty, array.data_type());
        Error::data(&column.name, why)
    })?;
    if types::holds_infinity(&converted) {
        return Err(types::infinite(column.name.as_str()));
    }
    if column.ty.native.is_some() {
        let texts = converted.as_string::<i32>().iter();
        let unpadded = texts.map(|text| Some(text?.trim_end_matches(' ')));
        return Ok(Arc::new(unpadded.collect::<StringArray>()));
    }
    Ok(converted)
}

fn convert(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let nulls = array.nulls().cloned();
    Some(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::LargeUtf8, DataType::Utf8) => {
            Arc::new(StringArray::from_iter(array.as_string::<i64>()))
        }
        (DataType::LargeBinary, DataType::Binary) => {
            Arc::new(BinaryArray::from_iter(array.as_binary::<i64>()))
        }
        (DataType::Timestamp(TimeUnit::Microsecond, _), DataType::Timestamp(_, zone)) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().clone();
            Arc::new(micros.with_timezone_opt(zone.clone()))
        }
        (DataType::Duration(_), DataType::Interval(_)) => {
            let split = |micros: i64| {
                // The days fit, since 64 bits of microseconds are about a hundred million days.
                IntervalMonthDayNano::new(
                    0,
                    (micros / DAY_MICROS) as i32,
                    micros % DAY_MICROS * 1000,
                )
            };
            let micros = array.as_primitive_opt::<DurationMicrosecondType>()?;
            Arc::new(micros.unary::<_, IntervalMonthDayNanoType>(split))
        }
        (DataType::Interval(_), DataType::Interval(_)) => {
            let months = array.as_primitive_opt::<IntervalYearMonthType>()?;
            let whole = |months| IntervalMonthDayNano::new(months, 0, 0);
            Arc::new(months.unary::<_, IntervalMonthDayNanoType>(whole))
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls).ok()?)
        }
        (DataType::Struct(from), DataType::Struct(fields)) if from.len() == fields.len() => {
            let parts = array.as_struct().columns().iter().zip(fields);
            let parts = parts.map(|(part, field)| convert(part, field.data_type()));
            Arc::new(
                StructArray::try_new(fields.clone(), parts.collect::<Option<_>>()?, nulls).ok()?,
            )
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let (offsets, entries) = (array.as_map().offsets().clone(), array.as_map().entries());
            let entries = convert(&(Arc::new(entries.clone()) as ArrayRef), entry.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false).ok()?)
        }
        _ => return None,
    })
}
