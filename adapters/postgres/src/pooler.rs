//! Working behind a connection pooler, which may give each transaction another connection to the
//! server. Whatever a transaction leaves on that connection reaches other applications.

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

/// Whether a new session goes through a pooler. It is assumed to if the server will not say.
pub(crate) fn is_in_between(client: &mut Client) -> Result<bool> {
    match client.value(IS_DIRECT) {
        Err(error) if error.kind != ErrorKind::Sql => Err(error),
        found => Ok(!matches!(found, Ok(Some(_)))),
    }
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
    if let Some(what) = statements(&tokens(sql)).into_iter().find_map(needs_session) {
        let message = format!("{what} needs a direct address, and this connector's is a pooler's");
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

/// Names what the statement would leave on the server's connection after its transaction.
fn needs_session(statement: &[Token<'_>]) -> Option<&'static str> {
    let word = |at: usize, words: &[&str]| statement.get(at).is_some_and(|it| it.is_any(words));
    let follow = |first: &[&str], second: &[&str]| {
        (0..statement.len()).any(|at| word(at, first) && word(at + 1, second))
    };
    let sets_for_session = |at: usize| {
        let mut call = statement[at + 1..].iter();
        let end = call.position(|token| token.is(")") && token.depth == statement[at].depth);
        end.is_some_and(|end| !word(at + end, &["TRUE"]))
    };
    let calls = |function| {
        (0..statement.len()).filter(move |at| word(*at, &[function]) && word(at + 1, &["("]))
    };
    let session_locks = ["pg_advisory_lock", "pg_try_advisory_lock", "pg_advisory_lock_shared"];
    Some(match () {
        () if leaves_open(statement).is_some() => "beginning or ending a transaction in SQL",
        () if word(0, &["SET", "RESET"]) && !word(1, &["LOCAL", "TRANSACTION", "CONSTRAINTS"])
            || calls("set_config").any(sets_for_session) =>
        {
            "a setting that outlasts its transaction"
        }
        () if word(0, &["PREPARE", "LISTEN"])
            || follow(&["WITH"], &["HOLD"]) && word(0, &["DECLARE"]) =>
        {
            "a statement that outlasts its transaction"
        }
        () if follow(&["TEMP", "TEMPORARY"], &["TABLE", "VIEW", "SEQUENCE"])
            && !follow(&["COMMIT"], &["DROP"]) =>
        {
            "a temporary table"
        }
        () if follow(&session_locks, &["("]) => "a session's advisory lock",
        () => return None,
    })
}
