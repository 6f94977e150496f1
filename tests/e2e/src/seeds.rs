//! The files in `seeds` are tables, which `seed` and `build` load.

use crate::harness::Project;

on_each_warehouse!(a_seed_is_loaded_by_seed_and_build_and_not_by_run);

fn a_seed_is_loaded_by_seed_and_build_and_not_by_run(project: &Project) {
    project.write("seeds/zips.csv", "id,zip,rate\n1,01220,1.5\n2,90210,2\n");
    project.write("seeds/more/names [a].tsv", "id\tname\n1\tx, y\n");
    project.write(
        "seeds/schema.yml",
        "seeds:\n- name: zips\n  config:\n    column_types: {rate: 'decimal(4,2)'}\n  columns: [{name: id, tests: [unique]}]",
    );
    project.write(
        "models/rates.sql",
        "-- materialized: table\nSELECT zip, CAST(rate AS text) FROM zips",
    );
    assert_eq!(project.alluvia("build --json").ok().verdicts(), ["unique_zips_id passed"]);
    assert_eq!(project.table("rates"), ["01220|1.50", "90210|2.00"]);
    assert_eq!(project.table("\"names [a]\""), ["1|x, y"]);

    project.write("seeds/zips.csv", "id,zip,rate,more\n3,00001,3,x\n");
    assert_eq!(project.run().each("models", "model"), ["rates"]);
    project.alluvia("seed -s zips").ok();
    assert_eq!(project.rows("SELECT id, zip, more FROM zips"), ["3|00001|x"]);
}

#[test]
fn a_file_whose_name_or_table_a_model_has_is_no_seed() {
    let project = Project::duckdb();
    for name in ["a", "b", "c"] {
        project.write(&format!("seeds/{name}.csv"), "id\n1\n");
    }
    project.model("a", "files: seeds/a.csv");
    project.model("other", "sql: SELECT 2\noutput: {table: b}");
    project.model("c", "sql: SELECT 3\nenabled: false");
    project.alluvia("build").ok().says("seeds/b.csv: this is not loaded").hides("seeds/a.csv:");
    assert_eq!([project.rows("SELECT id FROM a"), project.table("b")], [["1"], ["2"]]);
    assert_eq!(project.tables(), ["a", "b"]);
}

#[test]
fn a_seed_that_cannot_be_read_fails_alone() {
    let project = Project::duckdb();
    project.write("seeds/ragged.csv", "id,name\n1,a\n2,b,c\n3,d\n");
    project.write("seeds/typed.csv", "id\n1\n");
    project.write("seeds/good.csv", "id~name\n1~a\n");
    project.write("seeds/broken.yml", "seeds: [");
    project.write(
        "models/seeds.yml",
        "seeds:\n- {name: typed, column_types: {id: whole}}\n- {name: good, delimiter: '~', schema: fixed}",
    );
    project.write("models/m.sql", "SELECT 1");
    project.alluvia("run").ok().says("seeds/broken.yml");
    project.alluvia("seed").exits(1).says("ragged.csv").says("cannot have the type `whole`");
    assert_eq!(project.table("fixed.good"), ["1|a"]);
}

#[test]
fn a_seed_with_no_rows_is_an_empty_table() {
    let project = Project::duckdb();
    project.write("seeds/a.csv", "id,name\n");
    project.alluvia("seed").ok();
    assert!(project.rows("SELECT name FROM a").is_empty());
    project.append("seeds/a.csv", "1,x\n");
    project.alluvia("seed").ok();
    project.write("seeds/a.csv", "id,name\n");
    project.alluvia("seed").ok();
    assert!(project.rows("SELECT name FROM a").is_empty());
}
