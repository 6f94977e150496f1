//! Keeps a session's state away from a connection pooler, which may give each transaction another connection to the
//! server. Whatever a transaction leaves on that connection reaches other applications.

use std::time::Duration;

use alluvia_plugin_sdk::{Error, ErrorKind, Result, Token};
use alluvia_postgres_client::{Client, leaves_open, statements};

use crate::syntax::tokens;

/// On a direct connection these two settings come from our own login. A pooler logs in by itself,
/// and sets them later if at all.
const IS_DIRECT: &str = "SELECT 1 FROM pg_settings
    WHERE name IN ('application_name', 'client_encoding') AND source = 'client' HAVING count(*) = 2";

/// The SQLSTATEs of a statement, or a procedure, that cannot run inside a transaction.
const NEEDS_NO_TRANSACTION: [&str; 2] = ["25001", "2D000"];

const DIRECT_ADDRESS: &str = "use the server's direct address; or, if the pooler gives each client \
    a session of its own, set `pool_mode: session`";

/// Whether a new session goes through a pooler that lends out its server connection between
/// transactions. Where that cannot be found out it is assumed, since that is the safe way to err.
pub(crate) fn shares_its_connection(client: &mut Client) -> Result<bool> {
    match client.value(IS_DIRECT) {
        Ok(Some(_)) => Ok(false),
        Err(error) if error.kind != ErrorKind::Sql => Err(error),
        _ => Ok(!keeps_its_backend(client)?),
    }
}

/// Whether this client and a second one each keep a backend of their own, as in session mode. They
/// ask in an uneven order, which no pooler that takes its connections in turn could follow.
fn keeps_its_backend(client: &mut Client) -> Result<bool> {
    const TURNS: &str = "01100010111101000110";
    const BACKEND: &str = "SELECT pg_backend_pid()";
    let Ok(mut other) = client.siblings()() else { return Ok(false) };
    let mut seen = [None, None];
    for turn in TURNS.bytes().map(|turn| usize::from(turn == b'1')) {
        let backend = match turn {
            0 => client.value(BACKEND)?,
            // A full pool may never serve the second client.
            _ => other.value_within(BACKEND, Duration::from_secs(2)),
        };
        let has_moved = seen[turn].is_some() && backend != seen[turn];
        if backend.is_none() || has_moved || backend == seen[1 - turn] {
            return Ok(false);
        }
        seen[turn] = backend;
    }
    Ok(true)
}

/// Runs a user's SQL with `run`, unless it needs a session of its own and there is a pooler.
pub(crate) fn guarded<T>(
    client: &mut Client,
    sql: &str,
    run: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    if !client.is_pooled() {
        return run(client);
    }
    if statements(&tokens(sql)).into_iter().any(needs_session) {
        let message = "this SQL needs a session of its own, which a pooler does not give";
        return Err(Error::new(ErrorKind::Config, message).with_hint(DIRECT_ADDRESS));
    }
    let is_alone = !client.in_transaction();
    run(client).map_err(|error| match error.code.as_deref() {
        Some(code) if is_alone && NEEDS_NO_TRANSACTION.contains(&code) => {
            error.with_hint(format!("behind a pooler every statement is in one; {DIRECT_ADDRESS}"))
        }
        _ => error,
    })
}

/// Whether the statement would leave something on the server's connection after its transaction,
/// or would take over the transaction in which our settings hold.
fn needs_session(statement: &[Token<'_>]) -> bool {
    let word = |at: usize, words: &[&str]| statement.get(at).is_some_and(|it| it.is_any(words));
    let pair = |at, first: &[&str], second: &[&str]| word(at, first) && word(at + 1, second);
    let has = |first, second| (0..statement.len()).any(|at| pair(at, first, second));
    let sets_for_session = |at: usize| {
        let closes = |token: &Token<'_>| token.is(")") && token.depth == statement[at].depth;
        pair(at, &["set_config"], &["("])
            && statement[at + 1..].iter().position(closes).is_some_and(|n| !word(at + n, &["TRUE"]))
    };
    leaves_open(statement).is_some()
        || word(0, &["SET", "RESET"]) && !word(1, &["LOCAL", "TRANSACTION", "CONSTRAINTS"])
        || (0..statement.len()).any(sets_for_session)
        || word(0, &["PREPARE", "LISTEN"])
        || word(0, &["DECLARE"]) && has(&["WITH"], &["HOLD"])
        || has(&["TEMP", "TEMPORARY"], &["TABLE", "VIEW", "SEQUENCE"])
            && !has(&["COMMIT"], &["DROP"])
        || has(&["pg_advisory_lock", "pg_try_advisory_lock", "pg_advisory_lock_shared"], &["("])
}
