//! Takes a snapshot with the arguments of KelpMesh's `execute_snapshot`.

use alluvia_core::{Identifier, Project, Result, Snapshot, SnapshotStrategy};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arguments::Arguments;

pub(crate) struct Request {
    snapshot: Snapshot,
    /// The columns that the strategy goes by, if the call also named those of the other strategy. KelpMesh documents
    /// such a call, with a query that lacks some of both.
    optional_columns: Vec<String>,
}

impl Request {
    pub(crate) fn new(arguments: &Arguments<'_>) -> PyResult<Self> {
        let updated_at_col: Option<String> = arguments.get("updated_at_col")?;
        let check_cols: Vec<String> = arguments.get("check_cols")?;
        let names_both = updated_at_col.is_some() && !check_cols.is_empty();
        let (strategy, columns) = if arguments.get::<String>("strategy")? == "check" {
            (SnapshotStrategy::Check { check_cols: check_cols.clone() }, check_cols)
        } else {
            let column = updated_at_col.unwrap_or_else(|| "updated_at".into());
            (SnapshotStrategy::Timestamp { updated_at_col: column.clone() }, vec![column])
        };
        let (sql, table): (String, String) = (arguments.get("sql")?, arguments.get("table_name")?);
        let key: Vec<String> = arguments.get("unique_key")?;
        let mut snapshot = Snapshot::new(sql, table, key, strategy);
        snapshot.schema = arguments.get("schema")?;
        snapshot.connector = arguments.get("connector")?;
        snapshot.output_connector.clone_from(&snapshot.connector);
        snapshot.invalidate_hard_deletes = arguments.get("invalidate_hard_deletes")?;
        Ok(Self { snapshot, optional_columns: if names_both { columns } else { Vec::new() } })
    }

    /// Gives the model's report. If the query lacks an optional column, every column is compared, which misses no change.
    pub(crate) fn execute(mut self, project: &Project) -> Result<Value> {
        let Some(column) = self.lacking_column(project)? else {
            return Ok(json!(project.execute_snapshot(&self.snapshot)?));
        };
        self.snapshot.strategy = SnapshotStrategy::Check { check_cols: Vec::new() };
        let mut report = json!(project.execute_snapshot(&self.snapshot)?);
        let message = format!(
            "the query has no column \"{column}\", so all its columns were compared, and new versions \
             start at the time of this call; add the column to the query to go by it"
        );
        if let Some(warnings) = report["warnings"].as_array_mut() {
            warnings.push(json!({"message": message, "location": null}));
        }
        Ok(report)
    }

    fn lacking_column(&self, project: &Project) -> Result<Option<String>> {
        if self.optional_columns.is_empty() {
            return Ok(None);
        }
        let connector = self.snapshot.connector.as_deref().unwrap_or(project.default_connector());
        // If the query is wrong, the snapshot itself says how.
        let Ok(columns) = project.connect(connector)?.columns_of(&self.snapshot.sql) else {
            return Ok(None);
        };
        let lacks = |name: &&String| {
            !columns.iter().any(|column| column.name.matches(&Identifier::from(name.as_str())))
        };
        Ok(self.optional_columns.iter().find(lacks).cloned())
    }
}
