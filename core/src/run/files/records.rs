//! Buffers a text file's records, since the columns' types cannot be inferred until the last record has been seen.

use alluvia_abi::arrow::Batches;
use alluvia_abi::{Column, Identifier, SqlType, Value};

use super::infer::Inference;
use crate::Result;
use crate::plan::batch::find;
use crate::plan::overwrite::PARTITION_COLUMN;
use crate::project::{DeclaredColumn, FileFormat, FileReader};
use crate::run::contract::{
    BadRow, BadRows, Mismatch, Rule, Separators, batches, has_rule, is_ambiguous, is_number,
};
use crate::run::spool::{Cells, Spool};
use crate::template::Aliases;

/// What is known of a file's columns before it is read.
pub(super) struct Expected {
    pub declared: Vec<DeclaredColumn>,
    /// The columns that earlier files gave the table, each with its name in a file.
    pub stored: Vec<(Identifier, Column)>,
    /// Whether the table's types may be widened to hold this file's values.
    pub evolves: bool,
    pub aliases: Aliases,
}

impl Expected {
    pub(super) fn stored(&self, name: &Identifier) -> Option<&Column> {
        find(&self.stored, name, |(own, _)| own).map(|(_, column)| column)
    }

    /// The names that a file is expected to have.
    pub(super) fn names(&self) -> impl Iterator<Item = &Identifier> {
        let stored = self.stored.iter().map(|(name, _)| name);
        stored.chain(self.declared.iter().map(|column| &column.name))
    }

    pub(super) fn count_named<'c>(&self, cells: impl Iterator<Item = &'c str>) -> usize {
        cells.filter(|cell| self.names().any(|name| name.matches(&(*cell).into()))).count()
    }
}

pub(super) struct Record {
    /// The number of the record's first line, counting only lines that are not empty.
    pub line: Option<u64>,
    pub text: String,
    /// The cells in column order; the last ones may be absent. From a JSON file, each cell is JSON text.
    pub cells: Vec<Option<String>>,
}

pub(super) struct Records<'a> {
    pub expected: &'a Expected,
    pub bad: BadRows,
    pub warnings: Vec<String>,
    /// Explanations of why columns stay text. They are shown only as a hint if the model's query fails.
    pub remarks: Vec<String>,
    /// The columns that have no value from which to infer a type.
    pub blanks: Vec<Identifier>,
    /// Whether the separator is a semicolon, which suggests that the file uses decimal commas.
    pub has_semicolons: bool,
    reader: &'a FileReader,
    columns: Vec<FileColumn>,
    spool: Spool,
    count: u64,
}

struct FileColumn {
    /// Converts to the declared type, or else to the table's, or else to text.
    rule: Rule,
    is_stored: bool,
    /// `None` if the type is already fixed and does not depend on the values.
    inference: Option<Inference>,
    fits_rule: bool,
    has_values: bool,
    /// A column that has no name in the file is left out unless it has values.
    is_named: bool,
    /// The value for every row, if the column does not come from the file's contents.
    constant: Option<String>,
    /// Set only for a column of numbers whose decimal separator the model does not give.
    points: Option<Separators>,
}

/// How one of the stage's columns is filled.
struct Filler {
    at: usize,
    rule: Rule,
    constant: Option<String>,
    /// Whether a value like `1.234` is rejected as ambiguous.
    doubts_points: bool,
}

impl FileColumn {
    fn see(&mut self, cell: &str, format: FileFormat) {
        self.has_values = true;
        if let Some(points) = &mut self.points {
            points.see(cell);
        }
        if let Some(inference) = &mut self.inference {
            let value = value_of(cell.to_owned(), format, &SqlType::Text);
            inference.see(&value);
            self.fits_rule = self.fits_rule
                && (matches!(self.rule.ty, SqlType::Text | SqlType::Json)
                    || self.rule.apply(&value).is_ok());
        }
    }

    /// Whether the point in values like `1.234` may be a thousands separator. That is so if no value clearly has a
    /// decimal point, and either the file shows signs of decimal commas or the type has no room for three decimals.
    fn doubts_points(&self, has_semicolons: bool) -> bool {
        let has_room = match self.rule.ty {
            SqlType::Decimal { scale, .. } => scale >= 3,
            ref ty => matches!(ty, SqlType::Float32 | SqlType::Float64 | SqlType::Numeric),
        };
        let points =
            self.points.as_ref().filter(|it| it.ambiguous().is_some() && is_number(&self.rule.ty));
        points.is_some_and(|points| points.has_comma || has_semicolons || !has_room)
    }
}

impl<'a> Records<'a> {
    pub(super) fn new(reader: &'a FileReader, expected: &'a Expected, bad: BadRows) -> Self {
        Self {
            expected,
            bad,
            warnings: Vec::new(),
            remarks: Vec::new(),
            blanks: Vec::new(),
            has_semicolons: false,
            reader,
            columns: Vec::new(),
            spool: Spool::new(),
            count: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.bad.take();
        *self = Self::new(self.reader, self.expected, self.bad.clone());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn is_small(&self) -> bool {
        self.spool.is_in_memory()
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let name = Identifier::from(name);
        self.columns.iter().position(|column| column.rule.name.matches(&name))
    }

    /// Adds a column and returns its index. `gave` is DuckDB's type for it, if any. A duplicate name gets a suffix.
    pub(super) fn add_column(&mut self, name: &str, gave: Option<SqlType>) -> usize {
        let (at, spelling) = (self.columns.len(), &self.reader.spelling);
        let base = if name.is_empty() { format!("column{at}") } else { name.replace('\0', "") };
        let mut names = [base.clone()].into_iter().chain((1..).map(|n| format!("{base}_{n}")));
        let own: Identifier =
            names.find(|name| self.position(name).is_none()).unwrap_or_default().into();

        let declared = find(&self.expected.declared, &own, |column| &column.name);
        let stored = self.expected.stored(&own).map(|column| &column.ty.sql);
        let stored = stored.filter(|ty| has_rule(ty) && **ty != SqlType::Numeric);
        let all_text = self.reader.option("all_varchar").is_some_and(|flag| *flag == true);
        let text =
            Rule { name: own, ty: SqlType::Text, spelling: spelling.clone(), declared: false };
        let (rule, infers) = match (declared, gave.filter(has_rule), stored) {
            (Some(declared), ..) => (Rule::declared(declared, spelling), false),
            (_, Some(ty), _) => {
                (Rule { ty, spelling: Default::default(), declared: true, ..text.clone() }, false)
            }
            _ if all_text => (text.clone(), false),
            (.., Some(ty)) => (Rule { ty: ty.clone(), ..text.clone() }, self.expected.evolves),
            _ => (text.clone(), true),
        };
        let inference =
            infers.then(|| Inference::new(text, self.reader.format == FileFormat::Json));
        let (is_stored, is_named) = (stored.is_some(), !name.is_empty());
        let is_unspelt =
            self.reader.format == FileFormat::Csv && spelling.decimal_separator.is_none();
        let points = (is_unspelt && is_number(&rule.ty)).then(Separators::default);
        self.columns.push(FileColumn {
            points,
            constant: None,
            rule,
            is_stored,
            inference,
            fits_rule: true,
            has_values: false,
            is_named,
        });
        at
    }

    /// Adds a column with one value for all rows, unless the file has one of that name.
    pub(super) fn add_constant(&mut self, name: &str, value: Option<&str>) {
        if self.position(name).is_some() {
            return;
        }
        let (at, format) = (self.add_column(name, None), self.reader.format);
        let column = &mut self.columns[at];
        column.constant = value.map(|value| match format {
            FileFormat::Json => serde_json::Value::from(value).to_string(),
            _ => value.to_owned(),
        });
        if let Some(cell) = column.constant.clone() {
            column.see(&cell, format);
        }
    }

    /// Adds the table's columns that a JSON file lacks, so that a key is NULL whether some objects lack it or all do.
    /// It adds nothing if the file has new columns, since those may be the missing ones under new names.
    pub(super) fn add_absent(&mut self) {
        if self.columns.is_empty() || !self.columns.iter().all(|column| column.is_stored) {
            return;
        }
        let expected = self.expected;
        for (name, column) in &expected.stored {
            if has_rule(&column.ty.sql) && !column.name.matches(&PARTITION_COLUMN.into()) {
                self.add_constant(name.as_str(), None);
            }
        }
    }

    pub(super) fn push(&mut self, record: Record) -> Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(&record.cells) {
            if let Some(cell) = cell {
                column.see(cell, self.reader.format);
            }
        }
        self.count += 1;
        let Record { line, text, mut cells } = record;
        cells.extend([Some(text), line.map(|line| line.to_string())]);
        self.spool.push(&cells)
    }

    /// Decides the type of each inferred column. `holds_values` says whether a column of the table has any values.
    pub(super) fn settle(
        &mut self,
        mut holds_values: impl FnMut(&Identifier) -> Result<bool>,
    ) -> Result<()> {
        use SqlType::{Date, Float64, Int64, Text, Timestamp};
        for column in &mut self.columns {
            let Some(inference) = column.inference.take() else { continue };
            let (stored, inferred) = (&column.rule.ty, inference.ty());
            if !column.is_stored
                || (*stored == Text && inferred != Text && !holds_values(&column.rule.name)?)
            {
                // We do not warn about a column that the query computes, or that it has not selected so far.
                let (expected, name) = (self.expected, &column.rule.name);
                let is_left_out = self.reader.has_query && !expected.stored.is_empty();
                if !is_left_out && expected.aliases.source_of(name).is_some() {
                    self.warnings.extend(inference.warning());
                }
                self.remarks.extend(inference.warning());
                self.blanks.extend(inference.is_blank().then(|| name.clone()));
                column.rule.ty = inferred;
            } else if !column.fits_rule {
                // We widen only within one kind of type. Otherwise we keep the text, so that no value is respelt.
                let grows = match inferred {
                    Int64 | Float64 => stored.is_exact_number(),
                    Timestamp(_) => *stored == Date,
                    _ => false,
                };
                column.rule.ty = if grows { inferred } else { Text };
            }
        }
        Ok(())
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        self.fillers().iter().map(|filler| filler.rule.column()).collect()
    }

    fn fillers(&self) -> Vec<Filler> {
        let included = self.columns.iter().enumerate();
        let included =
            included.filter(|(_, column)| column.is_named || column.has_values || column.is_stored);
        let filler = |(at, column): (usize, &FileColumn)| Filler {
            at,
            rule: column.rule.clone(),
            constant: column.constant.clone(),
            doubts_points: column.doubts_points(self.has_semicolons),
        };
        included.map(filler).collect()
    }

    /// Converts the good rows to batches. Any of `columns` beyond the file's own are filled with NULL.
    pub(super) fn into_batches(self, columns: Vec<Column>) -> Result<Batches> {
        let (fillers, width, format) = (self.fillers(), columns.len(), self.reader.format);
        let bad = self.bad;
        let convert = move |cells: Result<Cells>| {
            let mut cells = cells?;
            let (line, text) = (cells.pop().flatten(), cells.pop().flatten().unwrap_or_default());
            let mut row = Vec::with_capacity(width);
            for Filler { at, rule, constant, doubts_points } in &fillers {
                let cell = cells.get_mut(*at).and_then(Option::take).or_else(|| constant.clone());
                let is_doubtful = *doubts_points && cell.as_deref().is_some_and(is_ambiguous);
                let value = cell.map_or(Value::Null, |cell| value_of(cell, format, &rule.ty));
                match if is_doubtful { Err(Mismatch::Ambiguous) } else { rule.apply(&value) } {
                    Ok(value) => row.push(value),
                    Err(mismatch) => {
                        let found =
                            BadRow::mismatch(rule, &value, mismatch, format == FileFormat::Csv);
                        let line = line.and_then(|line| line.parse().ok());
                        return bad.add(BadRow { line, text, ..found }).map(|()| None);
                    }
                }
            }
            row.resize(width, Value::Null);
            Ok(Some(row))
        };
        Ok(batches(
            columns,
            self.spool.read()?.filter_map(move |record| convert(record).transpose()),
        ))
    }
}

/// Wraps a cell as a value that can then be converted to `ty`. A JSON number keeps its exact digits.
fn value_of(cell: String, format: FileFormat, ty: &SqlType) -> Value {
    match cell.as_bytes().first() {
        _ if format != FileFormat::Json => Value::Text(cell),
        _ if *ty == SqlType::Json => Value::Json(cell),
        Some(b'"') => serde_json::from_str(&cell).map_or(Value::Json(cell), Value::Text),
        Some(b't' | b'f') => Value::Boolean(cell == "true"),
        Some(b'[' | b'{') => Value::Json(cell),
        _ => Value::Decimal(cell),
    }
}
