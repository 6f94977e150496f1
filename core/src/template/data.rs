//! Keeps state and partition values from becoming SQL.
//!
//! A template never prints such a value. It prints a *mark*, one private character, so that the
//! SQL around it can be scanned as its author wrote it. Each mark is then replaced in the way
//! that its place allows, and a second scan proves that no quote or comment moved.

use std::collections::HashMap;

use alluvia_abi::{Span, SpanKind, Value};

use super::sql::path_starts;
use super::{MAX_OUTPUT, RUNAWAY, Renderer, Scope, file_names};
use crate::spelling::nearest;
use crate::{Error, Result, Row};

/// The first of the private characters that stand for something in a text. They read as part of a word.
pub(super) const FIRST_MARK: u32 = 0x10_0000;

pub(super) fn is_mark(c: char) -> bool {
    u32::from(c) >= FIRST_MARK
}

/// The rows that a template can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowKind {
    State,
    Partition,
    Batch,
}

/// The outcome of looking a key up in the state or the partition.
pub(super) enum Found {
    /// The key's full name, and its value.
    Value(String, Value),
    /// There is no row, for this reason. A template may test the value, but not print it.
    NoRow(String),
    NoKey(String),
}

impl RowKind {
    pub(super) fn row<'a>(self, scope: &Scope<'a>) -> Option<&'a Row> {
        match self {
            Self::State => scope.state,
            _ => scope.partition.filter(|_| scope.has_batches() == (self == Self::Batch)),
        }
    }

    pub(super) fn find(self, renderer: &Renderer, scope: &Scope<'_>, key: &str) -> Found {
        let (name, why) = match self {
            Self::State => (
                format!("state.{key}"),
                "there is no state on a first run or a full refresh, nor without a `state` query; \
                 use it only in an incremental run",
            ),
            Self::Partition => (
                format!("partition.{key}"),
                "only the SQL and the hooks of a model with `partitions` have a partition",
            ),
            Self::Batch => (
                format!("batch.{key}"),
                "only the SQL and the hooks of a model with `batches` have a batch",
            ),
        };
        let Some(row) = self.row(scope) else {
            return Found::NoRow(format!("`{name}` has no value: {why}"));
        };
        match row.get(key) {
            Some(Value::Timestamp(nanos)) if renderer.zoned_timestamps => {
                Found::Value(name, Value::TimestampTz(*nanos))
            }
            Some(value) => Found::Value(name, value.clone()),
            None => {
                let keys: Vec<_> = row.iter().map(|(key, _)| key.as_str()).collect();
                Found::NoKey(match nearest(key, keys.iter().copied()) {
                    Some(near) => format!("there is no `{name}`; did you mean `{near}`?"),
                    None => format!("there is no `{name}`; the keys are: {}", keys.join(", ")),
                })
            }
        }
    }
}

/// A value's exact text, or why it has none.
pub(super) fn printed(key: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::Null => Err(format!(
            "`{key}` is NULL, which cannot be printed; test it with `if`, or give it a `default`"
        )),
        _ => Ok(value.to_string()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Marked {
    key: String,
    text: Result<String, String>,
}

/// The data that one rendering has printed.
#[derive(Debug, Default)]
pub(super) struct Marks {
    values: Vec<Marked>,
    known: HashMap<Marked, char>,
    bytes: usize,
}

impl Marks {
    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The mark for a text that came from `key`. If `text` is an error, so is pasting the mark.
    pub(super) fn mark(&mut self, key: &str, text: Result<String, String>) -> Result<char, String> {
        let marked = Marked { key: key.to_owned(), text };
        if let Some(mark) = self.known.get(&marked) {
            return Ok(*mark);
        }
        self.bytes += marked.text.as_ref().map_or(0, String::len);
        let index = u32::try_from(self.values.len()).ok().filter(|_| self.bytes <= MAX_OUTPUT);
        let mark = index.and_then(|index| char::from_u32(FIRST_MARK + index)).ok_or(RUNAWAY)?;
        self.values.push(marked.clone());
        self.known.insert(marked, mark);
        Ok(mark)
    }

    /// A SQL constant for `value`, or several with commas for a list.
    pub(super) fn literal(&mut self, key: &str, value: &Value) -> Result<String, String> {
        Ok(match value {
            Value::Null => "NULL".to_owned(),
            Value::Boolean(flag) => flag.to_string(),
            Value::List(items) if items.is_empty() => "NULL".to_owned(),
            Value::List(items) => {
                let items: Result<Vec<_>, _> =
                    items.iter().map(|item| self.literal(key, item)).collect();
                items?.join(", ")
            }
            _ if is_number(value) && value.is_finite() => {
                self.mark(key, Ok(value.to_string()))?.to_string()
            }
            _ => format!("'{}'", self.mark(key, Ok(value.to_string()))?),
        })
    }

    fn get(&self, mark: char) -> Option<&Marked> {
        self.values.get(u32::from(mark).checked_sub(FIRST_MARK)? as usize)
    }

    /// Replaces the marks in `text` by their data, unescaped. Also gives the key of the first one.
    pub(super) fn reveal(&self, text: &str) -> Result<(String, Option<String>), String> {
        let (mut plain, mut key) = (String::with_capacity(text.len()), None);
        for c in text.chars() {
            match self.get(c) {
                Some(marked) => {
                    plain.push_str(marked.text.as_ref()?);
                    key.get_or_insert_with(|| marked.key.clone());
                }
                None => plain.push(c),
            }
            if plain.len() > MAX_OUTPUT {
                return Err(RUNAWAY.to_owned());
            }
        }
        Ok((plain, key))
    }

    /// Replaces each mark in `sql` by its data, escaped for the place where it stands.
    pub(super) fn paste(&self, sql: String, scope: &Scope<'_>) -> Result<String> {
        if self.is_empty() {
            return Ok(sql);
        }
        let syntax = scope.syntax;
        let paths = scope.files_root.map(|root| (root, path_starts(&sql)));
        let mut pasted = String::with_capacity(sql.len());
        // The second scan must find these spans. Each has the last value before its end, to blame.
        let (mut expected, mut last) = (Vec::new(), None);
        for Span { kind, range } in syntax.spans(&sql) {
            let path = paths.as_ref().filter(|(_, starts)| starts.contains(&range.start));
            let (text, start) = (&sql[range], pasted.len());
            let path = path.and_then(|(root, _)| Some((root, self.reveal(text).ok()?.0)));
            for c in text.chars() {
                match self.get(c) {
                    Some(marked) => {
                        let mut placed = marked.clone();
                        if let (Some((root, whole)), Ok(own)) = (&path, &mut placed.text) {
                            let whole = whole.trim_matches('\'');
                            *own = file_names::in_path(scope, root, &marked.key, own, whole)?;
                        }
                        placed.paste(kind, text.as_bytes()[0].into(), &mut pasted)?;
                        last = Some(marked);
                    }
                    None => pasted.push(c),
                }
                if pasted.len() > MAX_OUTPUT {
                    return Err(Error::project(RUNAWAY));
                }
            }
            expected.push((Span { kind, range: start..pasted.len() }, last));
        }
        let found = syntax.spans(&pasted);
        let moved =
            expected.iter().enumerate().find(|(at, (span, _))| found.get(*at) != Some(span));
        match moved.and_then(|(_, (_, marked))| marked.or(last)) {
            Some(marked) => Err(marked.refusal("would end the quotes or the comment around it")),
            None => Ok(pasted),
        }
    }
}

impl Marked {
    fn paste(&self, place: SpanKind, quote: char, sql: &mut String) -> Result<()> {
        let text = self.text.as_ref().map_err(Error::data)?;
        if text.contains('\0') {
            return Err(self.refusal("holds a NUL character"));
        }
        match place {
            SpanKind::String => sql.push_str(&text.replace(quote, &format!("{quote}{quote}"))),
            SpanKind::BackslashString => text.chars().for_each(|c| match c {
                '\n' => sql.push_str("\\n"),
                '\r' => sql.push_str("\\r"),
                _ if c == quote || c == '\\' => sql.extend(['\\', c]),
                _ => sql.push(c),
            }),
            SpanKind::Name if text.contains(['"', '`', ']', '\\']) => {
                return Err(self.refusal("cannot stand in a quoted name"));
            }
            SpanKind::Name | SpanKind::RawString | SpanKind::Comment => sql.push_str(text),
            _ if is_plain(text) => {
                // Two minus signs would start a comment.
                if text.starts_with('-') && sql.ends_with('-') {
                    sql.push(' ');
                }
                sql.push_str(text);
            }
            _ => return Err(self.refusal("is not a number, a date or a plain name")),
        }
        Ok(())
    }

    fn refusal(&self, why: &str) -> Error {
        let sample: String = self.text.iter().flat_map(|text| text.chars()).take(60).collect();
        Error::data(format!("`{}` is {sample:?}, which {why}", self.key)).with_hint(
            "put it between single quotes or pass it through `literal`; \
             if it is SQL that you trust, pass it through `raw`",
        )
    }
}

pub(super) fn is_number(value: &Value) -> bool {
    matches!(value, Value::Integer(_) | Value::Decimal(_) | Value::Real(_) | Value::Double(_))
}

/// Whether `text` is a name, a number, a date or a time, and so may stand outside quotes.
fn is_plain(text: &str) -> bool {
    let name = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    let digits = text.strip_prefix('-').unwrap_or(text);
    let numeric = digits.starts_with(|c: char| c.is_ascii_digit())
        && digits.ends_with(|c: char| c.is_ascii_digit() || c == 'Z')
        && digits.chars().all(|c| c.is_ascii_digit() || "-:.eETZ".contains(c))
        && !digits.contains("--")
        && !digits.contains("::");
    name || numeric
}
