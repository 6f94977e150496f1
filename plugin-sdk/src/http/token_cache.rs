//! Keeps an access token until it is about to expire.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use crate::Result;

/// A token is renewed at least this long before it expires, so that it outlasts a request's retries.
const MARGIN: Duration = Duration::from_secs(180);

/// Holds one access token. Threads may share it. None waits for another's fetch, since it could not
/// be cancelled meanwhile.
///
/// A token is renewed when a quarter of its lifetime or three minutes are left, whichever comes
/// first. The wall clock decides, so the time during which the machine sleeps counts.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// let (cache, hour) = (http::TokenCache::default(), std::time::Duration::from_secs(3600));
/// assert_eq!(cache.get(|| Ok(("first".into(), hour)))?, "first");
/// assert_eq!(cache.get(|| Ok(("second".into(), hour)))?, "first");
/// assert!(cache.forget());
/// assert_eq!(cache.get(|| Ok(("third".into(), hour / 60)))?, "third");
/// assert_eq!(cache.get(|| Ok(("fourth".into(), hour)))?, "fourth");
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
pub struct TokenCache(Mutex<Option<(String, SystemTime)>>);

impl TokenCache {
    /// The token. If a new one is needed, `fetch` gives it with its lifetime. An error is not kept.
    pub fn get(&self, fetch: impl FnOnce() -> Result<(String, Duration)>) -> Result<String> {
        let cached = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = SystemTime::now();
        if let Some((token, _)) = cached().as_ref().filter(|(_, renewal)| now < *renewal) {
            return Ok(token.clone());
        }
        let (token, lifetime) = fetch()?;
        let renewal = now.checked_add(lifetime.saturating_sub(MARGIN.max(lifetime / 4)));
        *cached() = Some((token.clone(), renewal.unwrap_or(now)));
        Ok(token)
    }

    /// Drops the token, as when a server has refused it. Returns whether there was one.
    pub fn forget(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().is_some()
    }
}
