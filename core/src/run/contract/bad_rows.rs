//! Collects the rows of a batch that cannot be loaded, and enforces the model's limit on them.

use std::sync::{Arc, Mutex};

use alluvia_abi::Value;

use super::advice::{advice, cause};
use super::rule::{Mismatch, Rule};
use crate::project::{Model, OnBadRows};
use crate::sync::locked;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct BadRow {
    /// The line on which the row begins, if it comes straight from a text file.
    pub line: Option<u64>,
    pub column: Option<String>,
    pub cause: String,
    pub text: String,
    pub hint: String,
    /// Whether the value is valid, and merely does not fit a type that was inferred from earlier files.
    pub outgrows_column: bool,
}

impl BadRow {
    pub(crate) fn mismatch(rule: &Rule, value: &Value, mismatch: Mismatch, in_file: bool) -> Self {
        let (cause, hint) = (cause(rule, value, mismatch), advice(rule, value, in_file));
        let outgrows_column = !rule.declared && mismatch == Mismatch::WouldChange;
        Self {
            column: Some(rule.name.to_string()),
            cause,
            hint,
            outgrows_column,
            ..Self::default()
        }
    }

    /// The error that says where the row is, what is wrong with it and what to do.
    pub(crate) fn error(&self) -> Error {
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.column.as_ref().map(|column| format!("column \"{column}\""));
        let place: Vec<_> = line.into_iter().chain(column).collect();
        let error = Error::data(&self.cause).with_hint(&self.hint);
        if place.is_empty() { error } else { error.context(place.join(", ")) }
    }
}

/// A list of bad rows. It is behind a lock because a load may pull its batches from any thread.
#[derive(Clone)]
pub(crate) struct BadRows {
    found: Arc<Mutex<Vec<BadRow>>>,
    mode: OnBadRows,
    may_quarantine: bool,
}

impl BadRows {
    pub(crate) fn new(model: &Model) -> Self {
        Self {
            found: Arc::default(),
            mode: model.on_bad_rows,
            may_quarantine: model.partitions.is_some(),
        }
    }

    /// Records a bad row, and fails once there are too many. [`verdict`](Self::verdict) then gives the full error.
    pub(crate) fn add(&self, row: BadRow) -> Result<()> {
        let mut found = locked(&self.found);
        found.push(row);
        if self.allows(found.len()) { Ok(()) } else { Err(found[0].error()) }
    }

    pub(crate) fn take(&self) -> Vec<BadRow> {
        std::mem::take(&mut locked(&self.found))
    }

    fn allows(&self, count: usize) -> bool {
        match self.mode {
            OnBadRows::Fail => count == 0,
            OnBadRows::Quarantine { most } => most.is_none_or(|most| count <= most as usize),
        }
    }

    /// Fails if there are more bad `rows` than the model allows.
    pub(crate) fn verdict(&self, rows: &[BadRow]) -> Result<()> {
        let Some(first) = rows.first().filter(|_| !self.allows(rows.len())) else { return Ok(()) };
        let or = |other| first.error().with_hint(format!("{}; {other}", first.hint));
        Err(match self.mode {
            OnBadRows::Quarantine { most } => or("or raise `max_bad_rows`").context(format_args!(
                "there are more bad rows than `max_bad_rows` ({}) allows, such as this one",
                most.unwrap_or(0)
            )),
            OnBadRows::Fail if self.may_quarantine => {
                or("or load the other rows with `on_bad_rows: quarantine`")
            }
            OnBadRows::Fail => first.error(),
        })
    }
}
