//! Prints a query's rows as they arrive, as a table, CSV or JSON.

use std::collections::HashSet;
use std::io::{self, Seek, Write};

use alluvia_core::{Column, Identifier, Row, Value};

use super::table::{Cell, Layout};
use super::text::{FAINT, counted, paint, visible_json};
use crate::console::Console;

/// A table's first rows decide the widths of its columns.
const MEASURED_ROWS: usize = 1000;
const BUFFERED_BYTES: usize = 64 << 10;

/// Receives a result's rows. If it is dropped before `finish`, its output must not look complete.
pub(crate) trait Sink {
    fn row(&mut self, columns: &[Column], values: Vec<Value>);
    /// `columns` is empty if the statement gave no result.
    fn finish(self, columns: &[Column]);
}

pub(crate) struct Table<'a> {
    console: &'a Console,
    held: Vec<Vec<Cell>>,
    layout: Option<Layout>,
    count: u64,
}

impl<'a> Table<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self { console, held: Vec::new(), layout: None, count: 0 }
    }

    fn print_held(&mut self, columns: &[Column]) {
        let rows = std::mem::take(&mut self.held);
        let Some(layout) = &self.layout else {
            let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
            self.layout = Some(Layout::print(self.console, &names, &rows));
            return;
        };
        if !rows.is_empty() {
            let lines: Vec<_> = rows.iter().map(|row| layout.line(row)).collect();
            self.console.result(&lines.join("\n"));
        }
    }
}

impl Sink for Table<'_> {
    fn row(&mut self, columns: &[Column], values: Vec<Value>) {
        self.held.push(values.iter().map(Cell::value).collect());
        self.count += 1;
        if self.held.len() == MEASURED_ROWS {
            self.print_held(columns);
        }
    }

    fn finish(mut self, columns: &[Column]) {
        if columns.is_empty() {
            return self.console.note(&paint(FAINT, "done"));
        }
        self.print_held(columns);
        if self.console.is_open() {
            self.console.note(&paint(FAINT, counted(self.count, "row")));
        }
    }
}

/// Prints CSV as in RFC 4180, but with `\n` between lines. NULL is an empty field, and the empty string is `""`.
pub(crate) struct Csv<'a> {
    console: &'a Console,
    buffer: String,
    begun: bool,
}

impl<'a> Csv<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self { console, buffer: String::new(), begun: false }
    }

    fn begin(&mut self, columns: &[Column]) {
        if !std::mem::replace(&mut self.begun, true) && !columns.is_empty() {
            self.record(columns.iter().map(|column| column.name.as_str().into()));
        }
    }

    fn record(&mut self, values: impl IntoIterator<Item = Value>) {
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                self.buffer.push(',');
            }
            match value.to_string() {
                _ if value.is_null() => {}
                text if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                    self.buffer += &format!("\"{}\"", text.replace('"', "\"\""));
                }
                text => self.buffer += &text,
            }
        }
        self.buffer.push('\n');
    }
}

impl Sink for Csv<'_> {
    fn row(&mut self, columns: &[Column], values: Vec<Value>) {
        self.begin(columns);
        self.record(values);
        if self.buffer.len() > BUFFERED_BYTES {
            self.console.verbatim(&std::mem::take(&mut self.buffer));
        }
    }

    fn finish(mut self, columns: &[Column]) {
        self.begin(columns);
        self.console.verbatim(&self.buffer);
    }
}

/// An array of objects, one on each line.
pub(crate) struct Json<'a> {
    console: &'a Console,
    buffer: Vec<u8>,
    /// Under `--json`, rows wait in this file until the query succeeds, so that a failure prints only the error.
    spool: Option<std::fs::File>,
    names: Option<Vec<Identifier>>,
}

impl<'a> Json<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        Self { console, buffer: Vec::new(), spool: None, names: None }
    }

    fn drain(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.buffer);
        if !self.console.json {
            return io::stdout().write_all(&bytes);
        }
        match &mut self.spool {
            Some(spool) => spool.write_all(&bytes),
            none => none.insert(tempfile::tempfile()?).write_all(&bytes),
        }
    }
}

impl Sink for Json<'_> {
    fn row(&mut self, columns: &[Column], values: Vec<Value>) {
        self.buffer.extend(if self.names.is_some() { b",\n" } else { b"[\n" });
        let names = self.names.get_or_insert_with(|| distinct_names(columns));
        let row: Row = names.iter().cloned().zip(values).collect();
        self.console.write(|| {
            self.buffer.extend(visible_json(serde_json::to_string(&row)?).bytes());
            if self.buffer.len() > BUFFERED_BYTES { self.drain() } else { Ok(()) }
        });
    }

    fn finish(mut self, _: &[Column]) {
        self.buffer.extend(if self.names.is_some() { b"\n]\n" } else { b"[]\n" });
        self.console.write(|| {
            if let Some(mut file) = self.spool {
                file.rewind()?;
                io::copy(&mut file, &mut io::stdout())?;
            }
            io::stdout().write_all(&self.buffer)
        });
    }
}

/// A repeated name gets the first of `_1`, `_2`, … that no other column has.
fn distinct_names(columns: &[Column]) -> Vec<Identifier> {
    let mut taken: HashSet<_> = columns.iter().map(|column| column.name.clone()).collect();
    let mut seen = HashSet::new();
    let distinct = |Column { name, .. }: &Column| {
        if seen.insert(name.clone()) {
            return name.clone();
        }
        let mut numbered = (1..).map(|number| Identifier::from(format!("{name}_{number}")));
        numbered.find(|name| taken.insert(name.clone())).unwrap_or_else(|| name.clone())
    };
    columns.iter().map(distinct).collect()
}

#[cfg(test)]
mod tests {
    use alluvia_core::SqlType;

    use super::*;

    #[test]
    fn a_repeated_name_never_takes_another_columns() {
        let columns = ["id", "id", "id_1", "id"].map(|name| Column::new(name, SqlType::Int32));
        assert_eq!(distinct_names(&columns), ["id", "id_2", "id_1", "id_3"].map(Identifier::from));
    }
}
