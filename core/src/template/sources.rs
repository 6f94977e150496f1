//! Finds the table that `source('name', 'table')` stands for.

use crate::Result;

/// A source, or one of its tables, as `sources.yml` lists it.
pub(crate) struct Source {
    pub name: String,
    /// The name that templates know the table by.
    pub table: Option<String>,
    /// Its name in the warehouse, if that differs.
    pub identifier: Option<String>,
    /// The database and the schema, where given. An error counts only when the source is used.
    pub qualifiers: Result<Vec<String>>,
}

#[derive(Default)]
pub(crate) struct Sources(pub Vec<Source>);

impl Sources {
    /// The parts of the table's name. A source that is not listed is taken for a schema.
    pub(super) fn parts(&self, name: &str, table: &str) -> Result<Vec<String>> {
        let named = || self.0.iter().filter(|source| source.name == name);
        let listed = named().find(|source| source.table.as_deref() == Some(table));
        let identifier = listed.and_then(|source| source.identifier.as_deref()).unwrap_or(table);
        let mut parts = match listed.or_else(|| named().next()) {
            Some(source) => source.qualifiers.clone()?,
            None => vec![name.to_owned()],
        };
        parts.push(identifier.to_owned());
        Ok(parts)
    }
}
