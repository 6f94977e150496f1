//! Writes results to standard output and everything else to standard error. A failed write never stops a run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use alluvia_core::{Error, Warning};
use serde::Serialize;
use serde_json::json;

use crate::failure::Failure;
use crate::log::{self, Format, Level, Line};
use crate::view::{diagnostic, text};

pub(crate) struct Console {
    pub json: bool,
    /// The folder where the search for the project began. It is used to find the files that errors refer to.
    folder: PathBuf,
    /// The first failure to write a result. Only the log is written after it.
    broken: OnceCell<io::Error>,
    /// The connectors whose errors have been printed.
    blamed: RefCell<HashSet<String>>,
}

impl Console {
    pub(crate) fn new(json: bool, folder: PathBuf) -> Self {
        Self { json, folder, broken: OnceCell::new(), blamed: RefCell::default() }
    }

    /// Prints a line of results. The caller must have escaped any data in it with [`text::visible`].
    pub(crate) fn result(&self, line: &str) {
        self.write(|| anstream::stdout().write_all(format!("{line}\n").as_bytes()));
    }

    /// Prints a text exactly as it is, except that control characters are escaped if the output is a terminal.
    pub(crate) fn verbatim(&self, text: &str) {
        self.write(|| match io::stdout() {
            mut out if out.is_terminal() => out.write_all(text::visible_lines(text).as_bytes()),
            mut out => out.write_all(text.as_bytes()),
        });
    }

    /// Prints the command's one JSON document.
    pub(crate) fn document(&self, document: &impl Serialize) {
        self.write(|| {
            let json = serde_json::to_string_pretty(document)?;
            writeln!(io::stdout(), "{}", text::visible_json(json))
        });
    }

    pub(crate) fn write(&self, write: impl FnOnce() -> io::Result<()>) {
        if self.is_open()
            && let Err(error) = write()
        {
            let _ = self.broken.set(error);
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.broken.get().is_none()
    }

    /// Prints an entry of the log, unless the level leaves it out. Away from a terminal it has its time.
    pub(crate) fn log(&self, line: Line) {
        if line.level > log::level() {
            return;
        }
        if self.json || log::format() == Format::Json {
            let _ = io::stderr().write_all(line.json().as_bytes());
        } else if line.is_result {
            let text = line.text(!io::stdout().is_terminal());
            // A disk that was full may have room again, and a watch must not stay silent for the rest of its life.
            if let Err(error) = anstream::stdout().write_all(text.as_bytes()) {
                let _ = self.broken.set(error);
            }
        } else {
            let text = line.text(!io::stderr().is_terminal());
            let _ = anstream::stderr().write_all(text.as_bytes());
        }
    }

    /// Logs a line of text. The caller must have escaped any data in it with [`text::visible`].
    pub(crate) fn note(&self, line: &str) {
        self.log(Line::new(Level::Info, line));
    }

    /// Logs an event of `--json`.
    pub(crate) fn event(&self, event: &impl Serialize) {
        self.log(Line::of_event(event));
    }

    pub(crate) fn warning(&self, subject: Option<&str>, warning: &Warning) {
        let text = if self.json { String::new() } else { diagnostic::warning(subject, warning) };
        let event = json!({"event": "warning", "model": subject, "warning": warning});
        self.log(Line::new(Level::Warn, text).about(&event));
    }

    /// Prints the error of one model, test or connector. That of a bad connection is printed once, for all that need it.
    pub(crate) fn error(&self, subject: &str, error: &Error) {
        match error.connector() {
            Some(name) if !self.blamed.borrow_mut().insert(name.to_owned()) => {}
            connector => self.log_error(connector.is_none().then_some(subject), &error.into()),
        }
    }

    /// Has the next run print its own errors of bad connections.
    pub(crate) fn forget_errors(&self) {
        self.blamed.take();
    }

    /// Prints the error that stopped the whole command.
    pub(crate) fn failure(&self, failure: &Failure) {
        if self.json {
            self.document(&json!({"error": failure}));
        } else {
            self.log_error(None, failure);
        }
    }

    fn log_error(&self, subject: Option<&str>, failure: &Failure) {
        let event = json!({"event": "error", "subject": subject, "message": failure.message, "error": failure});
        let text = diagnostic::error(subject, failure, &self.folder);
        self.log(Line::new(Level::Error, text).about(&event));
    }

    /// Flushes the output, and returns whether all results were written. A pipe closed early, as by `head`, is fine.
    pub(crate) fn close(&self) -> bool {
        self.write(|| io::stdout().flush());
        let lost = self.broken.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        if let Some(error) = lost {
            self.log(Line::new(Level::Error, format!("error: cannot write the results: {error}")));
        }
        lost.is_none()
    }
}
