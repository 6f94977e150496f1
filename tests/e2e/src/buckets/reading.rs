//! DuckDB reading buckets with the credentials of storage connectors.

use std::fs;
use std::os::unix::fs::symlink;

use alluvia_test_servers::{Azurite, S3, duckdb_for_buckets};

use super::{counts, declare, s3_keys};
use crate::harness::{Built, Engine, Output, Project};

/// A project whose DuckDB adapter lies beside a library that has the extensions for buckets.
pub(super) fn project(output: Engine) -> Project {
    let project = Project::between(Engine::DuckDb, output);
    let data =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let folder = project.home().join(data).join("alluvia/adapters");
    fs::create_dir_all(&folder).unwrap();
    let (plugin, library) =
        (&Built::get().libraries["alluvia_adapter_duckdb"], duckdb_for_buckets(&project.home()));
    fs::copy(plugin, folder.join(plugin.file_name().unwrap())).unwrap();
    symlink(&library, folder.join(library.file_name().unwrap())).unwrap();
    project
}

/// Fails unless a secret covers the URI, so that no read ever goes to a real cloud.
pub(super) fn guard(uri: &str, kind: &str) -> String {
    let found = format!("which_secret('{uri}', '{kind}')");
    format!("SELECT CASE WHEN COUNT(*) = 0 THEN error('no secret') END FROM {found}")
}

/// Writes the model `files`, which reads each match of a glob.
fn read_model(project: &Project, glob: &str, kind: &str, keys: &str) {
    let guard = guard("{{ .partition.uri }}", kind);
    let sql = "SELECT id FROM read_parquet('{{ .partition.uri }}')";
    let keys = format!("incremental: true\n{keys}\npartitions:\n  glob: {glob}");
    project.model("files", &format!("{keys}\npre_exec: {guard}\nsql: {sql}"));
}

fn parquet(project: &Project, ids: &[u32]) -> Vec<u8> {
    project.source(&format!("COPY (SELECT unnest({ids:?}) AS id) TO 'made.parquet'"));
    fs::read(project.path("made.parquet")).unwrap()
}

fn loads_incrementally(output: Engine, keys: &str) {
    let (project, bucket) = (project(output), S3::shared().bucket());
    declare(&project, "s3", &s3_keys(&S3::shared().endpoint()));
    read_model(&project, &bucket.uri("events/**/*.parquet"), "s3", keys);
    bucket.put("events/a.parquet", parquet(&project, &[1, 2]));
    bucket.put("events/o'b é/b.parquet", parquet(&project, &[3]));
    bucket.put("events/c.parquet", parquet(&project, &[4]));
    assert_eq!(counts(&project.run()), (3, 3));
    assert_eq!(counts(&project.run()), (3, 0));

    bucket.put("events/a.parquet", parquet(&project, &[5]));
    bucket.put("events/d.parquet", parquet(&project, &[6, 7]));
    let run = project.run().hides(S3::SECRET_ACCESS_KEY);
    assert_eq!((counts(&run), &run.model("files")["rows"]["read"]), ((4, 2), &3.into()));
    assert_eq!(project.rows("SELECT id FROM files"), ["3", "4", "5", "6", "7"]);
}

#[test]
fn a_new_file_and_a_changed_file_run_and_the_others_do_not() {
    loads_incrementally(Engine::DuckDb, "");
}

#[test]
fn files_read_several_at_once_load_into_another_warehouse() {
    loads_incrementally(Engine::Postgres, "partitions_concurrency: 3");
}

#[test]
fn any_query_reads_with_a_declared_connectors_credentials_which_are_never_shown_or_kept() {
    let (project, bucket) = (project(Engine::DuckDb), S3::shared().bucket());
    declare(&project, "lake", &s3_keys(&S3::shared().endpoint()));
    bucket.put("a.parquet", parquet(&project, &[1, 2]));
    let (guard, uri) = (guard(&bucket.uri(""), "s3"), bucket.uri("a.parquet"));
    let sql = format!("SELECT id FROM read_parquet('{uri}')");
    project.model("plain", &format!("pre_exec: {guard}\nsql: {sql}"));
    project.run();
    assert_eq!(project.table("plain"), ["1", "2"]);
    assert_eq!(project.rows(&format!("{guard}; {sql}")), ["1", "2"]);
    assert_eq!(project.rows("SELECT name, storage FROM duckdb_secrets()"), ["alluvia_lake|memory"]);

    let leak = format!("SELECT error('refused {}')", S3::SECRET_ACCESS_KEY);
    let failed = Output::of(project.command("query").arg(leak)).exits(1);
    failed.says("refused ***").hides(S3::SECRET_ACCESS_KEY);
}

#[test]
fn a_uri_is_read_through_the_connector_with_the_longest_prefix() {
    let (project, keys) = (project(Engine::DuckDb), s3_keys(&S3::shared().endpoint()));
    declare(&project, "another", &keys);
    declare(&project, "logs", &format!("{keys}, path_prefixes: ['s3://logs/']"));
    declare(&project, "s3", &keys);
    read_model(&project, "{path: 's3://logs/in/*', connector: another}", "s3", "");
    for (uri, connector) in
        [("s3://sales/a", "s3"), ("s3://logs/a", "logs"), ("s3://logs/in/a", "another")]
    {
        let used = project.rows(&format!("SELECT name FROM which_secret('{uri}', 's3')"));
        assert_eq!(used, [format!("alluvia_{connector}")]);
    }
}

#[test]
fn google_cloud_storage_is_read_with_an_hmac_key() {
    let (project, bucket) = (project(Engine::DuckDb), S3::shared().bucket());
    let endpoint = S3::shared().endpoint();
    declare(&project, "gcs", &format!("key_id: GOOGSTANDIN, secret: hush, endpoint: '{endpoint}'"));
    bucket.put("a.parquet", parquet(&project, &[1, 2]));
    read_model(&project, &format!("gs://{}/*.parquet", bucket.name()), "gcs", "");
    project.run();
    assert_eq!(project.rows("SELECT id FROM files"), ["1", "2"]);
}

#[test]
fn azure_is_read_with_a_key_or_a_signature() {
    let azurite = Azurite::shared();
    for (name, key, value) in [
        ("keyed", "azure_storage_key", Azurite::KEY),
        ("signed", "azure_storage_sas_token", Azurite::SIGNATURE),
    ] {
        let project = project(Engine::DuckDb);
        let account = format!("azure_storage_account: standin, endpoint: '{}'", azurite.endpoint());
        declare(&project, "azure", &format!("{account}, {key}: '{value}'"));
        azurite.create_container(name);
        azurite.put(name, "in/a.parquet", parquet(&project, &[1, 2]));
        read_model(&project, &format!("azure://{name}/in/*.parquet"), "azure", "");
        project.run();
        assert_eq!(project.rows("SELECT id FROM files"), ["1", "2"]);
    }
}

/// `ALLUVIA_LIVE_STORAGE` puts a real bucket in the stand-in's place. It holds a connector's keys
/// as JSON, with the `glob` of some Parquet files among them.
#[test]
fn a_bucket_that_is_only_read_loads_each_file_once() {
    let project = project(Engine::DuckDb);
    let glob = if let Ok(live) = std::env::var("ALLUVIA_LIVE_STORAGE") {
        let mut keys: serde_json::Map<_, _> = serde_json::from_str(&live).unwrap();
        let glob = keys.remove("glob").expect("ALLUVIA_LIVE_STORAGE has a `glob`");
        project.append("alluvia.yaml", &format!("  lake: {}\n", serde_json::Value::from(keys)));
        glob.as_str().unwrap().to_owned()
    } else {
        let bucket = S3::shared().bucket();
        declare(&project, "lake", &s3_keys(&S3::shared().endpoint()));
        bucket.put("a.parquet", parquet(&project, &[1]));
        bucket.uri("*.parquet")
    };
    let kinds = [("s3", "s3"), ("g", "gcs"), ("a", "azure")];
    let (_, kind) = kinds.into_iter().find(|(start, _)| glob.starts_with(start)).unwrap();
    read_model(&project, &glob, kind, "");
    project.edit("models/files.yaml", "SELECT id", "SELECT COUNT(*) AS n");
    project.alluvia("debug").ok();
    let (listed, ran) = counts(&project.run());
    assert!(listed > 0 && ran == listed, "{ran} of {listed}");
    assert_eq!(counts(&project.run()), (listed, 0));
    assert_eq!(project.table("files").len() as u64, listed);
}
