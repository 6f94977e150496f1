//! Rewrites what only Rill accepts in a model's YAML as ordinary settings.

use super::model::Model;
use super::node::Node;
use super::settings::Settings;
use super::yaml;
use crate::{Location, Result};

/// The parts of a fingerprint that only an incremental model has.
const INCREMENTAL_PARTS: [&str; 3] = ["incremental_strategy", "unique_key", "partition_by"];

/// Parses a file in which a value that starts with `{{` may lack its quotes.
pub(super) fn parse(text: &str, start: &Location) -> Result<Node> {
    yaml::parse(text, start)
        .or_else(|error| yaml::parse(&with_quotes(text), start).map_err(|_| error))
}

fn with_quotes(text: &str) -> String {
    // The indent of the key whose value is still going on. Its lines are text, whatever they look like.
    let mut open = None;
    let quote = |line: &str| {
        let indent = line.len() - line.trim_start_matches([' ', '-']).len();
        if line.trim().is_empty() || open.is_some_and(|open| indent > open) {
            return line.to_owned();
        }
        let entry = line.split_once(": ").map(|(key, value)| (key, value.trim()));
        let entry = entry.filter(|(key, value)| {
            !value.is_empty() && !key.contains('#') && !value.starts_with(['#', '&'])
        });
        open = entry.map(|_| indent);
        let Some((key, value)) = entry.filter(|(_, value)| value.starts_with("{{")) else {
            return line.to_owned();
        };
        let tags_end = value.rfind("}}").unwrap_or(0);
        let end = value[tags_end..].find(" #").map_or(value.len(), |at| tags_end + at);
        format!("{key}: '{}'", value[..end].trim_end().replace('\'', "''"))
    };
    Vec::from_iter(text.split('\n').map(quote)).join("\n")
}

/// Rill writes each partition by the model's strategy, even in a model that is not incremental. So this makes such a
/// model incremental, and says whether it did, in which case [`rebuild_each_run`] must follow.
pub(super) fn apply_strategy(settings: &mut Settings<'_>) -> Result<bool> {
    let is_incremental =
        settings.peek("incremental").map(|node| settings.resolve(node)?.flag()).transpose()?;
    let strategy = settings.peek("incremental_strategy").and_then(|node| node.name().ok());
    let has = |key| settings.peek(key).is_some();
    let replaces_rows = match strategy.as_deref() {
        Some("partition_overwrite") => has("partition_by"),
        Some("merge") => has("unique_key"),
        Some(_) => false,
        None => has("partition_by") || has("unique_key"),
    };
    let has_other_kind = ["cursor", "snapshot", "materialized"].into_iter().any(has);
    let applies =
        replaces_rows && has("partitions") && is_incremental != Some(true) && !has_other_kind;
    if applies {
        settings.set(
            "incremental",
            &Node::from_json("incremental", true.into(), &settings.location.clone()),
        );
    }
    Ok(applies)
}

/// Its fingerprint stays that of a table, so that the models which read it are not rebuilt.
pub(super) fn rebuild_each_run(model: &mut Model) {
    model.full_refresh = Some(true);
    model.fingerprint.retain(|part, _| !INCREMENTAL_PARTS.contains(&part.as_str()));
    model.fingerprint.insert("materialized".to_owned(), "table".to_owned());
}
