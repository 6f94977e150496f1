//! Rewrites the `-- key: value` lines that only KelpMesh has as ordinary settings.

use std::path::Path;

use super::super::folder::stem;
use super::super::node::{Content, Node};
use super::super::sql_model::SqlFile;
use crate::template::{Call, with_calls_replaced};
use crate::{Location, Result, Warning};

const BY_TIME_RANGE: &str = "incremental_by_time_range";

/// The `key: value` comments at the top of a file. Their keys are in lower case.
pub(super) struct Comments(Vec<Node>);

impl Comments {
    pub(super) fn of(sql: &str, path: &Path) -> Self {
        Self::after("--", sql, path)
    }

    pub(super) fn after(sign: &str, text: &str, path: &Path) -> Self {
        let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
        let comments = lines.map_while(|(number, line)| Some((number, line.strip_prefix(sign)?)));
        let entry = |(number, comment): (usize, &str)| {
            let (key, value) = comment.split_once(':').filter(|(_, value)| !value.is_empty())?;
            let location = Location::new(path, Some(number));
            Some(Node::from_json(&key.trim().to_lowercase(), value.trim().into(), &location))
        };
        Self(comments.filter_map(entry).collect())
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.0.iter().rfind(|node| node.key == key)
    }

    pub(super) fn is_by_time_range(&self) -> bool {
        self.get("materialized").is_some_and(|node| says(node, BY_TIME_RANGE))
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.get("enabled").is_some_and(|node| node.flag().is_ok_and(|is_on| !is_on))
    }
}

fn says(node: &Node, word: &str) -> bool {
    node.name().is_ok_and(|own| own.eq_ignore_ascii_case(word))
}

/// A bare `is_incremental()` becomes a tag here too, since the model's strategy depends on whether it has one.
pub(in crate::project) fn adapt_header(
    file: &mut SqlFile,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let mut as_tag =
        |call: &Call| call.arguments.is_empty().then(|| "{{ is_incremental() }}".to_owned());
    file.sql = file.sql.with_sql_edited(|sql| {
        with_calls_replaced(sql, &|name| name == "is_incremental", &mut as_tag)
    })?;
    let path = &file.sql.location().path;
    let (comments, header) = (Comments::of(file.sql.text(), path), &mut file.header);
    for key in ["pre_hook", "post_hook"] {
        join_lines(header, &comments, key);
    }
    let last = |key: &str| header.iter().rfind(|node| node.key == key).cloned();
    let (key, strategy, alias) = (last("unique_key"), last("incremental_strategy"), last("alias"));
    let mut warn =
        |node: &Node, why: String| warnings.push(Warning::new(why, Some(node.location.clone())));
    if let Some(node) = comments.get("contract").filter(|node| node.flag().is_ok_and(|is_on| is_on))
    {
        warn(
            node,
            "`contract` is not supported; `-- columns: {id: bigint}` enforces types".to_owned(),
        );
    }
    if let Some((node, table)) = versioned_table(&comments, &stem(path)).filter(|_| alias.is_none())
    {
        warn(
            node,
            format!(
                "`version` does not name the table; for KelpMesh's name, add `-- alias: {table}`"
            ),
        );
    }

    let Some(kind) = last("materialized") else { return Ok(()) };
    let mut set =
        |key: &str, value: &str| header.push(Node::from_json(key, value.into(), &kind.location));
    let time_column = comments.get("time_column").filter(|_| says(&kind, BY_TIME_RANGE));
    if says(&kind, "materialized_view") {
        set("materialized", "table");
    } else if says(&kind, "analysis") {
        set("enabled", "false");
    } else if says(&kind, "snapshot") && key.is_none() {
        set("unique_key", "id");
    } else if says(&kind, BY_TIME_RANGE) || says(&kind, "incremental") {
        set("materialized", "incremental");
        let merges = key.is_some() && strategy.as_ref().is_some_and(|node| says(node, "merge"));
        if let Some(column) = time_column.filter(|_| !merges) {
            // A range that is read twice must not be stored twice.
            set("incremental_strategy", "partition_overwrite");
            set("partition_by", &column.name()?);
        } else if let Some(key) =
            key.filter(|_| strategy.is_none() && comments.get("unique_key").is_some())
        {
            let why = "rows are merged by `unique_key`, where KelpMesh would append them; \
                       say which you mean with `-- incremental_strategy: merge` or `append`";
            warn(&key, why.to_owned());
        }
    }
    Ok(())
}

/// Makes one list of the comments that have this key, since each is a hook of its own.
fn join_lines(header: &mut Vec<Node>, comments: &Comments, key: &str) {
    let is_line = |node: &Node| {
        node.key == key
            && comments.0.iter().any(|own| own.key == key && own.location == node.location)
    };
    let lines = Vec::from_iter(header.extract_if(.., |node| is_line(node)));
    if let Some(first) = lines.first() {
        let content = Content::List(lines.iter().flat_map(Node::items).cloned().collect());
        header.insert(0, Node { content, ..first.clone() });
    }
}

/// The table that KelpMesh gives a model with a `version`, if that is not the model's name.
fn versioned_table<'a>(comments: &'a Comments, name: &str) -> Option<(&'a Node, String)> {
    let node = comments.get("version")?;
    let unversioned = name.rsplit_once("_v").filter(|(_, number)| number.parse::<u32>().is_ok());
    let base = comments.get("defined_in").and_then(|node| node.name().ok());
    let base = base.as_deref().or(unversioned.map(|(base, _)| base)).unwrap_or(name);
    Some((node, format!("{base}_v{}", node.count().ok()?))).filter(|(_, table)| table != name)
}
