//! `compile` prints the filter that a run puts around a model's query.

use crate::harness::Project;

on_each_warehouse!(the_sql_gives_the_rows_that_the_next_run_reads);

fn the_sql_gives_the_rows_that_the_next_run_reads(project: &Project) {
    project.source(
        "CREATE TABLE source (id int, day date);
         INSERT INTO source VALUES (1, '2024-01-01'), (2, '2024-01-02'), (3, '2024-01-03')",
    );
    project.model("events", "cursor: id\nsql: SELECT id FROM source");
    project.model(
        "days",
        "batches: {column: day, size: day, begin: 2024-01-02}\nsql: SELECT day FROM source",
    );
    let rows = |arguments: &str| {
        let compiled = project.alluvia(&format!("compile --json {arguments}")).ok();
        project.rows(&compiled.each("models", "sql")[0])
    };
    assert_eq!(rows("events"), ["1", "2", "3"]);
    assert_eq!(rows("days"), ["2024-01-02"]);
    project.alluvia("run events").ok();
    project.source("INSERT INTO source VALUES (4, NULL)");
    assert_eq!(rows("events"), ["3", "4"]);
    assert_eq!(rows("events --full-refresh"), ["1", "2", "3", "4"]);

    project.source("DROP TABLE source");
    let blind = project.alluvia("compile events").ok();
    blind.prints("-- A run adds a filter, which is not known").prints("\nSELECT id FROM source");
}
