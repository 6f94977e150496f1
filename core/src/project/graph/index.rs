//! Finds models by their names, and by the names of their tables.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use alluvia_abi::{Identifier, TableName};

use super::OutsideTable;
use crate::project::{Files, Model, declared_name, invalid, is_same_table};
use crate::template::Reads;
use crate::{Location, Result};

pub(super) struct Index<'a> {
    files: &'a Files,
    by_name: HashMap<&'a str, usize>,
    /// The key is the connector and the table's name in lower case.
    by_table: HashMap<(&'a str, String), Vec<usize>>,
    default_schema: &'a dyn Fn(&str) -> Option<Identifier>,
    asked: RefCell<HashMap<String, Option<Identifier>>>,
}

impl<'a> Index<'a> {
    pub(super) fn new(
        files: &'a Files,
        default_schema: &'a dyn Fn(&str) -> Option<Identifier>,
    ) -> Result<Self> {
        let by_name =
            files.models.iter().enumerate().map(|(at, model)| (model.name.as_str(), at)).collect();
        let mut index = Self {
            files,
            by_name,
            by_table: HashMap::new(),
            default_schema,
            asked: RefCell::default(),
        };
        for (at, model) in files.models.iter().enumerate() {
            let (connector, table) = (model.output.as_str(), model.table.as_str());
            if let Some(first) = index.with_table(connector, model.schema.as_ref(), table, None) {
                let first = &files.models[first];
                let why = format!(
                    "`{}` and `{}` ({}) both write the table `{table}` on `{connector}`",
                    model.name, first.name, first.location
                );
                return Err(
                    invalid(&model.location, why).with_hint("give one another table or schema")
                );
            }
            index.by_table.entry((connector, table.to_lowercase())).or_default().push(at);
        }
        Ok(index)
    }

    /// A mirror's tables are known only at run time, so a name among them that has no model is no error yet.
    pub(super) fn named(&self, name: &str, location: &Location) -> Result<Option<usize>> {
        let mirror = self.files.mirrors.iter().find(|mirror| mirror.table_named(name).is_some());
        if let Some(mirror) = mirror {
            let exact = self.by_name.get(name).or(self.by_name.get(mirror.name.as_str())).copied();
            return Ok(
                exact.or_else(|| self.files.models.iter().position(|model| model.is_called(name)))
            );
        }
        self.by_name.get(name).copied().map(Some).ok_or_else(|| {
            if self.files.disabled.iter().any(|disabled| disabled == name) {
                return invalid(location, format!("the model `{name}` is not enabled"));
            }
            invalid(location, format!("there is no model `{name}`"))
                .suggest(name, self.by_name.keys().copied())
        })
    }

    /// Finds the model, other than `except`, that writes a table. No schema means the connector's default schema.
    fn with_table(
        &self,
        connector: &str,
        schema: Option<&Identifier>,
        table: &str,
        except: Option<usize>,
    ) -> Option<usize> {
        let candidates = self.by_table.get(&(connector, table.to_lowercase()))?;
        candidates
            .iter()
            .copied()
            .find(|at| Some(*at) != except && self.is_in(*at, connector, schema))
    }

    /// As [`with_table`](Self::with_table), or else the mirror that may turn out to have the table.
    fn writer_of(
        &self,
        connector: &str,
        schema: Option<&Identifier>,
        table: &str,
        except: Option<usize>,
    ) -> Option<usize> {
        let mirrors = self.files.mirrors.iter().filter(|mirror| mirror.output == connector);
        let mut unlisted =
            mirrors.filter_map(|mirror| self.by_name.get(mirror.name.as_str()).copied());
        let found = self.with_table(connector, schema, table, except);
        found.or_else(|| unlisted.find(|at| self.is_in(*at, connector, schema)))
    }

    /// The models whose tables a mirror, or a table of one, copies.
    pub(super) fn mirrored_by(&self, model: &'a Model) -> impl Iterator<Item = usize> {
        let (input, mirror) = (declared_name(&model.input), model.mirror());
        let others = mirror.into_iter().flat_map(|_| self.files.models.iter().enumerate());
        let writers = others.filter(move |(_, other)| {
            other.output == input && other.mirror().is_none_or(|it| !model.answers_to(&it.name))
        });
        writers.filter_map(move |(at, other)| {
            let usual = (self.default_schema)(input)?;
            let table = TableName::new(other.schema.as_ref().unwrap_or(&usual), &other.table);
            let is_copied = match model.mirrored_table() {
                Some(own) => is_same_table(&own.source.name, &table),
                None => mirror?.tables.iter().any(|pattern| pattern.matches(&table, &usual)),
            };
            is_copied.then_some(at)
        })
    }

    fn is_in(&self, model: usize, connector: &str, schema: Option<&Identifier>) -> bool {
        match (self.files.models[model].schema.as_ref(), schema) {
            (None, None) => true,
            (Some(own), Some(named)) => own.matches(named),
            (Some(only), None) | (None, Some(only)) => {
                let mut asked = self.asked.borrow_mut();
                let usual = asked
                    .entry(connector.to_owned())
                    .or_insert_with(|| (self.default_schema)(connector));
                usual.as_ref().is_some_and(|usual| usual.matches(only))
            }
        }
    }

    pub(super) fn outside(
        &self,
        connector: &str,
        parts: &[String],
        own: usize,
    ) -> Option<OutsideTable> {
        let (schema, name) = match parts {
            [name] => (None, name.clone()),
            [schema, name] => (Some(schema.clone()), name.clone()),
            _ => return None,
        };
        let written =
            self.writer_of(connector, schema.clone().map(Into::into).as_ref(), &name, Some(own));
        written.is_none().then(|| OutsideTable { connector: connector.to_owned(), schema, name })
    }

    /// The models, other than `own`, that write these tables.
    pub(super) fn writers(
        &self,
        tables: &BTreeSet<Vec<String>>,
        connector: &str,
        own: Option<usize>,
    ) -> impl Iterator<Item = usize> {
        tables.iter().filter_map(move |parts| match &parts[..] {
            [table] => self.writer_of(connector, None, table, own),
            [schema, table] => self.writer_of(connector, Some(&schema.as_str().into()), table, own),
            _ => None,
        })
    }

    pub(super) fn models_in(
        &self,
        reads: &Reads,
        connector: &str,
        own: Option<usize>,
    ) -> Result<BTreeSet<usize>> {
        let tables = self.writers(&reads.tables, connector, own);
        let named =
            reads.refs.iter().filter_map(|(name, location)| self.named(name, location).transpose());
        named.chain(tables.map(Ok)).collect()
    }
}
