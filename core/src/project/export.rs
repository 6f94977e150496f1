//! Reads `export`, which keeps a model's rows as Parquet files in a folder or a bucket.

use alluvia_abi::Identifier;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::keys::check_strictly;
use super::model::Bucket;
use super::node::Node;
use super::settings::Settings;
use crate::Result;

pub(super) const KEYS: &str = "path partition_by connector";

/// It is no part of a model's fingerprint, since it does not decide the table's rows.
#[derive(Clone, Debug)]
pub(crate) struct Export {
    /// A folder or a URI, with no closing slash.
    pub path: String,
    /// The storage connector, if the URI's scheme does not settle it.
    pub connector: Option<String>,
    /// The name of each level of folders, with its SQL expression unless it is a column. If there is no list, the model's
    /// own partitions or batches are the files.
    pub partition_by: Option<Vec<(Identifier, Option<String>)>>,
}

impl Export {
    pub(crate) fn bucket(&self) -> Option<Bucket<'_>> {
        Bucket::of(&self.path)
    }

    /// The export of one table of a mirror. Its name comes from the source, and must not lead to another folder.
    pub(super) fn below(&self, table: &Identifier) -> Self {
        const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
        let path = format!("{}/{}", self.path, utf8_percent_encode(table.as_str(), UNSAFE));
        Self { path, ..self.clone() }
    }
}

pub(super) fn read(settings: &mut Settings<'_>) -> Result<Option<Export>> {
    let Some(block) = settings.take("export")? else { return Ok(None) };
    if block.is_map() {
        check_strictly(&block, KEYS)?;
    } else if block.flag() == Ok(false) {
        return Ok(None);
    }
    let unplaced = || {
        block.invalid("`export` needs a `path`").with_hint(
            "write `export: exports/orders`, or `export: {path: s3://bucket/orders, partition_by: day}`",
        )
    };
    let written = if block.is_map() { block.get("path") } else { Some(&block) };
    let written = written.filter(|node| node.flag().is_err()).ok_or_else(unplaced)?;
    let export = Export {
        path: path(written)?,
        connector: block.read("connector", Node::name)?,
        partition_by: block.read("partition_by", partition_by)?,
    };
    match block.get("connector") {
        Some(node) if export.bucket().is_none() => Err(node
            .invalid("a local folder needs no `connector`")
            .with_hint("remove it, or give `path` a URI such as s3://bucket/orders")),
        _ => Ok(Some(export)),
    }
}

fn path(node: &Node) -> Result<String> {
    let written = node.name()?;
    let path = written.strip_prefix("file://").unwrap_or(&written).trim_end_matches('/');
    let is_odd = |part: &str| ["", ".", ".."].contains(&part);
    let has_odd_key = Bucket::of(path)
        .is_some_and(|bucket| !bucket.pattern.is_empty() && bucket.pattern.split('/').any(is_odd));
    if path.is_empty() || path.ends_with(':') || path.contains(['*', '?']) || has_odd_key {
        return Err(node.must_be("a folder or a URI, such as exports/orders or s3://bucket/orders"));
    }
    Ok(path.to_owned())
}

fn partition_by(node: &Node) -> Result<Vec<(Identifier, Option<String>)>> {
    let mut keys: Vec<(Identifier, _)> = Vec::new();
    for item in if node.is_map() { vec![node.clone()] } else { node.names()? } {
        if !item.is_map() {
            keys.push((item.identifier()?, None));
            continue;
        }
        for entry in item.entries()? {
            keys.push((entry.key.as_str().into(), Some(entry.name()?)));
        }
    }
    let is_unfit = |(at, (name, _)): (usize, &(Identifier, _))| {
        name.as_str().is_empty() || keys[..at].iter().any(|(earlier, _)| earlier.matches(name))
    };
    match keys.iter().enumerate().any(is_unfit) {
        true => Err(node.must_be("distinct columns, or names with their SQL expressions")),
        false => Ok(keys),
    }
}
