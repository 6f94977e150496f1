//! Replaces a table or a view so that its indexes, constraints, triggers and comments survive.

mod definition;

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Host, Identifier, Result, TableName};

pub(crate) use self::definition::NOT_PLAIN;
use crate::catalog::{self, filter, qualified};
use crate::catalog_cache::Attributes;
use crate::client::Client;
use crate::dialect::{DuckDialect, quoted};
use crate::driver::Connection;

/// A table or view that is about to be replaced.
struct Old<'a> {
    name: &'a TableName,
    /// Its name in three parts, for the adapter's own statements.
    exact: String,
    catalog: &'a Identifier,
    dialect: &'a DuckDialect,
}

/// Replaces a table with its stage. The `swap` statements are enough for a table that has only
/// plain columns.
pub(crate) fn table(
    client: &mut Client,
    dialect: &DuckDialect,
    (name, stage): (&TableName, &TableName),
    swap: &[String],
    host: &Host,
) -> Result<()> {
    let catalog = client.catalog.clone();
    let old = Old { name, exact: dialect.exact().table(name), catalog: &catalog, dialect };
    if !client.may_have(Attributes::Any, &qualified(&catalog, name)) {
        return client.atomically(|connection| run(connection, swap));
    }
    client.atomically(|connection| {
        let found = old.rows(connection, "tables", "sql, comment, CAST(index_count AS VARCHAR)")?;
        let Some([sql, comment, indexes]) = found.first() else { return run(connection, swap) };
        let comments = old.rows(connection, "columns", "column_name, comment")?;
        let indexes = match indexes.as_str() {
            "0" => Vec::new(),
            _ => old.rows(connection, "indexes", "index_name, sql, comment")?,
        };
        let triggers = match catalog::has_triggers() {
            true => old.rows::<1>(connection, "triggers", "sql")?.concat(),
            false => Vec::new(),
        };
        match definition::is_plain(sql) {
            true => run(connection, swap)?,
            false => definition::rebuild(connection, &old, sql, stage, host)?,
        }
        indexes.iter().try_for_each(|index| old.restore_index(connection, index))?;
        run(connection, &triggers)?;
        old.restore_comments(connection, "TABLE", comment, comments)
    })
}

/// Runs the statements that create a view again, and restores its comments.
pub(crate) fn view(
    client: &mut Client,
    dialect: &DuckDialect,
    name: &TableName,
    create: &[String],
) -> Result<()> {
    let catalog = client.catalog.clone();
    let old = Old { name, exact: dialect.exact().table(name), catalog: &catalog, dialect };
    client.search_schema(dialect)?;
    if !client.may_have(Attributes::Any, &qualified(&catalog, name)) {
        return client.atomically(|connection| run(connection, create));
    }
    client.atomically(|connection| {
        let found = old.rows(connection, "views", "comment")?;
        let Some([comment]) = found.first() else { return run(connection, create) };
        let comments = old.rows(connection, "columns", "column_name, comment")?;
        run(connection, create)?;
        old.restore_comments(connection, "VIEW", comment, comments)
    })
}

impl Old<'_> {
    /// Returns this table's rows in one of the catalog's lists, such as `duckdb_columns()`.
    fn rows<const N: usize>(
        &self,
        connection: &Connection,
        list: &str,
        columns: &str,
    ) -> Result<Vec<[String; N]>> {
        let name = if list == "views" { "view_name" } else { "table_name" };
        let filter = filter(&qualified(self.catalog, self.name), name);
        let rows =
            connection.texts(&format!("SELECT {columns} FROM duckdb_{list}() WHERE {filter}"))?;
        Ok(rows.into_iter().flat_map(<[String; N]>::try_from).collect())
    }

    fn restore_index(&self, connection: &Connection, index: &[String; 3]) -> Result<()> {
        let [name, old, comment] = index;
        let unique = if old.starts_with("CREATE UNIQUE") { "UNIQUE " } else { "" };
        let own = self.dialect.identifier(&name.as_str().into());
        let sql = format!("CREATE {unique}INDEX {own} ON {} {}", self.exact, definition::body(old));
        connection.run(&sql).map_err(|error| match error.kind {
            ErrorKind::Sql => {
                let message =
                    format!("the index {own} does not fit the new {}: {error}", self.name);
                Error::new(ErrorKind::Sql, message)
                    .with_statement(&sql)
                    .with_hint("drop the index, or keep the columns and keys that it needs")
            }
            _ => error,
        })?;
        let index = TableName { name: name.as_str().into(), ..self.name.clone() };
        set_comment(connection, &format!("INDEX {}", self.dialect.exact().table(&index)), comment)
    }

    /// Restores the comments on the table and on those of its columns that still exist.
    fn restore_comments(
        &self,
        connection: &Connection,
        kind: &str,
        comment: &str,
        mut of_columns: Vec<[String; 2]>,
    ) -> Result<()> {
        set_comment(connection, &format!("{kind} {}", self.exact), comment)?;
        of_columns.retain(|[_, comment]| !comment.is_empty());
        if of_columns.is_empty() {
            return Ok(());
        }
        for [name] in self.rows(connection, "columns", "column_name")? {
            if let Some([_, comment]) =
                of_columns.iter().find(|[old, _]| old.eq_ignore_ascii_case(&name))
            {
                let column = self.dialect.identifier(&name.into());
                set_comment(connection, &format!("COLUMN {}.{column}", self.exact), comment)?;
            }
        }
        Ok(())
    }
}

fn set_comment(connection: &Connection, object: &str, comment: &str) -> Result<()> {
    match comment {
        "" => Ok(()),
        _ => run(connection, &[format!("COMMENT ON {object} IS {}", quoted(comment))]),
    }
}

fn run(connection: &Connection, statements: &[String]) -> Result<()> {
    let run = |sql: &String| connection.run(sql).map_err(|error| error.with_statement(sql));
    statements.iter().try_for_each(run)
}
