//! Working out, from a project's files alone, what each follower reads and how the changes to it are found. The follower
//! and the tables that it follows both go by this, so they agree on what is recorded.

mod demand;
mod hooks;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use alluvia_abi::Render;

pub(crate) use self::demand::Demand;
use super::Invocation;
use crate::ledger::digest;
use crate::project::{Follow, Model};
use crate::sync::locked;
use crate::template::{Lookup, Mention, Wanted};
use crate::{Project, Result};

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
    /// The statements by which its hooks set up the query's session.
    settings: Vec<String>,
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

impl Part {
    /// The mapped inputs in which it looks its value up.
    pub(crate) fn looked_into(&self) -> impl Iterator<Item = &Route> {
        self.lookup.iter().flat_map(|(_, inputs)| inputs).map(|(_, route)| route)
    }
}

impl Lineage {
    /// A digest of all the SQL that decides the follower's rows.
    pub(crate) fn rendered(&self) -> String {
        digest(self.texts(self.views.values()))
    }

    /// That SQL, with the views in the order of their names.
    pub(crate) fn texts<'t>(
        &'t self,
        views: impl Iterator<Item = &'t String>,
    ) -> impl Iterator<Item = &'t String> {
        let parts = self.mappings.iter().flat_map(|mapping| &mapping.parts).map(|part| &part.sql);
        [&self.sql].into_iter().chain(parts).chain(views).chain(&self.settings)
    }

    /// The names that the follower needs of a table's change record, or `None` if it maps none of its rows.
    pub(crate) fn wanted_of(&self, table: usize, models: &[Model]) -> Option<Wanted> {
        let mut wanted = None::<Wanted>;
        for Mapping { route, parts } in &self.mappings {
            for part in parts {
                for route in part.looked_into().chain([route]).filter(|route| route.table == table)
                {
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
        let trace = || trace::trace(self, index, follow).map(Arc::new);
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
            let bare_is_own = connector.is_in_default_schema(&table);
            Some(mention.within(model.database.as_ref()).is(
                &table,
                &connector.render(Render::Table(table.clone())).ok()?,
                bare_is_own,
            ))
        };
        // A warehouse with no schemas may spell a table as one name that holds both.
        let has_name = mention
            .parts
            .last()
            .is_some_and(|name| name.to_lowercase().contains(&model.table.as_str().to_lowercase()));
        has_name
            && model.output == connector
            && !model.is_whole_mirror()
            && is_named() == Some(true)
    }
}
