//! Defines the two traits through which an adapter reaches its warehouse.

use crate::change_log::ChangeLog;
use crate::storage::Grant;
use crate::{
    Affected, Assumption, Capabilities, Catalog, ColumnChange, Description, Dialect, Error,
    ErrorKind, Host, Identifier, Incoming, Keys, Line, LockReply, ModelSettings, Profile, Result,
    RowSink, Snapshot, SnapshotOf, Step, TableInfo, TableName,
};

/// A configured connector, before it has reached its server.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// # struct Session;
/// # impl Session { fn open(_: &str) -> Result<Self> { Ok(Self) } }
/// # impl Connection for Session {
/// #     fn capabilities(&self) -> Capabilities { Capabilities::new("Acme", Transactions::Full) }
/// #     fn execute(&mut self, _: &str) -> Result<Affected> { Ok(Affected::rows(0)) }
/// #     fn query(&mut self, _: &str, _: &RowSink) -> Result<Option<u64>> { Ok(None) }
/// #     fn table(&mut self, _: &TableName) -> Result<Option<TableInfo>> { Ok(None) }
/// #     fn tables(&mut self, _: &Identifier, _: &str) -> Result<Vec<Identifier>> { Ok(vec![]) }
/// # }
/// struct Acme { host: String }
///
/// impl Adapter for Acme {
///     type Connection = Session;
///
///     fn describe() -> Description {
///         Description::new("acme", "0.1.0", vec![ConfigKey::new("host", "The server")])
///     }
///     fn open(keys: &Keys) -> Result<Self> {
///         Ok(Self { host: keys.required("host")? })
///     }
///     fn profile(&self) -> Profile {
///         Profile::new("public", Syntax::default())
///     }
///     fn dialect(&self) -> &dyn Dialect {
///         &Sql
///     }
///     fn connect(&self, _: &Host) -> Result<Session> {
///         Session::open(&self.host)
///     }
/// }
///
/// export_adapter!(Acme);
/// # fn main() {}
/// ```
pub trait Adapter: Sized + Send + 'static {
    /// A session on the server.
    type Connection: Connection;

    /// The driver's name, version and keys.
    fn describe() -> Description;

    /// Checks a connector's keys, with no I/O.
    fn open(keys: &Keys) -> Result<Self>;

    /// What is known of the connector without its server.
    fn profile(&self) -> Profile;

    /// How its SQL is written.
    fn dialect(&self) -> &dyn Dialect;

    /// Opens a session that works in UTC, and tells `host` how to cancel its work.
    fn connect(&self, host: &Host) -> Result<Self::Connection>;

    /// What the adapter assumes of its service, for `alluvia debug --live`. Asked if the adapter has the feature
    /// [`Description::ASSUMPTIONS`].
    fn assumptions() -> Vec<Assumption<Self>> {
        Vec::new()
    }
}

/// One session. It is used by one thread at a time, though not always the same one, and dropping
/// it rolls back its transaction and frees its locks.
///
/// Outside [`begin`](Self::begin) and [`commit`](Self::commit), each statement commits by itself.
/// Never repeat a write whose fate is unknown: return [`ErrorKind::OutcomeUnknown`].
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// /// A warehouse with no tables, whose every query gives the number 1.
/// struct Session;
///
/// impl Connection for Session {
///     fn capabilities(&self) -> Capabilities {
///         Capabilities::new("Acme 1.0", Transactions::Full)
///     }
///     fn execute(&mut self, _sql: &str) -> Result<Affected> {
///         Ok(Affected::rows(0))
///     }
///     fn query(&mut self, _sql: &str, out: &RowSink) -> Result<Option<u64>> {
///         out.start(vec![Column::new("one", SqlType::Int64)])?;
///         let mut rows = out.rows()?;
///         rows.push([Value::Integer(1)])?;
///         rows.flush().map(|()| Some(1))
///     }
///     fn table(&mut self, _: &TableName) -> Result<Option<TableInfo>> {
///         Ok(None)
///     }
///     fn tables(&mut self, _: &Identifier, _prefix: &str) -> Result<Vec<Identifier>> {
///         Ok(Vec::new())
///     }
/// }
///
/// assert_eq!(testing::values(&mut Session, "SELECT 1").unwrap(), [[Value::Integer(1)]]);
/// ```
pub trait Connection: Send + 'static {
    /// What the server can do.
    fn capabilities(&self) -> Capabilities;

    /// Runs one statement and discards any rows. Inserts, updates and deletes give their count.
    fn execute(&mut self, sql: &str) -> Result<Affected>;

    /// Runs a query, sending its columns and then its rows to `out`.
    ///
    /// Return `Ok` only once the server has confirmed that those were all the rows, with the
    /// server's own count if it gives one. When `out` fails, stop the query and return the error.
    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>>;

    /// The kind and columns of a table or view, or `None` if it or its schema does not exist. A
    /// missing table must not abort an open transaction.
    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>>;

    /// The durable tables of `schema` whose names begin with `prefix`, in any case.
    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>>;

    /// The SQL of one of the host's queries. Override it if that depends on what only the server knows, such as types.
    fn write_query(&mut self, query: &crate::Query, dialect: &dyn Dialect) -> Result<String> {
        dialect.query(query)
    }

    /// As [`query`](Self::query), for any one statement that a user typed. One that gives no
    /// result need not touch `out`.
    fn statement(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        self.query(sql, out)
    }

    /// As [`query`](Self::query), for one that is limited to no rows. Override it if the warehouse can tell a query's
    /// columns without running it.
    fn describe_query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        self.query(sql, out)
    }

    /// What [`table`](Self::table) gives for each of these durable tables and views, in as few round trips as can be.
    fn describe_tables(&mut self, tables: &[TableName]) -> Result<Vec<Option<TableInfo>>> {
        tables.iter().map(|table| self.table(table)).collect()
    }

    /// Runs `lines` and then `query` in one round trip, stopping at the first that fails, and gives a count for each line.
    /// Called if the adapter has the feature [`Description::SCRIPTS`]. [`Script`](crate::Script) has the rules.
    ///
    /// After a failure, [`rollback`](Self::rollback) is called if the script had a [`Line::Begin`], even if that was never
    /// reached. The default sends one statement at a time.
    fn script(
        &mut self,
        lines: &[Line],
        query: Option<(&str, &RowSink)>,
        dialect: &dyn Dialect,
    ) -> Result<Vec<Affected>> {
        crate::script::one_by_one(self, lines, query, dialect)
    }

    /// Takes the settings of the model that this session works for from now on, if any. Called outside transactions, if the
    /// adapter has the feature [`Description::MODEL_SETTINGS`]. Refuse an unknown key here, and apply the rest when the next
    /// statement is sent.
    fn set_model(&mut self, model: Option<ModelSettings>) -> Result<()> {
        let _ = model;
        Ok(())
    }

    /// Runs a step. Override it for steps that must look at the catalog first.
    fn apply(&mut self, step: &Step, dialect: &dyn Dialect) -> Result<Affected> {
        self.execute_all(&dialect.step(step)?)
    }

    /// Whether a [`Step::AlterColumns`] with these changes would work on the table as it stands.
    /// Asked outside transactions, if the adapter has the feature [`Description::ALTER_COLUMNS`].
    ///
    /// Change nothing, and when in doubt say no: the host then copies the table and replaces it.
    fn can_alter(&mut self, table: &TableName, columns: &[ColumnChange]) -> Result<bool> {
        let _ = (table, columns);
        Ok(false)
    }

    /// Runs statements in order, and gives the count of the last.
    fn execute_all(&mut self, statements: &[String]) -> Result<Affected> {
        statements.iter().try_fold(Affected::default(), |_, sql| {
            crate::logged(sql, || self.execute(sql)).map_err(|error| error.with_statement(sql))
        })
    }

    /// Fills a new, empty table, outside any transaction, and gives the number of rows it took.
    /// The rows already have the types of [`Dialect::stored_as`].
    ///
    /// The default inserts constants; override it with the warehouse's bulk route. After an
    /// error the host drops the table, so a load need not be atomic.
    fn load(
        &mut self,
        table: &TableName,
        mut rows: Incoming,
        dialect: &dyn Dialect,
    ) -> Result<u64> {
        const ROWS_PER_INSERT: usize = 500;
        let columns: Vec<_> = rows.columns().iter().map(|column| column.name.clone()).collect();
        let mut loaded = 0;
        while let Some(values) = rows.next_values()? {
            for chunk in values.chunks(ROWS_PER_INSERT) {
                let (table, columns, rows) = (table.clone(), columns.clone(), chunk.to_vec());
                let step = Step::InsertValues { table, columns, rows };
                loaded += self.apply(&step, dialect)?.rows.unwrap_or(0);
            }
        }
        Ok(loaded)
    }

    /// Starts a transaction.
    fn begin(&mut self) -> Result<()> {
        self.execute("BEGIN").map(drop)
    }

    /// Commits durably. It must fail if the transaction was rolled back instead.
    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT").map(drop)
    }

    /// Rolls back. Called only after `begin`, also when a statement or the commit has failed.
    fn rollback(&mut self) -> Result<()> {
        self.execute("ROLLBACK").map(drop)
    }

    /// Runs `work` in a transaction of its own, which is rolled back if `work` or the commit fails.
    fn in_new_transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T>
    where
        Self: Sized,
    {
        self.begin()?;
        let done = work(self).and_then(|done| self.commit().map(|()| done));
        done.inspect_err(|_| drop(self.rollback()))
    }

    /// A text that marks this point in a table's history, such as its version. Needed only under
    /// [`Transactions::None`](crate::Transactions).
    fn mark(&mut self, table: &TableName) -> Result<String> {
        Err(Error::new(ErrorKind::Unsupported, format!("this adapter keeps no history of {table}")))
    }

    /// Makes sure that no write begun before now, by a process that may have died, can still land
    /// in the table. Then says whether any write changed its rows since [`mark`](Self::mark).
    fn landed(&mut self, table: &TableName, mark: &str) -> Result<bool> {
        let message = format!("this adapter cannot tell what became of {table} since {mark}");
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Lets this session's SQL read the files of storage connectors. Called outside transactions,
    /// and again when a token is renewed, if the adapter has the feature [`Description::GRANTS`].
    ///
    /// Keep nothing on disk. Only warn of a grant that cannot be used: the SQL may not need it.
    fn grant(&mut self, grants: Vec<Grant>) -> Result<()> {
        let _ = grants;
        Err(Error::new(ErrorKind::Unsupported, "this adapter reads no files"))
    }

    /// The tables of these schemas, in any case, or of all but the system's. Asked if the adapter has the feature
    /// [`Description::CATALOG`]. Without it a mirror knows no keys, and cannot match a schema's name by a pattern.
    fn catalog(&mut self, schemas: Option<&[Identifier]>) -> Result<Catalog> {
        let _ = schemas;
        Err(Error::new(ErrorKind::Unsupported, "this adapter has no catalog"))
    }

    /// Makes this session's queries see one moment of the database, until [`end_snapshot`](Self::end_snapshot). Called
    /// outside transactions, if the adapter has the feature [`Description::SNAPSHOTS`].
    fn begin_snapshot(&mut self, of: &SnapshotOf) -> Result<Snapshot> {
        let _ = of;
        Err(Error::new(ErrorKind::Unsupported, "this adapter has no snapshots"))
    }

    /// Ends the snapshot, also after a query has failed. Fail as [`ErrorKind::Retryable`] if the rows that were read
    /// cannot be trusted, as after DDL on the table.
    fn end_snapshot(&mut self) -> Result<()> {
        self.rollback()
    }

    /// The source's log of changes, if the adapter has the feature [`Description::CHANGE_LOG`].
    fn change_log(&mut self) -> Result<&mut dyn ChangeLog> {
        Err(Error::new(ErrorKind::Unsupported, "this adapter has no change log"))
    }

    /// Replaces the [published copy](Profile::published) of the database in one step, and says whether it had to. Called
    /// outside transactions, if the adapter has the feature [`Description::PUBLISH`].
    ///
    /// `state` changes whenever the rows of a model do. Every run writes to the schema `ledger`, which is no reason for a
    /// new copy. The copy must have all that was committed before this call, and no stages.
    fn publish(&mut self, ledger: &Identifier, state: &str) -> Result<bool> {
        let _ = (ledger, state);
        Err(Error::new(ErrorKind::Unsupported, "this adapter publishes no copy"))
    }

    /// Tries for a lock without waiting. Needed only under [`Locks::Native`](crate::Locks).
    fn lock(&mut self, key: &str, holder: &str) -> Result<LockReply> {
        let _ = (key, holder);
        Err(Error::new(ErrorKind::Unsupported, "this adapter has no locks of its own"))
    }

    /// Gives up a lock that `lock` won.
    fn unlock(&mut self, key: &str) -> Result<()> {
        let _ = key;
        Ok(())
    }
}
