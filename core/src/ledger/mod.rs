//! The ledger is a set of bookkeeping tables in the destination, which commit together with the models' rows.
//!
//! | Table | Holds |
//! |---|---|
//! | `format` | the version of this layout |
//! | `models` | each target's head: a sequence number and a JSON entry |
//! | `partitions` | each partition's latest outcome, by generation |
//! | `history` | a row for each run of each model |
//! | `history_details` | the phases of each such run, and the statement that failed |
//! | `running` | the models of each run that has begun and not ended |
//! | `changes_…` | one target's change record, while another model follows it |
//! | `lease_…` | one target's lock, where the warehouse has no locks, and its last commit, where it has no transactions |
//! | `renewals` | the leases whose holders are in long transactions |

mod head;
mod history;
mod journal;
mod lease;
mod overview;
mod partitions;
mod tables;
mod targets;

pub(crate) use head::{Head, Intent, Pending, Rebuild, Record, Renaming, TableCopy};
pub(crate) use history::{KILLED, ROUND_MARK, rounds_between_trims};
pub(crate) use journal::{Entry, Journal};
pub(crate) use lease::Lease;
pub(crate) use partitions::PartitionEntries;
pub(crate) use tables::{Address, Contents, DETAILS, HISTORY, Ledger, MODELS, RUNNING};
pub(crate) use targets::Past;

// The ledger stores these types, but `plan` defines them because it decides from them.
pub(crate) use crate::plan::built::{Built, BuiltAs, FormerName, Generation, digest};
pub(crate) use crate::plan::mirror_state::{LogPosition, LogState, TableState};
pub(crate) use crate::plan::partitions::{Clash, PartitionEntry};
