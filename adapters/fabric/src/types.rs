//! Maps between Fabric's types and the common ones, and checks the range of values.

use alluvia_plugin_sdk::dialect::unsupported;
use alluvia_plugin_sdk::{ColumnType, Result, SqlType, TimeUnit, Value};

/// The days from 0001-01-01, where Fabric's calendar begins, to 1970.
pub(crate) const DAYS_BEFORE_EPOCH: i32 = 719_162;
/// 9999-12-31, in days since 1970.
const LAST_DAY: i32 = 2_932_896;
pub(crate) const DAY: i128 = 86_400_000_000_000;

pub(crate) fn stored_as(ty: &SqlType) -> SqlType {
    use SqlType::*;
    match ty {
        Int8 => Int16,
        Numeric => Decimal { precision: 38, scale: 18 },
        Time(_) => Time(TimeUnit::Micro),
        Timestamp(_) | TimestampTz(_) => Timestamp(TimeUnit::Micro),
        // A `uniqueidentifier` sorts by its last bytes, and is bare bytes to a Lakehouse.
        Uuid | TimeTz | Interval | Json | List(_) | Struct(_) | Map(..) => Text,
        other => other.clone(),
    }
}

pub(crate) fn name(ty: &SqlType) -> Result<String> {
    Ok(match ty {
        SqlType::Decimal { precision, scale } => {
            return Ok(format!("decimal({precision},{scale})"));
        }
        SqlType::Boolean => "bit",
        SqlType::Int16 => "smallint",
        SqlType::Int32 => "int",
        SqlType::Int64 => "bigint",
        SqlType::Float32 => "real",
        SqlType::Float64 => "float",
        SqlType::Text => "varchar(max)",
        SqlType::Bytes => "varbinary(max)",
        SqlType::Date => "date",
        SqlType::Time(_) => "time(6)",
        SqlType::Timestamp(_) => "datetime2(6)",
        other => return Err(unsupported(other)),
    }
    .to_owned())
}

/// The unit that holds so many digits of a second.
pub(crate) fn unit(digits: u8) -> TimeUnit {
    if digits > 6 { TimeUnit::Nano } else { TimeUnit::Micro }
}

/// A column's type as `sys.columns` describes it. `bytes` is -1 for `max`.
pub(crate) fn declared(name: &str, bytes: i64, precision: u8, scale: u8) -> ColumnType {
    let sized = |per_unit| match bytes {
        -1 => format!("{name}(max)"),
        _ => format!("{name}({})", bytes / per_unit),
    };
    let (plain, scaled) = (name.to_owned(), format!("{name}({scale})"));
    let (sql, native) = match name {
        "bit" => (SqlType::Boolean, plain),
        "tinyint" | "smallint" => (SqlType::Int16, plain),
        "int" => (SqlType::Int32, plain),
        "bigint" => (SqlType::Int64, plain),
        "real" => (SqlType::Float32, plain),
        "float" => (SqlType::Float64, plain),
        "decimal" | "numeric" => {
            (SqlType::Decimal { precision, scale }, format!("decimal({precision},{scale})"))
        }
        "money" | "smallmoney" => (SqlType::Decimal { precision, scale }, plain),
        "char" | "varchar" => (SqlType::Text, sized(1)),
        "nchar" | "nvarchar" => (SqlType::Text, sized(2)),
        "binary" | "varbinary" => (SqlType::Bytes, sized(1)),
        "date" => (SqlType::Date, plain),
        "time" => (SqlType::Time(unit(scale)), scaled),
        "datetime2" => (SqlType::Timestamp(unit(scale)), scaled),
        "datetime" | "smalldatetime" => (SqlType::Timestamp(TimeUnit::Micro), plain),
        "datetimeoffset" => (SqlType::TimestampTz(unit(scale)), scaled),
        "uniqueidentifier" => (SqlType::Uuid, plain),
        _ => (SqlType::Other(plain.clone()), plain),
    };
    ColumnType { sql, native: Some(native) }
}

/// Whether some values of a stored type are outside Fabric's type of that name.
pub(crate) fn has_limits(ty: &SqlType) -> bool {
    use SqlType::{Date, Float32, Float64, Time, Timestamp};
    matches!(ty, Float32 | Float64 | Date | Time(_) | Timestamp(_))
}

/// Why Fabric cannot hold a value, if it cannot.
pub(crate) fn why_unstorable(value: &Value) -> Option<String> {
    let days = i128::from(-DAYS_BEFORE_EPOCH)..=i128::from(LAST_DAY);
    let rule = match value {
        _ if !value.is_finite() => "has no NaN or infinity",
        Value::Real(number) if number.is_subnormal() => "has no subnormal floats",
        Value::Double(number) if number.is_subnormal() => "has no subnormal floats",
        Value::Time(nanos) if i128::from(*nanos) >= DAY => "ends the day at 23:59:59.999999",
        _ if value.as_instant().is_some_and(|nanos| !days.contains(&nanos.div_euclid(DAY))) => {
            "has only the years 1 to 9999"
        }
        _ => return None,
    };
    Some(format!("{value} cannot be stored, since Fabric {rule}"))
}
