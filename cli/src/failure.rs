//! How a command ends: its exit code, and the error that stopped it.

use alluvia_core::{Error, ErrorKind, Location};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// `status --check` found nothing wrong, but could not look at every model.
    Unknown = 3,
    Interrupted = 130,
}

impl Exit {
    pub(crate) fn success_if(succeeded: bool) -> Self {
        if succeeded { Self::Success } else { Self::Failure }
    }
}

pub(crate) type Ended = Result<Exit, Box<Failure>>;

/// An error from the core or from the command line itself. Both have the same shape in JSON.
#[derive(Serialize)]
pub(crate) struct Failure {
    pub kind: ErrorKind,
    pub message: String,
    pub location: Option<Location>,
    pub hint: Option<String>,
    pub statement: Option<String>,
    pub code: Option<String>,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Box<Self> {
        let message = message.into();
        Box::new(Self { kind, message, location: None, hint: None, statement: None, code: None })
    }

    pub(crate) fn usage(message: impl Into<String>) -> Box<Self> {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn with_hint(mut self: Box<Self>, hint: impl Into<String>) -> Box<Self> {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn exit(&self) -> Exit {
        match self.kind {
            ErrorKind::Usage | ErrorKind::Project => Exit::Usage,
            ErrorKind::Interrupted => Exit::Interrupted,
            _ => Exit::Failure,
        }
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            kind: error.kind(),
            message: error.message().to_owned(),
            location: error.location().cloned(),
            hint: error.hint().map(str::to_owned),
            statement: error.statement().map(str::to_owned),
            code: error.code().map(str::to_owned),
        }
    }
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Box::new(Failure::from(&error))
    }
}
