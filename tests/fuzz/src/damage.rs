//! Makes a few small changes to a sound input.

use std::ops::Range;

use fastrand::Rng;

const SIGNS: &str = "{{~}}~{%~%}~{#~'~\"~`~\\~$~${~(~)~[~]~{~}~:~,~;~-~--~/*~*~+~.~|~#~&~=~%~@~/~?~\n~\r~\t~ ~\0~é~İ~🦀~\u{feff}~\u{a0}";
const NUMBERS: &str = "0 -1 1 2 13 32 60 255 9999 10000 -9999 65536 2147483648 9223372036854775807 \
    -9223372036854775808 18446744073709551615 170141183460469231731687303715884105727 \
    99999999999999999999999999999999999999999 0.5 1e18 1e308 1e999 1e-999";
const VALUES: &str = "null none true '' \"\" [] {} [[]] [null] 'é' [1,'a'] {'a':{}} nothing";

/// Returns the text with a few pieces removed, repeated, inserted or replaced. Some new pieces come from the `others`.
///
/// Half the changes replace a whole word or value. Those mostly keep the syntax, and so reach the code behind it.
pub fn damaged(text: &str, others: &[&str], rng: &mut Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.choice([1, 1, 2, 3]).unwrap() {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let piece = start..text.ceil_char_boundary(start + rng.usize(..12));
        let other = others[rng.usize(..others.len())];
        let (cut, put) = match rng.u8(..12) {
            0 | 1 => (piece, String::new()),
            2 => (start..start, text[piece].repeat(rng.usize(1..4))),
            3 | 4 => (start..start, one_of(SIGNS, '~', rng)),
            5 => (start..text.len(), String::new()),
            6 | 7 => (run_of(&text, |c| c.is_ascii_digit(), rng), one_of(NUMBERS, ' ', rng)),
            8 => (run_of(&text, is_word, rng), one_of(VALUES, ' ', rng)),
            9 => (value_in(&text, rng), one_of([NUMBERS, VALUES][rng.usize(..2)], ' ', rng)),
            _ => (run_of(&text, is_word, rng), other[run_of(other, is_word, rng)].to_owned()),
        };
        text.replace_range(cut, &put);
    }
    text
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn one_of(pieces: &str, separator: char, rng: &mut Rng) -> String {
    rng.choice(Vec::from_iter(pieces.split(separator))).unwrap().to_owned()
}

/// A whole run of such characters, or the start of a text that has none.
fn run_of(text: &str, is_such: fn(char) -> bool, rng: &mut Rng) -> Range<usize> {
    let starts = text.match_indices(is_such).filter(|(at, _)| !text[..*at].ends_with(is_such));
    rng.choice(Vec::from_iter(starts)).map_or(0..0, |(start, _)| {
        start..text[start..].find(|c| !is_such(c)).map_or(text.len(), |length| start + length)
    })
}

/// What follows a key, or stands as an argument, up to the next sign that may end it.
fn value_in(text: &str, rng: &mut Rng) -> Range<usize> {
    let signs = Vec::from_iter(text.match_indices([':', '=', '(', ',']));
    let start = rng.choice(signs).map_or(0, |(at, _)| at + 1);
    let start = start + usize::from(text[start..].starts_with(' '));
    let ends: &[char] =
        if text[start..].starts_with(['{', '[']) { &['\n'] } else { &['\n', ',', ')', '}'] };
    start..text[start..].find(ends).map_or(text.len(), |length| start + length)
}

/// Returns the bytes with a few of them changed, removed or repeated.
pub fn damaged_bytes(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let (start, any) = (rng.usize(..=bytes.len()), rng.u8(..));
        let piece = start..bytes.len().min(start + rng.usize(1..5));
        let (cut, put) = match rng.u8(..8) {
            0 => (piece, Vec::new()),
            1 => (start..start, bytes[piece].to_vec()),
            2 => (start..bytes.len(), Vec::new()),
            3 => (piece.clone(), vec![0xff; piece.len()]),
            _ => (
                start..bytes.len().min(start + 1),
                vec![rng.choice([0, 1, 0x7f, 0x80, b'n', b'u', b't', any]).unwrap()],
            ),
        };
        bytes.splice(cut, put);
    }
    bytes
}
