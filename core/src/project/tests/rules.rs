use std::time::Duration;

use super::*;

#[test]
fn on_schema_change_with_append_has_rills_error() {
    yaml("incremental: true\noutput:\n  on_schema_change: ignore").fails(
        "models/m.yaml:3: \"on_schema_change\" is only supported for the \"merge\" and \
         \"partition_overwrite\" incremental strategies",
    );
}

#[test]
fn merge_without_a_key_fails_in_yaml_and_appends_in_a_header() {
    yaml("incremental: true\noutput: {incremental_strategy: merge}")
        .fails("`merge` needs a `unique_key`");
    let files = header("materialized='incremental', incremental_strategy='merge', cursor='at'")
        .warns("rows are appended");
    assert_eq!(strategy(&files.models[0]), &Strategy::Append);
}

#[test]
fn an_append_with_no_filter_warns_that_rows_will_repeat() {
    yaml("incremental: true").warns("rows will repeat");
    header("materialized='incremental', incremental_strategy='append'").warns("rows will repeat");
    let filtered =
        "-- materialized: incremental\nselect 1 {% if is_incremental() %}limit 0{% endif %}";
    assert_eq!(project(&[("models/m.sql", filtered)]).load().warnings, []);
}

#[test]
fn settings_that_cannot_work_are_refused_at_their_line() {
    let cases = [
        ("\nchange_mode: patch", ":2: `change_mode: patch` only works for incremental models"),
        ("connector: app\nmaterialize: false", ":2: the model cannot be a view"),
        ("cursor: at\noutput: {hard_deletes: delete}", "needs a `unique_key`"),
        ("cursor: at\noutput: {unique_key: a, hard_deletes: remove}", "ignore, delete, mark"),
        (
            "cursor: at\noutput: {unique_key: a, hard_deletes: mark, max_deletes: 120%}",
            "a percentage",
        ),
        (
            "incremental: true\noutput: {unique_key: a, hard_deletes: delete}\npre_exec: a {{ if incremental }} b {{ end }}",
            "may narrow",
        ),
        ("snapshot: {strategy: check}", "needs a `unique_key`"),
        ("snapshot: {unique_key: a}", "needs a `strategy`"),
        ("snapshot: {unique_key: a}\npartitions: {glob: a}", "cannot have `partitions`"),
        ("cursor: at\npartitions: {glob: a}", ":1: a `cursor` cannot go with"),
        ("incremental: true\ncursor: {lookback: 1h}", "needs a cursor's column"),
        ("cursor: {column: a, lookback: soon}", "`lookback` must be a duration"),
        ("incremental: true\noutput: {latest_by: a}", "only works with the `merge` strategy"),
        ("incremental: true\noutput: {unique_key: [a, a]}", "distinct columns"),
        (
            "incremental: true\noutput: {incremental_strategy: delete+insert}",
            "needs a `unique_key`",
        ),
        (
            "incremental: true\noutput: {incremental_strategy: partition_overwrite}",
            "needs `partition_by`",
        ),
        ("incremental: true\noutput: {incremental_strategy: merg}", "did you mean `merge`?"),
        ("incremental: maybe", "must be true or false"),
        ("partitions: {sql: a, glob: b}", "either `sql` or `glob`"),
        ("tests:\n- name: a\n  assert: b\n- name: c", ":4: the test `c` needs either"),
        ("retry: {if_error_matches: ['(']}", "not a regular expression"),
        ("refresh: {cron: '* *'}", "five fields"),
        ("output: {table: '{{ this }}'}", "not in a setting"),
        ("type: modle", "did you mean `model`?"),
        ("unique_key: a", "belongs under `output`"),
        ("output: {incremental: true}", "belongs at the top"),
    ];
    for (settings, error) in cases {
        yaml(settings).fails(error);
    }
    project(&[("models/m.sql", "-- nothing yet")]).fails("has no SQL");
}

#[test]
fn what_only_dbt_has_is_explained() {
    let incremental = "materialized='incremental', unique_key='a'";
    header(&format!("{incremental}, on_schema_change='sync_all_columns'")).fails("use `evolve`");
    header(&format!("{incremental}, incremental_strategy='insert_overwrite'"))
        .fails("use `partition_overwrite`");
    header("post_hook='analyze ' ~ this").fails("write tags inside the string");
    header("materialized='ephemeral'").warns("built as a view");
    let conditional = "{% if false %}{{ config(materialized='table') }}{% endif %}select 1";
    project(&[("models/m.sql", conditional)]).fails("outside any block");
}

#[test]
fn a_near_miss_is_an_error_and_any_other_unknown_key_a_warning() {
    yaml("output:\n  table: a\n  uniqe_key: id")
        .fails("m.yaml:3: unknown key `uniqe_key`\nhint: did you mean `unique_key`?");
    header("\nuniqe_key='id'").fails("m.sql:2: unknown key `uniqe_key`");
    project(&[("models/m.sql", "-- materialised: table\nselect 1")]).fails("`materialized`");
    yaml("owner: me").warns("m.yaml:1: unknown key `owner` is ignored");
    yaml("stage: {connector: s3}").warns("`stage` is ignored");
    yaml("timeot: 1").warns("did you mean `timeout`?");
    header("materialized='table', unique_key='a'").warns("`unique_key` has no effect");
}

#[test]
fn a_read_only_connector_is_never_written() {
    let project = project(&[
        ("alluvia.yaml", "connectors: {app: {driver: postgres, dsn: '${UNSET}', read_only: true}}"),
        ("models/m.yaml", "connector: app\nsql: select 1"),
    ]);
    assert_eq!(project.model().input, "app");
    project.write("models/m.yaml", "output: app\nsql: select 1");
    project.fails("would be written to `app`, which is read-only");
    project.write("models/m.yaml", "connector: app\npost_exec: delete from a\nsql: select 1");
    project.fails("m.yaml:2: this hook would run on `app`");
}

#[test]
fn durations_are_seconds_units_or_iso_8601() {
    let cases = [
        ("90", 90),
        ("90m", 5400),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("7d", 604_800),
        ("2 days", 172_800),
        ("PT1H30M", 5400),
        ("P1DT1S", 86_401),
        ("P1W", 604_800),
        ("0", 0),
    ];
    for (text, seconds) in cases {
        assert_eq!(parse_duration(text), Some(Duration::from_secs(seconds)), "{text}");
    }
    assert_eq!(parse_duration("250ms"), Some(Duration::from_millis(250)));
    for text in
        ["", "P", "PT", "P1M", "1M", "P1Y", "-1h", "h", "1h30", "1e9", "1..2s", "99999999999d", "é"]
    {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

#[test]
fn follow_and_batches_make_a_model_incremental_in_any_format() {
    let follow = "{key: a, inputs: {t: 'f(a, b)'}}";
    let comment = project(&[("models/m.sql", &format!("-- follow: {follow}\nselect 1"))]);
    for project in [
        yaml(&format!("follow: {follow}")),
        header("materialized='table', follow={'key': 'a', 'inputs': {'t': 'f(a, b)'}}"),
        comment,
    ] {
        let model = project.model();
        assert_eq!(
            (strategy(&model), model.change_mode),
            (&Strategy::DeleteInsert { key: key(&["a"]), predicates: vec![] }, ChangeMode::Reset)
        );
        assert_eq!(model.follow.unwrap().inputs[0].expressions[0].text(), "f(a, b)");
    }
    let dbt = header(
        "materialized='incremental', incremental_strategy='microbatch', event_time='ts', batch_size='day', begin='2024-01-01'",
    );
    assert!(dbt.model().batches.is_some_and(|it| it.lookback == 1 && it.filters_inputs));
    assert!(yaml("follow: false").model().is_view());
}

#[test]
fn a_projects_default_follow_is_only_for_tables() {
    let default = ("alluvia.yaml", "models: {follow: true}");
    let follows = |keys: &str| {
        project(&[default, ("models/m.yaml", &format!("{keys}\nsql: select 1"))])
            .model()
            .follow
            .is_some()
    };
    assert_eq!(
        ["materialize: true", "materialize: false", "cursor: id"].map(follows),
        [true, false, false]
    );
}

#[test]
fn follow_and_batches_refuse_what_cannot_go_with_them() {
    let batches = "batches: {column: ts, size: day, begin: 2024-01-01}";
    for (keys, why) in [
        ("follow: {key: a}", "needs both `key` and `inputs`"),
        ("follow: {key: [a, b], inputs: {t: a}}", "a list of 2 SQL expressions"),
        ("follow: {key: a, inputs: [t]}", "give each input its expression"),
        ("follow: orders", "true, or a map"),
        ("follow: true\ncursor: id", "cannot go with `cursor`"),
        ("follow: true\nmaterialized: view", "make it a table"),
        ("follow: true\nchange_mode: patch", "`follow` rules out"),
        (&format!("follow: true\n{batches}"), "cannot go with `batches`"),
        (&format!("{batches}\npartitions: {{sql: select 1}}"), "cannot go with `partitions`"),
        (&batches.replace("day", "daily"), "it is one of: hour, day"),
        (&batches.replace("2024-01-01", "soon"), "`begin` must be a date"),
        ("batches: {column: ts, size: day}", "needs `begin`"),
    ] {
        yaml(keys).fails(why);
    }
}
