//! Making a model's list of partitions.

pub(crate) mod identity;

use alluvia_abi::{Layout, Query, Step, TableName};

use super::glob;
use crate::connect::Connections;
use crate::context::Context;
use crate::host::Connection;
use crate::plan::partitions::PartitionList;
use crate::plan::sql::STAGE_PREFIX;
use crate::plan::sql::create_table;
use crate::project::{Model, PartitionSource, Partitions};
use crate::template::Template;
use crate::{Error, Result, Rows, clock};

pub(super) const MOST_PARTITIONS: usize = 1_000_000;

pub(crate) fn list(
    model: &Model,
    partitions: &Partitions,
    conns: &mut Connections<'_>,
    context: Context<'_>,
) -> Result<PartitionList> {
    let mut list = || match &partitions.source {
        PartitionSource::Sql { sql, connector } => {
            let rows = fetch(conns.get(connector)?, context.query(sql, connector)?)?;
            PartitionList::new(rows, partitions.watermark.as_ref(), None)
        }
        PartitionSource::Glob(glob) => {
            let found = glob::list(context.project, conns, glob, model.files.is_some())?;
            let glob::Matches { mut rows, versions, stamps } = found;
            if let Some(sql) = glob.transform_sql.as_ref().filter(|_| !rows.values.is_empty()) {
                rows = transform(rows, sql, &model.input, conns, context)?;
            }
            // A transform may leave out the watermark that a glob has by default.
            let has = |name: &&_| rows.columns.iter().any(|column| column.name.matches(name));
            let watermark = partitions
                .watermark
                .as_ref()
                .filter(|name| has(name) || name.as_str() != glob::UPDATED_ON);
            let watermark = watermark.filter(|_| !rows.values.is_empty());
            let root = glob.bucket().is_none().then(|| context.project.root().to_string_lossy());
            let mut list = PartitionList::new(rows, watermark, root.as_deref())?;
            list.any_change = true;
            let by_time = watermark.is_some_and(|name| name.matches(&glob::UPDATED_ON.into()));
            for partition in &mut list.partitions {
                let uri =
                    partition.values.get(glob::URI).map(ToString::to_string).unwrap_or_default();
                partition.version = versions.get(&uri).filter(|_| by_time).cloned();
                partition.stamp = stamps.get(&uri).cloned();
            }
            Ok(list)
        }
    };
    list().map_err(|error| error.context("listing the partitions"))
}

pub(super) fn too_many() -> Error {
    Error::project(format!("there are more than {MOST_PARTITIONS} partitions"))
        .with_hint("make each one larger, such as a day or a directory")
}

fn fetch(connection: &mut Connection, sql: String) -> Result<Rows> {
    connection.fetch_at_most(Query::Sql(sql), MOST_PARTITIONS)?.ok_or_else(too_many)
}

/// Runs a glob's `transform_sql` over its files, in a temporary table on the model's input.
fn transform(
    files: Rows,
    sql: &Template,
    connector: &str,
    conns: &mut Connections<'_>,
    context: Context<'_>,
) -> Result<Rows> {
    let conn = conns.get(connector)?;
    if !conn.capabilities.temporary_tables {
        let message =
            format!("`transform_sql` needs temporary tables, which \"{connector}\" lacks");
        return Err(Error::project(message).with_hint("read the files on another connector"));
    }
    let table = TableName::temporary(format!("{}{}", STAGE_PREFIX, clock::token()));
    let sql = Context { listing: Some(&table), ..context }.query(sql, connector)?;
    let names: Vec<_> = files.columns.iter().map(|column| column.name.clone()).collect();
    conn.execute(create_table(&table, files.columns, Layout::new()))?;
    for rows in files.values.chunks(1000) {
        let (table, columns, rows) = (table.clone(), names.clone(), rows.to_vec());
        conn.execute(Step::InsertValues { table, columns, rows })?;
    }
    let rows = fetch(conn, sql);
    conn.execute(Step::DropTable(table)).and(rows)
}
