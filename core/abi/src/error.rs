//! Defines the error that a plugin returns to the host.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose failure can be sent to the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an error, which decides how the host reacts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A connector's keys are wrong.
    Config,
    /// The server refused the credentials.
    Auth,
    /// The server refused or failed the statement.
    Sql,
    /// A value cannot be carried exactly. The message names the column.
    Data,
    /// A transient fault, such as a lost connection. Nothing was committed by the request.
    Retryable,
    /// Another writer got there first. Nothing was committed by the request.
    Conflict,
    /// Another process has exclusive use of the database. The message names the process, and the host waits.
    Busy,
    /// The reply was lost, so the request may or may not have been committed.
    OutcomeUnknown,
    /// The adapter or warehouse cannot do this.
    Unsupported,
    /// The host cancelled the request.
    Cancelled,
    /// A fault in the plugin, or a kind that this host does not know.
    #[serde(other)]
    Internal,
}

/// A failure, with the details that a user needs to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// The category, which decides how the host reacts.
    pub kind: ErrorKind,
    /// The cause, in the vendor's words where there are some.
    pub message: String,
    /// The vendor's code, such as a SQLSTATE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The statement that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Error {
    /// An error with no code, statement or hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, statement: None, hint: None }
    }

    /// Creates the error for a value of `column` that cannot be transferred exactly.
    pub fn data(column: impl fmt::Display, reason: impl fmt::Display) -> Self {
        let quoted = column.to_string().replace('"', "\"\"");
        Self::new(ErrorKind::Data, format!("column \"{column}\": {reason}")).with_hint(format!(
            "select `CAST(\"{quoted}\" AS text)` in its place, or cast it to another type that \
             holds the value"
        ))
    }

    /// Adds the vendor's code.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.code = Some(code.into());
        self
    }

    /// Adds the statement, unless the error has one.
    #[must_use]
    pub fn with_statement(mut self, statement: impl Into<String>) -> Self {
        self.statement.get_or_insert_with(|| statement.into());
        self
    }

    /// Sets the hint.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The error for a caught panic, from the payload of `catch_unwind`.
    pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Self::new(ErrorKind::Internal, format!("the adapter panicked: {text}"))
            .with_hint("this is a fault in the adapter; report it to its authors")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.code {
            Some(code) => write!(f, " [{code}]"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
