//! Does a call's work on a thread of its own, while the caller's thread hears its events and Python's signals.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use alluvia_core::{CopyOptions, Event, OpenOptions, Project, Result};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::{Failed, Observer};

/// How long a signal may wait for its handler.
const TICK: Duration = Duration::from_millis(50);
/// Templates are evaluated by recursion, so they get what a process's main thread would have.
const STACK_BYTES: usize = 8 << 20;

/// How one call opens its project. Each opens its own, since an interrupt stops a project for good.
pub(crate) struct Call {
    folder: PathBuf,
    options: OpenOptions,
    /// The copy to make a project of, in place of the one in the folder.
    pub copy: Option<CopyOptions>,
}

impl Call {
    pub(crate) fn new(arguments: &Arguments<'_>, command: &str) -> PyResult<Self> {
        let (folder, options) = (arguments.get("path")?, arguments.open_options(command)?);
        Ok(Self { folder, options, copy: None })
    }

    /// Opens the project and does `work`, without the GIL. `on_event` gets each event as JSON, on this thread.
    ///
    /// If `on_event` or a signal's handler raises an exception, the work is cancelled, and the exception goes on once it
    /// has rolled back. A second signal ends that wait.
    pub(crate) fn carry_out<T: Send + 'static>(
        self,
        on_event: &Bound<'_, PyAny>,
        work: impl FnOnce(&Project, Observer<'_>) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let Self { folder, mut options, copy } = self;
        let (py, interrupt) = (on_event.py(), options.interrupt.clone());
        let ((events, mut heard), (waits, waits_heard)) = (channel(), channel());
        options.waits = Some(waits);
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let project = match &copy {
                Some(copy) => Project::for_copy(folder, copy, options)?,
                None => Project::open(folder, options)?,
            };
            for warning in project.warnings() {
                let _ = events.send(json!({"event": "warning", "model": null, "warning": warning}));
            }
            work(&project, &|event: &Event| drop(events.send(json!(event))))
        })?;
        let listened = listen(py, &mut heard, |event| {
            let mut all = waits_heard.try_iter().map(|wait| json!(wait)).chain(event);
            all.try_for_each(|event| on_event.call1((event.to_string(),)).map(drop))
        });
        if let Err(exception) = listened {
            interrupt.raise();
            listen(py, &mut heard, |_| Ok(()))?;
            return Err(exception);
        }
        let outcome = py.detach(|| worker.join());
        let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.map_err(|error| Failed::new_err(json!(error).to_string()))
    }
}

/// Calls `hear` for each event and after each tick without one, until the worker has ended.
fn listen(
    py: Python<'_>,
    heard: &mut Receiver<Value>,
    mut hear: impl FnMut(Option<Value>) -> PyResult<()>,
) -> PyResult<()> {
    loop {
        // A receiver can be lent to `detach` only by a unique borrow.
        let heard = &mut *heard;
        let next = py.detach(move || heard.recv_timeout(TICK));
        let has_ended = next == Err(RecvTimeoutError::Disconnected);
        py.check_signals()?;
        hear(next.ok())?;
        if has_ended {
            return Ok(());
        }
    }
}
