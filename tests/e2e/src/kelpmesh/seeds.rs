//! KelpMesh's seeds, which are CSV files, queries or scripts.

use super::{convert, on_duckdb};
use crate::harness::Project;

on_each_warehouse!(seeds_of_each_kind_load_before_the_models_that_read_them);

fn seeds_of_each_kind_load_before_the_models_that_read_them(project: &Project) {
    convert(project, "SELECT 1");
    project.write("seeds/a.csv", "id,zip,day,code\n1,01220,2024-01-31,7\n2,,2024-02-01,8\n");
    project.write("seeds/a.sql", "-- Source: a.csv\nSELECT 'a copy'");
    project.write("seeds/seeds.yml", "seeds:\n- {name: a, column_types: {code: VARCHAR}}");
    project.write("seeds/more/b.tsv", "id\tname\n1\tx, y\n");
    project.write("seeds/c.sql", "SELECT 1 AS id, '{{ as it is }}' AS note;");
    project.write(
        "seeds/d.sql",
        "CREATE TABLE IF NOT EXISTS e (id int); DELETE FROM e; INSERT INTO e SELECT id FROM c;",
    );
    project.write(
        "models/all_seeds.sql",
        "-- materialized: table
         SELECT zip, day + 1 AS next, length(code) AS digits, name, note
         FROM a JOIN b USING (id) JOIN c USING (id) JOIN e USING (id)",
    );
    project.alluvia("build").ok().hides("warning");
    assert_eq!(project.table("all_seeds"), ["01220|2024-02-01|1|x, y|{{ as it is }}"]);
    assert_eq!(project.tables(), ["a", "all_seeds", "b", "c", "e"]);

    project.write("seeds/more/b.tsv", "id\tname\n3\tz\n");
    project.run();
    assert_eq!(project.table("b"), ["1|x, y"]);
    project.alluvia("seed").ok();
    assert_eq!(project.table("b"), ["3|z"]);
}

#[test]
fn a_seed_is_found_from_another_folder_and_may_have_no_rows() {
    let project =
        on_duckdb("SELECT 1", &[("data/it's [a].csv", "id\n1\n"), ("data/empty.csv", "id,name\n")]);
    project.append("kelpmesh.yml", "seeds_path: data\n");
    project.shell("cd data && alluvia seed").ok();
    assert_eq!(project.table("\"it's [a]\""), ["1"]);
    assert!(project.rows("SELECT name FROM empty").is_empty());
}
