//! The headers and the kinds of model that only KelpMesh has.

use super::{RECORDS, change_source, convert, on_duckdb};
use crate::harness::Project;

on_each_warehouse!(
    each_hook_line_runs_and_may_name_the_table,
    a_range_of_time_is_stored_once_however_often_it_is_read,
    a_model_with_a_schema_is_read_by_its_bare_name,
    a_snapshot_that_kelpmesh_built_goes_on_and_keeps_its_fifth_column,
);

fn each_hook_line_runs_and_may_name_the_table(project: &Project) {
    convert(project, RECORDS);
    project.write(
        "models/m.sql",
        "-- materialized: table
         -- pre_hook: CREATE TABLE log (entry text)
         -- pre_hook: INSERT INTO log VALUES ('before')
         -- post_hook: DELETE FROM {table} WHERE id = 1
         -- post_hook: INSERT INTO log SELECT '{table} has ' || COUNT(*) FROM {table}
         SELECT id FROM raw.records",
    );
    project.run();
    assert_eq!(project.table("log"), ["\"m\" has 1", "before"]);
}

fn a_range_of_time_is_stored_once_however_often_it_is_read(project: &Project) {
    convert(project, RECORDS);
    project.write(
        "models/daily.sql",
        r#"-- materialized: incremental_by_time_range
           -- time_column: day
           -- time_grain: day
           SELECT CAST(updated_at AS date) AS day, COUNT(*) AS n FROM raw.records
           WHERE updated_at >= '{{ var("start_date") }}' AND updated_at < '{{ var("end_date") }}' GROUP BY 1"#,
    );
    let run = |start, end| {
        project
            .alluvia(&format!(
                "run --var start_date=2024-01-0{start} --var end_date=2024-01-0{end}"
            ))
            .ok()
    };
    run(1, 2).hides("warning");
    assert_eq!(project.table("daily"), ["2024-01-01|1"]);
    run(2, 3);
    change_source(project, "INSERT INTO raw.records VALUES (3, 'c', 'new', '2024-01-02')");
    run(2, 9);
    assert_eq!(project.table("daily"), ["2024-01-01|1", "2024-01-02|2"]);
}

fn a_model_with_a_schema_is_read_by_its_bare_name(project: &Project) {
    convert(project, &format!("{RECORDS}; CREATE TABLE copied AS SELECT 7 AS id"));
    project.write(
        "models/staged.sql",
        "-- materialized: incremental\n-- schema: mart\nSELECT id FROM raw.records
         {% if is_incremental() %} WHERE id > (SELECT MAX(id) FROM staged) {% endif %}",
    );
    project
        .write("models/counted.sql", "-- materialized: table\nSELECT COUNT(staged.id) FROM staged");
    project.write("models/hidden.sql", "WITH staged AS (SELECT 9 AS id) SELECT id FROM staged");
    project.write(
        "models/copied.sql",
        "-- materialized: table\n-- schema: mart\nSELECT id FROM copied",
    );
    project.write("tests/positive.sql", "SELECT * FROM staged WHERE id < 0");
    project.run();
    change_source(project, "INSERT INTO raw.records (id) VALUES (3)");
    assert_eq!(project.alluvia("build --json").ok().verdicts(), ["positive passed"]);
    assert_eq!(
        ["counted", "hidden", "mart.copied"].map(|name| project.table(name)),
        [["3"], ["9"], ["7"]]
    );
}

fn a_snapshot_that_kelpmesh_built_goes_on_and_keeps_its_fifth_column(project: &Project) {
    convert(
        project,
        &format!(
            "{RECORDS}; CREATE TABLE versions AS SELECT *, md5(CAST(id AS text)) AS _scd_id,
             TIMESTAMP '2024-03-01' AS _valid_from, CAST(NULL AS timestamp) AS _valid_to, true AS _is_current,
             updated_at AS _dbt_updated_at FROM raw.records"
        ),
    );
    project.write("models/versions.sql", "-- materialized: snapshot\nSELECT * FROM raw.records");
    change_source(
        project,
        "UPDATE raw.records SET status = 'paid', updated_at = '2024-04-01' WHERE id = 1",
    );
    project.run();
    project.run();
    assert_eq!(
        project.rows("SELECT id, status, _is_current, CAST(_dbt_updated_at AS date) FROM versions"),
        ["1|new|false|2024-01-01", "1|paid|true|2024-04-01", "2|new|true|2024-01-02"]
    );
    project.alluvia("verify").ok();
}

#[test]
fn a_materialized_view_is_a_table_and_an_analysis_is_not_built() {
    let model = |kind| format!("-- materialized: {kind}\nSELECT id FROM raw.records");
    let project = on_duckdb(
        RECORDS,
        &[("models/m.sql", &model("materialized_view")), ("models/a.sql", &model("analysis"))],
    );
    project.run();
    change_source(&project, "DELETE FROM raw.records WHERE id = 1");
    assert_eq!(project.table("m"), ["1", "2"]);
    project.run();
    assert_eq!([project.table("m"), project.tables()], [["2"], ["m"]]);
}

#[test]
fn a_key_with_no_strategy_merges_and_warns() {
    let model = "-- materialized: incremental\n-- unique_key: id\nSELECT id FROM raw.records";
    let project = on_duckdb(RECORDS, &[("models/m.sql", model)]);
    project.run();
    project.alluvia("run").ok().says("models/m.sql:2").says("where KelpMesh would append");
    project.edit("models/m.sql", "SELECT", "-- incremental_strategy: merge\nSELECT");
    project.alluvia("run").ok().hides("warning");
    assert_eq!(project.table("m"), ["1", "2"]);
}

#[test]
fn a_python_model_fails_with_what_reads_it() {
    let project = on_duckdb(
        RECORDS,
        &[
            ("models/scored.py", "def model(dbt, session):\n    return None\n"),
            ("models/best.sql", "SELECT * FROM scored"),
            ("models/other.sql", "SELECT 1"),
        ],
    );
    project
        .alluvia("run")
        .exits(1)
        .says("Python models are not supported")
        .says("models/scored.py");
    assert_eq!(project.tables(), ["other"]);
    project.alluvia("compile").exits(1).says("Python models are not supported");
    change_source(&project, "CREATE TABLE scored AS SELECT 1");
    project.edit("models/scored.py", "def", "# enabled: false\ndef");
    project.run();
}

#[test]
fn versions_contracts_and_packages_are_named_as_unsupported() {
    let model = "-- version: 2\n-- contract: true\nSELECT 1";
    let project =
        on_duckdb(RECORDS, &[("models/m.sql", model), ("kelpmesh_packages/p/a.sql", "SELECT 1")]);
    project
        .alluvia("run")
        .ok()
        .says("`-- alias: m_v2`")
        .says("`contract` is not")
        .says("packages are not");
}
