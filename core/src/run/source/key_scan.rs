//! Reading a source's keys beside its window, and fetching the rows that the window missed.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvia_abi::{
    Column, Condition, Description, Identifier, Layout, Query, Request, Select, Snapshot,
    SnapshotOf, SqlType, Step, Value,
};

use crate::plan::batch::required;
use crate::plan::deletes::{Keys, is_live};
use crate::plan::sql::{all, column, literal, named, not, select, subquery, table};
use crate::run::checks::Survivors;
use crate::run::{Staged, Target};
use crate::{Cause, Result};

/// Up to this many rows are fetched by their keys. More would make a statement that some warehouses refuse, so then the
/// whole query is read. One with snapshots is a database for applications, where a list is cheap and a scan is not.
const MOST_KEYS: u64 = 5_000;
const MOST_KEYS_IN_A_SNAPSHOT: u64 = 100_000;

/// A model's whole query, and the table that it is compared with.
pub(super) struct KeyScan<'s> {
    pub whole: Query,
    /// The key, as the query spells it.
    pub key: Vec<Identifier>,
    pub stored: &'s [Column],
    pub in_snapshot: bool,
}

impl Target<'_> {
    /// Makes the input's queries see one moment, if it can do that. Rows that stay in one warehouse are staged by writes,
    /// which a snapshot cannot hold.
    pub(super) fn begin_snapshot(&mut self, of: SnapshotOf) -> Result<Option<Snapshot>> {
        let (model, project) = (self.task.model, self.task.project);
        if model.input == model.output
            || !project.connector(&model.input)?.has_feature(Description::SNAPSHOTS)
        {
            return Ok(None);
        }
        let is_optional = of.table.is_none();
        match self.staging.conns.get(&model.input)?.request(&Request::BeginSnapshot(of)) {
            Err(error) if is_optional && error.is(Cause::Unsupported) => Ok(None),
            begun => begun.map(Some),
        }
    }

    pub(super) fn end_snapshot(&mut self) -> Result<()> {
        self.staging.conns.get(&self.task.model.input)?.request(&Request::EndSnapshot)
    }

    /// Reads a query into a new stage that will not become the table.
    pub(super) fn read_aside(&mut self, query: Query) -> Result<Staged> {
        let stage = self.staging.new_stage(true)?;
        self.task.extract(&mut self.staging.conns, query, stage, Layout::new())
    }
}

impl KeyScan<'_> {
    /// Reads the `window`, and all the keys. The rows of any key that neither the window nor the table has are added.
    ///
    /// The keys are read first. Without a snapshot, a row that is inserted meanwhile is then in the window, and does
    /// not seem to have been missed.
    pub(super) fn read(
        &self,
        target: &mut Target<'_>,
        window: &Query,
    ) -> Result<(Staged, Survivors)> {
        let (keys, count) = self.keys(target)?;
        let mut staged = target.read_aside(window.clone())?;
        if let Some((missed, wanted)) = self.fetch_missed(target, &keys, &staged)? {
            // Such a row may have been written after the window was read, and would move the watermark past others.
            if !self.in_snapshot {
                staged = target.read_aside(window.clone())?;
            }
            self.add(target, &mut staged, &missed, &wanted)?;
        }
        Ok((staged, Survivors::Keys(keys, count)))
    }

    /// Stages the keys of the whole query, and counts them.
    pub(super) fn keys(&self, target: &mut Target<'_>) -> Result<(Keys, u64)> {
        let (task, stage) = (target.task, target.staging.new_stage(true)?);
        let is_declared =
            |name: &Identifier| task.model.columns.iter().any(|column| column.name.matches(name));
        let staged = if self.key.iter().any(is_declared) {
            // The keys must be converted as the rows are, and that takes every declared column.
            task.extract(&mut target.staging.conns, self.whole.clone(), stage, Layout::new())?
        } else {
            let keys = select(
                subquery(self.whole.clone(), "query"),
                self.key.iter().map(|name| named(column(name), name)),
            );
            task.extract_as_given(
                &mut target.staging.conns,
                keys.into(),
                (stage, Layout::new()),
                Arc::default(),
            )?
        };
        target.output()?.execute(Step::Analyze(staged.table.clone()))?;
        let keys = Keys::new(table(&staged.table, "present"), &staged.columns, &self.key)?;
        Ok((target.staging.with_counts(keys)?, staged.rows))
    }

    /// The keys of the table's rows that have not been removed.
    pub(super) fn live(&self, target: &Target<'_>) -> Result<Keys> {
        let live = is_live(target.task.model.deletes().map(|deletes| deletes.removal), self.stored);
        Ok(Keys::new(table(&target.address.table, Step::TARGET), self.stored, &self.key)?
            .only(live))
    }

    pub(super) fn keys_of(&self, staged: &Staged, alias: &str) -> Result<Keys> {
        Keys::new(table(&staged.table, alias), &staged.columns, &self.key)
    }

    /// Stages the rows of those `keys` that neither the table nor the `window` has, and gives them with those keys.
    pub(super) fn fetch_missed(
        &self,
        target: &mut Target<'_>,
        keys: &Keys,
        window: &Staged,
    ) -> Result<Option<(Staged, Keys)>> {
        let elsewhere = [self.live(target)?, self.keys_of(window, "arrived")?];
        let missed =
            keys.clone().only(all(elsewhere.iter().map(|others| not(others.include(keys)))));
        let missed = target.staging.derive(missed.distinct(), false)?;
        (missed.rows > 0).then(|| self.fetch(target, &missed)).transpose()
    }

    /// Stages at least the rows whose keys are `listed`, and gives them with those keys.
    pub(super) fn fetch(&self, target: &mut Target<'_>, listed: &Staged) -> Result<(Staged, Keys)> {
        let wanted = target.staging.keys_in(listed)?;
        let most = if self.in_snapshot { MOST_KEYS_IN_A_SNAPSHOT } else { MOST_KEYS };
        if listed.rows <= most
            && let Some(filter) = self.filter(target, listed)?
        {
            let query = Select {
                filter: Some(filter),
                ..select(subquery(self.whole.clone(), "query"), [])
            };
            let fetched = target.read_aside(query.into())?;
            // A constant may not equal the value that it was printed from, and then its row is not found.
            let unfound =
                wanted.clone().only(not(self.keys_of(&fetched, "fetched")?.include(&wanted)));
            if target.output()?.fetch_count(unfound.count())? == 0 {
                return Ok((fetched, wanted));
            }
        }
        Ok((target.read_aside(self.whole.clone())?, wanted))
    }

    /// A condition that passes the rows of the `listed` keys, if any of the key's columns can be compared with constants.
    fn filter(&self, target: &mut Target<'_>, listed: &Staged) -> Result<Option<Condition>> {
        let model = target.task.model;
        let shape = crate::plan::cursor::shape(self.whole.clone());
        let at_source = target.staging.conns.get(&model.input)?.fetch(shape)?.columns;
        let rows = target.output()?.fetch(select(table(&listed.table, "listed"), []))?;
        let mut tests = Vec::new();
        for (at, name) in self.key.iter().enumerate() {
            let (own, staged) =
                (&required(&at_source, name, "unique_key")?.ty, &rows.columns[at].ty.sql);
            let is_plain = matches!(own.sql, SqlType::Text | SqlType::Uuid | SqlType::Date)
                && own.sql == *staged;
            let is_whole = |ty: &SqlType| ty.is_exact_number() && *ty != SqlType::Numeric;
            let is_declared = model.columns.iter().any(|column| column.name.matches(name));
            let values: BTreeMap<_, _> =
                rows.values.iter().map(|row| (row[at].to_string(), &row[at])).collect();
            let has_null = rows.values.iter().any(|row| row[at] == Value::Null);
            if (is_plain || (is_whole(&own.sql) && is_whole(staged))) && !is_declared && !has_null {
                tests.push(Condition::In(
                    column(name),
                    values.into_values().cloned().map(literal).collect(),
                ));
            }
        }
        Ok((!tests.is_empty()).then(|| all(tests)))
    }

    /// Adds to a stage those `fetched` rows whose keys are `wanted` and are not in it yet.
    pub(super) fn add(
        &self,
        target: &mut Target<'_>,
        staged: &mut Staged,
        fetched: &Staged,
        wanted: &Keys,
    ) -> Result<()> {
        let own = target.staging.with_counts(self.keys_of(fetched, "fetched")?)?;
        let new = all([wanted.include(&own), not(self.keys_of(staged, "arrived")?.include(&own))]);
        let shared = staged.columns.iter().filter_map(|column| {
            Some((
                column.name.clone(),
                required(&fetched.columns, &column.name, "").ok()?.name.clone(),
            ))
        });
        let (columns, names): (Vec<_>, Vec<_>) = shared.unzip();
        let insert = Step::Insert {
            table: staged.table.clone(),
            columns,
            query: own.only(new).rows(&names).into(),
        };
        staged.rows += target.output()?.execute(insert)?.rows.unwrap_or(0);
        Ok(())
    }
}
