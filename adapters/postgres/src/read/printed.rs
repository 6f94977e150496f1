//! Parses numbers as the server prints them.
//!
//! The server takes a buffer of a kilobyte for each value that it sends in binary, which is a
//! quarter of its work in a scan. Integers, decimals and text print exactly, whatever the session's
//! settings, and need no such buffer.

use alluvia_plugin_sdk::SqlType;

use crate::numeric::{Numeric, write_text};
use crate::types::Binary;

/// The OIDs of `text`, `varchar` and `bpchar`.
const TEXTS: [u32; 3] = [25, 1043, 1042];

/// The most digits that always fit in 64 bits.
const MOST_DIGITS: usize = 19;

/// Whether the values of a column, whose type has this OID, are better printed.
pub(crate) fn suits(oid: u32, form: &Binary) -> bool {
    match form {
        Binary::Plain(SqlType::Int16 | SqlType::Int32 | SqlType::Int64) => true,
        Binary::Plain(SqlType::Decimal { precision, .. }) => usize::from(*precision) <= MOST_DIGITS,
        _ => TEXTS.contains(&oid),
    }
}

#[inline(always)]
pub(super) fn integer<T: TryFrom<i128>>(text: &[u8]) -> Option<T> {
    let (sign, digits) = signed(text);
    let fits = (1..=MOST_DIGITS).contains(&digits.len());
    (sign * i128::from(append(0, digits).filter(|_| fits)?)).try_into().ok()
}

/// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
#[inline(always)]
pub(super) fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let (sign, digits) = signed(text);
    let usual = || {
        let (whole, rest) =
            digits.split_at(digits.len().checked_sub((scale + scale.min(1)).into())?);
        let fraction = if scale == 0 { rest } else { rest.strip_prefix(b".")? };
        let length = whole.len() - usize::from(whole == b"0") + fraction.len();
        let fits = !whole.is_empty() && length <= MOST_DIGITS.min(precision.into());
        append(append(0, whole)?, fraction).filter(|_| fits)
    };
    usual()
        .map(|magnitude| sign * i128::from(magnitude))
        .or_else(|| any_decimal(text, precision, scale))
}

/// Parses a number with more or fewer places than its column has.
#[cold]
fn any_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let mut binary = Vec::new();
    write_text(str::from_utf8(text).ok()?, &mut binary)?;
    Numeric::parse(&binary)?.unscaled(precision, scale)
}

#[inline(always)]
fn signed(text: &[u8]) -> (i128, &[u8]) {
    text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits))
}

/// `number` with more digits. Past [`MOST_DIGITS`] the result means nothing.
#[inline(always)]
fn append(number: u64, digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(number, |number, digit| {
        let digit = digit.wrapping_sub(b'0');
        (digit < 10).then(|| number.wrapping_mul(10).wrapping_add(digit.into()))
    })
}
