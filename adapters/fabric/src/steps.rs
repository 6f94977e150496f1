//! Runs steps, some of which must first ask the warehouse something.

use alluvia_plugin_sdk::dialect::{self, names};
use alluvia_plugin_sdk::{
    Affected, Column, Condition, Connection, Dialect, Error, ErrorKind, Expr, Merge, Query,
    Relation, Result, Select, Source, SqlType, Step, TableName,
};

use crate::catalog;
use crate::dialect::{TransactSql, target};
use crate::error::ALREADY_EXISTS;
use crate::session::Session;

pub(crate) fn apply(session: &mut Session, step: &Step) -> Result<Affected> {
    let mut step = step.clone();
    match &mut step {
        Step::CreateAs { query, .. } | Step::Insert { query, .. } => {
            keep_digits(session, query)?;
        }
        Step::Merge(merge) => {
            if let Relation::Query(query) = &mut merge.source.relation {
                keep_digits(session, query)?;
            }
        }
        _ => {}
    }
    let statements = TransactSql.step(&step)?;
    match &step {
        Step::CreateSchema(_) | Step::CreateTable { if_missing: true, .. } => {
            match session.execute_all(&statements) {
                // Another run created it between the check and the statement.
                Err(error) if error.code.as_deref() == Some(ALREADY_EXISTS) => {
                    Ok(Affected::default())
                }
                outcome => outcome,
            }
        }
        Step::InsertValues { rows, .. } => {
            session.execute_all(&statements).map(|_| Affected::rows(rows.len() as u64))
        }
        Step::Merge(merge) => {
            let (inserted, deleted) = count_changes(session, merge)?;
            let mut affected = session.execute_all(&statements)?;
            (affected.inserted, affected.deleted) = (Some(inserted), Some(deleted));
            Ok(affected)
        }
        Step::Replace { table, stage, .. } => match catalog::attachments(session, table)? {
            attached if attached.is_empty() => session.execute_all(&statements),
            attached => refill(session, table, stage, &attached),
        },
        _ => session.execute_all(&statements),
    }
}

/// A `CAST` of a float to text keeps six digits, so a float bound for a text column is converted
/// in the style that keeps them all. Only the catalog knows which columns are floats.
fn keep_digits(session: &mut Session, query: &mut Query) -> Result<()> {
    let Query::Select(select) = query else { return Ok(()) };
    let Select { from: Some(Source { relation, .. }), columns, .. } = &mut **select else {
        return Ok(());
    };
    let table = match relation {
        Relation::Table(table) => table,
        Relation::Query(inner) => return keep_digits(session, inner),
        _ => return Ok(()),
    };
    let mut known: Option<Vec<Column>> = None;
    for projection in columns {
        let Expr::Cast(value, ty) = &projection.expr else { continue };
        let (Expr::Column(_, name), SqlType::Text) = (&**value, &ty.sql) else { continue };
        if known.is_none() {
            known = session.table(table)?.map(|info| info.columns);
        }
        let is_float =
            |column: &Column| matches!(column.ty.sql, SqlType::Float32 | SqlType::Float64);
        if known.iter().flatten().any(|column| column.name == *name && is_float(column)) {
            let (ty, value) = (TransactSql.column_type(ty)?, TransactSql.expr(value)?);
            projection.expr = Expr::Sql(format!("CONVERT({ty}, {value}, 3)"));
        }
    }
    Ok(())
}

/// How many rows a merge will insert and delete. Fabric's `MERGE` has no `OUTPUT` to say so, but
/// the counts and the merge read one snapshot.
fn count_changes(session: &mut Session, merge: &Merge) -> Result<(u64, u64)> {
    let (source, table) = (dialect::source(&TransactSql, &merge.source)?, target(&merge.table));
    let on = TransactSql.condition(&merge.on)?;
    let mut counts = (0, 0);
    if let Some(insert) = &merge.insert {
        let when = TransactSql.condition(&Condition::All(insert.when.iter().cloned().collect()))?;
        counts.0 = session.count(&format!(
            "SELECT COUNT_BIG(*) FROM {source} WHERE {when} \
             AND NOT EXISTS (SELECT 1 FROM {table} WHERE {on})"
        ))?;
    }
    if let Some(when) = &merge.delete {
        let when = TransactSql.condition(when)?;
        let sql = format!("SELECT COUNT_BIG(*) FROM {source} JOIN {table} ON {on} WHERE {when}");
        counts.1 = session.count(&sql)?;
    }
    Ok(counts)
}

/// Replaces the rows of a table that must not be dropped, because of what is `attached` to it.
fn refill(
    session: &mut Session,
    table: &TableName,
    stage: &TableName,
    attached: &[String],
) -> Result<Affected> {
    let columns = session.table(table)?.map(|info| info.columns).unwrap_or_default();
    if session.table(stage)?.is_none_or(|info| info.columns != columns) {
        let attached = attached.join(" and ");
        let message = format!("the columns of {table} change, so it would lose its {attached}");
        return Err(Error::new(ErrorKind::Sql, message)
            .with_hint("remove them from the table, run again, and then set them anew"));
    }
    let columns: Vec<_> = columns.into_iter().map(|column| column.name).collect();
    let columns = names(&TransactSql, &columns);
    let (table, stage) = (TransactSql.table(table), TransactSql.table(stage));
    session.execute_all(&[
        // DELETE would spare the rows that row security hides.
        format!("TRUNCATE TABLE {table}"),
        format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {stage}"),
    ])
}
