//! Gives tables a replica identity, without which Postgres neither updates nor deletes published
//! rows. A publication `FOR ALL TABLES` takes in the ledger and the stages too.

use alluvia_plugin_sdk::{Dialect, Error, Result, Step, TableName};
use alluvia_postgres_client::Client;

use crate::alter;
use crate::catalog::{exists, relation_oid};
use crate::dialect::PostgresSql;

const NOT_IN_PREREQUISITE_STATE: &str = "55000";

/// The statement that gives a table the identity `FULL` or `DEFAULT`.
pub(crate) fn identity(table: &TableName, kind: &str) -> String {
    format!("ALTER TABLE {} REPLICA IDENTITY {kind}", PostgresSql.table(table))
}

/// Whether any publication has the table.
pub(crate) fn has(client: &mut Client, table: &TableName) -> Result<bool> {
    let published = format!(
        "(SELECT relid FROM pg_publication, pg_get_publication_tables(pubname) AS published (relid)
          WHERE relid = {} LIMIT 1)",
        relation_oid(table)?
    );
    exists(client, &published)
}

/// Gives a table of the ledger an identity, if it has none and the role may.
pub(crate) fn ensure_identity(client: &mut Client, table: &TableName, seconds: u16) -> Result<()> {
    let lacking = format!(
        "(SELECT oid FROM pg_class c
          WHERE oid = {} AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
              AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))",
        relation_oid(table)?
    );
    match exists(client, &lacking)? {
        true => alter::table(client, "alter", table, &identity(table, "FULL"), seconds),
        false => Ok(()),
    }
}

/// Adds a hint to a step that failed for lack of an identity. An existing model's table is not
/// given one, because the choice affects the size of the log and on the subscribers' speed.
pub(crate) fn explained(error: Error, step: &Step) -> Error {
    let table = match step {
        Step::Update { table, .. } | Step::Delete { table, .. } | Step::Replace { table, .. } => {
            table
        }
        Step::Merge(merge) => &merge.table,
        _ => return error,
    };
    // The server's hint has these words in every language.
    let lacks_identity = error.code.as_deref() == Some(NOT_IN_PREREQUISITE_STATE)
        && error.hint.as_deref().is_some_and(|hint| hint.contains("REPLICA IDENTITY"));
    if !lacks_identity {
        return error;
    }
    error.with_hint(format!(
        "a publication has this table: run `{}`, or give it a primary key",
        identity(table, "FULL")
    ))
}
