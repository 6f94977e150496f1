//! Defines what a plugin may tell the host without being asked.

use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Request;

/// What a plugin may tell the host at any time. The host ignores those it does not know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Something the user should know.
    Warning(String),
    /// A cost, such as `bytes_billed`. The host sums each by name in the model's report.
    Usage(String, u64),
    /// A line for the debug log, sent only after [`Request::Log`]. The host hides secrets in it.
    Log(LogEntry),
}

/// A line for the host's debug log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LogEntry {
    /// What happened.
    pub message: String,
    /// The statement that was sent, if the line is about one.
    pub sql: Option<String>,
    /// How many microseconds it took.
    pub micros: Option<u64>,
}
