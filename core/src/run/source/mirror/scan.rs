//! Finding a mirrored table's changes by reading it: by row versions, by a cursor, or whole.

use alluvia_abi::{Column, Expr, Identifier, Query, SnapshotOf, SourceTable, SqlType, Written};

use super::versions::WrittenRows;
use super::{MirrorSource, vanished};
use crate::ledger::digest;
use crate::plan::cursor;
use crate::plan::sql::{aggregate, count_rows, subquery};
use crate::run::checks::{KEY_HINT, Survivors};
use crate::run::source::idle::MOST_COMPARED;
use crate::run::source::key_scan::KeyScan;
use crate::run::{Staged, Target};
use crate::{Error, Result};

pub(super) const REDEFINED: &str = "its definition or its server changed";

/// What the source says of a table before its rows are read.
pub(super) struct Survey {
    pub table: SourceTable,
    pub version: Option<String>,
    pub position: Option<String>,
    pub extent: Extent,
    pub in_snapshot: bool,
}

/// Which rows are to be read.
#[derive(PartialEq)]
pub(super) enum Extent {
    Nothing,
    Written(WrittenRows),
    /// Those from the cursor's watermark on.
    Window,
    All,
}

impl MirrorSource<'_> {
    /// Begins a snapshot if the source has them, and works out what must be read in it.
    pub(super) fn survey(&mut self, target: &mut Target<'_>) -> Result<Survey> {
        let (model, listed) = (target.task.model, &self.table.source);
        if self.turn.as_ref().is_some_and(|turn| !turn.is_last) {
            return Err(Error::refused("it is compared in the log's last round"));
        }
        if self.turn.as_ref().is_some_and(|turn| turn.is_spoilt()) {
            target.task.warn("it was altered during the run, so it is copied as of a later moment than the other tables");
        }
        let since = self.before.as_ref().and_then(|before| before.version.clone());
        let shared = self.turn.as_ref().and_then(|turn| turn.snapshot());
        let snapshot = target.begin_snapshot(SnapshotOf {
            table: Some(listed.name.clone()),
            since,
            shared,
        })?;
        let (in_snapshot, position) =
            (snapshot.is_some(), snapshot.as_ref().and_then(|it| it.position.clone()));
        let (table, version, written) = match snapshot {
            Some(snapshot) => (snapshot.table, snapshot.version, snapshot.written),
            None => {
                let found = target.staging.conns.get(&model.input)?.table(&listed.name)?;
                (found.map(|found| described(listed, &found.columns)), None, Written::Unknown)
            }
        };
        let mut survey = Survey {
            table: table.ok_or_else(|| vanished(self.table))?,
            version,
            position,
            extent: Extent::All,
            in_snapshot,
        };
        match self.extent(target, &survey.table, written) {
            Ok(extent) => survey.extent = extent,
            Err(error) => return self.end_reading(target, in_snapshot, Err(error)),
        }
        Ok(survey)
    }

    fn extent(
        &mut self,
        target: &mut Target<'_>,
        source: &SourceTable,
        written: Written,
    ) -> Result<Extent> {
        self.check_columns(target, source)?;
        let (model, is_stored) = (target.task.model, self.batch.stored.is_some());
        if is_stored
            && self
                .before
                .as_ref()
                .is_some_and(|before| before.fingerprint != digest([&source.fingerprint]))
        {
            self.doubt.get_or_insert_with(|| REDEFINED.to_owned());
        }
        let filter = match written {
            _ if !is_stored || self.doubt.is_some() => return Ok(Extent::All),
            Written::Unknown if model.cursor().is_some() => return Ok(Extent::Window),
            Written::Nothing => return Ok(Extent::Nothing),
            Written::Where(sql) => sql,
            _ => return Ok(Extent::All),
        };
        self.count_written(target, source, filter)
    }

    /// A column that the options name wrongly might be one that must not be copied, and that has a new
    /// name now. So no new column is copied until that is mended.
    fn check_columns(&self, target: &Target<'_>, source: &SourceTable) -> Result<()> {
        let (options, name) = (&self.table.options, &source.name);
        if options.key(source).as_ref() != target.task.model.strategy().key() {
            return Err(Error::refused(format!("the key of {name} changed as the run began"))
                .with_hint("run again"));
        }
        let copied = options.columns(source);
        let lacking =
            |among: &[Identifier], name: &Identifier| !among.iter().any(|own| own.matches(name));
        let key = options.unique_key.iter().flat_map(|key| key.columns());
        if let Some(unknown) = key
            .chain(target.task.model.cursor().map(|it| &it.column))
            .find(|it| lacking(&copied, it))
        {
            let message =
                format!("\"{unknown}\" is not among the columns that are copied of {name}");
            return Err(
                Error::project(message).with_hint("mend the table's `unique_key` or `cursor`")
            );
        }
        if let Some(unknown) =
            options.required_columns.iter().find(|it| lacking(&source.columns, it))
        {
            let message = format!("{name} has no column \"{unknown}\", which its options name");
            let stored = Vec::from_iter(
                self.batch.stored_columns().iter().map(|column| column.name.clone()),
            );
            if copied.iter().any(|column| lacking(&stored, column)) {
                let columns = source.columns.iter().map(Identifier::as_str);
                return Err(Error::project(message)
                    .with_hint("mend or remove the name")
                    .suggest(unknown.as_str(), columns));
            }
            target.task.warn(message);
        }
        match copied.is_empty() {
            true => Err(Error::project(format!("{name} has no column to copy"))
                .with_hint("list it under `exclude`")),
            false => Ok(()),
        }
    }

    /// Whether the table would be read whole or by a cursor, and can be compared with its copy instead.
    pub(super) fn may_be_idle(&self, target: &Target<'_>, survey: &Survey) -> bool {
        let (task, model) = (target.task, target.task.model);
        let is_small = self.batch.built.rows.is_some_and(|rows| rows <= MOST_COMPARED);
        matches!(survey.extent, Extent::All | Extent::Window)
            && (is_small || model.input == model.output || self.is_windowed(target, survey))
            && self.doubt.is_none()
            && self.batch.stored.is_some()
            && target.has_only_read()
            && task.rests_on_equal_rows()
    }

    /// Whether only the rows from the watermark on are read, and no keys.
    fn is_windowed(&self, target: &Target<'_>, survey: &Survey) -> bool {
        survey.extent == Extent::Window && target.task.model.deletes().is_none()
    }

    pub(super) fn find_idle(
        &mut self,
        target: &mut Target<'_>,
        survey: &Survey,
    ) -> Result<Option<Staged>> {
        if !self.may_be_idle(target, survey) {
            return Ok(None);
        }
        let (whole, is_whole) =
            (self.rows_of(&survey.table).into(), !self.is_windowed(target, survey));
        let input = target.staging.conns.get(&target.task.model.input)?;
        let columns = input.fetch(cursor::shape(Query::clone(&whole)))?.columns;
        let (stored, before) = (self.batch.stored_columns().to_vec(), self.batch.built.clone());
        let query = if is_whole { whole } else { self.narrow(target, &whole, &stored)? };
        self.batch.built = before;
        let idle = self.batch.find_idle(target, &query, &columns, is_whole)?;
        if idle.is_some() {
            self.set_checkpoint(&survey.table, Some(survey), None);
        }
        Ok(idle)
    }

    /// Stages the rows that the survey calls for, and finds the keys that are gone.
    pub(super) fn scan(
        &mut self,
        target: &mut Target<'_>,
        survey: &Survey,
        reads_rows: bool,
    ) -> Result<Staged> {
        let (model, whole) = (target.task.model, self.rows_of(&survey.table));
        let key = self.key_as_spelt(target, &survey.table);
        let stored = self.batch.stored_columns().to_vec();
        let scan = KeyScan {
            whole: whole.clone().into(),
            key,
            stored: &stored,
            in_snapshot: survey.in_snapshot,
        };
        self.batch.survivors = None;
        let changed = match &survey.extent {
            _ if !reads_rows => None,
            Extent::Nothing => Some(target.read_aside(cursor::shape(scan.whole.clone()).into())?),
            Extent::Written(written) => self.by_versions(target, &scan, whole, written)?,
            Extent::Window => {
                let window = self.narrow(target, &scan.whole, &stored)?;
                Some(match model.deletes() {
                    None => target.read_aside(window)?,
                    Some(_) => {
                        let (staged, survivors) = scan.read(target, &window)?;
                        self.batch.survivors = Some(survivors);
                        staged
                    }
                })
            }
            Extent::All => None,
        };
        let is_whole = changed.is_none();
        let mut staged =
            changed.map_or_else(|| self.all_rows(target, scan.whole, reads_rows), Ok)?;

        let typed = if staged.at_source.is_empty() { &staged.columns } else { &staged.at_source };
        let earlier = self.before.as_ref().map_or("", |before| &before.types);
        let retyped = typed.iter().filter(|column| {
            is_whole && !earlier.is_empty() && !earlier.contains(&type_digest(column))
        });
        staged.known.retyped = retyped.map(|column| column.name.clone()).collect();
        // Two texts that the source tells apart may be equal in the destination, as when it ignores trailing spaces.
        let is_exact = |column: &Column| {
            !scan.key.iter().any(|name| name.matches(&column.name))
                || matches!(
                    column.ty.sql,
                    SqlType::Int16
                        | SqlType::Int32
                        | SqlType::Int64
                        | SqlType::Uuid
                        | SqlType::Date
                )
        };
        staged.known.has_unique_keys =
            self.table.options.keeps_key(&survey.table) && typed.iter().all(is_exact);
        let types = is_whole.then(|| Vec::from_iter(typed.iter().map(type_digest)).join(" "));
        self.set_checkpoint(&survey.table, Some(survey), types);
        if let Some(Survivors::Keys(keys, count)) = &self.batch.survivors
            && !self.table.options.keeps_key(&survey.table)
            && target
                .output()?
                .fetch_count(aggregate(subquery(keys.distinct(), "keys"), [Expr::CountRows]))?
                < *count
        {
            let message = format!("the `unique_key` is repeated in {}", survey.table.name);
            return Err(Error::data(message).with_hint(KEY_HINT));
        }
        Ok(staged)
    }

    pub(super) fn key_as_spelt(
        &self,
        target: &Target<'_>,
        source: &SourceTable,
    ) -> Vec<Identifier> {
        let key = target.task.model.strategy().key().map_or(&[][..], |key| key.columns());
        let spelt = |name| {
            crate::plan::batch::find(&source.columns, name, |column| column).unwrap_or(name).clone()
        };
        key.iter().map(spelt).collect()
    }

    fn narrow(
        &mut self,
        target: &mut Target<'_>,
        whole: &Query,
        stored: &[Column],
    ) -> Result<Query> {
        let window =
            self.batch.window.narrow(target, whole.clone(), stored, &mut self.batch.built)?;
        self.batch.window.begin_reading(
            target.task,
            &mut target.staging.conns,
            &window,
            &mut self.batch.built,
        )?;
        Ok(window)
    }

    fn all_rows(
        &mut self,
        target: &mut Target<'_>,
        whole: Query,
        reads_rows: bool,
    ) -> Result<Staged> {
        if self.batch.stored.is_some() {
            let count = count_rows(&target.address.table);
            self.batch.built.rows = Some(target.output()?.fetch_count(count)?);
            if self.doubt.is_some() {
                self.batch.built.witness.clear();
            }
            self.batch.survivors = Some(Survivors::None);
        }
        self.batch.built.cursor = None;
        let whole = self.narrow(target, &whole, &[])?;
        self.batch.extract(target, if reads_rows { whole } else { cursor::shape(whole).into() })
    }
}

/// A table of a source with no snapshots, with the columns that it has now.
fn described(listed: &SourceTable, columns: &[Column]) -> SourceTable {
    let mut table = listed.clone();
    table.columns = columns.iter().map(|column| column.name.clone()).collect();
    table.fingerprint = String::from_iter(
        columns.iter().map(|column| digest([column.name.as_str(), &column.ty.to_string()])),
    );
    table
}

fn type_digest(column: &Column) -> String {
    digest([column.name.as_str(), &column.ty.sql.to_string()])[..6].to_owned()
}
