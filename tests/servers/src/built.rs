//! One `cargo build` for the whole test binary, since `cargo test` builds no other crate's plugin.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

/// The binary, and each plugin by its crate's name. They lie in one folder.
pub struct Built {
    pub binary: PathBuf,
    pub libraries: BTreeMap<String, PathBuf>,
}

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

impl Built {
    /// Builds on first use. `ALLUVIA_TEST_ADAPTERS=duckdb,postgres` builds only those adapters, and
    /// `ALLUVIA_TEST_BUILD=FOLDER` takes a copy of an earlier build, so that a long test is safe from edits.
    pub fn get() -> &'static Built {
        static BUILT: OnceLock<Result<Built, String>> = OnceLock::new();
        BUILT.get_or_init(build).as_ref().unwrap_or_else(|error| panic!("cargo failed:\n{error}"))
    }

    /// Cargo, or a script that runs it, without the variables that describe this test's crate: a build script that
    /// watches one of them would run again here, and again in the next `cargo test`.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                command.env_remove(name);
            }
        }
        command.current_dir(workspace());
        command
    }
}

fn found_in(folder: &Path) -> std::io::Result<Built> {
    let library = |file: std::fs::DirEntry| {
        let path = file.path();
        Some((path.file_stem()?.to_str()?.strip_prefix("lib")?.to_owned(), path))
    };
    let libraries = folder.read_dir()?.flatten().filter_map(library).collect();
    Ok(Built { binary: folder.join("alluvia").canonicalize()?, libraries })
}

fn build() -> Result<Built, String> {
    if let Some(folder) = std::env::var_os("ALLUVIA_TEST_BUILD") {
        return found_in(folder.as_ref()).map_err(|error| format!("{folder:?}: {error}"));
    }
    let mut cargo = Built::command(env!("CARGO"));
    cargo.args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(["--features", "alluvia/failpoints"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    match std::env::var("ALLUVIA_TEST_ADAPTERS") {
        Ok(names) => cargo
            .args(["--package=alluvia", "--package=alluvia-faulty-adapter"])
            .args(names.split(',').map(|name| format!("--package=alluvia-adapter-{name}"))),
        // `--examples` brings in the features of dev-dependencies, so that every library is the
        // very one that `cargo test --workspace` has built.
        Err(_) => cargo.args(["--workspace", "--lib", "--bins", "--examples"]),
    };
    let output = cargo.output().map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    let (mut binary, mut libraries) = (None, BTreeMap::new());
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let (target, file) = (&message["target"], message["filenames"][0].as_str());
        match (target["kind"][0].as_str(), target["name"].as_str(), file) {
            (Some("bin"), Some("alluvia"), Some(file)) => binary = Some(file.into()),
            (Some("cdylib"), Some(name), Some(file)) => {
                libraries.insert(name.to_owned(), file.into());
            }
            _ => {}
        }
    }
    Ok(Built { binary: binary.ok_or("no binary was built")?, libraries })
}
