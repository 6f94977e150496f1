//! Takes a table's exclusive lock. A request for that lock holds up every later reader while it
//! waits, so it is made in short tries, and readers pass between them.

use std::time::{Duration, Instant};

use alluvia_plugin_sdk::{Result, TableName};
use alluvia_postgres_client::Client;

use crate::dialect::quote;

const LOCK_NOT_AVAILABLE: &str = "55P03";
/// Each try is longer than the last, because readers that overlap would never let a very short one through.
const FIRST_TRY: Duration = Duration::from_millis(50);
const LONGEST_TRY: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(250);

/// How long a change may still wait for its locks.
pub(crate) struct LockWait {
    /// It is `None` under a `swap_timeout` of 0, which Postgres takes to mean no limit.
    limit: Option<Duration>,
}

/// Runs `work` in a transaction, in which no lock is awaited for more than `seconds`. A failure
/// says that one cannot `verb` the table.
pub(crate) fn changing(
    client: &mut Client,
    verb: &str,
    name: &TableName,
    seconds: u16,
    work: impl FnOnce(&mut Client, &LockWait) -> Result<()>,
) -> Result<()> {
    let wait = LockWait { limit: (seconds > 0).then(|| Duration::from_secs(seconds.into())) };
    let outcome = client.atomically(|client| {
        let before = client.value(&format!("SHOW lock_timeout; {}", timeout(wait.limit)))?;
        work(client, &wait)?;
        let before = quote(&before.unwrap_or_default());
        client.execute(&format!("SET LOCAL lock_timeout = {before}")).map(drop)
    });
    outcome.map_err(|mut error| {
        error.message = format!("cannot {verb} {name}: {}", error.message);
        match error.code.as_deref() {
            Some(LOCK_NOT_AVAILABLE) => {
                error.with_hint("another session is using it; wait, or raise `swap_timeout`")
            }
            _ => error,
        }
    })
}

impl LockWait {
    /// Runs `work` until it gets all its locks. A try that does not is undone, and frees those
    /// that it got.
    pub(crate) fn in_short_tries<T>(
        &self,
        client: &mut Client,
        mut work: impl FnMut(&mut Client) -> Result<T>,
    ) -> Result<T> {
        let (began, mut length) = (Instant::now(), FIRST_TRY);
        loop {
            client.execute(&format!("SAVEPOINT try; {}", timeout(Some(length))))?;
            match work(client) {
                Ok(done) => {
                    client.execute(&format!("RELEASE try; {}", timeout(self.limit)))?;
                    return Ok(done);
                }
                Err(error)
                    if error.code.as_deref() == Some(LOCK_NOT_AVAILABLE)
                        && self.limit.is_none_or(|limit| began.elapsed() < limit) => {}
                Err(error) => return Err(error),
            }
            client.execute("ROLLBACK TO try; RELEASE try")?;
            client.host().sleep(PAUSE)?;
            length = LONGEST_TRY.min(length * 2);
        }
    }
}

fn timeout(limit: Option<Duration>) -> String {
    format!("SET LOCAL lock_timeout = {}", limit.unwrap_or_default().as_millis())
}
