//! `alluvia init` creates a small project that runs without any edits.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use crate::context::Context;
use crate::failure::{Ended, Exit, Failure};
use crate::log::{Level, Line};
use crate::view::text::{FAINT, HELPFUL, STRONG, paint};

macro_rules! starter {
    ($path:literal) => {
        ($path, include_str!(concat!("../../starter/", $path)))
    };
}

const FILES: [(&str, &str); 5] = [
    starter!("alluvia.yaml"),
    starter!("data/orders.csv"),
    starter!("models/orders.sql"),
    starter!("models/revenue.sql"),
    starter!("tests/amounts_are_positive.sql"),
];
const IGNORED: &str = ".env\n*.duckdb\n*.duckdb.wal\n*.duckdb.tmp/\n";
/// We refuse a folder that has one of these files, because a new `alluvia.yaml` would take precedence over it.
const OTHER_PROJECT_FILES: [&str; 5] =
    ["alluvia.yml", "rill.yaml", "rill.yml", "kelpmesh.yml", "kelpmesh.yaml"];

#[derive(Args)]
pub(crate) struct Init {
    /// Where to put it [default: the current folder]
    dir: Option<PathBuf>,
}

impl Init {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let folder = self.dir.as_deref().unwrap_or(context.folder());
        let exists = |path: &&str| folder.join(path).symlink_metadata().is_ok();
        let mut claimed = FILES.iter().map(|(path, _)| *path).chain(OTHER_PROJECT_FILES);
        if let Some(path) = claimed.find(exists) {
            let message = format!("{} already exists", folder.join(path).display());
            return Err(Failure::usage(message)
                .with_hint("nothing was written; name a new folder, as in `alluvia init shop`"));
        }
        let ignore = (!exists(&".gitignore")).then_some((".gitignore", IGNORED));
        let files: Vec<_> = FILES.into_iter().chain(ignore).collect();
        for (path, text) in &files {
            let name = if *path == "alluvia.yaml" { name_line(folder) } else { String::new() };
            create(&folder.join(path), &(name + text))?;
        }
        if exists(&"dbt_project.yml") {
            let message = "warning: the new alluvia.yaml takes the place of the dbt project in this folder; \
                to run that project, add `dbt: true` to the file, or delete the files that were just made";
            context.console.log(Line::new(Level::Warn, message));
        }
        let paths: Vec<_> = files.iter().map(|(path, _)| *path).collect();
        if context.console.json {
            let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
            context.console.document(&json!({"root": folder.to_string_lossy(), "files": paths}));
        } else {
            context.console.result(&welcome(folder, &paths));
        }
        Ok(Exit::Success)
    }
}

/// The ledger tells a project's tables from another's by its name, and `prune` drops only those that it can tell.
fn name_line(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let name = folder.file_name().map_or("project".into(), |name| name.to_string_lossy());
    format!("name: {}\n", json!(name))
}

/// Writes a new file, and fails if it already exists.
pub(super) fn create(path: &Path, text: &str) -> Result<(), Box<Failure>> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| Failure::usage(format!("cannot create {}: {error}", path.display())))
}

fn welcome(folder: &Path, files: &[&str]) -> String {
    let name = folder.to_string_lossy();
    let place = if name == "." { "this folder".to_owned() } else { paint(STRONG, &name) };
    let mut lines = vec![format!("Created a project in {place}:")];
    lines.extend(files.iter().map(|file| paint(FAINT, format!("  {file}"))));
    lines.push("\nNext:".to_owned());
    let plain = name.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let quoted =
        if plain { name.to_string() } else { format!("'{}'", name.replace('\'', r"'\''")) };
    let enter = (name != ".").then(|| format!("cd {quoted}"));
    let steps = ["alluvia run", "alluvia query \"SELECT * FROM revenue\""];
    lines.extend(
        enter.as_deref().into_iter().chain(steps).map(|s| format!("  {}", paint(HELPFUL, s))),
    );
    lines.join("\n")
}
