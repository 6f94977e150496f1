//! Running a user's own SQL on a connector.

use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};

use alluvia_abi::{Capabilities, Column, Profile, Query, Request, Step, Value};
use arrow_array::RecordBatch;

use crate::connect::{Monitor, Pool, PooledConnection};
use crate::host::{Connection, Reading};
use crate::plan::cursor::shape;
use crate::{Error, ErrorKind, Project, Result, Rows};

/// One connection to a connector. It holds a database file until it is dropped.
pub struct Session<'p> {
    project: &'p Project,
    profile: Profile,
    conn: PooledConnection,
    monitor: Monitor,
}

// A connection can hold a run's deferred questions and guards, which are closures. A session's holds none.
impl UnwindSafe for Session<'_> {}
impl RefUnwindSafe for Session<'_> {}

impl Project {
    /// Connects to the connector with this name.
    pub fn connect(&self, connector: &str) -> Result<Session<'_>> {
        let connect = || {
            let loaded =
                self.connector(connector).map_err(|error| self.or_undeclared(connector, error))?;
            let (profile, monitor) = (loaded.profile.clone(), self.monitor());
            let pool = Pool::new(&self.connectors);
            let mut conn = pool.get(connector, &monitor)?;
            conn.keep();
            pool.grant(&mut conn, &monitor)?;
            Ok(Session { project: self, profile, conn, monitor })
        };
        connect().map_err(|error| self.secrets.hide_in(error))
    }

    /// A name that is not the project's was tried as a driver's, but is more likely a slip.
    pub(crate) fn or_undeclared(&self, connector: &str, error: Error) -> Error {
        let names = self.files.connector_names();
        if error.kind() != ErrorKind::Adapter || names.iter().any(|name| name == connector) {
            return error;
        }
        Error::usage(format!("there is no connector named \"{connector}\""))
            .with_hint(format!("the project has {}", names.join(", ")))
    }
}

impl Session<'_> {
    /// Runs a statement or a script, and streams the last statement's rows to `visit`. Gives that
    /// result's columns, or none if there was no result.
    pub fn for_each_row(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&[Column], Vec<Value>) -> ControlFlow<()>,
    ) -> Result<Vec<Column>> {
        Self::read(&mut self.conn, &self.profile, sql, |reading| {
            let columns = reading.columns.clone();
            reading.for_each(|row| visit(&columns, row).is_continue())?;
            Ok(columns)
        })
        .map_err(|error| self.explain(error))
    }

    /// Runs all but the last statement of `sql`, and hands the last one's result to `take`.
    fn read<T>(
        conn: &mut Connection,
        profile: &Profile,
        sql: &str,
        take: impl FnOnce(Reading<'_>) -> Result<T>,
    ) -> Result<T> {
        let statements = profile.syntax.statements(sql);
        let Some((last, earlier)) = statements.split_last() else {
            return Err(Error::usage("there is no SQL to run"));
        };
        for statement in earlier {
            conn.execute(Step::Sql((*statement).to_owned()))?;
        }
        take(conn.read(&Request::Statement((*last).to_owned()))?)
    }

    fn explain(&self, error: Error) -> Error {
        self.project.secrets.hide_in(self.monitor.explain(error))
    }

    /// As [`for_each_row`](Self::for_each_row), with the whole result in memory.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        let mut values = Vec::new();
        let columns = self.for_each_row(sql, |_, row| {
            values.push(row);
            ControlFlow::Continue(())
        })?;
        Ok(Rows { columns, values })
    }

    /// As [`query`](Self::query), in Arrow's form. There is at least one batch, which gives the schema. For the Python
    /// package; no part of the stable API, which would then depend on Arrow's version.
    #[doc(hidden)]
    pub fn query_batches(&mut self, sql: &str) -> Result<Vec<RecordBatch>> {
        Self::read(&mut self.conn, &self.profile, sql, |reading| {
            let (schema, mut all) = (alluvia_abi::arrow::schema(&reading.columns)?, Vec::new());
            reading.consume(|batches| {
                for batch in batches {
                    self.monitor.check()?;
                    all.push(batch?);
                }
                Ok(all.iter().map(|batch| batch.num_rows() as u64).sum())
            })?;
            Ok(if all.is_empty() { vec![RecordBatch::new_empty(schema)] } else { all })
        })
        .map_err(|error| self.explain(error))
    }

    /// The columns of a single query, found without reading its rows. For the Python package; no part of the stable API.
    #[doc(hidden)]
    pub fn columns_of(&mut self, sql: &str) -> Result<Vec<Column>> {
        let [query] = self.profile.syntax.statements(sql)[..] else {
            return Err(Error::usage("the SQL must be one query"));
        };
        let found = self.conn.fetch(shape(Query::Sql(query.to_owned())));
        found.map(|rows| rows.columns).map_err(|error| self.explain(error))
    }

    /// For the conformance suite; no part of the stable API.
    #[doc(hidden)]
    pub fn raw(&mut self) -> &mut Connection {
        &mut self.conn
    }

    /// For the conformance suite; no part of the stable API.
    #[doc(hidden)]
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// For the conformance suite; no part of the stable API.
    #[doc(hidden)]
    pub fn capabilities(&self) -> &Capabilities {
        &self.conn.capabilities
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_can_be_used_within_catch_unwind() {
        fn is_shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
        is_shareable::<Session<'_>>();
    }
}
