//! Reads a CSV file as rows of cells. DuckDB splits the file, with every option given so that it guesses nothing.

use alluvia_abi::{SqlType, Value};
use serde_json::{Map, Value as Json, json};

use super::quoting::{Dialect, is_break};
use super::records::{Expected, Record, Records};
use super::separator;
use super::sheet::{Line, Sheet};
use super::source::{NEVER, Source, text};
use crate::Result;
use crate::project::file_call;
use crate::run::contract::BadRow;

/// How many lines are sampled to find the separator and the number of columns.
const SAMPLE: usize = 50;

/// Reads the file into `records`. If one row makes the whole file unreadable, it returns that row.
pub(super) fn read(source: &mut Source<'_>, records: &mut Records<'_>) -> Result<Option<BadRow>> {
    let mut lines = source.lines()?;
    let skip = source.reader.option("skip").and_then(Json::as_u64).unwrap_or(0);
    let mut skipped = 0_usize;
    if skip > 0 {
        source.number_lines(skip, |_| skipped += 1)?;
    }
    let first: Vec<String> =
        lines.by_ref().take(skipped.saturating_add(SAMPLE)).collect::<Result<_>>()?;
    let Some(top) = first.get(skipped) else { return Ok(None) };
    let announced = announced(top);
    let dialect = dialect(source, announced, records.expected, &first[skipped..])?;
    records.has_semicolons = dialect.delim == ";";
    let widest = first[skipped..].iter().map(|line| line.matches(&dialect.delim).count()).max();
    let (skipped, width) =
        (skipped as u64 + u64::from(announced.is_some()), widest.unwrap_or(0) + 2);
    let (mut lines, mut number) = (first.into_iter().map(Ok).chain(lines), 0);

    let reader = source.reader;
    let reading = source.select("*", "read_csv", cell_options(source, &dialect, width))?;
    let mut sheet = Sheet::new(reader, records);
    let mut fatal = None;
    let outcome = reading.try_for_each(|row| {
        let cells: Vec<_> = row.into_iter().map_while(text).collect();
        let mut text = loop {
            number += 1;
            let line = lines.next().transpose()?.unwrap_or_default();
            if !dialect.comment.is_some_and(|mark| line.starts_with(mark)) {
                break line;
            }
        };
        let (start, further) = (number, cells.iter().map(|cell| line_breaks(cell)).sum());
        for line in lines.by_ref().take(further) {
            text.extend(["\n", &line?]);
            number += 1;
        }
        let checked = dialect
            .check(&text, &cells)
            .map(|(quoted, rest)| (quoted, rest.replace(&dialect.delim, "")));
        let taken = match checked {
            None if further > 0 => Err(stray_quote(start, text)),
            _ if start <= skipped => Ok(()),
            None => sheet.reject(stray_quote(start, text))?,
            Some((quoted, rest)) => {
                let tidy = |(cell, quoted)| if quoted { cell } else { dialect.trimmed(cell) };
                let beyond = Some(rest).filter(|rest| !rest.trim().is_empty());
                let cells = cells.into_iter().zip(quoted).map(tidy).chain(beyond).collect();
                sheet.add(Line { number: start, text, cells })?
            }
        };
        taken.map_err(|row| fatal.insert(row).error())
    });
    if fatal.is_some() {
        return Ok(fatal);
    }
    outcome?;
    for line in lines {
        let (line, start) = (line?, number + 1);
        if !dialect.comment.is_some_and(|mark| line.starts_with(mark)) {
            return Ok(Some(stray_quote(start, line)));
        }
    }
    Ok(sheet.finish()?.err())
}

/// Returns the separator from a first line such as `sep=;`, which Excel allows.
fn announced(line: &str) -> Option<&str> {
    line.trim_matches('"').strip_prefix("sep=").filter(|delim| delim.chars().count() == 1)
}

/// Counts the further non-empty lines that a cell with line breaks extends over.
fn line_breaks(cell: &str) -> usize {
    if !cell.contains('\n') && !cell.contains('\r') {
        return 0;
    }
    let after = cell.split_inclusive(is_break).enumerate();
    after.filter(|(at, part)| part.ends_with(is_break) && (*at == 0 || part.len() > 1)).count()
}

fn stray_quote(number: u64, text: String) -> BadRow {
    let hint = if text.contains("\\\"") {
        "if a backslash escapes a quote, set `escape: '\\'` under `files`"
    } else {
        "close the quote, and double each one within a value; \
         if quotes are plain characters here, set `quote: ''` under `files`"
    };
    let cause = "a quoted value is not closed, or goes on after its closing quote".to_owned();
    BadRow { line: Some(number), cause, text, hint: hint.to_owned(), ..BadRow::default() }
}

fn dialect(
    source: &Source<'_>,
    announced: Option<&str>,
    expected: &Expected,
    lines: &[String],
) -> Result<Dialect> {
    let given = |names| source.reader.option(names).and_then(Json::as_str);
    let mark = |name, usual| given(name).map_or(usual, |text| text.chars().next());
    let quote = mark("quote", Some('"'));
    let (escape, comment) = (mark("escape", quote).or(quote), mark("comment", None));
    let delim = match announced.or(given("delim sep separator delimiter")) {
        Some(delim) => delim.to_owned(),
        None => separator::find(lines, quote, source.uri(), expected)?.to_string(),
    };
    let delim = if delim.is_empty() { NEVER.to_owned() } else { delim };
    Ok(Dialect { delim, quote, escape, comment })
}

/// Returns the options with which DuckDB reads each row as `width` texts. Only cells past a row's end are NULL.
fn cell_options(source: &Source<'_>, dialect: &Dialect, width: usize) -> Map<String, Json> {
    let columns: Map<_, _> =
        (0..width).map(|at| (format!("_alluvia_{at}"), "VARCHAR".into())).collect();
    let mark = |mark: Option<char>| mark.map(String::from).unwrap_or_default();
    source.basic(json!({
        "columns": columns, "auto_detect": false, "header": false, "delim": dialect.delim,
        "quote": mark(dialect.quote), "escape": mark(dialect.escape), "comment": mark(dialect.comment),
        "new_line": "\\n", "nullstr": NEVER, "null_padding": true, "strict_mode": false,
        "parallel": false, "hive_partitioning": false,
    }))
}

/// Lets DuckDB read the file with the model's own options. We infer types only for the columns that it leaves as text.
pub(super) fn read_as_duckdb_does(
    source: &mut Source<'_>,
    records: &mut Records<'_>,
    path: &str,
) -> Result<()> {
    // We set `skip` and `delim`, or DuckDB would make a ragged file fit by skipping lines or changing the separator.
    let mut reader = source.reader.clone();
    let skip = reader.option("skip").and_then(Json::as_u64).unwrap_or(0);
    let lines = source.first_lines(skip, SAMPLE)?;
    let announced = lines.first().and_then(|line| announced(line));
    let delim = dialect(source, announced, records.expected, &lines)?.delim;
    records.has_semicolons = delim == ";";
    reader.options.insert("skip".to_owned(), (skip + u64::from(announced.is_some())).into());
    if reader.option("delim sep separator delimiter").is_none() {
        reader.options.insert("delim".to_owned(), delim.into());
    }
    let typed = reader.option("columns types dtypes column_types");
    let reading =
        source.query(format!("SELECT * FROM {}", file_call(&reader, source.uri(), path)))?;
    for column in &reading.columns {
        let is_typed = typed.is_some_and(|typed| match typed.as_object() {
            Some(types) => types.keys().any(|name| column.name.matches(&name.as_str().into())),
            None => true,
        });
        let ty = Some(column.ty.sql.clone()).filter(|ty| is_typed || *ty != SqlType::Text);
        records.add_column(column.name.as_str(), ty);
    }
    reading.try_for_each(|row| {
        let text = Value::List(row.clone()).to_json();
        records.push(Record {
            line: None,
            text,
            cells: row.into_iter().map(super::source::text).collect(),
        })
    })
}
