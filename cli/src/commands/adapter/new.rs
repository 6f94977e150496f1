//! `alluvia adapter new` creates an adapter crate that builds without any edits.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::commands::init::create;
use crate::console::Console;
use crate::failure::{Ended, Exit, Failure};
use crate::install::check_name;
use crate::install::origin::{self, Source};
use crate::view::text::{HELPFUL, STRONG, paint};

const MANIFEST: &str = include_str!("../../../template/Cargo.toml.in");
const LIBRARY: &str = include_str!("../../../template/src/lib.rs");
/// The adapter's name in the templates, which is replaced by the user's.
const PLACEHOLDER: &str = "my_warehouse";

#[derive(Args)]
pub(crate) struct New {
    /// The driver's name, as connectors will give it
    name: String,
    /// Where to put the crate [default: alluvia-adapter-NAME]
    dir: Option<PathBuf>,
}

impl New {
    pub(super) fn execute(self, console: &Console) -> Ended {
        check_name(&self.name)?;
        let folder = self.dir.unwrap_or_else(|| format!("alluvia-adapter-{}", self.name).into());
        let files = [
            (
                "Cargo.toml",
                MANIFEST.replace(PLACEHOLDER, &self.name).replace("SDK_SOURCE", &sdk_source()),
            ),
            ("src/lib.rs", LIBRARY.replace(PLACEHOLDER, &self.name)),
            (".gitignore", "/target\n".to_owned()),
        ];
        if let Some(path) = files
            .iter()
            .map(|(path, _)| folder.join(path))
            .find(|path| path.symlink_metadata().is_ok())
        {
            return Err(Failure::usage(format!("{} already exists", path.display()))
                .with_hint("nothing was written; name a new folder"));
        }
        files.iter().try_for_each(|(path, text)| create(&folder.join(path), text))?;
        if console.json {
            let folder = folder.canonicalize().unwrap_or(folder);
            console.document(
                &json!({"root": folder.to_string_lossy(), "files": files.map(|(path, _)| path)}),
            );
        } else {
            console.result(&format!(
                "Created an adapter in {}.\n\nFill in src/lib.rs; then, in that folder:\n  {}",
                paint(STRONG, folder.display()),
                paint(HELPFUL, "alluvia adapter install --path . --debug"),
            ));
        }
        Ok(Exit::Success)
    }
}

/// Returns the Cargo dependency on the SDK that matches this binary. JSON strings are also valid TOML strings.
fn sdk_source() -> String {
    match origin::source() {
        Some(Source::Git { url, rev: Some(rev) }) => {
            format!("git = {}, rev = {}", json!(url), json!(rev))
        }
        Some(Source::Git { url, rev: None }) => format!("git = {}", json!(url)),
        Some(Source::Folder(folder)) => {
            format!("path = {}", json!(folder.join("plugin-sdk").to_string_lossy()))
        }
        None => format!("version = {}", json!(env!("CARGO_PKG_VERSION"))),
    }
}
