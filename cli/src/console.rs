//! Writes results to standard output and everything else to standard error. A failed write never stops a run.

use std::cell::OnceCell;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use alluvia_core::{Error, Warning};
use serde::Serialize;
use serde_json::json;

use crate::failure::Failure;
use crate::view::{diagnostic, text};

pub(crate) struct Console {
    pub json: bool,
    /// The folder where the search for the project began. It is used to find the files that errors refer to.
    folder: PathBuf,
    /// The first failure to write a result. Nothing is written after it.
    broken: OnceCell<io::Error>,
}

impl Console {
    pub(crate) fn new(json: bool, folder: PathBuf) -> Self {
        Self { json, folder, broken: OnceCell::new() }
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

    /// Prints a line on standard error. The caller must have escaped any data in it with [`text::visible`].
    pub(crate) fn note(&self, line: &str) {
        let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
    }

    /// Prints a JSON line on standard error.
    pub(crate) fn event(&self, event: &impl Serialize) {
        if let Ok(json) = serde_json::to_string(event) {
            let _ = io::stderr().write_all((text::visible_json(json) + "\n").as_bytes());
        }
    }

    pub(crate) fn warning(&self, subject: Option<&str>, warning: &Warning) {
        if self.json {
            self.event(&json!({"event": "warning", "model": subject, "warning": warning}));
        } else {
            self.note(&diagnostic::warning(subject, warning));
        }
    }

    /// Prints the error of one model, test or connector.
    pub(crate) fn error(&self, subject: &str, error: &Error) {
        self.note(&diagnostic::error(Some(subject), &error.into(), &self.folder));
    }

    /// Prints the error that stopped the whole command.
    pub(crate) fn failure(&self, failure: &Failure) {
        if self.json {
            self.document(&json!({"error": failure}));
        } else {
            self.note(&diagnostic::error(None, failure, &self.folder));
        }
    }

    /// Flushes the output, and returns whether all results were written. A pipe closed early, as by `head`, is fine.
    pub(crate) fn close(&self) -> bool {
        self.write(|| io::stdout().flush());
        let lost = self.broken.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        if let Some(error) = lost {
            self.note(&format!("error: cannot write the results: {error}"));
        }
        lost.is_none()
    }
}
