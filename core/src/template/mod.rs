//! Turns a model's text into the SQL that runs.
//!
//! Two languages, Go templates and Jinja, share one set of values and one rule: what comes from
//! state or a partition is data, and is escaped for the place where it lands (see [`data`]).

mod alignment;
mod data;
pub(crate) mod dbt;
mod edit;
mod file_names;
mod formatting;
mod go;
mod jinja;
mod normal_form;
mod reads;
mod runtime;
mod sources;
mod sql;
mod tags;
#[cfg(test)]
mod tests;
mod text;
mod variables;

use std::path::Path;
use std::sync::Arc;

use alluvia_abi::{Identifier, Syntax};

use self::data::Marks;
pub(crate) use self::edit::{jinja_string, verbatim};
pub(crate) use self::file_names::{Paths, check_readable, exact_pattern};
pub(crate) use self::jinja::Macros;
pub(crate) use self::reads::Reads;
pub(crate) use self::runtime::{RunFacts, Runtime};
pub(crate) use self::sources::{Source, Sources};
pub(crate) use self::sql::{
    Aliases, Call, Lookup, Mention, Respelling, Wanted, limits_result, mentions, not_row_by_row,
    reads_clock, reads_table, references, truncated_column, with_calls_replaced, with_implied_from,
    with_tables_renamed, with_tables_replaced, written_tables,
};
pub(crate) use self::tags::Language;
use self::text::Body;
pub(crate) use self::text::Template;
pub(crate) use self::variables::{Variables, looks_secret, typed};
use crate::{Error, Result, Row};

/// How deep brackets, blocks and YAML may nest.
pub(crate) const MAX_NESTING: usize = 64;

/// The most text that a template may give.
const MAX_OUTPUT: usize = 32 << 20;

const RUNAWAY: &str = "the template runs away: it loops too long or gives too much text";

const NO_FILE: &str =
    "`file` has no value: only a model with `files` has one, for each file that its glob matches";

/// Answers a template that asks for a name, in the SQL of the connector that it runs on.
pub(crate) trait Names {
    /// The model's own table.
    fn this(&self) -> Result<String>;
    /// The table of another model.
    fn model(&self, name: &str) -> Result<String>;
    /// One quoted name.
    fn identifier(&self, name: &Identifier) -> Result<String>;
}

/// What a template can see.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub model: Option<ModelScope<'a>>,
    pub incremental: bool,
    pub state: Option<&'a Row>,
    /// The values of a partition, or the bounds of a time batch.
    pub partition: Option<&'a Row>,
    /// The SQL for `{{ .table }}` in a `transform_sql`.
    pub table: Option<&'a str>,
    /// The SQL for `{{ .file }}`, in a partition of a model with `files`.
    pub file: Option<&'a str>,
    /// Where relative paths start, if the connector takes the paths in its SQL as patterns.
    pub files_root: Option<&'a Path>,
    pub syntax: Syntax,
    pub names: &'a dyn Names,
    /// The warehouse, for a template that asks it something.
    pub runtime: Option<&'a dyn Runtime>,
    pub run: Option<&'a RunFacts>,
}

/// What a template can see of its model.
#[derive(Clone, Copy)]
pub(crate) struct ModelScope<'a> {
    pub name: &'a str,
    pub schema: Option<&'a Identifier>,
    pub table: &'a Identifier,
    pub partition_paths: Paths,
    pub has_batches: bool,
}

impl<'a> Scope<'a> {
    /// The scope of a first run, outside any model.
    fn bare(names: &'a dyn Names) -> Self {
        let (model, incremental, state, partition, table, file, files_root, syntax) =
            Default::default();
        let (runtime, run) = (None, None);
        Self {
            model,
            incremental,
            state,
            partition,
            table,
            file,
            files_root,
            syntax,
            names,
            runtime,
            run,
        }
    }

    fn has_batches(&self) -> bool {
        self.model.is_some_and(|model| model.has_batches)
    }
}

/// What all the templates of a project share.
#[derive(Clone, Default)]
pub(crate) struct Renderer {
    pub target: String,
    pub variables: Arc<Variables>,
    pub macros: Arc<Macros>,
    pub sources: Arc<Sources>,
    /// Whether a timestamp with no zone prints with a `Z` too, as it does in Rill.
    pub zoned_timestamps: bool,
    pub dbt: Option<Arc<dbt::Dialect>>,
}

impl Renderer {
    /// The SQL that `template` gives in `scope`.
    pub(crate) fn render(&self, template: &Template, scope: &Scope<'_>) -> Result<String> {
        self.finish(template, scope, scope.model.map(|model| model.name))
    }

    /// The value of a setting, which is decided before there is any table or state.
    pub(crate) fn setting(&self, template: &Template, model: Option<&str>) -> Result<String> {
        self.finish(template, &Scope::bare(&NoTables), model)
    }

    fn finish(&self, template: &Template, scope: &Scope<'_>, name: Option<&str>) -> Result<String> {
        self.evaluate(template, scope, name)
            .and_then(|(text, marks)| marks.paste(text, scope))
            .map_err(|error| error.at(template.location().clone()))
    }

    /// Gives the text with a mark in place of each piece of data, and what the marks stand for.
    fn evaluate(
        &self,
        template: &Template,
        scope: &Scope<'_>,
        name: Option<&str>,
    ) -> Result<(String, Marks)> {
        match template.body() {
            Body::Plain => Ok((template.text().to_owned(), Marks::default())),
            Body::Go(tree) => go::evaluate(self, template, tree, scope, name),
            Body::Dbt(binding) => {
                let dialect = self.dbt.as_ref().ok_or_else(|| invalid("this is no dbt project"))?;
                Ok((dialect.render(*binding, template.text(), scope)?, Marks::default()))
            }
            Body::Jinja => {
                jinja::evaluate(self, template, scope).map(|(text, it)| (text, it.marks))
            }
        }
    }

    /// Whether the template, or a macro that it uses, tells an incremental run from a first one.
    pub(crate) fn has_incremental_condition(&self, template: &Template) -> bool {
        match template.body() {
            Body::Dbt(binding) => binding.has_incremental_condition,
            _ => self.mentions(template, &["incremental", "is_incremental", "state"]),
        }
    }

    /// Whether a tag of the template, or of a macro that it uses, has one of these words.
    fn mentions(&self, template: &Template, words: &[&str]) -> bool {
        let has_one = |part: &Template| part.words().any(|word| words.contains(&word));
        has_one(template) || self.macros.used_by(template).into_iter().any(has_one)
    }
}

/// The names of a setting, which can refer to no table.
struct NoTables;

fn not_in_a_setting(what: &str) -> Result<String> {
    Err(invalid(format!("`{what}` works in SQL, but not in a setting")))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::project(message)
}

impl Names for NoTables {
    fn this(&self) -> Result<String> {
        not_in_a_setting("this")
    }

    fn model(&self, _: &str) -> Result<String> {
        not_in_a_setting("ref")
    }

    fn identifier(&self, _: &Identifier) -> Result<String> {
        not_in_a_setting("source")
    }
}
