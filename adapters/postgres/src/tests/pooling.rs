//! The adapter behind a real PgBouncer in transaction mode.

use alluvia_plugin_sdk::{Column, ErrorKind, LockReply, SqlType};

use super::*;

const ONE_CONNECTION: &str = "default_pool_size = 1";

/// All that a client could have left on the server's connection.
const SESSION: &str = "SELECT pg_backend_pid(), current_user,
    (SELECT string_agg(name || '=' || setting, ',') FROM pg_settings),
    (SELECT count(*) FROM pg_prepared_statements), pg_my_temp_schema(),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";

#[test]
fn a_pooler_is_noticed_unless_the_connector_says_what_it_is() {
    let direct = database("");
    let (_pooler, pooled) = direct.behind_pgbouncer("");
    let (_pooler, by_session) = direct.behind_pgbouncer("pool_mode = session");
    let (_pooler, full) =
        direct.behind_pgbouncer(&format!("pool_mode = session\n{ONE_CONNECTION}"));
    // With two idle connections, this pooler gives them out in turn.
    let (mut first, mut second) = (pooled.client(), pooled.client());
    let both = [first.transaction().unwrap(), second.transaction().unwrap()];
    drop(both);
    for (db, mode, expected) in [
        (&by_session, "auto", false),
        (&full, "auto", true),
        (&direct, "auto", false),
        (&pooled, "auto", true),
        (&direct, "transaction", true),
        (&pooled, "session", false),
    ] {
        let session = connect_with(db, json!({"pool_mode": mode})).unwrap();
        assert_eq!(session.client.is_pooled(), expected, "{mode}");
        assert_eq!(session.capabilities().temporary_tables, !expected);
    }
    fails(connect_with(&direct, json!({"pool_mode": "statement"})), "`pool_mode` must be");
}

#[test]
fn a_read_only_connector_leaves_nothing_behind_and_the_application_still_writes() {
    let direct = database(
        "CREATE SCHEMA app; CREATE TYPE mood AS ENUM ('fine'); CREATE TYPE pair AS (m mood, n int);
         CREATE TABLE app.t AS SELECT ROW('fine', 1)::pair AS p, '10.0.0.1'::inet AS address",
    );
    let (_pooler, db) = direct.behind_pgbouncer(ONE_CONNECTION);
    let before = db.psql(SESSION);
    let keys = keys(&db, json!({"schema": "app"})).into_read_only();
    let mut session = open(&keys, &Host::default()).unwrap();
    assert_eq!(
        text(&mut session, "SELECT *, to_timestamp(0)::text FROM t"),
        r#"{"m":"fine","n":1}|10.0.0.1|1970-01-01 00:00:00+00"#
    );
    fails(session.execute("DELETE FROM t"), "read-only");
    fails(testing::statement(&mut session, "DELETE FROM t RETURNING *"), "read-only");
    fails(testing::collect(&mut session, "SELECT missing FROM t"), "does not exist");
    assert_eq!(db.psql(SESSION), before);
    assert_eq!(db.psql("INSERT INTO app.t TABLE app.t; SELECT count(*) FROM app.t"), "2");
}

#[test]
fn each_request_works_on_whichever_server_connection_it_gets() {
    let direct = database(
        "CREATE TYPE a AS ENUM ('a'); CREATE TYPE b AS ENUM ('b'); CREATE TYPE c AS (b b)",
    );
    let (_pooler, db) = direct.behind_pgbouncer("");
    let mut sessions = [connect(&db), connect(&db), connect(&db)];
    sessions.iter_mut().for_each(|session| session.begin().unwrap());
    sessions.iter_mut().for_each(|session| session.commit().unwrap());
    let session = &mut sessions[0];
    let mut backend = || text(session, "SELECT pg_backend_pid()");
    assert_ne!(backend(), backend());

    for (sql, expected) in [("'a'::a", "a"), ("'b'::b", "b"), ("ROW('b')::c", r#"{"b":"b"}"#)] {
        assert_eq!(text(session, &format!("SELECT {sql}")), expected);
    }
    let columns = [Column::new("n", SqlType::Int64)];
    let batch = testing::batch(&columns, &[vec![7.into()]]).unwrap();
    assert_eq!(testing::load(session, &PostgresSql, &public("t"), &columns, vec![batch]), Ok(1));
    assert_eq!(text(session, "TABLE t"), "7");
    assert_eq!(db.psql(&"SELECT count(*) FROM pg_prepared_statements;".repeat(3)), "0\n0\n0");
}

#[test]
fn sql_that_needs_a_session_is_refused_and_asks_for_a_direct_address() {
    let (_pooler, db) = database("CREATE TABLE t (a int)").behind_pgbouncer(ONE_CONNECTION);
    let (before, mut session) = (db.psql(SESSION), connect(&db));
    for sql in [
        "SELECT 1; set work_mem = '9MB'",
        "SET ROLE pg_monitor",
        "SELECT set_config('work_mem', lower('9MB'), false)",
        "CREATE TEMP TABLE u (a int)",
        "PREPARE p AS SELECT 1",
        "SELECT pg_advisory_lock(1)",
        "COMMIT; DELETE FROM t",
        "VACUUM t",
    ] {
        let error = session.execute(sql).expect_err(sql);
        assert!(error.hint.unwrap().contains("direct address"), "{sql}");
    }
    for sql in [
        "SET LOCAL work_mem = '9MB'; UPDATE t SET a = 1",
        "SELECT set_config('work_mem', '9MB', true)",
    ] {
        session.execute(sql).unwrap();
    }
    assert_eq!(db.psql(SESSION), before);
}

#[test]
fn a_lock_excludes_others_through_the_pooler_and_on_the_direct_address() {
    let direct = database("");
    let (_pooler, pooled) = direct.behind_pgbouncer("");
    for (first, second) in [(&pooled, &pooled), (&pooled, &direct), (&direct, &pooled)] {
        let (mut first, mut second) = (connect(first), connect(second));
        assert_eq!(first.lock("orders", "run 1"), Ok(LockReply::Acquired));
        assert_eq!(first.lock("orders", "run 1"), Ok(LockReply::Acquired));
        first.begin().and_then(|()| first.commit()).unwrap();
        let Ok(LockReply::HeldBy(holder)) = second.lock("orders", "run 2") else { panic!("free") };
        assert!(holder.starts_with("run 1 (backend "), "{holder}");

        first.unlock("orders").unwrap();
        assert_eq!(second.lock("orders", "run 2"), Ok(LockReply::Acquired));
        drop(second);
        assert_eq!(first.lock("orders", "run 1"), Ok(LockReply::Acquired));
    }
}

#[test]
fn a_session_that_has_lost_its_lock_cannot_commit() {
    let direct = database("CREATE TABLE t (a int)");
    let (_pooler, db) = direct.behind_pgbouncer("");
    let mut session = connect(&db);
    session.lock("orders", "loser").unwrap();
    session.begin().and_then(|()| session.execute("INSERT INTO t VALUES (1)")).unwrap();
    let holder = "FROM pg_stat_activity WHERE application_name = 'loser'";
    direct.psql(&format!("SELECT pg_terminate_backend(pid) {holder}"));
    wait_for(&direct, &format!("NOT EXISTS (SELECT {holder})"));
    assert_eq!(session.commit().unwrap_err().kind, ErrorKind::Retryable);
    session.rollback().unwrap();
    assert_eq!(direct.psql("SELECT count(*) FROM t"), "0");
}

#[test]
fn the_poolers_own_errors_are_retryable_except_for_a_wrong_login() {
    let (_pooler, db) =
        database("").behind_pgbouncer("default_pool_size = 1\nquery_wait_timeout = 1");
    // The first login waits for the pooler's own, which a busy machine may not finish in time.
    let patient = || (0..60).find_map(|_| connect_with(&db, json!({})).ok()).unwrap();
    let (mut first, mut second, mut third) = (patient(), patient(), patient());
    first.begin().unwrap();
    let error = fails(testing::collect(&mut second, "SELECT 1"), "query_wait_timeout");
    assert_eq!((error.kind, error.code.as_deref()), (ErrorKind::Retryable, Some("08P01")));
    let write = third.execute("CREATE TABLE t ()");
    assert_eq!(fails(write, "query_wait_timeout").kind, ErrorKind::Retryable);

    let kind = |keys| connect_with(&db, keys).err().unwrap().kind;
    assert_eq!(kind(json!({"password": "wrong"})), ErrorKind::Auth);
    assert_eq!(kind(json!({"dbname": "missing"})), ErrorKind::Config);
}

#[test]
fn a_cancel_reaches_the_server_through_the_pooler() {
    let direct = database("");
    let ((_pooler, db), host) = (direct.behind_pgbouncer(""), Host::default());
    let mut session = open(&keys(&db, json!({})), &host).unwrap();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| testing::collect(&mut session, "SELECT pg_sleep(600)"));
        wait_for(&direct, faults::SLEEPING);
        host.cancel();
        assert_eq!(fails(query.join().unwrap(), "cancelled").kind, ErrorKind::Cancelled);
    });
    assert_eq!(direct.psql(&format!("SELECT {}", faults::SLEEPING)), "f");
}
