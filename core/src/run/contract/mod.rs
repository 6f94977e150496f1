//! Enforces a model's contract: it converts a query's rows to the types declared under `columns` as they are staged.

mod advice;
mod arrays;
mod bad_rows;
#[cfg(test)]
mod fuzz;
mod number;
mod rule;
mod separators;
mod stage;
mod time;

use alluvia_abi::{Column, SqlType, Value};

pub(super) use self::advice::{advice, excerpt, spelling_advice, stands_for_null};
pub(super) use self::arrays::batches;
pub(super) use self::bad_rows::{BadRow, BadRows};
pub(super) use self::number::{is_ambiguous, is_code, is_number, plain as plain_number};
pub(super) use self::rule::{Mismatch, Rule, has_rule};
pub(super) use self::separators::Separators;
use super::Task;
use crate::plan::batch::{find, quoted};
use crate::plan::cursor::is_time;
use crate::project::{DeclaredColumn, Model, OnSchemaChange, Spelling};
use crate::{Error, Result};

/// A model's declared `columns`, matched with the columns of its query.
#[derive(Clone)]
struct Contract {
    /// The query's columns, each with its conversion rule if it is declared.
    given: Vec<(Column, Option<Rule>)>,
    /// The declared columns that the query lacks. They are filled with NULL.
    missing: Vec<Column>,
}

impl Contract {
    fn new(model: &Model, columns: &[Column]) -> Result<Self> {
        let mut given: Vec<_> = columns.iter().map(|column| (column.clone(), None)).collect();
        let mut missing = Vec::new();
        for declared in &model.columns {
            let Some(found) = find(columns, &declared.name, |column| &column.name) else {
                missing.push(Column::new(&declared.name, declared.ty.clone()));
                continue;
            };
            check_cursor(model, declared, &found.ty.sql)?;
            let rule =
                Rule { name: found.name.clone(), ..Rule::declared(declared, &Spelling::default()) };
            for (_, own) in given.iter_mut().filter(|(column, _)| column.name == found.name) {
                *own = Some(rule.clone());
            }
        }
        // An empty file may have no columns at all, so files are checked later, once they have been read.
        if model.glob().is_none() {
            check_missing(model, &missing, columns)?;
        }
        Ok(Self { given, missing })
    }

    /// The columns of the stage.
    fn columns(&self) -> Vec<Column> {
        let given = self.given.iter().map(|(own, rule)| match rule {
            Some(rule) if rule.ty != own.ty.sql => rule.column(),
            _ => own.clone(),
        });
        given.chain(self.missing.iter().cloned()).collect()
    }
}

impl Task<'_> {
    /// Like [`check_missing`], but warns about the `first` file even where it is allowed, since a name may be misspelt.
    pub(super) fn check_listed(
        &self,
        missing: &[Column],
        given: &[Column],
        first: bool,
    ) -> Result<()> {
        check_missing(self.model, missing, given)?;
        if first && !missing.is_empty() {
            self.warn(format!("{}, so its rows get NULL there", lacking(missing, given)));
        }
        Ok(())
    }
}

fn lacking(missing: &[Column], given: &[Column]) -> String {
    let (missing, given) = (quoted(missing.iter()), quoted(given.iter()));
    format!("`columns` lists {missing}, but the new data has only {given}")
}

/// Fails if a batch lacks declared columns, unless it comes from a file and `on_schema_change` allows that.
fn check_missing(model: &Model, missing: &[Column], given: &[Column]) -> Result<()> {
    let in_files = model.glob().is_some();
    if missing.is_empty() || (in_files && model.on_schema_change() != OnSchemaChange::Fail) {
        return Ok(());
    }
    let message = lacking(missing, given);
    let hint = if in_files && model.incremental().is_some() {
        "mend the name; if only some files have the column, set `on_schema_change: evolve` under \
         `output` to load NULL in the others"
    } else {
        "mend the name, or add the column to the query"
    };
    Err(Error::data(message).with_hint(hint))
}

/// Fails if a cursor's declared type sorts differently from its type in the source, which applies the watermark.
fn check_cursor(model: &Model, declared: &DeclaredColumn, given: &SqlType) -> Result<()> {
    let sorts_alike = *given == declared.ty
        || (given.is_exact_number() && declared.ty.is_exact_number())
        || (is_time(given) && is_time(&declared.ty));
    if sorts_alike || !model.cursor().is_some_and(|cursor| cursor.column.matches(&declared.name)) {
        return Ok(());
    }
    let message = format!(
        "the cursor \"{}\" is {given} in the query and {} under `columns`, which sort differently, \
         so rows would be skipped",
        declared.name, declared.ty
    );
    Err(Error::project(message).with_hint("cast it in the query"))
}

/// Formats a row as a JSON object, for the table of rejects.
fn row_text<'a>(row: impl Iterator<Item = (&'a Column, Value)>) -> String {
    Value::Struct(row.map(|(column, value)| (column.name.clone(), value)).collect()).to_json()
}
