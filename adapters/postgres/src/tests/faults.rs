//! Lost connections, cancels, conflicts and locks.

use alluvia_plugin_sdk::{Column, ErrorKind, Incoming, LockReply, SqlType};
use alluvia_test_servers::{Ending, Fault};

use super::*;

pub(super) const SLEEPING: &str = "EXISTS (SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'PgSleep')";

#[test]
fn a_stream_cut_at_any_byte_is_an_error_and_never_an_end() {
    let (proxy, db) = database("").behind_proxy();
    let sql = "SELECT n, md5(n::text) FROM generate_series(1, 3) AS n";
    for (bytes, ending) in (0..).step_by(7).zip([Ending::Close, Ending::Reset].into_iter().cycle())
    {
        let mut session = connect(&db);
        proxy.inject(Fault::CutAfter { bytes, ending });
        let rows = testing::values(&mut session, sql);
        if proxy.is_armed() {
            assert!(bytes > 150 && rows.unwrap().len() == 3);
            return;
        }
        let cause = if ending == Ending::Close { "it was closed" } else { "reset" };
        assert_eq!(fails(rows, cause).kind, ErrorKind::Retryable);
        assert_eq!(fails(session.begin(), "was lost").kind, ErrorKind::Retryable);
    }
}

#[test]
fn a_lost_reply_is_an_unknown_outcome_only_if_it_may_have_committed() {
    let direct = database("CREATE TABLE t (a int)");
    let (proxy, db) = direct.behind_proxy();
    let write = |lost: &str, in_transaction| {
        let mut session = connect(&db);
        proxy.inject(Fault::DropReplyTo { text: lost.to_owned() });
        let outcome = match in_transaction {
            true => (session.begin())
                .and_then(|()| session.execute("INSERT INTO t VALUES (1)"))
                .and_then(|_| session.commit()),
            false => session.execute("INSERT INTO t VALUES (1)").map(drop),
        };
        (fails(outcome, "was lost").kind, direct.psql("SELECT count(*) FROM t"))
    };
    assert_eq!(write("INSERT", true), (ErrorKind::Retryable, "0".into()));
    assert_eq!(write("COMMIT", true), (ErrorKind::OutcomeUnknown, "1".into()));
    assert_eq!(write("INSERT", false), (ErrorKind::OutcomeUnknown, "2".into()));
}

#[test]
fn a_commit_that_the_server_turns_into_a_rollback_is_an_error() {
    let mut session = connect(&database("CREATE TABLE t (a int UNIQUE INITIALLY DEFERRED)"));
    session.begin().unwrap();
    fails(session.execute("SELECT 1 / 0"), "division by zero");
    assert_eq!(fails(session.commit(), "rolled back").kind, ErrorKind::Sql);
    session.rollback().unwrap();

    session.begin().unwrap();
    session.execute("INSERT INTO t VALUES (1), (1)").unwrap();
    assert_eq!(fails(session.commit(), "Key (a)=(1) already exists").kind, ErrorKind::Sql);
}

#[test]
fn a_transaction_is_followed_through_the_users_own_sql() {
    let mut session = connect(&database("CREATE TABLE t (a int UNIQUE INITIALLY DEFERRED)"));
    for (sql, stays_open) in [
        ("SELECT 'COMMIT'; -- ; END", true),
        ("SAVEPOINT s; ROLLBACK TO s;; COMMIT AND CHAIN", true),
        (
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
            true,
        ),
        ("COMMIT; BEGIN", true),
        ("SELECT 1; abort", false),
        ("END; SELECT 1 / 0; BEGIN", false),
        ("COMMIT; no SQL at all", false),
        ("INSERT INTO t VALUES (1), (1); COMMIT", false),
    ] {
        session.begin().unwrap();
        let _ = session.execute(sql);
        assert_eq!(session.client.execute("SAVEPOINT open").is_ok(), stays_open, "{sql}");
        assert_eq!(session.commit().is_ok(), stays_open, "{sql}");
    }
}

#[test]
fn work_that_hides_a_failure_is_not_reported_as_committed() {
    let mut session = connect(&database(""));
    let outcome = session.client.atomically(|client| client.execute("SELECT 1 / 0").or(Ok(None)));
    fails(outcome, "aborted");
    assert_eq!(text(&mut session, "SELECT 1"), "1");
}

#[test]
fn a_failure_after_the_last_row_fails_the_read() {
    let mut session = connect(&database("CREATE TABLE t (a int UNIQUE INITIALLY DEFERRED)"));
    let sql = "WITH new AS (INSERT INTO t VALUES (1), (1) RETURNING a) TABLE new";
    fails(testing::collect(&mut session, sql), "already exists");
}

#[test]
fn after_a_copy_that_cannot_start_no_request_gets_anothers_reply() {
    let client = &mut connect(&database("")).client;
    fails(client.copy_in("missing (a)", |_| Ok(())), "does not exist");
    assert_eq!(fails(client.value("SELECT 7"), "was lost").kind, ErrorKind::Retryable);
}

#[test]
fn a_shutdown_is_retryable_and_a_serialization_failure_is_a_conflict() {
    let db = database("CREATE TABLE t AS SELECT 1 AS a");
    let mut session = connect(&db);
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t").unwrap();
    db.psql("UPDATE t SET a = 2");
    assert_eq!(fails(session.execute("DELETE FROM t"), "serialize").kind, ErrorKind::Conflict);
    session.rollback().unwrap();
    let ended = testing::collect(&mut session, "SELECT pg_terminate_backend(pg_backend_pid())");
    assert_eq!(fails(ended, "administrator").kind, ErrorKind::Retryable);
}

#[test]
fn a_source_that_fails_fails_the_load_with_its_own_error() {
    let db = database("CREATE TABLE t (a bigint)");
    let mut session = connect(&db);
    let columns = vec![Column::new("a", SqlType::Int64)];
    let cut = Error::new(ErrorKind::Retryable, "the source was cut");
    let batches = [testing::batch(&columns, &[vec![1.into()]]), Err(cut.clone())];
    let rows = Incoming::new(columns, batches.into_iter(), &PostgresSql).unwrap();
    assert_eq!(session.load(&public("t"), rows, &PostgresSql), Err(cut));
    assert_eq!(text(&mut session, "SELECT count(*) FROM t"), "0");
}

#[test]
fn a_load_whose_connection_is_cut_is_retryable() {
    let (proxy, db) = database("").behind_proxy();
    let mut session = connect(&db);
    let columns = [Column::new("a", SqlType::Text)];
    let batch = testing::batch(&columns, &[vec!["marked".into()]]).unwrap();
    proxy.inject(Fault::DropReplyTo { text: "marked".to_owned() });
    let loaded = testing::load(&mut session, &PostgresSql, &public("t"), &columns, vec![batch]);
    assert_eq!(fails(loaded, "was lost").kind, ErrorKind::Retryable);
}

#[test]
fn a_cancel_stops_the_statement_on_the_server_and_still_lets_it_roll_back() {
    let db = database("");
    for sslmode in ["disable", "require"] {
        let host = Host::default();
        let mut session = open(&keys(&db, json!({"sslmode": sslmode})), &host).unwrap();
        session.begin().unwrap();
        std::thread::scope(|scope| {
            let query = scope.spawn(|| testing::collect(&mut session, "SELECT pg_sleep(600)"));
            wait_for(&db, SLEEPING);
            host.cancel();
            assert_eq!(fails(query.join().unwrap(), "cancelled").kind, ErrorKind::Cancelled);
        });
        assert_eq!(db.psql(&format!("SELECT {SLEEPING}")), "f");
        assert_eq!(session.rollback(), Ok(()));
    }
}

#[test]
fn a_lock_excludes_others_and_names_its_holder_until_it_is_given_up() {
    let db = database("");
    let (mut first, mut second) = (connect(&db), connect(&db));
    assert_eq!(first.lock("orders", "run 1 of O'Brien"), Ok(LockReply::Acquired));
    assert_eq!(first.lock("orders", "run 1 of O'Brien"), Ok(LockReply::Acquired));
    let Ok(LockReply::HeldBy(holder)) = second.lock("orders", "run 2") else { panic!("not held") };
    assert!(holder.starts_with("run 1 of O'Brien (backend "), "{holder}");
    assert_eq!(second.lock("customers", "run 2"), Ok(LockReply::Acquired));

    first.unlock("orders").unwrap();
    assert_eq!(second.lock("orders", "run 2"), Ok(LockReply::Acquired));
    drop(second);
    assert_eq!(first.lock("orders", "run 1"), Ok(LockReply::Acquired));
}

#[test]
fn the_lock_of_a_client_that_vanishes_in_a_long_statement_comes_free() {
    let direct = database("");
    let (proxy, db) = direct.behind_proxy();
    let mut session = connect(&db);
    session.lock("orders", "doomed").unwrap();
    proxy.inject(Fault::DropReplyTo { text: "pg_sleep".to_owned() });
    let long = "DO $$ BEGIN RAISE NOTICE 'begun'; PERFORM pg_sleep(600); END $$";
    fails(session.execute(long), "was lost");
    wait_for(
        &direct,
        "NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'doomed')",
    );
    assert_eq!(connect(&direct).lock("orders", "next"), Ok(LockReply::Acquired));
}

#[test]
fn a_load_whose_commit_fails_is_an_error() {
    let db = database("CREATE TABLE t (n bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    let columns = [alluvia_plugin_sdk::Column::new("n", alluvia_plugin_sdk::SqlType::Int64)];
    let batch = testing::batch(&columns, &[vec![7.into()], vec![7.into()]]).unwrap();
    let rows =
        alluvia_plugin_sdk::Incoming::new(columns.into(), [Ok(batch)].into_iter(), &PostgresSql)
            .unwrap();
    fails(connect(&db).load(&public("t"), rows, &PostgresSql), "duplicate key");
    assert_eq!(db.psql("SELECT count(*) FROM t"), "0");
}
