//! Damaged files, selectors and durations give a result or an error, and never a panic.

use alluvia_fuzz::{survives, survives_one_in};
use jiff::Timestamp;

use super::*;

const FILES: [(&str, &str); 6] = [
    (
        "alluvia.yaml",
        "name: p\nvars: {a: 1}\nconnectors:\n  pg: {driver: postgres, dsn: '${DSN:-x}'}\nprod:\n  vars: {a: 2}",
    ),
    (".env", "export A='b c' # d\nB=\"e\\n${A}\"\nC=f"),
    ("macros/m.sql", "{% macro cents(x, by=100) -%} {{ x }} / {{ by }} {%- endmacro %}"),
    (
        "models/a.sql",
        "-- tags: x, y\n{{ config(materialized='incremental', unique_key=['id', \"é\"], retry={'delay': '1h30m'}) }}\n\
         SELECT {{ cents('n') }} FROM {{ ref('b') }} /* c */ {% if is_incremental() %} WHERE t > '{{ var(\"a\") }}' {% endif %};",
    ),
    (
        "models/b.yaml",
        "incremental: true\ntimeout: PT1.5S\nrefresh: {cron: '*/5 1-3 L * MON#2', time_zone: UTC}\nstate: {sql: SELECT max(t) AS t}\n\
         partitions: {glob: {path: 's3://b/{{ .env.A }}/*.csv', last: 3}}\nsql: |\n  SELECT $$x$$ FROM c.\"d\" {{- if and incremental (ne .state.t nil) }} '{{ .partition.uri | printf \"%5s\" }}' {{ end }}",
    ),
    ("models/c.sql", "-- @materialize: true\nWITH w AS (FROM b) SELECT E'\\'' FROM w"),
];

/// The keys of mirrors, followers, batches, files and exports.
const FEATURES: [(&str, &str); 8] = [
    (
        "alluvia.yaml",
        "name: p\nconnectors:\n  pg: {driver: postgres, dsn: 'postgres://u:p@h/d', targets: [dev]}\n  duckdb: {path: a.duckdb, publish: b.duckdb}\n\
         default_connector: duckdb\nmodels: {follow: true}",
    ),
    (
        "models/app.yaml",
        "mirror:\n  connector: pg\n  tables: [public.*, '\"É\".\"a\"\"b\"']\n  exclude: [audit_?]\n  sync: log\n  max_log_size: 15GB\n  \
         options: {public.users: {exclude_columns: [p], hard_deletes: mark, max_deletes: 10, table: u}}\noutput: {schema: app}\nfreshness: 2h",
    ),
    (
        "models/a.yaml",
        "cursor: {column: t, lookback: 3 days}\noutput: {unique_key: id, hard_deletes: delete}\nexport: {path: 's3://b/out', partition_by: {day: CAST(t AS date)}}\nsql: SELECT 1",
    ),
    (
        "models/b.sql",
        "{{ config(follow={'key': ['id', 'day'], 'inputs': {'a': ['id', 'CAST(t AS DATE)']}, 'static': ['x']}) }} SELECT * FROM {{ ref('a') }}",
    ),
    (
        "models/c.yaml",
        "batches: {column: t, size: week, begin: 2024-01-31T06:00+01:00, lookback: 2, time_zone: Europe/Paris}\nfreshness: {max_age: 1d, column: t}\nsql: SELECT '{{ .batch.start }}'",
    ),
    (
        "models/d.yaml",
        "files: {glob: 'data/**/*.csv', delim: ';', skip: 1, names: [a, b], nullstr: [n/a], thousands: '.', decimal_separator: ',', encoding: latin1}\n\
         columns: {a: 'decimal(12,2)', b: {type: date, format: '%d.%m.%Y'}}\non_bad_rows: quarantine\nmax_bad_rows: 10",
    ),
    (
        "models/schema.yml",
        "models:\n  - name: b\n    columns:\n      - {name: id, data_tests: [unique, {accepted_values: {values: [1, a]}}]}",
    ),
    ("tests/t.sql", "{{ config(severity='warn') }} SELECT 1 FROM {{ ref('a') }}"),
];

const KELPMESH: [(&str, &str); 4] = [
    (
        "kelpmesh.yml",
        "name: p\nvars: {a: 1}\nwarehouse: {type: postgres, host: h, port: 5432, database: d, user: u}",
    ),
    (
        "models/a.sql",
        "-- materialized: incremental\n-- unique_key: id, n\n-- grain: id\n-- audits: positive\n\
         SELECT surrogate_key(id, n), dateadd('month', 1, day), percentile(n, 0.9), regexp_extract(u, 'a(.+)'), left_pad(id, 3) FROM b {% if is_incremental() %} WHERE 1 {% endif %}",
    ),
    ("audits/positive.sql", "SELECT * FROM {table} WHERE n < 0"),
    ("tests/t.sql", "-- severity: warn\nSELECT count(*) AS failures FROM a"),
];

fn survives_in_project(files: &[(&str, &str)], one_in: u64) {
    let project = project(files);
    project.load();
    survives_one_in(one_in, &Vec::from_iter(files.iter().map(|(_, text)| *text)), |which, text| {
        let (path, sound) = files[which];
        project.write(path, text);
        let read = std::panic::catch_unwind(|| {
            let files = project.try_load()?;
            Graph::build(&files, &|_| Some("main".into()))?;
            files.connector("pg").or_else(|_| files.connector(&files.default_connector)).map(drop)
        });
        project.write(path, sound);
        read.unwrap().is_ok()
    });
}

#[test]
fn damaged_files_never_panic() {
    survives_in_project(&FILES, 1);
}

#[test]
fn damaged_files_of_each_feature_never_panic() {
    survives_in_project(&FEATURES, 2);
}

#[test]
fn damaged_files_of_kelpmesh_never_panic() {
    survives_in_project(&KELPMESH, 2);
}

#[test]
fn damaged_schedules_never_panic() {
    let blocks = [
        "{cron: '*/5 1-3,7 L * MON#2', time_zone: America/Sao_Paulo}",
        "{cron: '30 2 15W JAN-MAR 5L', full_cron: '@weekly'}",
        "{cron: '@every 90m'}",
    ];
    survives_one_in(10, &blocks, |_, block| {
        let Ok(files) = yaml(&format!("refresh: {block}")).try_load() else { return false };
        let schedules =
            files.models.iter().flat_map(|it| it.refresh.usual.iter().chain(&it.refresh.full));
        let times = [Timestamp::from_second(1_700_000_000).unwrap(), Timestamp::MAX];
        let ticks = schedules.flat_map(|it| times.map(|time| Some((time, it.after(time)?))));
        ticks.flatten().inspect(|(time, next)| assert!(next > time)).count() > 0
    });
}

#[test]
fn damaged_selectors_never_panic() {
    let files = project(&FILES).load();
    let graph = Graph::build(&files, &|_| Some("main".into())).unwrap();
    survives(&["+a+", "tag:x,b+ c", "models/*", "[a-c]*"], |_, text| {
        graph.select(&files, &[text.to_owned()], &[]).is_ok()
    });
}

#[test]
fn damaged_durations_never_panic() {
    survives(&["90", "1.5h30m", "7 days", "P1DT2.25S"], |_, text| parse_duration(text).is_some());
}
