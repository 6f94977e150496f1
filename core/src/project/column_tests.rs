//! Makes queries of the tests that a `schema.yml` gives columns, in a project that is not dbt's.

use super::keys::is_among;
use super::manifest::Kind;
use super::node::{Content, Node};
use super::{Measure, Model, QueryTest};
use crate::template::{Language, Renderer, Template, jinja_string, verbatim};
use crate::{Result, Warning};

const OPTIONS: &str = "name description severity where warn_if error_if enabled config arguments column_name \
                       values quote to field model column";

/// A model, a seed or a table of a source.
pub(super) struct Subject {
    pub name: String,
    /// The Jinja that names its table.
    pub table: String,
    pub is_model: bool,
}

pub(super) struct ColumnTests<'a> {
    pub kind: Kind,
    pub models: &'a [Model],
    pub renderer: &'a Renderer,
    pub warnings: &'a mut Vec<Warning>,
    pub tests: &'a mut Vec<QueryTest>,
}

impl ColumnTests<'_> {
    /// Adds the tests of an `entry` and of its columns. One that cannot be read gives a warning.
    pub(super) fn add(&mut self, subject: &Subject, entry: &Node) {
        let columns = entry.items_of("columns");
        for (owner, column) in
            columns.iter().map(|column| (column, Some(column))).chain([(entry, None)])
        {
            for item in ["tests", "data_tests"]
                .into_iter()
                .filter_map(|key| owner.get(key))
                .flat_map(Node::items)
            {
                match self.test(subject, column, item) {
                    Ok(test) => self.tests.extend(test),
                    Err(error) => self.warnings.push(Warning::of("a test is not run", &error)),
                }
            }
        }
    }

    pub(super) fn has_model(&self, name: &str) -> bool {
        self.models.iter().any(|model| match model.is_whole_mirror() {
            true => model.table_named(name).is_some(),
            false => model.name == name,
        })
    }

    fn test(
        &mut self,
        subject: &Subject,
        column: Option<&Node>,
        item: &Node,
    ) -> Result<Option<QueryTest>> {
        let (kind, options) = split(item)?;
        if options.read("enabled", Node::flag)? == Some(false) {
            return Ok(None);
        }
        if !is_among(&kind, "not_null unique accepted_values relationships") {
            return Err(item.invalid(format!(
                "`{kind}` is none of `not_null`, `unique`, `accepted_values` and `relationships`; write it as a query in tests/"
            )));
        }
        for stray in options.entries()?.iter().filter(|entry| !is_among(&entry.key, OPTIONS)) {
            let why = format!("`{}` is ignored in a test", stray.key);
            self.warnings.push(Warning::new(why, Some(stray.location.clone())));
        }
        let name = column.and_then(|column| column.get("name")).or(options.get("column_name"));
        let name = name.ok_or_else(|| item.invalid(format!("`{kind}` needs a column")))?.name()?;
        let is_quoted = column.map_or(Ok(None), |column| column.read("quote", Node::flag))?;
        let value = self.column(&name, is_quoted == Some(true));
        let rows = match options.read("where", Node::name)? {
            Some(filter) => format!("(SELECT * FROM {} WHERE {filter}\n) AS tested", subject.table),
            None => subject.table.clone(),
        };
        let sql = match kind.as_str() {
            "not_null" => format!("SELECT * FROM {rows} WHERE {value} IS NULL"),
            "unique" => format!(
                "SELECT {value} AS repeated, COUNT(*) AS times FROM {rows} WHERE {value} IS NOT NULL \
                 GROUP BY {value} HAVING COUNT(*) > 1"
            ),
            "accepted_values" => {
                format!(
                    "SELECT {value} AS unexpected FROM {rows} WHERE {value} NOT IN ({})",
                    values(&options)?
                )
            }
            _ => {
                let (parent, field) = self.parent(&options)?;
                format!(
                    "SELECT child.orphan FROM (SELECT {value} AS orphan FROM {rows}) AS child \
                     LEFT JOIN (SELECT {field} AS known FROM {parent}) AS parent ON parent.known = child.orphan \
                     WHERE child.orphan IS NOT NULL AND parent.known IS NULL"
                )
            }
        };
        let sql = Template::parse(&sql, item.location.clone(), Language::Jinja)?;
        if let Some(stray) =
            self.renderer.reads(&sql, None).refs.into_keys().find(|name| !self.has_model(name))
        {
            return Err(item.invalid(format!("there is no model `{stray}`")));
        }
        let usual = Measure::any_row();
        let measure = Measure {
            warn_if: options.read("warn_if", Node::name)?.unwrap_or(usual.warn_if),
            error_if: options.read("error_if", Node::name)?.unwrap_or(usual.error_if),
            ..usual
        };
        let warn =
            options.read("severity", |node| node.choice(&[("error", false), ("warn", true)]))?;
        let name = options
            .read("name", Node::name)?
            .unwrap_or_else(|| format!("{kind}_{}_{name}", subject.name));
        Ok(Some(QueryTest {
            model: subject.is_model.then(|| subject.name.clone()),
            measure: Some(measure),
            warn: warn == Some(true),
            ..QueryTest::new(&name, sql)
        }))
    }

    /// KelpMesh quotes every name. Elsewhere, as in dbt, a name is SQL unless it asks for quotes.
    fn column(&self, name: &str, is_quoted: bool) -> String {
        if is_quoted || self.kind == Kind::KelpMesh { quoted_column(name) } else { verbatim(name) }
    }

    /// The table and the column that `relationships` refers to.
    fn parent(&self, options: &Node) -> Result<(String, String)> {
        let to = options.get("to").or(options.get("model"));
        let to = to.ok_or_else(|| options.invalid("`relationships` needs `to`"))?.name()?;
        let table = match &to {
            call if call.starts_with("ref(") || call.starts_with("source(") => {
                format!("{{{{ {call} }}}}")
            }
            name if self.has_model(name) => table_of(name),
            _ => to,
        };
        let field = options.get("field").or(options.get("column")).map(Node::name).transpose()?;
        let field = field.or_else(|| (self.kind == Kind::KelpMesh).then(|| "id".to_owned()));
        Ok((
            table,
            self.column(
                &field.ok_or_else(|| options.invalid("`relationships` needs `field`"))?,
                false,
            ),
        ))
    }
}

/// Splits a test into its kind and its options, which may also stand under `arguments` and `config`.
fn split(item: &Node) -> Result<(String, Node)> {
    let mut options = Node { content: Content::Map(Vec::new()), ..item.clone() };
    let Some((first, others)) = item.entries().unwrap_or_default().split_first() else {
        return Ok((item.name()?, options));
    };
    options.content = Content::Map(others.to_vec());
    if first.is_map() {
        options.merge(first.clone());
    } else if !first.is_null() {
        let values = Node { key: "values".to_owned(), ..first.clone() };
        options.merge(Node { content: Content::Map(vec![values]), ..first.clone() });
    }
    for key in ["arguments", "config"] {
        options.remove(key).into_iter().filter(Node::is_map).for_each(|block| options.merge(block));
    }
    Ok((first.key.clone(), options))
}

fn values(options: &Node) -> Result<String> {
    let is_quoted = options.read("quote", Node::flag)?.unwrap_or(true);
    // A NULL in the list would let every value pass.
    let listed =
        options.get("values").into_iter().flat_map(Node::items).filter(|value| !value.is_null());
    let sql = |value: &Node| {
        value.text().map(|text| if is_quoted { sql_string(&text) } else { verbatim(&text) })
    };
    match listed.map(sql).collect::<Result<Vec<_>>>()? {
        values if values.is_empty() => Err(options.invalid("`accepted_values` needs `values`")),
        values => Ok(values.join(", ")),
    }
}

/// The Jinja for a model's table.
pub(super) fn table_of(model: &str) -> String {
    format!("{{{{ ref({}) }}}}", jinja_string(model))
}

/// The Jinja for a column's name, in the warehouse's quotes.
pub(super) fn quoted_column(name: &str) -> String {
    format!("{{{{ _identifier({}) }}}}", jinja_string(name))
}

/// The Jinja for a string constant.
pub(super) fn sql_string(text: &str) -> String {
    format!("{{{{ {} | literal }}}}", jinja_string(text))
}
