//! Converts the driver's columns and values to Alluvia's.

use alluvia_plugin_sdk::{Column, Error, Result, SqlType, TimeUnit, Value};
use mssql_tds::datatypes::column_values::{ColumnValues as Cell, SqlDateTime2, SqlTime};
use mssql_tds::datatypes::sql_string::{EncodingType, SqlString};
use mssql_tds::datatypes::sqldatatypes::TdsDataType as Tds;
use mssql_tds::query::metadata::ColumnMetadata;

use crate::types::{DAY, DAYS_BEFORE_EPOCH, unit};

/// The days from 1900, where `datetime` counts from, to 1970.
const DAYS_SINCE_1900: i128 = 25_567;

/// Converts a column. One with no name is named after its position, counted from 1.
pub(super) fn column((described, place): (&ColumnMetadata, usize)) -> Result<Column> {
    let name = match described.column_name.as_str() {
        "" => format!("column{place}"),
        name => name.to_owned(),
    };
    let scale = described.get_scale().unwrap_or(0);
    let precision = described.get_precision().unwrap_or(38);
    let ty = match (described.data_type, described.type_info.length) {
        (Tds::Bit | Tds::BitN, _) => SqlType::Boolean,
        (Tds::Int1 | Tds::Int2, _) | (Tds::IntN, 1 | 2) => SqlType::Int16,
        (Tds::Int4, _) | (Tds::IntN, 4) => SqlType::Int32,
        (Tds::Int8 | Tds::IntN, _) => SqlType::Int64,
        (Tds::Flt4, _) | (Tds::FltN, 4) => SqlType::Float32,
        (Tds::Flt8 | Tds::FltN, _) => SqlType::Float64,
        (Tds::DecimalN | Tds::NumericN, _) => SqlType::Decimal { precision, scale },
        (Tds::Money | Tds::Money4 | Tds::MoneyN, _) => SqlType::Decimal { precision, scale: 4 },
        (Tds::BigChar, bytes) => {
            return Ok(Column::native(name, SqlType::Text, format!("char({bytes})")));
        }
        (Tds::NChar, bytes) => {
            return Ok(Column::native(name, SqlType::Text, format!("nchar({})", bytes / 2)));
        }
        (Tds::BigVarChar | Tds::NVarChar, _) => SqlType::Text,
        (Tds::BigBinary | Tds::BigVarBinary, _) => SqlType::Bytes,
        (Tds::DateN, _) => SqlType::Date,
        (Tds::TimeN, _) => SqlType::Time(unit(scale)),
        (Tds::DateTime2N, _) => SqlType::Timestamp(unit(scale)),
        (Tds::DateTime | Tds::DateTim4 | Tds::DateTimeN, _) => SqlType::Timestamp(TimeUnit::Micro),
        (Tds::DateTimeOffsetN, _) => SqlType::TimestampTz(unit(scale)),
        (Tds::Guid, _) => SqlType::Uuid,
        (Tds::Json, _) => SqlType::Json,
        (other, _) => {
            return Err(Error::data(name, format!("its type, {other:?}, cannot be read")));
        }
    };
    Ok(Column::new(name, ty))
}

/// Drops the spaces that fill a fixed-width text, the one kind to which [`column`] gives a native type.
pub(super) fn unpadded(mut value: Value, column: &Column) -> Value {
    if let (Value::Text(text), Some(_)) = (&mut value, &column.ty.native) {
        text.truncate(text.trim_end_matches(' ').len());
    }
    value
}

/// Returns `None` for a value that is invalid for its type, such as text that is not Unicode.
pub(super) fn value(cell: Cell) -> Option<Value> {
    Some(match cell {
        Cell::Null => Value::Null,
        Cell::Bit(flag) => Value::Boolean(flag),
        Cell::TinyInt(number) => Value::Integer(number.into()),
        Cell::SmallInt(number) => Value::Integer(number.into()),
        Cell::Int(number) => Value::Integer(number.into()),
        Cell::BigInt(number) => Value::Integer(number),
        Cell::Real(number) => Value::Real(number),
        Cell::Float(number) => Value::Double(number),
        Cell::Decimal(parts) | Cell::Numeric(parts) => {
            let magnitude = i128::try_from(parts.magnitude()).ok()?;
            Value::decimal(if parts.is_positive { magnitude } else { -magnitude }, parts.scale)
        }
        Cell::SmallMoney(money) => Value::decimal(money.int_val.into(), 4),
        Cell::Money(money) => {
            let low = i128::from(money.lsb_part.cast_unsigned());
            Value::decimal(i128::from(money.msb_part) << 32 | low, 4)
        }
        Cell::String(string) => Value::Text(text(string)?),
        Cell::Bytes(bytes) => Value::Bytes(bytes),
        Cell::Date(date) => Value::Date(i32::try_from(date.get_days()).ok()? - DAYS_BEFORE_EPOCH),
        Cell::Time(time) => Value::Time(nanos(&time).try_into().ok()?),
        Cell::DateTime2(stamp) => Value::Timestamp(instant(&stamp)),
        // TDS sends the time in UTC already.
        Cell::DateTimeOffset(stamp) => Value::TimestampTz(instant(&stamp.datetime2)),
        Cell::DateTime(stamp) => {
            // A `datetime` counts 300ths of a second, which stand for the nearest millisecond.
            let millis = (i128::from(stamp.time) * 10 + 1) / 3;
            Value::Timestamp((i128::from(stamp.days) - DAYS_SINCE_1900) * DAY + millis * 1_000_000)
        }
        Cell::SmallDateTime(stamp) => {
            let time = i128::from(stamp.time) * 60_000_000_000;
            Value::Timestamp((i128::from(stamp.days) - DAYS_SINCE_1900) * DAY + time)
        }
        Cell::Uuid(uuid) => Value::Uuid(uuid.into_bytes()),
        Cell::Json(json) => Value::Json(String::from_utf8(json.bytes).ok()?),
        Cell::Xml(_) | Cell::Vector(_) => return None,
    })
}

/// The driver's own conversion panics on a bad byte, or puts U+FFFD in its place.
fn text(string: SqlString) -> Option<String> {
    match string.into_parts() {
        (bytes, EncodingType::Utf8) => String::from_utf8(bytes).ok(),
        (bytes, encoding) => {
            let (text, damaged) = encoding.resolved_encoding()?.decode_without_bom_handling(&bytes);
            (!damaged).then(|| text.into_owned())
        }
    }
}

/// Despite its name, the driver's field counts hundreds of nanoseconds.
fn nanos(time: &SqlTime) -> i128 {
    i128::from(time.time_nanoseconds) * 100
}

fn instant(stamp: &SqlDateTime2) -> i128 {
    (i128::from(stamp.days) - i128::from(DAYS_BEFORE_EPOCH)) * DAY + nanos(&stamp.time)
}

#[cfg(test)]
mod tests {
    use mssql_tds::datatypes::column_values::{
        SqlDateTime, SqlDateTimeOffset, SqlMoney, SqlSmallDateTime,
    };

    use super::*;

    #[test]
    fn types_that_only_expressions_have_are_read_exactly() {
        let time = SqlTime { time_nanoseconds: 36_000_000_001, scale: 7 };
        let datetime2 = SqlDateTime2 { days: 719_163, time };
        let cases = [
            (Cell::Money(SqlMoney { lsb_part: -1, msb_part: i32::MAX }), "922337203685477.5807"),
            (Cell::Money(SqlMoney { lsb_part: -5, msb_part: -1 }), "-0.0005"),
            (Cell::DateTime(SqlDateTime { days: -1, time: 299 }), "1899-12-31T00:00:00.997000"),
            (Cell::SmallDateTime(SqlSmallDateTime { days: 1, time: 61 }), "1900-01-02T01:01:00"),
            (
                Cell::DateTimeOffset(SqlDateTimeOffset { datetime2, offset: 120 }),
                "1970-01-02T01:00:00.000000100Z",
            ),
        ];
        for (cell, expected) in cases {
            assert_eq!(value(cell).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn text_that_is_not_unicode_is_refused() {
        for (bytes, encoding) in [([0xff, 0], EncodingType::Utf8), ([0, 0xd8], EncodingType::Utf16)]
        {
            assert_eq!(value(Cell::String(SqlString::new(bytes.into(), encoding))), None);
        }
    }
}
