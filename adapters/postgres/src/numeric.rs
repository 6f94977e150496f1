//! Reads and writes the binary form of `numeric`. It has digits in base 10,000, the weight of the
//! first digit, a sign and a scale.

use std::fmt::Write;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const SPECIAL: [(u16, &str); 3] = [(0xc000, "NaN"), (0xd000, "Infinity"), (0xf000, "-Infinity")];
const LARGEST_SCALE: u16 = 0x3fff;

const POWERS: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < 39 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

pub(crate) struct Numeric<'a> {
    weight: i32,
    sign: u16,
    scale: u16,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let ([count, weight, sign, scale, digits @ ..], []) = bytes.as_chunks() else {
            return None;
        };
        (usize::from(u16::from_be_bytes(*count)) == digits.len()).then(|| Self {
            weight: i16::from_be_bytes(*weight).into(),
            sign: u16::from_be_bytes(*sign),
            scale: u16::from_be_bytes(*scale) & LARGEST_SCALE,
            digits,
        })
    }

    /// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
    #[inline]
    pub(crate) fn unscaled(&self, precision: u8, scale: u8) -> Option<i128> {
        let sign = match self.sign {
            POSITIVE => 1,
            NEGATIVE => -1,
            _ => return None,
        };
        let Some((last, leading)) = self.digits.split_last() else { return Some(0) };
        let last = u16::from_be_bytes(*last);
        // The power of ten that the last digit is worth. Up to three of its zeros may be padding.
        let exponent = 4 * (self.weight - leading.len() as i32) + i32::from(scale);
        let (last, shift) = match exponent {
            0.. => (last, 10_000),
            -1 if last.is_multiple_of(10) => (last / 10, 1000),
            -2 if last.is_multiple_of(100) => (last / 100, 100),
            -3 if last.is_multiple_of(1000) => (last / 1000, 10),
            _ => return None,
        };
        let digits = leading.iter().map(|digit| u16::from_be_bytes(*digit));
        let mut magnitude = if leading.len() < 4 {
            let leading = digits.fold(0, |sum, digit| sum * 10_000 + u64::from(digit));
            u128::from(leading * shift + u64::from(last))
        } else {
            wide(digits)?.checked_mul(shift.into())?.checked_add(last.into())?
        };
        if exponent > 0 {
            magnitude = magnitude.checked_mul(*POWERS.get(exponent as usize)?)?;
        }
        (magnitude < *POWERS.get(usize::from(precision))?).then(|| sign * magnitude.cast_signed())
    }

    /// The number as the server prints it.
    pub(crate) fn text(&self) -> String {
        if let Some((_, name)) = SPECIAL.iter().find(|(sign, _)| *sign == self.sign) {
            return (*name).to_owned();
        }
        let digit = |weight: i32| {
            let digit = usize::try_from(self.weight - weight).ok().and_then(|i| self.digits.get(i));
            digit.map_or(0, |digit| u16::from_be_bytes(*digit))
        };
        let (sign, first) = (if self.sign == NEGATIVE { "-" } else { "" }, self.weight.max(0));
        let mut text = format!("{sign}{}", digit(first));
        let append = |text: &mut String, weight| {
            let _ = write!(text, "{:04}", digit(weight));
        };
        (0..first).rev().for_each(|weight| append(&mut text, weight));
        if self.scale > 0 {
            text.push('.');
            let end = text.len() + usize::from(self.scale);
            (1..=self.scale.div_ceil(4)).for_each(|place| append(&mut text, -i32::from(place)));
            text.truncate(end);
        }
        text
    }
}

fn wide(mut digits: impl Iterator<Item = u16>) -> Option<u128> {
    digits.try_fold(0_u128, |sum, digit| sum.checked_mul(10_000)?.checked_add(digit.into()))
}

/// Writes the decimal whose digits are `unscaled`, with `scale` of them after the point.
#[inline]
pub(crate) fn write_decimal(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    let mut digits = [[0; 2]; 11];
    let mut first = digits.len();
    let mut rest = unscaled.unsigned_abs();
    // Digits are grouped from the point, so the last group may be short.
    let mut base = [10_000, 10, 100, 1000][usize::from(scale % 4)];
    while rest > 0 {
        let digit;
        (rest, digit) = match u64::try_from(rest) {
            Ok(small) if base == 10_000 => ((small / 10_000).into(), (small % 10_000) as u16),
            Ok(small) => ((small / u64::from(base)).into(), (small % u64::from(base)) as u16),
            Err(_) => (rest / u128::from(base), (rest % u128::from(base)) as u16),
        };
        first -= 1;
        digits[first] = (digit * (10_000 / base)).to_be_bytes();
        base = 10_000_u16;
    }
    let digits = &digits[first..];
    let weight = digits.len() as i16 - 1 - i16::from(scale.div_ceil(4));
    let sign = if unscaled < 0 { NEGATIVE } else { POSITIVE };
    write_header([digits.len() as u16, weight.cast_unsigned(), sign, scale.into()], out);
    out.extend_from_slice(digits.as_flattened());
}

/// Writes a decimal of any size from its text, unless it is not one that Postgres can hold.
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) -> Option<()> {
    if let Some((sign, _)) = SPECIAL.iter().find(|(_, name)| *name == text) {
        write_header([0, 0, *sign, 0], out);
        return Some(());
    }
    let sign = if text.starts_with('-') { NEGATIVE } else { POSITIVE };
    let magnitude = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let padding = |part: &str| "0".repeat(part.len().next_multiple_of(4) - part.len());
    let digits = format!("{}{whole}{fraction}{}", padding(whole), padding(fraction));
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let weight = i16::try_from(whole.len().div_ceil(4) as isize - 1).ok()?;
    let scale = u16::try_from(fraction.len()).ok().filter(|scale| *scale <= LARGEST_SCALE)?;
    write_header([(digits.len() / 4).try_into().ok()?, weight.cast_unsigned(), sign, scale], out);
    for group in digits.as_bytes().chunks(4) {
        let digit = group.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
        out.extend_from_slice(&digit.to_be_bytes());
    }
    Some(())
}

#[inline]
fn write_header(header: [u16; 4], out: &mut Vec<u8>) {
    out.extend_from_slice(header.map(u16::to_be_bytes).as_flattened());
}
