//! Runs the host's steps. Some must read the catalog first.

use alluvia_plugin_sdk::{Affected, Connection, Dialect, Layout, Result, Step, TableName};
use alluvia_postgres_client::Client;

use crate::catalog::{exists, relation_oid, schema_oid};
use crate::dialect::PostgresSql;
use crate::index::{self, Index};
use crate::session::{Session, affected, attempt};
use crate::table_lock::changing;
use crate::{alter, catalog, planner, publication, replace};

/// How `IF NOT EXISTS` fails when another session makes the same thing at the same time.
const ALREADY_MADE: [&str; 4] = ["23505", "42P06", "42P07", "42710"];

/// A loop that cannot be avoided then seems so costly that it would be compiled.
const NO_LOOPS: &str = "SET LOCAL enable_nestloop = off; SET LOCAL jit = off";
const AS_BEFORE: &str = "SET LOCAL enable_nestloop TO DEFAULT; SET LOCAL jit TO DEFAULT";

pub(crate) fn apply(session: &mut Session, step: &Step) -> Result<Affected> {
    let affected = change(session, step).map_err(|error| publication::explained(error, step))?;
    if let Step::Replace { table, .. }
    | Step::CreateView { view: table, .. }
    | Step::CreateTable { table, if_missing: false, .. } = step
        && !session.config.schema_first
        && table.schema.as_ref() == Some(&session.config.schema)
        && !table.is_stage()
        && let Some(other) = catalog::shadow_of(&mut session.client, table)?
    {
        session.client.host().warn(format!(
            "in SQL, the bare name {} means {other}, which is earlier on the search_path; to read \
             {table}, name it so, or give the connector `schema: {}`",
            table.name, session.config.schema
        ));
    }
    Ok(affected)
}

fn change(session: &mut Session, step: &Step) -> Result<Affected> {
    let statements = PostgresSql.step(step)?;
    let sql = statements.join("; ");
    let (client, seconds) = (&mut session.client, session.config.swap_seconds);
    if matches!(
        step,
        Step::Insert { .. } | Step::Update { .. } | Step::Delete { .. } | Step::Merge(_)
    ) {
        planner::favour_indexes(client, &sql)?;
    }
    match step {
        Step::CreateSchema(schema) => create_missing(client, &schema_oid(Some(schema))?, &sql)?,
        Step::CreateTable { table, layout, if_missing: true, .. } => {
            create_missing(client, &relation_oid(table)?, &sql)?;
            publication::ensure_identity(client, table, seconds)?;
            Index::of_layout(layout)?.iter().try_for_each(|i| index::ensure(client, table, i))?;
        }
        Step::CreateTable { table, layout, .. } | Step::CreateAs { table, layout, .. } => {
            let rows = planner::favouring_indexes(client, &sql, |client| {
                create(client, table, layout, &sql)
            })?;
            // A model's table that is created in place is updated in the same transaction, so the
            // user would have no chance to give it a replica identity.
            if !table.is_temporary() && (table.is_stage() || publication::has(client, table)?) {
                run(client, &publication::identity(table, "FULL"))?;
            }
            return Ok(if matches!(step, Step::CreateAs { .. }) { counted(rows) } else { rows });
        }
        Step::CreateView { view, .. } => replace::view(client, view, &sql, seconds)?,
        Step::Replace { table, stage, .. } => replace::table(client, table, stage, seconds)?,
        Step::AddColumns { table, .. } | Step::AlterColumns { table, .. } => {
            alter::table(client, "alter", table, &sql, seconds)?;
        }
        Step::Index { table, columns } => index::ensure_key(client, table, columns)?,
        Step::DropTable(table) if !table.is_stage() => {
            alter::table(client, "drop", table, &sql, seconds)?;
        }
        Step::DropView(view) => changing(client, "drop", view, seconds, |client, wait| {
            wait.in_short_tries(client, |client| run(client, &sql).map(drop))
        })?,
        // Doing these twice is harmless, so a lost reply is only a lost connection.
        Step::DropTable(_) | Step::Analyze(_) => return run(client, &sql),
        Step::Merge(merge) => return add_rows(session, &merge.table, statements).map(counted),
        Step::Insert { table, .. } => return add_rows(session, table, statements),
        _ => return session.execute_all(&statements),
    }
    Ok(Affected::default())
}

/// The planner takes a scan of a table that was analysed while empty to be free, and would repeat it for each new row,
/// over all the rows that the statement has added so far. So such a table is joined without nested loops.
fn add_rows(session: &mut Session, table: &TableName, statements: Vec<String>) -> Result<Affected> {
    let seems_free = format!(
        "SELECT 1 FROM pg_class WHERE oid = {} AND relkind = 'r' AND reltuples = 0 AND pg_relation_size(oid) = 0",
        relation_oid(table)?
    );
    if session.client.value(&seems_free)?.is_none() {
        return session.execute_all(&statements);
    }
    let guarded = Vec::from_iter(statements.iter().map(|sql| format!("{NO_LOOPS}; {sql}")));
    let affected = session.execute_all(&guarded)?;
    if session.client.in_transaction() {
        run(&mut session.client, AS_BEFORE)?;
    }
    Ok(affected)
}

/// For a statement that always has a count, where the client gives none in place of 0.
fn counted(affected: Affected) -> Affected {
    Affected::rows(affected.rows.unwrap_or(0))
}

fn run(client: &mut Client, sql: &str) -> Result<Affected> {
    client.execute(sql).map(affected).map_err(|error| error.with_statement(sql))
}

/// Creates an object if it is missing. `IF NOT EXISTS` alone needs the privilege to create even what exists.
fn create_missing(client: &mut Client, oid: &str, sql: &str) -> Result<()> {
    if !exists(client, oid)?
        && let Some(error) = attempt(client, sql, &ALREADY_MADE)?
        && !exists(client, oid)?
    {
        return Err(error.with_statement(sql));
    }
    Ok(())
}

/// Creates a table with its indexes. A lost reply leaves no doubt that matters, because a second
/// try either fails or follows a drop.
fn create(client: &mut Client, table: &TableName, layout: &Layout, sql: &str) -> Result<Affected> {
    let indexes = Index::of_layout(layout)?;
    if indexes.is_empty() {
        return run(client, sql);
    }
    client.atomically(|client| {
        let rows = run(client, sql)?;
        indexes.iter().try_for_each(|wanted| index::ensure(client, table, wanted))?;
        Ok(rows)
    })
}
