//! What the core tells the command line's metrics. It is no part of the stable API.

#![doc(hidden)]

use std::fmt;
use std::panic::RefUnwindSafe;

use serde::{Deserialize, Serialize};

use crate::RunReport;

/// What someone is told of, when it starts and when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    Failing,
    Stale,
}

/// What metrics are made of.
pub enum Reading<'a> {
    Run(&'a RunReport),
    LastSuccess { model: &'a str, unix_seconds: f64 },
    Problem { model: &'a str, problem: Problem, is_present: bool },
}

/// Takes each [`Reading`], from any thread. A project holds its meter, and must stay usable across `catch_unwind`.
pub trait Meter: fmt::Debug + Send + Sync + RefUnwindSafe {
    fn take(&self, reading: Reading<'_>);
}
