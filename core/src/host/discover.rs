//! Finds the adapters that are installed.
//!
//! A plugin is trusted code, so no search path depends on the current folder or on a project's files.

use std::collections::BTreeSet;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use alluvia_abi::Driver;
use serde::{Deserialize, Serialize};

use super::Plugin;
use crate::data_folder::data_folder;
use crate::{Error, Result};

/// The file that makes a folder an installed adapter.
pub const MANIFEST: &str = "adapter.json";
pub(super) const MANIFEST_FORMAT: u32 = 1;

/// The `alluvia` command, if it is not this process's executable.
pub(super) static COMMAND: OnceLock<PathBuf> = OnceLock::new();

#[derive(Deserialize)]
struct Manifest {
    format: u32,
    /// The plugin's file, in the same folder.
    library: PathBuf,
}

/// An adapter that was found, whether or not it loads.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// The name that it is installed under.
    pub name: String,
    /// The names that connectors give as their `driver`; none if it does not load.
    pub drivers: Vec<String>,
    /// Its version.
    pub version: Option<String>,
    /// The revision of the protocol that it speaks.
    pub protocol: Option<u32>,
    /// Its library, or its folder if the manifest is broken.
    pub path: PathBuf,
    /// Why it does not load.
    pub error: Option<Error>,
}

/// A driver, and the plugin that serves it.
#[derive(Clone, Copy)]
pub(crate) struct LoadedDriver {
    pub plugin: &'static Plugin,
    pub driver: &'static Driver,
}

impl AdapterInfo {
    pub(super) fn new(name: String, path: PathBuf, plugin: Result<&Plugin>) -> Self {
        let loaded = plugin.as_ref().ok();
        let drivers = loaded.iter().flat_map(|plugin| &plugin.drivers);
        Self {
            name,
            drivers: drivers.map(|driver| driver.name.clone()).collect(),
            version: loaded.map(|plugin| plugin.description.version.clone()),
            protocol: loaded.map(|plugin| plugin.description.protocol),
            path,
            error: plugin.err(),
        }
    }
}

/// Loads every adapter that a run would find, looking in `extra` first.
pub fn list_adapters(extra: &[PathBuf]) -> Vec<AdapterInfo> {
    installed(&folders(extra))
        .map(|(name, path, plugin)| AdapterInfo::new(name, path, plugin))
        .collect()
}

/// Loads the adapter of a driver: the one of that name, or else the first that lists it.
pub(crate) fn find(driver: &str, extra: &[PathBuf]) -> Result<LoadedDriver> {
    let (folders, is_it) = (folders(extra), |own: &Driver| own.name == driver);
    if let Some((_, library)) = locate(&folders, driver) {
        let plugin = Plugin::load(&library?, Some(driver))?;
        return driver_in(plugin, is_it).ok_or_else(|| {
            let names: Vec<_> = plugin.drivers.iter().map(|own| own.name.as_str()).collect();
            Error::adapter(format!("\"{driver}\" is an adapter, and not a driver"))
                .with_hint(format!("its drivers are {}", names.join(", ")))
        });
    }
    let hint = format!(
        "run `alluvia adapter install {driver}`, or check the driver's name against \
         `alluvia adapter list`"
    );
    search(&folders, &format!("the driver \"{driver}\""), is_it).map_err(|it| it.with_hint(hint))
}

/// The name of the driver that lists URIs with this scheme.
pub(crate) fn driver_of_scheme(scheme: &str, extra: &[PathBuf]) -> Result<&'static str> {
    let lists = |driver: &Driver| driver.schemes.iter().any(|own| own == scheme);
    let found = search(&folders(extra), &format!("{scheme}:// URIs"), lists);
    let hint =
        "check the URI and `alluvia adapter list`, or list the partitions with `partitions.sql`";
    Ok(&found.map_err(|error| error.with_hint(hint))?.driver.name)
}

/// The name of the driver whose databases have URLs with this scheme.
pub(crate) fn driver_of_url(scheme: &str, extra: &[PathBuf]) -> Result<String> {
    // Most drivers are named after their scheme, and then no other adapter need be loaded.
    let takes_it =
        |plugin: &&Plugin| plugin.description.url_schemes.iter().any(|own| own == scheme);
    let named = locate(&folders(extra), scheme)
        .and_then(|(_, it)| Plugin::load(&it.ok()?, Some(scheme)).ok());
    let any = || installed(&folders(extra)).filter_map(|(.., plugin)| plugin.ok()).find(takes_it);
    let found = named.filter(takes_it).or_else(any).and_then(|plugin| plugin.drivers.first());
    found.map(|driver| driver.name.clone()).ok_or_else(|| {
        let name = if scheme == "postgresql" { "postgres" } else { scheme };
        let hint = if ["postgres", "redshift", "snowflake"].contains(&name) {
            format!("run `alluvia adapter install {name}`")
        } else {
            "check the URL and `alluvia adapter list`, or declare a connector in a project and give its name".into()
        };
        Error::usage(format!("no adapter that is installed takes {scheme}:// URLs")).with_hint(hint)
    })
}

fn driver_in(plugin: &'static Plugin, wanted: impl Fn(&Driver) -> bool) -> Option<LoadedDriver> {
    plugin
        .drivers
        .iter()
        .find(|driver| wanted(driver))
        .map(|driver| LoadedDriver { plugin, driver })
}

fn search(
    folders: &[PathBuf],
    what: &str,
    wanted: impl Fn(&Driver) -> bool,
) -> Result<LoadedDriver> {
    let mut broken = Vec::new();
    for (name, _, plugin) in installed(folders) {
        match plugin.map(|plugin| driver_in(plugin, &wanted)) {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => {}
            Err(_) => broken.push(name),
        }
    }
    let searched: Vec<_> = folders.iter().map(|path| path.display().to_string()).collect();
    let mut message = format!("no adapter for {what} was found in {}", searched.join(", "));
    if !broken.is_empty() {
        message += &format!("; these do not load: {}", broken.join(", "));
    }
    Err(Error::adapter(message))
}

/// The name, path and plugin of each adapter, sorted by name. Each is loaded when it is reached.
fn installed(
    folders: &[PathBuf],
) -> impl Iterator<Item = (String, PathBuf, Result<&'static Plugin>)> {
    let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let names: BTreeSet<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .map(|file| bare_name(&file).map_or(file.clone(), str::to_owned))
        .collect();
    names.into_iter().filter_map(|name| {
        let (path, library) = locate(folders, &name)?;
        let path = library.as_ref().map_or(path, Clone::clone);
        let plugin = library.and_then(|library| Plugin::load(&library, Some(&name)));
        Some((name, path, plugin))
    })
}

pub(super) fn folders(extra: &[PathBuf]) -> Vec<PathBuf> {
    let listed = std::env::var_os("ALLUVIA_ADAPTER_PATH").unwrap_or_default();
    let executable = COMMAND.get().cloned().or_else(|| std::env::current_exe().ok());
    let executable = executable.and_then(|path| path.canonicalize().ok());
    let beside = executable.as_deref().and_then(Path::parent);
    let usual = std::env::split_paths(&listed)
        .chain(user_folder())
        .chain(beside.and_then(Path::parent).map(|prefix| prefix.join("lib/alluvia/adapters")))
        .chain(beside.map(Path::to_path_buf));
    extra.iter().cloned().chain(usual.filter(|folder| folder.is_absolute())).collect()
}

/// Where this user's adapters are installed.
pub fn user_folder() -> Option<PathBuf> {
    Some(data_folder()?.join("adapters"))
}

fn bare_name(file: &str) -> Option<&str> {
    file.strip_prefix(DLL_PREFIX)?.strip_prefix("alluvia_adapter_")?.strip_suffix(DLL_SUFFIX)
}

/// The first folder or file that holds the adapter, and its library.
pub(super) fn locate(folders: &[PathBuf], name: &str) -> Option<(PathBuf, Result<PathBuf>)> {
    // The name comes from a project's files, and must not lead out of the folders.
    if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)) {
        return None;
    }
    folders.iter().find_map(|folder| {
        let installed = folder.join(name);
        if installed.join(MANIFEST).is_file() {
            let library = library_in(&installed);
            return Some((installed, library));
        }
        let bare = folder.join(format!("{DLL_PREFIX}alluvia_adapter_{name}{DLL_SUFFIX}"));
        bare.is_file().then(|| (bare.clone(), Ok(bare)))
    })
}

/// The plugin that an adapter folder's manifest names.
pub fn library_in(folder: &Path) -> Result<PathBuf> {
    let path = folder.join(MANIFEST);
    let broken = |why: &dyn std::fmt::Display| {
        Error::adapter(format!("{} cannot be used: {why}", path.display()))
            .with_hint("install the adapter again")
    };
    let text = std::fs::read_to_string(&path).map_err(|error| broken(&error))?;
    let manifest: Manifest = serde_json::from_str(&text).map_err(|error| broken(&error))?;
    if manifest.format > MANIFEST_FORMAT {
        return Err(broken(&"a newer Alluvia wrote it").with_hint("upgrade Alluvia"));
    }
    if !manifest.library.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(broken(&"its `library` lies outside the folder"));
    }
    Ok(folder.join(manifest.library))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drivers_name_cannot_lead_out_of_the_adapter_folders() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["adapters", "project"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        let manifest = r#"{"format": 1, "library": "../x.so"}"#;
        std::fs::write(root.path().join("project").join(MANIFEST), manifest).unwrap();
        assert!(locate(&[root.path().join("adapters")], "../project").is_none());
        let (_, library) = locate(&[root.path().to_owned()], "project").unwrap();
        assert!(library.unwrap_err().message().ends_with("lies outside the folder"));
    }
}
