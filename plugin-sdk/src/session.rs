//! Answers the host's requests on one connection.

use alluvia_abi::{Render, Request};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use serde::Serialize;
use serde_json::Value as Json;

use crate::dialect::unsupported;
use crate::export::Served;
use crate::rows::{Producer, Running, fit_errors};
use crate::storage::Grant;
use crate::{
    Adapter, Affected, Connection, Description, Error, ErrorKind, Host, Incoming, Keys, Line,
    Query, Result, Step, Trial, script,
};

pub(crate) type Answer = (Json, Option<FFI_ArrowArrayStream>);

pub(crate) struct Session<A: Adapter> {
    adapter: A,
    host: Host,
    /// Absent before `Connect`, and while `running` has it.
    connection: Option<A::Connection>,
    running: Option<Running<A::Connection>>,
    in_transaction: bool,
}

impl<A: Adapter> Served for Session<A> {
    fn describe() -> Description {
        A::describe()
    }

    fn open(keys: &Keys, host: Host) -> Result<Self> {
        let adapter = A::open(keys)?;
        Ok(Self { adapter, host, connection: None, running: None, in_transaction: false })
    }

    fn answer(
        &mut self,
        request: Request,
        incoming: Option<FFI_ArrowArrayStream>,
    ) -> Result<Answer> {
        match request {
            Request::Profile => return reply(self.adapter.profile()),
            Request::Render(item) => return reply(self.render(&item)?),
            Request::Assumptions => {
                return reply(Vec::from_iter(A::assumptions().iter().map(|it| it.claim)));
            }
            Request::Resume => {
                self.host.set_cancelled(false);
                return reply(());
            }
            Request::Finish => {}
            // These undo or give up something, which is still wanted after a cancel.
            Request::Rollback | Request::Unlock(_) | Request::EndSnapshot => self.abandon(),
            _ => {
                self.abandon();
                self.host.check()?;
            }
        }
        let reads = matches!(request, Request::Query(_) | Request::Statement(_) | Request::Finish);
        self.on_server(request, incoming).map_err(|error| match self.host.check() {
            Err(cancelled) if error.kind != ErrorKind::OutcomeUnknown => cancelled,
            _ if reads => fit_errors::in_dialect(error, self.adapter.dialect()),
            _ => error,
        })
    }
}

impl<A: Adapter> Session<A> {
    fn on_server(
        &mut self,
        request: Request,
        incoming: Option<FFI_ArrowArrayStream>,
    ) -> Result<Answer> {
        match request {
            Request::Connect => {
                let connection = self.connection.insert(self.adapter.connect(&self.host)?);
                return reply(connection.capabilities());
            }
            Request::Query(query) => {
                let connection = self.connection.as_mut().ok_or_else(not_connected)?;
                let sql = connection.write_query(&query, self.adapter.dialect())?;
                return match query {
                    Query::Select(select) if select.limit == Some(0) => {
                        self.start(sql, A::Connection::describe_query)
                    }
                    _ => self.start(sql, A::Connection::query),
                };
            }
            Request::Try { assumption, schema } => {
                let check = A::assumptions().get(assumption).map(|it| it.check);
                let check = check.ok_or_else(|| misuse("there is no such assumption"))?;
                return reply(check(&mut Trial::new(&self.adapter, &self.host, schema)?)?);
            }
            Request::Statement(sql) => return self.start(sql, A::Connection::statement),
            Request::Finish => return reply(self.finish()?),
            _ => {}
        }
        let dialect = self.adapter.dialect();
        let connection = self.connection.as_mut().ok_or_else(not_connected)?;
        match request {
            Request::Execute { step, expect_rows } => {
                reply(expected(connection.apply(&step, dialect)?, expect_rows, &step)?)
            }
            Request::Load { table, columns } => {
                let stream = incoming.ok_or_else(|| misuse("a load came with no stream"))?;
                let rows = Incoming::import(columns, stream, dialect, self.host.clone())?;
                reply(connection.load(&table, rows, dialect)?)
            }
            Request::Table(table) => reply(connection.table(&table)?),
            Request::Describe(tables) => reply(connection.describe_tables(&tables)?),
            Request::Model(model) => reply(connection.set_model(model)?),
            Request::Script(script) => {
                self.in_transaction |= script.lines.contains(&Line::Begin);
                let done = script::run(connection, &script, dialect)?;
                let was_in_transaction = self.in_transaction;
                self.in_transaction &= !script.lines.contains(&Line::Commit);
                let from = script.lines.iter().position(|line| *line == Line::Begin).unwrap_or(0);
                for (line, affected) in script.lines.iter().zip(&done.affected).skip(from) {
                    if let (true, Line::Execute(step)) = (was_in_transaction, line) {
                        expected(*affected, None, step)?;
                    }
                }
                reply(done)
            }
            Request::Tables { schema, prefix } => reply(connection.tables(&schema, &prefix)?),
            Request::CanAlter { table, columns } => reply(connection.can_alter(&table, &columns)?),
            Request::Begin => {
                connection.begin()?;
                self.in_transaction = true;
                reply(())
            }
            Request::Commit => {
                connection.commit()?;
                self.in_transaction = false;
                reply(())
            }
            Request::Rollback if std::mem::take(&mut self.in_transaction) => {
                reply(connection.rollback()?)
            }
            Request::Rollback => reply(()),
            Request::Mark(table) => reply(connection.mark(&table)?),
            Request::Landed { table, mark } => reply(connection.landed(&table, &mark)?),
            Request::Lock { key, holder } => reply(connection.lock(&key, &holder)?),
            Request::Unlock(key) => reply(connection.unlock(&key)?),
            Request::Grant(grants) => reply(connection.grant(Grant::known(grants, &self.host))?),
            Request::Catalog { schemas } => reply(connection.catalog(schemas.as_deref())?),
            Request::BeginSnapshot(of) => reply(connection.begin_snapshot(&of)?),
            Request::EndSnapshot => reply(connection.end_snapshot()?),
            Request::Publish { ledger, state } => reply(connection.publish(&ledger, &state)?),
            Request::ChangeLog(request) => {
                crate::change_log::answer(connection.change_log()?, request)
            }
            other => Err(unsupported(&other)),
        }
    }

    fn render(&self, item: &Render) -> Result<Vec<String>> {
        let dialect = self.adapter.dialect();
        Ok(vec![match item {
            Render::Step(step) => return dialect.step(step),
            Render::Query(query) => dialect.query(query)?,
            Render::Table(table) => dialect.table(table),
            Render::Identifier(name) => dialect.identifier(name),
            Render::Literal(value) => dialect.literal(value)?,
            other => return Err(unsupported(other)),
        }])
    }

    fn start(&mut self, sql: String, producer: Producer<A::Connection>) -> Result<Answer> {
        let connection = self.connection.take().ok_or_else(not_connected)?;
        let running = Running::start(connection, sql, producer, self.host.clone())?;
        match self.running.insert(running).stream() {
            Ok((columns, stream)) => Ok((reply(columns)?.0, Some(stream))),
            Err(error) => {
                self.abandon();
                Err(error)
            }
        }
    }

    fn finish(&mut self) -> Result<u64> {
        let running = self.running.take().ok_or_else(|| misuse("there is no query to finish"))?;
        let (connection, rows) = running.finish();
        self.connection = connection;
        rows
    }

    /// Ends a query that the host left unfinished.
    fn abandon(&mut self) {
        if self.running.is_some() {
            let _ = self.finish();
        }
    }
}

impl<A: Adapter> Drop for Session<A> {
    fn drop(&mut self) {
        self.abandon();
    }
}

pub(crate) fn reply(reply: impl Serialize) -> Result<Answer> {
    let json = serde_json::to_value(reply).map_err(|error| misuse(&error.to_string()))?;
    Ok((json, None))
}

fn expected(affected: Affected, expect_rows: Option<u64>, step: &Step) -> Result<Affected> {
    match (affected.rows, expect_rows) {
        (None, _) if script::is_counted(step) || expect_rows.is_some() => {
            Err(misuse("the adapter did not say how many rows a statement changed"))
        }
        (Some(rows), Some(expected)) if rows != expected => Err(Error::new(
            ErrorKind::Conflict,
            format!("a statement changed {rows} rows where it had to change {expected}"),
        )),
        _ => Ok(affected),
    }
}

fn not_connected() -> Error {
    misuse("the connection is not open")
}

fn misuse(message: &str) -> Error {
    Error::new(ErrorKind::Internal, message)
}
