//! Alluvia's adapter for SQLite: a connector's keys, and a session on its file.

mod dialect;
mod types;

use alluvia_plugin_sdk::{dialect::create_then_insert, *};
use dialect::{Sql, flat};
use rusqlite::{OpenFlags, config::DbConfig};

export_adapter!(Sqlite);

struct Sqlite(std::path::PathBuf, OpenFlags);

impl Adapter for Sqlite {
    type Connection = Session;

    fn describe() -> Description {
        let keys = vec![ConfigKey::new("path", "the database file")];
        Description::new("sqlite", env!("CARGO_PKG_VERSION"), keys)
    }

    fn open(keys: &Keys) -> Result<Self> {
        let path = keys.path("path")?.ok_or_else(|| Keys::invalid("path", "a file's name"))?;
        let read_only = keys.read_only().then_some(OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self(path, read_only.unwrap_or_default()))
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::new("main", Syntax::default());
        (profile.syntax.backtick_names, profile.syntax.bracket_names) = (true, true);
        profile.names_ignore_case = true;
        profile
    }

    fn dialect(&self) -> &dyn Dialect {
        &Sql
    }

    fn connect(&self, host: &Host) -> Result<Session> {
        let db = rusqlite::Connection::open_with_flags(&self.0, self.1).map_err(failed)?;
        // The legacy mode lets a table be swapped although a view reads it.
        db.execute_batch("PRAGMA busy_timeout = 60000; PRAGMA legacy_alter_table = on")
            .map_err(failed)?;
        if self.1 != OpenFlags::SQLITE_OPEN_READ_ONLY {
            // Otherwise a long query keeps every other connection from committing.
            db.pragma_update(None, "journal_mode", "wal").map_err(failed)?;
        }
        // Otherwise a quoted name that is no column is taken for a string.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(failed)?;
        types::register(&db).map_err(failed)?;
        let handle = db.get_interrupt_handle();
        host.on_cancel(move || handle.interrupt());
        Ok(Session(db))
    }
}

struct Session(rusqlite::Connection);

impl Session {
    /// The texts that a query of one column gives.
    fn texts(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<String>> {
        let mut statement = self.0.prepare(sql).map_err(failed)?;
        statement
            .query_map(parameters, |row| row.get(0))
            .and_then(Iterator::collect)
            .map_err(failed)
    }
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        let server = format!("SQLite {}", rusqlite::version());
        let mut capabilities = Capabilities::new(server, Transactions::Full);
        capabilities.temporary_tables = true;
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        self.0.execute_batch(sql).map(|()| Affected::rows(self.0.changes())).map_err(failed)
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        let columns = types::columns_of(&self.0, sql)?;
        if columns.is_empty() {
            return self.execute(sql).map(|_| None);
        }
        out.start(columns)?;
        out.send_rows(types::rows(&mut self.0.prepare(sql).map_err(failed)?)).map(|()| None)
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        let sql = "SELECT type FROM pragma_table_list(?1) WHERE schema = iif(?2, 'temp', 'main')";
        let Some(kind) = self.texts(sql, (flat(table), table.is_temporary()))?.pop() else {
            return Ok(None);
        };
        let kind = if kind == "view" { TableKind::View } else { TableKind::Table };
        let columns = types::columns_of(&self.0, &format!("SELECT * FROM {}", Sql.table(table)))?;
        Ok(Some(TableInfo::new(kind, columns)))
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        let sql = "SELECT substr(name, length(?1) + 1) FROM sqlite_schema \
                   WHERE type = 'table' AND instr(lower(name), lower(?1 || ?2)) = 1";
        let names = self.texts(sql, (flat(&TableName::new(schema, "")), prefix))?;
        Ok(names.into_iter().map(Identifier::from).collect())
    }

    /// SQLite's own `CREATE TABLE AS` forgets the declared types.
    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        let Step::CreateAs { table, query, layout } = step else {
            return self.execute_all(&Sql.step(step)?);
        };
        let sql = Sql.query(query)?;
        let columns =
            types::columns_of(&self.0, &sql).map_err(|error| error.with_statement(sql))?;
        let statements = create_then_insert(&Sql, table, query, layout, columns)?;
        self.in_new_transaction(|session| session.execute_all(&statements))
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        Inserts::new(&Sql, 1 << 20).load(table, rows, |insert| self.execute(insert))
    }

    /// Takes the write lock at once, since SQLite will not wait for it after a read.
    fn begin(&mut self) -> Result<()> {
        self.execute("BEGIN IMMEDIATE").map(drop)
    }
}

fn failed(error: rusqlite::Error) -> Error {
    let busy = error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy);
    Error::new(if busy { ErrorKind::Retryable } else { ErrorKind::Sql }, error.to_string())
}
