//! The canonical Arrow field of each SQL type.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, Schema, SchemaRef};

use crate::{Column, Error, Result, SqlType, TimeUnit};

/// The schema of a stream with these columns.
pub fn schema(columns: &[Column]) -> Result<SchemaRef> {
    let fields = columns.iter().map(|column| field(column.name.as_str(), &column.ty.sql));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

/// Returns the Arrow field for a column of type `ty`, or an error that names the column if the type has no Arrow form.
pub fn field(name: &str, ty: &SqlType) -> Result<Field> {
    canonical(name, ty)
        .ok_or_else(|| Error::data(name, format!("its type, {ty}, cannot leave the warehouse")))
}

fn canonical(name: &str, ty: &SqlType) -> Option<Field> {
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Micro => arrow_schema::TimeUnit::Microsecond,
        TimeUnit::Nano => arrow_schema::TimeUnit::Nanosecond,
    };
    let data_type = match ty {
        SqlType::Boolean => DataType::Boolean,
        SqlType::Int8 => DataType::Int8,
        SqlType::Int16 => DataType::Int16,
        SqlType::Int32 => DataType::Int32,
        SqlType::Int64 => DataType::Int64,
        SqlType::Float32 => DataType::Float32,
        SqlType::Float64 => DataType::Float64,
        SqlType::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
            DataType::Decimal128(*precision, scale.cast_signed())
        }
        SqlType::Numeric | SqlType::Text | SqlType::TimeTz | SqlType::Json => DataType::Utf8,
        SqlType::Bytes => DataType::Binary,
        SqlType::Date => DataType::Date32,
        SqlType::Time(u) => DataType::Time64(unit(u)),
        SqlType::Timestamp(u) => DataType::Timestamp(unit(u), None),
        SqlType::TimestampTz(u) => DataType::Timestamp(unit(u), Some("UTC".into())),
        SqlType::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        SqlType::Uuid => DataType::FixedSizeBinary(16),
        SqlType::List(item) => DataType::List(Arc::new(canonical("item", item)?)),
        SqlType::Struct(fields) => DataType::Struct(
            fields.iter().map(|(name, ty)| canonical(name.as_str(), ty)).collect::<Option<_>>()?,
        ),
        SqlType::Map(key, value) => {
            let pair =
                vec![canonical("key", key)?.with_nullable(false), canonical("value", value)?];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        SqlType::Decimal { .. } | SqlType::Other(_) => return None,
    };
    let field = Field::new(name, data_type, true);
    let extension = match ty {
        SqlType::Numeric => "alluvia.numeric",
        SqlType::TimeTz => "alluvia.timetz",
        SqlType::Uuid => "arrow.uuid",
        SqlType::Json => "arrow.json",
        _ => return Some(field),
    };
    let metadata = [("ARROW:extension:name".to_owned(), extension.to_owned())];
    Some(field.with_metadata(HashMap::from(metadata)))
}
