//! Taking a snapshot from code, with no model file.

use super::{HookScope, Invocation, observed};
use crate::project::{
    self, ChangeMode, HardDeletes, Incremental, Key, Materialization, Model, OnSchemaChange,
    SnapshotChange, Strategy,
};
use crate::template::Template;
use crate::{Error, Event, Location, ModelReport, Project, Result, RunOptions};

/// A snapshot for [`Project::execute_snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The query of the rows as they are now. It is not a template.
    pub sql: String,
    /// The table that keeps their history.
    pub table_name: String,
    /// The columns that tell one row from another.
    pub unique_key: Vec<String>,
    /// How a change is seen.
    pub strategy: SnapshotStrategy,
    /// The connector that the query runs on; the project's default if none.
    pub connector: Option<String>,
    /// The connector that holds the table; the project's default if none.
    pub output_connector: Option<String>,
    /// The table's schema; the connector's if none.
    pub schema: Option<String>,
    /// Whether a key that the query no longer gives has its current version closed.
    pub invalidate_hard_deletes: bool,
}

/// How a snapshot knows that a row has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SnapshotStrategy {
    /// By a time that advances. A version starts at that time.
    Timestamp {
        /// The column that holds the time.
        updated_at_col: String,
    },
    /// By comparing values. A version starts when the call does.
    Check {
        /// The columns to compare; all of them if empty.
        check_cols: Vec<String>,
    },
}

impl Snapshot {
    /// A snapshot on the project's default connector, which ignores rows that vanish.
    pub fn new(
        sql: impl Into<String>,
        table_name: impl Into<String>,
        unique_key: impl IntoIterator<Item = impl Into<String>>,
        strategy: SnapshotStrategy,
    ) -> Self {
        Self {
            sql: sql.into(),
            table_name: table_name.into(),
            unique_key: unique_key.into_iter().map(Into::into).collect(),
            strategy,
            connector: None,
            output_connector: None,
            schema: None,
            invalidate_hard_deletes: false,
        }
    }

    fn model(&self, default_connector: &str) -> Result<Model> {
        let names = |names: &[String]| names.iter().map(|name| name.as_str().into()).collect();
        let key = Key::new(names(&self.unique_key)).ok_or_else(|| {
            Error::usage("a snapshot's unique_key needs one or more distinct columns")
        })?;
        let change = match &self.strategy {
            SnapshotStrategy::Timestamp { updated_at_col } => {
                SnapshotChange::Timestamp { updated_at: updated_at_col.as_str().into() }
            }
            SnapshotStrategy::Check { check_cols } => SnapshotChange::Check {
                columns: (!check_cols.is_empty()).then(|| names(check_cols)),
            },
        };
        let hard_deletes = if self.invalidate_hard_deletes {
            HardDeletes::Invalidate
        } else {
            HardDeletes::Ignore
        };
        let materialization = Materialization::Incremental(Box::new(Incremental {
            strategy: Strategy::Snapshot(project::Snapshot { key, change, hard_deletes }),
            on_schema_change: OnSchemaChange::Fail,
            state: None,
            cursor: None,
            deletes: None,
        }));
        let sql = Template::plain(&self.sql, Location::new("execute_snapshot", None));
        let input = self.connector.as_deref().unwrap_or(default_connector);
        let mut model = Model::new(&self.table_name, input, sql, materialization);
        model.output = self.output_connector.as_deref().unwrap_or(default_connector).to_owned();
        model.schema = self.schema.as_deref().map(Into::into);
        model.change_mode = ChangeMode::Patch;
        Ok(model)
    }
}

impl Project {
    /// Records the present rows of a query as versions in a table (a slowly changing dimension of
    /// type 2), exactly as a `snapshot` model would, on this project's connectors.
    ///
    /// The first call makes the table, with the query's columns and `_valid_from`, `_valid_to`,
    /// `_is_current` and `_scd_id`. A call that fails changes nothing.
    ///
    /// ```no_run
    /// use alluvia_core::{OpenOptions, Project, Snapshot, SnapshotStrategy};
    ///
    /// let project = Project::open("analytics", OpenOptions::default())?;
    /// let report = project.execute_snapshot(&Snapshot::new(
    ///     "SELECT id, name, email, plan, updated_at FROM raw.customers",
    ///     "dim_customers",
    ///     ["id"],
    ///     SnapshotStrategy::Timestamp { updated_at_col: "updated_at".into() },
    /// ))?;
    /// println!("{} new versions", report.rows.inserted);
    /// # Ok::<(), alluvia_core::Error>(())
    /// ```
    pub fn execute_snapshot(&self, snapshot: &Snapshot) -> Result<ModelReport> {
        let (model, options) = (snapshot.model(self.default_connector())?, RunOptions::default());
        let run = Invocation::new(self, &options, HookScope::All);
        let tell_waits = |event: &Event| {
            if let (Event::Waiting { .. }, Some(waits)) = (event, &self.options.waits) {
                let _ = waits.send(event.clone());
            }
        };
        let mut report = observed(tell_waits, |events| {
            run.with_connectors(&[&model], &events, || run.run_model(&model, &[], events.clone()))
        });
        report.error.take().map_or_else(|| self.publish(&model.output), Err).map(|()| report)
    }
}
