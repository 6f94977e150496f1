//! Feeds damaged forms of sound input to a parser, which must give a result or an error, and never panic or hang.
//!
//! `ALLUVIA_FUZZ=100000` sets the number of tries, and `ALLUVIA_SEED` the seed of the first.

mod damage;

use std::fmt::Debug;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use fastrand::Rng;

pub use self::damage::{damaged, damaged_bytes};

/// Only a hang reaches this, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(300);
/// As much as the threads of a run have.
const STACK_BYTES: usize = 16 << 20;
const MOST_FAULTS: usize = 20;

/// The seeds of the tries. A test whose tries are slow takes only one in so many.
pub fn seeds(one_in: u64) -> std::ops::Range<u64> {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let first = setting("ALLUVIA_SEED", 0);
    first..first + setting("ALLUVIA_FUZZ", 1000).div_ceil(one_in)
}

/// Gives `read` damaged forms of the texts, each with its place. It must accept all the sound texts, and of the
/// damaged ones accept some and refuse others.
pub fn survives(texts: &[&str], read: impl Fn(usize, &str) -> bool + Sync) {
    survives_one_in(1, texts, read);
}

/// As [`survives`], with a fraction of the tries.
pub fn survives_one_in(one_in: u64, texts: &[&str], read: impl Fn(usize, &str) -> bool + Sync) {
    let sound = Vec::from_iter(texts.iter().map(ToString::to_string));
    attack(one_in, &sound, |text, rng| damaged(text, texts, rng), |at, text| read(at, text));
}

/// As [`survives`], for a binary format.
pub fn survives_bytes(sound: &[Vec<u8>], read: impl Fn(usize, &[u8]) -> bool + Sync) {
    attack(1, sound, |bytes, rng| damaged_bytes(bytes, rng), |at, bytes| read(at, bytes));
}

fn attack<T: Debug + Sync>(
    one_in: u64,
    sound: &[T],
    damage: impl Fn(&T, &mut Rng) -> T + Sync,
    read: impl Fn(usize, &T) -> bool + Sync,
) {
    let input = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let at = rng.usize(..sound.len());
        (at, damage(&sound[at], rng))
    };
    let (starts, started) = channel();
    let work = || {
        let starts = starts;
        let unread = sound.iter().enumerate().filter(|(at, it)| !read(*at, it));
        let mut faults = Vec::from_iter(unread.map(|(_, it)| format!("{it:?} is refused")));
        let (mut accepted, mut refused) = (0, 0);
        for seed in seeds(one_in) {
            let (at, input) = input(seed);
            starts.send(seed).unwrap();
            match catch_unwind(AssertUnwindSafe(|| read(at, &input))) {
                Ok(true) => accepted += 1,
                Ok(false) => refused += 1,
                Err(_) if faults.len() >= MOST_FAULTS => break,
                Err(_) => faults.push(format!("seed {seed} panicked on {input:?}")),
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(accepted > 0 && refused > 0, "{accepted} accepted, {refused} refused");
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap();
        let mut seed = 0;
        loop {
            match started.recv_timeout(PATIENCE) {
                Ok(next) => seed = next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    // A thread cannot be stopped, and what `eprintln` captured would go with the process.
                    let _ = writeln!(std::io::stderr(), "seed {seed} hangs on {:?}", input(seed).1);
                    std::process::abort();
                }
            }
        }
    });
}
