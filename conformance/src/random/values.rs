//! Makes random values of each type. They are often extreme, but every warehouse can hold them.

use alluvia_abi::TimeUnit::Micro;
use alluvia_abi::{SqlType, Value};
use fastrand::Rng;

const DAYS: (i128, i128) = (-719_162, 2_932_896);
const MICROS_A_DAY: i128 = 86_400_000_000;

pub(crate) fn types() -> Vec<SqlType> {
    use SqlType::*;
    let decimals =
        [(38, 18), (18, 0), (9, 9)].map(|(precision, scale)| Decimal { precision, scale });
    let pair = Struct(vec![("n".into(), Int64), ("s".into(), Text)]);
    let plain = [Boolean, Int8, Int16, Int32, Int64, Float32, Float64, Text, Bytes, Date, Uuid];
    let times = [Time(Micro), Timestamp(Micro), TimestampTz(Micro), Interval];
    let nested = [Json, List(Box::new(Text)), pair];
    plain.into_iter().chain(decimals).chain(times).chain(nested).collect()
}

/// Makes text from the characters that begin quotes, escapes, comments and templates.
pub(crate) fn text(rng: &mut Rng) -> String {
    let pieces: Vec<_> =
        "'|''|\"|`|\\|\\'|\\n|\\u0041|\n|\r|\t| |--|/*|*/|;|$$|%|?|:a|{{|}}|]|,|NULL|a|é|日|🦀|\u{202e}"
            .split('|')
            .collect();
    (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn between(rng: &mut Rng, least: i128, most: i128) -> i128 {
    let (any, small) = (rng.i128(least..=most), rng.i128(-2..=2).clamp(least, most));
    [least, most, small, any, any, any / 1_000_003][rng.usize(..6)]
}

pub(crate) fn value(rng: &mut Rng, ty: &SqlType) -> Value {
    let mut integer =
        |bits: u32| Value::Integer(between(rng, -(1 << (bits - 1)), (1 << (bits - 1)) - 1) as i64);
    let instant =
        |rng: &mut Rng| between(rng, DAYS.0 * MICROS_A_DAY, (DAYS.1 + 1) * MICROS_A_DAY - 1) * 1000;
    match ty {
        SqlType::Int8 => integer(8),
        SqlType::Int16 => integer(16),
        SqlType::Int32 => integer(32),
        SqlType::Int64 => integer(64),
        SqlType::Boolean => Value::Boolean(rng.bool()),
        SqlType::Float32 => {
            let any = std::iter::repeat_with(|| f32::from_bits(rng.u32(..)));
            Value::Real(any.into_iter().find(|number| number.is_normal()).unwrap_or_default())
        }
        SqlType::Float64 => {
            let any = std::iter::repeat_with(|| f64::from_bits(rng.u64(..)));
            Value::Double(any.into_iter().find(|number| number.is_normal()).unwrap_or_default())
        }
        SqlType::Decimal { precision, scale } => {
            let (most, scale) = (10_i128.pow((*precision).into()) - 1, usize::from(*scale));
            let number = between(rng, -most, most);
            let digits = format!("{:0>width$}", number.abs(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let sign = if number < 0 { "-" } else { "" };
            Value::Decimal(format!("{sign}{whole}.{fraction}").trim_end_matches('.').to_owned())
        }
        SqlType::Bytes => Value::Bytes((0..rng.usize(..9)).map(|_| rng.u8(..)).collect()),
        SqlType::Date => Value::Date(between(rng, DAYS.0, DAYS.1) as i32),
        SqlType::Uuid => Value::Uuid(rng.u128(..).to_be_bytes()),
        SqlType::Time(_) => Value::Time(between(rng, 0, MICROS_A_DAY - 1) as i64 * 1000),
        SqlType::Timestamp(_) => Value::Timestamp(instant(rng)),
        SqlType::TimestampTz(_) => Value::TimestampTz(instant(rng)),
        SqlType::Interval => {
            let micros = rng.i64(-1 << 40..1 << 40);
            Value::Interval(rng.i32(-1200..1200), rng.i32(-999..999), micros * 1000)
        }
        SqlType::Json => {
            Value::Json(serde_json::json!({"a": [text(rng), rng.i64(..)]}).to_string())
        }
        SqlType::List(item) => Value::List((0..rng.usize(..3)).map(|_| value(rng, item)).collect()),
        SqlType::Struct(fields) => {
            Value::Struct(fields.iter().map(|(name, ty)| (name.clone(), value(rng, ty))).collect())
        }
        _ => Value::Text(text(rng)),
    }
}
