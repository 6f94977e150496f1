//! Implements the SDK's `Connection` on a Snowflake session.

use std::sync::Arc;

use alluvia_plugin_sdk::{
    Affected, Capabilities, ColumnChange, Connection, Dialect, Error, ErrorKind, Host, Identifier,
    Incoming, MergeStyle, Query, Result, RowSink, Step, TableInfo, TableName, Transactions,
};

use crate::client::{Effect, Outcome, Session};
use crate::config::Config;
use crate::dialect::SnowflakeSql;
use crate::names::{self, Owner};
use crate::read::{self, Rows};
use crate::syntax::only_reads;

/// Snowflake's codes for a column's name that is unknown, given twice or ambiguous.
const WRONG_NAME: [&str; 3] = ["000904", "002025", "002028"];

pub(crate) struct SnowflakeConnection {
    pub session: Session,
    pub sql: SnowflakeSql,
}

impl SnowflakeConnection {
    pub(crate) fn open(config: Arc<Config>, sql: SnowflakeSql, host: &Host) -> Result<Self> {
        Ok(Self { sql, session: Session::open(config, host)? })
    }

    /// Writes a statement and runs it, and returns the statement with its result.
    ///
    /// The host may use a column that it saw on another connection. If Snowflake refuses a name,
    /// nothing has run, so this looks up the spellings and tries again if they change the text.
    pub(crate) fn with_spellings<S: PartialEq, T>(
        &mut self,
        write: impl Fn(&SnowflakeSql) -> Result<S>,
        run: impl Fn(&mut Self, &S) -> Result<T>,
    ) -> Result<(S, T)> {
        let first = self.sql.spelt(&write)?;
        let refusal = match run(self, &first) {
            Err(error) if error.code.as_deref().is_some_and(|c| WRONG_NAME.contains(&c)) => error,
            result => return Ok((first, result?)),
        };
        for owner in self.sql.mentioned(&write) {
            // A lookup that fails leaves the text as it was, and the refusal is then reported.
            let _ = match owner {
                // Only this session can describe it, and that would commit the transaction.
                Owner::Table(table) if table.is_temporary() && self.session.in_transaction() => {
                    Ok(())
                }
                Owner::Table(table) => self.describe(&table).map(drop),
                Owner::Query(sql) => {
                    let probe = format!("SELECT * FROM ({sql}\n) LIMIT 0");
                    self.start(&probe).and_then(|outcome| self.rows_of(probe, outcome).map(drop))
                }
            };
        }
        let second = self.sql.spelt(&write)?;
        if second == first { Err(refusal) } else { run(self, &second).map(|done| (second, done)) }
    }

    /// Runs a statement that may write.
    pub(crate) fn write(&mut self, sql: &str, effect: Effect) -> Result<Affected> {
        self.check_allowed(sql)?;
        let outcome = self.session.run(sql, effect)?;
        if !outcome.changes_rows() {
            return Ok(Affected::default());
        }
        let counts = read::listing(&mut self.session, outcome)?;
        // The column of multi-joined rows is left out, since it counts updated rows again.
        let [inserted, updated, deleted] = ["inserted", "updated", "deleted"]
            .map(|verb| counts.first()?.number(&format!("number of rows {verb}")));
        let mut affected = Affected::default();
        affected.rows = [inserted, updated, deleted].into_iter().flatten().reduce(|a, b| a + b);
        affected.inserted = inserted.or(Some(0));
        affected.deleted = deleted.or(Some(0));
        Ok(affected)
    }

    /// Snowflake has no read-only session, so statements are judged by their first words.
    fn check_allowed(&self, sql: &str) -> Result<()> {
        if self.session.config.read_only && !only_reads(sql) {
            let message = "the connector is read-only, and this statement may write";
            return Err(Error::new(ErrorKind::Config, message)
                .with_statement(sql)
                .with_hint("use a connector that does not set `read_only`"));
        }
        Ok(())
    }

    fn start(&mut self, sql: &str) -> Result<Outcome> {
        self.check_allowed(sql)?;
        let effect = if only_reads(sql) { Effect::Read } else { Effect::Write };
        let outcome = self.session.run(sql, effect)?;
        if outcome.stage_info.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, "PUT and GET cannot be run as queries")
                .with_hint("move files with Snowflake's own command line"));
        }
        Ok(outcome)
    }

    /// Begins to read a query's result, and remembers how its columns are spelt.
    fn rows_of(&mut self, sql: String, outcome: Outcome) -> Result<Rows<'_>> {
        let rows = Rows::new(&mut self.session, outcome)?;
        self.sql.spellings().remember(Owner::Query(sql), &rows.columns());
        Ok(rows)
    }
}

impl Connection for SnowflakeConnection {
    fn capabilities(&self) -> Capabilities {
        let server = format!("Snowflake {}", self.session.server_version);
        let mut capabilities = Capabilities::new(server, Transactions::RowsOnly);
        capabilities.merge = MergeStyle::Statement;
        // Temporary tables go in the current schema, and the connector's may not exist yet.
        capabilities.temporary_tables = self.session.schema.is_some();
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        self.write(sql, Effect::Write)
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        let last = self.sql.spellings().last_query.take();
        let is_this = |query: &Query| self.sql.spelt(|d| d.query(query)).is_ok_and(|s| s == sql);
        let (sql, outcome) = match last
            .filter(|q| matches!(q, Query::Select(_) | Query::UnionAll(_)) && is_this(q))
        {
            Some(query) => self.with_spellings(|d| d.query(&query), |this, sql| this.start(sql))?,
            None => (sql.to_owned(), self.start(sql)?),
        };
        let rows = self.rows_of(sql, outcome)?;
        out.start(names::unfolded(&rows.columns()))?;
        rows.for_each(|batch| out.send(batch))
    }

    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        let outcome = self.start(sql)?;
        let rows = Rows::new(&mut self.session, outcome)?;
        if rows.columns().is_empty() {
            return Ok(None);
        }
        out.start(rows.columns())?;
        rows.for_each(|batch| out.send(batch))
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        self.table_info(table)
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        self.table_names(schema, prefix)
    }

    fn can_alter(&mut self, _: &TableName, columns: &[ColumnChange]) -> Result<bool> {
        Ok(columns.iter().all(|change| self.sql.type_in_place(change).is_some()))
    }

    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        self.change(step)
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        self.copy_in(table, rows)
    }

    fn begin(&mut self) -> Result<()> {
        self.session.begin()
    }

    fn commit(&mut self) -> Result<()> {
        self.session.commit()
    }

    fn rollback(&mut self) -> Result<()> {
        self.session.rollback();
        Ok(())
    }
}
