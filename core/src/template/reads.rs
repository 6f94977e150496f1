//! Finds the models and tables that a template reads, in any of its branches.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use alluvia_abi::Identifier;

use super::tags::{TagKind, string_of};
use super::text::{Body, line_in};
use super::{ModelScope, Names, Renderer, Scope, Template, sql};
use crate::{Location, Result};

/// Stands for text that is not known until a run. No model can have this name.
const UNKNOWN: &str = "\u{10FFFD}";

#[derive(Debug, Default)]
pub(crate) struct Reads {
    /// The models given to `ref`, each with a place that names it.
    pub refs: BTreeMap<String, Location>,
    /// The tables named in the SQL itself, each as the parts of its name.
    pub tables: BTreeSet<Vec<String>>,
    /// Tables that it takes for sources. It waits for a model that writes one only if that makes no cycle.
    pub sources: BTreeSet<Vec<String>>,
}

impl Renderer {
    /// Looks at the text of every branch, and tries the template both as a first run and as an
    /// incremental one, for the names that it works out. Errors are left for the run to report.
    pub(crate) fn reads(&self, template: &Template, model: Option<ModelScope<'_>>) -> Reads {
        if let (Body::Dbt(binding), Some(dialect)) = (template.body(), &self.dbt) {
            return dialect.reads(*binding);
        }
        let mut reads = Reads::default();
        reads.add_written(template);
        self.macros.used_by(template).into_iter().for_each(|used| reads.add_written(used));
        if template.tags().is_empty() {
            return reads;
        }
        let recorder = Recorder::default();
        for incremental in [false, true] {
            let scope = Scope { model, incremental, ..Scope::bare(&recorder) };
            let name = model.map(|model| model.name);
            if let Ok((text, _)) = self.evaluate(template, &scope, name) {
                reads.tables.extend(sql::tables(&text));
            }
        }
        for name in recorder.0.into_inner() {
            reads.refs.entry(name).or_insert_with(|| template.location().clone());
        }
        reads
    }

    /// The tables that the SQL of a first run names, if the template can be rendered before a run.
    pub(crate) fn tables_of_first_run(
        &self,
        template: &Template,
        model: ModelScope<'_>,
    ) -> Option<Vec<Vec<String>>> {
        let recorder = Recorder::default();
        let scope = Scope { model: Some(model), ..Scope::bare(&recorder) };
        Some(sql::tables(&self.evaluate(template, &scope, Some(model.name)).ok()?.0))
    }

    pub(crate) fn names_tables_in_tags(&self, template: &Template) -> bool {
        self.mentions(template, &["ref", "source"])
    }
}

impl Reads {
    fn add_written(&mut self, template: &Template) {
        let text = template.text();
        let (mut line, mut counted) = (1, 0);
        let every_branch = template.with_tags_as(|tag| {
            line += text[counted..tag.range.start].matches('\n').count();
            counted = tag.range.start;
            for at in (0..tag.tokens.len()).filter(|at| tag.token(text, *at) == "ref") {
                let name = match [1, 2, 3].map(|ahead| tag.token(text, at + ahead)) {
                    ["(", name, ")"] | [name, ..] => string_of(name),
                };
                if let Some(name) = name {
                    let place = || line_in(template.location(), line);
                    self.refs.entry(name.to_owned()).or_insert_with(place);
                }
            }
            if tag.kind == TagKind::Print { UNKNOWN } else { " " }.to_owned()
        });
        self.tables.extend(sql::tables(&every_branch));
    }
}

#[derive(Default)]
struct Recorder(RefCell<BTreeSet<String>>);

impl Names for Recorder {
    fn this(&self) -> Result<String> {
        Ok(UNKNOWN.to_owned())
    }

    fn model(&self, name: &str) -> Result<String> {
        self.0.borrow_mut().insert(name.to_owned());
        self.this()
    }

    fn identifier(&self, name: &Identifier) -> Result<String> {
        Ok(format!("\"{}\"", name.as_str().replace('"', "\"\"")))
    }
}
