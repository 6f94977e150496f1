//! Lists the files in a bucket that match a glob. Each page of the listing is filtered and dropped as it arrives.

use alluvia_abi::{FileInfo, Listing};

use super::{Found, invalid, matcher};
use crate::connect::Connections;
use crate::project::{Bucket, Glob};
use crate::{Project, Result};

pub(super) fn search(
    project: &Project,
    conns: &mut Connections<'_>,
    bucket: Bucket<'_>,
    found: &mut Found<'_>,
) -> Result<()> {
    let (glob, Bucket { scheme, root, pattern }) = (found.glob, bucket);
    if Glob::fixed(root) != root {
        return Err(invalid(glob, "a bucket's name cannot be a pattern"));
    }
    if pattern.is_empty() {
        let hint = format!("add a pattern, as in {root}/**/*.parquet");
        return Err(invalid(glob, "it names a bucket, and no files").with_hint(hint));
    }
    let placed = |error: crate::Error| error.context(format_args!("the glob {}", glob.path));
    let (matcher, prefix) = (matcher(glob, pattern)?, Glob::fixed(pattern));
    let conn = conns.get(&project.connectors.store_of(glob, scheme).map_err(placed)?)?;
    let rest = &pattern[prefix.len()..];
    let listing = Listing {
        root: root.to_owned(),
        prefix: prefix.to_owned(),
        recursive: rest.contains('/') || rest.contains("**"),
        page: None,
    };
    let add = |file: &FileInfo| match matcher.is_match(&file.path) {
        true => found.add(&file.path, i128::from(file.modified) * 1000, &file.version),
        false => Ok(()),
    };
    conn.list_files(listing, add).map_err(placed)
}
