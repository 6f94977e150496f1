//! Lets the command line install adapters where runs find them. It is no part of the stable API.

use std::path::{Path, PathBuf};

use super::discover::{COMMAND, MANIFEST_FORMAT, folders, locate};
pub use super::discover::{MANIFEST, library_in, user_folder};
use super::{AdapterInfo, Plugin};
use crate::Result;

/// The manifest of a folder whose plugin has the relative path `library`.
pub fn manifest(library: &Path) -> String {
    let manifest =
        serde_json::json!({"format": MANIFEST_FORMAT, "library": library.to_string_lossy()});
    format!("{manifest}\n")
}

/// Loads one library, under whatever name it gives itself.
pub fn examine(library: &Path) -> Result<AdapterInfo> {
    let plugin = Plugin::load(library, None)?;
    Ok(AdapterInfo::new(plugin.description.name.clone(), library.to_owned(), Ok(plugin)))
}

/// The library that a run would load for the adapter with this name.
pub fn found(name: &str) -> Option<PathBuf> {
    locate(&folders(&[]), name)?.1.ok()
}

/// Makes this process find the adapters that the `alluvia` at this path would. Only the first call counts.
pub fn search_as(command: PathBuf) {
    let _ = COMMAND.set(command);
}
