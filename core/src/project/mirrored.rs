//! Makes a model of each table of a mirror.

use std::sync::Arc;

use alluvia_abi::{Identifier, SourceTable};

use super::deletes::{DELETED_AT, Deletes, Removal};
use super::fingerprint;
use super::mirror::{Mirror, TableOptions};
use super::model::{
    Cursor, Incremental, Key, Materialization, MergeOptions, Model, OnSchemaChange, Strategy,
    UpdateColumns,
};
use crate::template::{Macros, Template};
use crate::{Error, Result};

/// What a model is of its mirror.
#[derive(Clone, Debug)]
pub(crate) struct Mirrored {
    pub of: Arc<Mirror>,
    pub part: Part,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    /// The mirror itself. If its tables could not be listed it has a `problem`, and `tables` are those that the ledger has.
    Whole {
        problem: Option<Error>,
        tables: Vec<Model>,
    },
    Table(Box<MirroredTable>),
    /// A table that cannot be mirrored as the project asks.
    Refused(Error),
}

#[derive(Clone, Debug)]
pub(crate) struct MirroredTable {
    /// The table as it was listed. It has no columns if the ledger listed it, or a source with no catalog.
    pub source: SourceTable,
    pub options: TableOptions,
    /// Whether the source has dropped it.
    pub is_gone: bool,
    /// As in its checkpoint: where a copy comes from now, and how often the table had been written when it was listed.
    pub origin: Vec<String>,
    pub writes: u64,
}

impl TableOptions {
    fn takes(&self, column: &Identifier) -> bool {
        let is_among = |names: &[Identifier]| names.iter().any(|name| name.matches(column));
        self.include_columns.as_deref().is_none_or(is_among) && !is_among(&self.exclude_columns)
    }

    /// The columns of a table that are copied.
    pub(crate) fn columns(&self, table: &SourceTable) -> Vec<Identifier> {
        table.columns.iter().filter(|column| self.takes(column)).cloned().collect()
    }

    pub(crate) fn named_columns(&self) -> impl Iterator<Item = &Identifier> {
        self.include_columns.iter().flatten().chain(&self.exclude_columns).chain(&self.text_columns)
    }

    /// The key by which rows are matched: the user's, or else the table's own if all of it is copied.
    pub(crate) fn key(&self, table: &SourceTable) -> Option<Key> {
        let own = || {
            Key::new(table.key.clone())
                .filter(|_| table.key.iter().all(|column| self.takes(column)))
        };
        self.unique_key.clone().or_else(own)
    }

    /// Whether rows are matched by the very key that the source keeps unique, or by none as it has none.
    pub(crate) fn keeps_key(&self, table: &SourceTable) -> bool {
        let key = self.key(table);
        let key = key.as_ref().map_or(&[][..], Key::columns);
        key.len() == table.key.len()
            && key.iter().all(|name| table.key.iter().any(|own| own.matches(name)))
    }

    fn incremental(&self, table: &SourceTable) -> Result<Incremental> {
        let (key, removal) = (self.key(table), self.hard_deletes.unwrap_or(Some(Removal::Delete)));
        if key.is_none() && removal != Some(Removal::Delete) {
            let message = format!(
                "{} has no key, so the rows that it lost cannot be told from others",
                table.name
            );
            return Err(Error::project(message)
                .with_hint("give it a `unique_key` under `options`, or `hard_deletes: delete`"));
        }
        if removal == Some(Removal::Mark)
            && self.columns(table).iter().any(|it| it.matches(&DELETED_AT.into()))
        {
            let message = format!(
                "{} has a column {DELETED_AT}, which `hard_deletes: mark` adds itself",
                table.name
            );
            return Err(Error::project(message).with_hint("list it under `exclude_columns`"));
        }
        // A row version sees every write, and a cursor only those that advance it.
        let cursor = self.cursor.clone().filter(|_| key.is_some() && !table.row_versions);
        let merge = |key| {
            let (latest_by, delete_when, predicates) = Default::default();
            Strategy::Merge(MergeOptions {
                key,
                latest_by,
                delete_when,
                update: UpdateColumns::All,
                predicates,
            })
        };
        Ok(Incremental {
            strategy: key.map_or(Strategy::Append, merge),
            on_schema_change: OnSchemaChange::Evolve,
            state: None,
            cursor: cursor.map(|column| Cursor { column, lookback: Default::default() }),
            deletes: removal.map(|removal| Deletes { removal, bound: self.max_deletes }),
        })
    }
}

impl Model {
    pub(crate) fn mirror(&self) -> Option<&Mirror> {
        Some(&self.mirror.as_ref()?.of)
    }

    /// Whether it stands for a whole mirror, whose tables are not known.
    pub(crate) fn is_whole_mirror(&self) -> bool {
        matches!(self.mirror, Some(Mirrored { part: Part::Whole { .. }, .. }))
    }

    pub(crate) fn mirrored_table(&self) -> Option<&MirroredTable> {
        match &self.mirror.as_ref()?.part {
            Part::Table(table) => Some(table),
            _ => None,
        }
    }

    /// Why this part of a mirror cannot run.
    pub(crate) fn mirror_problem(&self) -> Option<&Error> {
        match &self.mirror.as_ref()?.part {
            Part::Whole { problem, .. } => problem.as_ref(),
            Part::Refused(problem) => Some(problem),
            Part::Table(_) => None,
        }
    }

    /// Whether two whole mirrors have one head in one ledger, and so one subscription.
    pub(crate) fn shares_log_with(&self, other: &Self) -> bool {
        (&self.name, &self.output, &self.schema) == (&other.name, &other.output, &other.schema)
    }

    /// Whether `name` is its own, or that of its mirror.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.mirror().is_some_and(|mirror| mirror.name == name)
    }

    /// Whether `ref` means it by this name. A source may spell its tables in any case, so that of a mirrored one is free.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name
            || (self.mirror.is_some() && self.name.to_lowercase() == name.to_lowercase())
    }

    /// If this model is or belongs to a mirror, the table that `name` would be of that mirror.
    pub(crate) fn table_named<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (own, table) = name.split_at_checked(self.mirror()?.name.len())?;
        table
            .strip_prefix('.')
            .filter(|_| self.mirror().is_some_and(|it| it.name.eq_ignore_ascii_case(own)))
    }

    /// This whole mirror as another part of itself.
    pub(crate) fn as_part(&self, part: Part) -> Self {
        let mirror =
            self.mirror.as_ref().map(|mirrored| Mirrored { of: mirrored.of.clone(), part });
        Self { mirror, ..self.clone() }
    }

    /// The model of a table of this whole mirror, which is to have this `name` in the destination.
    pub(crate) fn of_part(&self, name: &Identifier, part: Part) -> Self {
        let (table, export) = (name.clone(), self.export.as_ref().map(|it| it.below(name)));
        Self { name: format!("{}.{name}", self.name), table, export, ..self.as_part(part) }
    }

    /// As [`of_part`](Self::of_part), for a table that can have its name. `sql` is only for people to read.
    pub(crate) fn of_table(&self, name: &Identifier, table: MirroredTable, sql: &str) -> Self {
        let incremental = match table.options.incremental(&table.source) {
            Ok(incremental) => incremental,
            Err(problem) => return self.of_part(name, Part::Refused(problem)),
        };
        // The table's columns may change without a rebuild, but a column that the user leaves out must go.
        let TableOptions { include_columns, exclude_columns, text_columns, .. } = &table.options;
        let included = include_columns.as_deref().map_or("*".to_owned(), fingerprint::columns);
        let rows = format!(
            "{included} without {} and with {} as text of {}",
            fingerprint::columns(exclude_columns),
            fingerprint::columns(text_columns),
            table.source.name
        );
        let mut model = self.of_part(name, Part::Table(Box::new(table)));
        model.sql = Template::plain(sql, self.location.clone());
        model.materialization = Materialization::Incremental(Box::new(incremental));
        model.fingerprint = fingerprint::of(&model, &Macros::default(), None);
        model.fingerprint.insert("sql".to_owned(), rows);
        if self.is_copy() {
            model
                .fingerprint
                .retain(|part, _| !["connector", "output", "table"].contains(&part.as_str()));
        }
        model
    }
}
