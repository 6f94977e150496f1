//! Gives a table the columns and rows of a stage, in one atomic job.

use alluvia_plugin_sdk::http::{Http, Method, Repeat};
use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Layout, Result, TableName};
use serde_json::{Map, Value as Json, json};

use super::{policies, table};
use crate::api::Api;
use crate::api::jobs::{self, Scope};
use crate::api::wire::{Dataset, Table, TableRef};
use crate::dialect::GoogleSql;
use crate::dialect::layout::{STAGE_EXPIRY_DAYS, TableOptions};
use crate::types;

const DAY_MILLISECONDS: f64 = 86_400_000.0;

/// A copy scans nothing and keeps the table's grants, but drops its policies. A table that has any is filled by a query.
pub(crate) fn replace(
    api: &Api,
    name: &TableName,
    stage: &TableName,
    layout: &Layout,
) -> Result<()> {
    let options = TableOptions::read(layout)?;
    let missing = || Error::new(ErrorKind::Sql, format!("the stage {stage} does not exist"));
    let (new, old) = (table(api, stage)?.ok_or_else(missing)?, table(api, name)?);
    if old.is_none() && !stage.is_stage() {
        check_unguarded(api, stage, &new)?;
    }
    let destination = TableRef::new(&api.config.project, name)?;
    let expiry = options.partition_expiration_days.map(milliseconds);
    let mut is_guarded = false;
    if let Some(old) = &old {
        check_partitioning(name, old, &new)?;
        is_guarded = check_policies(api, name, old, &new)?;
        // This comes first, or new rows could expire by the old setting.
        let mut changes = changes(old, &options, expiry.clone());
        if old.clustering != new.clustering {
            changes.insert("clustering".into(), new.clustering.clone());
        }
        patch(api, &destination, &changes)?;
    }
    let scope = Scope { location: new.location.clone(), ..Scope::default() };
    let (kind, mut job) = if is_guarded {
        let sql = format!("SELECT * FROM {}", GoogleSql::of(&api.config).table(stage));
        let mut job = scope.job(api, &sql);
        job["query"]["writeDisposition"] = "WRITE_TRUNCATE_DATA".into();
        ("query", job)
    } else {
        let source = TableRef::new(&api.config.project, stage)?;
        let copy = json!({"sourceTables": [source], "writeDisposition": "WRITE_TRUNCATE"});
        ("copy", json!({"copy": copy, "labels": scope.labels(api)}))
    };
    job[kind]["destinationTable"] = json!(destination);
    if let Some(key) = new.kms_key().or(old.as_ref().and_then(Table::kms_key)) {
        job[kind]["destinationEncryptionConfiguration"] = json!({"kmsKeyName": key});
    }
    jobs::run(api, &scope, &job)?;
    let Some(made) = table(api, name)? else { return Ok(()) };
    // A copy may bring the stage's expiry, in place of the one that the table had or would have been given.
    let is_of_stage = |table: &Table| *table.expiry() == milliseconds(STAGE_EXPIRY_DAYS);
    let expiry = match (expiry, old.filter(|old| !is_of_stage(old))) {
        (None, Some(old)) if is_of_stage(&made) => Some(old.expiry().clone()),
        (None, None) if is_of_stage(&made) => {
            let dataset = api.find::<Dataset>(&destination.dataset.path())?;
            Some(dataset.unwrap_or_default().default_partition_expiration_ms)
        }
        (given, _) => given,
    };
    let changes = changes(&made, &options, expiry);
    if changes.is_empty() {
        return Ok(());
    }
    patch(api, &destination, &changes)?;
    // The look-up notes whether the table now requires a filter.
    table(api, name).map(drop)
}

fn milliseconds(days: f64) -> Json {
    format!("{:.0}", days * DAY_MILLISECONDS).into()
}

fn check_partitioning(name: &TableName, old: &Table, new: &Table) -> Result<()> {
    let (old, new) = (partitioning(old), partitioning(new));
    if old == new {
        return Ok(());
    }
    let message = format!(
        "{name} is partitioned by {old}, and BigQuery cannot replace it in one step with a table \
         that is partitioned by {new}"
    );
    Err(Error::new(ErrorKind::Sql, message)
        .with_hint("make `layout.partition_by` match the table, or drop the table and run again"))
}

/// A renamed model's own table is copied too, and its rows must not come out from under their policies.
fn check_unguarded(api: &Api, name: &TableName, table: &Table) -> Result<()> {
    let policies = policies::of(api, name, table)?;
    if policies.is_empty() {
        return Ok(());
    }
    let message = format!("a copy of {name} might lose {}", policies.join(", "));
    Err(Error::new(ErrorKind::Sql, message)
        .with_hint("keep the table's name, with `alias` or `output.table` in the renamed model"))
}

/// Gives whether the table has policies, which it keeps only if it keeps its columns.
fn check_policies(api: &Api, name: &TableName, old: &Table, new: &Table) -> Result<bool> {
    let policies = policies::of(api, name, old)?;
    let columns =
        |table: &Table| Vec::from_iter(table.schema.fields.iter().map(types::table_column));
    if policies.is_empty() || columns(old) == columns(new) {
        return Ok(!policies.is_empty());
    }
    let message = format!(
        "replacing {name} with a table of other columns would drop {}",
        policies.join(", ")
    );
    Err(Error::new(ErrorKind::Sql, message).with_hint(
        "alter the table to have the model's columns, in order; or drop it, run again, and set its \
         policies anew",
    ))
}

/// The options that the table lacks. Those that the layout leaves out stay, since someone may have set them by hand.
fn changes(table: &Table, options: &TableOptions, expiry: Option<Json>) -> Map<String, Json> {
    let mut changes = Map::new();
    let requires = table.column_to_filter().is_some();
    if options.require_partition_filter.is_some_and(|wanted| wanted != requires) {
        changes.insert("requirePartitionFilter".into(), (!requires).into());
    }
    if let (Some(expiry), Json::Object(now)) = (expiry, &table.time_partitioning)
        && *table.expiry() != expiry
    {
        let mut wanted = now.clone();
        wanted.remove("requirePartitionFilter");
        wanted.insert("expirationMs".into(), expiry);
        changes.insert("timePartitioning".into(), wanted.into());
    }
    if options.labels.iter().any(|(name, value)| table.labels[name] != *value) {
        changes.insert("labels".into(), json!(options.labels));
    }
    changes
}

fn patch(api: &Api, table: &TableRef, changes: &Map<String, Json>) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let url = api.config.url(&table.path());
    let patch = |http: &Http| http.request(Method::PATCH, &url).json(changes).repeat(Repeat::Safe);
    api.fetch::<Json>(patch).map(drop)
}

fn partitioning(table: &Table) -> String {
    let (time, range) = (&table.time_partitioning, &table.range_partitioning);
    match (time["type"].as_str(), range["field"].as_str()) {
        (Some(unit), _) => {
            format!("{} of {}", unit.to_lowercase(), time["field"].as_str().unwrap_or("arrival"))
        }
        (None, Some(column)) => {
            let bound = |name: &str| range["range"][name].as_str().unwrap_or("0");
            format!("{column} from {} to {} by {}", bound("start"), bound("end"), bound("interval"))
        }
        (None, None) => "nothing".to_owned(),
    }
}
