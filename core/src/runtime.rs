//! Answers a template that asks its warehouse something while it is rendered.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use alluvia_abi::{Column, Query, Render, Request, Select, TableInfo, TableName};

use crate::connect::{Connector, Monitor, Pool, PooledConnection};
use crate::host::{Standing, code_words};
use crate::plan::cursor::shape;
use crate::plan::sql::{null_of, unnamed};
use crate::sync::locked;
use crate::template::{RunFacts, Runtime, written_tables};
use crate::{Error, Project, Result, Rows};

/// A template's query is held in memory.
const MOST_ROWS: usize = 1_000_000;

/// The first words of the statements that give rows.
const QUERIES: [&str; 12] = [
    "select",
    "with",
    "from",
    "values",
    "table",
    "show",
    "describe",
    "desc",
    "explain",
    "summarize",
    "pivot",
    "unpivot",
];

/// How the templates of a command reach the warehouse.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub pool: &'a Pool<'a>,
    /// With none, nobody hears what a template says.
    pub monitor: Option<&'a Monitor>,
    /// Whether statements other than queries are sent.
    pub writes: bool,
    pub lease: Option<&'a LateLease>,
    pub run: &'a RunFacts,
}

/// The lease of a model that takes it only with its first write. A template's connection is another, and cannot take it.
#[derive(Default)]
pub(crate) struct LateLease(Mutex<Option<Arc<Mutex<Standing>>>>);

impl LateLease {
    pub(crate) fn watch(&self, standing: Arc<Mutex<Standing>>) {
        *locked(&self.0) = Some(standing);
    }

    pub(crate) fn forget(&self) {
        *locked(&self.0) = None;
    }

    /// Fails the lease unless it has been taken, so that the model starts again by waiting for the lock.
    fn require(&self) -> Result<()> {
        let Some(standing) = locked(&self.0).clone() else { return Ok(()) };
        let mut standing = locked(&standing);
        if !matches!(*standing, Standing::Unsent | Standing::Failed) {
            return Ok(());
        }
        *standing = Standing::Failed;
        Err(Error::refused("a template may write only under its model's lock"))
    }
}

/// The connection of one rendering, which is taken when it is first needed.
pub(crate) struct Asking<'a> {
    project: &'a Project,
    connector: &'a Connector,
    link: Link<'a>,
    conn: RefCell<Option<(PooledConnection, Option<Monitor>)>>,
}

impl<'a> Asking<'a> {
    pub(crate) fn new(project: &'a Project, connector: &'a Connector, link: Link<'a>) -> Self {
        Self { project, connector, link, conn: None.into() }
    }

    fn with<T>(&self, work: impl FnOnce(&mut PooledConnection) -> Result<T>) -> Result<T> {
        let mut held = self.conn.borrow_mut();
        let (conn, _) = match &mut *held {
            Some(held) => held,
            none => {
                let mut own = None;
                let monitor =
                    self.link.monitor.unwrap_or_else(|| own.insert(self.project.monitor()));
                let mut conn = self.link.pool.get(&self.connector.name, monitor)?;
                self.link.pool.grant(&mut conn, monitor)?;
                none.insert((conn, own))
            }
        };
        work(conn).inspect_err(|_| conn.altered = true)
    }

    /// The warehouse's name for the type of a query's column, which only its casts show.
    fn with_native_type(&self, mut column: Column) -> Result<Column> {
        if column.ty.native.is_none() {
            let select =
                Select { columns: vec![unnamed(null_of(column.ty.clone()))], ..Select::default() };
            let sql = self.connector.render(Render::Query(select.into()))?;
            column.ty.native =
                sql.split_once(" AS ").and_then(|(_, ty)| ty.strip_suffix(')')).map(str::to_owned);
        }
        Ok(column)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.conn.take().into_iter().for_each(|(conn, _)| self.link.pool.give_back(conn));
    }
}

impl Runtime for Asking<'_> {
    fn query(&self, script: &str) -> Result<Rows> {
        let (syntax, mut last) = (self.connector.profile.syntax, Rows::default());
        for statement in syntax.statements(script) {
            self.project.secrets.add_written(statement);
            let word = code_words(statement, syntax).next().unwrap_or_default();
            let gives_rows = QUERIES.contains(&word.as_str());
            let written = written_tables(statement);
            let writes = !gives_rows || written.as_ref().is_some_and(|it| !it.is_empty());
            if writes && !self.link.writes {
                self.tell(
                    &format!("its template has a statement that only a run sends: {word} …"),
                    true,
                );
                continue;
            }
            // A query that calls a function of the user's may write too.
            let may_write = self.link.writes && (writes || written.is_none());
            self.link.lease.filter(|_| may_write).map_or(Ok(()), LateLease::require)?;
            last = self.with(|conn| {
                if !gives_rows {
                    return self
                        .link
                        .pool
                        .send(conn, statement.to_owned())
                        .map(|()| Rows::default());
                }
                let reading = conn.read(&Request::Statement(statement.to_owned()))?;
                let mut rows = Rows { columns: reading.columns.clone(), values: Vec::new() };
                reading.try_for_each(|row| {
                    rows.values.push(row);
                    let too_many = || {
                        Error::data(format!(
                            "a query of a template may give at most {MOST_ROWS} rows"
                        ))
                    };
                    (rows.values.len() <= MOST_ROWS).then_some(()).ok_or_else(too_many)
                })?;
                if may_write {
                    self.link.pool.note_side_effect();
                }
                Ok(rows)
            })?;
        }
        Ok(last)
    }

    fn columns_of(&self, query: &str) -> Result<Vec<Column>> {
        let columns = self.with(|conn| conn.fetch(shape(Query::Sql(query.to_owned()))))?.columns;
        columns.into_iter().map(|column| self.with_native_type(column)).collect()
    }

    fn table(&self, name: &TableName) -> Result<Option<TableInfo>> {
        self.with(|conn| conn.table(name))
    }

    fn tell(&self, text: &str, is_warning: bool) {
        self.link
            .monitor
            .inspect(|monitor| if is_warning { monitor.warn(text) } else { monitor.say(text) });
    }
}
