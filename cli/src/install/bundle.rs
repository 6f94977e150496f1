//! A plugin together with the libraries that it needs beside it.

use std::fs;
use std::path::{Path, PathBuf};

use alluvia_core::{AdapterInfo, installation};
use goblin::Object;
use goblin::mach::Mach;
use tempfile::TempDir;

use super::{Result, cannot, failed};

pub(crate) struct Bundle {
    /// The bundle's files, with the plugin first.
    files: Vec<PathBuf>,
    /// The temporary folders that hold the files, if they were fetched or unpacked.
    scratch: Vec<TempDir>,
}

impl Bundle {
    /// Bundles a plugin with each library in its folder that it links to, directly or indirectly.
    /// A library's licence notice goes with it, as `libx.LICENSE` does with `libx.so`.
    pub(super) fn around(plugin: &Path) -> Result<Self> {
        let (mut files, mut read) = (vec![plugin.to_owned()], 0);
        while let Some(file) = files.get(read) {
            let beside = linked(file)?.into_iter().map(|name| plugin.with_file_name(name));
            let new: Vec<_> =
                beside.filter(|file| file.is_file() && !files.contains(file)).collect();
            files.extend(new);
            read += 1;
        }
        let notices = Vec::from_iter(files.iter().map(|file| file.with_extension("LICENSE")));
        files.extend(notices.into_iter().filter(|notice| notice.is_file()));
        Ok(Self { files, scratch: Vec::new() })
    }

    /// Bundles an adapter's folder: the plugin that its manifest names, and every file next to that plugin.
    pub(super) fn from_folder(folder: &Path) -> Result<Self> {
        let plugin = installation::library_in(folder)?;
        let beside = plugin.parent().unwrap_or(folder);
        let entries = fs::read_dir(beside)
            .map_err(cannot("read", beside))?
            .flatten()
            .map(|entry| entry.path());
        let others = entries.filter(|file| {
            file.is_file() && *file != plugin && !file.ends_with(installation::MANIFEST)
        });
        let mut files: Vec<_> = others.collect();
        files.sort();
        files.insert(0, plugin);
        Ok(Self { files, scratch: Vec::new() })
    }

    pub(super) fn kept_in(mut self, scratch: TempDir) -> Self {
        self.scratch.push(scratch);
        self
    }

    /// Copies the files into an empty folder, and loads the plugin from there, which proves that
    /// it needs nothing that was left behind.
    pub(super) fn place_in(&self, folder: &Path) -> Result<AdapterInfo> {
        let mut copies = Vec::new();
        for file in &self.files {
            let copy = folder.join(file.file_name().unwrap_or_default());
            fs::copy(file, &copy).map_err(cannot("copy", file))?;
            fs::File::open(&copy)
                .and_then(|copy| copy.sync_all())
                .map_err(cannot("write", &copy))?;
            copies.push(copy);
        }
        let adapter =
            installation::examine(copies.first().ok_or_else(|| failed("there is no plugin"))?)?;
        super::check_name(&adapter.name)?;
        Ok(adapter)
    }
}

/// The file names of the shared libraries that a library links.
fn linked(library: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(library).map_err(cannot("read", library))?;
    let paths = match Object::parse(&bytes) {
        Ok(Object::Elf(elf)) => elf.libraries,
        Ok(Object::Mach(Mach::Binary(mach))) => mach.libs,
        Ok(Object::PE(pe)) => pe.libraries,
        // If the file is not a library, loading it later will report the error.
        _ => Vec::new(),
    };
    Ok(paths.into_iter().filter_map(|path| path.rsplit('/').next()).map(str::to_owned).collect())
}
