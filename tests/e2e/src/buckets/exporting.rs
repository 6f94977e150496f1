//! Models that export to buckets.

use alluvia_test_servers::{Azurite, S3};
use serde_json::json;

use super::reading::{guard, project};
use super::{declare, s3_keys};
use crate::harness::{Engine, Project};

/// Exports two partitions to `uri`, then changes one and removes the other. DuckDB reads them with a secret of this `kind`.
fn keeps_up(project: &Project, uri: &str, kind: &str) {
    project.source("CREATE TABLE source AS FROM (VALUES (1, 'a/b é', 1), (2, 'c', 1), (3, 'd', 1)) t(id, k, version)");
    let output = "output: {unique_key: id, hard_deletes: delete, max_deletes: 9}";
    let export = format!("export: {{path: '{uri}', partition_by: k}}");
    project.model(
        "m",
        &format!("cursor: version\n{output}\n{export}\nretry: {{attempts: 1}}\nsql: FROM source"),
    );
    let exported = || project.run().model("m")["export"].clone();
    assert_eq!(exported(), json!({"files": 3, "written": 3, "removed": 0}));
    assert_eq!(exported(), json!({"files": 3, "written": 0, "removed": 0}));
    project.source("UPDATE source SET version = 2 WHERE id = 1; DELETE FROM source WHERE id = 2");
    assert_eq!(exported(), json!({"files": 2, "written": 1, "removed": 1}));
    let read = format!("{}; SELECT id, k, version FROM '{uri}/*/*.parquet'", guard(uri, kind));
    assert_eq!(project.rows(&read), ["1|a/b é|2", "3|d|1"]);
}

#[test]
fn s3_keeps_up_and_keeps_the_objects_of_others() {
    let (project, bucket) = (project(Engine::DuckDb), S3::shared().bucket());
    declare(&project, "s3", &s3_keys(&S3::shared().endpoint()));
    bucket.put("m/k=c/notes.txt", "mine");
    bucket.put("m2/k=c/alluvia.parquet", "another's");
    keeps_up(&project, &bucket.uri("m"), "s3");
    assert_eq!(
        bucket.keys().join(" "),
        "m/_alluvia.json m/k=a%2Fb%20é/alluvia.parquet m/k=c/notes.txt m/k=d/alluvia.parquet m2/k=c/alluvia.parquet"
    );
}

#[test]
fn google_cloud_storage_keeps_up_with_an_hmac_key() {
    let (project, bucket) = (project(Engine::DuckDb), S3::shared().bucket());
    let endpoint = S3::shared().endpoint();
    declare(&project, "gcs", &format!("key_id: GOOGSTANDIN, secret: hush, endpoint: '{endpoint}'"));
    keeps_up(&project, &format!("gs://{}", bucket.name()), "gcs");
}

#[test]
fn azure_keeps_up_with_a_key_or_a_signature() {
    let azurite = Azurite::shared();
    for (name, key, value) in [
        ("exportkeyed", "azure_storage_key", Azurite::KEY),
        ("exportsigned", "azure_storage_sas_token", Azurite::SIGNATURE),
    ] {
        let project = project(Engine::DuckDb);
        let account = format!("azure_storage_account: standin, endpoint: '{}'", azurite.endpoint());
        declare(&project, "azure", &format!("{account}, {key}: '{value}'"));
        azurite.create_container(name);
        keeps_up(&project, &format!("azure://{name}/out/m"), "azure");
    }
}

#[test]
fn a_file_that_is_sent_in_parts_arrives_whole() {
    let (project, bucket) = (Project::duckdb(), S3::shared().bucket());
    declare(&project, "s3", &s3_keys(&S3::shared().endpoint()));
    let sql = "SELECT string_agg(md5(range::text), '' ORDER BY range) AS t FROM range(640000) GROUP BY range % 1000";
    project.model("m", &format!("materialize: true\nexport: {}\nsql: {sql}", bucket.uri("m")));
    project.run();
    let file = bucket.get("m/alluvia.parquet");
    assert!(file.len() > 16 << 20, "{}", file.len());
    std::fs::write(project.path("got.parquet"), file).unwrap();
    let sum =
        |from: &str| project.rows(&format!("SELECT count(*), sum(hash(t))::text FROM {from}"));
    assert_eq!(sum("'got.parquet'"), sum("m"));
}

#[test]
fn a_bucket_that_cannot_be_written_fails_the_model_and_shows_no_secret() {
    let (project, bucket) = (Project::duckdb(), S3::shared().bucket());
    declare(&project, "s3", &format!("read_only: true, {}", s3_keys(&S3::shared().endpoint())));
    project.model("m", "export: s3://missing/m\nsql: SELECT 1 AS id");
    project.alluvia("run").exits(1).says("the connector \"s3\" is read-only");
    project.edit("alluvia.yaml", "read_only: true, ", "");
    let failed = project.alluvia("run --log-level debug").exits(1).hides(S3::SECRET_ACCESS_KEY);
    failed.says("the export to s3://missing/m: HTTP 404");
    project.edit("models/m.yaml", "missing", bucket.name());
    project.run();
    assert_eq!(bucket.keys(), ["m/_alluvia.json", "m/alluvia.parquet"]);
}
