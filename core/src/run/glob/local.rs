//! Lists the local files that match a glob.

use std::path::Path;

use walkdir::WalkDir;

use super::{Found, invalid, matcher};
use crate::project::{Glob, GlobGroup};
use crate::{Result, clock};

/// Returns a glob's pattern, its leading folders that have no wildcard, and the rest of it.
pub(super) fn split(glob: &Glob) -> (&str, &str, &str) {
    let pattern = glob.path.strip_prefix("file://").unwrap_or(&glob.path).trim_start_matches("./");
    let (fixed, rest) = pattern.split_at(Glob::fixed(pattern).rfind('/').map_or(0, |at| at + 1));
    (pattern, fixed, rest)
}

pub(super) fn search(root: &Path, found: &mut Found<'_>) -> Result<()> {
    let glob = found.glob;
    let (pattern, fixed, rest) = split(glob);
    let matcher = matcher(glob, pattern)?;
    let depth = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
    let base = root.join(fixed);

    for entry in WalkDir::new(&base).follow_links(true).max_depth(depth) {
        let entry = match entry {
            Ok(entry) => entry,
            // The folder does not exist yet, a link is broken, or a file was removed just now.
            Err(error)
                if error.io_error().is_some_and(|e| e.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            Err(error) => return Err(invalid(glob, error)),
        };
        let below = entry.path().strip_prefix(&base).unwrap_or(entry.path());
        let path = format!("{fixed}{}", below.to_string_lossy());
        if !entry.file_type().is_file() || !matcher.is_match(&path) {
            continue;
        }
        if below.to_str().is_none() {
            let why = format!("the name of {path} is not UTF-8");
            return Err(invalid(glob, why).with_hint("rename the file"));
        }
        let time_and_size = |path: &Path| {
            let found =
                path.metadata().and_then(|file| Ok((clock::instant(file.modified()?), file.len())));
            found.map_err(|error| invalid(glob, format_args!("{}: {error}", path.display())))
        };
        let (mut updated, size) = time_and_size(entry.path())?;
        let stamp = format!("{size} {updated}");
        if glob.group != GlobGroup::File {
            // Only the folder's own modification time shows that a file was removed from it.
            updated = updated.max(time_and_size(entry.path().parent().unwrap_or(&base))?.0);
        }
        found.add(&path, updated, &stamp)?;
    }
    Ok(())
}
