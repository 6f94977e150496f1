//! Interprets a CSV file's rows: it finds the header, skips blank rows, and rejects rows that do not fit.

use serde_json::Value as Json;

use super::records::{Expected, Record, Records};
use super::totals::{Sums, Verdict, looks_numeric};
use crate::Result;
use crate::project::FileReader;
use crate::run::contract::{BadRow, excerpt, stands_for_null};

/// How many rows are looked at before the first is taken for the header.
const LOOK_AHEAD: usize = 30;

/// What DOS wrote after a file's last line.
const END_MARK: &str = "\x1a";

/// A row of the file, without the spaces around its unquoted cells.
pub(super) struct Line {
    /// The line's number, counting only lines that are not empty.
    pub number: u64,
    pub text: String,
    pub cells: Vec<String>,
}

/// The error is a row that makes the whole file unreadable.
pub(super) type Taken = Result<(), BadRow>;

impl Line {
    /// The number of cells up to the last that is not empty.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |at| at + 1)
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn bad(&self, cause: String, hint: &str) -> BadRow {
        let (text, hint) = (self.text.clone(), hint.to_owned());
        BadRow { line: Some(self.number), cause, text, hint, ..BadRow::default() }
    }

    /// Whether the row repeats `header`. In files that were concatenated, it may start with a byte-order mark.
    fn repeats(&self, header: &[String]) -> bool {
        let is_same = |(cell, name): (&String, &String)| {
            cell.trim_matches(['\u{feff}', '"']).eq_ignore_ascii_case(name)
        };
        header.len() > 1
            && self.width() == header.len()
            && self.cells.iter().zip(header).all(is_same)
    }
}

/// A placeholder in a hint. It is replaced once the number of lines above the bad row is known.
pub(super) const LINES_ABOVE: &str = "skip: N";

pub(super) struct Sheet<'s, 'a> {
    reader: &'s FileReader,
    records: &'s mut Records<'a>,
    /// The rows not yet processed: the first few until the header is found, and then the latest, as it may be the last.
    waiting: Vec<Line>,
    /// The header's cells, if there is one, and the number of columns.
    header: Option<Vec<String>>,
    width: Option<usize>,
    sums: Sums<'s>,
    has_totals: bool,
}

impl<'s, 'a> Sheet<'s, 'a> {
    pub(super) fn new(reader: &'s FileReader, records: &'s mut Records<'a>) -> Self {
        let (waiting, sums) = (Vec::new(), Sums::new(&reader.spelling));
        Self { reader, records, waiting, header: None, width: None, sums, has_totals: false }
    }

    pub(super) fn reject(&mut self, row: BadRow) -> Result<Taken> {
        // A bad first row is fatal, because it may be the header and the next row must not take its place.
        let is_first = self.width.is_none() && self.waiting.is_empty();
        if is_first { Ok(Err(row)) } else { self.records.bad.add(row).map(Ok) }
    }

    pub(super) fn add(&mut self, line: Line) -> Result<Taken> {
        if line.width() == 0 || line.text == END_MARK {
            return Ok(Ok(()));
        }
        let flushes = self.width.is_some() || self.waiting.len() == LOOK_AHEAD;
        let taken = if flushes { self.flush(false)? } else { Ok(()) };
        self.waiting.push(line);
        Ok(taken)
    }

    pub(super) fn finish(mut self) -> Result<Taken> {
        self.flush(true)
    }

    fn flush(&mut self, at_end: bool) -> Result<Taken> {
        let mut lines = std::mem::take(&mut self.waiting);
        if self.width.is_none()
            && !lines.is_empty()
            && let Err(row) = self.name_columns(&mut lines)
        {
            return Ok(Err(row));
        }
        let last = lines.len().saturating_sub(1);
        for (at, line) in lines.into_iter().enumerate() {
            self.take(line, at_end && at == last)?;
        }
        Ok(Ok(()))
    }

    fn name_columns(&mut self, lines: &mut Vec<Line>) -> Taken {
        let mut names = texts(self.reader.option("names column_names"));
        let said = self.reader.option("header").and_then(Json::as_bool);
        if said == Some(false) {
            let width = lines[0].cells.len().max(names.len());
            names.extend((names.len()..width).map(|at| format!("column{at}")));
        } else {
            let is_settled =
                !names.is_empty() || self.reader.option("skip").is_some_and(|it| *it == 0);
            let below =
                real_header(lines).or_else(|| names_over_numbers(lines).filter(|_| said.is_none()));
            let named = |line: &Line| self.records.expected.count_named(line.filled());
            let is_likelier =
                |below: &&Line| named(&lines[0]) == 0 || named(below) > named(&lines[0]);
            if let Some(below) = below.filter(|below| !is_settled && is_likelier(below)) {
                let cause = format!(
                    "this looks like the header, but {} stands above it",
                    excerpt(&lines[0].text)
                );
                let hint = format!(
                    "remove the lines above it, or if every file has them, set `{LINES_ABOVE}` under `files`; \
                     if it is a row of values, quote those that hold the separator, or set `skip: 0`"
                );
                return Err(below.bad(cause, &hint));
            }
            let header = lines.remove(0);
            let cells = &header.cells[..header.width()];
            names.extend(
                cells.iter().skip(names.len()).map(|name| name.trim().replace("\r\n", "\n")),
            );
            if said.is_none() {
                self.check_header(&header, &names, lines.is_empty())?;
            }
            self.header = Some(cells.to_vec());
        }
        self.width = Some(names.len());
        for name in &names {
            self.records.add_column(name, None);
        }
        Ok(())
    }

    fn check_header(&mut self, header: &Line, names: &[String], is_alone: bool) -> Taken {
        const NO_HEADER: &str = "if the files have no header, set `header: false` under `files`";
        let expected: &Expected = self.records.expected;
        let (is_first, named) = (
            expected.names().next().is_none(),
            expected.count_named(names.iter().map(String::as_str)),
        );
        let has_numbers = header.filled().any(looks_numeric);
        // A file with no rows is never compared with the table, so its only line must be checked here.
        if named > 0 || !(has_numbers || (is_alone && !is_first)) {
            return Ok(());
        }
        let cause =
            format!("{} looks like a row of values, and not like a header", excerpt(&header.text));
        if is_first || !has_numbers {
            self.records
                .warnings
                .push(format!("{cause}: {NO_HEADER}, and otherwise `header: true`"));
            return Ok(());
        }
        Err(header
            .bad(cause, &format!("give the file a header; {NO_HEADER} and list their `names`; if it is one, set `header: true`")))
    }

    fn take(&mut self, mut line: Line, is_last: bool) -> Result<()> {
        let width = self.width.unwrap_or(0);
        let pads = self.reader.option("null_padding").is_some_and(|flag| *flag == true);
        let count = |n: usize| format!("the row has {n} of {width} values");
        let verdict = self.sums.classify(&line.cells[..line.cells.len().min(width)], is_last);
        if let Verdict::Doubtful = verdict {
            let row = excerpt(&line.text);
            self.records.warnings.push(format!(
                "the last row, {row}, is loaded as data, since it is not the sum of the others"
            ));
        }
        let is_note = self.has_totals && width > 1 && line.width() == 1;
        self.has_totals = is_note || matches!(verdict, Verdict::Totals);
        let fault = if is_note {
            Some(("this looks like a note below the totals".to_owned(), "remove it"))
        } else if self.has_totals {
            Some(("this looks like a row of totals".to_owned(), "remove it"))
        } else if line.width() > width {
            let hint = "mend the row, with quotes around a value that holds the separator; \
                        if the separator was mistaken, or the file has one column, set `delim` under `files`";
            Some((format!("the row has more values than the {width} that have a column"), hint))
        } else if line.cells.len() < width && !pads {
            let hint = "mend the row; if the values that it lacks are its last, set `null_padding: true` under `files`";
            Some((count(line.cells.len()), hint))
        } else if self.header.as_deref().is_some_and(|header| line.repeats(header)) {
            Some(("the row repeats the header".to_owned(), "remove it"))
        } else {
            None
        };
        if let Some((cause, hint)) = fault {
            return self.records.bad.add(line.bad(cause, hint));
        }
        line.cells.resize(width, String::new());
        let is_value =
            |cell: &String| !cell.is_empty() && !self.reader.spelling.nulls.contains(cell);
        let cells = line.cells.into_iter().map(|cell| Some(cell).filter(is_value)).collect();
        self.records.push(Record { line: Some(line.number), text: line.text, cells })
    }
}

/// Looks for a header below the first row: a row of names, wider than all rows above it and as wide as those below.
fn real_header(lines: &[Line]) -> Option<&Line> {
    let (first, named) = (&lines[0], lines[0].filled().count());
    let at = lines.iter().position(|line| line.filled().count() > named)?;
    let (line, below) = (&lines[at], &lines[at + 1..]);
    let is_names = line.filled().count() == line.width() && !line.filled().any(looks_numeric);
    // The first row may still be the header if it lacks a few names, as it does for the index that pandas writes.
    let is_header = first.width() == line.width() && named * 2 >= line.width();
    let is_names = is_names && !is_header;
    let as_wide = below.iter().filter(|other| other.cells.len() >= line.width()).count();
    (is_names && (as_wide * 2 > below.len() || (below.is_empty() && named == 1))).then_some(line)
}

/// Returns the second row if it holds the only text in columns of numbers. It is then the header, and the first row is
/// a title that happens to be as wide as the table.
fn names_over_numbers(lines: &[Line]) -> Option<&Line> {
    let [first, second, below @ ..] = lines else { return None };
    let is_name =
        |cell: &String| !cell.is_empty() && !looks_numeric(cell) && !stands_for_null(cell);
    let has_numbers = |at: &usize| {
        below.iter().all(|line| line.cells.get(*at).is_some_and(|cell| looks_numeric(cell)))
    };
    let needed = if first.filled().any(looks_numeric) { 1 } else { 2 };
    let is_names = second.cells[..second.width()].iter().all(is_name)
        && (0..second.width()).filter(has_numbers).count() >= needed;
    (is_names && below.len() > 1 && !second.repeats(&first.cells[..first.width()]))
        .then_some(second)
}

fn texts(option: Option<&Json>) -> Vec<String> {
    let items = option.and_then(Json::as_array).into_iter().flatten();
    items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
}
