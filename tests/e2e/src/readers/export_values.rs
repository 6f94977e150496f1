//! The values of an export: in its files, and in the names of its folders.

use super::{assert_exported, files, on_duckdb, rewritten_by};
use crate::harness::{Engine, Project};

on_each_warehouse!(odd_values_name_safe_folders_that_duckdb_reads_back);

fn odd_values_name_safe_folders_that_duckdb_reads_back(project: &Project) {
    let values = "'a/b', '../..', '', ' ', NULL, 'NULL', 'null', '__HIVE_DEFAULT_PARTITION__', '東京 é', \
        'a=b', '50%2F', '*?[x]', 'back\\slash', 'it''s', 'two' || chr(10) || 'lines', 'a+b', '😀', 'dot.'";
    project.source(&format!(
        "CREATE TABLE source AS SELECT k, k AS again, 1 AS version FROM unnest(ARRAY[{values}]) t(k)"
    ));
    let export = "export: {path: out/m, partition_by: k}";
    project.model("m", &format!("cursor: version\n{export}\nsql: SELECT * FROM source"));
    project.run();
    let paths = Vec::from_iter(files(&project.path("out")).into_keys());
    assert!(
        paths.len() == 19 && paths[1..].iter().all(|it| it.matches('/').count() == 2),
        "{paths:?}"
    );
    let agree = "SELECT count(*) FROM read_parquet('out/m/*/*.parquet', hive_partitioning = true) \
        WHERE k IS NOT DISTINCT FROM again";
    assert_eq!(on_duckdb(project, agree), ["18"]);

    project.source("INSERT INTO source SELECT k, k, 2 FROM source");
    assert_eq!(rewritten_by(project, || project.run()).len(), 18);
    project.source("INSERT INTO source SELECT repeat('é/', 400) || n, 'long', 3 FROM unnest(ARRAY['1', '2']) t(n)");
    assert_eq!(rewritten_by(project, || project.alluvia("run").ok().says("too long")).len(), 2);
    assert_exported(project, "m");
}

#[test]
fn duckdb_reads_back_the_types_and_the_values_that_it_had() {
    let project = Project::duckdb();
    project.source(
        "CREATE TABLE source AS SELECT true AS yes, 127::tinyint AS tiny, 1::smallint AS small,
            9223372036854775807 AS big, 'nan'::real AS r, '-inf'::double AS d, 1.5::decimal(4, 1) AS short,
            -12345678901234567890.123456789012345678 AS long, 'é' || chr(0) AS \"a \"\"text\"\"\", '\\xFF'::blob AS bytes,
            'infinity'::date AS never, DATE '0001-01-01' AS day, TIME '23:59:59.999999' AS t,
            TIMESTAMP '2024-01-01 00:00:00.000001' AS ts, '2024-01-01 00:00:00.000000001'::timestamp_ns AS ns,
            TIMESTAMPTZ '2024-01-01 00:00:00+02' AS tz, uuid() AS id, '{\"a\": 1}'::json AS doc, [[1, NULL], NULL, []] AS list,
            {'ids': [uuid()], 'doc': '[]'::json, 'n': 1} AS struct, MAP {'a': uuid(), 'b': NULL} AS map;
         INSERT INTO source (yes) VALUES (NULL)",
    );
    project.model("m", "export: out/m\nsql: FROM source");
    project.alluvia("run").ok().hides("warning");
    let types = |from: &str| {
        project.rows(&format!("SELECT column_name, column_type FROM (DESCRIBE FROM {from})"))
    };
    assert_eq!(types("'out/m/alluvia.parquet'"), types("m"));
    assert_exported(&project, "m");
}

#[test]
fn a_type_that_parquet_lacks_is_text_with_a_warning_or_is_refused() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    let sql = "SELECT 1e40::numeric + 0.1 AS n, INTERVAL '-1 month 0.000001 seconds' AS i, '10:00+02'::timetz AS t";
    project.model("m", &format!("export: out/m\nsql: {sql}"));
    let output =
        project.alluvia("run").ok().says("Parquet has no numeric, so \"n\" is exported as text");
    output.says("no interval, so \"i\"").says("no timetz, so \"t\"");
    assert_eq!(
        on_duckdb(&project, "FROM 'out/m/*.parquet'"),
        ["10000000000000000000000000000000000000000.1,-1 mons +00:00:00.000001,10:00:00+02:00"]
    );
    project.alluvia("run").ok().hides("warning");

    project.model("m", "export: out/m\nsql: SELECT ARRAY[INTERVAL '1 day'] AS spans");
    let refused = || project.alluvia("run").exits(1).says("Parquet cannot hold \"spans\"");
    assert!(rewritten_by(&project, refused).is_empty());
}
