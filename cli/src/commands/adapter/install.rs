//! `alluvia adapter install` and `package`, which take an adapter from the same places.

use std::path::PathBuf;

use alluvia_core::{AdapterInfo, installation};
use clap::Args;
use serde::Serialize;

use crate::console::Console;
use crate::failure::{Ended, Exit, Failure};
use crate::install::cargo::Build;
use crate::install::{self, Bundle, Store, archive, origin};
use crate::log::{Level, Line};
use crate::view::text::{PLAIN, STRONG, WARY, paint};

#[derive(Args)]
struct From {
    /// One of Alluvia's own adapters, or an archive's path or URL; with --git or --path, which of
    /// the source's adapters
    #[arg(value_name = "NAME_OR_ARCHIVE", required_unless_present_any = ["git", "path"])]
    what: Option<String>,
    /// Build it from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// The commit, tag or branch to build [default: the repository's default branch]
    #[arg(long, value_name = "REV", requires = "git")]
    rev: Option<String>,
    /// Build it from this crate or workspace, or take it from a folder or library that is built
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// The archive's checksum [default: that in the file beside it, with `.sha256` added]
    #[arg(long, value_name = "HEX", conflicts_with_all = ["git", "path"])]
    sha256: Option<String>,
    /// Build without optimisation, which is quicker and runs slower
    #[arg(long)]
    debug: bool,
}

impl From {
    fn archive(&self) -> Option<&str> {
        self.what.as_deref().filter(|what| {
            what.contains(['/', '\\', '.']) && self.git.is_none() && self.path.is_none()
        })
    }

    fn name(&self) -> Option<String> {
        self.what.as_deref().filter(|_| self.archive().is_none()).map(str::to_lowercase)
    }

    fn bundle(&self) -> install::Result<Bundle> {
        if let Some(place) = self.archive() {
            return archive::open(place, self.sha256.as_deref());
        } else if self.sha256.is_some() {
            return Err(Failure::usage("`--sha256` goes with an archive's path or URL"));
        }
        let name = self.name();
        name.as_deref().map_or(Ok(()), install::check_name)?;
        let build = Build { name: name.as_deref(), debug: self.debug };
        match (&self.git, &self.path) {
            (Some(url), _) => build.in_git(url, self.rev.as_deref()),
            (_, Some(folder)) => build.in_folder(folder),
            _ => origin::first_party(name.as_deref().unwrap_or_default(), self.debug),
        }
    }
}

#[derive(Args)]
pub(crate) struct Install {
    #[command(flatten)]
    from: From,
}

#[derive(Args)]
pub(crate) struct Package {
    #[command(flatten)]
    from: From,
    /// The folder for the archive and its checksum
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

#[derive(Serialize)]
struct Done<'a> {
    adapter: &'a AdapterInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<&'a str>,
}

impl Install {
    pub(super) fn execute(self, console: &Console) -> Ended {
        let bundle = self.from.bundle()?;
        let adapter = Store::open()?.install(&bundle)?;
        if let Some(first) =
            installation::found(&adapter.name).filter(|first| *first != adapter.path)
        {
            let hidden = format!(
                "runs will use {}, which comes first by ALLUVIA_ADAPTER_PATH",
                first.display()
            );
            let text = format!("{} {}", paint(WARY, "warning:"), paint(PLAIN, hidden));
            console.log(Line::new(Level::Warn, text));
        }
        report(console, "Installed", &Done { adapter: &adapter, sha256: None })
    }
}

impl Package {
    pub(super) fn execute(self, console: &Console) -> Ended {
        let packed = archive::pack(&self.from.bundle()?, &self.out)?;
        report(
            console,
            "Packaged",
            &Done { adapter: &packed.adapter, sha256: Some(&packed.sha256) },
        )
    }
}

fn report(console: &Console, verb: &str, done: &Done<'_>) -> Ended {
    let AdapterInfo { name, version, path, .. } = done.adapter;
    if console.json {
        console.document(done);
    } else {
        let what = format!("{name} {}", version.as_deref().unwrap_or_default());
        console.result(&format!(
            "{verb} {} as {}",
            paint(STRONG, what),
            paint(PLAIN, path.display())
        ));
    }
    Ok(Exit::Success)
}
