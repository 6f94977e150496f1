//! Implements `Connection`, and tracks the state of its transaction.

use alluvia_plugin_sdk::{
    Affected, Capabilities, Connection, Dialect, Error, ErrorKind, Host, Identifier, Incoming,
    MergeStyle, Result, RowSink, Step, TableInfo, TableName, Transactions, Value,
};

use crate::client::{Client, Reply};
use crate::config::Config;
use crate::{catalog, load, read, steps, syntax};

pub(crate) struct Session {
    pub config: Config,
    pub host: Host,
    client: Client,
    transaction: Transaction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    Open,
    /// Fabric rolls back at an error, and would then commit each later statement by itself.
    Failed,
}

impl Session {
    pub(crate) fn open(config: &Config, host: &Host) -> Result<Self> {
        let client = Client::connect(config, host)?;
        Ok(Self {
            config: config.clone(),
            host: host.clone(),
            client,
            transaction: Transaction::None,
        })
    }

    /// All the rows of a small query of the adapter's own.
    pub(crate) fn fetch(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        self.run(sql, read::all).map_err(|error| error.with_statement(sql))
    }

    /// The one number that a query gives.
    pub(crate) fn count(&mut self, sql: &str) -> Result<u64> {
        let rows = self.fetch(sql)?;
        let count = rows.first().and_then(|row| row.first()?.as_integer()?.try_into().ok());
        count.ok_or_else(|| {
            Error::new(ErrorKind::Internal, "Fabric gave no count").with_statement(sql)
        })
    }

    fn run<T>(&mut self, sql: &str, read: impl FnOnce(Reply<'_>) -> Result<T>) -> Result<T> {
        self.check_transaction()?;
        let writes = syntax::may_write(sql);
        if writes && self.config.read_only {
            let message = "the connector is read-only, and this statement may write";
            return Err(Error::new(ErrorKind::Sql, message));
        }
        let commits = writes && self.transaction == Transaction::None;
        let if_lost = if commits { ErrorKind::OutcomeUnknown } else { ErrorKind::Retryable };
        let outcome = self.client.send(sql, if_lost).and_then(read);
        if self.transaction == Transaction::Open
            && (outcome.is_err() || !self.client.has_transaction())
        {
            self.transaction = Transaction::Failed;
        }
        outcome
    }

    fn check_transaction(&self) -> Result<()> {
        if self.transaction == Transaction::Failed {
            let message = "an earlier statement ended the transaction, so nothing more is sent";
            return Err(Error::new(ErrorKind::Sql, message));
        }
        Ok(())
    }
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        let server = format!("Microsoft Fabric {}", self.client.version().unwrap_or_default());
        let mut capabilities = Capabilities::new(server, Transactions::Full);
        capabilities.merge = MergeStyle::Statement;
        capabilities
    }

    fn execute(&mut self, sql: &str) -> Result<Affected> {
        let changed = self.run(&syntax::terminated(sql), |reply| reply.finish())?;
        Ok(changed.map(Affected::rows).unwrap_or_default())
    }

    fn query(&mut self, sql: &str, out: &RowSink) -> Result<Option<u64>> {
        self.run(&syntax::terminated(sql), |reply| read::stream(reply, out))
    }

    fn table(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        catalog::table(self, table)
    }

    fn tables(&mut self, schema: &Identifier, prefix: &str) -> Result<Vec<Identifier>> {
        catalog::tables(self, schema, prefix)
    }

    fn apply(&mut self, step: &Step, _: &dyn Dialect) -> Result<Affected> {
        steps::apply(self, step)
    }

    fn load(&mut self, table: &TableName, rows: Incoming, _: &dyn Dialect) -> Result<u64> {
        load::load(self, table, rows)
    }

    fn begin(&mut self) -> Result<()> {
        self.client.send("BEGIN TRANSACTION", ErrorKind::Retryable)?.finish()?;
        self.transaction = Transaction::Open;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.check_transaction()?;
        self.transaction = Transaction::Failed;
        self.client
            .send_uncancellable("COMMIT TRANSACTION", ErrorKind::OutcomeUnknown)?
            .finish()?;
        self.transaction = Transaction::None;
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        let sql = "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION";
        self.client.send_uncancellable(sql, ErrorKind::Retryable)?.finish()?;
        self.transaction = Transaction::None;
        Ok(())
    }
}
