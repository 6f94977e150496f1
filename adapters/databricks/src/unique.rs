//! Makes unique names that include the time at which they were made.

use std::time::{Duration, SystemTime};

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(crate) fn name() -> String {
    format!("{}-{:016x}", now().as_secs(), uuid::Uuid::new_v4().as_u64_pair().1)
}

/// How long ago the name was given, if it is one of ours.
pub(crate) fn age(name: &str) -> Option<Duration> {
    let (seconds, random) = name.split_once('-')?;
    let ours = random.len() == 16 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
    now().checked_sub(Duration::from_secs(seconds.parse().ok()?)).filter(|_| ours)
}
