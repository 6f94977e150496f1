//! Finds DuckDB's official library and puts it beside the plugin. Compiling DuckDB would take
//! far longer than all the rest of the build.

mod pinned;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const VERSION: &str = "2.0.0";
const NPM_REVISION: &str = "r.1";
const NOTICE: &str = "libduckdb.LICENSE";

struct Platform {
    target: &'static str,
    /// The suffix of DuckDB's npm package.
    npm: &'static str,
    /// The checksum of the library in that package.
    sha256: &'static str,
}

/// Windows is not here, since its package lacks the import library that linking needs.
const PLATFORMS: &[Platform] = &[
    Platform {
        target: "x86_64-unknown-linux-gnu",
        npm: "linux-x64",
        sha256: "1f425596ada498cf1703d98768ba833d79254394c3581e5022b270ec7c2dee07",
    },
    Platform {
        target: "aarch64-unknown-linux-gnu",
        npm: "linux-arm64",
        sha256: "e81ab176315947cc2000328571cf372f07071bb472f6d54abf8e61c530be4624",
    },
    Platform {
        target: "x86_64-apple-darwin",
        npm: "darwin-x64",
        sha256: "7ca435043015f7d9a98333b5a9bd269216b253aa7d6a1dcd99d4aa281394bf14",
    },
    Platform {
        target: "aarch64-apple-darwin",
        npm: "darwin-arm64",
        sha256: "72b50268165284d321ec0263b39fafa9551379e72558e443d4b4f1eeb4f4042c",
    },
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if env::var_os("CARGO_FEATURE_BUNDLED").is_none()
        && let Err(error) = link()
    {
        println!("cargo::error=cannot get libduckdb {VERSION}: {}", one_line(&error.to_string()));
        println!(
            "cargo::error=it is fetched with npm; without that, set DUCKDB_LIB_DIR to a folder that \
             holds it, or compile it with `--features alluvia-adapter-duckdb/bundled`"
        );
    }
}

fn link() -> Result<()> {
    let (target, out) = (env::var("TARGET")?, PathBuf::from(env::var("OUT_DIR")?));
    let (name, origin) = match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" => ("duckdb.dll", None),
        "macos" => ("libduckdb.dylib", Some("@loader_path")),
        _ => ("libduckdb.so", Some("$ORIGIN")),
    };
    let folder = match env::var_os("DUCKDB_LIB_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => cached(&target, name, &out)?,
    };
    let library = folder.join(name);
    let library =
        library.canonicalize().map_err(|error| format!("{}: {error}", library.display()))?;
    println!("cargo::rerun-if-changed={}", library.display());
    println!("cargo::rustc-link-search=native={}", folder.display());
    if let Some(origin) = origin {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{origin}");
    }
    // The plugin lands in the profile's folder, and its tests in `deps`.
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    let profile = profile.ok_or("cargo's build folder has an unknown layout")?;
    for folder in [profile.to_owned(), profile.join("deps")] {
        place(&library, &folder.join(name))?;
    }
    // DuckDB's licence asks that this notice goes with every copy of the library.
    println!("cargo::rerun-if-changed={NOTICE}");
    place(Path::new(NOTICE), &profile.join(NOTICE))
}

/// Returns the folder in the user's cache that holds the library, and fetches the library unless
/// the right one is there.
fn cached(target: &str, name: &str, out: &Path) -> Result<PathBuf> {
    let platform = PLATFORMS.iter().find(|platform| platform.target == target);
    let platform = platform.ok_or_else(|| format!("no checksum of it is pinned for {target}"))?;
    let cache = user_cache().map(|cache| cache.join("alluvia"));
    let cache = cache.filter(|cache| fs::create_dir_all(cache).is_ok()).unwrap_or(out.to_owned());
    let folder = cache.join(format!("libduckdb-{VERSION}-{target}"));
    pinned::ensure(&folder.join(name), platform.sha256, |scratch| {
        unpack(&from_npm(platform, scratch)?, name, scratch)
    })?;
    Ok(folder)
}

fn user_cache() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    variable("XDG_CACHE_HOME")
        .or_else(|| variable("LOCALAPPDATA"))
        .or_else(|| Some(env::home_dir()?.join(usual)))
}

fn from_npm(platform: &Platform, scratch: &Path) -> Result<PathBuf> {
    let suffix = platform.npm;
    let package = format!("@duckdb/node-bindings-{suffix}@{VERSION}-{NPM_REVISION}");
    let pack = ["pack", "--ignore-scripts", "--loglevel=error", &package];
    run(Command::new("npm").args(pack).current_dir(scratch))?;
    Ok(scratch.join(format!("duckdb-node-bindings-{suffix}-{VERSION}-{NPM_REVISION}.tgz")))
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(())
}

/// Unpacks the file with this name, at any depth.
fn unpack(archive: &Path, name: &str, into: &Path) -> Result<PathBuf> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(name) {
            entry.unpack(into.join(name))?;
            return Ok(into.join(name));
        }
    }
    Err(format!("the package that npm gave has no {name}").into())
}

/// Puts a link or a copy in place by renaming, since a running process may have the old one mapped.
fn place(library: &Path, destination: &Path) -> Result<()> {
    let folder = destination.parent().ok_or("the library's destination has no folder")?;
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let staged = scratch.path().join("library");
    if fs::hard_link(library, &staged).is_err() {
        fs::copy(library, &staged)?;
        // A newer time would make cargo run this script at every build.
        let modified = fs::metadata(library)?.modified()?;
        fs::File::open(&staged).and_then(|file| file.set_modified(modified)).ok();
    }
    fs::rename(staged, destination)?;
    println!("cargo::rerun-if-changed={}", destination.display());
    Ok(())
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
