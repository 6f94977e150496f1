//! Installs adapters: it gets one from an archive or from source, and puts it where runs will find it.
//!
//! Every source gives a [`Bundle`]: a plugin with the libraries that it needs. A bundle is then
//! put in the user's [`Store`], or packed as an archive.

pub(crate) mod archive;
mod bundle;
pub(crate) mod cargo;
pub(crate) mod fetch;
pub(crate) mod origin;
mod store;

use std::fmt::Display;
use std::path::Path;
use std::process::{Command, Stdio};

use alluvia_core::ErrorKind;
pub(crate) use bundle::Bundle;
pub(crate) use store::Store;

use crate::failure::Failure;

pub(crate) type Result<T> = std::result::Result<T, Box<Failure>>;

fn failed(message: impl Into<String>) -> Box<Failure> {
    Failure::new(ErrorKind::Adapter, message)
}

/// Returns a function for `map_err` that says what could not be done to which file.
pub(crate) fn cannot<E: Display>(doing: &str, path: &Path) -> impl FnOnce(E) -> Box<Failure> {
    let what = format!("cannot {doing} {}", path.display());
    move |error| failed(format!("{what}: {error}"))
}

fn scratch() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("alluvia-")
        .tempdir()
        .map_err(cannot("make a folder in", &std::env::temp_dir()))
}

/// Runs a tool and returns its standard output. Its standard error goes straight to ours.
fn output_of(command: &mut Command, needed_for: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(|error| {
            failed(format!("cannot run {program}: {error}")).with_hint(format!(
                "install {program}, which is needed {needed_for}, or install a packaged adapter"
            ))
        })?;
    if !output.status.success() {
        return Err(failed(format!("{program} failed ({})", output.status))
            .with_hint("its own message is above"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Fails if `name` is not a valid driver name. This also stops a name from escaping the folder it is joined to.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if name.starts_with(|first: char| first.is_ascii_lowercase()) && name.bytes().all(plain) {
        return Ok(());
    }
    Err(Failure::usage(format!("\"{name}\" is not an adapter's name"))
        .with_hint("a name has lower-case letters, digits and `_`, and begins with a letter"))
}
