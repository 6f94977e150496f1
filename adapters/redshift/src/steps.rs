//! Runs the host's steps. Some must read the catalog first, or count their own rows.

use alluvia_plugin_sdk::{
    Affected, Dialect, ErrorKind, Merge, Query, Result, Select, Step, TableName, dialect,
};

use crate::dialect::{Merging, Plain, RedshiftSql, SQL};
use crate::session::Session;
use crate::{catalog, read, replace, types};

pub(crate) fn counted(rows: Option<u64>) -> Affected {
    rows.map_or_else(Affected::default, Affected::rows)
}

pub(crate) fn apply(session: &mut Session, step: &Step) -> Result<Affected> {
    let statements = SQL.step(step)?;
    let only = || statements.concat();
    match step {
        Step::CreateSchema(schema) => {
            create_missing(session, &only(), |session| catalog::has_schema(session, schema))?;
        }
        Step::CreateTable { table, if_missing: true, .. } => {
            create_missing(session, &only(), |session| {
                Ok(catalog::table(session, table)?.is_some())
            })?;
        }
        Step::CreateAs { table, query, .. } => {
            let sql = match query {
                Query::Select(select) if only().contains("MD5(") => typed(session, select, step)?,
                _ => only(),
            };
            let rows = session.write_repeatable(&sql)?;
            widen(session, table)?;
            return Ok(counted(rows));
        }
        Step::CreateTable { .. } | Step::DropTable(_) | Step::DropView(_) => {
            session.write_repeatable(&only())?;
        }
        Step::CreateView { view, .. } => {
            session.atomically(|session| replace::view(session, view, &statements))?;
        }
        Step::Replace { table, stage, .. } => {
            session.atomically(|session| replace::table(session, table, stage, &statements))?;
        }
        Step::Merge(clauses) => return session.atomically(|session| merge(session, clauses)),
        _ => return statements.iter().try_fold(None, |_, sql| session.write(sql)).map(counted),
    }
    Ok(Affected::default())
}

/// Creates an object if it is missing. `IF NOT EXISTS` alone needs the right to create even what
/// exists, and can lose a race.
fn create_missing(
    session: &mut Session,
    sql: &str,
    exists: impl Fn(&mut Session) -> Result<bool>,
) -> Result<()> {
    if exists(session)? {
        return Ok(());
    }
    match session.write_repeatable(sql) {
        Err(error) if !exists(session).unwrap_or(false) => Err(error),
        _ => Ok(()),
    }
}

/// Writes a step that hashes columns. It needs their types, because each has its own cast to text.
fn typed(session: &mut Session, select: &Select, step: &Step) -> Result<String> {
    let sql = SQL.select(&Select { from: select.from.clone(), ..Select::default() });
    let known = match select.from {
        Some(_) => read::columns(&session.client.describe(&sql?, None)?.0.fields),
        None => Vec::new(),
    };
    Ok(RedshiftSql { known: &known }.step(step)?.concat())
}

/// `CREATE TABLE AS` makes `'new'` a `VARCHAR(3)`, which a later run's `'shipped'` would not fit.
fn widen(session: &mut Session, table: &TableName) -> Result<()> {
    // Redshift cannot change a column's type inside a transaction.
    if table.is_temporary() || session.client.in_transaction() {
        return Ok(());
    }
    let columns = catalog::table(session, table)?.map(|info| info.columns).unwrap_or_default();
    for column in columns.iter().filter(|column| catalog::is_narrow(column)) {
        let (table, name) = (SQL.table(table), SQL.identifier(&column.name));
        let sql = format!("ALTER TABLE {table} ALTER COLUMN {name} TYPE {}", types::WIDEST_TEXT);
        match session.write_repeatable(&sql) {
            Err(error) if error.kind == ErrorKind::Sql => {
                session.client.host().warn(format!("column {name} stays {}: {error}", column.ty));
            }
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

fn merge(session: &mut Session, merge: &Merge) -> Result<Affected> {
    let count = |from: String| format!("SELECT COUNT(*) FROM {from}");
    let (stored, incoming) =
        (count(SQL.table(&merge.table)), count(dialect::source(&SQL, &merge.source)?));
    let (mut inserted, mut updated, mut deleted) = (0, 0, 0);
    match Merging::of(merge)? {
        // Redshift does not say how many rows it inserted, but counts a whole table cheaply.
        Merging::Statement(sql) => {
            let before = session.count(&stored)?;
            session.write(&sql)?;
            inserted = session.count(&stored)?.saturating_sub(before);
            updated = session.count(&incoming)?.saturating_sub(inserted);
        }
        Merging::Plain(statements) => {
            for (part, sql) in statements {
                let rows = session.write(&sql)?.unwrap_or(0);
                match part {
                    Plain::Delete => deleted = rows,
                    Plain::Insert => inserted = rows,
                    Plain::Update => updated = rows,
                    Plain::LateUpdate => {
                        updated =
                            rows.min(session.count(&incoming)?.saturating_sub(inserted + deleted));
                    }
                }
            }
        }
    }
    let mut affected = Affected::rows(inserted + updated + deleted);
    (affected.inserted, affected.deleted) = (Some(inserted), Some(deleted));
    Ok(affected)
}
