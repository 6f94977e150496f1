//! Fixes the moment at which a run stops, and works out how each table can reach it.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use alluvia_plugin_sdk::change_log::{LoggedTable, Standing, Subscriber};
use alluvia_plugin_sdk::{Error, ErrorKind, Result, TableName};
use alluvia_postgres_client::Client;

use super::position::{Position, lsn};
use super::publication::Publication;
use super::slot::Names;
use crate::catalog::rows;
use crate::lock::hash;
use crate::snapshot;
use crate::source_tables::{self, Definition};

/// How long a table that joins the log waits for the transactions that are writing to it.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(5);

/// A run's stop. Its snapshot lasts as long as the client's transaction.
pub(super) struct Stop {
    /// It resumes where tables that join do. Those that follow the log learn their own place from it.
    pub position: Position,
    pub snapshot: String,
    pub definitions: HashMap<TableName, Definition>,
}

/// What is known before the snapshot is taken.
pub(super) struct Before<'a> {
    pub names: &'a Names,
    pub database: &'a str,
    pub confirmed: u64,
    pub subscribers: &'a [Subscriber],
    pub tables: &'a [Option<Definition>],
}

fn fingerprint(table: &Definition, publication: Option<&Publication>) -> Option<String> {
    let membership = publication?.membership(table)?;
    Some(format!("{:016x}", hash(&format!("{} {membership}", table.fingerprint))))
}

fn current(client: &mut Client, function: &str) -> Result<u64> {
    let at = client.value(&format!("SELECT {function}()"))?.as_deref().and_then(lsn);
    at.ok_or_else(|| Error::new(ErrorKind::Internal, "the server gave no position in its log"))
}

impl Before<'_> {
    pub(super) fn fix_stop(&self, client: &mut Client) -> Result<(Stop, Vec<Option<LoggedTable>>)> {
        let publication = Publication::read(client, &self.names.publication)?;
        let earlier: Vec<_> =
            self.tables.iter().map(|it| fingerprint(it.as_ref()?, publication.as_ref())).collect();
        let resume = current(client, "pg_current_wal_insert_lsn")?;
        let follows =
            |at: usize, end| self.follows(&self.subscribers[at], earlier[at].as_ref(), end);
        let joining = self
            .tables
            .iter()
            .enumerate()
            .filter(|(at, _)| earlier[*at].is_some() && !follows(*at, resume));
        let busy = outlast_writers(client, joining.filter_map(|(_, table)| table.as_ref()))?;

        client.begin_with(&snapshot::begin_sql(client))?;
        let sql =
            "SELECT pg_export_snapshot(), txid_current_snapshot(), pg_current_wal_insert_lsn()";
        let [snapshot, seen, end] = rows(client, sql)?.pop().unwrap_or_default();
        let position = lsn(&end).and_then(|end| Position::of_snapshot(resume, end, &seen));
        let position = position
            .ok_or_else(|| Error::new(ErrorKind::Internal, "the server gave no snapshot"))?;
        let names = self.subscribers.iter().map(|subscriber| &subscriber.table);
        let definitions = source_tables::named(client, self.database, names)?;
        let publication = Publication::read(client, &self.names.publication)?;
        await_flush(client, position.end)?;

        let logged = |(at, table): (usize, &Option<Definition>)| {
            let (table, subscriber) = (table.as_ref()?, &self.subscribers[at]);
            let now = fingerprint(table, publication.as_ref());
            let standing = match table.not_logged() {
                Some(why) => Standing::Apart(why),
                None if !table.has_key(&subscriber.key) => Standing::Apart("its rows are not matched by its own key".to_owned()),
None if publication.as_ref().is_some_and(|it| it.hides_partitions_of(table)) => {
Standing::Apart("its publication has publish_via_partition_root, which hides dropped partitions".to_owned())
}
None if now.is_none() => Standing::Apart(self.why_unpublished(table)),
                None if self.follows(subscriber, now.as_ref(), position.end) => Standing::Follows,
                None => {
                    let has_waited =
                        now == earlier[at] && !table.leaves().any(|leaf| busy.contains(&leaf.oid));
                    let has_gap = subscriber
                        .position
                        .as_deref()
                        .and_then(Position::parse)
                        .is_some_and(|it| !self.reaches(&it, position.end));
                    Standing::Joins { position: has_waited.then(|| position.to_string()), has_gap }
                }
            };
            Some(LoggedTable::new(table.to_source(), now.unwrap_or_default(), standing))
        };
        let tables = definitions.iter().enumerate().map(logged).collect();
        let definitions =
            definitions.into_iter().flatten().map(|table| (table.name(), table)).collect();
        Ok((Stop { position, snapshot, definitions }, tables))
    }

    fn follows(&self, subscriber: &Subscriber, fingerprint: Option<&String>, end: u64) -> bool {
        let position = subscriber.position.as_deref().and_then(Position::parse);
        subscriber.fingerprint.as_ref() == fingerprint
            && position.is_some_and(|it| self.reaches(&it, end))
    }

    /// Whether the slot has the log from a position on. One past the `end` is from before the server was restored.
    fn reaches(&self, position: &Position, end: u64) -> bool {
        self.confirmed <= position.resume && position.end <= end
    }

    fn why_unpublished(&self, table: &Definition) -> String {
        match table.leaves().find(|leaf| !leaf.is_owned) {
            _ if !self.names.owns_publication => {
                format!("the publication {} lacks it", self.names.publication)
            }
            Some(leaf) => format!("only its owner, {}, may publish it", leaf.owner),
            None => "it was locked, and could not be published yet".to_owned(),
        }
    }
}

/// Waits for the transactions that are writing to these tables, and gives the OIDs of those whose writers go on.
///
/// Such a transaction may have written before its table was published, or have its commit in the log already though no
/// snapshot sees it yet. Neither the scan nor the log would then give its rows.
fn outlast_writers<'a>(
    client: &mut Client,
    tables: impl Iterator<Item = &'a Definition>,
) -> Result<BTreeSet<u32>> {
    let oids = Vec::from_iter(tables.flat_map(Definition::leaves).map(|leaf| leaf.oid.to_string()))
        .join(", ");
    if oids.is_empty() {
        return Ok(BTreeSet::new());
    }
    // A transaction that is prepared keeps its locks under another number, so all of those count as old.
    let sql = format!(
        "SELECT relation, virtualtransaction, pid FROM pg_locks
        WHERE relation IN ({oids}) AND granted AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    );
    let (began, first) = (Instant::now(), rows::<3>(client, &sql)?);
    let mut writers = first.clone();
    while !writers.is_empty() && began.elapsed() < PATIENCE {
        client.host().sleep(PAUSE.max(began.elapsed() / 4))?;
        writers = rows(client, &sql)?;
        writers.retain(|writer| writer[2].is_empty() || first.contains(writer));
    }
    Ok(writers.iter().filter_map(|[table, ..]| table.parse().ok()).collect())
}

/// Waits until the log is on disk up to `end`. Only then can it be streamed, and no crash can take it back.
fn await_flush(client: &mut Client, end: u64) -> Result<()> {
    let began = Instant::now();
    let mut has_asked = false;
    while current(client, "pg_current_wal_flush_lsn")? < end {
        // The end of the log may be an open transaction's, which nothing flushes until someone commits.
        if !std::mem::replace(&mut has_asked, true) {
            client.siblings()()?.execute("SELECT txid_current()")?;
        }
        client.host().sleep(PAUSE.max(began.elapsed() / 8))?;
    }
    Ok(())
}
