//! Holds back the log of a run for as long as the run may turn out to be idle, which deserves only one line.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::console::Console;
use crate::log::Line;
use crate::sync::locked;

/// A run that says nothing for this long may be hanging, and the log must show where.
const SILENCE: Duration = Duration::from_secs(30);

/// The lines so far, or none once the run has shown that it is not idle.
type Lines = Mutex<Option<Vec<Line>>>;

pub(super) struct Held {
    lines: Arc<Lines>,
    heard: Sender<()>,
}

impl Held {
    pub(super) fn new() -> Self {
        let (lines, (heard, hearing)) = (Arc::new(Mutex::new(Some(Vec::new()))), channel());
        let own = lines.clone();
        let _ = std::thread::Builder::new().spawn(move || {
            loop {
                match hearing.recv_timeout(SILENCE) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) if locked(&own).iter().flatten().count() > 0 => {
                        release(&own, &Console::new(false, ".".into()));
                    }
                    _ => {}
                }
            }
        });
        Self { lines, heard }
    }

    pub(super) fn log(&self, line: Line, console: &Console) {
        let _ = self.heard.send(());
        match &mut *locked(&self.lines) {
            Some(lines) => lines.push(line),
            None => console.log(line),
        }
    }

    /// Prints what was held, and holds no more of this run.
    pub(super) fn release(&self, console: &Console) {
        release(&self.lines, console);
    }

    /// Drops what was held of the models of a run that has ended, and begins to hold again.
    pub(super) fn forget(&self, is_of_the_run: impl Fn(&Line) -> bool) {
        locked(&self.lines).get_or_insert_default().retain(|line| !is_of_the_run(line));
    }
}

fn release(lines: &Lines, console: &Console) {
    locked(lines).take().into_iter().flatten().for_each(|line| console.log(line));
}
