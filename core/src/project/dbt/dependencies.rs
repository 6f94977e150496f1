//! Reads which packages a project asks for. The command line installs them.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::profile::{bare_dialect, read_yaml};
use super::{PROJECT_FILE, flag, items, rendered, text, texts};
use crate::project::folder::Folder;
use crate::project::{LoadOptions, find_root, invalid, process_environment};
use crate::template::dbt::Dialect;
use crate::{Error, Location, OpenOptions, Result};

const LOCK_FILE: &str = "package-lock.yml";

/// An entry of `packages.yml`. It has no `Debug`, because a URL may hold a token.
#[derive(Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the keys of the file")]
pub enum Dependency {
    Local {
        path: PathBuf,
    },
    /// `written` is the URL before its variables were filled in.
    Git {
        url: String,
        written: String,
        revision: Option<String>,
        subdirectory: Option<String>,
    },
    Hub {
        name: String,
        versions: Vec<String>,
        prerelease: bool,
    },
    Tarball {
        url: String,
        written: String,
    },
}

/// What one project or package asks for.
pub struct Dependencies {
    /// The project's folder.
    pub root: PathBuf,
    /// The `name` of the project.
    pub name: String,
    /// Where its packages go.
    pub install_path: PathBuf,
    /// The entries of `packages.yml` or `dependencies.yml`.
    pub declared: Vec<Dependency>,
    /// The entries of the lock file.
    pub locked: Vec<Dependency>,
    /// The lock file, which need not exist.
    pub lock_file: PathBuf,
}

impl Dependencies {
    /// Reads those of the nearest project at or above `dir`.
    pub fn of_project(dir: &Path, options: &OpenOptions) -> Result<Self> {
        Self::of_package(&find_root(dir)?, options)
    }

    /// Reads those of the project in just this folder. No profile is needed.
    pub fn of_package(root: &Path, options: &OpenOptions) -> Result<Self> {
        if !root.join(PROJECT_FILE).is_file() {
            return Err(Error::usage(format!(
                "{} has no {PROJECT_FILE}, and only dbt projects have packages",
                root.display()
            )));
        }
        let folder = &mut Folder { root, unmentioned: Default::default() };
        let dialect = bare_dialect(&LoadOptions::from(options), process_environment())?;
        let mut project = read_yaml(folder, PROJECT_FILE)?;
        let mut value = |key| {
            project.remove(key).map_or(Ok(Json::Null), |node| rendered(&node, &dialect, None, &[]))
        };
        let name = text(&value("name")?)
            .filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        let install_path = root.join(install_path(
            &serde_json::json!({"packages-install-path": value("packages-install-path")?}),
        ));
        Ok(Self {
            root: root.to_owned(),
            name: name.filter(|name| !name.is_empty()).ok_or_else(|| {
                invalid(
                    &Location::new(root.join(PROJECT_FILE), None),
                    "`name` must be of letters, digits and `_`",
                )
            })?,
            install_path,
            declared: declared(folder, &dialect)?.map(|(_, all)| all).unwrap_or_default(),
            locked: listed(folder, LOCK_FILE, &dialect)?.unwrap_or_default(),
            lock_file: root.join(LOCK_FILE),
        })
    }
}

pub(super) fn install_path(project: &Json) -> PathBuf {
    project["packages-install-path"].as_str().unwrap_or("dbt_packages").into()
}

/// The packages that the project asks for, with the file that lists them.
pub(super) fn declared(
    folder: &mut Folder<'_>,
    dialect: &Dialect,
) -> Result<Option<(Location, Vec<Dependency>)>> {
    for file in ["packages.yml", "dependencies.yml"] {
        if let Some(all) = listed(folder, file, dialect)? {
            return Ok(Some((Location::new(file, None), all)));
        }
    }
    Ok(None)
}

fn listed(
    folder: &mut Folder<'_>,
    file: &str,
    dialect: &Dialect,
) -> Result<Option<Vec<Dependency>>> {
    let Some(list) =
        folder.root.join(file).is_file().then(|| read_yaml(folder, file)).transpose()?
    else {
        return Ok(None);
    };
    let Some(list) = list.get("packages") else { return Ok(None) };
    let (mut all, values) = (Vec::new(), rendered(list, dialect, None, &[])?);
    for (node, entry) in list.items().iter().zip(items(&values)) {
        let (value, written) =
            (|key| text(&entry[key]), |key| text(&node.to_json()[key]).unwrap_or_default());
        let dependency = if let Some(path) = value("local") {
            Dependency::Local { path: path.into() }
        } else if let Some(url) = value("git") {
            Dependency::Git {
                url,
                written: written("git"),
                revision: value("revision"),
                subdirectory: value("subdirectory"),
            }
        } else if let Some(name) = value("package") {
            let prerelease = flag(&entry["install_prerelease"]) == Some(true);
            Dependency::Hub { name, versions: texts(&entry["version"]), prerelease }
        } else if let Some(url) = value("tarball") {
            Dependency::Tarball { url, written: written("tarball") }
        } else {
            return Err(node.invalid("a package needs `package`, `git`, `local` or `tarball`; no other kind is supported"));
        };
        if !all.contains(&dependency) {
            all.push(dependency);
        }
    }
    Ok(Some(all))
}
