//! Turns a model and the facts about its table into the steps that bring the table up to date. Nothing here does any
//! I/O: each check consists of a query for the caller to run, and a function that reads its result.

pub(crate) mod batch;
pub(crate) mod built;
pub(crate) mod calendar;
pub(crate) mod cast;
pub(crate) mod commands;
pub(crate) mod cursor;
pub(crate) mod decide;
pub(crate) mod deletes;
pub(crate) mod drift;
pub(crate) mod hive;
pub(crate) mod idle;
pub(crate) mod index;
pub(crate) mod keys;
pub(crate) mod lengths;
pub(crate) mod merge;
pub(crate) mod mirror_state;
pub(crate) mod overwrite;
pub(crate) mod padding;
pub(crate) mod partitioning;
pub(crate) mod partitions;
pub(crate) mod questions;
pub(crate) mod ranges;
pub(crate) mod record;
pub(crate) mod single_statement;
pub(crate) mod snapshot;
pub(crate) mod sql;
pub(crate) mod unchanged;
pub(crate) mod version;
pub(crate) mod widen;
pub(crate) mod witness;
mod write;

pub(crate) use write::{Change, Tally, count_rows, forecast};

/// The most offending rows or keys that an error shows.
pub(crate) const SAMPLE: u64 = 5;
