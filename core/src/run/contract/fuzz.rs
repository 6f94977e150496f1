//! Damaged values and formats give a value or a mismatch with its advice, and never a panic.

use alluvia_abi::TimeUnit::{Micro, Nano};
use alluvia_abi::{SqlType, Value};

use super::{Rule, Separators, advice, excerpt, is_ambiguous, is_code, spelling_advice};
use crate::project::{DeclaredColumn, Spelling};

/// Each is a value, and after a `~` its format.
const VALUES: [&str; 14] = [
    "-1234.50",
    "+1.234.567,5",
    "12.5e-3",
    "9223372036854775807",
    "2024-01-31",
    "31 Jan 2025",
    "2262-04-11T23:47:16.854775807+01:00",
    "0001-01-01 10:00 UTC",
    "10:59:59.5",
    "31.01.2025 10:00:01.5 +0100~%d.%m.%Y %H:%M:%S.%f %z",
    "1700000000~%s",
    "1/2/24 1:05 PM~%-m/%-d/%y %I:%M %p",
    "0b8f3a52-7c1d-4e6f-9a20-3d5c7e9f1b24",
    "12.0",
];

#[test]
fn damaged_values_never_panic() {
    let types = [
        SqlType::Boolean,
        SqlType::Int8,
        SqlType::Int64,
        SqlType::Decimal { precision: 38, scale: 9 },
        SqlType::Numeric,
        SqlType::Float32,
        SqlType::Date,
        SqlType::Time(Micro),
        SqlType::Timestamp(Nano),
        SqlType::Timestamp(Micro),
        SqlType::TimestampTz(Nano),
        SqlType::TimestampTz(Micro),
        SqlType::Uuid,
        SqlType::Json,
    ];
    let european =
        Spelling { decimal_separator: Some(','), thousands: Some('.'), ..Spelling::default() };
    alluvia_fuzz::survives_one_in(3, &VALUES, |_, text| {
        let (text, format) =
            text.split_once('~').map_or((text, None), |(text, format)| (text, Some(format)));
        Separators::default().see(text);
        let _ = (is_ambiguous(text), is_code(text), excerpt(text));
        let (value, mut is_taken) = (Value::from(text), false);
        for ty in &types {
            let column =
                DeclaredColumn { name: "c".into(), ty: ty.clone(), format: format.map(Into::into) };
            for spelling in [&Spelling::default(), &european] {
                let rule = Rule::declared(&column, spelling);
                match rule.apply(&value) {
                    Ok(converted) => is_taken |= !converted.to_string().is_empty(),
                    Err(_) => drop((advice(&rule, &value, true), spelling_advice(&rule, text))),
                }
            }
        }
        is_taken
    });
}
