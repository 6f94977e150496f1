//! Keys of a model that are wrong, or do not go together.

use super::{MANIFEST, SQL, Stuck, YAML, across, given, stuck, with_files};
use crate::harness::Project;

const ONE: &str = "SELECT 1 AS id";

fn in_yaml(keys: &str, trouble: &str) -> Stuck {
    stuck(with_files(&[(YAML, &format!("{keys}\nsql: {ONE}"))]), "run", trouble)
}

fn in_header(keys: &str, trouble: &str) -> Stuck {
    stuck(with_files(&[(SQL, &format!("{{{{ config({keys}) }}}}\n{ONE}"))]), "run", trouble)
}

#[test]
fn a_word_that_is_misspelt_is_replaced_by_the_guess() {
    for (user, file, typo) in [
        (in_yaml("cursor: id\noutput: {uniqe_key: id}", "unknown key"), YAML, "uniqe_key"),
        (in_yaml("materialized: tabel", "cannot be"), YAML, "tabel"),
        (in_yaml("descripton: x", "is ignored"), YAML, "descripton"),
        (in_header("materialised='table'", "unknown key"), SQL, "materialised"),
    ] {
        let guess = user.advice.rsplit('`').nth(1).unwrap().to_owned();
        user.edit("did you mean", file, typo, &guess).gives("id FROM m", &["1"]);
    }
    let project = with_files(&[(SQL, ONE)]);
    project.edit(MANIFEST, "path:", "pth:");
    stuck(project, "run", "has no key")
        .edit("`path`", MANIFEST, "pth", "path")
        .gives("id FROM m", &["1"]);
}

#[test]
fn keys_that_do_not_go_together_are_changed() {
    let patch = || in_yaml("materialize: true\nchange_mode: patch", "only works for incremental");
    let dbt = |strategy: &str| {
        let keys = format!("materialized='incremental', incremental_strategy='{strategy}'");
        in_header(&keys, strategy)
    };
    for freed in [
        patch().edit("incremental", YAML, "materialize: true", "incremental: true\ncursor: id"),
        patch().edit("`reset`", YAML, "patch", "reset"),
        patch().edit("`manual`", YAML, "patch", "manual"),
        in_yaml("materialized: view\npartitions: {sql: SELECT 1}", "cannot be a view")
            .edit("a table", YAML, "view", "table"),
        dbt("insert_overwrite").says("`partition_by`").edit(
            "`partition_overwrite`",
            SQL,
            "'insert_overwrite'",
            "'partition_overwrite', partition_by='id'",
        ),
        dbt("microbatch").edit("`cursor`", SQL, "incremental_strategy='microbatch'", "cursor='id'"),
        in_yaml("incremental: true\noutput: {incremental_strategy: microbatch}", "cannot be").edit(
            "`partitions`",
            YAML,
            "output: {incremental_strategy: microbatch}",
            "partitions: {sql: SELECT 1 AS one}",
        ),
    ] {
        freed.for_good().gives("id FROM m", &["1"]);
    }
}

#[test]
fn a_layout_that_the_warehouse_lacks_is_removed_or_written_as_shown() {
    in_yaml("materialize: true\noutput: {layout: {sortkey: id}}", "no layout option")
        .edit("`layout`", YAML, "sortkey: id", "")
        .gives("id FROM m", &["1"]);

    let project = super::postgres();
    let sql = "SELECT 1 AS id, 2 AS shop, 3 AS day";
    project
        .model("m", &format!("materialize: true\noutput:\n  layout: {{indexes: 7}}\nsql: {sql}"));
    let user = stuck(project, "run", "indexes");
    let shown = user.quoted("layout").to_owned();
    user.edit("write", YAML, "layout: {indexes: 7}", &shown)
        .gives("count(*) FROM pg_indexes WHERE tablename = 'm'", &["3"]);
}

#[test]
fn a_name_that_is_too_long_gets_a_shorter_table() {
    let name = "m".repeat(64);
    for (ending, text, words, from, to) in [
        ("yaml", "output: {}\nsql: ", "`output.table`", "{}", "{table: m}"),
        ("sql", "{{ config() }}\n", "`alias`", "()", "(alias='m')"),
    ] {
        let (project, file) = (super::postgres(), format!("models/{name}.{ending}"));
        project.write(&file, &format!("{text}{ONE}"));
        stuck(project, "run", "63 bytes").edit(words, &file, from, to).gives("id FROM m", &["1"]);
    }
}

#[test]
fn a_read_only_connector_gets_no_table_and_no_hook() {
    let refused = |keys: &str| {
        let project = given(
            across(),
            "CREATE TABLE src AS SELECT 1 AS id",
            &format!("{keys}\nsql: SELECT id FROM src"),
        );
        project.edit(MANIFEST, "driver: postgres", "driver: postgres, read_only: true");
        stuck(project, "run", "is read-only")
    };
    refused("output: {connector: postgres}")
        .edit("another output", YAML, "postgres}", "duckdb}")
        .gives("id FROM m", &["1"]);
    let hook = "post_exec: CREATE TABLE log AS SELECT id FROM m";
    refused(hook)
        .edit("under `output`", YAML, hook, &format!("output: {{{hook}}}"))
        .gives("id FROM log", &["1"]);
}

/// The other statements prepare the query, so they must still run on its connector.
#[test]
fn statements_before_the_query_move_to_a_hook() {
    let prepare = "CREATE TEMP TABLE made AS SELECT 1 AS id";
    let refused = |project: Project| {
        let header = format!("-- materialized: table\n-- connector: {}", project.input.name());
        project.write(SQL, &format!("{header}\n{prepare};\nSELECT id FROM made"));
        let user = stuck(project, "run", "2 statements");
        user.project.edit(SQL, &format!("{prepare};\n"), "");
        user
    };
    let in_yaml = |project: &Project| project.write(YAML, &format!("pre_exec: {prepare}"));
    for freed in [
        refused(Project::duckdb()).edit(
            "`pre_hook`",
            SQL,
            "SELECT",
            &format!("-- pre_hook: {prepare}\nSELECT"),
        ),
        refused(Project::duckdb()).mend("`pre_exec`", in_yaml),
        refused(across()).omits("pre_hook").mend("`pre_exec`", in_yaml),
    ] {
        freed.gives("id FROM m", &["1"]);
    }
}

#[test]
fn a_slow_model_gets_a_longer_timeout() {
    let project = across();
    project.model("m", "timeout: 1s\nsql: SELECT 1 AS id FROM pg_sleep(2)");
    stuck(project, "run", "timeout of 1s")
        .edit("`timeout`", YAML, "1s", "1h")
        .gives("id FROM m", &["1"]);
}
