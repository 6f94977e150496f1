//! Finds out from a Delta table's history whether an interrupted write was committed.

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Result, TableName};

use crate::api::Api;
use crate::api::statements::{self, Names, Texts};
use crate::dialect::DatabricksSql;

/// The operations that change rows. The many others are upkeep, or change only the definition.
const WRITES: [&str; 9] = [
    "WRITE",
    "MERGE",
    "UPDATE",
    "DELETE",
    "TRUNCATE",
    "COPY INTO",
    "STREAMING UPDATE",
    "RESTORE",
    "CLONE",
];

fn ask(api: &Api, sql: &str) -> Result<Texts> {
    statements::texts(api, sql, Names::Qualified).map_err(|error| error.with_statement(sql))
}

/// The table's version.
pub(crate) fn mark(api: &Api, table: &TableName) -> Result<String> {
    let history = ask(api, &format!("DESCRIBE HISTORY {} LIMIT 1", DatabricksSql.table(table)))?;
    let none = || Error::new(ErrorKind::Sql, format!("{table} has no Delta history"));
    history.number("version").map(|version| version.to_string()).ok_or_else(none)
}

pub(crate) fn landed(api: &Api, table: &TableName, mark: &str) -> Result<bool> {
    let unknown = || {
        let message = format!(
            "cannot tell whether an interrupted write reached {table}: its history does not go on \
             from version {mark}"
        );
        Error::new(ErrorKind::Sql, message).with_hint(
            "copy any rows that must be kept, then drop that table; the next run builds it anew",
        )
    };
    let version: u64 = mark.parse().map_err(|_| unknown())?;
    let name = DatabricksSql.table(table);
    fence(api, &name)?;
    let sql = format!(
        "SELECT version, operation FROM (DESCRIBE HISTORY {name}) WHERE version > {version}"
    );
    let history = ask(api, &sql)?;
    // The fence itself is a later version, so there must be one.
    let first = history.column("version").filter_map(|text| text?.parse::<u64>().ok()).min();
    if first.and_then(|first| first.checked_sub(1)) != Some(version) {
        return Err(unknown());
    }
    let changes_rows = |name: &str| WRITES.contains(&name) || name.contains("REPLACE TABLE");
    Ok(history.column("operation").flatten().any(changes_rows))
}

/// Changes the table's metadata, after which Delta refuses every transaction that began before.
fn fence(api: &Api, table: &str) -> Result<()> {
    let mut backoff = api.http.backoff();
    loop {
        let value = crate::unique::name();
        let sql = format!("ALTER TABLE {table} SET TBLPROPERTIES ('alluvia.fence' = '{value}')");
        let passes = |kind| matches!(kind, ErrorKind::Conflict | ErrorKind::OutcomeUnknown);
        match ask(api, &sql) {
            Err(error) if passes(error.kind) && backoff.wait(None)? => {}
            fenced => return fenced.map(drop),
        }
    }
}
