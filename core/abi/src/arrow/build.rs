//! Builds a canonical array from values, and refuses any value that it would change.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray,
    MapArray, PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};

use crate::{Column, Error, Result, SqlType, TimeUnit, Value};

/// The canonical array of `column` that holds `values`.
///
/// A value may be of another type if nothing is lost: any value becomes text or JSON, a number
/// becomes any number that holds it, and text is read as by [`Value::parse`]. A value that does
/// not fit is an error that names the column.
///
/// ```
/// # use alluvia_abi::{arrow::array_of, *};
/// let column = Column::new("n", SqlType::Int8);
/// assert_eq!(array_of(&column, vec![1.into(), Value::Null])?.len(), 2);
/// assert!(array_of(&column, vec![300.into()]).is_err());
/// # Ok::<(), Error>(())
/// ```
pub fn array_of(column: &Column, values: Vec<Value>) -> Result<ArrayRef> {
    let field = super::field(column.name.as_str(), &column.ty.sql)?;
    build(&column.ty.sql, field.data_type(), values).map_err(|why| Error::data(&column.name, why))
}

type Built<T = ArrayRef> = std::result::Result<T, String>;

fn build(ty: &SqlType, arrow: &DataType, values: Vec<Value>) -> Built {
    let cells = Cells { ty, arrow, values };
    match ty {
        SqlType::Boolean => {
            Ok(Arc::new(BooleanArray::from(cells.convert(|value| match value {
                Value::Boolean(flag) => Some(*flag),
                Value::Integer(number @ (0 | 1)) => Some(*number == 1),
                _ => None,
            })?)))
        }
        SqlType::Int8 => cells.primitive::<Int8Type>(|v| v.as_integer()?.try_into().ok()),
        SqlType::Int16 => cells.primitive::<Int16Type>(|v| v.as_integer()?.try_into().ok()),
        SqlType::Int32 => cells.primitive::<Int32Type>(|v| v.as_integer()?.try_into().ok()),
        SqlType::Int64 => cells.primitive::<Int64Type>(Value::as_integer),
        SqlType::Float32 => cells.primitive::<Float32Type>(|value| {
            let wide = double(value)?;
            (f64::from(wide as f32) == wide || wide.is_nan()).then_some(wide as f32)
        }),
        SqlType::Float64 => cells.primitive::<Float64Type>(double),
        SqlType::Decimal { precision, scale } => cells.primitive::<Decimal128Type>(|value| {
            value.unscaled(*scale).filter(|n| n.unsigned_abs() < 10_u128.pow((*precision).into()))
        }),
        SqlType::Numeric => cells.text(|value| {
            matches!(value, Value::Integer(_) | Value::Decimal(_)).then(|| value.to_string())
        }),
        SqlType::Text | SqlType::TimeTz => cells.text(|value| Some(value.to_string())),
        SqlType::Json => cells.text(|value| Some(value.to_json())),
        SqlType::Bytes => {
            Ok(Arc::new(BinaryArray::from_iter(cells.convert(|value| match value {
                Value::Bytes(bytes) => Some(bytes.clone()),
                _ => None,
            })?)))
        }
        SqlType::Date => cells.primitive::<Date32Type>(|value| match value {
            Value::Date(days) => Some(*days),
            _ => None,
        }),
        SqlType::Time(unit @ TimeUnit::Micro) => {
            cells.primitive::<Time64MicrosecondType>(|value| time(value, *unit))
        }
        SqlType::Time(unit) => cells.primitive::<Time64NanosecondType>(|value| time(value, *unit)),
        SqlType::Timestamp(unit) | SqlType::TimestampTz(unit) => match unit {
            TimeUnit::Micro => cells.primitive::<TimestampMicrosecondType>(|v| instant(v, *unit)),
            TimeUnit::Nano => cells.primitive::<TimestampNanosecondType>(|v| instant(v, *unit)),
        },
        SqlType::Interval => cells.primitive::<IntervalMonthDayNanoType>(|value| match value {
            Value::Interval(m, d, nanos) => Some(IntervalMonthDayNano::new(*m, *d, *nanos)),
            _ => None,
        }),
        SqlType::Uuid => {
            let uuids = cells.convert(|value| match value {
                Value::Uuid(bytes) => Some(*bytes),
                _ => None,
            })?;
            finish(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16))
        }
        _ => cells.nested(),
    }
}

fn double(value: &Value) -> Option<f64> {
    match value {
        Value::Double(number) => Some(*number),
        Value::Real(number) => Some((*number).into()),
        Value::Integer(number) => (number.unsigned_abs() <= 1 << 53).then_some(*number as f64),
        _ => None,
    }
}

fn time(value: &Value, unit: TimeUnit) -> Option<i64> {
    match value {
        Value::Time(nanos) if nanos % unit.nanos() == 0 => Some(nanos / unit.nanos()),
        _ => None,
    }
}

fn instant(value: &Value, unit: TimeUnit) -> Option<i64> {
    let (nanos, unit) = (value.as_instant()?, i128::from(unit.nanos()));
    if !value.is_finite() {
        return Some(if nanos > 0 { i64::MAX } else { -i64::MAX });
    }
    let count = i64::try_from(nanos / unit).ok()?;
    (nanos % unit == 0 && count.unsigned_abs() < i64::MAX.unsigned_abs()).then_some(count)
}

fn finish(array: std::result::Result<impl arrow_array::Array + 'static, ArrowError>) -> Built {
    Ok(Arc::new(array.map_err(|error| error.to_string())?))
}

struct Cells<'a> {
    ty: &'a SqlType,
    arrow: &'a DataType,
    values: Vec<Value>,
}

impl Cells<'_> {
    fn convert<T>(&self, exact: impl Fn(&Value) -> Option<T>) -> Built<Vec<Option<T>>> {
        let convert = |value: &Value| {
            let converted = match value {
                Value::Null => return Ok(None),
                Value::Text(text) if *self.ty != SqlType::Text => {
                    Value::parse(self.ty, text).and_then(|parsed| exact(&parsed))
                }
                _ => exact(value),
            };
            converted.map(Some).ok_or_else(|| does_not_fit(value, self.ty))
        };
        self.values.iter().map(convert).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        exact: impl Fn(&Value) -> Option<T::Native>,
    ) -> Built {
        let array: PrimitiveArray<T> = self.convert(exact)?.into_iter().collect();
        Ok(Arc::new(array.with_data_type(self.arrow.clone())))
    }

    fn text(&self, exact: impl Fn(&Value) -> Option<String>) -> Built {
        Ok(Arc::new(StringArray::from(self.convert(exact)?)))
    }

    fn nested(self) -> Built {
        let nulls = Some(self.values.iter().map(|value| !value.is_null()).collect::<NullBuffer>());
        match (self.ty, self.arrow) {
            (SqlType::List(item), DataType::List(field)) => {
                let (offsets, items) = self.flatten()?;
                let items = build(item, field.data_type(), items)?;
                finish(ListArray::try_new(field.clone(), offsets, items, nulls))
            }
            (SqlType::Map(key, value), DataType::Map(field, _)) => {
                let (offsets, entries) = self.flatten()?;
                let pair =
                    vec![("key".into(), (**key).clone()), ("value".into(), (**value).clone())];
                let entries = build(&SqlType::Struct(pair), field.data_type(), entries)?;
                let entries = entries.as_struct().clone();
                finish(MapArray::try_new(field.clone(), offsets, entries, nulls, false))
            }
            (SqlType::Struct(types), DataType::Struct(fields)) => {
                let rows = self.values.len();
                let mut children = vec![Vec::new(); types.len()];
                for value in self.values {
                    match value {
                        Value::Null => {
                            children.iter_mut().for_each(|child| child.push(Value::Null))
                        }
                        Value::Struct(parts) if parts.len() == types.len() => {
                            children.iter_mut().zip(parts).for_each(|(c, (_, part))| c.push(part));
                        }
                        other => return Err(does_not_fit(&other, self.ty)),
                    }
                }
                let children = types.iter().zip(fields).zip(children);
                let arrays = children.map(|(((_, ty), field), c)| build(ty, field.data_type(), c));
                let arrays = arrays.collect::<Built<_>>()?;
                finish(StructArray::try_new_with_length(fields.clone(), arrays, nulls, rows))
            }
            _ => Err(format!("the type {} cannot be built", self.ty)),
        }
    }

    fn flatten(self) -> Built<(OffsetBuffer<i32>, Vec<Value>)> {
        let (mut lengths, mut all) = (Vec::new(), Vec::new());
        for value in self.values {
            let items = match value {
                Value::Null => Vec::new(),
                Value::List(items) => items,
                other => return Err(does_not_fit(&other, self.ty)),
            };
            lengths.push(items.len());
            all.extend(items);
        }
        Ok((OffsetBuffer::from_lengths(lengths), all))
    }
}

fn does_not_fit(value: &Value, ty: &SqlType) -> String {
    let text = value.to_string();
    let shown: String = text.chars().take(80).collect();
    let cut = if shown.len() < text.len() { "…" } else { "" };
    format!("the value {shown}{cut} does not fit {ty} exactly")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arrow::value_at;

    fn converted(ty: SqlType, value: Value) -> Result<Value> {
        let column = Column::new("c", ty);
        let array = array_of(&column, vec![Value::Null, value])?;
        assert_eq!(value_at(&array, &column.ty.sql, 0)?, Value::Null);
        value_at(&array, &column.ty.sql, 1)
    }

    #[test]
    fn a_number_that_would_be_rounded_or_overflow_names_its_column() {
        let wide = SqlType::Decimal { precision: 38, scale: 18 };
        for digits in ["10000000000000000000000000000000000000000", "0.0000000000000000001", "NaN"]
        {
            let error = converted(wide.clone(), Value::Decimal(digits.into())).unwrap_err();
            let expected =
                format!("column \"c\": the value {digits} does not fit decimal(38,18) exactly");
            assert_eq!(error.message, expected);
        }
        assert!(converted(SqlType::Int8, Value::Integer(128)).is_err());
        assert!(converted(SqlType::Float64, Value::Integer((1 << 53) + 1)).is_err());
    }

    #[test]
    fn nanoseconds_become_microseconds_only_when_nothing_is_cut() {
        let micro = SqlType::Timestamp(TimeUnit::Micro);
        for whole in [Value::Timestamp(-2000), Value::Timestamp(-i128::MAX)] {
            assert_eq!(converted(micro.clone(), whole.clone()), Ok(whole));
        }
        assert!(converted(micro, Value::Timestamp(2001)).is_err());
    }

    #[test]
    fn nested_values_are_built_and_can_become_json() {
        let ty =
            SqlType::Map(Box::new(SqlType::Text), Box::new(SqlType::List(Box::new(SqlType::Int8))));
        let list = Value::List(vec![Value::Integer(1), Value::Null]);
        let map = Value::List(vec![Value::Struct(vec![
            ("key".into(), "k".into()),
            ("value".into(), list),
        ])]);
        assert_eq!(converted(ty, map.clone()), Ok(map.clone()));
        let json = Value::Json(r#"[{"key":"k","value":[1,null]}]"#.into());
        assert_eq!(converted(SqlType::Json, map), Ok(json));
    }
}
