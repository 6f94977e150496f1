//! Reading a large table over several connections.

use alluvia_test_servers::Fault;

use super::*;
use crate::read::scan::Scan;
use crate::syntax::tokens;

/// Few rows on many pages.
const LARGE: &str = "
    CREATE TABLE big (id int, pad text) WITH (fillfactor = 10, autovacuum_enabled = off);
    INSERT INTO big SELECT n, repeat('x', 300) FROM generate_series(1, 10000) AS n; ANALYZE big;";

fn split_session(db: &Database) -> Session {
    connect_with(db, json!({"read_streams": 3})).unwrap()
}

fn sorted(session: &mut Session, sql: &str) -> Vec<String> {
    let mut rows: Vec<_> = text(session, sql).lines().map(str::to_owned).collect();
    rows.sort();
    rows
}

#[test]
fn only_a_plain_scan_is_split_and_its_rows_equal_one_streams() {
    let direct = database(&format!(
        "{LARGE} CREATE VIEW over_big AS TABLE big;
         CREATE FUNCTION backend(big) RETURNS bool AS 'BEGIN RETURN true; END' LANGUAGE plpgsql"
    ));
    let (proxy, db) = direct.behind_proxy();
    let mut serial = connect_with(&direct, json!({"read_streams": 1})).unwrap();
    for (sql, splits) in [
        ("SELECT id FROM big -- all", true),
        (r#"select b.id, upper(substr(pad, 1, 2)), '::1'::inet from public."big" b"#, true),
        ("SELECT id::numeric(9,2) FROM big WHERE id < 10 OR id IN (9999, 10000)", true),
        (r#"SELECT q.id FROM (SELECT * FROM big AS b WHERE id > 5) AS "q" WHERE id % 2 = 0"#, true),
        ("SELECT count(*) FROM big", false),
        ("SELECT id FROM big LIMIT 3", false),
        ("SELECT id FROM big WHERE now() > '2000-01-01'", false),
        ("SELECT id, current_user FROM big", false),
        ("SELECT id FROM big b WHERE b.backend", false),
        ("SELECT id FROM big WHERE id = (SELECT max(id) FROM big)", false),
        ("SELECT id FROM over_big", false),
    ] {
        assert_eq!(sorted(&mut split_session(&direct), sql), sorted(&mut serial, sql), "{sql}");
        let mut watched = split_session(&db);
        proxy.inject(Fault::DropReplyTo { text: "pg_export_snapshot".to_owned() });
        assert_eq!(testing::collect(&mut watched, sql).is_err(), splits, "{sql}");
    }
}

#[test]
fn a_split_scan_gives_the_very_values_of_one_stream() {
    let db = database(&format!(
        "{LARGE} CREATE DOMAIN amount AS numeric(7,2);
         ALTER TABLE big ADD a int2, ADD b int4, ADD c int8, ADD d numeric(19,0),
             ADD e numeric(19,19), ADD f numeric(3,-2), ADD g numeric(2,5), ADD h amount,
             ADD i numeric(38,9), ADD j char(4), ADD k varchar, ADD l oid;
         INSERT INTO big VALUES
             (-1, '', -32768, -2147483648, -9223372036854775808, -9999999999999999999,
                 -0.9999999999999999999, -99900, -0.00099, -99999.99, -1e28, 'é', E'\\t\\\\N', 0),
             (-2, NULL, 32767, 2147483647, 9223372036854775807, 9999999999999999999,
                 0.0000000000000000001, 100, 0.00001, 0.5, 1e-9, '', '日本 ', 4294967295),
             (-3, 'x', 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL)"
    ));
    let (mut split, mut serial) =
        (split_session(&db), connect_with(&db, json!({"read_streams": 1})).unwrap());
    let sql = "SELECT * FROM big WHERE id < 2";
    let rows = sorted(&mut split, sql);
    assert_eq!(rows, sorted(&mut serial, sql));
    assert!(rows[0].contains("-9223372036854775808") && rows.len() == 4, "{rows:?}");

    db.psql("UPDATE big SET h = 'NaN' WHERE id = 1");
    for session in [&mut split, &mut serial] {
        fails(testing::collect(session, sql), "the value NaN does not fit");
    }
}

#[test]
fn all_streams_read_one_snapshot_while_rows_move() {
    let db = database(LARGE);
    let (mut session, mut writer) = (split_session(&db), connect(&db));
    let expected = sorted(&mut session, "SELECT id FROM big");
    assert_eq!(expected.len(), 10_000);
    let moving =
        "WITH gone AS (DELETE FROM big WHERE id % 500 = 0 RETURNING *) INSERT INTO big TABLE gone";
    std::thread::scope(|scope| {
        let reads =
            scope.spawn(|| (0..5).all(|_| sorted(&mut session, "SELECT id FROM big") == expected));
        while !reads.is_finished() {
            writer.execute(moving).unwrap();
        }
        assert!(reads.join().unwrap());
    });
}

#[test]
fn streams_that_cannot_join_or_would_see_otherwise_leave_the_rows_to_the_first() {
    let db = database(&format!(
        "{LARGE} CREATE ROLE single LOGIN PASSWORD 'p' CONNECTION LIMIT 1; GRANT SELECT ON big TO single"
    ));
    let mut single = connect_with(&db, json!({"user": "single", "password": "p"})).unwrap();
    assert_eq!(sorted(&mut single, "SELECT id FROM big").len(), 10_000);

    let mut session = split_session(&db);
    session.execute("SET TimeZone = 'Asia/Tokyo'").unwrap();
    let mut zones =
        sorted(&mut session, "SELECT (date '2020-01-01' + id * 0)::timestamptz FROM big");
    zones.dedup();
    assert_eq!(zones, ["2019-12-31T15:00:00Z"]);
}

#[test]
fn one_cut_stream_fails_the_whole_read() {
    let (proxy, db) = database(LARGE).behind_proxy();
    let mut session = split_session(&db);
    proxy.inject(Fault::DropReplyTo { text: "ctid >= ".to_owned() });
    fails(testing::collect(&mut session, "SELECT * FROM big"), "was lost");
}

#[test]
fn text_that_is_not_a_plain_scan_is_never_rewritten() {
    let part = |sql| Scan::parse(sql, &tokens(sql)).map(|scan| scan.of_pages(1, None));
    assert_eq!(
        part("SELECT * FROM (SELECT a FROM t WHERE a OR (b) /* c */) q").as_deref(),
        Some("SELECT * FROM (SELECT a FROM t WHERE ctid >= '(1,0)' AND ( a OR (b)) /* c */) q")
    );
    for sql in [
        "SELECT DISTINCT a FROM t",
        "SELECT a FROM t ORDER BY a",
        "SELECT a FROM t, u",
        "SELECT a FROM t AS u (ctid)",
        "SELECT a FROM f(1)",
        "SELECT a FROM t FOR UPDATE",
        "SELECT a FROM t WHERE at > 'Today 10:00'",
        "WITH t AS (SELECT 1) SELECT * FROM t",
        "SELECT * FROM (SELECT a FROM t) q, (SELECT 1) r",
        "SELECT a FROM",
        "SELECT a FROM t AS AS AS",
        "SELECT ) FROM (",
    ] {
        assert_eq!(part(sql), None, "{sql}");
    }
}
