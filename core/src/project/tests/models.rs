use std::time::Duration;

use super::*;

#[test]
fn a_rill_model_with_state_crosses_connectors() {
    let text = "type: model\nincremental: true\nconnector: bigquery\n\nstate:\n  \
        sql: SELECT MAX(day) as last_day\n\nsql: |\n  SELECT * FROM visits\n    \
        {{ if incremental }} WHERE seen > '{{.state.last_day}}' {{end}}\noutput:\n  connector: duckdb\n";
    let model = project(&[("models/visits.yaml", text)]).model();
    assert_eq!([&model.name, &model.input, &model.output], ["visits", "bigquery", "duckdb"]);
    assert_eq!(strategy(&model), &Strategy::Append);
    assert_eq!(model.incremental().unwrap().state.as_ref().unwrap().connector, "duckdb");
    assert_eq!(model.change_mode, ChangeMode::Reset);
    assert_eq!(model.sql.location().to_string(), "models/visits.yaml:9");
}

#[test]
fn every_form_of_header_gives_the_same_model() {
    let headers = [
        r#"-- {{ config(materialized="incremental", unique_key="id", incremental_strategy="merge") }}"#,
        "{{\n  config(\n    materialized='Incremental',\n    unique_key=['id'],\n  )\n}}",
        "-- Don't edit.\n-- {{ config(\n--   materialized='incremental',\n--   unique_key='id'\n-- ) }}",
        "-- materialized: incremental\n-- Note: any prose\n-- stage: raw\n\n-- unique_key: [id]",
        "{% set k = 'id' %}{{ config(materialized=var('how', 'incremental'), unique_key=k) }}",
        "{{ config({'materialized': 'incremental', 'unique_key': 'id'}) }}",
    ];
    for header in headers {
        let model = project(&[("models/m.sql", &format!("{header}\nselect 1; -- end"))]).model();
        assert_eq!(strategy(&model), &merge_on(&["id"]), "{header}");
        assert_eq!(model.change_mode, ChangeMode::Patch);
        assert!(model.fingerprint["sql"].ends_with("select 1"));
    }
}

#[test]
fn a_header_sets_the_table_hooks_and_merge_options() {
    let model = header(
        "materialized='incremental', unique_key='a, b', latest_by='at', delete_when='gone', \
         merge_exclude_columns=['born'], incremental_predicates=['DBT_INTERNAL_DEST.at > 0'], \
         connector='app', alias='t', schema='s', tags='x', cursor='at', lookback='3h', \
         pre_hook=['select 1', 'select 2'], post_hook='analyze {{ this }}', layout={'indexes': ['a']}",
    )
    .model();
    let options = MergeOptions {
        key: key(&["a", "b"]),
        latest_by: Some("at".into()),
        delete_when: Some("gone".into()),
        update: UpdateColumns::Except(vec!["born".into()]),
        predicates: vec!["target.at > 0".into()],
    };
    assert_eq!(strategy(&model), &Strategy::Merge(options));
    let lookback =
        crate::project::Lookback { time: Some(Duration::from_secs(3 * 3600)), number: None };
    let cursor = Cursor { column: "at".into(), lookback };
    assert_eq!(model.incremental().unwrap().cursor, Some(cursor));
    assert_eq!((model.schema, model.table), (Some("s".into()), "t".into()));
    assert_eq!((model.pre_hooks.len(), model.post_hooks[0].connector.as_str()), (2, "duckdb"));
    assert_eq!(
        (model.tags, model.layout["indexes"].to_string()),
        (vec!["x".into()], "[\"a\"]".into())
    );
}

#[test]
fn a_model_is_a_view_unless_it_needs_a_table() {
    let is_view =
        |project: Project| matches!(project.model().materialization, Materialization::View);
    assert!(is_view(yaml("")) && is_view(header("")));
    for settings in
        ["materialize: 'True'", "connector: app", "type: source", "partitions: {glob: '*.csv'}"]
    {
        assert!(matches!(yaml(settings).model().materialization, Materialization::Table));
    }
}

#[test]
fn the_default_strategy_follows_the_key_and_the_partitions() {
    let partitioned = "incremental: true\npartitions: {sql: select 1}";
    assert_eq!(strategy(&yaml(partitioned).model()), &Strategy::PartitionOverwrite { by: None });
    let keyed = yaml(&format!("{partitioned}\noutput: {{unique_key: id}}"));
    assert_eq!(strategy(&keyed.model()), &merge_on(&["id"]));
    assert_eq!(strategy(&yaml("cursor: at").model()), &Strategy::Append);
}

#[test]
fn a_glob_has_its_settings_and_a_watermark() {
    let model = yaml(
        "partitions_concurrency: 4\npartitions:\n  glob:\n    path: data/{{ .environment }}/*\n    \
         partition: Hive\n    last: 3\n    connector: s3\n    transform_sql: from {{ .table }}",
    )
    .model();
    let partitions = model.partitions.unwrap();
    assert_eq!((partitions.watermark, partitions.concurrency), (Some("updated_on".into()), 4));
    let PartitionSource::Glob(glob) = partitions.source else { panic!("not a glob") };
    assert_eq!(
        (glob.path.as_str(), glob.group, glob.last),
        ("data/dev/*", GlobGroup::Hive, Some(3))
    );
}

#[test]
fn snapshots_are_read_in_both_formats() {
    let by_time = Strategy::Snapshot(Snapshot {
        key: key(&["id"]),
        change: SnapshotChange::Timestamp { updated_at: "at".into() },
        hard_deletes: HardDeletes::Invalidate,
    });
    for project in [
        yaml("snapshot: {unique_key: id, updated_at_col: at, hard_deletes: invalidate}"),
        header(
            "materialized='snapshot', unique_key='id', snapshot_strategy='timestamp', snapshot_updated_at='at', invalidate_hard_deletes=True",
        ),
    ] {
        assert_eq!(strategy(&project.model()), &by_time);
    }
    let checked = yaml("snapshot: {unique_key: id, strategy: check, check_cols: all}").model();
    let all = SnapshotChange::Check { columns: None };
    assert!(matches!(strategy(&checked), Strategy::Snapshot(snapshot) if snapshot.change == all));
}

#[test]
fn hooks_at_the_top_go_with_the_query_and_those_under_output_with_the_table() {
    let model = yaml("connector: app\npre_exec: select 1\noutput: {pre_exec: [select 2]}").model();
    assert_eq!(
        Vec::from_iter(model.pre_hooks.iter().map(|hook| &hook.connector)),
        ["app", "duckdb"]
    );
}

#[test]
fn tests_retries_and_timeouts_are_read() {
    let model = yaml(
        "timeout: PT2M\nretry: {attempts: 5, delay: 1s, if_error_matches: ['.*reset.*']}\n\
         refresh: {cron: '0 * * * *'}\ntests:\n- name: a\n  assert: x > 0\n\
         - {name: b, sql: select 1, severity: warn}",
    )
    .model();
    assert_eq!((model.timeout, model.retry.attempts), (Some(Duration::from_secs(120)), 5));
    assert!(model.retry.if_error_matches[0].is_match("was reset"));
    assert!(matches!(model.tests[0], ModelTest { check: TestCheck::Assert(_), warn: false, .. }));
    assert!(matches!(model.tests[1], ModelTest { check: TestCheck::Sql(_), warn: true, .. }));
}

#[test]
fn a_target_overrides_a_model_key_by_key() {
    let settings =
        "incremental: true\noutput: {unique_key: id, table: a}\nprod:\n  output: {table: b}";
    assert_eq!(yaml(settings).model().table, "a".into());
    let model = yaml(settings).target("prod").model();
    assert_eq!((strategy(&model), &model.table), (&merge_on(&["id"]), &"b".into()));
}

#[test]
fn a_yaml_model_may_keep_its_sql_in_a_file() {
    let both = project(&[("models/m.yml", "materialize: true"), ("models/m.sql", "select 1")]);
    assert_eq!(both.model().sql.location().to_string(), "models/m.sql:1");
    both.write("models/m.yml", "sql: select 2");
    both.fails("both here and in models/m.sql");
}

fn fingerprint(model: &str, macros: &str, region: &str) -> Fingerprint {
    project(&[("models/m.yaml", model), ("macros/a.sql", macros)])
        .env("region", region)
        .model()
        .fingerprint
}

#[test]
fn the_fingerprint_has_a_fixed_form() {
    let model = "incremental: true\nconnector: app\ncursor: At\nstate: {sql: select max( a )}\n\
        output: {unique_key: [B, a], schema: s}\nsql: select {{ one() }}, 2";
    let expected = [
        ("connector", "app"),
        ("cursor", "at"),
        ("incremental_strategy", "merge"),
        ("macros", "{%macro one()%} 1 {%endmacro%}"),
        ("materialized", "incremental"),
        ("output", "duckdb"),
        ("sql", "select {{one()}},2"),
        ("state", "duckdb: select max(a)"),
        ("table", "s.m"),
        ("unique_key", "a, b"),
    ];
    let macros = "{% macro one() %}1{% endmacro %}{% macro unused() %}2{% endmacro %}";
    assert_eq!(fingerprint(model, macros, ""), expected.map(|(k, v)| (k.into(), v.into())).into());
}

#[test]
fn the_fingerprint_leaves_out_what_does_not_change_the_rows() {
    let base = "incremental: true\npartitions: {glob: '{{ .env.region }}/*'}\n";
    let before = fingerprint(&format!("{base}sql: select {{{{ .env.region }}}}"), "", "eu");
    let edited = format!(
        "{base}timeout: 1h\nchange_mode: manual\noutput: {{on_schema_change: ignore}}\n\
         tests: [{{name: a, assert: b}}]\nsql: |\n  -- why\n  select\n    {{{{.env.region}}}};"
    );
    assert_eq!(fingerprint(&edited, "", "us"), before);
    assert_ne!(fingerprint(&format!("{base}sql: select 2"), "", "eu"), before);
}

#[test]
fn a_model_built_in_code_equals_one_read_from_a_file() {
    let sql = crate::template::Template::plain("select 1", Location::new("", None));
    let model = Model::new("m", "duckdb", sql, Materialization::Table);
    assert_eq!(model.fingerprint, yaml("materialize: true").model().fingerprint);
}
