//! Replaces a table or a view, and keeps what depends on it and what is set on it.

mod recreate;
mod refill;

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Result, TableName};
use alluvia_postgres_client::Client;

use crate::catalog::rows;
use crate::dialect::PostgresSql;
use crate::index::{self, Existing};
use crate::publication;
use crate::session::attempt;
use crate::table_lock::changing;
use recreate::Prepared;
pub(crate) use recreate::{Dependants, Relation};
use refill::Refill;

/// How `CREATE OR REPLACE VIEW` refuses other columns.
const OTHER_COLUMNS: &str = "42P16";

pub(crate) fn table(
    client: &mut Client,
    table: &TableName,
    stage: &TableName,
    seconds: u16,
) -> Result<()> {
    changing(client, "replace", table, seconds, |client, wait| {
        let mut indexes = index::of_table(client, stage)?;
        let (from, to) = (PostgresSql.table(stage), PostgresSql.identifier(&table.name));
        let plain = format!("ALTER TABLE {from} RENAME TO {to}");
        let rename = format!("{}; {plain}", publication::identity(stage, "DEFAULT"));
        let Some(old) = Relation::find(client, table)? else {
            if stage.is_stage() {
                client.execute(&rename)?;
            } else {
                // A renamed model's table may have readers, and keeps all that its users have set on it.
                wait.in_short_tries(client, |client| client.execute(&plain).map(drop))?;
                indexes.retain(|index| index.ours);
            }
            return adopt_indexes(client, table, &indexes);
        };
        if old.is_table() {
            // This lock lets readers go on, but nobody can write or change the definitions.
            client.execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", old.name))?;
        }
        let dependants = Dependants::of(client, &old)?;
        let obstacles = rows::<2>(client, &old.query(include_str!("obstacles.sql")))?;
        let needed = old.is_table() && !(dependants.is_empty() && obstacles.is_empty());
        let refill = if needed { Refill::of(client, table, stage)? } else { None };
        let lost = |[_, kept]: &&[String; 2]| refill.is_none() || kept != "t";
        if let Some([obstacle, _]) = obstacles.iter().find(lost) {
            return Err(Error::new(ErrorKind::Sql, format!("{obstacle} is in the way"))
                .with_hint("remove it, or first give the table the model's new columns"));
        }
        if let Some(refill) = refill {
            return refill.run(client, wait, &dependants, &indexes);
        }
        let prepared = old.prepare(client, stage)?;
        wait.in_short_tries(client, |client| {
            // Views may have been made since the last try.
            let dependants = Dependants::of(client, &old)?;
            dependants.without_any(client, |client| old.remake(client, &rename, &prepared))
        })?;
        adopt_indexes(client, table, &indexes)
    })
}

/// Runs a `CREATE OR REPLACE VIEW`, which by itself neither changes columns nor keeps options.
pub(crate) fn view(client: &mut Client, view: &TableName, sql: &str, seconds: u16) -> Result<()> {
    let Some(old) = Relation::find(client, view)?.filter(Relation::is_view) else {
        return client.execute(sql).map(drop).map_err(|error| error.with_statement(sql));
    };
    let replace = |client: &mut Client| {
        let options = client.value(&old.query(include_str!("options.sql")))?;
        match attempt(client, sql, &[OTHER_COLUMNS])? {
            None => options.iter().try_for_each(|options| client.execute(options).map(drop)),
            Some(_) => Dependants::of(client, &old)?
                .without_any(client, |client| old.remake(client, sql, &Prepared::new())),
        }
    };
    changing(client, "replace", view, seconds, |client, wait| wait.in_short_tries(client, replace))
}

/// Names the stage's indexes after the table, and drops those that a user's index makes needless.
fn adopt_indexes(client: &mut Client, table: &TableName, staged: &[Existing]) -> Result<()> {
    if staged.is_empty() {
        return Ok(());
    }
    let all = index::of_table(client, table)?;
    for Existing { name, ours, index } in staged {
        let name = PostgresSql.table(name);
        let sql = if *ours && all.iter().any(|other| !other.ours && other.index.covers(index)) {
            format!("DROP INDEX {name}")
        } else {
            let new_name = PostgresSql.identifier(&index.free_name(client, table)?.name);
            format!("ALTER INDEX {name} RENAME TO {new_name}")
        };
        client.execute(&sql)?;
    }
    Ok(())
}
