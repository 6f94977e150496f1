//! Replaces a table's rows and keeps the table itself. Unlike a rename or a `TRUNCATE`, this
//! leaves older snapshots their rows.

use alluvia_plugin_sdk::{Dialect, Result, TableName};
use alluvia_postgres_client::Client;

use super::Dependants;
use crate::catalog::{relation_oid, rows};
use crate::dialect::{PostgresSql, quote};
use crate::index::{self, Existing};
use crate::table_lock::LockWait;

pub(super) struct Refill<'a> {
    table: &'a TableName,
    stage: &'a TableName,
    /// The stage's columns, quoted.
    columns: String,
}

struct Column {
    quoted: String,
    ty: String,
    filler: Filler,
}

/// What fills a column that an insert leaves out.
#[derive(PartialEq)]
enum Filler {
    Nothing,
    Default,
    Sequence,
    Expression,
}

impl<'a> Refill<'a> {
    /// A refill is possible if the two have the same columns. A table that numbers or computes a column which
    /// the stage lacks was made to fill columns itself, and keeps all that it can fill.
    pub(super) fn of(
        client: &mut Client,
        table: &'a TableName,
        stage: &'a TableName,
    ) -> Result<Option<Self>> {
        let (old, new) = (columns(client, table)?, columns(client, stage)?);
        let takes = |old: &Column, new: &Column| {
            old.quoted == new.quoted && old.ty == new.ty && old.filler != Filler::Expression
        };
        let (given, others): (Vec<_>, Vec<_>) =
            old.iter().partition(|old| new.iter().any(|new| old.quoted == new.quoted));
        let is_made = |old: &&Column| matches!(old.filler, Filler::Sequence | Filler::Expression);
        let fits = match others.iter().any(is_made) {
            true => {
                others.iter().all(|old| old.filler != Filler::Nothing)
                    && new.iter().all(|new| given.iter().any(|old| takes(old, new)))
            }
            false => old.len() == new.len() && old.iter().zip(&new).all(|(a, b)| takes(a, b)),
        };
        let names: Vec<_> = new.into_iter().map(|column| column.quoted).collect();
        Ok(fits.then(|| Self { table, stage, columns: names.join(", ") }))
    }

    pub(super) fn run(
        &self,
        client: &mut Client,
        wait: &LockWait,
        dependants: &Dependants,
        wanted: &[Existing],
    ) -> Result<()> {
        let mut obsolete = index::of_table(client, self.table)?;
        obsolete.retain(|old| old.ours && !wanted.iter().any(|new| new.index == old.index));
        // Dropping an index shuts readers out, so it waits until the end unless it is in the way.
        let (first, last): (Vec<_>, Vec<_>) = obsolete.iter().partition(|old| {
            old.index.is_unique() || wanted.iter().any(|new| old.index.covers(&new.index))
        });
        let drop_all = |client: &mut Client, indexes: &[&Existing]| {
            let sql = |old: &&Existing| format!("DROP INDEX {}", PostgresSql.table(&old.name));
            indexes.iter().try_for_each(|old| client.execute(&sql(old)).map(drop))
        };
        wait.in_short_tries(client, |client| {
            dependants.drop_foreign_keys(client)?;
            drop_all(client, &first)
        })?;
        // With row security off, a policy that would hide rows from the DELETE fails it instead.
        let security = client.value("SHOW row_security")?.unwrap_or_default();
        let (name, stage) = (PostgresSql.table(self.table), PostgresSql.table(self.stage));
        let columns = &self.columns;
        client.execute(&format!(
            "SET LOCAL row_security = off;
             DELETE FROM {name};
             INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {stage};
             SET LOCAL row_security = {}",
            quote(&security)
        ))?;
        wanted.iter().try_for_each(|new| index::ensure(client, self.table, &new.index))?;
        dependants.add_foreign_keys(client)?;
        wait.in_short_tries(client, |client| drop_all(client, &last))
    }
}

fn columns(client: &mut Client, table: &TableName) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT quote_ident(attname), format_type(atttypid, atttypmod), attgenerated <> '',
             pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL, atthasdef
         FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        relation_oid(table)?
    );
    let column = |[quoted, ty, flags @ ..]: [String; 5]| {
        let filler = match flags.map(|flag| flag == "t") {
            [true, ..] => Filler::Expression,
            [_, true, _] => Filler::Sequence,
            [.., true] => Filler::Default,
            _ => Filler::Nothing,
        };
        Column { quoted, ty, filler }
    };
    Ok(rows(client, &sql)?.into_iter().map(column).collect())
}
