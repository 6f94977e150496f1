//! Finds known secrets in a text, whether they are whole, truncated or spelt in another way.
//!
//! Hiding every piece would also hide the words that a password happens to share with a message,
//! and so give them away. A piece is hidden only where it is unlikely to stand by chance.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::project::passwords::{is_address, passwords_in};
use crate::template::looks_secret;

/// Shorter values would be found all over any message, which would give them away.
const SHORTEST: usize = 4;
/// The length from which a piece that looks random is no coincidence.
const DISTINCT: usize = 8;
/// The same, for a piece that reads like words or a number.
const DISTINCT_WORDS: usize = 20;
/// The marks with which a message shows that it was truncated.
const CUTS: [&str; 2] = ["...", "…"];
const QUOTES: [&str; 3] = ["'", "\"", "`"];
/// The words that come before the token that a syntax error blames.
const BLAMES: [&str; 4] = ["near \"", "near '", "unexpected '", "identifier \""];
const RESERVED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub(super) struct Known {
    added: HashSet<String>,
    spellings: Vec<Spelling>,
    /// For each run of [`SHORTEST`] bytes, in lower case, the spellings and offsets where it occurs.
    windows: HashMap<[u8; SHORTEST], Vec<(usize, usize)>>,
}

struct Spelling {
    text: String,
    /// Whether all of it is secret. An address or a document also holds names that are not.
    is_plain: bool,
}

/// A part of a text that also occurs in a secret, in any letter case.
struct Piece<'a> {
    of: &'a Spelling,
    /// Where it starts in the secret.
    offset: usize,
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

impl Known {
    pub(super) fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST || !self.added.insert(value.to_owned()) {
            return;
        }
        let document = serde_json::from_str::<serde_json::Map<_, _>>(value).ok();
        let is_path = value.starts_with(['/', '.', '~']) && value.contains('.');
        let is_plain = document.is_none() && !is_path && !is_address(value);
        let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        let spellings: HashSet<_> = lines.chain([value]).flat_map(spellings).collect();
        spellings.into_iter().for_each(|text| self.index(Spelling { text, is_plain }));

        passwords_in(value).into_iter().for_each(|range| self.add(&value[range]));
        for (name, inner) in document.iter().flatten() {
            inner.as_str().filter(|_| looks_secret(name)).inspect(|inner| self.add(inner));
        }
    }

    fn index(&mut self, spelling: Spelling) {
        for (offset, window) in windows(&spelling.text) {
            self.windows.entry(window).or_default().push((self.spellings.len(), offset));
        }
        self.spellings.push(spelling);
    }

    /// The secrets that `text` holds in full, except for addresses and documents.
    pub(super) fn plain_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let whole = self.pieces(text).filter(|piece| piece.of.is_plain && piece.is_whole());
        whole.map(|piece| piece.of.text.as_str())
    }

    /// The places of secrets and of the pieces of them that are no coincidence.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let pieces = self.pieces(text).filter(Piece::is_distinct).map(|piece| piece.range());
        pieces.chain(self.stubs(text)).collect()
    }

    /// The pieces that a syntax error blames, for a message whose statement is not known. A word in
    /// capitals is taken for a keyword.
    pub(super) fn find_blamed(&self, text: &str) -> Vec<Range<usize>> {
        let is_blamed = |piece: &Piece<'_>| {
            let is_keyword = piece.text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
            piece.of.is_plain && !is_keyword && piece.follows(&BLAMES) && piece.precedes(&QUOTES)
        };
        self.pieces(text).filter(is_blamed).map(|piece| piece.range()).collect()
    }

    /// Every piece beside a quote or a cut, for a message about a statement that held these
    /// secrets. A word that is also in `shown`, the masked statement, is left alone.
    pub(super) fn find_fragments(&self, text: &str, shown: &str) -> Vec<Range<usize>> {
        let is_fragment = |piece: &Piece<'_>| {
            let is_quoted = piece.follows(&QUOTES) || piece.precedes(&QUOTES);
            let is_token = !piece.before.ends_with(char::is_alphanumeric)
                && !piece.after.starts_with(char::is_alphanumeric);
            let is_blamed = is_quoted && piece.of.is_plain;
            is_token && (is_blamed || piece.is_whole()) && !shown.contains(piece.text)
        };
        let fragments = self.pieces(text).filter(is_fragment).map(|piece| piece.range());
        fragments
            .chain(self.pieces(text).filter(Piece::is_cut).map(|piece| piece.range()))
            .collect()
    }

    /// Every longest match of at least [`SHORTEST`] bytes between the text and a secret.
    fn pieces<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Piece<'a>> {
        let searched = if self.spellings.is_empty() { "" } else { text };
        let places = windows(searched).flat_map(|(at, window)| {
            self.windows.get(&window).into_iter().flatten().map(move |place| (at, *place))
        });
        places.filter_map(move |(at, (index, offset))| {
            let (of, own) = (&self.spellings[index], text.as_bytes());
            let secret = of.text.as_bytes();
            if at > 0 && offset > 0 && own[at - 1].eq_ignore_ascii_case(&secret[offset - 1]) {
                return None;
            }
            let pairs = own[at..].iter().zip(&secret[offset..]);
            let length = pairs.take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
            let (start, end) = (text.ceil_char_boundary(at), text.floor_char_boundary(at + length));
            let (before, piece, after) = (&text[..start], text.get(start..end)?, &text[end..]);
            Some(Piece { of, offset: offset + start - at, before, text: piece, after })
        })
    }

    /// The first or last few characters of a secret, between its quote and a cut.
    fn stubs(&self, text: &str) -> Vec<Range<usize>> {
        let (mut stubs, secrets) = (Vec::new(), || self.spellings.iter().map(|it| &it.text));
        for (at, cut) in CUTS.into_iter().flat_map(|cut| text.match_indices(cut)) {
            let (end, short) = (at + cut.len(), |stub: &&str| (1..SHORTEST).contains(&stub.len()));
            let head = text[..at].rsplit_once('\'').map(|(_, head)| head).filter(short);
            let head = head.filter(|head| secrets().any(|secret| secret.starts_with(head)));
            let tail = text[end..].split_once('\'').map(|(tail, _)| tail).filter(short);
            let tail = tail.filter(|tail| secrets().any(|secret| secret.ends_with(tail)));
            stubs.extend(head.map(|head| at - head.len()..at));
            stubs.extend(tail.map(|tail| end..end + tail.len()));
        }
        stubs
    }
}

impl Piece<'_> {
    fn range(&self) -> Range<usize> {
        self.before.len()..self.before.len() + self.text.trim_end_matches('\n').len()
    }

    fn follows(&self, marks: &[&str]) -> bool {
        marks.iter().any(|mark| self.before.ends_with(mark))
    }

    fn precedes(&self, marks: &[&str]) -> bool {
        marks.iter().any(|mark| self.after.starts_with(mark))
    }

    fn is_whole(&self) -> bool {
        self.text.len() == self.of.text.len()
    }

    /// Whether it is the part of a secret that a truncated excerpt shows.
    fn is_cut(&self) -> bool {
        let (starts, ends) =
            (self.offset == 0, self.offset + self.text.len() == self.of.text.len());
        match (self.follows(&CUTS), self.precedes(&CUTS)) {
            (true, cut_after) => cut_after || ends,
            (false, cut_after) => cut_after && starts,
        }
    }

    fn is_distinct(&self) -> bool {
        let least = if is_ordinary(self.text) { DISTINCT_WORDS } else { DISTINCT };
        let is_same = self.text == self.of.text || !is_ordinary(&self.of.text);
        (self.is_whole() && is_same)
            || self.is_cut()
            || (self.of.is_plain && self.text.len() >= least)
    }
}

/// Whether a text reads like words, a name or a number, and not like something random.
pub(super) fn is_ordinary(text: &str) -> bool {
    let is_word = |word: &str| {
        word.chars().all(char::is_numeric)
            || word.chars().all(char::is_uppercase)
            || (word.chars().all(char::is_alphabetic)
                && word.chars().skip(1).all(char::is_lowercase))
    };
    text.split([' ', '_', '-', '.', ':', '\n']).all(is_word)
}

fn windows(text: &str) -> impl Iterator<Item = (usize, [u8; SHORTEST])> {
    let lowered = |window: &[u8]| std::array::from_fn(|at| window[at].to_ascii_lowercase());
    text.as_bytes().windows(SHORTEST).map(lowered).enumerate()
}

/// A secret as it is, as SQL, JSON and URLs write it, and in each letter case.
fn spellings(secret: &str) -> [String; 12] {
    let json = serde_json::Value::from(secret).to_string();
    let encoded = utf8_percent_encode(secret, RESERVED_IN_URLS).to_string();
    // A short word in another case, such as `TRUE` or `user`, is more likely a keyword.
    let recased = |case: fn(&str) -> String| {
        if secret.len() < DISTINCT && is_ordinary(secret) {
            secret.to_owned()
        } else {
            case(secret)
        }
    };
    [
        secret.to_owned(),
        recased(str::to_uppercase),
        recased(str::to_lowercase),
        secret.replace('\'', "''"),
        secret.replace('"', "\"\""),
        secret.replace('\\', "\\\\").replace('\'', "\\'"),
        secret.replace("\\'", "'").replace("\\\\", "\\"),
        json[1..json.len() - 1].to_owned(),
        percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        encoded.replace("%20", "+"),
        encoded,
    ]
}
