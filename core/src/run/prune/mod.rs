//! `prune`: finding the tables whose models are gone, and dropping them.

mod reasons;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use alluvia_abi::TableKind;
use serde::Serialize;

use self::reasons::{Candidate, Reason, is_ours};
use super::orphans::kind_of;
use super::{Access, HookScope, Invocation, Target, observed};
use crate::connect::{Connections, Connector};
use crate::host::Connection;
use crate::ledger::{Head, Past};
use crate::mirror::ListFrom;
use crate::project::{Materialization, Model};
use crate::template::Template;
use crate::{Error, Event, Location, Project, Result, RunOptions, Selection, Warning};

const HEADS_AT_ONCE: usize = 200;

/// What [`Project::prune`] does. The default only lists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Drop the tables, and remove their state from the ledger.
    pub drop: bool,
    /// Take only these tables, each with or without its schema. One that is named is dropped even if it is in doubt.
    pub tables: Vec<String>,
}

/// A table that this project made under this target, and that none of its models writes now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Orphan {
    /// The connector that has it.
    pub connector: String,
    /// Its name, with its schema.
    pub table: String,
    /// The model that last wrote it.
    pub model: String,
    /// Whether it is still there. If not, only the ledger has something of it.
    pub exists: bool,
    /// What became of it.
    pub outcome: PruneOutcome,
    /// Why it is kept, or in doubt.
    pub reason: Option<String>,
    /// Why it could not be dropped.
    pub error: Option<Error>,
}

/// What [`Project::prune`] did with a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PruneOutcome {
    /// It would be dropped.
    Droppable,
    /// It is dropped only if it is named.
    InDoubt,
    /// It is never dropped.
    Kept,
    /// It is gone, and so is its state.
    Dropped,
    /// It could not be dropped.
    Failed,
}

impl Project {
    /// Lists the tables whose models are gone, and drops them if the options say so. Tables of other projects and targets
    /// are left out.
    pub fn prune(
        &self,
        options: &PruneOptions,
        observer: impl FnMut(&Event),
    ) -> Result<Vec<Orphan>> {
        if let Some(project) = self.with_mirrored_tables(&Selection::default(), ListFrom::Source)? {
            return project.prune(options, observer);
        }
        let (usual, files) = (RunOptions::default(), self.files.possible_models()?);
        let run = Invocation::new(self, &usual, HookScope::Session);
        let pruned =
            observed(observer, |events| Pruning { run: &run, options, files, events }.carry_out());
        pruned.map_err(|error| self.secrets.hide_in(error))
    }
}

struct Pruning<'a> {
    run: &'a Invocation<'a>,
    options: &'a PruneOptions,
    files: BTreeMap<String, PathBuf>,
    events: Sender<Event>,
}

/// What one ledger has that no model writes.
struct Unclaimed<'a> {
    connector: Arc<Connector>,
    heads: BTreeMap<String, Head>,
    pasts: BTreeMap<String, Past>,
    unbuilt: Vec<&'a Model>,
}

impl<'a> Pruning<'a> {
    fn carry_out(&self) -> Result<Vec<Orphan>> {
        let (project, monitor) = (self.run.project, self.run.project.monitor());
        project.notes.iter().cloned().for_each(|warning| self.warn(warning));
        let mut conns = Connections::new(&self.run.pool, &monitor);
        let ledgers = self.read_ledgers(&mut conns)?;
        let mut found = Vec::new();
        for ledger in &ledgers {
            for (key, head) in &ledger.heads {
                let Some(candidate) = self.candidate(ledger, key) else { continue };
                let (orphan, _) =
                    self.judge(&candidate, head, conns.get(&ledger.connector.name)?)?;
                found.push((candidate, orphan));
            }
        }
        conns.give_back();
        for name in &self.options.tables {
            if !found.iter().any(|(candidate, _)| is_named(candidate, name)) {
                return Err(Error::usage(format!("\"{name}\" is no table whose model is gone"))
                    .with_hint(
                        "`alluvia prune` lists those that this project made under this target",
                    ));
            }
        }
        if self.options.drop {
            self.drop_all(&mut found)?;
            let connectors = BTreeSet::from_iter(found.iter().map(|(_, orphan)| &orphan.connector));
            connectors.into_iter().try_for_each(|name| project.publish(name))?;
        }
        Ok(found.into_iter().map(|(_, orphan)| orphan).collect())
    }

    fn warn(&self, warning: Warning) {
        let _ = self.events.send(Event::Warning { model: None, warning });
    }

    /// Reads each ledger once. A connector to which no model writes may be out of reach, and is then passed over.
    fn read_ledgers(&self, conns: &mut Connections<'_>) -> Result<Vec<Unclaimed<'a>>> {
        let (project, mut ledgers) = (self.run.project, Vec::<Unclaimed<'_>>::new());
        let is_output = |name: &String| project.files.models.iter().any(|it| it.output == *name);
        let mut names = project.files.connector_names();
        names.sort_by_key(|name| !is_output(name));
        for name in &names {
            let mut read = || {
                let connector = project.connector(name)?;
                let is_same = |Unclaimed { connector: it, .. }: &Unclaimed<'_>| {
                    it.is_in_same_database(&connector)
                        && it.ledger.schema == connector.ledger.schema
                };
                let has_none = !connector.schemes().is_empty()
                    || (connector.is_read_only() && !connector.refuses_target())
                    || connector.lacks_its_file();
                match has_none || ledgers.iter().any(is_same) {
                    true => Ok(None),
                    false => self.read_ledger(connector, conns.get(name)?),
                }
            };
            match read() {
                Ok(ledger) => ledgers.extend(ledger),
                Err(error) if is_output(name) || project.options.interrupt.is_raised() => {
                    return Err(error);
                }
                Err(error) => {
                    let error = project.secrets.hide_in(error);
                    self.warn(Warning::new(format!("\"{name}\" is left out: {error}"), None));
                }
            }
        }
        Ok(ledgers)
    }

    fn read_ledger(
        &self,
        connector: Arc<Connector>,
        conn: &mut Connection,
    ) -> Result<Option<Unclaimed<'a>>> {
        let (project, ledger) = (self.run.project, &connector.ledger);
        if !ledger.exists(conn)? {
            return Ok(None);
        }
        let mut heads = BTreeMap::new();
        for keys in ledger.targets(conn)?.chunks(HEADS_AT_ONCE) {
            let records =
                ledger.heads_of(conn, &Vec::from_iter(keys.iter().map(String::as_str)))?;
            heads.extend(
                records.into_iter().filter_map(|(key, record)| Some((key, record.ok()?.head))),
            );
        }
        let is_here = |model: &&Model| {
            project.connector(&model.output).is_ok_and(|it| it.is_in_same_database(&connector))
        };
        let mut unbuilt = Vec::new();
        for model in project.files.models.iter().filter(is_here) {
            let head = project.address(model).ok().and_then(|it| heads.remove(&it.key));
            unbuilt.extend(head.is_none_or(|head| head.built.is_none()).then_some(model));
        }
        heads.retain(|_, head| head.built.as_ref().is_some_and(|built| is_ours(project, built)));
        let pasts = if heads.is_empty() { BTreeMap::new() } else { ledger.read_pasts(conn)? };
        Ok(Some(Unclaimed { connector, heads, pasts, unbuilt }))
    }

    /// It gives nothing for a table that the user has left out.
    fn candidate<'c>(&'c self, ledger: &'c Unclaimed<'_>, key: &'c str) -> Option<Candidate<'c>> {
        let candidate = Candidate {
            project: self.run.project,
            connector: &ledger.connector,
            key,
            table: Connector::table_of_key(key)?,
            past: ledger.pasts.get(key).cloned().unwrap_or_default(),
            files: &self.files,
            unbuilt: &ledger.unbuilt,
        };
        let names = &self.options.tables;
        (names.is_empty() || names.iter().any(|name| is_named(&candidate, name)))
            .then_some(candidate)
    }

    fn judge(
        &self,
        candidate: &Candidate<'_>,
        head: &Head,
        conn: &mut Connection,
    ) -> Result<(Orphan, Option<TableKind>)> {
        let found = kind_of(conn, &candidate.table, head)?;
        let (outcome, reason) = match candidate.reason_to_keep(head, found, conn)? {
            Some(Reason::Certain(why)) => (PruneOutcome::Kept, Some(why)),
            Some(Reason::Doubt(why)) if self.options.tables.is_empty() => {
                (PruneOutcome::InDoubt, Some(why))
            }
            _ => (PruneOutcome::Droppable, None),
        };
        let orphan = Orphan {
            connector: candidate.connector.name.clone(),
            table: candidate.key.to_owned(),
            model: candidate.model().to_owned(),
            exists: found.is_some(),
            outcome,
            reason,
            error: None,
        };
        Ok((orphan, found))
    }

    /// A warehouse may refuse to drop what a view reads, so those that failed are tried again for as long as others go.
    fn drop_all(&self, found: &mut [(Candidate<'_>, Orphan)]) -> Result<()> {
        let mut due = Vec::from_iter(
            found.iter_mut().filter(|(_, it)| it.outcome == PruneOutcome::Droppable),
        );
        due.iter().try_for_each(|(candidate, _)| candidate.connector.check_target())?;
        loop {
            let before = due.len();
            due.retain_mut(|(candidate, orphan)| {
                *orphan = self.drop(candidate).unwrap_or_else(|error| Orphan {
                    outcome: PruneOutcome::Failed,
                    error: Some(error),
                    ..orphan.clone()
                });
                orphan.error.as_ref().is_some_and(Error::is_about_statement)
            });
            if due.is_empty() || due.len() == before {
                return Ok(());
            }
        }
    }

    /// Judges the table again under its lock, since another checkout may have run its model meanwhile.
    fn drop(&self, candidate: &Candidate<'_>) -> Result<Orphan> {
        let (sql, table) = (Template::plain("", Location::nowhere()), candidate.table.clone());
        let model =
            Model::new(candidate.model(), &candidate.connector.name, sql, Materialization::Table);
        let model = Model { schema: table.schema, table: table.name, ..model };
        let task = self.run.unannounced_task(&model, self.events.clone());
        let drop = |target: &mut Target<'_>| {
            let head = target.head().clone();
            let (orphan, kind) = self.judge(candidate, &head, target.output()?)?;
            if orphan.outcome != PruneOutcome::Droppable {
                return Ok(orphan);
            }
            target.remove(kind)?;
            Ok(Orphan { outcome: PruneOutcome::Dropped, exists: false, ..orphan })
        };
        Target::once(&task, Access::Write, drop).map_err(|error| task.finished(error))
    }
}

fn is_named(candidate: &Candidate<'_>, name: &str) -> bool {
    let as_key = |name: &str| candidate.connector.in_key(&name.into());
    candidate.key == name || as_key(candidate.table.name.as_str()) == as_key(name)
}
