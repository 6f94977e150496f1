//! Fetches one package from a folder, a git repository or an archive.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use alluvia_core::{Dependencies, OpenOptions};

use super::{PROJECT_FILE, invalid};
use crate::failure::Failure;
use crate::install::archive::{self, Extracted};
use crate::install::{Result, cannot, fetch};

const MOST_ENTRIES: usize = 100_000;

/// One version of a package. Only `written` is ever shown or stored, because a `url` may hold a token.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Pin {
    Local { path: PathBuf, written: String },
    Git { url: String, written: String, revision: Option<String>, subdirectory: Option<String> },
    Hub { name: String, version: String, url: String },
    Tarball { url: String, written: String },
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { written, .. } => f.write_str(written),
            Self::Git { written, revision, .. } => {
                write!(f, "{} {}", fetch::shown(written), revision.as_deref().unwrap_or("HEAD"))
            }
            Self::Hub { name, version, .. } => write!(f, "{name} {version}"),
            Self::Tarball { written, .. } => f.write_str(&fetch::shown(written)),
        }
    }
}

pub(super) struct Fetched {
    /// For a git repository, its revision is the commit.
    pub pin: Pin,
    pub package: Dependencies,
}

impl Fetched {
    pub(super) fn is_local(&self) -> bool {
        matches!(self.pin, Pin::Local { .. })
    }
}

/// Fetches into a new folder. As in dbt, a path starts at the root project, whichever package names it.
pub(super) fn fetch(
    wanted: &Pin,
    root: &Path,
    options: &OpenOptions,
    into: &Path,
) -> Result<Fetched> {
    let mut pin = wanted.clone();
    let folder = match &mut pin {
        Pin::Local { path, .. } => root.join(path),
        Pin::Git { url, written, revision, subdirectory } => {
            let place =
                if root.join(&url).is_dir() { root.join(&url) } else { url.as_str().into() };
            let commit = fetch::git(&place.to_string_lossy(), revision.as_deref(), into);
            *revision = Some(commit.map_err(failed(wanted, url, written))?);
            // Git keeps the URL there, with any token in it.
            fs::remove_dir_all(into.join(".git")).map_err(cannot("tidy", into))?;
            let folder = into.join(subdirectory.as_deref().unwrap_or_default());
            if folder.canonicalize().is_ok_and(|folder| !folder.starts_with(into)) {
                return Err(invalid(format!(
                    "the `subdirectory` of {wanted} lies outside the repository"
                )));
            }
            folder
        }
        Pin::Hub { url, .. } => download(url, root, into).map_err(failed(wanted, url, url))?,
        Pin::Tarball { url, written } => {
            download(url, root, into).map_err(failed(wanted, url, written))?
        }
    };
    let folder = folder.canonicalize().ok().filter(|folder| folder.join(PROJECT_FILE).is_file());
    let folder =
        folder.ok_or_else(|| invalid(format!("the package {wanted} has no {PROJECT_FILE}")))?;
    Ok(Fetched { pin, package: Dependencies::of_package(&folder, options)? })
}

/// Returns a function for `map_err` that names the package, and shows its URL as it is written.
fn failed(pin: &Pin, url: &str, written: &str) -> impl FnOnce(Box<Failure>) -> Box<Failure> {
    let (pin, url, written) = (pin.to_string(), fetch::shown(url), fetch::shown(written));
    move |failure| {
        let why = failure.message.replace(&url, &written);
        Failure::new(failure.kind, format!("cannot fetch the package {pin}: {why}"))
            .with_hint("the installed packages are as they were")
    }
}

fn download(url: &str, root: &Path, into: &Path) -> Result<PathBuf> {
    let file = root.join(fetch::file(url, &into.with_extension("tar.gz"))?);
    unpack(&file, into).map_err(|error| invalid(format!("its archive cannot be unpacked: {error}")))
}

/// Returns the archive's outermost project.
fn unpack(file: &Path, into: &Path) -> io::Result<PathBuf> {
    let Extracted { files, links } = archive::extract(file, into, MOST_ENTRIES)?;
    let projects =
        files.iter().filter(|file| file.ends_with(PROJECT_FILE)).filter_map(|file| file.parent());
    let project = projects.min_by_key(|folder| folder.components().count());
    let project = project.ok_or_else(|| io::Error::other(format!("it has no {PROJECT_FILE}")))?;
    // Each link is checked before the next is made, so none is made through one that leads outside.
    for (name, target) in links {
        let link = into.join(&name);
        fs::create_dir_all(link.parent().unwrap_or(into))?;
        std::os::unix::fs::symlink(target, &link)?;
        match link.canonicalize() {
            Ok(found) if found.starts_with(project) => {}
            Ok(_) => return Err(archive::refused(&name, "is a link to outside the package")),
            Err(_) => fs::remove_file(link)?,
        }
    }
    Ok(project.to_owned())
}
