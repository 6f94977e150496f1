//! Divides the time of a model's run among its phases.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::Phase;
use crate::sync::locked;

/// It follows the model's own thread, so partitions that are read ahead count only while that thread waits for them.
pub(crate) struct Stopwatch(Mutex<Laps>);

struct Laps {
    current: Phase,
    since: Instant,
    spent: BTreeMap<Phase, Duration>,
}

impl Stopwatch {
    pub(super) fn started(since: Instant) -> Self {
        Self(Mutex::new(Laps { current: Phase::Wait, since, spent: BTreeMap::new() }))
    }

    /// Ends the present phase, and returns it.
    pub(crate) fn enter(&self, next: Phase) -> Phase {
        let (mut laps, now) = (locked(&self.0), Instant::now());
        let ended = std::mem::replace(&mut laps.current, next);
        let lap = now - std::mem::replace(&mut laps.since, now);
        *laps.spent.entry(ended).or_default() += lap;
        ended
    }

    /// Counts `work` as another phase, and then goes on with the present one.
    pub(crate) fn during<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let outer = self.enter(phase);
        let outcome = work();
        self.enter(outer);
        outcome
    }

    /// The seconds of each phase that was entered, to the millisecond.
    pub(super) fn stop(&self) -> BTreeMap<Phase, f64> {
        self.enter(Phase::Finish);
        let seconds = |spent: &Duration| (spent.as_secs_f64() * 1000.0).round() / 1000.0;
        locked(&self.0).spent.iter().map(|(phase, spent)| (*phase, seconds(spent))).collect()
    }
}
