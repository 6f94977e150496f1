//! Finds, makes, streams and removes a subscription's replication slot.

use std::time::{Duration, Instant};

use alluvia_plugin_sdk::change_log::Subscription;
use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use alluvia_postgres_client::{Client, Replicated, Replication};

use super::position::{lsn, lsn_text};
use crate::catalog::rows;
use crate::dialect::{PostgresSql, quote};
use crate::lock::hash;
use crate::session::{major_version, replication_settings};

/// The SQLSTATE of a slot that another process is reading.
const IN_USE: &str = "55006";

/// The server's process of a connection that has just closed keeps the slot for a moment.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(10);

/// The first version whose `pgoutput` can send values in binary.
pub(crate) const BINARY_FROM: u32 = 14;

/// The server frees the log before a confirmed position only as it decodes that again. Up to this much is left for the
/// next run, which must decode it anyway.
const LEFT_FOR_LATER: u64 = 256 << 20;

/// The names of a subscription's slot and publication, each with whether Alluvia makes it.
#[derive(Clone)]
pub(super) struct Names {
    pub slot: String,
    pub owns_slot: bool,
    pub publication: String,
    pub owns_publication: bool,
}

pub(super) struct Slot {
    /// Whether it is a `pgoutput` slot of this database.
    pub fits: bool,
    /// Where it goes on from. It is `None` while the slot is being made, and once the server has removed its log.
    pub confirmed: Option<u64>,
    pub is_active: bool,
    pub held_bytes: Option<u64>,
}

impl Names {
    /// Slots belong to the whole cluster, so the name covers the database too.
    pub(super) fn of(client: &mut Client, subscription: &Subscription) -> Result<Self> {
        let database = client.value("SELECT current_database()")?.unwrap_or_default();
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let name: String = subscription.name.chars().map(plain).take(32).collect();
        let own = format!(
            "alluvia_{name}_{:012x}",
            hash(&format!("{} {database}", subscription.id)) >> 15
        );
        Ok(Self {
            owns_slot: subscription.slot.is_none(),
            owns_publication: subscription.publication.is_none(),
            slot: subscription.slot.clone().unwrap_or_else(|| own.clone()),
            publication: subscription.publication.clone().unwrap_or(own),
        })
    }

    pub(super) fn find_slot(&self, client: &mut Client) -> Result<Option<Slot>> {
        let sql = format!(
            "SELECT plugin = 'pgoutput' AND database = current_database(), active,
                CASE WHEN restart_lsn IS NOT NULL AND to_jsonb(s)->>'wal_status' IS DISTINCT FROM 'lost'
                    AND to_jsonb(s)->>'invalidation_reason' IS NULL THEN confirmed_flush_lsn END,
                CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_lsn() - restart_lsn END
            FROM pg_replication_slots s WHERE slot_name = {}",
            quote(&self.slot)
        );
        Ok(rows::<4>(client, &sql)?.pop().map(|[fits, active, confirmed, held]| Slot {
            fits: fits == "t",
            confirmed: lsn(&confirmed),
            is_active: active == "t",
            held_bytes: held.parse().ok(),
        }))
    }

    pub(super) fn slot_creation(&self) -> String {
        format!("SELECT pg_create_logical_replication_slot({}, 'pgoutput')", quote(&self.slot))
    }

    pub(super) fn slot_removal(&self) -> String {
        format!("SELECT pg_drop_replication_slot({})", quote(&self.slot))
    }

    /// Makes our own slot unless it works, and says whether it did. That waits for all transactions that are writing.
    pub(super) fn ensure_slot(&self, client: &mut Client) -> Result<bool> {
        let mut slot = self.find_slot(client)?;
        // A run that was killed may have left the server making it.
        while slot.as_ref().is_some_and(|slot| slot.is_active && slot.confirmed.is_none()) {
            client.host().sleep(PAUSE * 10)?;
            slot = self.find_slot(client)?;
        }
        if !self.owns_slot || slot.is_some_and(|slot| slot.confirmed.is_some()) {
            return Ok(false);
        }
        self.drop_slot(client)?;
        client.execute(&self.slot_creation()).map(|_| true)
    }

    /// Says whether there was a slot to drop.
    pub(super) fn drop_slot(&self, client: &mut Client) -> Result<bool> {
        if !self.owns_slot || self.find_slot(client)?.is_none() {
            return Ok(false);
        }
        self.once_free(client, |client| client.execute(&self.slot_removal())).map(|_| true)
    }

    /// Streams the transactions that committed from `from` on.
    pub(super) fn stream(&self, client: &mut Client, from: u64) -> Result<Replication> {
        let binary = if major_version(client) >= BINARY_FROM { ", binary 'true'" } else { "" };
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}'{binary})",
            PostgresSql::name(&self.slot),
            lsn_text(from),
            PostgresSql::name(&self.publication).replace('\'', "''"),
        );
        let stream = self.once_free(client, |client| {
            let mut stream = client.replication(&replication_settings())?;
            stream.start(&command).map(|()| stream)
        })?;
        // The server starts at the slot's own position without a word, if someone has moved that meanwhile.
        match self.find_slot(client)?.and_then(|slot| slot.confirmed) {
            Some(confirmed) if confirmed <= from => Ok(stream),
            _ => Err(Error::new(
                ErrorKind::Conflict,
                format!("someone else is reading the slot {}", self.slot),
            )
            .with_hint("give each mirror and destination a slot of its own, and run again")),
        }
    }

    /// Lets the server forget the transactions that committed before `until`.
    pub(super) fn confirm(&self, client: &mut Client, until: u64) -> Result<()> {
        let Some(slot) = self.find_slot(client)? else { return Ok(()) };
        if slot.confirmed.is_none_or(|confirmed| confirmed >= until) {
            return Ok(());
        }
        let mut stream = self.stream(client, until)?;
        stream.confirm(until)?;
        if slot.held_bytes > Some(LEFT_FOR_LATER) {
            while !matches!(stream.receive()?, Replicated::Reached(at) if at >= until) {}
        }
        stream.close()
    }

    fn once_free<T>(
        &self,
        client: &mut Client,
        mut work: impl FnMut(&mut Client) -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            match work(client) {
                Err(error) if error.code.as_deref() == Some(IN_USE) => {
                    if began.elapsed() >= PATIENCE {
                        return Err(error
                            .with_hint("stop whatever else is reading this slot, and run again"));
                    }
                    client.host().sleep(PAUSE.max(began.elapsed() / 4))?;
                }
                done => return done,
            }
        }
    }
}
