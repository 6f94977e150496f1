//! Writes a model's `layout` as a Delta table's clustering, partitioning and properties.

use alluvia_plugin_sdk::dialect::{LayoutOptions, names};
use alluvia_plugin_sdk::{Identifier, Layout, Result};
use serde_json::Value as Json;

use super::DatabricksSql;
use super::literal::string;

pub(super) fn clauses(layout: &Layout) -> Result<String> {
    let known = ["cluster_by", "partition_by", "properties"];
    let (options, invalid) =
        (LayoutOptions::new(layout, "Databricks", &known)?, LayoutOptions::invalid);
    let columns = |by: Vec<&str>| {
        names(&DatabricksSql, &Vec::from_iter(by.into_iter().map(Identifier::from)))
    };
    let mut sql = String::from(" USING DELTA");
    match (options.names("cluster_by")?, options.names("partition_by")?) {
        (Some(_), Some(_)) => return Err(invalid("cluster_by", "given without `partition_by`")),
        (Some(by), None) => sql += &format!(" CLUSTER BY ({})", columns(by)),
        (None, Some(by)) => sql += &format!(" PARTITIONED BY ({})", columns(by)),
        (None, None) => {}
    }
    if let Some(given) = layout.get("properties") {
        let list =
            properties(given).ok_or_else(|| invalid("properties", "a map of plain values"))?;
        if !list.is_empty() {
            sql += &format!(" TBLPROPERTIES ({})", list.join(", "));
        }
    }
    Ok(sql)
}

fn properties(given: &Json) -> Option<Vec<String>> {
    let property = |(name, value): (&String, &Json)| {
        let value = match value {
            Json::String(text) => text.clone(),
            Json::Bool(_) | Json::Number(_) => value.to_string(),
            _ => return None,
        };
        Some(format!("{} = {}", string(name), string(&value)))
    };
    given.as_object()?.iter().map(property).collect()
}
