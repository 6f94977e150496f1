//! Serves the host's requests on one connection.

use std::sync::Arc;
use std::time::Duration;

use alluvia_plugin_sdk::storage::Grant;
use alluvia_plugin_sdk::{
    Affected, Capabilities, Catalog, ColumnChange, Connection, Dialect, ErrorKind, Host,
    Identifier, Incoming, LockReply, Locks, MergeStyle, Result, RowSink, Step, TableInfo,
    TableName, Transactions,
};

use crate::client::Client;
use crate::config::{Config, Location};
use crate::database::{Database, Slot, locked};
use crate::dialect::DuckDialect;
use crate::file::{self, OpenFile};
use crate::read::{self, Reader};
use crate::{
    catalog, driver, load, motherduck, raw, replace, source_tables, statement, storage_version,
    values, working_folder,
};

/// How long a `CREATE … IF NOT EXISTS` pauses, and how often it tries, while another connection
/// is creating the same thing.
const CREATE_PAUSE: Duration = Duration::from_millis(10);
const CREATE_ATTEMPTS: usize = 1000;

pub(crate) struct Session {
    config: Arc<Config>,
    database: Arc<Database>,
    dialect: DuckDialect,
    host: Host,
    slot: Slot,
    /// These are kept because an instance that is opened again has lost its secrets.
    grants: Vec<Grant>,
    capabilities: Capabilities,
}

impl Session {
    pub(crate) fn open(config: Arc<Config>, dialect: DuckDialect, host: Host) -> Result<Self> {
        let database = Database::of(&config);
        let (slot, grants, capabilities) = (Slot::default(), Vec::new(), local_capabilities());
        let mut session = Self { config, database, dialect, host, slot, grants, capabilities };
        session.capabilities = session.with_client(|client| match client.is_on_motherduck {
            true => motherduck::capabilities(&client.connection, local_capabilities()),
            false => Ok(local_capabilities()),
        })?;
        Ok(session)
    }

    fn with_client<T>(&self, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        let mut slot = locked(&self.slot);
        let client = match &mut *slot {
            Some(client) => client,
            empty => {
                let client = self.database.connect(&self.config, &self.slot)?;
                self.dialect.connected_to(&client.catalog);
                self.host.on_cancel(client.connection.interrupter());
                let client = empty.insert(client);
                self.database.grant(&self.grants, &self.host)?;
                client
            }
        };
        let done = work(client);
        client.file.iter().try_for_each(OpenFile::check)?;
        done.map_err(|error| match self.config.read_only {
            true => error,
            false => file::with_permission_hint(error, &client.catalog),
        })
    }

    fn run<T>(&self, work: impl FnOnce(&driver::Connection) -> Result<T>) -> Result<T> {
        self.with_client(|client| client.run(&self.dialect, work))
    }

    /// As [`run`](Self::run), for SQL that may alter any table.
    fn run_user_sql<T>(&self, work: impl FnOnce(&driver::Connection) -> Result<T>) -> Result<T> {
        self.with_client(|client| {
            let done = client.run(&self.dialect, work);
            client.note_altered();
            done
        })
    }

    /// Does `work`, which runs a user's own `sql`. The ledger knows nothing of what that writes.
    fn outdating_copy<T>(&mut self, sql: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let config = self.config.clone();
        let Some(copy) = config.published.as_ref().filter(|_| statement::may_write(sql)) else {
            return work(self);
        };
        // The first time is for a kill, and the second for a copy that another run takes meanwhile.
        copy.outdate(&self.database.publishing, &self.host);
        let done = work(self);
        copy.outdate(&self.database.publishing, &self.host);
        done
    }

    /// Runs the statements of a step that adds no default, constraint, index or comment to a table.
    fn execute_plain(&mut self, statements: &[String]) -> Result<Affected> {
        let mut rows = None;
        for sql in statements {
            working_folder::check(sql, &self.config.base_dir)?;
            let done = self.run(|connection| connection.execute(sql));
            rows = done.map_err(|error| error.with_statement(sql))?;
        }
        Ok(rows.map(Affected::rows).unwrap_or_default())
    }

    /// Two connections that make one thing at once conflict, even with `IF NOT EXISTS`.
    fn create_unless_exists(&mut self, statements: &[String]) -> Result<Affected> {
        let can_repeat = self.with_client(|client| Ok(!client.in_transaction()))?;
        for _ in 1..if can_repeat { CREATE_ATTEMPTS } else { 0 } {
            match self.execute_all(statements) {
                Err(error) if error.kind == ErrorKind::Conflict => self.host.sleep(CREATE_PAUSE)?,
                done => return done,
            }
        }
        self.execute_all(statements)
    }
}

fn local_capabilities() -> Capabilities {
    let mut capabilities =
        Capabilities::new(format!("DuckDB {}", raw::version()), Transactions::Full);
    capabilities.locks = Locks::Native;
    capabilities.merge = MergeStyle::DeleteInsert;
    capabilities.temporary_tables = true;
    capabilities.key_ranges = true;
    capabilities
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        working_folder::check(sql, &self.config.base_dir)?;
        let rows = self.run_user_sql(|connection| connection.execute(sql))?;
        Ok(rows.map(Affected::rows).unwrap_or_default())
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        working_folder::check(sql, &self.config.base_dir)?;
        self.run(|connection| read::stream(connection, sql, Reader::Warehouse, out)).map(|()| None)
    }

    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        working_folder::check(sql, &self.config.base_dir)?;
        let stream = |connection: &_| read::stream(connection, sql, Reader::Person, out);
        self.outdating_copy(sql, |session| session.run_user_sql(stream)).map(|()| None)
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        self.with_client(|client| catalog::table(client, &self.dialect, table))
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        self.with_client(|client| catalog::tables(client, schema, prefix))
    }

    fn catalog(&mut self, schemas: Option<&[Identifier]>) -> Result<Catalog> {
        self.with_client(|client| source_tables::catalog(client, schemas))
    }

    fn can_alter(&mut self, table: &TableName, columns: &[ColumnChange]) -> Result<bool> {
        self.with_client(|client| catalog::can_alter(client, table, columns))
    }

    fn apply(&mut self, step: &Step, dialect: &dyn Dialect) -> Result<Affected> {
        if let Step::InsertValues { table, columns, rows } = step
            && rows.len() >= values::MIN_ROWS
            && !self.with_client(|client| Ok(client.in_transaction()))?
            && let Some(found) = self.table(table)?
            && let Some(rows) = values::as_load(&found.columns, columns, rows, dialect)
        {
            return self.load(table, rows, dialect).map(Affected::rows);
        }
        if let Step::CreateTable { table, columns, .. } | Step::AddColumns { table, columns } = step
            && !table.is_temporary()
        {
            self.with_client(|client| storage_version::check_columns(client, columns))?;
        }
        let statements = dialect.step(step)?;
        match step {
            Step::CreateAs { table, .. } if !table.is_temporary() => {
                let made = self.execute_plain(&statements)?;
                let columns = self.table(table)?.map(|table| table.columns).unwrap_or_default();
                self.with_client(|client| storage_version::check_columns(client, &columns))
                    .map(|()| made)
            }
            Step::CreateSchema(_) | Step::CreateTable { if_missing: true, .. } => {
                self.create_unless_exists(&statements)
            }
            Step::Replace { table, stage, .. } => {
                self.with_client(|client| {
                    replace::table(client, &self.dialect, (table, stage), &statements, &self.host)
                })?;
                Ok(Affected::default())
            }
            Step::CreateView { view, .. } => {
                self.with_client(|client| replace::view(client, &self.dialect, view, &statements))?;
                Ok(Affected::default())
            }
            Step::CreateTable { primary_key, .. } if !primary_key.is_empty() => {
                self.execute_all(&statements)
            }
            Step::Sql(sql) if !statements.is_empty() => {
                self.outdating_copy(sql, |session| session.execute_all(&statements))
            }
            Step::Index { .. } if !statements.is_empty() => self.execute_all(&statements),
            _ => self.execute_plain(&statements),
        }
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        // Emptying the cache would only spill a table that lives in memory, to be read back at once.
        let on_disk = !table.is_temporary() && matches!(self.config.location, Location::File(_));
        let empty_cache = |connection: &driver::Connection| match on_disk {
            true => self.database.empty_cache(&self.slot, connection),
            false => Ok(()),
        };
        self.with_client(|client| load::load(client, &self.dialect, table, rows, empty_cache))
    }

    fn begin(&mut self) -> Result<()> {
        self.with_client(Client::begin)
    }

    fn commit(&mut self) -> Result<()> {
        self.with_client(Client::commit)
    }

    fn rollback(&mut self) -> Result<()> {
        self.with_client(Client::rollback)
    }

    fn grant(&mut self, grants: Vec<Grant>) -> Result<()> {
        self.grants = grants;
        self.with_client(|_| self.database.grant(&self.grants, &self.host))
    }

    fn publish(&mut self, ledger: &Identifier, state: &str) -> Result<bool> {
        let Some(copy) = &self.config.published else { return Ok(false) };
        self.with_client(|client| copy.update(client, &self.database, (ledger, state), &self.host))
    }

    fn lock(&mut self, key: &str, holder: &str) -> Result<LockReply> {
        Ok(self.database.lock(&self.slot, key, holder))
    }

    fn unlock(&mut self, key: &str) -> Result<()> {
        self.database.unlock(&self.slot, key);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.database.disconnect(&self.slot);
    }
}
