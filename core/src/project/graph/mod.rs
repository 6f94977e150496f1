//! Works out which models each model reads, and an order in which to run them.

mod index;

use std::collections::BTreeSet;

use alluvia_abi::Identifier;

use self::index::Index;
use super::{Files, Model, declared_name, invalid};
use crate::Result;

/// The dependencies between models, each of which is identified by its index in [`Files::models`].
#[derive(Debug)]
pub(crate) struct Graph {
    pub(super) parents: Vec<Vec<usize>>,
    pub(super) children: Vec<Vec<usize>>,
    /// Every model, each after its parents.
    pub(super) order: Vec<usize>,
    test_parents: Vec<Vec<usize>>,
    outside: Vec<Vec<OutsideTable>>,
}

/// A table that a model's query names, and that no other model writes.
#[derive(Debug)]
pub(crate) struct OutsideTable {
    pub connector: String,
    /// `None` means the connector's default schema.
    pub schema: Option<String>,
    pub name: String,
}

impl Graph {
    /// Builds the graph. It calls `default_schema` at most once for each connector, and only if the answer matters.
    pub(crate) fn build(
        files: &Files,
        default_schema: &dyn Fn(&str) -> Option<Identifier>,
    ) -> Result<Self> {
        let index = Index::new(files, default_schema)?;
        let (mut parents, mut optional_edges, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        for (own, model) in files.models.iter().enumerate() {
            let (mut read, mut others) = (BTreeSet::new(), Vec::new());
            for name in &model.refs {
                read.extend(index.named(name, &model.location)?);
            }
            for (query, connector) in model.queries() {
                let connector = declared_name(connector);
                let reads = files.renderer.reads(query, Some(model.into()));
                read.extend(index.models_in(&reads, connector, Some(own))?);
                optional_edges.extend(
                    index.writers(&reads.sources, connector, Some(own)).map(|other| (own, other)),
                );
                others
                    .extend(reads.tables.iter().filter_map(|it| index.outside(connector, it, own)));
            }
            outside.push(others);
            for (script, connector) in model.scripts() {
                let reads = files.renderer.reads(script, Some(model.into()));
                let others = index.models_in(&reads, connector, Some(own))?;
                optional_edges.extend(others.into_iter().map(|other| (own, other)));
            }
            // A model may write to a mirror's source and read its other tables, so this too must make no cycle.
            optional_edges.extend(index.mirrored_by(model).map(|other| (own, other)));
            read.remove(&own);
            parents.push(Vec::from_iter(read));
        }
        // A test or a hook may read a downstream model, so it adds a dependency only if that makes no cycle.
        for (own, other) in optional_edges {
            if !parents[own].contains(&other) && !reachable(&parents, [other]).contains(&own) {
                parents[own].push(other);
            }
        }
        let test_parents = files.query_tests.iter().map(|test| {
            if let Some(model) = test.model.as_deref().filter(|_| test.goes_first) {
                return Ok(index
                    .named(model, &test.location)?
                    .map(|at| parents[at].clone())
                    .unwrap_or_default());
            }
            let (reads, connector) =
                (files.renderer.reads(&test.sql, None), &files.default_connector);
            let mut read = index.models_in(&reads, connector, None)?;
            read.extend(index.writers(&reads.sources, connector, None));
            Ok(Vec::from_iter(read))
        });
        let test_parents = test_parents.collect::<Result<_>>()?;

        let mut children = vec![Vec::new(); parents.len()];
        for (child, its_parents) in parents.iter().enumerate() {
            its_parents.iter().for_each(|parent| children[*parent].push(child));
        }
        let order = order(&files.models, &parents, &children)?;
        Ok(Self { parents, children, order, test_parents, outside })
    }

    pub(crate) fn parents(&self, model: usize) -> &[usize] {
        &self.parents[model]
    }

    /// The models with tables that a model reads, itself or through views.
    pub(crate) fn tables_read(&self, models: &[Model], model: usize) -> BTreeSet<usize> {
        past_views(&self.parents, models, model)
    }

    /// The models with tables that read a model, themselves or through views.
    pub(crate) fn readers(&self, models: &[Model], model: usize) -> BTreeSet<usize> {
        past_views(&self.children, models, model)
    }

    /// These models, and all that they read.
    pub(crate) fn upstream(&self, models: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        reachable(&self.parents, models)
    }

    /// These models, and all that read them.
    pub(crate) fn downstream(&self, models: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        reachable(&self.children, models)
    }

    pub(crate) fn outside_tables(&self, model: usize) -> &[OutsideTable] {
        &self.outside[model]
    }

    pub(crate) fn order(&self) -> &[usize] {
        &self.order
    }

    /// The models that must not be built if a test fails: those that lie below all that it reads.
    pub(crate) fn guarded_by(&self, files: &Files, query_test: usize) -> BTreeSet<usize> {
        let (test, parents) = (&files.query_tests[query_test], self.test_parents(query_test));
        let index =
            |name: &String| files.models.binary_search_by(|model| model.name.cmp(name)).ok();
        if test.goes_first {
            return test.model.iter().filter_map(index).collect();
        }
        let of_sources =
            test.source_readers.iter().map(|names| names.iter().filter_map(index).collect());
        let readers: Vec<Vec<_>> =
            parents.iter().map(|at| self.children[*at].clone()).chain(of_sources).collect();
        let below =
            readers.into_iter().map(|readers| self.downstream(readers)).reduce(|a, b| &a & &b);
        &below.unwrap_or_default() - &self.upstream(parents.iter().copied())
    }

    /// The models that a test reads.
    pub(crate) fn test_parents(&self, query_test: usize) -> &[usize] {
        &self.test_parents[query_test]
    }
}

/// Returns `starts` and every node that can be reached from them along `edges`.
pub(super) fn reachable(
    edges: &[Vec<usize>],
    starts: impl IntoIterator<Item = usize>,
) -> BTreeSet<usize> {
    let (mut found, mut unread) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(next) = unread.pop() {
        if found.insert(next) {
            unread.extend(&edges[next]);
        }
    }
    found
}

/// The nearest models along `edges` that are not views.
fn past_views(edges: &[Vec<usize>], models: &[Model], start: usize) -> BTreeSet<usize> {
    let (mut found, mut unread) = (BTreeSet::new(), edges[start].clone());
    while let Some(next) = unread.pop() {
        if found.insert(next) && models[next].is_view() {
            unread.extend(&edges[next]);
        }
    }
    found.retain(|at| !models[*at].is_view());
    found
}

fn order(models: &[Model], parents: &[Vec<usize>], children: &[Vec<usize>]) -> Result<Vec<usize>> {
    let mut waiting: Vec<_> = parents.iter().map(Vec::len).collect();
    let mut ready: BTreeSet<_> = (0..models.len()).filter(|at| waiting[*at] == 0).collect();
    let mut order = Vec::with_capacity(models.len());
    while let Some(next) = ready.pop_first() {
        order.push(next);
        for child in &children[next] {
            waiting[*child] -= 1;
            ready.extend((waiting[*child] == 0).then_some(*child));
        }
    }
    // Every model that is still waiting has a waiting parent, so following those parents must lead to a cycle.
    let (mut path, mut next) = (Vec::new(), waiting.iter().position(|count| *count > 0));
    while let Some(model) = next {
        if let Some(start) = path.iter().position(|earlier| *earlier == model) {
            let cycle = path[start..].iter().chain([&model]).map(|at| models[*at].name.as_str());
            let why = format!(
                "models depend on each other in a cycle: {}",
                Vec::from_iter(cycle).join(" → ")
            );
            let hint =
                "if one of them means a table that is not the model, name it with its schema";
            return Err(invalid(&models[model].location, why).with_hint(hint));
        }
        path.push(model);
        next = parents[model].iter().copied().find(|parent| waiting[*parent] > 0);
    }
    Ok(order)
}
