//! The user's installed adapters.
//!
//! Each install fills a new subfolder, and then atomically replaces the manifest with one that points to it. So an
//! adapter is never missing or half installed, and a failed upgrade leaves the old one in place.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use alluvia_core::{AdapterInfo, installation};

use super::{Bundle, Result, cannot, check_name, failed};

pub(crate) struct Store {
    folder: PathBuf,
    /// Keeps other installs and removals out until it is dropped.
    _lock: File,
}

impl Store {
    pub(crate) fn open() -> Result<Self> {
        let folder = installation::user_folder().ok_or_else(|| {
            failed("there is no home folder to keep adapters in")
                .with_hint("set HOME or XDG_DATA_HOME")
        })?;
        fs::create_dir_all(&folder).map_err(cannot("make", &folder))?;
        let path = folder.join(".lock");
        let lock = File::create(&path)
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(cannot("lock", &path))?;
        Ok(Self { folder, _lock: lock })
    }

    /// Installs a bundle, if its plugin loads.
    pub(crate) fn install(&self, bundle: &Bundle) -> Result<AdapterInfo> {
        // First remove anything that a killed install has left behind.
        remove_all_in(&self.folder, |name| name.starts_with(".new-"));
        let staging = tempfile::Builder::new().prefix(".new-").tempdir_in(&self.folder);
        let staging = staging.map_err(cannot("write in", &self.folder))?;
        let mut adapter = bundle.place_in(staging.path())?;

        let home = self.folder.join(&adapter.name);
        let build = staging
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(".new", "build");
        let library = Path::new(&build).join(adapter.path.file_name().unwrap_or_default());
        let commit = || {
            fs::create_dir_all(&home)?;
            fs::rename(staging.path(), home.join(&build))?;
            let mut manifest = tempfile::NamedTempFile::new_in(&home)?;
            manifest.write_all(installation::manifest(&library).as_bytes())?;
            // Temporary files are private to their owner, but other users may need to load this adapter.
            let usual = fs::metadata(&home)?.permissions();
            fs::set_permissions(home.join(&build), usual)?;
            manifest
                .as_file()
                .set_permissions(fs::metadata(self.folder.join(".lock"))?.permissions())?;
            manifest.as_file().sync_all()?;
            manifest.persist(home.join(installation::MANIFEST)).map_err(|failure| failure.error)
        };
        commit().map_err(cannot("write in", &home))?;
        remove_all_in(&home, |name| name != build && name != installation::MANIFEST);
        adapter.path = home.join(library);
        Ok(adapter)
    }

    /// Removes an adapter, and gives the folder that it had, if it was installed.
    pub(crate) fn remove(&self, name: &str) -> Result<Option<PathBuf>> {
        check_name(name)?;
        let home = self.folder.join(name);
        let manifest = home.join(installation::MANIFEST);
        if !manifest.exists() {
            return Ok(None);
        }
        fs::remove_file(manifest)
            .and_then(|()| fs::remove_dir_all(&home))
            .map_err(cannot("remove", &home))?;
        Ok(Some(home))
    }
}

/// Removes the `doomed` entries of a folder. Failures are ignored: leftovers do no harm, and the next install retries.
fn remove_all_in(folder: &Path, doomed: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if doomed(&entry.file_name().to_string_lossy()) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}
