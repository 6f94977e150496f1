//! Fetches a file from a path or a URL, or a folder from git.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::archive::MOST_BYTES;
use super::{Result, failed, output_of};

/// Returns a local path with the contents of `place`. A URL is downloaded to `into` first.
pub(crate) fn file(place: &str, into: &Path) -> Result<PathBuf> {
    if !place.starts_with("http://") && !place.starts_with("https://") {
        return Ok(place.strip_prefix("file://").unwrap_or(place).into());
    }
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--globoff"]);
    curl.args(["--connect-timeout", "30", "--speed-time", "60", "--speed-limit", "1"]);
    curl.args(["--max-filesize", &MOST_BYTES.to_string(), "--output"])
        .arg(into)
        .args(["--url", place]);
    let why = match curl.output() {
        Ok(output) if output.status.success() => return Ok(into.to_owned()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().replace(place, &shown(place)),
        Err(error) => format!("cannot run curl: {error}"),
    };
    Err(failed(format!("cannot download {}: {why}", shown(place)))
        .with_hint("check the URL, or download the archive another way and give its path"))
}

/// Returns a path or URL for display, without the parts of a URL that may be credentials.
pub(crate) fn shown(place: &str) -> String {
    let Some((scheme, rest)) = place.split_once("://") else { return place.to_owned() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", host.rsplit('@').next().unwrap_or(host))
}

/// Checks a repository out into an empty folder, at `rev` or at its default branch, and returns the commit.
pub(crate) fn git(url: &str, rev: Option<&str>, into: &Path) -> Result<String> {
    let git = |arguments: &[&str]| {
        output_of(Command::new("git").args(arguments), "to fetch an adapter's source")
    };
    let folder = into.to_string_lossy();
    git(&["clone", "--quiet", "--no-checkout", "--", url, &folder])?;
    let rev = rev.unwrap_or("HEAD");
    // After a clone, branches other than the default one exist only as `origin/NAME`.
    let commit = [rev.to_owned(), format!("origin/{rev}")].into_iter().find_map(|name| {
        git(&[
            "-C",
            &folder,
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .ok()
    });
    let commit = commit.ok_or_else(|| {
        failed(format!("{} has no revision \"{rev}\"", shown(url)))
            .with_hint("give a commit, tag or branch with `--rev`")
    })?;
    git(&["-C", &folder, "checkout", "--quiet", "--detach", commit.trim()])?;
    git(&["-C", &folder, "submodule", "--quiet", "update", "--init", "--recursive"])?;
    Ok(commit.trim().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_url_is_shown_without_its_credentials() {
        let url = "https://me:hunter2@example.com/a@1.tar.gz?signature=abc";
        assert_eq!(super::shown(url), "https://example.com/a@1.tar.gz");
    }
}
