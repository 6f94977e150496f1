//! Reads which packages a project asks for. The command line installs them.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::profile::{bare_dialect, read_yaml};
use super::{PROJECT_FILE, entries, flag, items, rendered, text, texts};
use crate::project::folder::Folder;
use crate::project::{LoadOptions, find_root, invalid, process_environment};
use crate::template::dbt::{Dialect, dumps};
use crate::{Error, Location, OpenOptions, Result};

const LOCK_FILE: &str = "package-lock.yml";

/// An entry of `packages.yml`. It has no `Debug`, because a URL may hold a token.
#[derive(Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the keys of the file")]
pub enum Dependency {
    /// `written` is the path or the URL before its variables were filled in.
    Local {
        path: PathBuf,
        written: String,
    },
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
    /// The same entries, each as the text that dbt hashes.
    pub entries: Vec<String>,
    /// The entries of the lock file.
    pub locked: Vec<Dependency>,
    /// The lock file's `sha1_hash`, which says for which entries it was made.
    pub locked_for: Option<String>,
    /// The lock file, which need not exist.
    pub lock_file: PathBuf,
}

impl Dependencies {
    /// The version of dbt that a package's `require-dbt-version` is compared with.
    pub const DBT_VERSION: &str = crate::template::dbt::DBT_VERSION;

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
        let install_path = root
            .join(install_path(&json!({"packages-install-path": value("packages-install-path")?})));
        let (list, lock) = (declared(folder, &dialect)?, listed(folder, LOCK_FILE, &dialect)?);
        let (list, lock) =
            (list.map(|(_, list)| list).unwrap_or_default(), lock.unwrap_or_default());
        Ok(Self {
            root: root.to_owned(),
            name: name.filter(|name| !name.is_empty()).ok_or_else(|| {
                invalid(
                    &Location::new(root.join(PROJECT_FILE), None),
                    "`name` must be of letters, digits and `_`",
                )
            })?,
            install_path,
            declared: list.packages,
            entries: list.entries,
            locked: lock.packages,
            locked_for: lock.hash,
            lock_file: root.join(LOCK_FILE),
        })
    }
}

pub(super) fn install_path(project: &Json) -> PathBuf {
    project["packages-install-path"].as_str().unwrap_or("dbt_packages").into()
}

/// A file that lists packages.
#[derive(Default)]
pub(super) struct List {
    pub packages: Vec<Dependency>,
    entries: Vec<String>,
    hash: Option<String>,
}

/// The packages that the project asks for, with the file that lists them.
pub(super) fn declared(
    folder: &mut Folder<'_>,
    dialect: &Dialect,
) -> Result<Option<(Location, List)>> {
    for file in ["packages.yml", "dependencies.yml"] {
        if let Some(all) = listed(folder, file, dialect)? {
            return Ok(Some((Location::new(file, None), all)));
        }
    }
    Ok(None)
}

fn listed(folder: &mut Folder<'_>, file: &str, dialect: &Dialect) -> Result<Option<List>> {
    let Some(list) =
        folder.root.join(file).is_file().then(|| read_yaml(folder, file)).transpose()?
    else {
        return Ok(None);
    };
    let hash = text(&list.to_json()["sha1_hash"]);
    let Some(list) = list.get("packages") else { return Ok(None) };
    let (mut all, values) = (List { hash, ..List::default() }, rendered(list, dialect, None, &[])?);
    for (node, entry) in list.items().iter().zip(items(&values)) {
        let (value, written) =
            (|key| text(&entry[key]), |key| text(&node.to_json()[key]).unwrap_or_default());
        let dependency = if let Some(path) = value("local") {
            Dependency::Local { path: path.into(), written: written("local") }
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
        if !all.packages.contains(&dependency) {
            all.packages.push(dependency);
        }
        all.entries.push(as_hashed(entry, node.to_json()));
    }
    Ok(Some(all))
}

/// An entry with the keys that dbt adds to it, as Python writes JSON.
fn as_hashed(rendered: &Json, written: Json) -> String {
    let mut entry = match rendered {
        _ if !rendered["git"].is_null() => {
            json!({"revision": null, "subdirectory": null, "warn-unpinned": null})
        }
        _ if !rendered["package"].is_null() => json!({"install_prerelease": false}),
        _ => json!({}),
    };
    entries(rendered).for_each(|(key, value)| entry[key] = value.clone());
    entry["unrendered"] = written;
    dumps(&entry, true)
}
