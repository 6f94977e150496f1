//! Installing, packaging, removing and writing adapters, with a binary that has none beside it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use alluvia_test_servers::{Reply, Scripted};

use crate::harness::{Built, Output, Project};

/// A project, and an `alluvia` in a folder of its own.
struct User(Project);

impl User {
    fn new() -> Self {
        let user = Self(Project::duckdb());
        user.0.write("models/one.sql", "SELECT 1 AS id");
        fs::create_dir_all(user.prefix().join("bin")).unwrap();
        // A child that another test forks could still hold a copy of ours open for writing.
        let mut copy = user.0.program("cp");
        Output::of(copy.arg(&Built::get().binary).arg(user.prefix().join("bin"))).ok();
        user
    }

    fn prefix(&self) -> PathBuf {
        self.0.home().join("alluvia")
    }

    #[track_caller]
    fn alluvia(&self, arguments: &str) -> Output {
        Output::of(
            self.0.program(self.prefix().join("bin/alluvia")).args(arguments.split_whitespace()),
        )
    }

    /// Packages a plugin of the workspace into `out`, and gives the archive and its checksum.
    fn package(&self, name: &str, out: &Path) -> (PathBuf, String) {
        let arguments = format!(
            "adapter package --json --path {} --out {}",
            plugin(name).display(),
            out.display()
        );
        let json = self.alluvia(&arguments).ok().json();
        (
            json["adapter"]["path"].as_str().unwrap().into(),
            json["sha256"].as_str().unwrap().to_owned(),
        )
    }

    fn installed(&self) -> Vec<String> {
        self.alluvia("adapter list --json").ok().each("adapters", "name")
    }
}

fn plugin(name: &str) -> &'static Path {
    &Built::get().libraries[name]
}

const DUCKDB: &str = "alluvia_adapter_duckdb";
const FAULTY: &str = "alluvia_faulty_adapter";

#[test]
fn an_installed_adapter_brings_its_libraries_and_survives_a_failed_upgrade() {
    let user = User::new();
    user.alluvia("run").exits(1).says("alluvia adapter install duckdb");
    let install = |library: &Path| {
        user.alluvia(&format!("adapter install --json --path {}", library.display()))
    };
    let first =
        PathBuf::from(install(plugin(DUCKDB)).ok().json()["adapter"]["path"].as_str().unwrap());
    user.alluvia("run").ok();
    let notice = fs::read_to_string(first.with_file_name("libduckdb.LICENSE")).unwrap();
    assert!(notice.contains("DuckDB Foundation"), "{notice}");

    // Away from libduckdb, the same plugin does not load.
    let alone = user.0.path(&format!("{DLL_PREFIX}alluvia_adapter_duckdb{DLL_SUFFIX}"));
    fs::copy(plugin(DUCKDB), &alone).unwrap();
    install(&alone).exits(1).prints("cannot be loaded");
    user.alluvia("run").ok();

    install(plugin(DUCKDB)).ok();
    assert!(!first.exists(), "the old build is still there");
    user.alluvia("run").ok();
    user.alluvia("adapter remove duckdb").ok();
    assert_eq!(user.installed(), [""; 0]);
    user.alluvia("adapter remove duckdb").exits(2).says("no adapter named \"duckdb\" is installed");
    user.alluvia("adapter remove ../adapters").exits(2).says("is not an adapter's name");
}

#[test]
fn a_copy_that_lacks_an_adapter_says_how_to_install_it() {
    let user = User::new();
    for scheme in ["postgres", "postgresql"] {
        let copy = format!("copy {scheme}://app@127.0.0.1:1/shop shop.duckdb");
        user.alluvia(&copy).exits(2).says("run `alluvia adapter install postgres`");
    }
}

#[test]
fn an_archive_is_installed_only_with_its_checksum() {
    let user = User::new();
    let (archive, sha256) = user.package(FAULTY, &user.0.path("dist"));
    let install = format!("adapter install {}", archive.display());
    user.alluvia(&format!("{install} --sha256 {}", "0".repeat(64))).exits(1).says(&sha256);
    assert_eq!(user.installed(), [""; 0]);
    user.alluvia(&install).ok().prints("Installed faulty");
    assert_eq!(user.installed(), ["faulty"]);

    fs::remove_file(format!("{}.sha256", archive.display())).unwrap();
    user.alluvia(&install).exits(2).says("--sha256");
    user.alluvia(&format!("{install} --sha256 {}", sha256.to_uppercase())).ok();
}

#[test]
fn a_release_installs_its_own_adapters_from_beside_it_or_from_its_url() {
    let user = User::new();
    let (archive, sha256) = user.package(FAULTY, &user.0.home());
    let (file, bytes) =
        (archive.file_name().unwrap().to_str().unwrap(), fs::read(&archive).unwrap());
    let path = format!("/v1/{file}");
    let server = Scripted::start(move |request| match request.path == path {
        true => Reply::ok(bytes.clone()),
        false => Reply::status(404),
    });
    let release = |url: &str| {
        let adapters = serde_json::json!([{"name": "faulty", "file": file, "sha256": sha256}]);
        let share = user.prefix().join("share/alluvia");
        fs::create_dir_all(&share).unwrap();
        let json =
            serde_json::json!({"url": format!("{}/{url}", server.url()), "adapters": adapters});
        fs::write(share.join("release.json"), json.to_string()).unwrap();
    };

    release("gone");
    user.alluvia("adapter install faulty").ok();
    fs::remove_file(&archive).unwrap();
    user.alluvia("adapter install faulty").exits(1).says("cannot download").says("404");
    release("v1");
    user.alluvia("adapter remove faulty").ok();
    user.alluvia("adapter install faulty").ok();
    assert_eq!(user.installed(), ["faulty"]);
}

#[test]
fn a_source_build_with_no_toolchain_says_what_is_missing() {
    let user = User::new();
    user.0.write("crate/Cargo.toml", "");
    let mut install = user.0.program(user.prefix().join("bin/alluvia"));
    install.args(["adapter", "install", "--path", "crate"]).env("PATH", user.0.home());
    Output::of(&mut install).exits(1).says("cannot run cargo").says("packaged adapter");
    user.alluvia("adapter install --path models").exits(2).says("neither a Cargo.toml");
}

#[test]
fn the_suite_runs_on_a_projects_connector_and_leaves_nothing() {
    let project = Project::duckdb();
    let report = project.alluvia("adapter test duckdb --only merge::null_keys").ok();
    report.prints("passed  merge::null_keys_match_each_other");
    assert_eq!(
        project.rows(
            "SELECT schema_name FROM duckdb_schemas() WHERE schema_name LIKE 'alluvia_test%'"
        ),
        [""; 0]
    );
    project.alluvia("adapter test duckdb --only nothing_like_it").exits(2);
}

#[test]
fn the_suite_fails_unless_a_driver_refuses_exactly_what_is_declared() {
    let project = Project::duckdb();
    let test = "adapter test duckdb --only nan_and_infinities";
    project.alluvia(test).ok().prints("the source refuses `numeric_nan`, as declared");
    let with = |refusals| {
        project.write("refusals.yaml", refusals);
        project.alluvia(&format!("{test} --refusals refusals.yaml"))
    };
    with("duckdb: {source: [numeric_nan]}").ok();
    with("duckdb: {}").exits(1).prints("duckdb refuses `numeric_nan`");
    let too_many = with("duckdb: {source: [numeric_nan, date_infinity]}");
    too_many.exits(1).prints("duckdb accepts `date_infinity`");
    with("duckdb: {source: [nan]}").exits(2).says("refusals.yaml").says("`numeric_nan`");
    project.alluvia(&format!("{test} --refusals absent.yaml")).exits(2).says("absent.yaml");
}
