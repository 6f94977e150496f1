//! The published path is a symbolic link to the newest of the copies in a hidden folder beside it.
//!
//! Renaming a file over the old one would not do. DuckDB reads a file's header and its blocks through two opens of its name,
//! and would at times get one of each file. But it resolves a link only once, before both.

use std::fs::{self, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{log_of, remove, remove_with_log};
use crate::config::canonical;

/// How long a replaced copy stays, for a reader that has followed the link and has yet to open the file.
const GRACE: Duration = Duration::from_secs(10);

const FOLDER_END: &str = ".alluvia";

pub(super) struct Link {
    path: PathBuf,
    folder: PathBuf,
    /// DuckDB names a database after the first part of its file's name, so every copy's name begins with the link's.
    stem: String,
}

impl Link {
    pub(super) fn at(path: &Path) -> Option<Self> {
        let (parent, name) = (canonical(path.parent()?), path.file_name()?.to_str()?);
        Some(Self {
            path: parent.join(name),
            folder: parent.join(format!(".{name}{FOLDER_END}")),
            stem: name.split('.').find(|part| !part.is_empty())?.to_owned(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn receipt(&self) -> PathBuf {
        self.folder.join("receipt.json")
    }

    pub(super) fn is_ours(&self) -> bool {
        self.current().is_some_and(|file| file.parent() == Some(&self.folder))
    }

    fn current(&self) -> Option<PathBuf> {
        Some(self.path.with_file_name(self.path.read_link().ok()?))
    }

    /// Names the next copy, in a folder that exists.
    pub(super) fn new_file(&self) -> io::Result<PathBuf> {
        fs::create_dir_all(&self.folder)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(self.folder.join(format!("{}.{}.duckdb", self.stem, now.as_micros())))
    }

    /// Makes a finished `file` the published one, with the permissions of the one before it or else of the `database`.
    pub(super) fn point_to(&self, file: &Path, database: &Path) -> io::Result<()> {
        File::open(file)?.sync_all()?;
        fs::set_permissions(
            file,
            self.path.metadata().or_else(|_| database.metadata())?.permissions(),
        )?;
        let (parent, next) =
            (self.folder.parent().unwrap_or(&self.folder), self.folder.join("link"));
        remove(&next)?;
        // A relative link still holds if its folder is moved, or mounted elsewhere.
        symlink(file.strip_prefix(parent).unwrap_or(file), &next)?;
        File::open(&self.folder)?.sync_all()?;
        // An older DuckDB that wrote to the last copy has left a log under the link's name, which does not fit this one.
        remove(&log_of(&self.path))?;
        if let Some(old) = self.current().filter(|_| self.is_ours()) {
            let _ = File::open(old).and_then(|old| old.set_modified(SystemTime::now()));
        }
        fs::rename(next, &self.path)?;
        File::open(parent)?.sync_all()
    }

    /// Removes the copies that were replaced a while ago, or never finished. Whoever has one open keeps it.
    pub(super) fn remove_retired(&self) {
        let is_retired = |file: &PathBuf| {
            let age = file.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
            file.extension().is_some_and(|extension| extension == "duckdb")
                && Some(file) != self.current().as_ref()
                && matches!(age, Ok(Ok(age)) if age > GRACE)
        };
        let files =
            self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        // One that stays is only in the way, and the next command tries again.
        files.filter(is_retired).for_each(|file| drop(remove_with_log(&file)));
    }
}

/// The published path, if `file` is one of its copies. It names that database for longer than the file does.
pub(crate) fn link_to(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let name = folder.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(FOLDER_END)?;
    Some(folder.with_file_name(name))
}
