//! Reports unknown keys, and suggests the key that was probably meant.

use super::node::Node;
use super::settings::OUTPUT;
pub(super) use crate::spelling::{near_miss, nearest};
use crate::{Result, Warning};

/// A typo in one of these keys is only a warning, since ignoring the key does not change the rows that are written.
const HARMLESS: &str = "type tags description display_name timeout time_zone version meta docs";

/// These keys were added after the first release. A key that resembles one is only a warning, because projects that
/// have such a key used to run and must still run.
pub(super) const ADDED_LATER: &str = "files columns on_bad_rows max_bad_rows mirror max_deletes follow batches event_time batch_size begin mirrors dbt \
    session output_session freshness webhooks export";

/// Whether `word` is in the space-separated list `words`.
pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Returns whether the entry's key is in `known`. An unknown key is a warning, or an error if it is clearly a typo.
pub(super) fn check(entry: &Node, known: &str, warnings: &mut Vec<Warning>) -> Result<bool> {
    let key = &entry.key;
    if is_among(key, known) {
        return Ok(true);
    }
    // Snapshots have always had `hard_deletes`, but under `output` it came later.
    let is_later =
        |word: &str| is_among(word, ADDED_LATER) || (word == "hard_deletes" && known == OUTPUT);
    let strict = known.split(' ').filter(|word| !is_later(word));
    if let Some(near) = near_miss(key, strict).filter(|near| !is_among(near, HARMLESS)) {
        let hint = format!("did you mean `{near}`?");
        return Err(entry.invalid(format!("unknown key `{key}`")).with_hint(hint));
    }
    let guess = nearest(key, known.split(' ')).map(|near| format!("; did you mean `{near}`?"));
    let message = format!("unknown key `{key}` is ignored{}", guess.unwrap_or_default());
    warnings.push(Warning::new(message, Some(entry.location.clone())));
    Ok(false)
}

pub(super) fn check_all(map: &Node, known: &str, warnings: &mut Vec<Warning>) -> Result<()> {
    map.entries()?.iter().try_for_each(|entry| check(entry, known, warnings).map(drop))
}

/// As [`check_all`], for a block in which every unknown key is an error.
pub(super) fn check_strictly(block: &Node, known: &str) -> Result<()> {
    let unknown = block.entries()?.iter().find(|entry| !is_among(&entry.key, known));
    unknown.map_or(Ok(()), |entry| {
        let error = entry.invalid(format!("unknown key `{}`", entry.key));
        Err(error
            .with_hint(format!("the keys here are {}", known.replace(' ', ", ")))
            .suggest(&entry.key, known.split(' ')))
    })
}
