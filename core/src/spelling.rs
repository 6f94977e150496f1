//! Finds the name that a misspelt one was meant to be.

/// Returns the candidate that is closest to `name`, if any is close enough to suggest.
pub(crate) fn nearest<'a>(name: &str, among: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    within(name, among, name.len().div_ceil(3))
}

/// Like [`nearest`], but only if `name` is almost certainly a typo for the candidate.
pub(crate) fn near_miss<'a>(
    name: &str,
    among: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    within(name, among, if name.len() < 8 { 1 } else { 2 })
}

fn within<'a>(
    name: &str,
    among: impl IntoIterator<Item = &'a str>,
    edits: usize,
) -> Option<&'a str> {
    let name = Some(name.to_lowercase()).filter(|name| name.len() <= 256)?;
    among
        .into_iter()
        .filter(|known| known.len().abs_diff(name.len()) <= edits)
        .map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known))
        .filter(|(distance, _)| *distance <= edits)
        .min()
        .map(|(_, known)| known)
}
