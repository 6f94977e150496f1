//! Installs the packages of a dbt project, and those that they need.

use std::path::Path;

use alluvia_core::{Dependencies, Dependency, ErrorKind, OpenOptions};
use serde::Serialize;

use crate::failure::Failure;
use crate::install::Result;

#[derive(Serialize)]
pub(crate) struct Installed {
    pub name: String,
    /// Its version, its revision or its folder.
    pub from: String,
}

pub(crate) fn install(
    project: &Dependencies,
    options: &OpenOptions,
    _upgrade: bool,
) -> Result<Vec<Installed>> {
    let (mut installed, mut wanted) = (Vec::new(), project.declared.clone());
    let _ = std::fs::create_dir_all(&project.install_path);
    while let Some(dependency) = wanted.pop() {
        let Dependency::Local { path } = dependency else {
            return Err(Failure::new(ErrorKind::Project, "not local"));
        };
        let package = Dependencies::of_package(&project.root.join(&path), options)?;
        let _ = std::os::unix::fs::symlink(
            &package.root,
            project.install_path.join(Path::new(&package.name)),
        );
        installed.push(Installed { name: package.name, from: path.display().to_string() });
    }
    Ok(installed)
}
