//! Obeys and writes `package-lock.yml`, in such a way that dbt obeys it too.

use std::fmt::Write;

use alluvia_core::{Dependencies, Dependency};
use serde_json::json;
use sha1::{Digest, Sha1};

use super::resolve::{is_same_package, versions};
use super::source::{Fetched, Pin};
use crate::install::{Result, cannot};

pub(super) struct Lock<'a> {
    project: &'a Dependencies,
    /// The hash of what the project asks for now.
    hash: String,
    is_ignored: bool,
}

impl<'a> Lock<'a> {
    pub(super) fn of(project: &'a Dependencies, is_ignored: bool) -> Self {
        Self { project, hash: hash(&project.entries), is_ignored }
    }

    fn is_current(&self) -> bool {
        self.project.locked_for.as_ref() == Some(&self.hash)
    }

    /// The locked version or commit. A commit does not tell which revision led to it, so it holds only while the project
    /// asks for the same.
    pub(super) fn version_of(&self, wanted: &Dependency) -> Option<&'a str> {
        let holds = self.is_current() || matches!(wanted, Dependency::Hub { .. });
        self.locked(wanted).filter(|_| holds && !self.is_ignored)
    }

    fn locked(&self, wanted: &Dependency) -> Option<&'a str> {
        let entry = self.project.locked.iter().find(|it| is_same_package(it, wanted))?;
        versions(entry).first().map(String::as_str)
    }

    /// Leaves a file that says the same as it is, however it is laid out.
    pub(super) fn write(&self, packages: &[Fetched]) -> Result<()> {
        let Dependencies { locked, lock_file, .. } = self.project;
        let is_same = locked.len() == packages.len()
            && packages.iter().all(|it| locked.contains(&entry(&it.pin)));
        if is_same && (self.is_current() || packages.is_empty()) {
            return Ok(());
        }
        let mut text = format!("packages:{}\n", if packages.is_empty() { " []" } else { "" });
        for Fetched { pin, package } in packages {
            let keys = match pin {
                Pin::Local { written, .. } => json!({"local": written}),
                Pin::Git { written, revision, subdirectory, .. } => {
                    json!({"git": written, "revision": revision, "subdirectory": subdirectory})
                }
                Pin::Hub { name, version, .. } => json!({"package": name, "version": version}),
                Pin::Tarball { written, .. } => json!({"tarball": written}),
            };
            let _ = writeln!(text, "  - name: {}", json!(package.name));
            for (key, value) in keys.as_object().into_iter().flatten().filter(|it| !it.1.is_null())
            {
                let _ = writeln!(text, "    {key}: {value}");
            }
        }
        let _ = writeln!(text, "sha1_hash: \"{}\"", self.hash);
        std::fs::write(lock_file, text).map_err(cannot("write", lock_file))
    }
}

/// A pin as it is read back from the file.
fn entry(pin: &Pin) -> Dependency {
    match pin.clone() {
        Pin::Local { path, written } => Dependency::Local { path, written },
        Pin::Git { url, written, revision, subdirectory } => {
            Dependency::Git { url, written, revision, subdirectory }
        }
        Pin::Hub { name, version, .. } => {
            Dependency::Hub { name, versions: vec![version], prerelease: false }
        }
        Pin::Tarball { url, written } => Dependency::Tarball { url, written },
    }
}

/// dbt's hash of a project's entries. It resolves them anew if the lock file has any other.
fn hash(entries: &[String]) -> String {
    let mut lines = entries.to_vec();
    lines.sort();
    Sha1::digest(lines.join("\n")).iter().map(|byte| format!("{byte:02x}")).collect()
}
