//! Reads a query's rows: directly if they are few, and otherwise by `UNLOAD` or a cursor.

mod text;
mod unload;

use alluvia_plugin_sdk::{Column, Result, RowSink, SqlType};
use alluvia_postgres_client::{Client, Field, Row};

use crate::session::Session;
use crate::syntax::outline;
use crate::types;
use text::Reader;

/// The most that a cluster of one node lets a `FETCH` ask for.
const FETCH_ROWS: u64 = 1000;

pub(crate) fn columns(fields: &[Field]) -> Vec<Column> {
    let column = |field: &Field| match types::padded_width(field) {
        Some(width) => Column::native(&*field.name, SqlType::Text, format!("character({width})")),
        None => Column::new(&*field.name, types::of_field(field).unwrap_or(SqlType::Text)),
    };
    fields.iter().map(column).collect()
}

pub(crate) fn query(session: &mut Session, sql: &str, out: &RowSink) -> Result<Option<u64>> {
    session.find_schema()?;
    let (outline, most) = (outline(sql), session.config.unload_rows);
    let has = |word: &str| outline.iter().any(|piece| piece == word);
    let may_be_large = !session.client.in_transaction() && !is_small(&outline, most);
    let explain = may_be_large.then(|| format!("EXPLAIN {sql}"));
    let (statement, plan) = session.client.describe(sql, explain.as_deref())?;
    out.start(columns(&statement.fields))?;
    if expected_rows(&plan).is_none_or(|rows| rows <= most) {
        return session.guarded(|session| Reader::new(&statement, out)?.all(&mut session.client));
    }
    // The files of an UNLOAD would not keep the order of the rows.
    if !has("ORDER")
        && let Some(rows) = unload::read(session, sql, &statement.fields, out)?
    {
        return Ok(Some(rows));
    }
    session.reading(|session| by_cursor(&mut session.client, sql, out))
}

pub(crate) fn statement(client: &mut Client, sql: &str, out: &RowSink) -> Result<Option<u64>> {
    let (statement, _) = client.describe(sql, None)?;
    out.start(columns(&statement.fields))?;
    let run = |client: &mut Client| Reader::new(&statement, out)?.all(client);
    if statement.fields.is_empty() { client.committing(run) } else { run(client) }
}

/// Whether the text alone shows that no plan is needed, as for the host's counts and samples.
fn is_small(outline: &[String], most: u64) -> bool {
    let words: Vec<_> = outline.iter().map(String::as_str).collect();
    match words.as_slice() {
        _ if words.contains(&"INTO") => true,
        [.., "LIMIT", limit] if limit.parse().is_ok_and(|limit: u64| limit <= most) => true,
        ["SELECT", "COUNT" | "MIN" | "MAX", "(", ..] => !words.contains(&"GROUP"),
        ["SELECT" | "WITH" | "(", ..] => false,
        _ => true,
    }
}

/// The planner's guess, from a first line such as `XN Seq Scan on t  (cost=0.00..0.11 rows=11 …`.
fn expected_rows(plan: &[Row]) -> Option<u64> {
    let (_, rest) = plan.first()?.first()?.rsplit_once(" rows=")?;
    let rows: f64 = rest.split(' ').next()?.parse().ok()?;
    Some(rows as u64)
}

/// The leader keeps the result, so a slow destination does not hold a slot of the query queue.
fn by_cursor(client: &mut Client, sql: &str, out: &RowSink) -> Result<Option<u64>> {
    client.execute(&format!("DECLARE alluvia_rows CURSOR FOR {sql}"))?;
    let fetch = format!("FETCH FORWARD {FETCH_ROWS} FROM alluvia_rows");
    let (fetch, _) = client.describe(&fetch, None)?;
    let (mut reader, mut total) = (Reader::new(&fetch, out)?, 0);
    loop {
        let rows = reader.read(client)?;
        total += rows;
        if rows < FETCH_ROWS {
            return reader.finish().map(|()| Some(total));
        }
    }
}
