//! Reads as of one moment, and finds the rows that were written since an earlier one by their `xmin`.

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Result, Snapshot, SnapshotOf, Written};

use alluvia_postgres_client::Client;

use crate::catalog::rows;
use crate::dialect::{PostgresSql, quote};
use crate::give_way::Watch;
use crate::session::{Session, major_version};
use crate::source_tables::{self, Definition};
use crate::syntax::tokens;

const MOMENT: &str = "SELECT txid_snapshot_xmin(s), txid_snapshot_xmax(s), pg_backend_pid() FROM txid_current_snapshot() s";

/// It changes when the server starts. Recovery after one process has crashed is no start, but it resets the statistics.
const STARTED: &str = "SELECT concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), extract(epoch FROM stats_reset))
    FROM pg_stat_archiver";

/// The first version that can limit the time of a whole transaction.
const TRANSACTION_TIMEOUT_FROM: u32 = 17;

/// `xmin` has 32 bits, so two of them can be compared only if they are less than 2^31 apart. The rest is a margin for
/// the transactions that begin while a table is read.
const COMPARABLE: u64 = (1 << 31) - (1 << 27);

/// A snapshot that is open.
#[derive(Default)]
pub(crate) struct Open {
    table: Option<Definition>,
    pub(crate) watch: Option<Watch>,
}

impl Open {
    /// Readies the session for a query. Only a count of a mirrored table's ranges of keys has groups, and the planner
    /// expects as many of them as there are keys. It must count them in memory, and not sort the table on the server's disk.
    pub(crate) fn prepare_for(&self, client: &mut Client, sql: &str) -> Result<()> {
        if self.table.is_some() && tokens(sql).iter().any(|token| token.is("GROUP")) {
            client.execute("SET LOCAL enable_sort = off; SET LOCAL work_mem = '16MB'")?;
        }
        Ok(())
    }
}

/// Starts a snapshot's transaction. The server's limits on its time must not end it while it waits for the destination.
pub(crate) fn begin_sql(client: &Client) -> String {
    let whole = if major_version(client) >= TRANSACTION_TIMEOUT_FROM {
        "; SET LOCAL transaction_timeout = 0"
    } else {
        ""
    };
    format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0{whole}"
    )
}

pub(crate) fn begin(session: &mut Session, of: &SnapshotOf) -> Result<Snapshot> {
    if session.client.in_transaction() {
        return Err(Error::new(ErrorKind::Unsupported, "a transaction is open already"));
    }
    let begun = try_begin(session, of);
    begun.inspect_err(|_| drop(session.client.rollback()))
}

fn try_begin(session: &mut Session, of: &SnapshotOf) -> Result<Snapshot> {
    let (database, connect) = (source_tables::database(session)?, session.siblings());
    if session.started.is_none() && of.table.is_some() {
        session.started = session.client.value(STARTED)?;
    }
    let (client, mut snapshot) = (&mut session.client, Snapshot::default());
    let import =
        of.shared.as_deref().map(|name| format!("SET TRANSACTION SNAPSHOT {};", quote(name)));
    client.begin_with(&format!("{}; {}", begin_sql(client), import.unwrap_or_default()))?;
    let Some(name) = &of.table else {
        session.snapshot = Some(Open::default());
        return Ok(snapshot);
    };
    let moment = rows::<3>(client, &format!("SET LOCAL row_security = off; {MOMENT}"))?;
    let [oldest, next, process] = moment.into_iter().next().unwrap_or_default();
    let table = source_tables::one(session, &database, name)?;
    if let Some(table) = table.as_ref().filter(|table| table.has_row_versions()) {
        let version = format!("{} {oldest} {next}", session.started.as_deref().unwrap_or_default());
        let is_logged = table.leaves().all(|leaf| leaf.is_permanent);
        let since = of.since.as_deref().and_then(|since| written(since, &version, is_logged));
        (snapshot.written, snapshot.version) = (since.unwrap_or_default(), Some(version));
    }
    snapshot.table = table.as_ref().map(Definition::to_source);
    session.snapshot = Some(Open {
        table,
        watch: Some(Watch::start(process, connect, session.client.host().clone())),
    });
    Ok(snapshot)
}

/// The rows that were written between two versions. A version is the time at which the server started, its oldest
/// running transaction, and the one after the last that ended.
fn written(then: &str, now: &str, is_logged: bool) -> Option<Written> {
    let parse = |version: &str| {
        let mut parts = version.split(' ');
        let started = parts.next()?.to_owned();
        Some((started, parts.next()?.parse::<u64>().ok()?, parts.next()?.parse::<u64>().ok()?))
    };
    let ((started, oldest, next), (started_now, _, next_now)) = (parse(then)?, parse(now)?);
    // A server that has restarted may have lost commits, or been put back from a copy of its disk.
    if started != started_now || next_now < next || next_now - oldest >= COMPARABLE {
        return None;
    }
    Some(match oldest == next_now && is_logged {
        true => Written::Nothing,
        // The three lowest numbers are special, and never given to a transaction.
        false => Written::Where(format!("age(xmin) <= age('{}'::xid)", (oldest as u32).max(3))),
    })
}

pub(crate) fn end(session: &mut Session) -> Result<()> {
    let Open { table, watch } = session.snapshot.take().unwrap_or_default();
    let gave_way = watch.is_some_and(Watch::stop);
    let Some(table) = table else { return session.client.rollback() };
    let name = table.name();
    if gave_way {
        let message = format!("the scan of {name} gave way to a statement that needed its lock");
        return Err(
            Error::new(ErrorKind::Retryable, message).with_hint("run again once that is done")
        );
    }
    // A snapshot does not hold for a table that was truncated, rewritten or replaced after it began.
    let file =
        format!("SELECT pg_relation_filenode(to_regclass({}))", quote(&PostgresSql.table(&name)));
    let own_file = table.parts.first().map(|part| part.file.to_string());
    let is_same = match table.is_plain().then(|| session.client.value(&file)) {
        Some(Err(error)) if error.kind != ErrorKind::Sql => return Err(error),
        found => found.is_some_and(|file| file == Ok(own_file)),
    };
    session.client.rollback()?;
    if is_same {
        return Ok(());
    }
    let database = source_tables::database(session)?;
    let read = |client: &mut _| source_tables::named(client, &database, [&name].into_iter());
    match session.client.atomically(read)?.pop().flatten() {
        Some(now) if now.fingerprint == table.fingerprint => Ok(()),
        _ => Err(Error::new(ErrorKind::Retryable, format!("{name} was altered while it was read"))
            .with_hint("run again")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_told_apart_only_while_their_versions_can_be_compared() {
        let since =
            |oldest: u32| Some(Written::Where(format!("age(xmin) <= age('{oldest}'::xid)")));
        assert_eq!(written("7 100 100", "7 100 100", true), Some(Written::Nothing));
        assert_eq!(written("7 100 100", "7 100 100", false), since(100));
        assert_eq!(written("7 90 100", "7 90 100", true), since(90));
        assert_eq!(written("7 4294967396 4294967396", "7 4294967400 4294967400", true), since(100));
        assert_eq!(written("7 100 100", "7 2147483748 2147483748", true), None);
        assert_eq!(written("7 100 100", "7 99 99", true), None);
        assert_eq!(written("7 100 100", "8 100 100", true), None);
        assert_eq!(written("nonsense", "7 100 100", true), None);
    }
}
