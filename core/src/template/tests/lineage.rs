//! What a follower reads from the SQL of its query, its views, its expressions and the project's hooks.

use crate::template::{
    Lookup, Wanted, limits_result, mentions, not_row_by_row, reads_clock, truncated_column,
    with_tables_replaced, written_tables,
};

#[test]
fn a_replaced_table_keeps_its_name_or_its_alias() {
    let cases = [
        ("SELECT t.a FROM s.t WHERE b", "SELECT t.a FROM (R) AS t WHERE b"),
        (
            "SELECT s.t.a FROM s.t LEFT JOIN u ON s.t.a = u.a",
            "SELECT t.a FROM (R) AS t LEFT JOIN u ON t.a = u.a",
        ),
        ("FROM t x, t AS y", "FROM (R) x, (R) AS y"),
        ("SELECT 't' FROM `p.s.t` GROUP BY 1", "SELECT 't' FROM (R) AS `t` GROUP BY 1"),
        (
            "WITH t AS (SELECT * FROM \"s\".\"t\") SELECT * FROM t",
            "WITH t AS (SELECT * FROM (R) AS \"t\") SELECT * FROM t",
        ),
        (
            "SELECT (SELECT max(a) FROM [s].[t]) -- FROM t",
            "SELECT (SELECT max(a) FROM (R) AS [t]) -- FROM t",
        ),
    ];
    for (sql, replaced) in cases {
        assert_eq!(
            with_tables_replaced(sql, |mention| mention.answers_to("t").then(|| "R".to_owned())),
            replaced
        );
    }
}

#[test]
fn files_and_unknown_functions_are_read_but_pure_functions_are_not() {
    let read = mentions(
        "FROM 'a.csv', read_parquet('b'), unnest(x), generate_series(1, 2) g, s.f(1), t UNION ALL TABLE u",
    );
    assert_eq!(
        Vec::from_iter(read.iter().map(|it| it.parts.join("."))),
        ["a.csv", "read_parquet", "s.f", "t", "u"]
    );
}

#[test]
fn only_a_view_that_renames_casts_and_filters_works_row_by_row() {
    for sql in [
        "SELECT a AS b, CAST(c AS int), extract(day FROM d), greatest(a, b) FROM t WHERE a IN (1, 2) AND b IS DISTINCT FROM c ORDER BY a, b",
        "WITH source AS (SELECT * FROM t), renamed AS (SELECT a, \"limit\" FROM source) SELECT * EXCEPT (a) FROM renamed",
        "SELECT x.count, sample, top FROM (SELECT * FROM t) x",
    ] {
        assert_eq!(not_row_by_row(sql), None, "{sql}");
    }
    for (sql, why) in [
        ("SELECT a FROM t, t u", "a join"),
        ("WITH s AS (FROM t) SELECT * FROM s, s z", "a join"),
        ("SELECT sum(a) FROM t", "an aggregate"),
        ("SELECT a FROM t GROUP BY a", "an aggregate"),
        ("SELECT lag(a) OVER () FROM t", "a window"),
        ("SELECT DISTINCT ON (a) * FROM t", "DISTINCT"),
        ("SELECT TOP 5 * FROM t", "a limit"),
        ("WITH s AS (FROM t) FROM s UNION ALL FROM s", "a set operation"),
        ("WITH s AS (FROM t) SELECT * FROM s WHERE a IN (SELECT b FROM s)", "a subquery"),
        ("WITH s AS (FROM t) SELECT ((SELECT b FROM s)) FROM s", "a subquery"),
        ("SELECT 1", "more or less than one table"),
    ] {
        assert_eq!(not_row_by_row(sql), Some(why), "{sql}");
    }
}

#[test]
fn a_limit_counts_only_on_the_result() {
    assert!(
        limits_result("SELECT a FROM t ORDER BY a LIMIT 3")
            && limits_result("SELECT a FROM t FETCH FIRST 1 ROW ONLY")
    );
    assert!(limits_result("WITH final AS (SELECT a FROM t LIMIT 2) SELECT * FROM final"));
    assert!(!limits_result("WITH rate AS (FROM r LIMIT 1), final AS (FROM t, rate) FROM final"));
    assert!(!limits_result("SELECT (SELECT b FROM u LIMIT 1), t.limit, 'limit 1' FROM t"));
}

#[test]
fn a_view_needs_the_columns_of_its_filter_and_of_what_is_wanted() {
    let needed = |view: &str| {
        let wanted = Wanted::by("k", "v").through(view);
        String::from_iter(["a", "b", "c", "d"].into_iter().filter(|name| wanted.has(name)))
    };
    assert_eq!(needed("SELECT a AS k, b, c AS other FROM t WHERE d > 0"), "ad");
    assert_eq!(needed("WITH s AS (SELECT a + b m, c FROM t) SELECT s.m k, c FROM s"), "ab");
    assert_eq!(needed("SELECT * RENAME (b AS k) FROM t"), "b");
    assert_eq!(needed("SELECT extract(day FROM c) AS k, a FROM t"), "c");
    assert_eq!(needed("SELECT b.*, t.c FROM t"), "b");
    let odd = Wanted::by("unit-price", "v").through("SELECT [2nd price] AS \"unit-price\" FROM t");
    assert!(
        odd.has("2nd Price")
            && Wanted::by("unit-price", "t").has("Unit-Price")
            && !odd.has("3rd price")
    );
    assert_eq!(needed("SELECT a AS 'k', b FROM t"), "a");
    assert_eq!(needed("WITH c AS (FROM t) SELECT c.abs() AS k FROM c"), "c");
    for whole_rows in [
        "FROM (WITH s(k) AS MATERIALIZED (FROM t) FROM s)",
        "SELECT #2 AS k FROM t",
        "SELECT md5(x::text) AS k FROM t x",
        "SELECT hash(t.*) AS k FROM t",
        "SELECT k FROM t AS x(k)",
        "WITH s(k) AS (SELECT a FROM t) FROM s",
    ] {
        assert_eq!(needed(whole_rows), "abcd", "{whole_rows}");
    }
}

#[test]
fn a_lookup_is_one_subquery_of_inner_joins() {
    let lookup = Lookup::of(
        "coalesce((SELECT max(c.region) FROM o JOIN c ON c.id = o.c WHERE o.id = f(x)), -1)",
    )
    .unwrap();
    let parts = [&lookup.before, &lookup.value, &lookup.tables, &lookup.filter, &lookup.after];
    assert_eq!(parts, ["coalesce(", "c.region", "o JOIN c ON c.id = o.c", "o.id = f(x)", ", -1)"]);
    assert!(Lookup::of("(SELECT left(a, 2) FROM o WHERE id = x)").is_some_and(|it| it.is_plain()));
    for other in [
        "a + 1",
        "(SELECT count(*) FROM o WHERE id = x)",
        "(SELECT max(a) - min(a) FROM o WHERE id = x)",
        "(SELECT a FROM o WHERE id = x ORDER BY b LIMIT 1)",
        "(SELECT a FROM o LEFT JOIN c ON b WHERE id = x)",
        "x IN (SELECT a FROM o WHERE b)",
        "(SELECT a FROM o WHERE id = (SELECT b FROM c))",
        "(SELECT FROM WHERE)",
    ] {
        assert_eq!(Lookup::of(other), None, "{other}");
    }
}

#[test]
fn a_truncated_column_is_known_with_what_it_loses() {
    for (sql, days) in [
        ("CAST(ts AS DATE)", 1),
        ("ts::date", 1),
        ("DATE(ts)", 1),
        ("date_trunc('month', ts)::date", 32),
        ("DATE_TRUNC(ts, YEAR)", 366),
    ] {
        assert_eq!(truncated_column(sql), Some(("ts".to_owned(), days)), "{sql}");
    }
    for sql in [
        "ts",
        "day",
        "CAST(ts + 5 AS DATE)",
        "DATE(ts, 'Asia/Tokyo')",
        "date_trunc('decade', ts)",
        "day(ts)",
        "CAST(ts AS text)",
    ] {
        assert_eq!(truncated_column(sql), None, "{sql}");
    }
}

#[test]
fn the_clock_is_found_in_any_spelling_but_not_in_text() {
    for sql in
        ["a < CURRENT_DATE", "NOW()", "'today'::date", "age(born)", "random() < 0.5", "GETDATE()"]
    {
        assert!(reads_clock(sql).is_some(), "{sql}");
    }
    for sql in [
        "status = 'now'",
        "t.current_date",
        "age(a, b)",
        "now_playing -- now()",
        "unix_timestamp(ts)",
        "CAST(a AS uuid)",
    ] {
        assert_eq!(reads_clock(sql), None, "{sql}");
    }
}

#[test]
fn a_hook_writes_only_the_tables_that_it_changes() {
    let written = |sql| {
        written_tables(sql)
            .map(|tables| Vec::from_iter(tables.iter().map(|it| it.parts.join("."))).join(" "))
    };
    for (sql, tables) in [
        ("INSERT INTO audit (n) SELECT count(*) FROM s.t", "audit"),
        ("WITH gone AS (DELETE FROM s.t RETURNING *) UPDATE u SET a = 1", "s.t u"),
        ("MERGE INTO t USING u ON a WHEN MATCHED THEN UPDATE SET b = 1", "t"),
        ("TRUNCATE TABLE t, u", "t u"),
        ("ALTER TABLE t ADD COLUMN a int", "t"),
        ("ALTER TABLE t OWNER TO someone", ""),
        ("ALTER TABLE t DROP a", "t"),
        ("ALTER TABLE t ALTER COLUMN a SET NOT NULL, ADD PRIMARY KEY (a)", ""),
        ("SELECT set_config('a', 'b', false)", ""),
        ("GRANT SELECT, INSERT ON t TO someone", ""),
        ("CREATE INDEX ON t (a)", ""),
        ("COPY t TO 'file'", ""),
    ] {
        assert_eq!(written(sql).as_deref(), Some(tables), "{sql}");
    }
    assert_eq!([written("CALL tidy()"), written("SELECT app.tidy(1)")], [None, None]);
}

#[test]
fn no_tokens_make_it_panic() {
    let words: Vec<_> = "select from where ( ) , . * t as with max join 'a' \"q\" [ ] limit 1 update into date : `x.y`".split(' ').collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let sql =
            Vec::from_iter((0..rng.usize(..14)).map(|_| words[rng.usize(..words.len())])).join(" ");
        let _ = (
            Lookup::of(&sql),
            limits_result(&sql),
            not_row_by_row(&sql),
            reads_clock(&sql),
            truncated_column(&sql),
            written_tables(&sql),
        );
        Wanted::by(&sql, "t").through(&sql);
        assert_eq!(with_tables_replaced(&sql, |_| None), sql);
        with_tables_replaced(&sql, |_| Some("R".to_owned()));
    }
}
