//! Reads one text file through DuckDB's reader functions.

use std::fs::File;
use std::io::{Read, Write};

use alluvia_abi::{Query, Request, Value};
use encoding_rs::{Encoding, UTF_8};
use serde_json::{Map, Value as Json, json};
use tempfile::NamedTempFile;

use crate::host::{Connection, Reading};
use crate::project::FileReader;
use crate::project::reader_call;
use crate::run::spool::{Spool, no_room};
use crate::{Cause, Error, Result};

/// A Unicode noncharacter, which text does not contain. It is the value for options that must never match.
pub(super) const NEVER: &str = "\u{10FFFF}";

pub(crate) struct Source<'a> {
    connection: &'a mut Connection,
    pub reader: &'a FileReader,
    uri: &'a str,
    /// A copy of the file in UTF-8, if it has another encoding.
    copy: Option<NamedTempFile>,
}

fn options(object: Json) -> Map<String, Json> {
    if let Json::Object(options) = object { options } else { Map::new() }
}

pub(super) fn text(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Text(text) | Value::Json(text) => Some(text),
        other => Some(other.to_string()),
    }
}

impl<'a> Source<'a> {
    pub(super) fn new(
        connection: &'a mut Connection,
        reader: &'a FileReader,
        uri: &'a str,
    ) -> Self {
        Self { connection, reader, uri, copy: None }
    }

    /// Releases the connection, and returns the UTF-8 copy so that the file can be read again later.
    pub(super) fn into_copy(self) -> Option<NamedTempFile> {
        self.copy
    }

    pub(super) fn with_copy(self, copy: Option<NamedTempFile>) -> Self {
        Self { copy, ..self }
    }

    pub(super) fn uri(&self) -> &'a str {
        self.uri
    }

    pub(super) fn query(&mut self, sql: String) -> Result<Reading<'_>> {
        self.connection.read(&Request::Query(Query::Sql(sql)))
    }

    pub(super) fn select(
        &mut self,
        columns: &str,
        function: &str,
        options: Map<String, Json>,
    ) -> Result<Reading<'_>> {
        let copy = self.copy.as_ref().map(|copy| copy.path().to_string_lossy());
        let call = reader_call(function, copy.as_deref().unwrap_or(self.uri), &options);
        self.query(format!("SELECT {columns} FROM {call}"))
    }

    /// Returns the options that every read of the file needs, together with `more`.
    pub(super) fn basic(&self, more: Json) -> Map<String, Json> {
        let mut basic = self.reader.dialect();
        basic.retain(|name, _| {
            matches!(
                name.as_str(),
                "compression" | "max_line_size" | "maximum_line_size" | "buffer_size"
            )
        });
        if let Some(encoding) = self.reader.option("encoding").filter(|_| self.is_compressed()) {
            basic.insert("encoding".to_owned(), encoding.clone());
        }
        basic.extend(options(more));
        basic
    }

    fn is_compressed(&self) -> bool {
        self.uri.ends_with(".gz")
            || self.uri.ends_with(".zst")
            || self.reader.option("compression").is_some()
    }

    fn read_lines(&mut self, new_line: &str, more: Json) -> Result<Reading<'_>> {
        let mut all = self.basic(json!({
            "columns": {"line": "VARCHAR"}, "auto_detect": false, "header": false, "delim": NEVER,
            "quote": "", "escape": "", "new_line": new_line, "strict_mode": false, "parallel": false,
            "hive_partitioning": false,
        }));
        all.extend(options(more));
        self.select("line", "read_csv", all)
    }

    /// Reads the lines that are not empty.
    pub(super) fn lines(&mut self) -> Result<impl Iterator<Item = Result<String>> + use<>> {
        let (mut lines, mut is_first) = (Spool::new(), true);
        let likely = if self.is_compressed() { "latin-1" } else { "windows-1252" };
        // With any other `new_line`, the reader drops the character that follows a lone CR.
        let read = self.read_lines("\\n", Json::Null).and_then(|reading| {
            reading.try_for_each(|row| {
                let Some(line) = row.into_iter().next().and_then(text) else { return Ok(()) };
                if std::mem::take(&mut is_first) && line.contains('\0') {
                    return Err(misencoded(
                        "its first line has NUL bytes, as UTF-16 has",
                        "utf-16",
                    ));
                }
                lines.push(&[Some(line)])
            })
        });
        read.map_err(|error| match error.message() {
            said if error.is(Cause::Sql) && said.contains("Invalid unicode") => {
                let line = said.split_once("on Line: ").and_then(|(_, rest)| rest.lines().next());
                let place = line.map_or("the file".to_owned(), |line| format!("line {line}"));
                misencoded(&format!("{place} is not UTF-8"), likely)
            }
            _ => error,
        })?;
        Ok(lines.read()?.map(|cells| Ok(cells?.pop().flatten().unwrap_or_default())))
    }

    /// Reads up to `count` lines after the first `skip`, leaving out those that are empty or not UTF-8.
    pub(super) fn first_lines(&mut self, skip: u64, count: usize) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let more = json!({"skip": skip, "ignore_errors": true});
        self.read_lines("\\n", more)?.for_each(|row| {
            lines.extend(row.into_iter().next().and_then(text));
            lines.len() < count
        })?;
        Ok(lines)
    }

    /// Makes a UTF-8 copy for later reads to use, if `encoding` or a byte-order mark says that the file is not UTF-8.
    pub(super) fn decode(&mut self) -> Result<()> {
        let mut start = Vec::new();
        // A file in a bucket cannot be opened here, so only `encoding` tells us its encoding.
        let _ = File::open(self.uri).and_then(|file| file.take(4).read_to_end(&mut start));
        if start == b"PK\x03\x04" {
            return Err(Error::data("the file is a workbook or an archive, and not text")
                .with_hint("export it as text, or leave it out of the glob"));
        }
        let named = self.reader.option("encoding").and_then(Json::as_str).map(|name| {
            let known =
                Encoding::for_label(name.to_lowercase().replace("latin-", "latin").as_bytes());
            known.ok_or_else(|| {
                misencoded(&format!("the encoding {name:?} is not known"), "windows-1252")
            })
        });
        let encoding = Encoding::for_bom(&start).map(|(marked, _)| marked).or(named.transpose()?);
        let Some(encoding) = encoding.filter(|it| *it != UTF_8 && !self.is_compressed()) else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        self.select("content", "read_blob", Map::new())?.try_for_each(|mut row| {
            if let Some(Value::Bytes(content)) = row.pop() {
                bytes = content;
            }
            Ok(())
        })?;
        let (text, encoding, is_broken) = encoding.decode(&bytes);
        // Any bytes are valid in a single-byte encoding, so a UTF-8 file would otherwise load with garbled letters.
        let is_utf8 =
            encoding.is_single_byte() && !bytes.is_ascii() && str::from_utf8(&bytes).is_ok();
        if is_broken || is_utf8 {
            return Err(Error::data(format!("the file is not in {}", encoding.name()))
                .with_hint("save all of the files as UTF-8, and remove `encoding`"));
        }
        let mut copy = NamedTempFile::new().map_err(no_room)?;
        copy.write_all(text.as_bytes()).map_err(no_room)?;
        self.copy = Some(copy);
        Ok(())
    }

    /// Asks DuckDB's sniffer whether the file's lines end in a lone CR.
    fn ends_in_cr(&mut self) -> Result<bool> {
        let options = self.basic(json!({
            "all_varchar": true, "quote": "", "escape": "", "strict_mode": false,
            "ignore_errors": true, "comment": self.reader.option("comment").unwrap_or(&json!("")),
        }));
        let mut found = false;
        self.select("NewLineDelimiter", "sniff_csv", options)?.try_for_each(|row| {
            found = row == ["\\r".into()];
            Ok(())
        })?;
        Ok(found)
    }

    /// Visits the number of each line that is not empty, up to line `last`. It must read the file again, because the
    /// normal read skips empty lines without counting them.
    pub(super) fn number_lines(&mut self, last: u64, mut visit: impl FnMut(u64)) -> Result<()> {
        let ends_in_cr = self.ends_in_cr()?;
        let mut number = 0;
        self.read_lines(if ends_in_cr { "\\r" } else { "\\r\\n" }, Json::Null)?.for_each(|row| {
            number += 1;
            if row != [Value::Null] {
                visit(number);
            }
            number < last
        })
    }

    /// Converts line numbers that count only non-empty lines into real line numbers.
    pub(super) fn true_lines(&mut self, mut lines: Vec<&mut u64>) -> Result<()> {
        lines.sort();
        let (mut waiting, mut count) = (lines.into_iter().peekable(), 0);
        self.number_lines(u64::MAX, |number| {
            count += 1;
            while let Some(line) = waiting.next_if(|line| **line == count) {
                *line = number;
            }
        })
    }

    /// Reads the file's whole text. The result is empty if the file is compressed.
    pub(super) fn contents(&mut self) -> Result<String> {
        let mut contents = String::new();
        if !self.is_compressed() {
            self.select("content", "read_text", Map::new())?.try_for_each(|mut row| {
                contents = row.pop().and_then(text).unwrap_or_default();
                Ok(())
            })?;
        }
        Ok(contents)
    }
}

fn misencoded(message: &str, likely: &str) -> Error {
    Error::data(message).with_hint(format!(
        "save it as UTF-8, or if all of the files have one encoding, name it under `files`, as in \
         `encoding: {likely}`"
    ))
}
