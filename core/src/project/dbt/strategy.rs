//! Says in our settings how dbt materializes a resource.

use std::sync::LazyLock;

use alluvia_abi::Identifier;
use regex_lite::{Captures, Regex};
use serde_json::{Value as Json, json};

use super::models::Header;
use super::{items, object, text, texts};
use crate::project::node::Node;
use crate::project::{
    Key, Materialization, MergeOptions, Model, OnSchemaChange, Strategy, UpdateColumns, invalid,
};
use crate::template::dbt::{Dialect, Kind, Resource};
use crate::{Error, Result, Warning};

/// Settings of a merge that change its rows, and that we have no equal of.
const UNSUPPORTED: [&str; 8] = [
    "merge_clauses",
    "merge_update_condition",
    "merge_update_set_expressions",
    "merge_on_using_columns",
    "matched_condition",
    "not_matched_condition",
    "not_matched_by_source_action",
    "partitions",
];

fn get<'a>(resource: &'a Resource, key: &str) -> &'a Json {
    resource.config.get(key).unwrap_or(&Json::Null)
}

fn unsupported(resource: &Resource, what: String) -> Error {
    invalid(&resource.location, format!("{what} is not supported"))
        .with_hint("build it with dbt, and leave it out here with --exclude")
}

pub(super) fn settings(
    resource: &Resource,
    dialect: &Dialect,
    warnings: &mut Vec<Warning>,
) -> Result<Header> {
    let settings = match (resource.kind, resource.configured("materialized").unwrap_or("view")) {
        (Kind::Seed, _) => json!({"materialized": "table"}),
        (Kind::Snapshot, _) => snapshot(resource)?,
        (_, kind @ ("view" | "table")) => json!({"materialized": kind}),
        (_, "incremental") => incremental(resource, dialect)?,
        (_, "materialized_view") => {
            let why = "a `materialized_view` is built as a table, which only a run refreshes";
            warnings.push(Warning::new(why, Some(resource.location.clone())));
            json!({"materialized": "table"})
        }
        (_, other) => return Err(unsupported(resource, format!("the materialization `{other}`"))),
    };
    let mut settings = object(&settings);
    settings.extend(
        resource.configured("event_time").map(|column| ("event_time".to_owned(), column.into())),
    );
    Ok(settings)
}

/// The snapshot's own query works out its versions, so what is left to do is to merge them.
fn snapshot(resource: &Resource) -> Result<Json> {
    let needed = match resource.configured("strategy") {
        Some("timestamp") => "updated_at",
        Some("check") => "check_cols",
        Some(other) => {
            return Err(unsupported(resource, format!("the snapshot strategy `{other}`")));
        }
        None => "strategy",
    };
    if let Some(key) =
        [needed, "unique_key"].into_iter().find(|key| items(get(resource, key)).is_empty())
    {
        return Err(invalid(&resource.location, format!("the snapshot needs `{key}`")));
    }
    let name =
        |label: &str| text(&get(resource, "snapshot_meta_column_names")[label]).unwrap_or_default();
    let end = name("dbt_valid_to");
    let no_end = text(get(resource, "dbt_valid_to_current"))
        .map(|value| format!(" or target.{end} = {value}"));
    Ok(json!({
        "materialized": "incremental",
        "incremental_strategy": "merge",
        "unique_key": [name("dbt_scd_id")],
        "merge_update_columns": [end],
        "incremental_predicates": [format!("(target.{end} is null{})", no_end.unwrap_or_default())],
    }))
}

fn incremental(resource: &Resource, dialect: &Dialect) -> Result<Json> {
    if let Some(key) = UNSUPPORTED.into_iter().find(|key| !get(resource, key).is_null()) {
        return Err(unsupported(resource, format!("the setting `{key}`")));
    }
    let named = resource.configured("incremental_strategy").filter(|name| *name != "default");
    let keys = keys(resource);
    let mut settings = match named.unwrap_or(&dialect.conventions.strategy) {
        "append" => json!({"incremental_strategy": "append"}),
        "merge" | "delete+insert" if keys.is_empty() => json!({"incremental_strategy": "append"}),
        "merge" | "delete+insert" if keys.iter().any(|key| key.contains(['(', '|', '+'])) => {
            return Err(unsupported(resource, "an expression as `unique_key`".to_owned())
                .with_hint("select it as a column, and name that"));
        }
        "delete+insert" => json!({"incremental_strategy": "delete+insert", "unique_key": keys}),
        "merge" => {
            let columns = |key| Some(texts(get(resource, key))).filter(|names| !names.is_empty());
            json!({
                "incremental_strategy": "merge",
                "unique_key": keys,
                "merge_update_columns": columns("merge_update_columns"),
                "merge_exclude_columns": columns("merge_exclude_columns"),
                "incremental_predicates": predicates(resource),
            })
        }
        "insert_overwrite" => match dialect.call(
            resource,
            "alluvia_partition_by",
            &[resource.config.clone().into()],
        )? {
            Json::Array(several) if several.len() > 1 => {
                json!({"incremental_strategy": "delete+insert", "unique_key": several})
            }
            none if items(&none).is_empty() => {
                return Err(unsupported(
                    resource,
                    "`insert_overwrite` with no `partition_by`".to_owned(),
                )
                .with_hint("make the model a table"));
            }
            by => json!({"incremental_strategy": "partition_overwrite", "partition_by": by}),
        },
        "microbatch" => {
            let [size, begin, lookback] =
                ["batch_size", "begin", "lookback"].map(|key| get(resource, key));
            json!({"incremental_strategy": "microbatch", "batch_size": size, "begin": begin, "lookback": lookback})
        }
        other => return Err(unsupported(resource, format!("the incremental strategy `{other}`"))),
    };
    settings["materialized"] = "incremental".into();
    Ok(settings)
}

fn keys(resource: &Resource) -> Vec<String> {
    let written = texts(get(resource, "unique_key"));
    let keys = written.iter().flat_map(|key| key.split(',')).map(str::trim);
    keys.filter(|key| !key.is_empty()).map(str::to_owned).collect()
}

/// The merge of each batch of a `microbatch` model that has a key.
fn batch_merge(resource: &Resource) -> Option<MergeOptions> {
    let columns = |key| Vec::from_iter(texts(get(resource, key)).into_iter().map(Identifier::from));
    let update = match (columns("merge_update_columns"), columns("merge_exclude_columns")) {
        (only, _) if !only.is_empty() => UpdateColumns::Only(only),
        (_, except) if !except.is_empty() => UpdateColumns::Except(except),
        _ => UpdateColumns::All,
    };
    let key = Key::new(keys(resource).into_iter().map(Identifier::from).collect())?;
    Some(MergeOptions {
        key,
        latest_by: None,
        delete_when: None,
        update,
        predicates: predicates(resource),
    })
}

/// The conditions on the rows that a write may replace, with our names for its two sides.
fn predicates(resource: &Resource) -> Vec<String> {
    static SIDES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(dbt_internal_dest|dbt_incremental_target|(dbt_internal_source))\.")
            .expect("the pattern is valid")
    });
    let written =
        ["predicates", "incremental_predicates"].map(|key| texts(get(resource, key))).concat();
    let side = |found: &Captures<'_>| {
        if found.get(2).is_some() { "batch." } else { "target." }
    };
    written.iter().map(|sql| SIDES.replace_all(sql, side).into_owned()).collect()
}

/// Gives a model the habits of dbt that no setting of ours asks for.
pub(super) fn loosen(model: &mut Model, resource: &Resource, dialect: &Dialect) -> Result<()> {
    let Materialization::Incremental(incremental) = &mut model.materialization else {
        return Ok(());
    };
    if model.follow.is_some() {
        return Ok(());
    }
    let mode = Node::from_json(
        "on_schema_change",
        get(resource, "on_schema_change").clone(),
        &resource.location,
    );
    incremental.on_schema_change = match resource.kind {
        Kind::Snapshot => OnSchemaChange::AppendNewColumns,
        _ if mode.is_null() => OnSchemaChange::Ignore,
        _ => mode.choice(&[
            ("ignore", OnSchemaChange::Ignore),
            ("fail", OnSchemaChange::Fail),
            ("append_new_columns", OnSchemaChange::AppendNewColumns),
            ("sync_all_columns", OnSchemaChange::SyncAllColumns),
        ])?,
    };
    if model.batches.is_some()
        && dialect.conventions.merges_batches
        && let Some(merge) = batch_merge(resource)
    {
        incremental.strategy = Strategy::Merge(merge);
    }
    match &mut incremental.strategy {
        Strategy::Merge(merge) => merge.key.is_loose = true,
        Strategy::DeleteInsert { key, predicates: own }
            if resource.configured("incremental_strategy") != Some("insert_overwrite") =>
        {
            (key.is_loose, *own) = (true, predicates(resource));
        }
        _ => {}
    }
    // `ref` and `source` filter the inputs themselves, since a template may ask for one unfiltered.
    model.batches.iter_mut().for_each(|batches| batches.filters_inputs = false);
    Ok(())
}
