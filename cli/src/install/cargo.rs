//! Builds an adapter from its source. `cargo install` refuses libraries, so this runs `cargo build` and finds the
//! plugin's path in its messages.

use std::path::{Path, PathBuf};
use std::process::Command;

use alluvia_core::installation;
use serde::Deserialize;

use super::{Bundle, Result, cannot, failed, fetch, output_of, scratch};
use crate::failure::Failure;

const PREFIX: &str = "alluvia-adapter-";
const NEEDED_FOR: &str = "to build an adapter from its source";

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    filenames: Vec<PathBuf>,
}

impl Target {
    fn is_plugin(&self) -> bool {
        self.crate_types.iter().any(|kind| kind == "cdylib")
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Build<'a> {
    /// The adapter's name, which is needed if the source holds several.
    pub name: Option<&'a str>,
    pub debug: bool,
}

impl Build<'_> {
    pub(crate) fn in_git(self, url: &str, rev: Option<&str>) -> Result<Bundle> {
        let scratch = scratch()?;
        let checkout = scratch.path().join("source");
        fetch::git(url, rev, &checkout)?;
        Ok(self.build(&checkout, true)?.kept_in(scratch))
    }

    /// Builds the adapter in a crate or a workspace. If the path holds one that is already built, that is used.
    pub(crate) fn in_folder(self, folder: &Path) -> Result<Bundle> {
        self.build(folder, false)
    }

    fn build(self, folder: &Path, is_fetched: bool) -> Result<Bundle> {
        let folder = folder.canonicalize().map_err(cannot("open", folder))?;
        if folder.is_file() {
            return Bundle::around(&folder);
        } else if folder.join(installation::MANIFEST).exists() {
            return Bundle::from_folder(&folder);
        } else if !folder.join("Cargo.toml").exists() {
            let message = format!(
                "{} has neither a Cargo.toml nor an {}",
                folder.display(),
                installation::MANIFEST
            );
            return Err(Failure::usage(message).with_hint("give the folder of the adapter's crate"));
        }
        let cargo = |arguments: &[&str]| {
            let mut cargo = Command::new("cargo");
            cargo.args(arguments).current_dir(&folder);
            cargo
        };
        let metadata =
            output_of(&mut cargo(&["metadata", "--no-deps", "--format-version=1"]), NEEDED_FOR)?;
        let workspace: Workspace =
            serde_json::from_str(&metadata).map_err(cannot("understand the crate in", &folder))?;
        let package = self.choose(&workspace, &folder)?;

        let mut build = cargo(&[
            "build",
            "--lib",
            "--message-format=json-render-diagnostics",
            "--package",
            &package.id,
        ]);
        build.args((!self.debug).then_some("--release"));
        // Source that we fetched is built with its lock file, which has the versions that its authors tested.
        build.args(
            (is_fetched && workspace.workspace_root.join("Cargo.lock").exists())
                .then_some("--locked"),
        );
        let messages = output_of(&mut build, NEEDED_FOR)?;
        let artifacts =
            messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
        let mut files = artifacts
            .filter(|made| made.package_id == package.id && made.target.is_plugin())
            .flat_map(|made| made.filenames);
        let plugin = files.find(|file| {
            file.extension().is_some_and(|ending| ending == std::env::consts::DLL_EXTENSION)
        });
        Bundle::around(
            &plugin.ok_or_else(|| failed(format!("building {} made no plugin", package.name)))?,
        )
    }

    fn choose<'w>(self, workspace: &'w Workspace, folder: &Path) -> Result<&'w Package> {
        let is_adapter = |package: &&Package| {
            package.name.starts_with(PREFIX) && package.targets.iter().any(Target::is_plugin)
        };
        let name_of = |package: &Package| package.name[PREFIX.len()..].replace('-', "_");
        let all: Vec<_> = workspace.packages.iter().filter(is_adapter).collect();
        let wanted = |package: &&&Package| match self.name {
            Some(name) => name_of(package) == name,
            None => all.len() == 1 || package.manifest_path.parent() == Some(folder),
        };
        all.iter().find(wanted).copied().ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|package| name_of(package)).collect();
            match self.name {
                _ if names.is_empty() => Failure::usage("the source holds no adapter")
                    .with_hint(format!("an adapter is a `cdylib` crate named {PREFIX}NAME")),
                Some(name) => {
                    Failure::usage(format!("the source holds no adapter named \"{name}\""))
                        .with_hint(format!(
                            "it holds {}; for another, give its archive, `--git` or `--path`",
                            names.join(", ")
                        ))
                }
                None => Failure::usage("the source holds several adapters")
                    .with_hint(format!("name one of {}", names.join(", "))),
            }
        })
    }
}
