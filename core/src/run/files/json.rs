//! Reads a JSON file as records. The file may hold an array of objects, one object on each line, or a single object.
//!
//! DuckDB only finds the objects and returns their text, because it would parse their numbers as doubles.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::records::{Record, Records};
use super::source::{Source, text};
use crate::run::contract::{BadRow, excerpt};
use crate::{Cause, Error, Result};

pub(super) fn read(source: &mut Source<'_>, records: &mut Records<'_>) -> Result<()> {
    let Some(malformed) = read_document(source, records)? else { return Ok(()) };
    records.clear();
    let uri = source.uri().to_lowercase();
    let is_named_so = uri.contains(".jsonl") || uri.contains(".ndjson");
    match read_lines(source.lines()?, records, is_named_so)? {
        true => Ok(()),
        false => Err(invalid(&source.contents()?, &malformed)),
    }
}

/// Builds the error that says where the text `contents` stops being JSON. DuckDB's error, `malformed`, gives only a byte
/// offset within a record, so we use it only when we lack the text, as with a compressed file.
fn invalid(contents: &str, malformed: &Error) -> Error {
    let values = serde_json::Deserializer::from_str(contents.trim_start_matches('\u{feff}'));
    let fault = values.into_iter::<IgnoredAny>().find_map(Result::err);
    let hint = match &fault {
        Some(fault) if fault.is_eof() => "it seems to be cut off, so fetch it again",
        _ => "mend it; JSON has no comments, no comma after a last item, and no text around it",
    };
    let why = fault.map_or_else(
        || {
            let why = malformed.message().lines().next().unwrap_or_default();
            let why = why.rsplit_once("\", ").map_or(why, |(_, why)| why);
            why.split(" Try ").next().unwrap_or(why).trim().to_owned()
        },
        |fault| fault.to_string(),
    );
    Error::data(format!("the file is not valid JSON: {why}")).with_hint(hint)
}

/// Reads the file as one piece of JSON. If it is malformed, DuckDB's error is returned as `Ok(Some(_))`.
fn read_document(source: &mut Source<'_>, records: &mut Records<'_>) -> Result<Option<Error>> {
    let mut options = source.reader.dialect();
    options.remove("filename");
    options.insert("format".to_owned(), "auto".into());
    options.insert("hive_partitioning".to_owned(), false.into());
    let mut objects = Objects { records, positions: HashMap::new() };
    let outcome = source.select("*", "read_json_objects", options).and_then(|reading| {
        reading.try_for_each(|row| {
            let json = row.into_iter().next().and_then(text).unwrap_or_default();
            let is_of_objects = |items: &Vec<&RawValue>| {
                items.first().is_none_or(|item| item.get().starts_with('{'))
            };
            // After a byte-order mark, DuckDB does not notice that the file is an array, so we split it here.
            match serde_json::from_str::<Vec<&RawValue>>(&json).ok().filter(is_of_objects) {
                Some(items) => items.iter().try_for_each(|item| objects.add(None, item.get())),
                None => objects.add(None, &json),
            }
        })
    });
    match outcome {
        Err(error) if error.is(Cause::Sql) && error.message().contains("Malformed JSON") => {
            Ok(Some(error))
        }
        other => other.map(|()| None),
    }
}

/// Reads a malformed file line by line, so that only its bad lines are rejected. It returns false if the file does not
/// look like JSON Lines. Less evidence is needed if `is_named_so`, meaning that its extension says so.
fn read_lines(
    lines: impl Iterator<Item = Result<String>>,
    records: &mut Records<'_>,
    is_named_so: bool,
) -> Result<bool> {
    let is_object =
        |line: &String| line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok();
    let opens_array = |line: &str| {
        let rest = line.strip_prefix('[').map(str::trim_start);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('{'))
    };
    let mut lines = (1..).zip(lines).map(|(number, line)| Ok((number, line?)));
    let first: Vec<(u64, String)> = lines.by_ref().take(20).collect::<Result<_>>()?;
    let objects = first.iter().filter(|(_, line)| is_object(line)).count();
    let are_enough = objects * 2 >= first.len() || (is_named_so && objects > 0);
    if !are_enough || first.first().is_none_or(|(_, line)| opens_array(line)) {
        return Ok(false);
    }
    let mut objects = Objects { records, positions: HashMap::new() };
    for line in first.into_iter().map(Ok).chain(lines) {
        let (number, line) = line?;
        if !line.trim().is_empty() {
            objects.add(Some(number), &line)?;
        }
    }
    Ok(true)
}

/// Gives each bad row the line on which its text begins in `contents`.
pub(super) fn find_lines(contents: &str, rows: &mut [BadRow]) {
    let breaks: Vec<_> = contents.match_indices('\n').map(|(at, _)| at).collect();
    // We search on from the last match, as rows are mostly in file order. Identical rows each get their own line.
    let (mut from, mut taken) = (0, std::collections::HashSet::new());
    for row in rows {
        let search = |from: usize| {
            let found = contents[from..].match_indices(&row.text).map(|(at, _)| from + at);
            found.into_iter().find(|at| !taken.contains(at))
        };
        let Some(at) = search(from).or_else(|| search(0)) else { continue };
        row.line = Some(breaks.partition_point(|end| *end < at) as u64 + 1);
        from = at;
        taken.insert(at);
    }
}

struct Objects<'r, 'a> {
    records: &'r mut Records<'a>,
    /// The column index of each key, by its exact spelling.
    positions: HashMap<String, usize>,
}

impl Objects<'_, '_> {
    fn add(&mut self, line: Option<u64>, json: &str) -> Result<()> {
        let text = json.to_owned();
        let bad = |column, cause: String, hint: &str| BadRow {
            line,
            column,
            cause,
            text: json.to_owned(),
            hint: hint.to_owned(),
            ..BadRow::default()
        };
        let fields = match serde_json::from_str::<Fields<'_>>(json) {
            Ok(Fields(fields)) => fields,
            Err(why) => {
                let (kind, hint) = match why.is_data() {
                    true => ("a JSON object", "make it one, with a key for each column"),
                    false => (
                        "valid JSON",
                        "mend it; JSON has no NaN, no Infinity and no comma after a last item",
                    ),
                };
                return self.records.bad.add(bad(
                    None,
                    format!("{} is not {kind}", excerpt(json)),
                    hint,
                ));
            }
        };
        let (mut cells, mut seen) = (Vec::new(), Vec::new());
        for (key, value) in &fields {
            let value = value.get();
            let at = self.position(key);
            if at >= cells.len() {
                cells.resize(at + 1, None);
                seen.resize(at + 1, false);
            }
            if !std::mem::replace(&mut seen[at], true) {
                cells[at] = (value != "null").then(|| compact(value));
            } else {
                let cause =
                    "the object has this key twice, in one letter case or another".to_owned();
                return self.records.bad.add(bad(Some(key.clone()), cause, "rename one of them"));
            }
        }
        self.records.push(Record { line, text, cells })
    }

    fn position(&mut self, key: &str) -> usize {
        if let Some(at) = self.positions.get(key) {
            return *at;
        }
        let at = self
            .records
            .position(key.trim())
            .unwrap_or_else(|| self.records.add_column(key.trim(), None));
        self.positions.insert(key.to_owned(), at);
        at
    }
}

/// Removes the whitespace between JSON tokens, and leaves every number as it is written.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let is_kept = |c: &char| {
        in_string ^= *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    if json.starts_with(['[', '{']) {
        json.chars().filter(is_kept).collect()
    } else {
        json.to_owned()
    }
}

/// An object's keys in their order, with each value as it is written.
struct Fields<'t>(Vec<(String, &'t RawValue)>);

impl<'t> Deserialize<'t> for Fields<'t> {
    fn deserialize<D: Deserializer<'t>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'t> Visitor<'t> for Fields<'t> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'t>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
