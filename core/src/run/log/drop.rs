//! `drop`: removing what a source keeps for a mirror's log.

use alluvia_abi::{Description, LogRequest, Request};

use crate::connect::Connections;
use crate::ledger::Head;
use crate::mirror::{stored_logs, subscription};
use crate::project::Model;
use crate::run::{Access, HookScope, Invocation, Target, Task, observed};
use crate::{Error, Event, Project, Result, RunOptions};

impl Project {
    /// Removes what the source of the mirror with this name keeps for `sync: log`, such as a replication slot, and names
    /// each thing that was removed. The tables stay, and a later run brings them up to date by comparing.
    ///
    /// It also finds a mirror whose file has been changed or deleted, if its ledger still has it.
    pub fn drop_log(&self, mirror: &str, observer: impl FnMut(&Event)) -> Result<Vec<String>> {
        let options = RunOptions::default();
        let run = Invocation::new(self, &options, HookScope::Session);
        let monitor = self.monitor();
        let mut conns = Connections::new(&run.pool, &monitor);
        let declared = self.files.mirrors.iter().find(|whole| whole.name == mirror);
        let outputs = self
            .files
            .models
            .iter()
            .map(|model| model.output.as_str())
            .chain([self.default_connector()]);
        let outputs: Vec<_> = outputs.filter(|_| declared.is_none()).collect();
        let stored = stored_logs(self, &outputs, &mut conns)
            .into_iter()
            .filter(|(whole, _)| whole.name == mirror);
        conns.give_back();
        // A copy that names a schema means that one alone.
        let means_all = declared.is_none_or(|whole| {
            whole.schema.is_none() || whole.mirror().is_some_and(|it| !it.is_copy)
        });
        let others = stored
            .map(|(whole, _)| whole)
            .filter(|whole| means_all && declared.is_none_or(|it| !it.shares_log_with(whole)));
        let wholes: Vec<Model> = declared.cloned().into_iter().chain(others).collect();
        if wholes.is_empty() {
            let error = Error::usage(format!("there is no mirror named \"{mirror}\""));
            let names = self.files.mirrors.iter().map(|whole| whole.name.as_str());
            return Err(error
                .with_hint("name a mirror of the project, or the two sides of a copy")
                .suggest(mirror, names));
        }
        observed(observer, |events| {
            let drop = |whole| {
                let task = run.unannounced_task(whole, events.clone());
                task.drop_log().map_err(|error| task.finished(error))
            };
            Ok(wholes.iter().map(drop).collect::<Result<Vec<_>>>()?.concat())
        })
    }
}

impl Task<'_> {
    fn drop_log(&self) -> Result<Vec<String>> {
        let (model, output) = (self.model, self.project.connector(&self.model.output)?);
        output.check_target()?;
        // A destination that is a file may have been deleted, and must not be made again just to be asked.
        let exists = !output.lacks_its_file();
        Target::once(self, if exists { Access::Stage } else { Access::Offline }, |target| {
            let (conns, mut removed) = (&mut target.staging.conns, Vec::new());
            if self.project.connector(&model.input)?.has_feature(Description::CHANGE_LOG) {
                let request =
                    Request::ChangeLog(LogRequest::Drop(subscription(self.project, model, conns)?));
                removed = conns.get(&model.input)?.request(&request)?;
            }
            target.commit_head(Head::default()).map(|()| removed)
        })
    }
}
