//! `drop`: removing what a source keeps for a mirror's log.

use std::collections::BTreeSet;
use std::path::Path;

use alluvia_abi::{Description, LogRequest, Request};

use crate::connect::Connections;
use crate::ledger::Head;
use crate::mirror::subscription;
use crate::project::Model;
use crate::run::{Access, HookScope, Invocation, Target, Task, observed};
use crate::{Error, Event, Project, Result, RunOptions};

impl Project {
    /// Removes what the source of the mirror with this name keeps for `sync: log`, such as a replication slot, and names
    /// each thing that was removed. The tables stay, and a later run brings them up to date by comparing.
    pub fn drop_log(&self, mirror: &str, observer: impl FnMut(&Event)) -> Result<Vec<String>> {
        let mirrors = || self.files.mirrors.iter().map(|whole| whole.name.as_str());
        let whole =
            self.files.mirrors.iter().find(|whole| whole.name == mirror).ok_or_else(|| {
                let error = Error::usage(format!("there is no mirror named \"{mirror}\""));
                error
                    .with_hint("name a mirror of the project, or the two sides of a copy")
                    .suggest(mirror, mirrors())
            })?;
        let options = RunOptions::default();
        let run = Invocation::new(self, &options, HookScope::Session);
        observed(observer, |events| {
            let task = run.unannounced_task(whole, events.clone());
            let drop_all = || {
                let mut removed = Vec::new();
                for schema in task.schemas()? {
                    let whole = Model { schema, ..whole.clone() };
                    removed.extend(run.unannounced_task(&whole, events.clone()).drop_log()?);
                }
                Ok(removed)
            };
            drop_all().map_err(|error| task.finished(error))
        })
    }
}

impl Task<'_> {
    /// A destination that is a file may have been deleted, and must not be made again just to be asked.
    fn has_destination(&self) -> Result<bool> {
        let output = self.project.connector(&self.model.output)?;
        Ok(output.profile.exclusive.as_ref().is_none_or(|path| Path::new(path).exists()))
    }

    /// The mirror's schema, and for a copy that names none, every schema to which it has gone.
    fn schemas(&self) -> Result<BTreeSet<Option<alluvia_abi::Identifier>>> {
        let mut schemas = BTreeSet::from([self.model.schema.clone()]);
        if self.model.schema.is_none() && self.has_destination()? {
            let mut conn = self.invocation.pool.get(&self.model.output, &self.monitor)?;
            let heads = self.project.address(self.model)?.ledger.read_heads(&mut conn, None)?;
            let logs = heads.into_values().filter_map(|head| head.log);
            schemas.extend(logs.filter(|log| log.mirror == self.model.name).map(|log| log.schema));
        }
        Ok(schemas)
    }

    fn drop_log(&self) -> Result<Vec<String>> {
        let model = self.model;
        let remove = |conns: &mut Connections<'_>| {
            if !self.project.connector(&model.input)?.has_feature(Description::CHANGE_LOG) {
                return Ok(Vec::new());
            }
            let request =
                Request::ChangeLog(LogRequest::Drop(subscription(self.project, model, conns)?));
            conns.get(&model.input)?.request(&request)
        };
        let access = if self.has_destination()? { Access::Stage } else { Access::Offline };
        Target::once(self, access, |target| {
            let removed = remove(&mut target.staging.conns)?;
            target.commit_head(Head::default()).map(|()| removed)
        })
    }
}
