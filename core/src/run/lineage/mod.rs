//! Working out, from a project's files alone, what each follower reads and how the changes to it are found. The follower
//! and the tables that it follows both go by this, so they agree on what is recorded.

mod demand;
mod hooks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use alluvia_abi::Render;

pub(crate) use self::demand::Demand;
use super::Invocation;
use crate::context::Context;
use crate::ledger::digest;
use crate::project::{Follow, Model};
use crate::sync::locked;
use crate::template::{
    Lookup, Mention, Wanted, limits_result, mentions, not_row_by_row, reads_clock,
};
use crate::{Error, Project, Result};

/// What a command has worked out so far. Models are given by their indices.
#[derive(Default)]
pub(crate) struct Lineages {
    of_followers: Mutex<HashMap<usize, Result<Arc<Lineage>>>>,
    /// For each table that a hook may write, the model whose hook that is.
    hooked: OnceLock<HashMap<usize, usize>>,
    /// The tables whose change records some follower has moved on in.
    consumed: Mutex<BTreeSet<usize>>,
}

/// What a follower reads.
#[derive(Default)]
pub(crate) struct Lineage {
    /// Its query, as rendered.
    pub sql: String,
    pub mappings: Vec<Mapping>,
    /// Every model with a table that it reads, itself or through views.
    pub tables: BTreeSet<usize>,
    /// Those of them whose changes cannot be traced to keys.
    pub unmapped: BTreeSet<usize>,
    /// The views that it reads, each as rendered.
    pub views: BTreeMap<usize, String>,
    /// Why no run can trust the table.
    pub doubt: Option<String>,
}

/// How the rows of one input relate to the follower's key.
pub(crate) struct Mapping {
    pub route: Route,
    /// One for each column of the key.
    pub parts: Vec<Part>,
}

/// An input, and the table whose rows it gives one by one.
#[derive(Clone)]
pub(crate) struct Route {
    pub input: usize,
    /// The views from the input on, if it is one.
    pub views: Vec<usize>,
    pub table: usize,
}

pub(crate) struct Part {
    pub sql: String,
    /// If it looks its value up in other mapped inputs, how, and each of those with its place in the lookup's tables.
    pub lookup: Option<(Lookup, Vec<(Mention, Route)>)>,
}

impl Lineage {
    /// A digest of all the SQL that decides the follower's rows.
    pub(crate) fn rendered(&self) -> String {
        let parts = self.mappings.iter().flat_map(|mapping| &mapping.parts).map(|part| &part.sql);
        digest([&self.sql].into_iter().chain(parts).chain(self.views.values()))
    }

    /// The names that the follower needs of a table's change record, or `None` if it maps none of its rows.
    pub(crate) fn wanted_of(&self, table: usize, models: &[Model]) -> Option<Wanted> {
        let mut wanted = None::<Wanted>;
        for Mapping { route, parts } in &self.mappings {
            for part in parts {
                let looked_into =
                    part.lookup.iter().flat_map(|(_, inputs)| inputs).map(|(_, route)| route);
                for route in looked_into.chain([route]).filter(|route| route.table == table) {
                    let own = Wanted::by(&part.sql, models[route.input].table.as_str());
                    wanted.get_or_insert_default().add(
                        route
                            .views
                            .iter()
                            .fold(own, |wanted, view| wanted.through(&self.views[view])),
                    );
                }
            }
        }
        wanted
    }
}

impl Invocation<'_> {
    pub(crate) fn lineage(&self, index: usize, follow: &Follow) -> Result<Arc<Lineage>> {
        let trace = || {
            Tracer {
                invocation: self,
                index,
                follow,
                lineage: Lineage::default(),
                fixed: BTreeSet::new(),
            }
            .trace()
            .map(Arc::new)
        };
        locked(&self.lineages.of_followers).entry(index).or_insert_with(trace).clone()
    }
}

impl Project {
    /// The model that a query of `reader` means by a table's name.
    pub(crate) fn model_meant(&self, reader: usize, mention: &Mention) -> Option<usize> {
        let connector = &self.files.models[reader].input;
        self.graph
            .parents(reader)
            .iter()
            .copied()
            .find(|at| self.is_table_of(*at, connector, mention))
    }

    /// Whether SQL that runs on a connector means this model's table.
    fn is_table_of(&self, index: usize, connector: &str, mention: &Mention) -> bool {
        let model = &self.files.models[index];
        let is_named = || {
            let connector = self.connector(connector).ok()?;
            let table = connector.address(model).ok()?.table;
            let bare_is_own =
                table.schema.as_ref().is_some_and(|own| own.matches(&connector.profile.schema));
            Some(mention.is(
                &table,
                &connector.render(Render::Table(table.clone())).ok()?,
                bare_is_own,
            ))
        };
        let has_name =
            mention.parts.last().is_some_and(|name| model.table.matches(&name.as_str().into()));
        has_name
            && model.output == connector
            && !model.is_whole_mirror()
            && is_named() == Some(true)
    }
}

struct Tracer<'a> {
    invocation: &'a Invocation<'a>,
    index: usize,
    follow: &'a Follow,
    lineage: Lineage,
    /// The entries of `static` that something has matched.
    fixed: BTreeSet<&'a str>,
}

impl<'a> Tracer<'a> {
    fn model(&self, index: usize) -> &'a Model {
        &self.invocation.project.files.models[index]
    }

    fn render(&self, index: usize) -> Result<String> {
        let model = self.model(index);
        Context::new(self.invocation.project, Some(model)).query(&model.sql, &model.input)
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
        let read = self.read(self.index, &sql, false)?;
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
        unmapped
            .extend(model.refs.iter().filter_map(|name| project.indices_of(name).ok()).flatten());
        for (input, route) in self.follow.inputs.iter().zip(&routes) {
            let mut parts = Vec::new();
            for expression in &input.expressions {
                let sql = Context::new(project, Some(model)).query(expression, &model.input)?;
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
                let is_traced = |at: &usize| {
                    lookup
                        .iter()
                        .flat_map(|(_, inputs)| inputs)
                        .any(|(_, route)| route.input == *at)
                };
                unmapped.extend(looked_into.into_iter().filter(|at| !is_traced(at)));
                parts.push(Part { sql, lookup });
            }
            self.lineage.mappings.push(Mapping { route: route.clone(), parts });
        }
        for input in unmapped {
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
        if let Some(word) = reads_clock(sql) {
            self.lineage
                .doubt
                .get_or_insert(format!("{who} calls {word}, whose value differs in each run"));
        }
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
                Some(at) if self.model(at).is_view() && !self.lineage.views.contains_key(&at) => {
                    let sql = self.render(at).map_err(|error| {
                        error.context(format_args!("the view {}", self.model(at).name))
                    })?;
                    self.read(at, &sql, is_fixed)?;
                    self.lineage.views.insert(at, sql);
                }
                Some(at) => self.lineage.tables.extend((!self.model(at).is_view()).then_some(at)),
                None if is_fixed => {}
                None => return Err(self.unseen(reader, &who, &mention)),
            }
            named.extend(input);
        }
        Ok(named)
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
