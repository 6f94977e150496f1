//! How reads and loads begin, end and fail.

use std::sync::atomic::{AtomicBool, Ordering};

use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::serde_json::json;
use alluvia_plugin_sdk::{
    Adapter, BATCH_BYTES, BATCH_ROWS, Column, Connection, Error, ErrorKind, Incoming, Query,
    Result, SqlType, Step, TableName, testing,
};

use super::{Db, Project, main};

#[test]
fn an_empty_result_has_its_columns() {
    let project = Project::new();
    let result = testing::collect(&mut project.memory().session, "SELECT 1 AS a WHERE false");
    assert_eq!(result, Ok((vec![Column::new("a", SqlType::Int32)], Vec::new())));
}

#[test]
fn batches_are_bounded_in_rows_and_in_bytes() {
    let project = Project::new();
    let mut db = project.memory();
    for (sql, rows) in [
        ("FROM range(100000)", 100_000),
        ("SELECT repeat('x', 1000000) || i FROM range(30) AS r(i)", 30),
        ("SELECT [{'a': repeat('x', 1000000) || i}] FROM range(30) AS r(i)", 30),
    ] {
        let (_, batches) = testing::collect(&mut db.session, sql).unwrap();
        assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), rows);
        for batch in batches {
            assert!(batch.num_rows() <= BATCH_ROWS);
            assert!(batch.column(0).to_data().get_slice_memory_size().unwrap() <= BATCH_BYTES);
        }
    }
}

#[test]
fn an_error_in_mid_stream_is_no_end() {
    let project = Project::new();
    let mut db = project.memory();
    let error = db.fail("SELECT if(i < 4000000, i, error('late')) FROM range(5000000) AS r(i)");
    assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Sql, "Invalid Input Error: late"));
    assert_eq!(db.fail("SELECT 300::TINYINT").kind, ErrorKind::Sql);
    assert_eq!(db.show("SELECT 1"), "1");
}

#[test]
fn only_statements_that_give_rows_have_columns() {
    let project = Project::new();
    let mut db = project.memory();
    for (sql, columns) in [
        ("CREATE TABLE t AS SELECT 'a' AS k, 1 AS v", 0),
        ("INSERT INTO t VALUES ('b', 2)", 0),
        ("INSERT INTO t VALUES ('c', 3) RETURNING k", 1),
        ("SET threads = 1", 0),
        ("PIVOT t ON k USING sum(v)", 3),
        ("DESCRIBE t", 6),
        ("-- nothing", 0),
    ] {
        assert_eq!(testing::statement(&mut db.session, sql).unwrap().0.len(), columns, "{sql}");
    }
    assert_eq!(project.memory().show("PIVOT t ON k USING max(v)"), "1,2,3");
    db.fail("PIVOT t ON k USING max(missing)");
    assert_eq!(db.session.begin(), Ok(()));
}

fn load_ending_in(db: &mut Db, end: fn() -> Result<RecordBatch>) -> Error {
    db.run("CREATE OR REPLACE TABLE t (range BIGINT)");
    let (columns, batches) = testing::collect(&mut db.session, "FROM range(100000)").unwrap();
    let batches = batches.into_iter().map(Ok).chain(std::iter::repeat_with(end));
    let rows = Incoming::new(columns, batches, db.adapter.dialect()).unwrap();
    let error = db.session.load(&main("t"), rows, db.adapter.dialect()).unwrap_err();
    assert_eq!(db.show("SELECT count(*) FROM t"), "0");
    error
}

#[test]
fn a_streams_own_error_or_panic_fails_the_load() {
    let project = Project::new();
    let mut db = project.memory();
    let cut = || Err(Error::new(ErrorKind::Retryable, "cut\0off").with_code("08006"));
    assert_eq!(Err(load_ending_in(&mut db, cut)), cut());
    assert_eq!(load_ending_in(&mut db, || panic!("boom")).message, "the adapter panicked: boom");
}

#[test]
fn a_load_leaves_the_sessions_settings_as_they_were() {
    let project = Project::new();
    let mut db = project.memory();
    assert_eq!(db.copy("FROM range(0)", &main("t")), Ok(0));
    assert_eq!(db.show("SELECT current_setting('preserve_insertion_order')"), "true");
}

#[test]
fn a_cancel_stops_the_statement_and_spares_the_connection() {
    let project = Project::new();
    let mut db = project.memory();
    let (host, done) = (db.host.clone(), AtomicBool::new(false));
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                host.cancel();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        let ended = db.session.execute("SELECT max(hash(i)) FROM range(1000000000000) AS r(i)");
        done.store(true, Ordering::SeqCst);
        ended.unwrap_err()
    });
    assert_eq!(error.kind, ErrorKind::Cancelled, "{error}");
    db.host.cancel();
    assert_eq!(db.session.table(&main("t")), Ok(None));
    db.run("SELECT 1");
}

#[test]
fn a_batch_larger_than_the_memory_limit_is_staged_and_merged() {
    let project = Project::new();
    let mut db = project.connect(json!({"memory_limit_gb": 0.1, "cpu": 2}));
    let rows = "SELECT i AS id, repeat(md5(i::VARCHAR), 6) AS body FROM range(700000) AS r(i)";
    assert_eq!(db.copy(rows, &main("t")), Ok(700_000));
    assert_eq!(db.copy(rows, &TableName::temporary("loaded")), Ok(700_000));
    let query = Query::Sql("FROM loaded".into());
    let stage =
        Step::CreateAs { table: TableName::temporary("batch"), query, layout: Default::default() };
    assert_eq!(db.apply(stage).unwrap().rows, Some(700_000));
    db.session.begin().unwrap();
    db.run("DELETE FROM t USING batch WHERE t.id = batch.id; INSERT INTO t FROM batch");
    db.session.commit().unwrap();
    assert_eq!(db.show("SELECT count(*), sum(length(body)) FROM t"), "700000,134400000");
}

#[test]
fn a_load_of_several_rounds_takes_every_row_and_restores_the_memory_limit() {
    let project = Project::new();
    let mut db = project.connect(json!({"memory_limit_gb": 2}));
    let rows = "SELECT i, repeat('x', 400) AS body FROM range(10000) AS r(i)";
    let (columns, batches) = testing::collect(&mut db.session, rows).unwrap();
    let batches = std::iter::repeat_n(batches, 60).flatten().collect();
    let loaded =
        testing::load(&mut db.session, db.adapter.dialect(), &main("t"), &columns, batches);
    assert_eq!(loaded, Ok(600_000));
    assert_eq!(db.show("SELECT count(*), sum(i) FROM t"), "600000,2999700000");
    let limit = db.show("SELECT current_setting('memory_limit')");
    assert!(["1.7 GiB", "1.8 GiB"].contains(&limit.as_str()), "{limit}");
}

#[test]
fn a_load_of_several_rounds_leaves_only_one_short_row_group_for_each_thread() {
    let project = Project::new();
    let mut db = project.connect(json!({"cpu": 2}));
    let rows = "SELECT i, repeat('x', 400) AS body FROM range(9999) AS r(i)";
    let (columns, batches) = testing::collect(&mut db.session, rows).unwrap();
    let batches = std::iter::repeat_n(batches, 200).flatten().collect();
    db.run("SET checkpoint_threshold = '10GB'");
    let loaded =
        testing::load(&mut db.session, db.adapter.dialect(), &main("t"), &columns, batches);
    assert_eq!(loaded, Ok(1_999_800));
    assert_eq!(db.show("SELECT count(*), sum(i) FROM t"), "1999800,9997000200");
    let groups = "SELECT sum(count) AS size FROM pragma_storage_info('t') WHERE column_path = '[0]' GROUP BY row_group_id";
    let short = db.show(&format!("SELECT count(*) FROM ({groups}) WHERE size < 122880"));
    assert!(["1", "2"].contains(&short.as_str()), "{short}");
}

#[test]
fn a_column_named_like_a_statements_outcome_is_still_read() {
    let project = Project::new();
    let mut db = project.memory();
    db.run("CREATE TABLE t (\"Count\" BIGINT)");
    for sql in [
        "INSERT INTO t VALUES (7) RETURNING *",
        "/* all */ (FROM t)",
        "WITH u AS (FROM t) SELECT \"Count\" AS \"Success\" FROM u",
    ] {
        assert_eq!(db.show(sql), "7", "{sql}");
    }
    assert_eq!(db.show("WITH u AS (FROM t) INSERT INTO t FROM u"), "");
}

#[test]
fn only_statements_that_change_rows_have_a_count() {
    let project = Project::new();
    let mut db = project.memory();
    for (sql, rows) in [
        ("CREATE TABLE t AS FROM range(3)", Some(3)),
        ("CREATE VIEW v AS FROM t", None),
        ("-- none\nDELETE FROM t WHERE false;", Some(0)),
        ("WITH u AS (FROM t) INSERT INTO t FROM u", Some(3)),
        ("SELECT 1::VARIANT, 5::BIGINT AS \"Count\"", None),
        ("-- nothing", None),
    ] {
        assert_eq!(db.session.execute(sql).unwrap().rows, rows, "{sql}");
    }
}
