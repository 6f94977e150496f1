//! Sets up a connection, and passes each of the host's requests to the module that serves it.

use alluvia_plugin_sdk::change_log::ChangeLog;
use alluvia_plugin_sdk::{
    Affected, Capabilities, Catalog, ColumnChange, Connection, Dialect, Error, ErrorKind, Host,
    Identifier, Incoming, LockReply, Locks, Result, RowSink, Snapshot, SnapshotOf, Step, TableInfo,
    TableName, Token, Transactions,
};
use alluvia_postgres_client::{Client, statements};

use crate::config::Config;
use crate::dialect::{PostgresSql, quote};
use crate::give_way::Watch;
use crate::lock::HeldLocks;
use crate::syntax::tokens;
use crate::{
    alter, catalog, change_log, load, planner, pooler, read, snapshot, source_tables, steps,
};

const OLDEST_VERSION: u32 = 12;
/// Earlier versions go through an `IN` list from its start for each row.
const HASHES_LISTS_FROM: u32 = 14;

/// The names and values of a session's settings. The keepalives free the locks of a client whose
/// machine has vanished. Text of no known encoding is checked as it is decoded, because the server
/// would not say in which column a bad byte is.
const SETTINGS: &str = "
    ('TimeZone', 'UTC'),
    ('DateStyle', 'ISO, MDY'),
    ('IntervalStyle', 'postgres'),
    ('standard_conforming_strings', 'on'),
    ('extra_float_digits', '3'),
    ('default_transaction_isolation', 'read committed'),
    ('tcp_keepalives_idle', '30'),
    ('tcp_keepalives_interval', '10'),
    ('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'off' THEN 'local' END),
    ('client_encoding', CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN 'SQL_ASCII' END)";

/// Without this setting, the statement and the locks of a killed client last until the statement
/// ends. Servers before version 14 and those on Windows refuse it.
const CHECK_CLIENT: &str = "('client_connection_check_interval', '1000')";

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) config: Config,
    locks: HeldLocks,
    /// What identifies the database, once that has been asked.
    pub(crate) database: Option<String>,
    /// What identifies this start of the server, once that has been asked.
    pub(crate) started: Option<String>,
    /// Whether the query of a table's definition has been prepared.
    pub(crate) has_prepared: bool,
    pub(crate) snapshot: Option<snapshot::Open>,
    pub(crate) log: Option<change_log::Open>,
}

/// How many connections may share a scan, and a way to open those after the first.
pub(crate) struct Streams {
    pub(crate) count: usize,
    /// Whether the session is in a snapshot, which the others can share.
    pub(crate) in_snapshot: bool,
    pub(crate) connect: Box<dyn Fn() -> Result<Client> + Sync>,
}

impl Session {
    pub(crate) fn open(config: &Config, host: &Host) -> Result<Self> {
        let mut client = Client::connect(&config.server, crate::syntax::syntax(), host)?;
        let mut config = config.clone();
        if config.pooled.map_or_else(|| pooler::shares_its_connection(&mut client), Ok)? {
            // A further stream could wait for the very connection that the first one holds.
            (config.pooled, config.read_streams, config.load_streams) = (Some(true), 1, 1);
        }
        let (locks, database, started, has_prepared, snapshot, log) = Default::default();
        Ok(Self {
            client: set_up(client, &config)?,
            config,
            locks,
            database,
            started,
            has_prepared,
            snapshot,
            log,
        })
    }

    /// A way to open further connections like this one, for a scan, a load or a lock.
    pub(crate) fn siblings(&self) -> impl Fn() -> Result<Client> + Send + Sync + use<> {
        let (connect, config) = (self.client.siblings(), self.config.clone());
        move || set_up(connect()?, &config)
    }
}

/// The statement that sets up a replication session, so that the log prints values as a query does.
pub(crate) fn replication_settings() -> String {
    format!(
        "SELECT set_config(name, value, false)
        FROM (VALUES {SETTINGS}, ('statement_timeout', '0')) AS s (name, value) WHERE value IS NOT NULL"
    )
}

pub(crate) fn major_version(client: &Client) -> u32 {
    let digits = client.version().split(|c: char| !c.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(OLDEST_VERSION)
}

fn set_up(mut client: Client, config: &Config) -> Result<Client> {
    if major_version(&client) < OLDEST_VERSION {
        let message = format!(
            "the server is version {}; {OLDEST_VERSION} is the oldest supported",
            client.version()
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let schema = quote(&PostgresSql.identifier(&config.schema));
    let mut path = ["nullif(current_setting('search_path'), '')", &schema];
    path.rotate_left(config.schema_first.into());
    let mut settings = format!("{SETTINGS}, ('search_path', concat_ws(', ', {}))", path.join(", "));
    let pooled = config.pooled == Some(true);
    let set = |settings: &str| {
        format!(
            "SELECT set_config(name, value, {pooled}) FROM (VALUES {settings}) AS s (name, value)
             WHERE value IS NOT NULL"
        )
    };
    match client.execute(&set(CHECK_CLIENT)) {
        Ok(_) => settings += &format!(", {CHECK_CLIENT}"),
        Err(error) if error.kind == ErrorKind::Sql => {}
        Err(error) => return Err(error),
    }
    if pooled {
        let access = if config.read_only { " READ ONLY" } else { "" };
        client.set_pooled(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED{access}; {}",
            set(&settings)
        ));
    } else {
        let access =
            if config.read_only { ", ('default_transaction_read_only', 'on')" } else { "" };
        client.execute(&set(&(settings + access)))?;
    }
    Ok(client)
}

/// Runs statements that may fail with one of `codes` without failing an open transaction.
/// Gives that failure, if they do.
pub(crate) fn attempt(client: &mut Client, sql: &str, codes: &[&str]) -> Result<Option<Error>> {
    let guarded = client.in_transaction();
    let outcome = match guarded {
        true => client.execute(&format!("SAVEPOINT attempt; {sql}\n; RELEASE attempt")),
        false => client.execute(sql),
    };
    match outcome {
        Ok(_) => Ok(None),
        Err(error) if error.code.as_deref().is_some_and(|code| codes.contains(&code)) => {
            if guarded {
                client.undo("ROLLBACK TO attempt; RELEASE attempt")?;
            }
            Ok(Some(error))
        }
        Err(error) => Err(error.with_statement(sql)),
    }
}

pub(crate) fn affected(rows: Option<u64>) -> Affected {
    rows.map(Affected::rows).unwrap_or_default()
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        let server = format!("PostgreSQL {}", self.client.version());
        let mut capabilities = Capabilities::new(server, Transactions::Full);
        capabilities.locks = Locks::Native;
        capabilities.temporary_tables = !self.config.read_only && !self.client.is_pooled();
        capabilities.key_ranges = major_version(&self.client) >= HASHES_LISTS_FROM;
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        let rows = pooler::guarded(&mut self.client, sql, |client| client.write(sql))?;
        let resets = |statement: &&[Token<'_>]| statement[0].is_any(&["RESET", "DISCARD", "SET"]);
        if !self.client.is_pooled() && statements(&tokens(sql)).iter().any(resets) {
            // A setting that the user has reset goes back to our value, and not to the server's.
            self.client.execute(&format!(
                "SELECT set_config(name, value, false) FROM (VALUES {SETTINGS}) AS s (name, value)
                 JOIN pg_settings USING (name) WHERE value IS NOT NULL AND source <> 'session'"
            ))?;
        }
        Ok(affected(rows))
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        let (connect, snapshot) = (self.siblings(), self.snapshot.as_ref());
        snapshot.iter().try_for_each(|open| open.prepare_for(&mut self.client, sql))?;
        let watched = snapshot.and_then(|snapshot| Some(snapshot.watch.as_ref()?.processes()));
        let connect = Box::new(move || {
            let mut client = connect()?;
            watched.iter().try_for_each(|watched| watched.add(&mut client)).map(|()| client)
        });
        let streams =
            Streams { count: self.config.read_streams, in_snapshot: snapshot.is_some(), connect };
        pooler::guarded(&mut self.client, sql, |client| {
            planner::favouring_indexes(client, sql, |client| {
                read::query(client, &streams, sql, out)
            })
        })
    }

    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        pooler::guarded(&mut self.client, sql, |client| read::statement(client, sql, out))
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        catalog::table(&mut self.client, table)
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        catalog::tables(&mut self.client, schema, prefix)
    }

    fn can_alter(&mut self, table: &TableName, columns: &[ColumnChange]) -> Result<bool> {
        alter::is_possible(&mut self.client, table, columns)
    }

    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        steps::apply(self, step)
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        load::load(self, table, rows)
    }

    fn begin(&mut self) -> Result<()> {
        self.client.begin()
    }

    fn commit(&mut self) -> Result<()> {
        self.locks.check()?;
        self.client.commit()
    }

    fn rollback(&mut self) -> Result<()> {
        self.client.rollback()
    }

    fn catalog(&mut self, schemas: Option<&[Identifier]>) -> Result<Catalog> {
        source_tables::catalog(self, schemas)
    }

    fn begin_snapshot(&mut self, of: &SnapshotOf) -> Result<Snapshot> {
        snapshot::begin(self, of)
    }

    fn end_snapshot(&mut self) -> Result<()> {
        snapshot::end(self)
    }

    fn change_log(&mut self) -> Result<&mut dyn ChangeLog> {
        Ok(self)
    }

    fn lock(&mut self, key: &str, holder: &str) -> Result<LockReply> {
        let connect = self.siblings();
        self.locks.lock(&mut self.client, connect, key, holder)
    }

    fn unlock(&mut self, key: &str) -> Result<()> {
        self.locks.unlock(&mut self.client, key)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Behind a pooler, the watched process may serve someone else once this session has ended.
        self.snapshot.take().and_then(|snapshot| snapshot.watch).map(Watch::stop);
        if self.client.in_transaction() || !self.locks.is_empty() {
            self.client.close();
        }
    }
}
