//! A lease is the lock that we use in warehouses that have no locks. Each target's lease is a one-row table of its own,
//! because some warehouses report a conflict whenever two transactions update the same table.
//!
//! Holding the lease only saves other runs from wasting work. Correctness comes from the fence: every commit renews the
//! lease, and the renewal fails once another run has taken the lease, whatever any clock says.

use alluvia_abi::{Affected, Layout, LockReply, Request, Select, SqlType, Step, TableName, Value};

use super::tables::{encode, update_one};
use super::{Address, Journal, digest};
use crate::clock::{self, SECOND};
use crate::host::Connection;
use crate::plan::sql::{all, cast, column, is, literal, named, null_of, select, table, unnamed};
use crate::{Cause, Result};

#[derive(Clone, Debug)]
pub(crate) struct Lease {
    table: TableName,
    /// Describes the holder, and ends in a random token that makes it unique.
    holder: String,
}

impl Lease {
    /// How long a lease lasts unless renewed. Runs wait longer than this by default, so a crashed run blocks nobody.
    pub(crate) const SECONDS: u8 = 45;

    pub(crate) fn new(address: &Address, holder: &str) -> Self {
        let table =
            TableName::new(&address.ledger.schema, format!("lease_{}", digest([&address.key])));
        Self { table, holder: format!("{holder} #{}", clock::token()) }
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
                named(cast(literal(expiry()), SqlType::Int64), "expires"),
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
        if expires > seconds_now() && !is_gone(name) {
            return Ok(LockReply::HeldBy(name.to_owned()));
        }
        let unchanged = all([is("holder", holder.as_str()), is("expires", expires)]);
        let ours = vec![("holder", self.holder.as_str().into()), ("expires", expiry().into())];
        match connection.request::<Affected>(&update_one(self.table.clone(), ours, unchanged)) {
            Ok(_) => Ok(LockReply::Acquired),
            Err(error) if error.is(Cause::Conflict) => Ok(LockReply::HeldBy("another run".into())),
            Err(error) => Err(error),
        }
    }

    /// Extends the lease, or fails if it was lost.
    pub(crate) fn renew(&self) -> Request {
        self.while_held(vec![("expires", expiry().into())])
    }

    /// Renews the lease and stores a commit in its row, in one statement.
    pub(crate) fn commit(&self, journal: &Journal) -> Result<Request> {
        Ok(self.while_held(vec![("expires", expiry().into()), ("journal", encode(journal)?)]))
    }

    /// Reads the last commit that was stored in the lease's row.
    pub(crate) fn journal(&self, conn: &mut Connection, of: &Address) -> Result<Option<Journal>> {
        let json = self.read(conn, "journal")?.filter(|json| !json.is_null());
        json.map(|json| of.ledger.decode(&of.key, &json)).transpose()
    }

    pub(crate) fn release(&self) -> Request {
        self.while_held(vec![("expires", 0.into())])
    }

    /// Releases the lease in case an attempt to take it seemed to fail but succeeded. It checks the holder first,
    /// because even an update that matches no rows can abort the real holder's commit.
    pub(crate) fn abandon(&self, connection: &mut Connection) -> Result<()> {
        if self.read(connection, "holder")?.is_some_and(|holder| holder.to_string() == self.holder)
        {
            connection.request::<Affected>(&self.release())?;
        }
        Ok(())
    }

    fn read(&self, connection: &mut Connection, name: &str) -> Result<Option<Value>> {
        let row = connection.fetch_row(select(table(&self.table, "l"), [unnamed(column(name))]))?;
        Ok(row.into_iter().next())
    }

    fn while_held(&self, set: Vec<(&str, Value)>) -> Request {
        update_one(self.table.clone(), set, is("holder", &*self.holder))
    }
}

fn seconds_now() -> i64 {
    (clock::now() / SECOND).try_into().unwrap_or(i64::MAX)
}

fn expiry() -> i64 {
    seconds_now().saturating_add(Lease::SECONDS.into())
}
