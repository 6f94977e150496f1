//! Rewrites Rill's sources that have a `path` or a `uri` as models with `files` or a query.

use super::keys::is_among;
use super::node::Node;
use super::reader::{FORMATS, FileReader, format_of, map};
use super::reader_call::pattern_call;
use super::yaml;
use crate::Result;

/// Leaves alone any file but that of such a source with no SQL.
pub(super) fn rewrite(model: &mut Node, target: &str, has_sql_file: bool) -> Result<()> {
    let Ok(mut source) = model.clone().for_target(target) else { return Ok(()) };
    let is_off = source.get("enabled").is_some_and(|node| node.flag().ok() == Some(false));
    if has_sql_file || is_off || source.get("sql").or(source.get("files")).is_some() {
        return Ok(());
    }
    let Some(path) = source.get("path").or(source.get("uri")).cloned() else { return Ok(()) };
    let address =
        Some(path.name()?).filter(|it| it.starts_with("http://") || it.starts_with("https://"));
    let named = |key: &str, node: Node| Node { key: key.to_owned(), ..node };
    let mut entries = vec![named("glob", path)];
    // In Rill, this connector says where the files are stored, not where a query runs.
    let store = source.remove("connector");
    let is_store =
        |node: &Node| !is_among(&node.name().unwrap_or_default(), "local_file duckdb https http");
    entries.extend(store.filter(is_store));
    entries
        .extend(["format", "hive_partitioning"].into_iter().filter_map(|key| source.remove(key)));
    let nested = source.remove("csv").and_then(|mut csv| csv.remove("delimiter"));
    entries.extend(source.remove("csv.delimiter").or(nested).map(|node| named("delim", node)));
    for option in source.remove("duckdb").as_ref().map_or(Ok(&[][..]), Node::entries)? {
        // Rill pastes these values into SQL. YAML parses SQL's string, list and struct constants the same way.
        let text = option.text().ok().filter(|text| text.starts_with(['\'', '[', '{']));
        let constant = text.and_then(|text| yaml::parse(&text, &option.location).ok());
        entries.push(named(&option.key, constant.unwrap_or_else(|| option.clone())));
    }
    let _ = (source.remove("path"), source.remove("uri"));
    let files = map("files", &source, entries);
    let files = match address {
        Some(address) => web_query(&address, files, &mut source)?,
        None => files,
    };
    source.merge(map("", &files, vec![files.clone()]));
    *model = source;
    Ok(())
}

/// A web address cannot be listed as files, so a query reads it. This gives the model's `sql`.
fn web_query(address: &str, mut block: Node, source: &mut Node) -> Result<Node> {
    if let Some(node) = source.get("headers").or(block.get("connector")) {
        return Err(node
            .invalid(format!("`{}` is not supported for a web address", node.key))
            .with_hint("read it with a query, as in `sql: FROM read_csv('https://…')`, after a `pre_exec` that makes a secret"));
    }
    block.remove("glob");
    let named = block.remove("format").map(|node| node.choice(&FORMATS)).transpose()?;
    let format = named.or_else(|| format_of(address.split(['?', '#']).next()?));
    let format = format
        .ok_or_else(|| block.invalid("this address needs a `format`: csv, json or parquet"))?;
    let mut reader = FileReader::new(format);
    block.entries()?.iter().try_for_each(|entry| reader.add_option(entry))?;
    let call = pattern_call(&format!("read_{}", format.name()), address, &reader.options);
    let own =
        serde_json::json!({"materialize": true, "connector": super::drivers::IMPLICIT_CONNECTOR});
    source.merge(Node::from_json("", own, &block.location));
    Ok(Node::from_json("sql", format!("SELECT * FROM {call}").into(), &block.location))
}
