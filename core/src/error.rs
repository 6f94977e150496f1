//! Errors and warnings, each saying where, why and what to do.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::Cause;
use crate::spelling::nearest;

/// A result with the core's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request makes no sense, such as a selector that matches nothing.
    Usage,
    /// The project's files are wrong.
    Project,
    /// An adapter is missing or does not load.
    Adapter,
    /// A warehouse refused or failed something.
    Warehouse,
    /// The rows break a rule: a repeated key, a changed schema, a lossy cast, a failed test.
    Data,
    /// Going on would put a table or its history at risk.
    Refused,
    /// Another run holds the model or the database.
    Locked,
    /// The model's `timeout` passed.
    Timeout,
    /// The run was interrupted.
    Interrupted,
}

/// A place in a project's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The file, relative to the project's folder.
    #[serde(serialize_with = "serialize_path")]
    pub path: PathBuf,
    /// The line, from 1.
    pub line: Option<usize>,
}

/// Serde refuses a path that is not Unicode, which would cost the whole report.
pub(crate) fn serialize_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Location {
    pub(crate) fn new(path: impl Into<PathBuf>, line: Option<usize>) -> Self {
        Self { path: path.into(), line }
    }

    /// The location of something that no file defines.
    pub(crate) fn nowhere() -> Self {
        Self::new("", None)
    }

    pub(crate) fn is_in_a_file(&self) -> bool {
        !self.path.as_os_str().is_empty()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A failure. One that leaves the core holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    hint: Option<String>,
    statement: Option<String>,
    code: Option<String>,
    #[serde(skip)]
    cause: Option<Cause>,
    #[serde(skip)]
    settled: bool,
    #[serde(skip)]
    connector: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            location: None,
            hint: None,
            statement: None,
            code: None,
            cause: None,
            settled: false,
            connector: None,
        }))
    }

    pub(crate) fn adapter(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Adapter, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn project(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Project, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Sets the place, unless the error has one or the place is [nowhere](Location::nowhere).
    pub(crate) fn at(mut self, location: Location) -> Self {
        if location.is_in_a_file() {
            self.0.location.get_or_insert(location);
        }
        self
    }

    /// Gives the error a more exact place, and a message that agrees with it.
    pub(crate) fn restated(mut self, message: String, location: Location) -> Self {
        (self.0.message, self.0.location) = (message, Some(location));
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds a hint with the name that `name` was probably meant to be, if there is one.
    pub(crate) fn suggest<'a>(mut self, name: &str, among: impl Iterator<Item = &'a str>) -> Self {
        let hint = nearest(name, among).map(|near| format!("did you mean `{near}`?"));
        self.0.hint = hint.or(self.0.hint);
        self
    }

    /// Puts what was being done before the message.
    pub(crate) fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// Takes the kind of the error that brought this one about, and says both.
    pub(crate) fn because_of(mut self, first: &Self) -> Self {
        self.0.kind = first.kind();
        self.0.hint = self.0.hint.take().or_else(|| first.0.hint.clone());
        self.context(first.message())
    }

    /// Rewrites the message and the hint, and puts `shown` in place of any statement, to hide
    /// secrets.
    pub(crate) fn map_text(mut self, rewrite: impl Fn(&str) -> String, shown: &str) -> Self {
        let Details { message, hint, statement, .. } = &mut *self.0;
        for text in [Some(message), hint.as_mut()].into_iter().flatten() {
            *text = rewrite(text);
        }
        *statement = statement.as_ref().map(|_| shown.to_owned());
        self
    }

    /// What the adapter called this error, if it came from one.
    pub(crate) fn cause(&self) -> Option<Cause> {
        self.0.cause
    }

    pub(crate) fn is(&self, cause: Cause) -> bool {
        self.0.cause == Some(cause)
    }

    /// Whether the warehouse could not run this SQL on these values, so that another statement may still work.
    pub(crate) fn is_about_statement(&self) -> bool {
        matches!(self.0.cause, Some(Cause::Sql | Cause::Data | Cause::Unsupported))
    }

    /// Rules out another attempt, whatever the cause, since it would repeat or skip something.
    pub(crate) fn settled(mut self) -> Self {
        self.0.settled = true;
        self
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.0.settled
    }

    /// Marks the error as that of a connector which cannot be opened or reached.
    pub(crate) fn of_connector(mut self, name: &str) -> Self {
        self.0.connector = Some(name.to_owned());
        self
    }

    /// The connector that could not be opened or reached, if that is the cause. Every model that needs it has this error.
    /// For the command line; no part of the stable API.
    #[doc(hidden)]
    pub fn connector(&self) -> Option<&str> {
        self.0.connector.as_deref()
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the project.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What to do.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The SQL that failed.
    pub fn statement(&self) -> Option<&str> {
        self.0.statement.as_deref()
    }

    /// The vendor's code, such as a SQLSTATE.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }
}

impl From<alluvia_abi::Error> for Error {
    fn from(error: alluvia_abi::Error) -> Self {
        let kind = match error.kind {
            Cause::Config => ErrorKind::Project,
            Cause::Data => ErrorKind::Data,
            Cause::Busy => ErrorKind::Locked,
            Cause::Cancelled => ErrorKind::Interrupted,
            Cause::Internal => ErrorKind::Adapter,
            _ => ErrorKind::Warehouse,
        };
        Self(Box::new(Details {
            kind,
            message: error.message,
            location: None,
            hint: error.hint,
            statement: error.statement,
            code: error.code,
            cause: Some(error.kind),
            settled: false,
            connector: None,
        }))
    }
}

/// The place and the message. The alternate form, `{:#}`, adds the hint.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())?;
        match self.hint() {
            Some(hint) if f.alternate() => write!(f, "\nhint: {hint}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Something the user should know, which stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// What is amiss, and what to do.
    pub message: String,
    /// Where in the project.
    pub location: Option<Location>,
}

impl Warning {
    pub(crate) fn new(message: impl Into<String>, location: Option<Location>) -> Self {
        Self { message: message.into(), location }
    }

    /// Tells of an error that has only this `effect`.
    pub(crate) fn of(effect: &str, error: &Error) -> Self {
        let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self::new(format!("{effect}: {}{hint}", error.message()), error.location().cloned())
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)
    }
}
