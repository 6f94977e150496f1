//! Installs the packages of a dbt project, and those that they need.
//!
//! All of them are fetched into a scratch folder first, so a failure leaves the installed ones as they were.

mod hub;
mod lock;
mod resolve;
mod source;
mod versions;

use std::fs;
use std::path::Path;

use alluvia_core::{Dependencies, ErrorKind, OpenOptions};
use serde::Serialize;

use self::source::{Fetched, Pin};
use crate::failure::Failure;
use crate::install::{Result, cannot};

const PROJECT_FILE: &str = "dbt_project.yml";

#[derive(Serialize)]
pub(crate) struct Installed {
    pub name: String,
    /// Its version, its revision or its folder.
    pub from: String,
}

fn invalid(message: impl Into<String>) -> Box<Failure> {
    Failure::new(ErrorKind::Project, message)
}

pub(crate) fn install(
    project: &Dependencies,
    options: &OpenOptions,
    upgrade: bool,
) -> Result<Vec<Installed>> {
    let folder = &project.install_path;
    fs::create_dir_all(folder).map_err(cannot("make", folder))?;
    let folder = &folder.canonicalize().map_err(cannot("read", folder))?;
    // A rename does not cross file systems, so the scratch folder lies where the packages go.
    let scratch = tempfile::Builder::new().prefix(".alluvia-").tempdir_in(folder);
    let scratch = scratch.map_err(cannot("make a folder in", folder))?;

    let lock = lock::Lock::of(project, upgrade);
    let packages = resolve::all(project, &lock, options, scratch.path())?;
    let own = packages.iter().filter(|it| it.is_local()).map(|it| &it.package.root);
    for kept in own.chain([&project.root]) {
        if kept.canonicalize().is_ok_and(|kept| kept.starts_with(folder)) {
            let why =
                format!("installing into {} would replace {}", folder.display(), kept.display());
            return Err(invalid(why).with_hint("give `packages-install-path` a folder of its own"));
        }
    }
    replace(folder, &packages, scratch.path()).map_err(cannot("install into", folder))?;
    lock.write(&packages)?;
    let installed =
        |it: &Fetched| Installed { name: it.package.name.clone(), from: it.pin.to_string() };
    Ok(packages.iter().map(installed).collect())
}

/// Moves the installed packages out and the new ones in. Whatever else is in the folder stays.
fn replace(folder: &Path, packages: &[Fetched], scratch: &Path) -> std::io::Result<()> {
    let old = scratch.join("old");
    fs::create_dir(&old)?;
    for entry in fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()? {
        let is_wanted = packages.iter().any(|it| entry.file_name() == *it.package.name);
        if is_wanted || entry.path().is_symlink() || entry.path().join(PROJECT_FILE).is_file() {
            fs::rename(entry.path(), old.join(entry.file_name()))?;
        }
    }
    packages.iter().try_for_each(|Fetched { pin, package }| match pin {
        Pin::Local { .. } => std::os::unix::fs::symlink(&package.root, folder.join(&package.name)),
        _ => fs::rename(&package.root, folder.join(&package.name)),
    })
}
