//! Where a follower's inputs stand, against where they stood at its last commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ledger::{Built, BuiltAs, digest};
use crate::plan::record::reaches;
use crate::plan::version::{Gap, Positions, Version};
use crate::project::Model;
use crate::run::Target;
use crate::run::lineage::Lineage;
use crate::{Cause, Result};

pub(super) struct Inputs<'a> {
    pub models: &'a [Model],
    pub lineage: Arc<Lineage>,
    /// By the model's index.
    pub tables: BTreeMap<usize, Input>,
    /// Why the versions do not tell what the query would read now.
    doubt: Option<String>,
}

pub(super) struct Input {
    pub version: Version,
    /// The version that the follower's rows agree with.
    pub position: Option<i64>,
}

pub(super) enum Verdict {
    Unchanged,
    /// The inputs with these names have changed, and their records say how.
    Changed(String),
    Rebuild(String),
}

impl Input {
    pub(super) fn has_changed(&self) -> bool {
        self.position != Some(self.version.number)
    }
}

impl<'a> Inputs<'a> {
    pub(super) fn read(target: &mut Target<'a>, lineage: Arc<Lineage>) -> Result<Self> {
        let (invocation, models) = (target.task.invocation, &target.task.project.files.models[..]);
        let state =
            target.head().built.as_ref().and_then(|built| built.follow.clone()).unwrap_or_default();
        let (conns, mut tables, mut doubt) =
            (&mut target.staging.conns, BTreeMap::new(), lineage.doubt.clone());
        for index in &lineage.tables {
            let model = &models[*index];
            let (mut record, position) = (
                invocation.head_of(model, conns)?,
                state.positions.as_ref().and_then(|all| all.get(&model.name).copied()),
            );
            // Another process may have run both models since this one saw the input.
            if position > Some(record.version().number) {
                record = invocation.fresh_head_of(model, conns)?;
            }
            let version = record.version();
            if record.head.built.as_ref().is_none_or(|built| built.kind == BuiltAs::View) {
                doubt.get_or_insert_with(|| format!("the ledger has no table of {}", model.name));
            } else if record.head.is_unsettled() || version.is_open {
                doubt.get_or_insert_with(|| format!("a write to {} is unfinished", model.name));
            }
            tables.insert(*index, Input { version, position });
        }
        for (index, sql) in &lineage.views {
            let record = invocation.head_of(&models[*index], conns)?;
            let built = record
                .head
                .built
                .as_ref()
                .filter(|built| built.kind == BuiltAs::View && !record.head.is_unsettled());
            if built.and_then(|built| built.rendered.clone()) != Some(digest([sql])) {
                doubt.get_or_insert_with(|| {
                    format!("the view {} has not run as it is now rendered", models[*index].name)
                });
            }
        }
        Ok(Self { models, lineage, tables, doubt })
    }

    /// The checkpoint of rows that are read from now on. In doubt there is none, so that the next run rebuilds too.
    pub(super) fn positions(&self) -> Option<Positions> {
        let positions = self
            .tables
            .iter()
            .map(|(at, input)| (self.models[*at].name.clone(), input.version.number));
        self.doubt.is_none().then(|| positions.collect())
    }

    pub(super) fn changed_tables(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().filter(|(_, input)| input.has_changed()).map(|(at, _)| *at)
    }

    /// What the follower must do, if its table is as `built` says.
    pub(super) fn compare(&self, built: &Built) -> Verdict {
        if let Some(why) = &self.doubt {
            return Verdict::Rebuild(why.clone());
        }
        if built.follow.as_ref().is_none_or(|state| state.positions.is_none()) {
            return Verdict::Rebuild(
                "it was repaired, or was in doubt when it last ran".to_owned(),
            );
        }
        if built.rendered != Some(self.lineage.rendered()) {
            return Verdict::Rebuild(
                "its query, or a view that it reads, differs as rendered".to_owned(),
            );
        }
        let mut changed = Vec::new();
        for at in self.changed_tables() {
            let (Input { version, position }, name) =
                (&self.tables[&at], self.models[at].name.as_str());
            let why = match version.gap.filter(|(number, _)| Some(*number) > *position) {
                _ if self.lineage.mappings.is_empty() => "changed",
                _ if self.lineage.unmapped.contains(&at) => "changed, and is not mapped to the key",
                Some((_, gap)) => gap.explain(),
                None if version.record.is_none() || position.is_none() => Gap::Unfollowed.explain(),
                None => {
                    changed.push(name);
                    continue;
                }
            };
            return Verdict::Rebuild(format!("{name} {why}"));
        }
        if changed.is_empty() { Verdict::Unchanged } else { Verdict::Changed(changed.join(", ")) }
    }

    /// Why a record that has just been read did not hold all the changes, if it did not.
    pub(super) fn find_gap(&self, target: &mut Target<'_>) -> Result<Option<String>> {
        for at in self.changed_tables() {
            let model = &self.models[at];
            let query = reaches(
                &target.task.project.address(model)?.change_record(),
                self.tables[&at].position.unwrap_or(0),
            );
            match target.staging.conns.get(&model.output)?.finds(query) {
                Ok(true) => {}
                Err(error) if !error.is(Cause::Sql) => return Err(error),
                _ => return Ok(Some(format!("the change record of {} has a gap", model.name))),
            }
        }
        Ok(None)
    }
}
