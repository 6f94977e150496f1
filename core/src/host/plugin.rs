//! Opens a shared library, and checks that it is a plugin.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use abi_stable::library::{AbiHeaderRef, ROOT_MODULE_LOADER_NAME_WITH_NUL};
use alluvia_abi::{AdapterTableRef, Description, Driver, PROTOCOL_REVISION};

use crate::sync::locked;
use crate::{Error, Result};

/// A loaded plugin. It is never unloaded: its threads and Arrow buffers may outlive any call.
pub(crate) struct Plugin {
    pub(super) table: AdapterTableRef,
    pub description: Description,
    /// The drivers that it lists. If it lists none, it has one of its own name.
    pub(super) drivers: Vec<Driver>,
}

impl Plugin {
    /// Loads a library, which must call itself `name` if one is given.
    pub(super) fn load(path: &Path, name: Option<&str>) -> Result<&'static Self> {
        static LOADED: Mutex<BTreeMap<PathBuf, &'static Plugin>> = Mutex::new(BTreeMap::new());
        let refused = |why: String, hint: &str| {
            let name = name.map(|name| format!("{name} ")).unwrap_or_default();
            let message = format!("the {name}adapter at {} {why}", path.display());
            Error::adapter(message).with_hint(hint)
        };
        let mut loaded = locked(&LOADED);
        let plugin = match loaded.get(path) {
            Some(plugin) => *plugin,
            None => {
                let plugin = Self::open(path).map_err(|(why, hint)| refused(why, hint))?;
                *loaded.entry(path.to_owned()).or_insert(Box::leak(Box::new(plugin)))
            }
        };
        if name.is_some_and(|name| name != plugin.description.name) {
            let why = format!("calls itself \"{}\"", plugin.description.name);
            return Err(refused(why, "install it under its own name"));
        }
        Ok(plugin)
    }

    pub(crate) fn has_feature(&self, feature: &str) -> bool {
        self.description.features.iter().any(|own| own == feature)
    }

    /// The error is a reason and a hint.
    fn open(path: &Path) -> Result<Self, (String, &'static str)> {
        const REINSTALL: &str = "build or install the adapter again";
        const UPGRADE: &str = "upgrade Alluvia, or install an older version of the adapter";
        if is_cut_short(path) {
            return Err(("is corrupt: the file is cut short".to_owned(), REINSTALL));
        }
        // SAFETY: a plugin is trusted code, found only in folders that the user chose.
        let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            (format!("cannot be loaded: {}", cause.unwrap_or_else(|| error.to_string())), REINSTALL)
        })?;
        let library = Box::leak(Box::new(library));
        // SAFETY: a symbol of this name is abi_stable's header, whose own magic is checked next.
        let header =
            unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME_WITH_NUL.as_bytes()) }
                .map_err(|_| ("is a library, but not an Alluvia adapter".to_owned(), REINSTALL))?;
        let table: AdapterTableRef =
            header.upgrade().and_then(|header| header.init_root_module()).map_err(|error| {
                let error = error.to_string();
                let summary = error.trim().lines().next().unwrap_or_default();
                (format!("was built for another interface: {summary}"), REINSTALL)
            })?;

        let reply = table.describe()();
        let json: serde_json::Value = serde_json::from_str(&reply).unwrap_or_default();
        // This is checked first, since a later revision may describe itself in ways this one cannot read.
        if let Some(revision) = json["Ok"]["protocol"].as_u64()
            && revision > PROTOCOL_REVISION.into()
        {
            let why = format!(
                "is too new: it speaks revision {revision} of the protocol, and this Alluvia \
                 speaks {PROTOCOL_REVISION}"
            );
            return Err((why, UPGRADE));
        }
        let description: Description = super::connection::parse_reply(&reply)
            .map_err(|error| (format!("cannot describe itself: {error}"), REINSTALL))?;
        let mut drivers = description.drivers.clone();
        if drivers.is_empty() {
            drivers.push(Driver::new(&description.name, description.keys.clone(), &[]));
        }
        if !description.features.iter().any(|feature| feature == Description::STORAGE) {
            drivers.iter_mut().for_each(|driver| driver.schemes.clear());
        }
        Ok(Self { table, description, drivers })
    }
}

/// Whether a 64-bit ELF file ends before its section table, which comes last. The loader would
/// map such a file and die of a bus error.
fn is_cut_short(path: &Path) -> bool {
    let check = || {
        let (mut file, mut header) = (std::fs::File::open(path).ok()?, [0; 64]);
        file.read_exact(&mut header).ok()?;
        let number = |range: std::ops::Range<usize>| {
            header[range].iter().rev().fold(0_u64, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let end = number(0x28..0x30).saturating_add(number(0x3a..0x3c) * number(0x3c..0x3e));
        Some(header.starts_with(b"\x7fELF\x02\x01") && end > file.metadata().ok()?.len())
    };
    check().unwrap_or(false)
}
