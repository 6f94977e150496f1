//! The advisory locks that keep two runs of a model apart.
//!
//! On a direct connection a lock lasts as long as the session. Behind a pooler it belongs to a
//! transaction that a further connection keeps open. The server makes the two kinds exclude each
//! other, and frees both when their client is gone.

use std::collections::HashMap;

use alluvia_plugin_sdk::{LockReply, Result};
use alluvia_postgres_client::Client;
use sha2::{Digest, Sha256};

use crate::dialect::quote;

/// Keeps the server from ending a lock's transaction for being idle or long.
const NO_TIMEOUTS: &str = "SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')";

/// A number for a text. Every version of Alluvia must agree on it, or two would not exclude each other.
pub(crate) fn hash(text: &str) -> i64 {
    let digest = Sha256::digest(format!("alluvia:{text}"));
    digest.iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte)) & i64::MAX
}

/// The locks of a session. They are noted here because the server would count a lock that is taken
/// twice, and want it released twice.
#[derive(Default)]
pub(crate) struct HeldLocks {
    /// Behind a pooler, each lock has the connection that holds it.
    held: HashMap<i64, Option<Client>>,
    /// A connection that holds no lock now, kept for the next try.
    spare: Option<Client>,
}

impl HeldLocks {
    pub(crate) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(crate) fn lock(
        &mut self,
        client: &mut Client,
        connect: impl Fn() -> Result<Client>,
        key: &str,
        holder: &str,
    ) -> Result<LockReply> {
        let key = hash(key);
        // A session's application name is the one thing about it that every role may read.
        let claim = |client: &mut Client, test: &str| {
            let (name, local) = (quote(holder), client.is_pooled());
            let sql =
                format!("SELECT set_config('application_name', {name}, {local}) WHERE {test}");
            client.value(&sql).map(|claimed| claimed.is_some())
        };
        if let Some(own) = self.held.get_mut(&key) {
            return claim(own.as_mut().unwrap_or(client), "TRUE").map(|_| LockReply::Acquired);
        }
        if client.is_pooled() {
            let mut other = self.spare.take().map_or_else(connect, Ok)?;
            other.begin()?;
            if claim(&mut other, &format!("pg_try_advisory_xact_lock({key})"))? {
                other.execute(NO_TIMEOUTS)?;
                self.held.insert(key, Some(other));
                return Ok(LockReply::Acquired);
            }
            other.rollback()?;
            self.spare = Some(other);
        } else if claim(client, &format!("pg_try_advisory_lock({key})"))? {
            self.held.insert(key, None);
            return Ok(LockReply::Acquired);
        }
        let holder = client.value(&format!(
            "SELECT format('%s (backend %s, role %s)', application_name, pid, usename)
             FROM pg_locks l JOIN pg_stat_activity USING (pid)
             WHERE locktype = 'advisory' AND granted AND datname = current_database()
               AND (classid, objid, objsubid) = ({}, {}, 1)",
            key >> 32,
            key & 0xffff_ffff
        ))?;
        Ok(LockReply::HeldBy(holder.unwrap_or_else(|| "another session".to_owned())))
    }

    /// Fails if a lock has been lost with the further connection that held it.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.held.values_mut().flatten().try_for_each(|other| other.execute("SELECT 1").map(drop))
    }

    pub(crate) fn unlock(&mut self, client: &mut Client, key: &str) -> Result<()> {
        let key = hash(key);
        match self.held.get_mut(&key) {
            None => return Ok(()),
            Some(Some(other)) => other.rollback()?,
            Some(None) => {
                let reset = if self.held.len() == 1 { "RESET application_name" } else { "" };
                client.undo(&format!("SELECT pg_advisory_unlock({key}); {reset}"))?;
            }
        }
        self.spare = self.held.remove(&key).flatten();
        Ok(())
    }
}

impl Drop for HeldLocks {
    fn drop(&mut self) {
        self.held.values_mut().flatten().for_each(|other| drop(other.rollback()));
    }
}
