//! `--log-level` shows what is sent to each warehouse, and never a secret.

use serde_json::Value;

use crate::harness::{Engine, Output, Project};

fn entries(output: &Output) -> Vec<Value> {
    output.events().into_iter().filter(|event| event["event"] == "log").collect()
}

#[test]
fn each_request_is_logged_with_its_connector_its_time_and_its_sql() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    project.model("ids", "materialize: true\npre_exec: SELECT 'hook'\nsql: SELECT 41 + 1 AS id");
    let entries = entries(&project.alluvia("run --json --log-level debug").ok());
    assert_eq!(project.table("ids"), ["42"]);
    let expected = [
        ("postgres", "connect", ""),
        ("postgres", "lock public.ids", ""),
        ("duckdb", "execute", "SELECT 'hook'"),
        ("duckdb", "query", "SELECT 41 + 1 AS id"),
        ("postgres", "load ", ""),
        ("postgres", "begin", ""),
        ("postgres", "execute", r#"INSERT INTO "_alluvia"."models""#),
        ("postgres", "commit", ""),
    ];
    let mut rest = entries.iter();
    for (connector, message, sql) in expected {
        let is_it = |entry: &&Value| {
            entry["connector"] == connector
                && entry["message"].as_str().unwrap().starts_with(message)
                && entry["sql"].as_str().unwrap_or_default().contains(sql)
        };
        // The query and the load run at the same time, so either may end first.
        let found = if message == "query" { entries.iter().find(is_it) } else { rest.find(is_it) };
        let entry = found.unwrap_or_else(|| panic!("no {message} {sql} in {entries:#?}"));
        assert!(entry["seconds"].is_f64() && entry["level"] == "debug", "{entry}");
        assert!(message == "connect" || entry["model"] == "ids", "{entry}");
    }
}

#[test]
fn the_log_is_off_by_default_and_leaves_standard_output_alone() {
    let project = Project::duckdb();
    let query = |level: &str, sql: &str| Output::of(project.command(level).arg(sql));
    let quiet = query("query", "SELECT\n7").ok();
    assert_eq!(quiet.stderr, "1 row\n");
    let logged = query("query --log-level debug", "SELECT\n7").ok().hides("TRACE");
    assert_eq!(logged.stdout, quiet.stdout);
    logged.says("DEBUG duckdb: query (").says("s): SELECT\\n7\n");
    query("--log-level trace query", "SELECT nothing")
        .exits(1)
        .says("TRACE duckdb: start query: SELECT nothing\n")
        .says("DEBUG duckdb: query failed (");
}

#[test]
fn a_secret_in_a_hook_a_query_or_a_dsn_is_never_logged() {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    let password = project.postgres().password;
    project.write(".env", "API_TOKEN=planted-7Qx\n");
    let dsn = project.postgres().dsn();
    project.model(
        "ids",
        &format!(
            "materialize: true
pre_exec: SET app.secret = 'planted-3Vb'; SET app.note = '{{{{ .env.API_TOKEN }}}}'
post_exec: SELECT '{dsn}'
sql: SELECT length('postgres://app:planted-5Wm@db/shop') AS id, length('{password}') AS n"
        ),
    );
    for command in ["run", "run --full-refresh --json", "plan --rows", "verify", "status"] {
        let output = project.alluvia(&format!("{command} --log-level trace")).ok();
        let output = output.says("connect").hides("planted").hides(password);
        if command == "run" {
            output.says("SET app.secret = '***'").says("SET app.note = '***'").says("app:***@db");
        }
    }
}
