//! What Rill accepts in a model's YAML, and other projects do not.

use crate::harness::{Engine, Project};

fn with_model(yaml: &str) -> Project {
    let project = Project::empty(Engine::DuckDb, Engine::DuckDb);
    project.write("rill.yaml", "env: {name: \"it's\", table: named}\n");
    project.write(
        "connectors/duckdb.yaml",
        "driver: duckdb\npath: rill.duckdb\nauto_install_extensions: false\n",
    );
    project.write("models/m.yaml", yaml);
    project
}

#[test]
fn a_value_that_starts_with_a_tag_needs_no_quotes() {
    let project = with_model(
        "sql: |\n  SELECT 'a\n  b: {{ .env.table }}' AS text\noutput:\n  table: {{ .env.table }}_{{ \"x\" }} # a comment\n",
    );
    project.run();
    assert_eq!(project.table("named_x"), ["a\nb: named"]);
}

#[test]
fn partitions_follow_the_strategy_in_a_model_that_is_not_incremental() {
    let project = with_model(
        "partitions: {sql: SELECT range AS id FROM range(3)}
sql: SELECT {{ .partition.id }} AS part, range AS n FROM range(2)
output: {incremental_strategy: partition_overwrite, partition_by: part}",
    );
    project.alluvia("run").ok().hides("warning");
    assert_eq!(project.run().model("m")["kind"], "full");
    assert_eq!(project.table("m").len(), 6);

    project.edit("models/m.yaml", "{{ .partition.id }} AS part", "1 AS part");
    project.alluvia("run").exits(1).says("partition_by");
    assert_eq!(project.table("m").len(), 6);

    project.edit(
        "models/m.yaml",
        "partition_overwrite, partition_by: part",
        "merge, unique_key: [n]",
    );
    project.run();
    assert_eq!(project.table("m"), ["1|0", "1|1"]);
}

#[test]
fn a_source_with_a_web_address_is_a_query_of_it() {
    let project = with_model(
        "type: source\nconnector: https\nuri: https://files.invalid/a.csv?v=1\ncsv.delimiter: ';'",
    );
    project
        .alluvia("compile")
        .ok()
        .prints("FROM read_csv('https://files.invalid/a.csv?v=1', delim = ';')");
    project.append("models/m.yaml", "\nheaders: {a: b}");
    project.alluvia("compile").exits(2).says("`headers` is not supported");
}
