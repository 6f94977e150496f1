//! Tables that a model reads and whose own model is gone, as after its file was renamed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use alluvia_abi::{Render, TableKind, TableName};

use super::{Target, Task};
use crate::connect::{Connections, Connector};
use crate::host::Connection;
use crate::ledger::{Built, BuiltAs, Head, Ledger};
use crate::project::Model;
use crate::sync::locked;
use crate::template::reads_table;
use crate::{Project, Result};

/// The targets in each connector's ledger that no model has, by their names in lower case. They are
/// read once for a command.
#[derive(Default)]
pub(crate) struct Orphans(Mutex<HashMap<String, Arc<Mutex<Option<ByName>>>>>);

type ByName = HashMap<String, Unclaimed>;

struct Unclaimed {
    target: String,
    /// What [`built`](Self::built) gives, once its head has been read.
    ours: Option<Option<Built>>,
}

impl Task<'_> {
    pub(super) fn warn_of_orphans(&self, conns: &mut Connections<'_>) {
        let has_ledger = |connector: &str| self.invocation.has_ledger(connector);
        let warnings =
            self.invocation.orphans.warnings(self.project, self.model, conns, None, &has_ledger);
        warnings.iter().for_each(|warning| self.warn(warning));
    }
}

impl Target<'_> {
    /// Warns that a model with no table yet has the very definition of a table whose model is gone.
    pub(super) fn hint_at_rename(&mut self) -> Result<()> {
        let (Task { invocation, project, model, .. }, ledger) =
            (self.task, self.address.ledger.clone());
        if self.head().built.is_some() || self.head().renaming.is_some() || model.mirror.is_some() {
            return Ok(());
        }
        let on = (model.output.as_str(), invocation.has_ledger(&model.output));
        let conns = &mut self.staging.conns;
        let targets = invocation.orphans.with_unclaimed(project, on, conns, |all, conn| {
            let mut alike = Vec::new();
            for unclaimed in all.values_mut() {
                let built = unclaimed.built(project, &ledger, conn)?;
                let is_alike = built.is_some_and(|built| built.changes(model) == ["table"]);
                alike.extend(is_alike.then(|| unclaimed.target.clone()));
            }
            Ok(alike)
        })?;
        if let Some(target) = targets.iter().min() {
            let command = self.task.commands().rename(target);
            self.task.warn(format!(
                "{target} has the same definition and no model; if this one was renamed, `{command}` saves the reload"
            ));
        }
        Ok(())
    }
}

impl Unclaimed {
    /// How the table was built, if a model of this project made it.
    fn built(
        &mut self,
        project: &Project,
        ledger: &Ledger,
        conn: &mut Connection,
    ) -> Result<Option<&Built>> {
        if self.ours.is_none() {
            // A view is never stale, and another project or target keeps its own tables up to date.
            let built = ledger.read_head(conn, &self.target)?.head.built;
            self.ours = Some(built.filter(|it| it.kind != BuiltAs::View && is_ours(project, it)));
        }
        Ok(self.ours.as_ref().and_then(Option::as_ref))
    }
}

/// Whether a model in this project's files made the table, under this target.
pub(super) fn is_ours(project: &Project, built: &Built) -> bool {
    !built.has_no_file
        && built.target == project.target()
        && (built.project.is_none() || built.project == project.files.declared_name)
}

impl Orphans {
    /// A warning for each such table that a model reads, on any connector or `only_on` one.
    /// A ledger that cannot be read gives none, since a source need not let its readers see one.
    /// One that is known to exist, by `has_ledger`, is not looked for.
    pub(crate) fn warnings(
        &self,
        project: &Project,
        model: &Model,
        conns: &mut Connections<'_>,
        only_on: Option<&str>,
        has_ledger: &dyn Fn(&str) -> bool,
    ) -> Vec<String> {
        let tables =
            project.index_of(&model.name).map_or(&[][..], |at| project.graph.outside_tables(at));
        let tables =
            tables.iter().filter(|table| only_on.is_none_or(|name| name == table.connector));
        let orphans = tables.filter_map(|table| {
            let on = (table.connector.as_str(), has_ledger(&table.connector));
            self.find(project, on, table.schema.as_deref(), &table.name, conns).ok()?
        });
        let warning = |target| {
            format!(
                "it reads {target}, which no model of this project updates any more; if that model was \
                 renamed, give the new name here"
            )
        };
        orphans.map(warning).collect()
    }

    fn find(
        &self,
        project: &Project,
        on: (&str, bool),
        schema: Option<&str>,
        name: &str,
        conns: &mut Connections<'_>,
    ) -> Result<Option<String>> {
        let loaded = project.connector(on.0)?;
        let name =
            format!("{}.{name}", schema.unwrap_or(loaded.profile.schema.as_str())).to_lowercase();
        self.with_unclaimed(project, on, conns, |all, conn| {
            let Some(found) = all.get_mut(&name) else { return Ok(None) };
            let is_ours = found.built(project, &loaded.ledger, conn)?.is_some();
            Ok(is_ours.then(|| found.target.clone()))
        })
    }

    fn with_unclaimed<T: Default>(
        &self,
        project: &Project,
        (connector, has_ledger): (&str, bool),
        conns: &mut Connections<'_>,
        look: impl FnOnce(&mut ByName, &mut Connection) -> Result<T>,
    ) -> Result<T> {
        let loaded = project.connector(connector)?;
        if loaded.is_read_only() {
            return Ok(T::default());
        }
        let known = locked(&self.0).entry(connector.to_owned()).or_default().clone();
        // The connection is taken before the lock, since there may be a wait for one.
        let (conn, mut known) = (conns.get(connector)?, locked(&known));
        if known.is_none() {
            let targets = match has_ledger || loaded.ledger.exists(conn) == Ok(true) {
                true => loaded.ledger.targets(conn).unwrap_or_default(),
                false => Vec::new(),
            };
            let models = project.files.models.iter().filter(|model| model.output == connector);
            let own: HashSet<_> =
                models.filter_map(|model| Some(loaded.address(model).ok()?.key)).collect();
            let others = targets.into_iter().filter(|target| !own.contains(target));
            let by_name =
                others.map(|target| (target.to_lowercase(), Unclaimed { target, ours: None }));
            *known = Some(by_name.collect());
        }
        look(known.get_or_insert_default(), conn)
    }
}

/// What stands under a target's name. Some warehouses cannot describe a view whose input is gone.
pub(super) fn kind_of(
    conn: &mut Connection,
    table: &TableName,
    head: &Head,
) -> Result<Option<TableKind>> {
    let is_view = head.built.as_ref().is_some_and(|built| built.kind == BuiltAs::View);
    match conn.table(table) {
        Err(error) if is_view && error.is_about_statement() => Ok(Some(TableKind::View)),
        found => Ok(found?.map(|table| table.kind)),
    }
}

/// A model whose SQL names a table that no model makes.
pub(super) fn reader_of<'p>(
    project: &'p Project,
    connector: &Connector,
    table: &TableName,
) -> Option<&'p Model> {
    let beside = |name| project.connector(name).ok().filter(|it| it.is_in_same_database(connector));
    // The graph leaves out names of three parts, as which some warehouses spell a table.
    let spelt = connector.render(Render::Table(table.clone())).unwrap_or_default();
    let reads = |(at, model): &(usize, &'p Model)| {
        let is_named = project.graph.outside_tables(*at).iter().any(|read| {
            let is_in_schema = |on: Arc<Connector>| {
                let schema = read.schema.as_deref().map_or(on.profile.schema.clone(), Into::into);
                table.schema.as_ref().is_some_and(|own| own.matches(&schema))
            };
            table.name.matches(&read.name.as_str().into())
                && beside(&read.connector).is_some_and(is_in_schema)
        });
        is_named
            || (reads_table(model.sql.text(), table, &spelt, false)
                && beside(&model.input).is_some())
    };
    project.files.models.iter().enumerate().find(reads).map(|(_, model)| model)
}
