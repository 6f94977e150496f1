//! The adapter against a real server.

mod altering;
mod connecting;
mod decoding;
mod expressions;
mod faults;
mod pooling;
mod readers;
mod replacing;
mod splitting;
mod steps;
mod texts;
mod values;

use alluvia_plugin_sdk::serde_json::{Value as Json, json};
use alluvia_plugin_sdk::{
    Adapter, Affected, Connection, Error, Host, Keys, Layout, Query, Result, Step, TableName,
    testing,
};
use alluvia_test_servers::Database;

use crate::config::Config;
use crate::dialect::PostgresSql;
use crate::session::Session;

/// A new database, in which `script` has run.
fn database(script: &str) -> Database {
    let database = alluvia_test_servers::Postgres::shared().database();
    database.psql(script);
    database
}

fn open(keys: &Keys, host: &Host) -> Result<Session> {
    // The environment is empty, so that this machine's variables and files change nothing.
    crate::Postgres(Config::from_keys(keys, &|_| None)?).connect(host)
}

/// The database's own keys, overlaid with `more`.
fn keys(database: &Database, mut more: Json) -> Keys {
    more["dsn"] = database.dsn().into();
    Keys::from_json(more, "/")
}

fn connect_with(database: &Database, more: Json) -> Result<Session> {
    open(&keys(database, more), &Host::default())
}

fn connect(database: &Database) -> Session {
    connect_with(database, json!({})).unwrap()
}

/// A query's rows, one a line, with `|` between the values.
fn text(session: &mut Session, sql: &str) -> String {
    let rows = testing::values(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let line = |row: &Vec<_>| row.iter().map(ToString::to_string).collect::<Vec<_>>().join("|");
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn apply(session: &mut Session, step: Step) -> Result<Affected> {
    session.apply(&step, &PostgresSql)
}

fn public(name: &str) -> TableName {
    TableName::new("public", name)
}

fn create_as(table: TableName, sql: &str) -> Step {
    Step::CreateAs { table, query: Query::Sql(sql.to_owned()), layout: Layout::new() }
}

/// Waits until a query of the server's state gives `t`.
fn wait_for(database: &Database, condition: &str) {
    let holds = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        database.psql(&format!("SELECT {condition}")) == "t"
    });
    assert!(holds, "never true: {condition}");
}

#[track_caller]
fn fails<T>(outcome: Result<T>, words: &str) -> Error {
    let Err(error) = outcome else { panic!("no error, where one should say: {words}") };
    assert!(error.message.contains(words), "{error:?}");
    error
}
