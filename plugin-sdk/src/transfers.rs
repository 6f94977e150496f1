//! Runs a few uploads or downloads at once, and hands back their results in order.

use std::collections::VecDeque;
use std::thread::{Builder, JoinHandle};

use crate::{Error, ErrorKind, Result};

/// An iterator over the results of jobs that each run on a thread of their own.
///
/// Jobs are taken on the caller's thread, and only while it waits for a result. At most `limit`
/// are running or waiting to be collected, which bounds the memory that their files take. Results
/// come in the order of the jobs, but a failure to take a job comes at once. A job that panics
/// gives an error. Stop at the first error: no job is tried again.
///
/// Dropping it waits for the jobs that have started, so that no upload arrives after its folder
/// has been removed. A job should therefore end when the [`Host`](crate::Host) cancels.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let downloads = (1..=3).map(|part| Ok(move || Ok(format!("part {part}"))));
/// let parts: Vec<_> = Transfers::new(2, downloads).collect::<Result<_>>()?;
/// assert_eq!(parts, ["part 1", "part 2", "part 3"]);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Transfers<'a, T> {
    /// Pulling from this starts a job.
    waiting: Box<dyn Iterator<Item = Result<JoinHandle<Result<T>>>> + 'a>,
    running: VecDeque<JoinHandle<Result<T>>>,
    limit: usize,
}

impl<'a, T: Send + 'static> Transfers<'a, T> {
    /// Prepares to run `jobs`, at most `limit` at once. A limit of zero counts as one.
    pub fn new<Job>(limit: usize, jobs: impl Iterator<Item = Result<Job>> + 'a) -> Self
    where
        Job: FnOnce() -> Result<T> + Send + 'static,
    {
        let no_thread =
            |why| Error::new(ErrorKind::Retryable, format!("cannot start a thread: {why}"));
        let waiting = jobs.fuse().map(move |job| Builder::new().spawn(job?).map_err(no_thread));
        Self { waiting: Box::new(waiting), running: VecDeque::new(), limit: limit.max(1) }
    }

    /// Ends the iteration without waiting for the jobs that have started. This suits downloads.
    pub fn abandon(&mut self) {
        self.limit = 0;
        self.running.clear();
    }
}

impl<T> Iterator for Transfers<'_, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        for started in self.waiting.by_ref().take(self.limit - self.running.len()) {
            match started {
                Ok(thread) => self.running.push_back(thread),
                Err(error) => return Some(Err(error)),
            }
        }
        let ended = self.running.pop_front()?.join();
        Some(ended.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))))
    }
}

impl<T> Drop for Transfers<'_, T> {
    fn drop(&mut self) {
        self.running.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[test]
    fn as_many_jobs_as_the_limit_run_at_once_and_a_drop_waits_for_them() {
        let (together, mut taken) = (Arc::new(Barrier::new(3)), 0);
        let jobs = std::iter::repeat_with(|| {
            taken += 1;
            let (together, number) = (together.clone(), taken);
            Ok(move || Ok((number, together.wait())))
        });
        assert_eq!(Transfers::new(3, jobs).next().unwrap().unwrap().0, 1);
        assert_eq!((taken, Arc::strong_count(&together)), (3, 1));
    }

    #[test]
    fn a_panic_is_an_error_and_an_abandoned_job_is_not_waited_for() {
        let release = Arc::new(Barrier::new(2));
        let jobs = [None, Some(release.clone())].map(|gate| Ok(|| Ok(gate.expect("boom").wait())));
        let mut transfers = Transfers::new(2, jobs.into_iter());
        assert!(transfers.next().unwrap().unwrap_err().message.ends_with("boom"));
        transfers.abandon();
        assert!(transfers.next().is_none());
        drop(transfers);
        release.wait();
    }
}
