//! Keeps a file's name from becoming a pattern.
//!
//! DuckDB's readers take every path as a glob, so `r[1].csv` would read `r1.csv`. A value that
//! names a file is escaped where it lands in such a path, and is left alone everywhere else.

use std::path::Path;

use super::Scope;
use crate::{Error, Result};

/// Whether values are the names of files, or may be patterns.
#[derive(Clone, Copy)]
pub(crate) enum Paths {
    /// A glob listed them, so each is a name.
    Listed,
    /// A query made them from the listing of a bucket. One with a `*` is a pattern.
    FromBucket,
    /// A query gave them, perhaps as patterns. One is a name if that local file exists.
    Unknown,
}

/// The pattern that matches `name` and nothing else.
pub(crate) fn exact_pattern(name: &str) -> String {
    escaped(name, name)
}

/// Escapes the wildcards in `text` that also occur in `name`.
fn escaped(text: &str, name: &str) -> String {
    let is_uri = name.contains("://");
    // No pattern matches a local name with a backslash, but one that matches nothing is then
    // tried as a plain name.
    if cfg!(unix) && name.contains('\\') && !is_uri {
        return text.to_owned();
    }
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '[' | '*' | '?' if name.contains(c) => pattern.extend(['[', c, ']']),
            '\\' if is_uri => pattern.push_str(r"[\\]"),
            _ => pattern.push(c),
        }
    }
    pattern
}

/// Escapes `text`, which was made from the value of `key`, for its place in the path `whole`.
pub(super) fn in_path(
    scope: &Scope<'_>,
    root: &Path,
    key: &str,
    text: &str,
    whole: &str,
) -> Result<String> {
    let (row, field) = match key.split_once('.') {
        Some(("partition", field)) => (scope.partition, field),
        Some((_, field)) => (scope.state, field),
        None => (None, key),
    };
    let name = row.and_then(|row| row.get(field)).map_or(text.to_owned(), ToString::to_string);
    let model = scope.model.filter(|_| key.starts_with("partition."));
    let is_name = match model.map(|model| model.partition_paths) {
        Some(Paths::Listed) => true,
        Some(Paths::FromBucket) => !name.contains('*'),
        _ => root.join(&name).exists() || root.join(whole).exists(),
    };
    if is_name && name.contains('\\') {
        check_readable(root, whole)?;
    }
    Ok(match (is_name, text.contains(&name)) {
        (false, _) => text.to_owned(),
        // The wildcards that a function such as `printf` adds are the author's.
        (true, true) => text.replace(&name, &exact_pattern(&name)),
        (true, false) => escaped(text, &name),
    })
}

/// Refuses a local path with a backslash if DuckDB would find other files by it. DuckDB takes the
/// backslash for a slash, and the wildcards in such a path cannot be escaped.
pub(crate) fn check_readable(root: &Path, path: &str) -> Result<()> {
    let is_pattern = path.contains('\\') && path.contains(['[', '*', '?']) && !path.contains("://");
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let start = if path.starts_with('/') { Path::new("/") } else { root };
    if cfg!(unix) && is_pattern && matches_any(start, &parts) {
        let message = format!("DuckDB would take {path} for a pattern, and read other files");
        return Err(Error::data(message).with_hint("rename it, without the backslash"));
    }
    Ok(())
}

fn matches_any(path: &Path, parts: &[&str]) -> bool {
    let [part, rest @ ..] = parts else { return path.is_file() };
    let glob = globset::Glob::new(part).ok().filter(|_| part.contains(['[', '*', '?']));
    let Some(matcher) = glob.map(|glob| glob.compile_matcher()) else {
        return matches_any(&path.join(part), rest);
    };
    let mut entries = path.read_dir().into_iter().flatten().flatten();
    *part == "**"
        || entries
            .any(|entry| matcher.is_match(entry.file_name()) && matches_any(&entry.path(), rest))
}
