//! Writes a model's `layout` as the clauses that partition and cluster its table.

use alluvia_plugin_sdk::dialect::{LayoutOptions, list};
use alluvia_plugin_sdk::{Layout, Result};

use super::quoted;

pub(super) fn clauses(layout: &Layout) -> Result<String> {
    let options = LayoutOptions::new(layout, "BigQuery", &["partition_by", "cluster_by"])?;
    let mut sql = String::new();
    if let Some(by) =
        options.text("partition_by", "a date column, or SQL such as DATE(event_time)")?
    {
        let by = if by.contains(['(', '`']) { by.to_owned() } else { quoted(&by.into()) };
        sql += &format!(" PARTITION BY {by}");
    }
    if let Some(names) = options.names("cluster_by")? {
        if names.len() > 4 {
            return Err(LayoutOptions::invalid("cluster_by", "one to four names of columns"));
        }
        sql += &format!(" CLUSTER BY {}", list(&names, ", ", |&name| Ok(quoted(&name.into())))?);
    }
    Ok(sql)
}
