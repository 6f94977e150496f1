//! Reads one large table over several connections, all on one snapshot. A query runs in a single
//! process of the server, which is slower than anything that follows it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use alluvia_plugin_sdk::{Error, ErrorKind, Result, RowSink};
use alluvia_postgres_client::Client;

use super::scan::{Scan, is_plain};
use super::{Batch, Shape};
use crate::dialect::quote;
use crate::session::Streams;

/// Below this size, further connections cost more than they save.
const LARGE_BYTES: u64 = 32 << 20;
/// Streams take parts as they come free, so that they finish together.
const PARTS_PER_STREAM: u64 = 16;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const NO_WORKERS: &str = "SET LOCAL max_parallel_workers_per_gather = 0";
/// No part may fall back to reading the whole table, or be compiled anew.
const BY_RANGES: &str = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off";

/// A snapshot's transaction goes on after the scan.
const AS_BEFORE: &str =
    "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL max_parallel_workers_per_gather TO DEFAULT";

/// A query that gives the table's pages if it is large and can be read by ranges, else no row.
pub(super) fn large_table(scan: &Scan<'_>) -> String {
    format!(
        "SELECT pg_relation_size(c.oid) / current_setting('block_size')::bigint
         FROM pg_class c JOIN pg_am m ON m.oid = relam
         WHERE c.oid = to_regclass({}) AND relkind IN ('r', 'm') AND amname = 'heap'
           AND relpersistence <> 't' AND NOT relrowsecurity
           AND has_table_privilege(c.oid, 'SELECT') AND pg_relation_size(c.oid) >= {LARGE_BYTES}",
        quote(&scan.table)
    )
}

/// Sends the scan's rows and gives their number, or sends nothing if it must not be split.
pub(super) fn read(
    client: &mut Client,
    streams: &Streams,
    scan: &Scan<'_>,
    shape: &Shape,
    out: &RowSink,
) -> Result<Option<u64>> {
    let outcome = match Start::take(client, scan, streams.in_snapshot) {
        Ok(Some(start)) => {
            let step = start.pages.div_ceil(streams.count as u64 * PARTS_PER_STREAM);
            let (next, rows, failure) = Default::default();
            Parts { scan, shape, out, start, step, next, rows, failure }
                .read(client, streams)
                .map(Some)
        }
        // Whatever the server refused here, the query itself may still be allowed.
        Err(error) if error.kind != ErrorKind::Sql || streams.in_snapshot => Err(error),
        _ => Ok(None),
    };
    let ended = if streams.in_snapshot { client.undo(AS_BEFORE) } else { client.rollback() };
    outcome.and_then(|rows| ended.map(|()| rows))
}

/// What the first session saw, which the others must see too.
struct Start {
    snapshot: String,
    pages: u64,
    settings: Option<String>,
}

impl Start {
    fn take(client: &mut Client, scan: &Scan<'_>, in_snapshot: bool) -> Result<Option<Self>> {
        let begin = if in_snapshot { "" } else { BEGIN };
        // Planning locks the table, so that its pages stay where they are until the end.
        let explain = format!("{begin}; {NO_WORKERS}; EXPLAIN (VERBOSE, FORMAT JSON) {}", scan.sql);
        if !client.value(&explain)?.is_some_and(|plan| is_plain(&plan)) {
            return Ok(None);
        }
        let pages = client.value(&large_table(scan))?.and_then(|pages| pages.parse().ok());
        let snapshot = client.value(&format!("{BY_RANGES}; SELECT pg_export_snapshot()"))?;
        let settings = client.value(&settings(scan))?;
        Ok(pages.zip(snapshot).map(|(pages, snapshot)| Self { snapshot, pages, settings }))
    }

    /// Puts another session on the snapshot, and says whether it would read the same rows.
    fn join(&self, client: &mut Client, scan: &Scan<'_>) -> Result<bool> {
        // It must not queue behind someone who waits for the first session's lock.
        let sql = format!(
            "{BEGIN}; SET TRANSACTION SNAPSHOT {}; {NO_WORKERS}; {BY_RANGES};
             SET LOCAL lock_timeout = 1000; SELECT FROM {} LIMIT 0; {}",
            quote(&self.snapshot),
            scan.table,
            settings(scan)
        );
        Ok(client.value(&sql)? == self.settings)
    }
}

/// A query for the settings that affect the rows, which a hook may have changed in one session.
fn settings(scan: &Scan<'_>) -> String {
    format!(
        "SELECT ROW(current_user, to_regclass({})::oid, array_agg(current_setting(name)))
         FROM unnest(ARRAY['search_path', 'TimeZone', 'DateStyle', 'IntervalStyle', 'bytea_output',
             'extra_float_digits', 'lc_monetary', 'standard_conforming_strings', 'array_nulls',
             'transform_null_equals', 'timezone_abbreviations', 'client_encoding']) AS name",
        quote(&scan.table)
    )
}

/// The ranges of pages, and what has come of reading them.
struct Parts<'a> {
    scan: &'a Scan<'a>,
    shape: &'a Shape,
    out: &'a RowSink,
    start: Start,
    step: u64,
    next: AtomicU64,
    rows: AtomicU64,
    failure: OnceLock<Error>,
}

impl Parts<'_> {
    fn read(self, client: &mut Client, streams: &Streams) -> Result<u64> {
        std::thread::scope(|scope| {
            for _ in 1..streams.count {
                // A stream that cannot start leaves its parts to the others.
                scope.spawn(|| {
                    if let Ok(mut client) = (streams.connect)()
                        && self.start.join(&mut client, self.scan) == Ok(true)
                    {
                        self.work(&mut client);
                    }
                });
            }
            self.work(client);
        });
        self.failure.into_inner().map_or(Ok(self.rows.into_inner()), Err)
    }

    fn work(&self, client: &mut Client) {
        if let Err(error) = self.read_parts(client) {
            self.failure.get_or_init(|| error);
        }
    }

    fn read_parts(&self, client: &mut Client) -> Result<()> {
        let mut batch = Batch::new(self.shape, self.out);
        loop {
            let first = self.next.fetch_add(self.step, Ordering::Relaxed);
            if first >= self.start.pages {
                return batch.send();
            }
            let end = Some(first + self.step).filter(|end| *end < self.start.pages);
            let (part, _) = client.describe(&self.scan.of_pages(first, end), None)?;
            if part.fields != self.shape.fields {
                return Err(Error::new(
                    ErrorKind::Retryable,
                    "the query's columns changed as it began",
                ));
            }
            let rows =
                client.stream(&part, &self.shape.binary, |row| match self.failure.get() {
                    None => batch.push(row),
                    Some(_) => Err(Error::new(ErrorKind::Internal, "another stream failed")),
                })?;
            self.rows.fetch_add(rows.unwrap_or(0), Ordering::Relaxed);
        }
    }
}
