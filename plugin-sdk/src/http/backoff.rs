//! Decides how long to wait between attempts.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::{Host, Result};

/// The longest wait that a server may ask for.
const LONGEST_ASKED: Duration = Duration::from_secs(120);

/// How often and how patiently something is tried. The default is 8 attempts in about a minute.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let patient = http::Retries::new(10, std::time::Duration::from_secs(1));
/// let http = http::Http::new(&Host::default()).with_retries(patient);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Retries {
    attempts: u32,
    first_wait: Duration,
}

impl Retries {
    /// Allows this many attempts in all. The wait doubles each time, up to 64 times the first.
    pub fn new(attempts: u32, first_wait: Duration) -> Self {
        Self { attempts, first_wait }
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self::new(8, Duration::from_millis(500))
    }
}

/// The waits of one series of attempts.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let retries = http::Retries::new(2, std::time::Duration::ZERO);
/// let mut backoff = http::Backoff::new(&Host::default(), retries);
/// assert!(backoff.wait(None)?);
/// assert!(!backoff.wait(None)?);
/// # Ok::<(), Error>(())
/// ```
pub struct Backoff {
    host: Host,
    retries: Retries,
    failures: u32,
}

impl Backoff {
    /// A series that has not failed yet.
    pub fn new(host: &Host, retries: Retries) -> Self {
        Self { host: host.clone(), retries, failures: 0 }
    }

    /// Counts a failure and waits, for at least as long as the server `asked`. Gives `false` at
    /// once if no attempts are left, and fails if the host cancels.
    pub fn wait(&mut self, asked: Option<Duration>) -> Result<bool> {
        let Some(wait) = self.next_wait(asked) else { return Ok(false) };
        self.host.sleep(wait).map(|()| true)
    }

    /// How many attempts have failed.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    fn next_wait(&mut self, asked: Option<Duration>) -> Option<Duration> {
        let full = self.retries.first_wait.saturating_mul(1 << self.failures.min(6));
        self.failures += 1;
        // Jitter keeps clients that failed together from coming back together.
        let percent = 50 + RandomState::new().hash_one(self.failures) % 51;
        let wait = (full / 100).saturating_mul(percent as u32);
        let asked = asked.unwrap_or_default().min(LONGEST_ASKED);
        (self.failures < self.retries.attempts).then(|| wait.max(asked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_obey_the_server_and_run_out() {
        let second = Duration::from_secs(1);
        let mut backoff = Backoff::new(&Host::default(), Retries::new(5, second));
        assert!((second / 2..=second).contains(&backoff.next_wait(None).unwrap()));
        assert!((second..=second * 2).contains(&backoff.next_wait(None).unwrap()));
        assert_eq!(backoff.next_wait(Some(second * 30)), Some(second * 30));
        assert_eq!(backoff.next_wait(Some(Duration::MAX)), Some(LONGEST_ASKED));
        assert_eq!(backoff.next_wait(None), None);
    }
}
