//! A real Postgres server. All scenarios share one database, as they would share a cloud account.

use std::sync::LazyLock;

use alluvia_conformance::Connector;
use alluvia_test_servers::Postgres;

use super::{Warehouse, duckdb};

pub(crate) static POSTGRES: Warehouse = Warehouse {
    driver: "postgres",
    stand_in,
    partners: &[&duckdb::DUCKDB],
    cannot_as_source: &[],
    cannot_as_destination: &[],
};

fn stand_in() -> Connector {
    static DSN: LazyLock<String> = LazyLock::new(|| plain_user(Postgres::shared(), ""));
    Connector::new("postgres").with("dsn", DSN.as_str())
}

/// Making a slot waits for every open transaction of a server, so the other scenarios must not share this one.
pub(crate) fn with_log() -> Connector {
    static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
        Postgres::start("wal_level = logical\nmax_replication_slots = 64\nmax_wal_senders = 64")
    });
    static DSN: LazyLock<String> = LazyLock::new(|| plain_user(&SERVER, "REPLICATION"));
    Connector::new("postgres").with("dsn", DSN.as_str())
}

/// A user who may only create schemas and temporary tables, which must be enough. Its password is
/// MD5, because SCRAM in a debug build would take most of each scenario's time.
fn plain_user(server: &Postgres, attributes: &str) -> String {
    let mut database = server.database();
    database.psql(&format!(
        "SET password_encryption = md5;
         CREATE ROLE conformance LOGIN {attributes} PASSWORD '{}';
         GRANT CREATE ON DATABASE {} TO conformance",
        database.password, database.name
    ));
    database.user = "conformance";
    database.isolated_dsn()
}
