//! Every type, out, in and as a constant.

use alluvia_plugin_sdk::serde_json::json;
use alluvia_plugin_sdk::{
    Adapter, Column, Connection, ErrorKind, SqlType, Step, TableName, TimeUnit, Value, testing,
    value_at,
};

use super::{Project, main};

/// DuckDB's own table of least, greatest and NULL values, less those that are refused.
const ALL_TYPES: &str = r#"SELECT * EXCLUDE (hugeint, uhugeint, bignum, "interval", "union", geometry, empty_struct) FROM test_all_types()"#;

#[test]
fn the_extremes_of_every_type_survive_a_read_and_a_load() {
    let project = Project::new();
    let mut db = project.memory();
    let sent = db.values(ALL_TYPES);
    for table in [main("durable"), TableName::temporary("passing")] {
        assert_eq!(db.copy(ALL_TYPES, &table), Ok(3));
        let arrived = db.values(&format!("FROM {}", table.name));
        assert_eq!(format!("{arrived:?}"), format!("{sent:?}"));
    }
    // DuckDB itself judges, so that a fault in the read cannot cancel one in the load.
    let columns = testing::collect(&mut db.session, ALL_TYPES).unwrap().0;
    let renamed = ["tuple", "timestamp_s", "timestamp_ms"];
    for Column { name, .. } in columns.iter().filter(|c| !renamed.contains(&c.name.as_str())) {
        let texts = |from: &str| format!("SELECT \"{name}\"::VARCHAR FROM {from}");
        assert_eq!(db.show(&texts("durable")), db.show(&texts("test_all_types()")), "{name}");
    }
    let (_, batches) = testing::collect(&mut db.session, ALL_TYPES).unwrap();
    batches[0].columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
}

#[test]
fn each_type_is_read_in_its_common_form() {
    let project = Project::new();
    let mut db = project.memory();
    for (sql, ty, text) in [
        ("255::UTINYINT", "smallint", "255"),
        ("18446744073709551615::UBIGINT", "decimal(20,0)", "18446744073709551615"),
        ("sum(-7)", "decimal(38,0)", "-7"),
        ("(2::UHUGEINT << 126)", "numeric", "170141183460469231731687303715884105728"),
        (
            "'-10000000000000000000000000000000000000001'::BIGNUM",
            "numeric",
            "-10000000000000000000000000000000000000001",
        ),
        ("0::BIGNUM", "numeric", "0"),
        ("0.012330::DECIMAL(12,6)", "decimal(12,6)", "0.012330"),
        ("'b'::ENUM('a', 'b')", "ENUM('a', 'b')", "b"),
        ("'0101100111'::BIT", "text", "0101100111"),
        ("NULL", "text", "NULL"),
        ("[NULL, NULL]", "text[]", "[null,null]"),
        ("'2024-01-31 10:00:01'::TIMESTAMP_S", "timestamp", "2024-01-31T10:00:01"),
        ("'-infinity'::TIMESTAMP_MS", "timestamp", "-infinity"),
        (
            "'2024-01-31 10:00:00.000000001'::TIMESTAMP_NS",
            "timestamp(9)",
            "2024-01-31T10:00:00.000000001",
        ),
        ("'2024-01-31 10:00:00'::TIMESTAMPTZ", "timestamptz", "2024-01-31T10:00:00Z"),
        ("'10:00:00.5+02'::TIMETZ", "timetz", "10:00:00.5+02:00"),
        ("'10:00:00-00:30:15'::TIMETZ", "timetz", "10:00:00-00:30:15"),
        ("INTERVAL '1 month -2 days 3.5 seconds'", "interval", "P1M-2DT3.5S"),
        (
            "'80000000-0000-0000-0000-0000000000ff'::UUID",
            "uuid",
            "80000000-0000-0000-0000-0000000000ff",
        ),
        (r#"'{"a":  1}'::JSON"#, "json", r#"{"a":  1}"#),
        ("[1, NULL]::INTEGER[2]", "integer[]", "[1,null]"),
        ("row(1, 'a')", "struct(v1 integer, v2 text)", r#"{"v1":1,"v2":"a"}"#),
        ("MAP {'k': [1]}", "map(text, integer[])", r#"[{"key":"k","value":[1]}]"#),
    ] {
        let sql = format!("SELECT {sql}");
        let columns = testing::collect(&mut db.session, &sql).unwrap().0;
        assert_eq!(
            (columns[0].ty.to_string().as_str(), db.show(&sql).as_str()),
            (ty, text),
            "{sql}"
        );
    }
}

#[test]
fn a_value_with_no_common_form_is_refused_naming_its_column() {
    let project = Project::new();
    let mut db = project.memory();
    for sql in [
        "170141183460469231731687303715884105727",
        "[to_hours(3000000)]",
        "union_value(a := 1)",
        "{'inner': 1::VARIANT}",
        "'POINT(1 2)'::GEOMETRY",
    ] {
        let error = db.fail(&format!("SELECT 1, {sql} AS odd"));
        assert_eq!(error.kind, ErrorKind::Data, "{error}");
        assert!(error.message.starts_with("column \"odd\""), "{error}");
    }
}

#[test]
fn a_typed_statement_shows_a_hugeint_whole() {
    let (project, digits) = (Project::new(), i128::MAX.to_string());
    let (columns, batches) =
        testing::statement(&mut project.memory().session, &format!("SELECT {digits}")).unwrap();
    assert_eq!(value_at(batches[0].column(0), &columns[0].ty.sql, 0), Ok(Value::Decimal(digits)));
}

#[test]
fn a_value_that_duckdb_cannot_hold_fails_the_load_naming_its_column() {
    let project = Project::new();
    let mut db = project.memory();
    let numerics = SqlType::List(Box::new(SqlType::Numeric));
    for (index, (ty, value)) in [
        (SqlType::Numeric, Value::Decimal(format!("1{}", "0".repeat(40)))),
        (SqlType::Numeric, Value::Decimal("NaN".into())),
        (numerics, Value::List(vec![Value::Decimal("0.0000000000000000001".into())])),
        (SqlType::Interval, Value::Interval(0, 0, 1)),
        (SqlType::Timestamp(TimeUnit::Micro), Value::Timestamp(i128::from(2 - i64::MAX) * 1000)),
        (SqlType::Json, Value::Json("{".into())),
        (SqlType::TimeTz, Value::Text("noon".into())),
    ]
    .into_iter()
    .enumerate()
    {
        let error =
            db.load(&format!("t{index}"), &[Column::new("odd", ty)], &[vec![value]]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Data, "{error}");
        assert!(error.message.starts_with("column \"odd\""), "{error}");
    }
}

#[test]
fn types_that_duckdb_lacks_are_stored_in_lossless_ones() {
    let project = Project::new();
    let mut db = project.memory();
    let twins = SqlType::Struct(vec![("a".into(), SqlType::Int32), ("A".into(), SqlType::Int32)]);
    let columns =
        [Column::new("n", SqlType::List(Box::new(SqlType::Numeric))), Column::new("s", twins)];
    let row = vec![
        Value::List(vec![Value::Decimal("1.5".into())]),
        Value::Struct(vec![("a".into(), 1.into()), ("A".into(), 2.into())]),
    ];
    db.load("t", &columns, &[row]).unwrap();
    assert_eq!(
        db.show("SELECT typeof(n), n, s FROM t"),
        r#"DECIMAL(38,18)[],[1.500000000000000000],{"a":1,"A":2}"#
    );
}

#[test]
fn nested_values_and_nulls_keep_their_rows_across_chunks_and_batches() {
    let project = Project::new();
    let mut db = project.memory();
    db.run(
        "CREATE TABLE t AS SELECT i, if(i % 3 = 0, NULL, repeat('é', i % 17)) AS text, \
         if(i % 5 = 0, NULL, i % 2 = 0) AS flag, to_microseconds(i) AS span, md5(i::VARCHAR)::UUID AS id, \
         if(i % 7 = 0, NULL, [{'a': [nullif(x, 2) FOR x IN range(i % 6)], 'b': i::VARCHAR}, NULL]) AS deep, \
         if(i % 11 = 0, NULL, MAP {i: 'a long value of a map'}) AS pairs FROM range(40000) AS r(i)",
    );
    assert_eq!(db.copy("FROM t ORDER BY hash(i)", &main("u")), Ok(40_000));
    assert_eq!(db.show("SELECT count(*) FROM (FROM t EXCEPT ALL FROM u)"), "0");
}

#[test]
fn every_constant_reads_back_as_itself() {
    let project = Project::new();
    let mut db = project.memory();
    let decimal = |digits: String| Value::Decimal(digits);
    for value in [
        Value::Null,
        Value::Boolean(true),
        Value::Integer(i64::MIN),
        decimal("9".repeat(38)),
        decimal(format!("-0.{}", "9".repeat(38))),
        decimal(format!("{}.{}", "9".repeat(20), "9".repeat(18))),
        decimal(format!("-{}", "9".repeat(60))),
        Value::Real(f32::MIN_POSITIVE),
        Value::Double(f64::NAN),
        Value::Double(f64::NEG_INFINITY),
        Value::Double(-0.0),
        Value::Double(0.1 + 0.2),
        "O'Brien\\ \u{a0}é\n".into(),
        "a\0b".into(),
        Value::Bytes(vec![0, b'\\', 255]),
        Value::Bytes(Vec::new()),
        Value::Date(-800_000),
        Value::Date(i32::MAX - 1),
        Value::Date(-i32::MAX),
        Value::Time(86_400_000_000_000),
        Value::Time(1),
        Value::Timestamp(-70_000_000_000_000_001_000),
        Value::Timestamp(1),
        Value::Timestamp(i128::MAX),
        Value::TimestampTz(-70_000_000_000_000_001_000),
        Value::TimestampTz(9_000_000_000_000_000_001_000),
        Value::TimestampTz(1),
        Value::TimestampTz(-i128::MAX),
        Value::Interval(i32::MIN, i32::MAX, -9_223_372_036_854_775_000),
        Value::Uuid([200; 16]),
        Value::Json("[1, \"'\"]".into()),
        Value::List(vec![Value::Struct(vec![("a\"b".into(), Value::Date(1))]), Value::Null]),
    ] {
        let sql = format!("SELECT {}", db.adapter.dialect().literal(&value).unwrap());
        assert_eq!(format!("{:?}", db.values(&sql)[0][0]), format!("{value:?}"), "{sql}");
    }
    for inexact in [decimal(format!("0.{}", "1".repeat(39))), Value::Interval(0, 0, 1)] {
        assert_eq!(db.adapter.dialect().literal(&inexact).unwrap_err().kind, ErrorKind::Data);
    }
}

#[test]
fn the_native_name_of_every_type_makes_a_column_of_that_type() {
    let project = Project::new();
    let mut db = project.memory();
    db.run("CREATE TYPE mood AS ENUM ('ok', 'it''s bad'); CREATE TABLE bare (placeholder INTEGER)");
    db.run("CREATE TABLE t AS SELECT *, NULL::mood[] AS moods, NULL::JSON AS j, NULL AS void FROM test_all_types()");
    db.run("CREATE VIEW v AS FROM t");
    let columns = db.session.table(&main("t")).unwrap().unwrap().columns;
    assert_eq!(db.session.table(&main("v")).unwrap().unwrap().columns, columns);
    db.session.begin().unwrap();
    assert_eq!(db.session.table(&main("t")).unwrap().unwrap().columns, columns);
    db.session.rollback().unwrap();
    db.apply(Step::AddColumns { table: main("bare"), columns: columns.clone() }).unwrap();
    assert_eq!(db.session.table(&main("bare")).unwrap().unwrap().columns[1..], columns);
    // A table of plain types alone takes a faster route, which must spell them alike.
    for column in columns {
        db.run(&format!("CREATE OR REPLACE TEMP TABLE one AS SELECT \"{}\" FROM t", column.name));
        assert_eq!(
            db.session.table(&TableName::temporary("one")).unwrap().unwrap().columns,
            [column]
        );
    }
}

#[test]
fn an_interval_too_long_for_arrow_is_refused_at_any_depth() {
    let project = Project::new();
    let mut db = project.memory();
    // The second would overflow to exactly one microsecond below zero.
    for micros in [i64::MAX / 1000 + 1, i64::MAX, -i64::MAX] {
        for shape in ["_", "[[_, NULL]]", "row(1, {'a': _})", "MAP {_: 1}", "MAP {1: [_]}"] {
            let value = shape.replace('_', &format!("to_microseconds({micros})"));
            let error = db.fail(&format!("SELECT INTERVAL 1 DAY AS fine, {value} AS odd; -- end"));
            assert!(error.message.starts_with("column \"odd\": an interval"), "{value}: {error}");
        }
    }
    let rows = format!("SELECT 'odd' AS k, to_microseconds({}) AS v", i64::MAX);
    let error = db.fail(&format!("PIVOT ({rows}) ON k USING max(v)"));
    assert!(error.message.starts_with("column \"odd\": an interval"), "{error}");
    let sorted = "SELECT to_days(i::INTEGER) FROM range(3) AS r(i) ORDER BY i DESC";
    assert_eq!(db.show(sorted), "P0M2DT0S; P0M1DT0S; P0M0DT0S");
}

#[test]
fn a_result_with_an_interval_keeps_its_columns_names() {
    let project = Project::new();
    let mut db = project.memory();
    db.run("CREATE TABLE t AS SELECT INTERVAL 1 DAY AS d");
    for (sql, names) in [
        ("SELECT 1 AS id, 2 AS id, INTERVAL 1 DAY AS d", "id id d"),
        ("(WITH u AS (FROM t) FROM u)", "d"),
        ("TABLE t", "d"),
        ("VALUES (INTERVAL 1 DAY)", "col0"),
    ] {
        let (columns, _) = testing::collect(&mut db.session, sql).unwrap();
        let found: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(found.join(" "), names, "{sql}");
    }
}

#[test]
fn intervals_and_their_nulls_survive_a_load() {
    let project = Project::new();
    let mut db = project.memory();
    let longest = i64::MAX / 1000 * 1000;
    let values =
        [Value::Interval(-1, i32::MIN, -longest), Value::Interval(2, -3, longest), Value::Null];
    let rows = values.map(|value| vec![value.clone(), Value::List(vec![value])]);
    let list = SqlType::List(Box::new(SqlType::Interval));
    db.load("t", &[Column::new("one", SqlType::Interval), Column::new("many", list)], &rows)
        .unwrap();
    assert_eq!(db.values("FROM t"), rows);
}

#[test]
fn settings_of_arrow_that_a_user_changes_never_change_a_value() {
    let project = Project::new();
    let mut db = project.memory();
    let sent = format!("{:?}", db.values(ALL_TYPES));
    db.run("SET arrow_large_buffer_size = false; SET arrow_output_version = '1.5'");
    assert_eq!(format!("{:?}", db.values(ALL_TYPES)), sent);
    db.run("SET arrow_lossless_conversion = false");
    for sql in ["'10:00:00+02'::TIMETZ", "2::UHUGEINT << 126", "uuid()", &i128::MAX.to_string()] {
        assert_eq!(db.fail(&format!("SELECT {sql}")).kind, ErrorKind::Data, "{sql}");
    }
}

#[test]
fn a_table_is_described_alike_before_and_after_the_catalog_is_cached() {
    let project = Project::new();
    let mut db = project.connect(json!({}));
    db.run(
        "CREATE TABLE t AS SELECT COLUMNS('^(bool|int|dec_.*|varchar|blob|uuid|time|timestamp_tz.*)$'), \
         NULL::JSON AS j FROM test_all_types(); CREATE TABLE u (a VARIANT, b TINYINT[2], c ENUM('x'))",
    );
    for table in [main("t"), main("u")] {
        let first = db.session.table(&table).unwrap().unwrap();
        (0..12).for_each(|_| assert_eq!(db.session.table(&table), Ok(Some(first.clone()))));
    }
}

#[test]
fn texts_of_every_short_length_equal_duckdbs_own() {
    let project = Project::new();
    let mut db = project.memory();
    db.run(
        "CREATE TABLE t AS SELECT i, if(i % 7 = 3, NULL, md5(i::VARCHAR)[:i % 18]) AS text \
         FROM range(5000) AS r(i)",
    );
    // A batch's last texts are written in another way than the rest, so each length comes last once.
    for rows in (1..=18).chain([5000]) {
        let (from, table) = (format!("FROM t WHERE i < {rows}"), format!("u{rows}"));
        assert_eq!(db.copy(&from, &main(&table)), Ok(rows));
        let equal = "t.text IS NOT DISTINCT FROM u.text";
        let sql = format!("SELECT count(*) FROM t JOIN {table} u ON t.i = u.i AND {equal}");
        assert_eq!(db.show(&sql), rows.to_string());
    }
}
