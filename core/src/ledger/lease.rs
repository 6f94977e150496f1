//! A lease is the lock that we use in warehouses that have no locks. Each target's lease is a one-row table of its own,
//! because some warehouses report a conflict whenever two transactions update the same table.
//!
//! Holding the lease only saves other runs from wasting work. Correctness comes from the fence: every commit renews the
//! lease, and the renewal fails once another run has taken the lease, whatever any clock says.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use alluvia_abi::{
    Affected, Comparison, Condition, Expr, Layout, Line, LockReply, Query, Request, Select,
    SqlType, Step, TableName, Value,
};

use super::tables::{RENEWALS, encode, update, update_one};
use super::{Address, Contents, Journal, Ledger, digest};
use crate::clock::{self, SECOND};
use crate::host::Connection;
use crate::plan::sql::{
    all, any_row_where, cast, column, delete, greater, is, literal, named, not, null_of, select,
    table, unnamed,
};
use crate::{Cause, Result, failpoint};

#[derive(Clone, Debug)]
pub(crate) struct Lease {
    table: TableName,
    /// Describes the holder, and ends in a random token that makes it unique.
    holder: String,
    ledger: Ledger,
    /// The time up to which a renewal has promised it. No later one takes that back.
    promised: Arc<AtomicI64>,
}

impl Lease {
    /// How long a lease lasts unless renewed. Runs wait longer than this by default, so a crashed run blocks nobody.
    const LENGTH: Duration = Duration::from_secs(45);

    /// The same, unless a test needs another.
    pub(crate) fn length() -> Duration {
        match ["short_leases", "no_time_passes"].map(failpoint::is_set) {
            [true, _] => Duration::from_secs(3),
            [_, true] => Duration::from_secs(3600),
            _ => Self::LENGTH,
        }
    }

    pub(crate) fn new(address: &Address, holder: &str) -> Self {
        let (holder, ledger) = (format!("{holder} #{}", clock::token()), address.ledger.clone());
        Self { table: address.lease(), holder, ledger, promised: Arc::default() }
    }

    /// The lines that take the lease if it was released and no commit has followed number `sequence`, and fail otherwise.
    pub(crate) fn claim(&self, address: &Address, sequence: i64) -> Vec<Line> {
        let is_free = || is("expires", 0);
        let ours = vec![("holder", self.holder.as_str().into()), ("expires", self.expiry().into())];
        vec![
            // Even an update that matches no rows can abort the holder's commit, or wait for it.
            Line::Require(any_row_where(&self.table, is_free()).into()),
            Line::Execute(update(self.table.clone(), ours, is_free())),
            Line::Require(self.is_claimed(address, sequence)),
        ]
    }

    /// A query that gives a row if [`claim`](Self::claim) has succeeded.
    pub(crate) fn is_claimed(&self, address: &Address, sequence: i64) -> Query {
        // A commit in the lease's row may not have reached the ledger's tables. Its number begins its JSON.
        let bound = |comparison, after: char| {
            let [journal, start] =
                [column("journal"), literal(format!("{{\"sequence\":{sequence}{after}"))]
                    .map(|text| Expr::Bytewise(Box::new(text)));
            Condition::Compare(journal, comparison, start)
        };
        let is_copied = all([bound(Comparison::GreaterOrEqual, ','), bound(Comparison::Less, '-')]);
        let later = Select { limit: None, ..address.later_head(sequence) };
        let tests = [
            self.is_ours(),
            Condition::Any(vec![Condition::IsNull(column("journal")), is_copied]),
            not(Condition::Exists(Box::new(later))),
        ];
        any_row_where(&self.table, all(tests)).into()
    }

    /// The lines that begin a commit: they renew the lease and store any `journal`, or fail if the lease was lost. One that
    /// `releases` takes effect when its transaction does.
    pub(crate) fn fence(&self, journal: Option<&Journal>, releases: bool) -> Result<[Line; 2]> {
        let mut set = vec![("expires", if releases { 0 } else { self.expiry() }.into())];
        set.extend(journal.map(encode).transpose()?.map(|json| ("journal", json)));
        Ok([
            Line::Execute(update(self.table.clone(), set, self.is_ours())),
            Line::Require(any_row_where(&self.table, self.is_ours()).into()),
        ])
    }

    /// Makes every renewal from now on last until at least so long from now.
    pub(crate) fn promise(&self, time: Duration) {
        self.promised.store(from_now(time), Ordering::Relaxed);
    }

    /// Extends the lease without touching its row, which the holder's open transaction has changed.
    pub(crate) fn renew_aside(&self, connection: &mut Connection) -> Result<()> {
        let step = self.ledger.insert(
            &RENEWALS,
            vec![vec![self.holder.as_str().into(), from_now(Self::LENGTH).into()]],
        );
        if connection.execute(step.clone()).is_err() {
            self.ledger.create(connection, &RENEWALS)?;
            connection.execute(step)?;
        }
        Ok(())
    }

    /// Deletes what [`renew_aside`](Self::renew_aside) wrote, and what killed runs have left of the same.
    pub(crate) fn forget_renewals(&self) -> Step {
        let is_past = greater(literal(seconds_now()), column("expires"));
        delete(&self.ledger.table(&RENEWALS), Condition::Any(vec![self.is_ours(), is_past]))
    }

    fn is_renewed_aside(&self, connection: &mut Connection, holder: &str) -> Result<bool> {
        let lasts = all([is("holder", holder), greater(column("expires"), literal(seconds_now()))]);
        let query = any_row_where(&self.ledger.table(&RENEWALS), lasts);
        Ok(!self.ledger.read(connection, &RENEWALS, query)?.is_empty())
    }

    /// Takes the lease if it is free, if it has expired, or if `is_gone` says that its holder has ended.
    pub(crate) fn try_take(
        &self,
        connection: &mut Connection,
        is_gone: impl Fn(&str) -> bool,
    ) -> Result<LockReply> {
        if connection.table(&self.table)?.is_none() {
            // The table and its row are created in one statement, so that the table always has exactly one row.
            let columns = vec![
                named(cast(literal(self.holder.as_str()), SqlType::Text), "holder"),
                named(cast(literal(self.expiry()), SqlType::Int64), "expires"),
                named(null_of(SqlType::Text), "journal"),
            ];
            let query = Select { columns, ..Select::default() }.into();
            let (table, layout) = (self.table.clone(), Layout::new());
            match connection.execute(Step::CreateAs { table, query, layout }) {
                Ok(_) => return Ok(LockReply::Acquired),
                Err(error) if connection.table(&self.table)?.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        let columns = ["holder", "expires"].map(|name| unnamed(column(name)));
        let rows = connection.fetch(select(table(&self.table, "l"), columns))?.values;
        let Some([holder, expires]) = rows.first().map(Vec::as_slice) else {
            return Ok(LockReply::HeldBy(format!("nobody: drop the empty table {}", self.table)));
        };
        let (holder, expires) = (holder.to_string(), expires.as_integer().unwrap_or(0));
        let name = holder.rsplit_once(" #").map_or(&*holder, |(name, _)| name);
        let is_held = expires != 0
            && !is_gone(name)
            && (expires > seconds_now() || self.is_renewed_aside(connection, &holder)?);
        if is_held {
            return Ok(LockReply::HeldBy(name.to_owned()));
        }
        let unchanged = all([is("holder", holder.as_str()), is("expires", expires)]);
        let ours = vec![("holder", self.holder.as_str().into()), ("expires", self.expiry().into())];
        match connection.request::<Affected>(&update_one(self.table.clone(), ours, unchanged)) {
            Ok(_) => Ok(LockReply::Acquired),
            Err(error) if error.is(Cause::Conflict) => Ok(LockReply::HeldBy("another run".into())),
            Err(error) => Err(error),
        }
    }

    /// Extends the lease, or fails if it was lost.
    pub(crate) fn renew(&self) -> Request {
        self.while_held(vec![("expires", self.expiry().into())])
    }

    /// Renews the lease and stores a commit in its row, in one statement.
    pub(crate) fn commit(&self, journal: &Journal) -> Result<Request> {
        Ok(self.while_held(vec![("expires", self.expiry().into()), ("journal", encode(journal)?)]))
    }

    /// Reads the last commit that was stored in the lease's row.
    pub(crate) fn journal(&self, conn: &mut Connection, of: &Address) -> Result<Option<Journal>> {
        let json = self.read(conn, "journal")?.filter(|json| !json.is_null());
        json.map(|json| of.ledger.decode(&of.key, &json)).transpose()
    }

    pub(crate) fn release(&self) -> Step {
        update(self.table.clone(), vec![("expires", 0.into())], self.is_ours())
    }

    /// Releases the lease in case an attempt to take it seemed to fail but succeeded. It checks the holder first,
    /// because even an update that matches no rows can abort the real holder's commit.
    pub(crate) fn abandon(&self, connection: &mut Connection) -> Result<()> {
        if self.read(connection, "holder")?.is_some_and(|holder| holder.to_string() == self.holder)
        {
            connection.execute(self.release())?;
        }
        Ok(())
    }

    fn read(&self, connection: &mut Connection, name: &str) -> Result<Option<Value>> {
        let row = connection.fetch_row(select(table(&self.table, "l"), [unnamed(column(name))]))?;
        Ok(row.into_iter().next())
    }

    fn while_held(&self, set: Vec<(&str, Value)>) -> Request {
        update_one(self.table.clone(), set, self.is_ours())
    }

    fn is_ours(&self) -> Condition {
        is("holder", &*self.holder)
    }

    fn expiry(&self) -> i64 {
        from_now(Self::length()).max(self.promised.load(Ordering::Relaxed))
    }
}

impl Address {
    pub(super) fn lease(&self) -> TableName {
        TableName::new(&self.ledger.schema, format!("lease_{}", digest([&self.key])))
    }

    pub(crate) fn has_lease(&self, among: &Contents) -> bool {
        among.has_table(&self.lease().name)
    }
}

fn seconds_now() -> i64 {
    (clock::now() / SECOND).try_into().unwrap_or(i64::MAX)
}

fn from_now(time: Duration) -> i64 {
    seconds_now().saturating_add_unsigned(time.as_secs())
}
