//! The wheel works where there is no Rust, no checkout and nothing in the home folder.
//!
//! The module's own tests are in `python/tests`. They run here, against the wheel as it is installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use alluvia_test_servers::Venv;

use crate::harness::{Built, Engine, Output, Project, workspace};

const TOOLS: &[&str] =
    &["pytest==9.2.0", "mypy==2.5.0", "pyarrow==27.0.0", "polars==2.2.0", "duckdb==2.0.1"];

/// The call as KelpMesh documents it, whose query has neither `updated_at` nor `plan`.
const SNAPSHOT: &str = r#"
import alluvia

adapter = alluvia.Project(".").adapter()
adapter.execute_snapshot(
    sql="SELECT id, name, email FROM raw.customers",
    table_name="dim_customers",
    unique_key="id",
    strategy="timestamp",
    updated_at_col="updated_at",
    check_cols=["email", "plan"],
)
"#;

/// Builds the wheel into `dist`, beside the archive of an adapter that it does not bring.
fn build_wheel(project: &Project, dist: &Path) -> PathBuf {
    let mut package = project.command("adapter package --path");
    package.arg(&Built::get().libraries["alluvia_faulty_adapter"]).arg("--out").arg(dist);
    Output::of(&mut package).ok();

    let written = || Built::get().binary.metadata().unwrap().modified().unwrap();
    let (before, mut script) = (written(), Built::command(workspace().join("scripts/wheel")));
    Output::of(script.args(["--debug", "--out"]).arg(dist)).ok();
    assert_eq!(written(), before, "the binary that other tests use was built again");
    let mut files = dist.read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.extension().is_some_and(|it| it == "whl")).unwrap()
}

// It is one test, so that the wheel is built once and its hundreds of megabytes are removed afterwards.
#[test]
fn the_wheel_works_in_a_clean_environment() {
    let project = Project::between(Engine::Postgres, Engine::DuckDb);
    let (dist, venv) = (project.path("../dist"), project.path("../venv"));
    let wheel = build_wheel(&project, &dist);
    let tools = Venv::install("python-tests", 11..=13, TOOLS);
    Output::of(tools.command("python").args(["-m", "venv"]).arg(&venv)).ok();
    let as_user = |program: &Path| -> Command {
        let mut command = project.program(program);
        command.env("PATH", format!("{}:/usr/bin:/bin", venv.join("bin").display()));
        command
    };
    let installed = |program: &str| as_user(&venv.join("bin").join(program));
    let install = ["install", "--no-index", "--no-cache-dir", "--disable-pip-version-check"];
    Output::of(installed("pip").args(install).arg(&wheel)).ok();

    let dsn = project.postgres().dsn();
    project.source(
        "CREATE TABLE customers (id int PRIMARY KEY, name text, email text);
         INSERT INTO customers VALUES (1, 'Ada', 'ada@old'), (2, 'Grace', NULL)",
    );
    for change in ["SELECT 1", "UPDATE customers SET email = 'ada@new' WHERE id = 1"] {
        project.source(change);
        let copy = ["copy", &dsn, "warehouse.duckdb", "--schema", "raw"];
        Output::of(installed("alluvia").args(copy)).ok();
        Output::of(installed("python").args(["-c", SNAPSHOT])).ok().says("all its columns");
    }
    // All that was left in the home folder is the runs' events, for the web page.
    let left = project.shell("cd; find . -type f ! -path '*/alluvia/runs/*'").ok().stdout;
    assert_eq!(left, "");
    assert_eq!(
        project.rows("SELECT id, email, _is_current FROM dim_customers"),
        ["1|ada@new|true", "1|ada@old|false", "2|NULL|true"]
    );

    let folder = "import sysconfig; print(sysconfig.get_path('platlib'), end='')";
    let site_packages = Output::of(installed("python").args(["-c", folder])).ok().stdout;
    let dagster = Venv::install("dagster", 11..=13, &["dagster==1.13.35"]);
    let airflow = Venv::install("airflow", 11..=13, &["apache-airflow==3.4.1"]);
    let mut pytest = as_user(&tools.program("pytest"));
    pytest.args(["-p", "no:cacheprovider", "--basetemp"]).arg(project.path("../pytest"));
    pytest.env("PYTHONPATH", site_packages).env("PYTHONDONTWRITEBYTECODE", "1");
    pytest.env("TEST_POSTGRES", dsn).env("TEST_DIST", dist);
    pytest.env("TEST_DAGSTER", dagster.program("dagster"));
    pytest.env("TEST_AIRFLOW", airflow.program("airflow"));
    pytest.envs(std::env::var_os("PYTEST_ADDOPTS").map(|options| ("PYTEST_ADDOPTS", options)));
    // All of them together may take longer than the harness waits for one process, and each has limits of its own.
    let output = pytest.arg(workspace().join("python/tests")).output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    println!("{}", String::from_utf8_lossy(&said));
    assert!(output.status.success(), "pytest failed");
}
