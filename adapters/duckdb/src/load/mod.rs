//! Loads a stream into a table. DuckDB's threads pull it through a table function, and each
//! compresses and writes row groups of its own.

mod scan;

use alluvia_plugin_sdk::dialect::names;
use alluvia_plugin_sdk::{Column, Dialect, Error, Incoming, Result, SqlType, TableName};

pub(crate) use self::scan::Scan;
use crate::client::Client;
use crate::dialect::DuckDialect;
use crate::driver::Connection;

/// These settings apply during a load. They send row groups to disk as soon as they are full, in
/// any order.
const SETTINGS: [(&str, &str); 2] =
    [("preserve_insertion_order", "false"), ("write_buffer_row_group_count", "1")];

/// DuckDB keeps every block that it writes in its cache, up to the memory limit. So a long load
/// goes in rounds, which should each add about this much, and the cache is emptied between them.
const CACHED_PER_ROUND: i64 = 192 << 20;

/// Loads `rows` in one transaction. `between_rounds` may empty the cache.
pub(crate) fn load(
    client: &mut Client,
    dialect: &DuckDialect,
    table: &TableName,
    rows: Incoming,
    between_rounds: impl Fn(&Connection) -> Result<()>,
) -> Result<u64> {
    let columns = rows.columns().to_vec();
    let list: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let scan = Scan::new(rows);
    let (table, list) = (dialect.exact().table(table), names(dialect, &list));
    let sql = format!("INSERT INTO {table} ({list}) SELECT * FROM {}", scan.call());
    // Setting up for rounds takes as long as loading a thousand rows.
    let loaded = if scan.is_short()? {
        scan.set_budget(i64::MAX);
        client.run(dialect, |connection| Ok(connection.execute(&sql)?.unwrap_or(0)))
    } else {
        in_rounds(client, &scan, &sql, between_rounds)
    };
    scan.finish()?;
    loaded.map_err(|error| name_column(error, &columns).with_statement(sql))
}

/// Repeats the statement `sql`, which reads `scan`, until that has ended.
fn in_rounds(
    client: &mut Client,
    scan: &Scan,
    sql: &str,
    between_rounds: impl Fn(&Connection) -> Result<()>,
) -> Result<u64> {
    // A library that lacks one of these settings still loads the same rows.
    for (name, value) in SETTINGS {
        let _ = client.connection.run(&format!("SET SESSION {name} = {value}"));
    }
    let loaded = client.atomically(|connection| {
        let (mut loaded, mut budget, mut before) = (0, CACHED_PER_ROUND, 0);
        loop {
            scan.set_budget(budget);
            loaded += connection.execute(sql)?.unwrap_or(0);
            if scan.has_ended() {
                return Ok(loaded);
            }
            // Rows that compress well go in longer rounds.
            let added = (cached_bytes(connection)? - before).max(budget / 8) as f64;
            budget = (budget as f64 / added * CACHED_PER_ROUND as f64) as i64;
            budget = budget.max(CACHED_PER_ROUND);
            between_rounds(connection)?;
            before = cached_bytes(connection)?;
        }
    });
    for (name, _) in SETTINGS {
        let _ = client.connection.run_uninterrupted(&format!("RESET SESSION {name}"));
    }
    loaded
}

fn cached_bytes(connection: &Connection) -> Result<i64> {
    let bytes = connection.text("SELECT sum(memory_usage_bytes)::VARCHAR FROM duckdb_memory()")?;
    Ok(bytes.parse().unwrap_or(0))
}

/// Adds the likely column to a failure to parse JSON or a time with a zone. Those are loaded as
/// text, and DuckDB does not say which column it could not parse.
fn name_column(error: Error, columns: &[Column]) -> Error {
    let parsed = if error.message.contains("JSON") { SqlType::Json } else { SqlType::TimeTz };
    let suspects = columns.iter().filter(|column| holds(&column.ty.sql, &parsed));
    let suspects: Vec<_> = suspects.map(|column| column.name.as_str()).collect();
    match error.message.strip_prefix("Conversion Error: ").and_then(|why| why.lines().next()) {
        Some(why) if !suspects.is_empty() => Error::data(suspects.join("\" or \""), why),
        _ => error,
    }
}

fn holds(ty: &SqlType, wanted: &SqlType) -> bool {
    match ty {
        SqlType::List(item) => holds(item, wanted),
        SqlType::Struct(fields) => fields.iter().any(|(_, ty)| holds(ty, wanted)),
        SqlType::Map(key, value) => holds(key, wanted) || holds(value, wanted),
        _ => ty == wanted,
    }
}
