//! Finds the folder in which Alluvia keeps things on this machine.

use std::path::PathBuf;

/// The folder for the user's own data, which belongs to no project.
pub(crate) fn data_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let usual =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let data =
        named.filter(|path| path.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(usual)));
    Some(data?.join("alluvia"))
}
