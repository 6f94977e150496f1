//! Reads `sources.yml`, in KelpMesh's flat form or dbt's nested one.

use super::connectors::resolve;
use super::node::Node;
use crate::Result;
use crate::template::{Renderer, Source};

pub(super) fn parse(list: &Node, renderer: &Renderer) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for item in list.items() {
        let name = item.read("name", Node::name)?;
        let name = name.ok_or_else(|| item.invalid("a source needs a `name`"))?;
        let table = item.read("table", Node::name)?;
        let schema = item.get("schema_name").or_else(|| item.get("schema"));
        let mut qualifiers: Result<Vec<_>> = item
            .get("database")
            .into_iter()
            .chain(schema)
            .map(|node| resolve(node, renderer)?.name())
            .collect();
        // Without a schema, dbt uses the source's name as one, while KelpMesh leaves the table unqualified.
        if let Ok(parts) = &mut qualifiers
            && schema.is_none()
            && (table.is_none() || !parts.is_empty())
        {
            parts.push(name.clone());
        }
        let source = |table, identifier| Source {
            name: name.clone(),
            table,
            identifier,
            qualifiers: qualifiers.clone(),
        };
        sources.push(source(table, None));
        for table in item.items_of("tables") {
            let identifier = table.get("identifier").map(|node| resolve(node, renderer)?.name());
            sources.push(source(table.read("name", Node::name)?, identifier.transpose()?));
        }
    }
    Ok(sources)
}
