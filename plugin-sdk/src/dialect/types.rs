//! Chooses the type in which a warehouse stores the values of a type that it lacks.

use crate::{SqlType, TimeUnit::Micro};

/// The type closest to `ty` among those that a warehouse `has`, for
/// [`Dialect::stored_as`](super::Dialect::stored_as).
///
/// Integers and floats widen, a decimal becomes one of any size, nanoseconds become microseconds,
/// and a zoned timestamp becomes a plain one in UTC. Text is the last resort for every type.
///
/// ```
/// # use alluvia_plugin_sdk::{SqlType::*, TimeUnit::*, dialect::nearest_type};
/// let has = |ty: &_| matches!(ty, Int32 | Int64 | Timestamp(Micro));
/// assert_eq!(nearest_type(&Int8, has), Int32);
/// assert_eq!(nearest_type(&TimestampTz(Nano), has), Timestamp(Micro));
/// assert_eq!(nearest_type(&Float32, has), Text);
/// ```
pub fn nearest_type(ty: &SqlType, has: impl Fn(&SqlType) -> bool) -> SqlType {
    use SqlType::*;
    let candidates = match ty {
        Int8 => vec![Int16, Int32, Int64],
        Int16 => vec![Int32, Int64],
        Int32 => vec![Int64],
        Float32 => vec![Float64],
        Decimal { .. } => vec![Numeric],
        Time(_) => vec![Time(Micro)],
        Timestamp(_) => vec![Timestamp(Micro)],
        TimestampTz(unit) => vec![TimestampTz(Micro), Timestamp(*unit), Timestamp(Micro)],
        _ => Vec::new(),
    };
    [ty.clone()].into_iter().chain(candidates).find(has).unwrap_or(Text)
}
