//! Reads the strategy of an incremental model or a snapshot, and refuses settings that cannot be combined.

use super::build::{Context, Kind};
use super::lookback::Lookback;
use super::model::{
    Cursor, HardDeletes, Incremental, Key, MergeOptions, Model, OnSchemaChange, Snapshot,
    SnapshotChange, Strategy, UpdateColumns,
};
use super::node::Node;
use super::settings::{Format, Settings};
use super::{Removal, blocks, deletes, invalid};
use crate::Result;

const MERGE_OPTIONS: [&str; 5] = [
    "latest_by",
    "delete_when",
    "merge_update_columns",
    "merge_exclude_columns",
    "incremental_predicates",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Named {
    Append,
    Merge,
    DeleteInsert,
    PartitionOverwrite,
}

pub(super) fn incremental(
    settings: &mut Settings<'_>,
    model: &Model,
    kind: Kind,
    context: &Context<'_>,
) -> Result<Incremental> {
    let state = blocks::state(settings, &model.output)?;
    let filtered = state.is_some()
        || settings.peek("cursor").is_some()
        || settings.renderer.has_incremental_condition(&model.sql);
    let strategy = match kind {
        Kind::Snapshot => Strategy::Snapshot(snapshot(settings, model, context)?),
        _ => strategy(settings, model)?,
    };
    if let Some(option) = MERGE_OPTIONS.iter().find_map(|name| settings.peek(name))
        && settings.is_own(option)
    {
        let why =
            format!("`{}` only works with the `merge` strategy and a `unique_key`", option.key);
        return Err(option.invalid(why));
    }
    if strategy == Strategy::Append && !filtered && model.partitions.is_none() {
        let why = format!(
            "rows will repeat: `{}` appends its whole query on every run, as it has no state, \
             cursor, partitions or incremental condition; add one, or `merge` by a `unique_key`",
            model.name
        );
        settings.warn(&model.location, why);
    }
    let deletes = match &strategy {
        Strategy::Snapshot(snapshot)
            if filtered && snapshot.hard_deletes == HardDeletes::Invalidate =>
        {
            Some(deletes::with_bound(settings, Removal::Close)?)
        }
        Strategy::Snapshot(_) => None,
        _ => deletes::read(settings, model, &strategy)?,
    };
    Ok(Incremental {
        deletes,
        on_schema_change: on_schema_change(settings, &strategy)?,
        cursor: cursor(settings, model, &strategy)?,
        strategy,
        state,
    })
}

fn strategy(settings: &mut Settings<'_>, model: &Model) -> Result<Strategy> {
    let has_key = settings.peek("unique_key").is_some();
    let node = settings.take("incremental_strategy")?;
    let named = match &node {
        Some(node) => named(node)?,
        None if has_key => Named::Merge,
        None if model.partitions.is_some() => Named::PartitionOverwrite,
        None => Named::Append,
    };
    let location = node.map_or_else(|| model.location.clone(), |node| node.location);
    Ok(match named {
        Named::Append => Strategy::Append,
        Named::Merge if !has_key && settings.format == Format::Header => {
            settings.warn(&location, "`merge` has no `unique_key`, so rows are appended");
            Strategy::Append
        }
        Named::Merge => {
            let key =
                key(settings)?.ok_or_else(|| invalid(&location, "`merge` needs a `unique_key`"))?;
            Strategy::Merge(merge_options(settings, key)?)
        }
        Named::DeleteInsert => Strategy::DeleteInsert {
            key: key(settings)?
                .ok_or_else(|| invalid(&location, "`delete+insert` needs a `unique_key`"))?,
            predicates: Vec::new(),
        },
        Named::PartitionOverwrite => {
            let by = settings.read("partition_by", partition_by)?;
            if by.is_none() && model.partitions.is_none() {
                let why = "`partition_overwrite` needs `partition_by`, or `partitions`";
                return Err(invalid(&location, why));
            }
            Strategy::PartitionOverwrite { by }
        }
    })
}

fn named(node: &Node) -> Result<Named> {
    let chosen = node.choice(&[
        ("append", Named::Append),
        ("merge", Named::Merge),
        ("delete+insert", Named::DeleteInsert),
        ("partition_overwrite", Named::PartitionOverwrite),
    ]);
    match node.name()?.to_lowercase().as_str() {
        "insert_overwrite" => chosen.map_err(|error| {
            error.with_hint("use `partition_overwrite`, with a SQL expression as `partition_by`")
        }),
        "microbatch" => {
            chosen.map_err(|error| error.with_hint("use `batches`, `partitions`, or a `cursor`"))
        }
        _ => chosen,
    }
}

fn partition_by(node: &Node) -> Result<String> {
    match node.items() {
        [only] if !only.is_map() => only.name(),
        _ => Err(node
            .must_be("one SQL expression, such as date_trunc('day', created_at)")
            .with_hint("a table's physical partitions go under `layout`")),
    }
}

fn key(settings: &mut Settings<'_>) -> Result<Option<Key>> {
    settings.read("unique_key", Node::unique_key)
}

fn merge_options(settings: &mut Settings<'_>, key: Key) -> Result<MergeOptions> {
    let only = settings.read("merge_update_columns", Node::identifiers)?;
    let update = match (only, settings.take("merge_exclude_columns")?) {
        (Some(_), Some(node)) => {
            let why = "give `merge_update_columns` or `merge_exclude_columns`, not both";
            return Err(node.invalid(why));
        }
        (Some(columns), None) => UpdateColumns::Only(columns),
        (None, Some(node)) => UpdateColumns::Except(node.identifiers()?),
        (None, None) => UpdateColumns::All,
    };
    let predicates = settings.read("incremental_predicates", |node| {
        let predicate = |item: &Node| Ok(item.name()?.replace("DBT_INTERNAL_DEST.", "target."));
        node.items().iter().map(predicate).collect()
    })?;
    Ok(MergeOptions {
        key,
        latest_by: settings.read("latest_by", Node::identifier)?,
        delete_when: settings.read("delete_when", Node::name)?,
        update,
        predicates: predicates.unwrap_or_default(),
    })
}

fn snapshot(settings: &mut Settings<'_>, model: &Model, context: &Context<'_>) -> Result<Snapshot> {
    let refuse = |why: &str| invalid(&model.location, why);
    if model.partitions.is_some() {
        return Err(refuse("a snapshot cannot have `partitions`"));
    }
    let key = key(settings)?.ok_or_else(|| refuse("a snapshot needs a `unique_key`"))?;
    let named =
        settings.read("strategy", |node| node.choice(&[("timestamp", true), ("check", false)]))?;
    let by_time = match (named, settings.peek("updated_at"), settings.peek("check_cols")) {
        (Some(by_time), ..) => by_time,
        (None, Some(_), None) => true,
        (None, None, Some(_)) => false,
        _ if context.snapshots_by_time => true,
        _ => return Err(refuse("a snapshot needs a `strategy`: `timestamp` or `check`")),
    };
    let change = if by_time {
        let column = settings.read("updated_at", Node::identifier)?;
        SnapshotChange::Timestamp { updated_at: column.unwrap_or_else(|| "updated_at".into()) }
    } else {
        SnapshotChange::Check { columns: settings.read("check_cols", check_columns)?.flatten() }
    };

    deletes::skip_default(settings, &deletes::OF_MODELS);
    let older = settings.read("invalidate_hard_deletes", Node::flag)?;
    let invalidates = settings
        .read("hard_deletes", |node| node.choice(&[("ignore", false), ("invalidate", true)]))?;
    let hard_deletes = match invalidates.or(older) {
        Some(true) => HardDeletes::Invalidate,
        _ => HardDeletes::Ignore,
    };
    Ok(Snapshot { key, change, hard_deletes })
}

fn check_columns(node: &Node) -> Result<Option<Vec<alluvia_abi::Identifier>>> {
    if node.name().is_ok_and(|word| word.eq_ignore_ascii_case("all")) {
        return Ok(None);
    }
    match node.identifiers()? {
        columns if columns.is_empty() => Err(node.must_be("`all`, or one or more columns")),
        columns => Ok(Some(columns)),
    }
}

pub(super) fn on_schema_change(
    settings: &mut Settings<'_>,
    strategy: &Strategy,
) -> Result<OnSchemaChange> {
    use OnSchemaChange::{AppendNewColumns, Evolve, Fail, Ignore, Rebuild};
    let Some(node) = settings.take("on_schema_change")? else { return Ok(Fail) };
    if node.name()?.eq_ignore_ascii_case("sync_all_columns") {
        let why = "`sync_all_columns` is not supported, as it would drop columns and their data";
        return Err(node.invalid(why).with_hint("use `evolve`, which adds and widens columns"));
    }
    let modes = [
        ("fail", Fail),
        ("ignore", Ignore),
        ("append_new_columns", AppendNewColumns),
        ("evolve", Evolve),
        ("rebuild", Rebuild),
    ];
    let mode = node.choice(&modes)?;
    if *strategy != Strategy::Append || mode == Evolve {
        Ok(mode)
    } else if !settings.is_own(&node) || (mode == Fail && settings.format == Format::Header) {
        Ok(Fail)
    } else {
        let why = "\"on_schema_change\" is only supported for the \"merge\" and \
                   \"partition_overwrite\" incremental strategies";
        Err(node.invalid(why).with_hint(
            "use `on_schema_change: evolve`, which works with every strategy; \
             the other modes also work with `delete+insert` and with snapshots",
        ))
    }
}

fn cursor(
    settings: &mut Settings<'_>,
    model: &Model,
    strategy: &Strategy,
) -> Result<Option<Cursor>> {
    let lookback = settings.take("lookback")?;
    let Some(node) = settings.take("cursor")? else {
        let stray = lookback.filter(|node| settings.is_own(node));
        return stray
            .map_or(Ok(None), |node| Err(node.invalid("`lookback` needs a cursor's column")));
    };
    if model.partitions.is_some() || matches!(strategy, Strategy::PartitionOverwrite { .. }) {
        let why = "a `cursor` cannot go with `partitions` or `partition_overwrite`: \
                   it would replace whole partitions with some of their rows";
        return Err(node.invalid(why));
    }
    let lookback = lookback.as_ref().map(Lookback::read).transpose()?.unwrap_or_default();
    Ok(Some(Cursor { column: node.identifier()?, lookback }))
}
