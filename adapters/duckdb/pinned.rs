//! Checks that the library which the build links has the pinned checksum.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Makes sure that `library` has this checksum. Otherwise `fetch` puts another copy in the folder
/// that it is given, and that copy is used only if its checksum is right.
pub(crate) fn ensure(
    library: &Path,
    sha256: &str,
    fetch: impl FnOnce(&Path) -> Result<PathBuf, Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    let hex = |bytes| Sha256::digest(bytes).iter().map(|b| format!("{b:02x}")).collect::<String>();
    if fs::read(library).is_ok_and(|bytes| hex(bytes) == sha256) {
        return Ok(());
    }
    let folder = library.parent().ok_or("the library has no folder")?;
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let fetched = fetch(scratch.path())?;
    if hex(fs::read(&fetched)?) != sha256 {
        return Err("the library that was fetched does not have the pinned checksum".into());
    }
    // A rename makes the file appear all at once, so several builds may share the cache.
    Ok(fs::rename(fetched, library)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_cached_nor_a_fetched_library_is_used_without_its_checksum() {
        const OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let cache = tempfile::tempdir().unwrap();
        let library = cache.path().join("library");
        let fetching = |bytes: &str| {
            ensure(&library, OF_ABC, |scratch| {
                fs::write(scratch.join("new"), bytes)?;
                Ok(scratch.join("new"))
            })
        };
        assert!(fetching("other").unwrap_err().to_string().contains("pinned checksum"));
        assert!(!library.exists());
        fs::write(&library, "cached with no check").unwrap();
        fetching("abc").unwrap();
        fetching("never fetched").unwrap();
        assert_eq!(fs::read_to_string(&library).unwrap(), "abc");
    }
}
