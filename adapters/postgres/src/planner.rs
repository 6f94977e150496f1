//! Steers the server's planner where a statement joins a stage with a table.
//!
//! By default the planner takes a page that is read out of order to cost as much as on a spinning disk. It then scans a table of
//! a million rows to find ten thousand keys, which the key's index does in a fraction of the time. The lower cost holds only for
//! the transaction of such a statement, so a user's own queries are planned as the server's settings say.

use alluvia_plugin_sdk::{Result, TableName, Token};
use alluvia_postgres_client::Client;

use crate::syntax::tokens;

const CHEAP_LOOKUPS: &str = "SELECT set_config('random_page_cost', \
    least(current_setting('random_page_cost')::numeric, 1.1)::text, true)";

fn joins_stage(sql: &str) -> bool {
    let tokens = tokens(sql);
    let is_stage =
        |token: &Token<'_>| token.name().is_some_and(|name| TableName::new("", name).is_scratch());
    tokens.iter().any(is_stage)
        && tokens.iter().any(|token| token.is_any(&["JOIN", "USING", "EXISTS", "UPDATE"]))
}

/// Does `work`, which runs `sql`, in a transaction of its own if it needs one for the planner's sake.
pub(crate) fn favouring_indexes<T>(
    client: &mut Client,
    sql: &str,
    work: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    match joins_stage(sql) {
        true => {
            client.atomically(|client| client.execute(CHEAP_LOOKUPS).and_then(|_| work(client)))
        }
        false => work(client),
    }
}

/// Readies the open transaction, if there is one, for `sql`.
pub(crate) fn favour_indexes(client: &mut Client, sql: &str) -> Result<()> {
    match client.in_transaction() {
        true => favouring_indexes(client, sql, |_| Ok(())),
        false => Ok(()),
    }
}
