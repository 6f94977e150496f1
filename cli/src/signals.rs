//! Handles the signals that would otherwise end the process without a message.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use alluvia_core::Interrupt;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use crate::console::Console;
use crate::failure::Exit;

/// Catches SIGXFSZ, so that a write beyond the file size limit fails with an ordinary error that we can report.
pub(crate) fn survive_the_file_size_limit() -> io::Result<()> {
    flag::register(SIGXFSZ, Arc::default()).map(drop)
}

/// Handles Ctrl-C and SIGTERM. The first signal cancels and rolls back, and a second ends the process at once.
pub(crate) fn watch(interrupt: Interrupt, announce: bool) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let [int, term] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    // Two threads may handle the two signals at the same moment. Each raises its own flag before
    // it looks at the other's, so at least one of them sees both.
    for (signal, own, other) in [(SIGINT, &int, &term), (SIGTERM, &term, &int)] {
        flag::register_conditional_shutdown(signal, Exit::Interrupted as i32, own.clone())?;
        flag::register(signal, own.clone())?;
        flag::register_conditional_shutdown(signal, Exit::Interrupted as i32, other.clone())?;
    }
    std::thread::Builder::new().spawn(move || {
        for _ in signals.forever() {
            interrupt.raise();
            if announce {
                // A terminal has just echoed the key.
                let start = if io::stderr().is_terminal() { "\n" } else { "" };
                Console::new(false, ".".into())
                    .note(&format!("{start}stopping; press Ctrl-C again to exit at once"));
            }
        }
    })?;
    Ok(())
}
