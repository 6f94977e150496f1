//! Logging in, TLS, and how a session is set up.

use alluvia_plugin_sdk::ErrorKind;
use alluvia_test_servers::Postgres;

use super::*;

const ENCRYPTED: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

#[test]
fn each_sslmode_encrypts_and_checks_what_it_promises() {
    let db = database("CREATE ROLE tls_only LOGIN PASSWORD 'p'");
    let root = Postgres::shared().root_certificate();
    let encrypted = |keys| connect_with(&db, keys).map(|mut session| text(&mut session, ENCRYPTED));
    for (keys, expected) in [
        (json!({"sslmode": "disable"}), "false"),
        (json!({"sslmode": "allow"}), "false"),
        (json!({"sslmode": "allow", "user": "tls_only", "password": "p"}), "true"),
        (json!({"sslmode": "prefer"}), "true"),
        (json!({"sslmode": "require", "channel_binding": "require"}), "true"),
        (json!({"sslmode": "verify-ca", "sslrootcert": root}), "true"),
        (json!({"sslmode": "verify-full", "sslrootcert": root, "host": "localhost"}), "true"),
    ] {
        assert_eq!(encrypted(keys.clone()).as_deref(), Ok(expected), "{keys}");
    }
    fails(encrypted(json!({"sslmode": "verify-full", "sslrootcert": root})), "not valid for name");
    fails(encrypted(json!({"sslmode": "verify-full", "host": "localhost"})), "UnknownIssuer");
    fails(encrypted(json!({"sslmode": "require", "sslrootcert": "none.pem"})), "none.pem");
    fails(
        encrypted(json!({"sslmode": "disable", "channel_binding": "require"})),
        "channel_binding",
    );
}

#[test]
fn a_server_without_tls_is_used_only_where_the_mode_allows() {
    let server = Postgres::start("ssl = off");
    let db = server.database();
    assert_eq!(
        text(&mut connect_with(&db, json!({"sslmode": "prefer"})).unwrap(), ENCRYPTED),
        "false"
    );
    fails(connect_with(&db, json!({"sslmode": "require"})), "does not offer TLS");
}

#[test]
fn a_client_certificate_is_presented() {
    let server = Postgres::start("ssl_ca_file = '../root.crt'");
    // The server's own certificate is signed by that authority, so it will do for a client.
    let file = |name| server.socket_folder().join("data").join(name);
    let keys =
        json!({"sslmode": "require", "sslcert": file("server.crt"), "sslkey": file("server.key")});
    let mut session = connect_with(&server.database(), keys).unwrap();
    let issuer =
        text(&mut session, "SELECT issuer_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    assert_eq!(issuer, "/CN=Alluvia test authority");
}

#[test]
fn md5_passwords_keyword_strings_and_unix_sockets_log_in() {
    let db = database(r"SET password_encryption = md5; CREATE ROLE old LOGIN PASSWORD 'a b''\é'");
    let (socket, port, name) = (Postgres::shared().socket_folder().display(), db.port, &db.name);
    for dsn in [
        format!(r"host={socket} port={port} user=old password='a b\'\\é' dbname={name}"),
        format!("postgresql://old:a%20b'%5C%C3%A9@127.0.0.1:{port}/{name}"),
    ] {
        let keys = Keys::from_json(json!({"connection_string": dsn}), "/");
        assert_eq!(text(&mut open(&keys, &Host::default()).unwrap(), "SELECT current_user"), "old");
    }
}

#[test]
fn a_failed_login_has_the_kind_of_its_cause_and_shows_no_password() {
    let db = database("CREATE ROLE crowded LOGIN PASSWORD 'p' CONNECTION LIMIT 0");
    let wrong = fails(connect_with(&db, json!({"password": "s3cret"})), "authentication failed");
    assert_eq!((wrong.kind, wrong.code.as_deref()), (ErrorKind::Auth, Some("28P01")));
    assert!(!format!("{wrong:?}").contains("s3cret"));
    assert_eq!(fails(connect_with(&db, json!({"dbname": "nope"})), "nope").kind, ErrorKind::Config);
    let crowded = connect_with(&db, json!({"user": "crowded", "password": "p"}));
    assert_eq!(fails(crowded, "too many connections").kind, ErrorKind::Retryable);
    fails(connect_with(&db, json!({"target_session_attrs": "standby"})), "target_session_attrs");
}

#[test]
fn a_host_that_never_answers_times_out_and_the_next_is_tried() {
    let db = database("");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    let alone = connect_with(&db, json!({"port": port, "connect_timeout": 1}));
    assert_eq!(fails(alone, "timed out").kind, ErrorKind::Retryable);
    let ports = format!("{port},{}", db.port);
    let both = json!({"host": "127.0.0.1,127.0.0.1", "port": ports, "connect_timeout": 5});
    assert_eq!(text(&mut connect_with(&db, both).unwrap(), "SELECT 1"), "1");
}

#[test]
fn a_session_is_in_utc_and_looks_in_its_schema_first() {
    let db = database(
        r#"CREATE SCHEMA "My ""S"; CREATE TABLE "My ""S".t AS SELECT 'mine' AS a;
           CREATE TABLE t AS SELECT 'public' AS a; CREATE TABLE u AS SELECT 2 AS b"#,
    );
    let more = json!({"schema": "My \"S", "options": "-c TimeZone=Asia/Tokyo -c work_mem=9MB"});
    let sql = "SELECT a, b, to_timestamp(0)::text, current_setting('work_mem') FROM t, u";
    assert_eq!(
        text(&mut connect_with(&db, more).unwrap(), sql),
        "mine|2|1970-01-01 00:00:00+00|9MB"
    );
}

#[test]
fn the_server_refuses_writes_on_a_read_only_connector() {
    let db = database("CREATE TABLE t AS SELECT 1 AS a");
    let mut session = open(&keys(&db, json!({})).into_read_only(), &Host::default()).unwrap();
    fails(session.execute("DELETE FROM t"), "read-only");
    let hidden = "WITH gone AS (DELETE FROM t RETURNING a) SELECT * FROM gone";
    fails(testing::collect(&mut session, hidden), "read-only");
    assert_eq!(text(&mut session, "TABLE t"), "1");
}

#[test]
fn a_reset_leaves_the_session_in_utc_and_a_users_own_zone_stays() {
    let mut session = connect(&database(""));
    for (sql, midnight) in [
        ("RESET ALL", "1970-01-01 00:00:00+00"),
        ("SET TIME ZONE 'Asia/Tokyo'", "1970-01-01 09:00:00+09"),
        ("SET TIME ZONE DEFAULT", "1970-01-01 00:00:00+00"),
        ("DISCARD ALL", "1970-01-01 00:00:00+00"),
    ] {
        session.execute(sql).unwrap();
        assert_eq!(text(&mut session, "SELECT to_timestamp(0)::text"), midnight, "{sql}");
    }
}
