//! Turns a model's `layout` into a table's distribution and sort keys.

use alluvia_plugin_sdk::dialect::LayoutOptions;
use alluvia_plugin_sdk::{Layout, Result};

use super::name;

pub(super) fn attributes(layout: &Layout) -> Result<String> {
    let options = LayoutOptions::new(layout, "Redshift", &["dist", "sort", "sort_type"])?;
    let word = |key| options.text(key, "one word").map(|word| word.map(str::to_ascii_lowercase));
    let dist = match word("dist")?.as_deref() {
        None => String::new(),
        Some(style @ ("all" | "even" | "auto")) => format!(" DISTSTYLE {}", style.to_uppercase()),
        Some(column) => format!(" DISTSTYLE KEY DISTKEY ({})", name(column)),
    };
    let style = match word("sort_type")?.as_deref() {
        None | Some("compound") => "COMPOUND",
        Some("interleaved") => "INTERLEAVED",
        Some(_) => return Err(LayoutOptions::invalid("sort_type", "`compound` or `interleaved`")),
    };
    let Some(columns) = options.list("sort")? else { return Ok(dist) };
    if columns.is_empty() {
        return Err(LayoutOptions::invalid("sort", "a column's name, or a list of names"));
    }
    let columns: Vec<_> = columns.into_iter().map(name).collect();
    Ok(format!("{dist} {style} SORTKEY ({})", columns.join(", ")))
}
