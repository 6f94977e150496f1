//! Alters or drops a table, and holds up its readers for as short a time as possible.

use alluvia_plugin_sdk::{ColumnChange, Dialect, Result, TableName, dialect};
use alluvia_postgres_client::Client;

use crate::catalog::{exists, relation_oid};
use crate::dialect::{PostgresSql, quote};
use crate::replace::{Dependants, Relation};
use crate::session::attempt;
use crate::table_lock::changing;

/// How Postgres refuses to change the type of a column that a view reads.
const READ_BY_A_VIEW: &str = "0A000";
/// How Postgres refuses to lock a foreign table, or one that is missing or whose schema is.
const NOT_LOCKABLE: [&str; 3] = ["42809", "42P01", "3F000"];

pub(crate) fn is_possible(
    client: &mut Client,
    table: &TableName,
    changes: &[ColumnChange],
) -> Result<bool> {
    let names = dialect::list(changes, ", ", |change| Ok(quote(change.column.name.as_str())))?;
    let given = format!(
        "WITH given AS (SELECT {} AS oid, ARRAY[{names}]::name[] AS names)",
        relation_oid(table)?
    );
    exists(client, &format!("({given}\n{})", include_str!("alterable.sql")))
}

/// Runs an `ALTER TABLE` or a `DROP TABLE`. Views that stand in the way of a new type are made
/// again around it.
pub(crate) fn table(
    client: &mut Client,
    verb: &str,
    table: &TableName,
    sql: &str,
    seconds: u16,
) -> Result<()> {
    changing(client, verb, table, seconds, |client, wait| {
        // Autovacuum gives way only to a request that waits, and this one holds up no reader.
        let lock =
            format!("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE", PostgresSql.table(table));
        attempt(client, &lock, &NOT_LOCKABLE)?;
        wait.in_short_tries(client, |client| {
            let Some(refusal) = attempt(client, sql, &[READ_BY_A_VIEW])? else { return Ok(()) };
            let relation = Relation::find(client, table)?.ok_or(refusal)?;
            Dependants::of(client, &relation)?.without_views(client, |client| {
                client.execute(sql).map(drop).map_err(|error| error.with_statement(sql))
            })
        })
    })
}
