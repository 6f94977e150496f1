//! Computes a model's fingerprint: the parts of its definition that decide which rows its table holds.
//!
//! Ledgers store digests of these texts, so any change to what this file produces would rebuild users' tables.

use std::collections::BTreeSet;

use alluvia_abi::Identifier;

use super::columns::DeclaredColumn;
use super::model::{
    Fingerprint, Glob, GlobGroup, HardDeletes, Incremental, Materialization, Model,
    PartitionSource, SnapshotChange, Strategy, UpdateColumns,
};
use super::node::Node;
use crate::Location;
use crate::template::{Macros, Template};

type Parts = Vec<(&'static str, String)>;

/// Computes the fingerprint. `written_glob` is the glob before its templates were rendered, so that the values of
/// variables do not become part of the fingerprint.
pub(super) fn of(model: &Model, macros: &Macros, written_glob: Option<&Node>) -> Fingerprint {
    let table = model.schema.iter().chain([&model.table]).map(Identifier::as_str);
    let materialized = match &model.materialization {
        Materialization::View => "view",
        Materialization::Table => "table",
        Materialization::Incremental(incremental) => match incremental.strategy {
            Strategy::Snapshot(_) => "snapshot",
            _ => "incremental",
        },
    };
    let used = model.queries().flat_map(|(query, _)| macros.used_by(query));
    let mut parts = vec![
        ("sql", model.sql.normal_form()),
        ("macros", join(used.map(Template::normal_form).collect(), "\n")),
        ("connector", model.input.clone()),
        ("output", model.output.clone()),
        ("table", table.collect::<Vec<_>>().join(".")),
        ("materialized", materialized.to_owned()),
    ];
    match &model.follow {
        Some(follow) => parts.push(("follow", follow.normal_form())),
        None => parts.extend(model.incremental().map(incremental).unwrap_or_default()),
    }
    parts.extend(model.batches.iter().map(|batches| ("batches", batches.normal_form())));
    if let Some(partitions) = &model.partitions {
        parts.push(match &partitions.source {
            PartitionSource::Sql { sql, connector } => ("partitions", query(connector, sql)),
            PartitionSource::Glob(pattern) => ("partitions", glob(pattern, written_glob)),
        });
        parts.push(("partitions_watermark", columns(partitions.watermark.as_slice())));
    }
    parts.extend(model.files.iter().map(|reader| ("files", reader.written.clone())));
    parts.push(("columns", join(model.columns.iter().map(declared).collect(), ", ")));
    parts.retain(|(_, text)| !text.is_empty());
    parts.into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

fn incremental(incremental: &Incremental) -> Parts {
    let named = |name: &str| ("incremental_strategy", name.to_owned());
    let mut parts = match &incremental.strategy {
        Strategy::Append => vec![named("append")],
        Strategy::DeleteInsert { key, .. } => {
            vec![named("delete+insert"), ("unique_key", columns(key.columns()))]
        }
        Strategy::PartitionOverwrite { by } => {
            vec![named("partition_overwrite"), ("partition_by", expression(by.as_deref()))]
        }
        Strategy::Merge(merge) => vec![
            named("merge"),
            ("unique_key", columns(merge.key.columns())),
            ("latest_by", columns(merge.latest_by.as_slice())),
            ("delete_when", expression(merge.delete_when.as_deref())),
            match &merge.update {
                UpdateColumns::All => ("merge_update_columns", String::new()),
                UpdateColumns::Only(only) => {
                    ("merge_update_columns", format!("[{}]", columns(only)))
                }
                UpdateColumns::Except(except) => ("merge_exclude_columns", columns(except)),
            },
        ],
        Strategy::Snapshot(snapshot) => vec![
            ("unique_key", columns(snapshot.key.columns())),
            match &snapshot.change {
                SnapshotChange::Timestamp { updated_at } => {
                    ("updated_at", columns(std::slice::from_ref(updated_at)))
                }
                SnapshotChange::Check { columns: checked } => {
                    ("check_cols", checked.as_deref().map_or("all".to_owned(), columns))
                }
            },
            match snapshot.hard_deletes {
                HardDeletes::Ignore => ("hard_deletes", String::new()),
                HardDeletes::Invalidate => ("hard_deletes", "invalidate".to_owned()),
            },
        ],
    };
    parts.extend(
        incremental.state.iter().map(|state| ("state", query(&state.connector, &state.sql))),
    );
    let cursor = incremental.cursor.as_ref().map(|cursor| cursor.column.clone());
    parts.push(("cursor", columns(cursor.as_slice())));
    parts
}

/// `start`, `end` and `last` only choose which partitions run, and are left out.
fn glob(glob: &Glob, written: Option<&Node>) -> String {
    let written = written.and_then(|node| node.get("path").unwrap_or(node).name().ok());
    let group = match glob.group {
        GlobGroup::File => "file",
        GlobGroup::Directory => "directory",
        GlobGroup::Hive => "hive",
    };
    let mut parts =
        vec![format!("glob {}", written.as_ref().unwrap_or(&glob.path)), format!("by {group}")];
    parts.extend(glob.connector.iter().map(|connector| format!("on {connector}")));
    parts.extend(glob.transform_sql.iter().map(|sql| format!("through {}", sql.normal_form())));
    parts.join(" ")
}

fn declared(column: &DeclaredColumn) -> String {
    let format = column.format.as_ref().map(|format| format!(" as {format}"));
    format!("{} {}{}", column.name.as_str().to_lowercase(), column.ty, format.unwrap_or_default())
}

fn query(connector: &str, sql: &Template) -> String {
    format!("{connector}: {}", sql.normal_form())
}

fn expression(sql: Option<&str>) -> String {
    Template::plain(sql.unwrap_or_default(), Location::nowhere()).normal_form()
}

/// Joins column names sorted and in lower case, since neither their order nor their case matters.
pub(super) fn columns(names: &[Identifier]) -> String {
    join(names.iter().map(|name| name.as_str().to_lowercase()).collect(), ", ")
}

fn join(texts: BTreeSet<String>, separator: &str) -> String {
    Vec::from_iter(texts).join(separator)
}
