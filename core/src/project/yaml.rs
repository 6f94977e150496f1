//! Parses YAML into [`Node`]s, with limits on its size and nesting.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::folder::MAX_FILE;
use super::invalid;
use super::node::{Content, Node};
use crate::template::MAX_NESTING;
use crate::{Location, Result};

/// How many bytes ahead we search for the next key when working out its line number.
const WINDOW: usize = 8 << 10;

/// Reads one document, whose first line is at `start`.
pub(super) fn parse(text: &str, start: &Location) -> Result<Node> {
    read(text, start, false)
}

/// As [`parse`], but of a key that is given twice the last counts, as it does for tools written in Python.
pub(super) fn parse_leniently(text: &str, start: &Location) -> Result<Node> {
    read(text, start, true)
}

fn read(text: &str, start: &Location, allows_repeats: bool) -> Result<Node> {
    let first = start.line.unwrap_or(1);
    let too_deep = format!("values nest more than {MAX_NESTING} deep");
    // The YAML scanner takes quadratic time on open brackets, so we refuse a flood of them before it runs.
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte)))
            .saturating_sub(b"]}".contains(&byte).into());
        Some(*depth)
    });
    if depths.max() > Some(16 * MAX_NESTING) {
        return Err(invalid(start, too_deep));
    }
    let mut reader =
        Reader { text, start, at: 0, line: first, budget: 2 * MAX_FILE, too_deep, allows_repeats };
    let seed =
        Seed { reader: &mut reader, key: "the file".into(), line: first, block: false, depth: 0 };
    seed.deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        let line = error.location().map(|place| first + place.line().saturating_sub(1));
        let error = invalid(&Location::new(&start.path, line), format!("invalid YAML: {error}"));
        match likely_cause(text) {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    })
}

/// Returns a hint for common mistakes that the parser's own message does not explain.
fn likely_cause(text: &str) -> Option<&'static str> {
    let indent = |line: &str| line[..line.len() - line.trim_start().len()].to_owned();
    if text.contains(": {{") {
        Some("a value that starts with `{{` must be in quotes")
    } else if text.contains(":\u{a0}") || text.lines().any(|line| indent(line).contains('\u{a0}')) {
        Some("the file has no-break spaces, as text from a web page does: type plain ones")
    } else if text.lines().any(|line| line.starts_with('\t')) {
        Some("indent with spaces, not tabs")
    } else {
        None
    }
}

struct Reader<'a> {
    text: &'a str,
    start: &'a Location,
    /// The offset and the line of the last key found.
    at: usize,
    line: usize,
    /// How many more bytes of values we accept. The limit is needed because aliases can expand a small file hugely.
    budget: usize,
    too_deep: String,
    allows_repeats: bool,
}

impl Reader<'_> {
    /// Finds the line of the next `key`, and whether a block follows it. The parser does not report positions, but it
    /// yields keys in the order of the text, so we can search for each in turn.
    fn find(&mut self, key: &str) -> Option<(usize, bool)> {
        let ahead = &self.text[self.at..self.text.floor_char_boundary(self.at + WINDOW)];
        let (found, value) = ahead.match_indices(key).find_map(|(found, _)| {
            let before = ahead[..found].trim_end_matches([' ', '"', '\'']);
            let after = ahead[found + key.len()..].trim_start_matches([' ', '"', '\'']);
            let starts = before.is_empty() || before.ends_with(['\n', '-', '{', ',']);
            after.strip_prefix(':').filter(|_| starts).map(|value| (found, value))
        })?;
        self.line += ahead[..found].matches('\n').count();
        self.at += ahead.len() - value.len();
        Some((self.line, value.trim_start_matches(' ').starts_with(['|', '>'])))
    }

    /// Skips the lines of a block, since they may contain text that looks like a key.
    fn skip_block(&mut self, value: &str) {
        let lines = self.text[self.at..].split_inclusive('\n');
        for line in lines.take(value.trim_end().matches('\n').count() + 2) {
            (self.at, self.line) = (self.at + line.len(), self.line + 1);
        }
    }
}

struct Seed<'a, 'b> {
    reader: &'a mut Reader<'b>,
    key: String,
    line: usize,
    block: bool,
    depth: usize,
}

impl<'b> Seed<'_, 'b> {
    fn node<E: de::Error>(self, content: Content) -> Result<Node, E> {
        let text =
            if let Content::Scalar(Json::String(text)) = &content { text.as_str() } else { "" };
        let left = self.reader.budget.checked_sub(256 + self.key.len() + text.len());
        self.reader.budget = left.ok_or_else(|| E::custom("the file holds too many values"))?;
        if self.block {
            self.reader.skip_block(text);
        }
        let location = Location::new(&self.reader.start.path, Some(self.line));
        Ok(Node { key: self.key, content, location, block: self.block })
    }

    fn inner<E: de::Error>(
        &mut self,
        key: String,
        place: (usize, bool),
    ) -> Result<Seed<'_, 'b>, E> {
        if self.depth >= MAX_NESTING {
            return Err(E::custom(&self.reader.too_deep));
        }
        Ok(Seed { reader: self.reader, key, line: place.0, block: place.1, depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_, '_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Node, D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ident: $type:ty)?) => $json:expr;)*) => {$(
        fn $visit<E: de::Error>(self $(, $value: $type)?) -> Result<Node, E> {
            self.node(Content::Scalar($json.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Seed<'_, '_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value with no `!tag`; put quotes around a text that starts with `!`")
    }

    scalars! {
        visit_unit() => ();
        visit_none() => ();
        visit_bool(value: bool) => value;
        visit_i64(value: i64) => value;
        visit_u64(value: u64) => value;
        visit_i128(value: i128) => value.to_string();
        visit_u128(value: u128) => value.to_string();
        visit_f64(value: f64) => value;
        visit_str(value: &str) => value;
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(mut item) =
            list.next_element_seed(self.inner(self.key.clone(), (self.line, false))?)?
        {
            if let Ok([first, ..]) = item.entries() {
                item.location = first.location.clone();
            }
            items.push(item);
        }
        self.node(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Node, A::Error> {
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(key) = map.next_key::<String>()? {
            if !keys.insert(key.clone()) {
                if !self.reader.allows_repeats {
                    return Err(de::Error::custom(format!("the key `{key}` is given twice")));
                }
                entries.retain(|entry: &Node| entry.key != key);
            }
            let place = self.reader.find(&key).unwrap_or((self.line, false));
            let entry = map.next_value_seed(self.inner(key, place)?)?;
            if entry.key == "<<" { &mut merged } else { &mut entries }.push(entry);
        }
        for source in merged.iter().flat_map(Node::items) {
            let inherited = source.entries().map_err(|error| de::Error::custom(error.message()))?;
            entries
                .extend(inherited.iter().filter(|entry| keys.insert(entry.key.clone())).cloned());
        }
        self.node(Content::Map(entries))
    }
}
