//! Sets up a connection, runs its transactions, and classifies Redshift's own errors.

use std::time::Duration;

use alluvia_plugin_sdk::{
    Affected, Capabilities, Connection, Dialect, Error, ErrorKind, Host, Identifier, Incoming,
    MergeStyle, Result, RowSink, Step, TableInfo, TableName, Transactions,
};
use alluvia_postgres_client::{Client, Row};

use crate::bucket::Bucket;
use crate::config::Config;
use crate::dialect::{name, quote};
use crate::{catalog, load, read, steps};

/// Two is the most extra digits that Redshift allows, and enough for a double.
const SETTINGS: &str = "SET extra_float_digits TO 2; SET enable_case_sensitive_identifier TO FALSE; \
    SET timezone TO 'UTC'; SET datestyle TO 'ISO, MDY'";
const CONFLICT_RETRIES: u32 = 4;

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) config: Config,
    server: String,
    /// Whether the schema is on the `search_path` yet. Redshift refuses one that does not exist.
    schema_on_path: bool,
    bucket: Option<Bucket>,
}

impl Session {
    pub(crate) fn open(config: Config, host: &Host) -> Result<Self> {
        let mut client = Client::connect(&config.server, crate::syntax::syntax(), host)?;
        client.execute(SETTINGS)?;
        // The driver's first look-up of a type of Redshift's own starts with a query that Redshift
        // refuses. It happens now, where that cannot fail a transaction.
        match client.describe("SELECT CAST(NULL AS SUPER)", None) {
            Err(error) if error.kind != ErrorKind::Sql => return Err(error),
            _ => {}
        }
        // The text is like "PostgreSQL 8.0.2 on …, Redshift 1.0.77467".
        let version = client.value("SELECT version()")?.unwrap_or_default();
        let number = version.split_once("Redshift ").map_or("", |(_, number)| number);
        let server = format!("Redshift {}", number.trim_end_matches('\0'));
        Ok(Self { client, config, server, schema_on_path: false, bucket: None })
    }

    /// The staging bucket, if the connector has one.
    pub(crate) fn bucket(&mut self) -> Result<Option<Bucket>> {
        if let (None, Some(staging)) = (&self.bucket, &self.config.staging) {
            self.bucket = Some(Bucket::new(staging, self.client.host())?);
        }
        Ok(self.bucket.clone())
    }

    /// Runs a statement that commits by itself, unless a transaction is open. One that lost to
    /// another writer had no effect, and is tried again if it stood alone.
    pub(crate) fn write(&mut self, sql: &str) -> Result<Option<u64>> {
        let mut retries = if self.client.in_transaction() { 0..0 } else { 0..CONFLICT_RETRIES };
        loop {
            let outcome = self.client.write(sql).map_err(|e| classified(e).with_statement(sql));
            let lost = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Conflict);
            let Some(retry) = retries.next().filter(|_| lost) else { return outcome };
            self.client.host().sleep(Duration::from_millis(fastrand::u64(50..150) << retry))?;
        }
    }

    /// As [`write`](Self::write), for a statement whose effect no retry can double.
    pub(crate) fn write_repeatable(&mut self, sql: &str) -> Result<Option<u64>> {
        self.write(sql).map_err(|mut error| {
            if error.kind == ErrorKind::OutcomeUnknown {
                error.kind = ErrorKind::Retryable;
            }
            error
        })
    }

    pub(crate) fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.client.rows(sql).map_err(|error| error.with_statement(sql))
    }

    /// The one number that a query gives.
    pub(crate) fn count(&mut self, sql: &str) -> Result<u64> {
        let count = self.rows(sql)?.concat().first().and_then(|count| count.parse().ok());
        count.ok_or_else(|| {
            Error::new(ErrorKind::Sql, "the server gave no count").with_statement(sql)
        })
    }

    /// Runs `work` in the open transaction, or in one of its own.
    pub(crate) fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.enclosed(work, Self::commit)
    }

    /// The same for work that only reads, so that no commit is ever in doubt.
    pub(crate) fn reading<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.enclosed(work, Self::rollback)
    }

    fn enclosed<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
        end: fn(&mut Self) -> Result<()>,
    ) -> Result<T> {
        if self.client.in_transaction() {
            return work(self);
        }
        self.begin()?;
        work(self).and_then(|done| end(self).map(|()| done)).inspect_err(|_| drop(self.rollback()))
    }

    /// Runs work that may hold a user's SQL. On a read-only connector it runs in a transaction,
    /// because Redshift has no read-only sessions.
    pub(crate) fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.find_schema()?;
        if self.config.read_only { self.reading(work) } else { work(self) }.map_err(classified)
    }

    pub(crate) fn find_schema(&mut self) -> Result<()> {
        if self.schema_on_path {
            return Ok(());
        }
        let schema = self.config.schema.as_str();
        let own = quote(&name(schema));
        let mut path = ["current_setting('search_path')", &own];
        path.rotate_left(self.config.schema_first.into());
        let found = self.rows(&format!(
            "SELECT set_config('search_path', {}, FALSE) \
             FROM pg_catalog.pg_namespace WHERE nspname = {}",
            path.join(" || ', ' || "),
            quote(schema)
        ))?;
        // Inside a transaction the setting may still be rolled back.
        self.schema_on_path = !found.is_empty() && !self.client.in_transaction();
        Ok(())
    }
}

/// Redshift reports a lost race as an internal error, with a number of its own for a message.
fn classified(mut error: Error) -> Error {
    let first_line = error.message.lines().next().unwrap_or_default();
    let raced = error.code.as_deref() == Some("XX000")
        && (first_line == "1023" || first_line.contains("concurrent transaction"));
    if raced {
        if let Some(detail) = error.message.strip_prefix("1023\n") {
            (error.message, error.code) = (detail.to_owned(), Some("1023".into()));
        }
        error.kind = ErrorKind::Conflict;
    }
    error
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::new(self.server.trim(), Transactions::Full);
        (capabilities.merge, capabilities.temporary_tables) =
            (MergeStyle::Statement, !self.config.read_only);
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        self.guarded(|session| session.write(sql)).map(steps::counted)
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        read::query(self, sql, out).map_err(classified)
    }

    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        self.guarded(|session| read::statement(&mut session.client, sql, out))
    }

    fn table(&mut self, name: &TableName) -> Result<Option<TableInfo>> {
        catalog::table(self, name).map_err(classified)
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        catalog::tables(self, schema, prefix).map_err(classified)
    }

    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        self.guarded(|session| steps::apply(session, step))
    }

    fn load(&mut self, into: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        self.guarded(|session| load::load(session, into, rows))
    }

    fn begin(&mut self) -> Result<()> {
        let mode = if self.config.read_only { "BEGIN READ ONLY" } else { "BEGIN" };
        self.client.execute(mode).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.client.commit().map_err(classified)
    }

    fn rollback(&mut self) -> Result<()> {
        self.client.rollback()
    }
}
