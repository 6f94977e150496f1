//! Implements `Connection`. The API has no sessions, so every statement commits by itself.

use std::collections::HashMap;
use std::sync::Arc;

use alluvia_plugin_sdk::{
    Affected, Capabilities, Column, Connection, Dialect, Error, ErrorKind, Host, Identifier,
    Incoming, MergeStyle, Result, RowSink, Step, TableInfo, TableName, Transactions,
};

use crate::api::Api;
use crate::api::statements::{self, Names};
use crate::config::Config;
use crate::dialect::merge;
use crate::load::Loader;
use crate::{catalog, history, read, steps};

pub(crate) struct Session {
    api: Api,
    loader: Loader,
    /// The columns of the tables that were described, until something may have changed them.
    described: HashMap<TableName, Vec<Column>>,
}

impl Session {
    pub(crate) fn open(config: Arc<Config>, host: &Host) -> Result<Self> {
        let api = Api::new(config, host);
        let reply = statements::texts(&api, "SELECT current_timezone() AS zone", Names::Qualified)?;
        let is_utc =
            |zone: &&str| matches!(zone.trim_start_matches("Etc/"), "UTC" | "GMT" | "Z" | "+00:00");
        if let Some(zone) = reply.column("zone").flatten().find(|zone| !is_utc(zone)) {
            host.warn(format!(
                "this warehouse's time zone is {zone}, so it compares and casts between TIMESTAMP \
                 and zoneless values in that zone; set the workspace's SQL parameter TIMEZONE to UTC"
            ));
        }
        Ok(Self { api, loader: Loader::default(), described: HashMap::new() })
    }
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::new("Databricks SQL", Transactions::None);
        capabilities.merge = MergeStyle::Statement;
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        self.described.clear();
        steps::execute(&self.api, sql, Names::Bare)
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        read::query(&self.api, sql, out)
    }

    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        self.described.clear();
        read::query(&self.api, sql, out)
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        self.described.remove(table);
        let found = catalog::table(&self.api, table)?;
        self.described.extend(found.iter().map(|info| (table.clone(), info.columns.clone())));
        Ok(found)
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        catalog::tables(&self.api, schema, prefix)
    }

    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        match step {
            Step::Merge(clauses) => {
                let columns = self.described.get(&clauses.table).map(Vec::as_slice);
                return steps::execute(
                    &self.api,
                    &merge::statement(clauses, columns)?,
                    Names::Bare,
                );
            }
            Step::AddColumns { table, .. }
            | Step::Replace { table, .. }
            | Step::DropTable(table) => {
                self.described.remove(table);
            }
            Step::Sql(_) => self.described.clear(),
            _ => {}
        }
        steps::apply(&self.api, step)
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        self.api.config.may_write()?;
        // The host drops the table after any error, so nothing is left in doubt.
        self.loader.load(&self.api, table, rows).map_err(|mut error| {
            if error.kind == ErrorKind::OutcomeUnknown {
                error.kind = ErrorKind::Retryable;
            }
            error
        })
    }

    fn begin(&mut self) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "this adapter has no transactions"))
    }

    fn mark(&mut self, table: &TableName) -> Result<String> {
        history::mark(&self.api, table)
    }

    fn landed(&mut self, table: &TableName, mark: &str) -> Result<bool> {
        history::landed(&self.api, table, mark)
    }
}
