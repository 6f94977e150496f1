//! Reading a follower's query, its views and its declaration, and refusing what cannot be followed.

use std::collections::BTreeSet;

use super::{Lineage, Mapping, Part, Route};
use crate::project::{Follow, Model};
use crate::run::Invocation;
use crate::run::script::is_of_the_session;
use crate::template::{Lookup, Mention, limits_result, mentions, not_row_by_row, reads_clock};
use crate::{Error, Result};

pub(super) fn trace(invocation: &Invocation<'_>, index: usize, follow: &Follow) -> Result<Lineage> {
    let (lineage, fixed, unnamed) = Default::default();
    Tracer { invocation, index, follow, lineage, fixed, unnamed }.trace()
}

struct Tracer<'a> {
    invocation: &'a Invocation<'a>,
    index: usize,
    follow: &'a Follow,
    lineage: Lineage,
    /// The entries of `static` that something has matched.
    fixed: BTreeSet<&'a str>,
    /// The models that it or a view depends on, and that no query names as a table.
    unnamed: Vec<usize>,
}

impl<'a> Tracer<'a> {
    fn model(&self, index: usize) -> &'a Model {
        &self.invocation.project.files.models[index]
    }

    fn render(&self, index: usize) -> Result<String> {
        let model = self.model(index);
        self.invocation.context(Some(model), None).quiet().query(&model.sql, &model.input)
    }

    fn refuse(&self, message: String, hint: impl Into<String>) -> Error {
        Error::project(message).with_hint(hint).at(self.follow.location.clone())
    }

    fn trace(mut self) -> Result<Lineage> {
        let (project, model) = (self.invocation.project, self.model(self.index));
        let sql = self.render(self.index)?;
        if self.follow.key.is_some() && limits_result(&sql) {
            let hint = "limit the rows in a view that reads this model, or use `follow: true`";
            return Err(self.refuse(
                "the query limits its result, so a key's rows depend on those of other keys"
                    .to_owned(),
                hint,
            ));
        }
        let read = self.read_query(self.index, &sql, false)?;
        let mut routes = Vec::<Route>::new();
        for input in &self.follow.inputs {
            let route = self
                .route(self.input_named(&input.name, &sql)?)
                .map_err(|error| error.at(input.location.clone()))?;
            if routes.iter().any(|other| other.input == route.input) {
                return Err(self.refuse(
                    format!("`inputs` has {} twice", self.model(route.input).name),
                    "remove one",
                ));
            }
            routes.push(route);
        }
        let mut unmapped: Vec<_> =
            read.into_iter().filter(|at| !routes.iter().any(|route| route.input == *at)).collect();

        for (input, route) in self.follow.inputs.iter().zip(&routes) {
            let mut parts = Vec::new();
            for expression in &input.expressions {
                let sql = self
                    .invocation
                    .context(Some(model), None)
                    .quiet()
                    .query(expression, &model.input)?;
                let looked_into = self.read(self.index, &sql, false)?;
                let lookup = Lookup::of(&sql).and_then(|lookup| {
                    let route_of = |mention: Mention| {
                        let input = project.model_meant(self.index, &mention)?;
                        Some((mention, routes.iter().find(|route| route.input == input)?.clone()))
                    };
                    let inputs = mentions(&format!("FROM {}", lookup.tables))
                        .into_iter()
                        .filter_map(route_of)
                        .collect();
                    Some((lookup, inputs)).filter(|(_, inputs): &(_, Vec<_>)| !inputs.is_empty())
                });
                let part = Part { sql, lookup };
                let is_traced = |at: &usize| part.looked_into().any(|route| route.input == *at);
                unmapped.extend(looked_into.into_iter().filter(|at| !is_traced(at)));
                parts.push(part);
            }
            self.lineage.mappings.push(Mapping { route: route.clone(), parts });
        }
        for hook in model.pre_hooks.iter().filter(|hook| hook.connector == model.input) {
            let (syntax, script) = (
                project.connector(&hook.connector)?.profile.syntax,
                self.invocation
                    .context(Some(model), None)
                    .quiet()
                    .script(&hook.sql, &hook.connector)?,
            );
            for sql in script.into_iter().filter(|sql| is_of_the_session(sql, syntax)) {
                self.note_clock("a hook before it", &sql);
                self.lineage.settings.push(sql);
            }
        }
        for input in unmapped.into_iter().chain(std::mem::take(&mut self.unnamed)) {
            let tables = if self.model(input).is_view() {
                project.graph.tables_read(&project.files.models, input)
            } else {
                [input].into()
            };
            self.lineage.tables.extend(&tables);
            self.lineage.unmapped.extend(tables);
        }
        if let Some(unused) =
            self.follow.fixed.iter().find(|name| !self.fixed.contains(name.as_str()))
        {
            return Err(self.refuse(
                format!("`static` lists \"{unused}\", which the query does not read"),
                "mend or remove the name",
            ));
        }
        let hooked = self
            .lineage
            .tables
            .iter()
            .chain([&self.index])
            .find_map(|at| Some((*at, self.invocation.hook_writing(*at)?)));
        let hooked = hooked.map(|(table, by)| {
            format!("a hook of {} may write to {}", self.model(by).name, self.model(table).name)
        });
        Ok(Lineage { sql, doubt: self.lineage.doubt.take().or(hooked), ..self.lineage })
    }

    /// Notes all that some SQL of `reader` reads, down through its views, and gives the models that it names itself.
    fn read(&mut self, reader: usize, sql: &str, is_fixed: bool) -> Result<BTreeSet<usize>> {
        let (project, own) = (self.invocation.project, self.model(reader));
        let who = if reader == self.index {
            "its query".to_owned()
        } else {
            format!("the view {}", own.name)
        };
        self.note_clock(&who, sql);
        let mut named = BTreeSet::new();
        for mention in mentions(sql) {
            let input = project.model_meant(reader, &mention);
            let is_meant = |name: &&String| {
                mention.answers_to(name) || input.is_some_and(|at| self.model(at).is_called(name))
            };
            let listed: Vec<_> =
                self.follow.fixed.iter().filter(is_meant).map(String::as_str).collect();
            self.fixed.extend(&listed);
            let is_fixed = is_fixed || !listed.is_empty();
            match input {
                Some(at) => self.read_model(at, is_fixed)?,
                None if is_fixed => {}
                // A project's default must not fail a model that would work without it.
                None if self.follow.is_default => {
                    self.lineage.doubt.get_or_insert(format!(
                        "{who} reads {}, which no model makes",
                        mention.parts.join(".")
                    ));
                }
                None => return Err(self.unseen(reader, &who, &mention)),
            }
            named.extend(input);
        }
        Ok(named)
    }

    /// As [`read`](Self::read), for a model's own query, whose `ref`s and `refs` count even where they name no table.
    fn read_query(&mut self, reader: usize, sql: &str, is_fixed: bool) -> Result<BTreeSet<usize>> {
        let (project, model) = (self.invocation.project, self.model(reader));
        let named = self.read(reader, sql, is_fixed)?;
        let refs = project.files.renderer.reads(&model.sql, Some(model.into())).refs;
        let is_meant = |at: &usize| {
            refs.keys()
                .chain(&model.refs)
                .any(|name| self.model(*at).is_called(name) || self.model(*at).answers_to(name))
        };
        for at in Vec::from_iter(
            project
                .graph
                .parents(reader)
                .iter()
                .copied()
                .filter(is_meant)
                .filter(|at| !named.contains(at)),
        ) {
            self.read_model(at, is_fixed)?;
            self.unnamed.push(at);
        }
        Ok(named)
    }

    fn read_model(&mut self, at: usize, is_fixed: bool) -> Result<()> {
        if !self.model(at).is_view() {
            self.lineage.tables.insert(at);
        } else if !self.lineage.views.contains_key(&at) {
            let sql = self
                .render(at)
                .map_err(|error| error.context(format_args!("the view {}", self.model(at).name)))?;
            self.read_query(at, &sql, is_fixed)?;
            self.lineage.views.insert(at, sql);
        }
        Ok(())
    }

    fn note_clock(&mut self, who: &str, sql: &str) {
        if let Some(word) = reads_clock(sql) {
            self.lineage
                .doubt
                .get_or_insert(format!("{who} calls {word}, whose value differs in each run"));
        }
    }

    /// The error for something that no model makes.
    fn unseen(&self, reader: usize, who: &str, mention: &Mention) -> Error {
        let (project, name) = (self.invocation.project, mention.parts.join("."));
        let parents = project.models_at(project.graph.parents(reader));
        if project.is_table_of(reader, &self.model(reader).input, mention) {
            return self.refuse(
                format!("{who} reads its own table"),
                "write the plain query of a full build",
            );
        }
        if let Some(mirror) = parents.iter().find(|parent| parent.is_whole_mirror()) {
            let message = format!(
                "{who} reads {name}, and the mirror {} has copied no table yet",
                mirror.name
            );
            return self.refuse(message, "run the mirror first");
        }
        let message =
            format!("{who} reads {name}, which no model makes, so its changes cannot be seen");
        self.refuse(message, format!("load it with a model or a mirror, or if it never changes, list \"{name}\" under `static` in `follow`"))
    }

    /// The model among those that the query names itself which `inputs` means by a name.
    fn input_named(&self, name: &str, sql: &str) -> Result<usize> {
        let project = self.invocation.project;
        let read: Vec<_> = mentions(sql)
            .into_iter()
            .filter_map(|it| Some((project.model_meant(self.index, &it)?, it)))
            .collect();
        let mut meant: BTreeSet<_> =
            read.iter().map(|(at, _)| *at).filter(|at| self.model(*at).is_called(name)).collect();
        if meant.is_empty() {
            meant = read
                .iter()
                .filter(|(_, mention)| mention.answers_to(name))
                .map(|(at, _)| *at)
                .collect();
        }
        if let (Some(only), 1) = (meant.first(), meant.len()) {
            return Ok(*only);
        }
        let names: BTreeSet<_> = read.iter().map(|(at, _)| self.model(*at).name.as_str()).collect();
        let hint = match names.is_empty() {
            true => "the query reads no model".to_owned(),
            false => format!(
                "name one of the models that the query itself reads: {}",
                Vec::from_iter(names).join(", ")
            ),
        };
        Err(self
            .refuse(format!("`inputs` has \"{name}\", which is not an input of the query"), hint))
    }

    fn route(&self, input: usize) -> Result<Route> {
        let mut route = Route { input, views: Vec::new(), table: input };
        while let Some(sql) = self.lineage.views.get(&route.table) {
            let name = &self.model(route.table).name;
            let read = mentions(sql)
                .first()
                .and_then(|mention| self.invocation.project.model_meant(route.table, mention));
            let (None, Some(next)) = (not_row_by_row(sql), read) else {
                let why = not_row_by_row(sql).unwrap_or("no model to read");
                let hint = format!(
                    "materialize {name}, with a `follow` of its own, or leave it out of `inputs`, so that its changes rebuild this model"
                );
                return Err(Error::project(format!(
                    "the view {name} has {why}, so a change cannot be followed through it"
                ))
                .with_hint(hint));
            };
            route.views.push(std::mem::replace(&mut route.table, next));
        }
        Ok(route)
    }
}
