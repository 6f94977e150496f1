//! `alluvia init`.

use crate::harness::{Engine, Project, keys};

fn folder() -> Project {
    Project::empty(Engine::DuckDb, Engine::DuckDb)
}

#[test]
fn a_new_project_runs_as_it_is_and_takes_a_new_row() {
    let project = folder();
    project.alluvia("init").ok().prints("alluvia run");
    project.forbid_downloads();
    project.alluvia("run").ok().hides("warning");
    project.alluvia("test").ok().prints("1 passed");
    project.append("data/orders.csv", "2,Grace,shipped,40.00,2025-01-08 09:00:00\n");
    project.run();
    assert_eq!(project.table("revenue"), ["Ada|2|184.25", "Edsger|1|18.00", "Grace|1|40.00"]);
    project.shell("rm models/revenue.sql; alluvia prune").ok().prints("droppable");
}

#[test]
fn init_makes_the_folder_and_lists_its_files() {
    let project = folder();
    let made = project.alluvia("init é/shop --json").ok().json();
    assert_eq!(keys(&made), "root files");
    assert!(made["root"].as_str().unwrap().ends_with("é/shop"));
    for file in made["files"].as_array().unwrap() {
        assert!(project.path("é/shop").join(file.as_str().unwrap()).is_file(), "{file}");
    }
    project.alluvia("compile -f -p é/shop").ok().prints("read_csv");
}

#[test]
fn init_warns_that_it_hides_a_dbt_project() {
    let project = folder();
    project.write("dbt_project.yml", "name: shop");
    project.alluvia("init").ok().says("takes the place of the dbt project");
}

#[test]
fn init_overwrites_nothing() {
    for file in ["models/revenue.sql", "alluvia.yaml", "rill.yaml"] {
        let project = folder();
        project.write(file, "mine");
        project.alluvia("init").exits(2).says(file);
        assert_eq!(project.read(file), "mine");
        assert!(!project.path("data").exists());
    }
    let project = folder();
    project.write(".gitignore", "mine");
    project.alluvia("init").ok();
    assert_eq!(project.read(".gitignore"), "mine");
}
