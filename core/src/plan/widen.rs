//! Decides which types a column may be widened to under `on_schema_change: evolve`.

use alluvia_abi::{ColumnType, SqlType, TimeUnit};

const MOST_DIGITS: u8 = 38;

/// Lists the types to try for a column, best first. The caller takes the first that changes no old or new value.
pub(crate) fn candidates(stored: &ColumnType, incoming: &ColumnType) -> Vec<ColumnType> {
    let mut types = match common(&stored.sql, &incoming.sql) {
        Some(SqlType::Text) if is_longer(incoming, stored) => vec![incoming.clone()],
        // The column's native type may be narrower than its SQL type: an enum, for example, counts as text.
        Some(ty) if ty == stored.sql => {
            let same_kind = (ty == incoming.sql).then(|| incoming.clone());
            [stored.clone()].into_iter().chain(same_kind).chain([ty.into()]).collect()
        }
        Some(ty) if ty == incoming.sql => vec![incoming.clone(), stored.clone()],
        Some(ty) => vec![ty.into(), stored.clone()],
        None => vec![stored.clone()],
    };
    let exact = stored.sql.is_exact_number() && incoming.sql.is_exact_number();
    types.extend(exact.then_some(SqlType::Numeric.into()));
    types.push(SqlType::Text.into());
    types.dedup();
    types
}

/// Whether the types are of one family, such as numbers or times.
pub(crate) fn are_related(a: &ColumnType, b: &ColumnType) -> bool {
    common(&a.sql, &b.sql).is_some()
}

/// Whether `to` can hold every possible value of `from`, so that the actual values need no check.
pub(crate) fn surely_holds(to: &ColumnType, from: &ColumnType) -> bool {
    match to.sql == from.sql {
        true => to.sql == SqlType::Text && is_longer(to, from),
        false => is_safe_cast(&from.sql, &to.sql),
    }
}

/// Whether a plain cast preserves every value in every warehouse.
pub(crate) fn is_safe_cast(from: &SqlType, to: &SqlType) -> bool {
    match (digits(from), digits(to)) {
        _ if from == to => true,
        (Some(from), Some(wide)) if matches!(to, SqlType::Decimal { .. }) => {
            from.0 <= wide.0 && from.1 <= wide.1
        }
        // An integer type does not hold every number of its greatest length, so it needs a spare digit.
        (Some(from), Some(wide)) => from.0 < wide.0 && from.1 == 0,
        _ => false,
    }
}

/// Whether a value that was not text becomes text, at any depth.
pub(crate) fn makes_text(from: &SqlType, to: &SqlType) -> bool {
    match (from, to) {
        (SqlType::List(from), SqlType::List(to)) | (SqlType::Map(_, from), SqlType::Map(_, to)) => {
            makes_text(from, to)
        }
        (SqlType::Struct(from), SqlType::Struct(to)) => from.iter().any(|(name, from)| {
            *from != SqlType::Json
                && to.iter().any(|(other, to)| other.matches(name) && makes_text(from, to))
        }),
        _ => *to == SqlType::Text && *from != SqlType::Text,
    }
}

/// Returns the narrowest type in the same family that holds the values of both. If either would do, it returns `a`.
fn common(a: &SqlType, b: &SqlType) -> Option<SqlType> {
    use SqlType::{
        Date, Decimal, Float32, Float64, Json, List, Map, Numeric, Struct, Text, Time, Timestamp,
        TimestampTz,
    };
    let finer = |a: &TimeUnit, b: &TimeUnit| if a.nanos() <= b.nanos() { *a } else { *b };
    // File readers infer JSON for a field in which they have seen only NULLs, so the other type wins.
    let inner = |a: &SqlType, b: &SqlType| match (a, b) {
        (Json, ty) | (ty, Json) => ty.clone(),
        _ => common(a, b).unwrap_or(Text),
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Numeric, ty) | (ty, Numeric) if ty.is_exact_number() => Numeric,
        (Float32 | Float64, ty) | (ty, Float32 | Float64)
            if ty.is_exact_number() || matches!(ty, Float32 | Float64) =>
        {
            Float64
        }
        (Date, time @ (Timestamp(_) | TimestampTz(_)))
        | (time @ (Timestamp(_) | TimestampTz(_)), Date) => time.clone(),
        (Timestamp(a), Timestamp(b) | TimestampTz(b)) => Timestamp(finer(a, b)),
        (TimestampTz(a), Timestamp(b) | TimestampTz(b)) => TimestampTz(finer(a, b)),
        (Time(a), Time(b)) => Time(finer(a, b)),
        (List(a), List(b)) => List(Box::new(inner(a, b))),
        (Map(key, value), Map(other_key, other)) => {
            Map(Box::new(inner(key, other_key)), Box::new(inner(value, other)))
        }
        (Struct(old), Struct(new)) => {
            let mut fields = old.clone();
            for (name, ty) in new {
                match fields.iter_mut().find(|(own, _)| own.matches(name)) {
                    Some((_, own)) => *own = inner(own, ty),
                    None => fields.push((name.clone(), ty.clone())),
                }
            }
            Struct(fields)
        }
        _ => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
            if !matches!(a, Decimal { .. }) && !matches!(b, Decimal { .. }) {
                return Some(if whole_a >= whole_b { a.clone() } else { b.clone() });
            }
            let scale = scale_a.max(scale_b);
            Decimal {
                precision: whole_a.max(whole_b).saturating_add(scale).min(MOST_DIGITS),
                scale,
            }
        }
    })
}

/// Returns how many digits an integer or decimal type has before the point and after it.
fn digits(ty: &SqlType) -> Option<(u8, u8)> {
    Some(match ty {
        SqlType::Int8 => (3, 0),
        SqlType::Int16 => (5, 0),
        SqlType::Int32 => (10, 0),
        SqlType::Int64 => (19, 0),
        SqlType::Decimal { precision, scale } => (precision.saturating_sub(*scale), *scale),
        _ => return None,
    })
}

/// Whether `b` is a text type of limited length, and `a` is one with a higher limit or with none.
fn is_longer(a: &ColumnType, b: &ColumnType) -> bool {
    let length = |ty: &ColumnType| {
        let native = ty.native.as_deref().unwrap_or("text").to_lowercase();
        let (name, rest) = native.split_once('(').unwrap_or((&native, ""));
        let is_plain = ["char", "text", "string"].iter().any(|word| name.contains(word));
        let limit = rest.split(')').next().and_then(|digits| digits.trim().parse().ok());
        is_plain.then_some(limit.unwrap_or(u64::MAX))
    };
    length(a).zip(length(b)).is_some_and(|(a, b)| a > b)
}

#[cfg(test)]
mod tests {
    use alluvia_abi::Column;

    use super::*;

    fn best(stored: SqlType, incoming: SqlType) -> String {
        candidates(&stored.into(), &incoming.into())[0].to_string()
    }

    #[test]
    fn a_decimal_keeps_the_most_digits_on_each_side_of_the_point() {
        let decimal = |precision, scale| SqlType::Decimal { precision, scale };
        assert_eq!(best(decimal(10, 1), decimal(6, 4)), "decimal(13,4)");
        assert_eq!(best(SqlType::Int32, decimal(3, 2)), "decimal(12,2)");
        assert_eq!(best(SqlType::Int64, SqlType::Int16), "bigint");
        assert_eq!(best(decimal(38, 0), decimal(3, 2)), "decimal(38,2)");
        assert!(!surely_holds(&decimal(38, 2).into(), &decimal(38, 0).into()));
        assert!(surely_holds(&decimal(12, 2).into(), &SqlType::Int32.into()));
    }

    #[test]
    fn a_text_takes_a_higher_limit_and_never_a_lower_one() {
        let text = |native| Column::native("c", SqlType::Text, native).ty;
        let best = |stored, incoming| candidates(&text(stored), &text(incoming))[0].to_string();
        assert_eq!(best("character varying(5)", "character varying(50)"), "character varying(50)");
        assert_eq!(best("varchar(8000)", "varchar(max)"), "varchar(max)");
        assert_eq!(best("text", "varchar(5)"), "text");
        assert_eq!(best("varchar(5)", "mood"), "varchar(5)");
    }

    #[test]
    fn a_struct_keeps_its_fields_in_order_and_gains_the_new_ones() {
        let of = |fields: [(&str, SqlType); 2]| {
            SqlType::Struct(fields.map(|(name, ty)| (name.into(), ty)).into())
        };
        let stored = of([("a", SqlType::Int32), ("b", SqlType::Json)]);
        let incoming = of([("c", SqlType::Date), ("B", SqlType::Text)]);
        assert_eq!(best(stored, incoming), "struct(a integer, b text, c date)");
    }
}
