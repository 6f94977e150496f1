//! Finds the release or the source that this binary came from, which also has Alluvia's own adapters.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::cargo::Build;
use super::{Bundle, Result, archive, cannot, failed};

/// The source that this binary was built from.
pub(crate) enum Source {
    Git { url: &'static str, rev: Option<&'static str> },
    Folder(&'static Path),
}

/// What a release says of its adapters, in `share/alluvia/release.json`.
#[derive(Deserialize)]
struct Release {
    /// Where the archives are published.
    url: Option<String>,
    adapters: Vec<Published>,
}

#[derive(Deserialize)]
struct Published {
    name: String,
    file: String,
    sha256: String,
}

pub(crate) fn source() -> Option<Source> {
    let given = |text: Option<&'static str>| text.filter(|text| !text.is_empty());
    match (given(option_env!("BUILT_FROM_GIT")), option_env!("BUILT_FROM_FOLDER")) {
        (Some(url), _) => Some(Source::Git { url, rev: given(option_env!("BUILT_FROM_REV")) }),
        (None, folder) => {
            folder.map(Path::new).filter(|folder| folder.is_dir()).map(Source::Folder)
        }
    }
}

/// Gets one of Alluvia's own adapters from this binary's release, or else builds it from this binary's source.
pub(crate) fn first_party(name: &str, debug: bool) -> Result<Bundle> {
    // The error for a missing driver suggests that driver's name, but these three drivers share one plugin.
    let name = if ["s3", "gcs", "azure"].contains(&name) { "storage" } else { name };
    if let Some(bundle) = released(name)? {
        return Ok(bundle);
    }
    let build = Build { name: Some(name), debug };
    match source() {
        Some(Source::Git { url, rev }) => build.in_git(url, rev),
        Some(Source::Folder(folder)) => build.in_folder(folder),
        None => Err(failed(format!(
            "this binary knows of no release or source that has the {name} adapter"
        ))
        .with_hint("give the adapter's archive, `--git URL` or `--path DIR`")),
    }
}

fn released(name: &str) -> Result<Option<Bundle>> {
    let executable =
        std::env::current_exe().and_then(|path| path.canonicalize()).unwrap_or_default();
    let Some(prefix) = executable.ancestors().nth(2) else { return Ok(None) };
    let path = prefix.join("share/alluvia/release.json");
    let Ok(text) = std::fs::read_to_string(&path) else { return Ok(None) };
    let unpacked = prefix.join("lib/alluvia/adapters").join(name);
    if unpacked.is_dir() {
        return Bundle::from_folder(&unpacked).map(Some);
    }
    let release: Release = serde_json::from_str(&text).map_err(cannot("understand", &path))?;
    let Some(Published { file, sha256, .. }) =
        release.adapters.iter().find(|adapter| adapter.name == name)
    else {
        return Ok(None);
    };
    // The file may come from any folder, since it is verified against the release's own checksum.
    let nearby =
        prefix.parent().into_iter().chain([Path::new(".")]).map(|folder| folder.join(file));
    let place = match (nearby.into_iter().find(|path: &PathBuf| path.is_file()), &release.url) {
        (Some(path), _) => path.to_string_lossy().into_owned(),
        (None, Some(url)) => format!("{}/{file}", url.trim_end_matches('/')),
        (None, None) => {
            return Err(failed(format!("{file} is neither here nor beside {}", prefix.display()))
                .with_hint(format!(
                    "get it from the release, then run \
                     `alluvia adapter install path/to/{file} --sha256 {sha256}`"
                )));
        }
    };
    archive::open(&place, Some(sha256)).map(Some)
}
