//! Defines a model independently of the format that it was written in. The types admit only valid settings.

mod incremental;
mod partitions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alluvia_abi::{Identifier, Layout};

pub(crate) use self::incremental::*;
pub(crate) use self::partitions::*;
use super::Seed;
use super::batches::Batches;
use super::columns::{DeclaredColumn, OnBadRows};
use super::deletes::Deletes;
use super::export::Export;
use super::follow::Follow;
use super::mirrored::Mirrored;
use super::reader::FileReader;
use super::refresh::Refresh;
use super::session::SessionSettings;
use crate::template::{Macros, ModelScope, Paths, Template};
use crate::{Error, Location};

/// A query on one connector whose result lives in a table on the same connector or another.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub name: String,
    pub location: Location,
    pub tags: Vec<String>,
    /// The connector that the query runs on.
    pub input: String,
    /// The connector that holds the table.
    pub output: String,
    /// The table's schema, or `None` for the connector's default.
    pub schema: Option<Identifier>,
    pub table: Identifier,
    pub sql: Template,
    pub materialization: Materialization,
    pub partitions: Option<Partitions>,
    /// How to read each file, for a model with `files`. Its partitions are then a glob with one file in each.
    pub files: Option<FileReader>,
    /// The columns whose types are declared. A view has none.
    pub columns: Vec<DeclaredColumn>,
    pub on_bad_rows: OnBadRows,
    pub change_mode: ChangeMode,
    pub layout: Layout,
    pub export: Option<Export>,
    /// How its statements run, by connector.
    pub sessions: BTreeMap<String, SessionSettings>,
    pub tests: Vec<ModelTest>,
    pub pre_hooks: Vec<Hook>,
    pub post_hooks: Vec<Hook>,
    pub retry: Retry,
    pub timeout: Option<Duration>,
    pub refresh: Refresh,
    pub freshness: Option<super::AgeLimit>,
    pub verify_ignore: Vec<Identifier>,
    pub refs: Vec<String>,
    pub fingerprint: Fingerprint,
    pub mirror: Option<Mirrored>,
    /// With either of these the model is incremental, and has no state, cursor or partitions.
    pub follow: Option<Follow>,
    pub batches: Option<Batches>,
    /// The column by which a `microbatch` model that reads this one filters it.
    pub event_time: Option<Identifier>,
    pub role: Role,
    /// The rows that stand in the place of its query.
    pub seed: Option<Arc<Seed>>,
    /// The name by which SQL may qualify the table's schema.
    pub database: Option<Identifier>,
    /// Whether another tool may build the table between two runs. The table itself then says what kind of run is due,
    /// whoever made it.
    pub is_shared: bool,
    /// Whether it is rebuilt by every run, or by none, whatever the command asks.
    pub full_refresh: Option<bool>,
    /// Why it cannot run. That fails it alone.
    pub problem: Option<Error>,
}

/// Which command builds a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Model,
    Seed,
    /// Its query works out its versions, and its strategy only writes them.
    Snapshot,
}

impl<'a> From<&'a Model> for ModelScope<'a> {
    fn from(model: &'a Model) -> Self {
        let partition_paths = match model.glob() {
            Some(glob) if glob.transform_sql.is_none() => Paths::Listed,
            Some(glob) if glob.bucket().is_some() => Paths::FromBucket,
            _ => Paths::Unknown,
        };
        let (name, schema, table) = (&model.name, model.schema.as_ref(), &model.table);
        Self { name, schema, table, partition_paths, has_batches: model.batches.is_some() }
    }
}

impl Model {
    /// Creates a model on one connector. The table is named after the model, and other settings have their defaults.
    pub(crate) fn new(
        name: &str,
        connector: &str,
        sql: Template,
        materialization: Materialization,
    ) -> Self {
        let mut model = Self { materialization, ..Self::bare(name, connector, sql) };
        model.fingerprint = super::fingerprint::of(&model, &Macros::default(), None);
        model
    }

    /// Creates a view with default settings, whose fingerprint the caller must fill in.
    pub(super) fn bare(name: &str, connector: &str, sql: Template) -> Self {
        Self {
            name: name.to_owned(),
            location: sql.location().clone(),
            tags: Vec::new(),
            input: connector.to_owned(),
            output: connector.to_owned(),
            schema: None,
            table: name.into(),
            sql,
            materialization: Materialization::View,
            partitions: None,
            files: None,
            columns: Vec::new(),
            on_bad_rows: OnBadRows::Fail,
            change_mode: ChangeMode::Reset,
            layout: Layout::new(),
            export: None,
            sessions: BTreeMap::new(),
            tests: Vec::new(),
            pre_hooks: Vec::new(),
            post_hooks: Vec::new(),
            retry: Retry::default(),
            timeout: None,
            refresh: Refresh::default(),
            freshness: None,
            verify_ignore: Vec::new(),
            refs: Vec::new(),
            fingerprint: Fingerprint::new(),
            mirror: None,
            follow: None,
            batches: None,
            event_time: None,
            role: Role::Model,
            seed: None,
            database: None,
            is_shared: false,
            full_refresh: None,
            problem: None,
        }
    }

    /// Lists the queries that decide the model's rows, each with the connector that it runs on.
    pub(super) fn queries(&self) -> impl Iterator<Item = (&Template, &str)> {
        let state = self.state_query();
        let listing = self.partitions.as_ref().and_then(|partitions| match &partitions.source {
            PartitionSource::Sql { sql, connector } => Some((sql, connector)),
            PartitionSource::Glob(glob) => Some((glob.transform_sql.as_ref()?, &self.input)),
        });
        [Some((&self.sql, &self.input)), state.map(|state| (&state.sql, &state.connector)), listing]
            .into_iter()
            .flatten()
            .chain(self.follow.iter().flat_map(Follow::expressions).map(|sql| (sql, &self.input)))
            .map(|(sql, connector)| (sql, connector.as_str()))
    }

    /// The hooks before the model, and then those after it.
    pub(crate) fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.pre_hooks.iter().chain(&self.post_hooks)
    }

    /// Lists the model's hooks and tests, each with the connector that it runs on.
    pub(super) fn scripts(&self) -> impl Iterator<Item = (&Template, &str)> {
        let tests = self.tests.iter().map(|test| (test.check.sql(), self.output.as_str()));
        self.hooks().map(|hook| (&hook.sql, hook.connector.as_str())).chain(tests)
    }

    /// Lists the connectors that the model uses, possibly with duplicates.
    pub(crate) fn connectors(&self) -> impl Iterator<Item = &str> {
        let lists_files = self.glob().and_then(|glob| glob.connector.as_deref());
        let queried = self.queries().map(|(_, connector)| connector);
        queried.chain([self.output.as_str()]).chain(lists_files)
    }

    pub(crate) fn glob(&self) -> Option<&Glob> {
        match &self.partitions.as_ref()?.source {
            PartitionSource::Glob(glob) => Some(glob),
            PartitionSource::Sql { .. } => None,
        }
    }

    /// Whether the model checks each row before staging it, which it does if it has `files` or `columns`.
    pub(crate) fn validates_rows(&self) -> bool {
        self.files.is_some() || !self.columns.is_empty()
    }

    pub(crate) fn quarantines(&self) -> bool {
        self.on_bad_rows != OnBadRows::Fail
    }

    /// Returns the name of the table for the model's bad rows, which is in the same schema as the model's table.
    pub(crate) fn rejects_table(&self) -> Identifier {
        format!("{}_rejects", self.table).into()
    }

    pub(crate) fn incremental(&self) -> Option<&Incremental> {
        match &self.materialization {
            Materialization::Incremental(incremental) => Some(incremental),
            Materialization::View | Materialization::Table => None,
        }
    }

    pub(crate) fn state_query(&self) -> Option<&StateQuery> {
        self.incremental()?.state.as_ref()
    }

    pub(crate) fn cursor(&self) -> Option<&Cursor> {
        self.incremental()?.cursor.as_ref()
    }

    pub(crate) fn deletes(&self) -> Option<Deletes> {
        self.incremental()?.deletes
    }

    pub(crate) fn on_schema_change(&self) -> OnSchemaChange {
        self.incremental().map_or(OnSchemaChange::Fail, |incremental| incremental.on_schema_change)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Materialization {
    /// A view is on the same connector as its query, and has no partitions.
    View,
    /// Every run rebuilds the table.
    Table,
    /// This covers snapshots as well as incremental models.
    Incremental(Box<Incremental>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeMode {
    Reset,
    Manual,
    Patch,
}

#[derive(Clone, Debug)]
pub(crate) struct ModelTest {
    pub name: String,
    pub check: TestCheck,
    pub warn: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum TestCheck {
    /// An expression that no incoming row may make false.
    Assert(Template),
    /// A query on the written table that must give no rows.
    Sql(Template),
}

impl TestCheck {
    pub(crate) fn sql(&self) -> &Template {
        let (Self::Assert(sql) | Self::Sql(sql)) = self;
        sql
    }
}

/// A script run before staging or after the commit.
#[derive(Clone, Debug)]
pub(crate) struct Hook {
    pub sql: Template,
    pub connector: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Retry {
    /// The total number of attempts, which is at least 1.
    pub attempts: u32,
    pub delay: Duration,
    pub exponential_backoff: bool,
    pub if_error_matches: Vec<regex_lite::Regex>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            delay: Duration::from_secs(5),
            exponential_backoff: true,
            if_error_matches: Vec::new(),
        }
    }
}

/// The parts of a model's definition that decide its rows, each in a normal form. The keys are the names that users
/// know: `sql`, `macros`, `connector`, `output`, `table`, `materialized`, `incremental_strategy`, `unique_key`,
/// `partition_by`, `state`, `cursor`, `partitions` and so on. A part that is not set is absent.
///
/// The ledger stores digests of these texts, so a normal form must never change: that would rebuild users' tables.
pub(crate) type Fingerprint = BTreeMap<String, String>;
