//! The ledger is a set of bookkeeping tables in the destination, which commit together with the models' rows.
//!
//! | Table | Holds |
//! |---|---|
//! | `format` | the version of this layout |
//! | `models` | each target's head: a sequence number and a JSON entry |
//! | `partitions` | each partition's latest outcome, by generation |
//! | `history` | a row for each run of each model |
//! | `running` | the models of each run that has begun and not ended |
//! | `lease_…` | one target's lock, where the warehouse has no locks, and its last commit, where it has no transactions |

mod head;
mod history;
mod journal;
mod lease;
mod partitions;
mod tables;

pub(crate) use head::{
    Built, BuiltAs, Generation, Head, Intent, Pending, Rebuild, Record, TableCopy,
};
pub(crate) use journal::{Entry, Journal};
pub(crate) use lease::Lease;
pub(crate) use partitions::{Clash, PartitionEntries, PartitionEntry};
use sha2::{Digest, Sha256};
pub(crate) use tables::Ledger;

/// Hashes some texts into sixteen hexadecimal digits. The ledger stores these, so the algorithm must never change.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
