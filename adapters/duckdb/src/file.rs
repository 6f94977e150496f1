//! Notices when a database's file is taken away while it is open, is held by this process, or may not be written.

use std::path::{Path, PathBuf};

use alluvia_plugin_sdk::{Error, ErrorKind, Identifier, Result};

use crate::driver::Connection;

/// A file that DuckDB has open for writing. The system lets it go on writing after the file has
/// lost its name, and all that it writes is then lost.
#[derive(Clone)]
pub(crate) struct OpenFile {
    path: PathBuf,
    id: (u64, u64),
}

impl OpenFile {
    pub(crate) fn of_current_database(connection: &Connection) -> Result<Option<Self>> {
        let path = connection.text(
            "SELECT path FROM duckdb_databases() WHERE database_name = current_database() AND NOT readonly",
        )?;
        let path = PathBuf::from(path);
        Ok(id(&path).map(|id| Self { path, id }))
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        id(path) == Some(self.id)
    }

    /// Fails unless the path still leads to the same file.
    pub(crate) fn check(&self) -> Result<()> {
        if id(&self.path) == Some(self.id) {
            return Ok(());
        }
        let message = format!(
            "{} was deleted or replaced while it was open, so what was written to it is not there",
            self.path.display()
        );
        Err(Error::new(ErrorKind::Config, message)
            .with_hint("run again, and leave the file alone until the run has ended"))
    }
}

/// Fails if this process holds a lock on the file, as it does when Python's `duckdb` module has the file open. A
/// process's locks do not keep that process out, and two instances would overwrite each other's blocks.
///
/// Only Linux lists the locks. Opening the file to ask would release them.
pub(crate) fn check_not_held_here(path: &Path) -> Result<()> {
    let Some(file) = id(path) else { return Ok(()) };
    let holds_it = |descriptor: std::fs::DirEntry| {
        let details = Path::new("/proc/self/fdinfo").join(descriptor.file_name());
        id(&descriptor.path()) == Some(file)
            && std::fs::read_to_string(details).is_ok_and(|text| text.contains(" POSIX "))
    };
    if !std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().any(holds_it) {
        return Ok(());
    }
    let message = format!(
        "{} is already open in this process, through a `duckdb.connect` or an `ATTACH` that must be closed first",
        path.display()
    );
    Err(Error::new(ErrorKind::Busy, message))
}

#[cfg(unix)]
fn id(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Windows lets nobody delete or replace a file that DuckDB has open.
#[cfg(not(unix))]
fn id(_: &Path) -> Option<(u64, u64)> {
    None
}

/// Whether DuckDB failed because the system would not let it write a file.
pub(crate) fn is_denied(error: &Error) -> bool {
    let causes = ["Permission denied", "Read-only file system", "Operation not permitted"];
    error.message.contains("Cannot open file") && causes.iter().any(|c| error.message.contains(c))
}

/// Adds a hint if a write failed because the file or its folder may only be read.
pub(crate) fn with_permission_hint(error: Error, catalog: &Identifier) -> Error {
    let opened_to_read = format!("\"{catalog}\" which is attached in read-only mode");
    let lacks_log = is_denied(&error) && error.message.contains(".wal");
    match lacks_log || error.message.contains(&opened_to_read) {
        true => {
            error.with_hint("writing needs permission to write the database's file and its folder")
        }
        false => error,
    }
}
