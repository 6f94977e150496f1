//! `verify`: building a model aside, comparing its table with that, and repairing what drifted.

mod compare;
mod rebuild;
mod repair;
mod views;

use std::collections::HashSet;
use std::sync::mpsc::Sender;

use alluvia_abi::Identifier;
pub use views::{DifferentRow, Drift, Verdict, Verification};

use super::{Access, Invocation, Target};
use crate::mirror::ListFrom;
use crate::plan::version::upsets;
use crate::project::Materialization;
use crate::{Error, Event, Project, Result, RunOptions, VerifyOptions, Warning};

impl Project {
    /// Compares each selected model's table with what a full rebuild would give now. The warehouse
    /// does the comparing, and only counts and samples are fetched.
    pub fn verify(
        &self,
        options: &VerifyOptions,
        mut observer: impl FnMut(&Event),
    ) -> Result<Vec<Verification>> {
        if options.delete_extra && !options.repair {
            return Err(Error::usage("extra rows are deleted only in a repair"));
        }
        if let Some(project) = self.with_mirrored_tables(&options.selection, ListFrom::Source)? {
            return project.verify(options, observer);
        }
        let (selection, usual) = (&options.selection, RunOptions::default());
        let verify =
            |run: &Invocation<'_>, index, events: &_| run.verify_model(index, options, events);
        let mut found = self.go_through(selection, &usual, &mut observer, verify)?;
        if options.repair {
            self.publish_repairs(&mut found)?;
        }
        for name in options.ignored_columns.iter().map(|name| Identifier::from(name.as_str())) {
            let mut ignored = found.iter().flat_map(|model| &model.ignored_columns);
            if !ignored.any(|column| name.matches(&column.as_str().into())) {
                let warning = Warning::new(format!("no column \"{name}\" was left out"), None);
                observer(&Event::Warning { model: None, warning });
            }
        }
        Ok(found)
    }

    /// A copy that cannot be published fails the first model of its connector.
    fn publish_repairs(&self, found: &mut [Verification]) -> Result<()> {
        let mut published = HashSet::new();
        let was_reached = |it: &&mut Verification| {
            it.repaired.is_some() || !matches!(it.verdict, Verdict::Skipped | Verdict::Failed)
        };
        for found in found.iter_mut().filter(was_reached) {
            let output = &self.files.models[self.index_of(&found.model)?].output;
            if published.insert(output)
                && let Err(error) = self.publish(output)
            {
                found.verdict = Verdict::Failed;
                found.error.get_or_insert(error);
            }
        }
        Ok(())
    }
}

impl Invocation<'_> {
    fn verify_model(
        &self,
        index: usize,
        options: &VerifyOptions,
        events: &Sender<Event>,
    ) -> Verification {
        let model = &self.project.files.models[index];
        let mut found = Verification::new(&model.name);
        // A snapshot that works out its own versions has no rebuild to be compared with.
        if matches!(model.materialization, Materialization::View)
            || model.role == crate::project::Role::Snapshot
        {
            return found;
        }
        if model.mirrored_table().is_some_and(|it| it.is_gone) {
            found.warnings.push(Warning::new("the source no longer has it", None));
            return found;
        }
        // A model's timeout is meant for its usual run, not for a comparison with all its rows.
        let task = self.start_task(model, self.project.graph.parents(index), None, events.clone());
        // A table that is found equal is no longer in doubt, which only the ledger can remember.
        let may_vouch =
            task.may_go_stale && !upsets(&task.inputs).is_empty() && options.slice.is_none();
        let access = if options.repair || may_vouch { Access::Write } else { Access::Stage };
        let ended = task.check_connectors().and_then(|()| {
            let verify = |target: &mut Target<'_>| {
                compare::verify(target, options, &mut found)?;
                let mut head = target.head().clone();
                if may_vouch && matches!(found.verdict, Verdict::Equal | Verdict::Repaired) {
                    head.built.iter_mut().for_each(|built| built.verified = upsets(&task.inputs));
                    target.commit_head(head)?;
                }
                if found.repaired.is_some() { target.export() } else { Ok(()) }
            };
            Target::once(&task, access, verify)
        });
        if let Err(error) = ended {
            (found.verdict, found.error) = (Verdict::Failed, Some(task.finished(error)));
        }
        if model.follow.is_some() && matches!(found.verdict, Verdict::Drifted | Verdict::Repaired) {
            task.warn(
                "a follower equals its query after each run, so unless an input has changed since or the table was edited, \
                 its `follow` is wrong: a key's rows may depend only on the input rows whose expression is that key, and \
                 nothing under `static` may change",
            );
        }
        found.samples_mut().for_each(|row| self.project.secrets.hide_in_row(row));
        found.warnings = task.monitor.take_collected().warnings;
        found.seconds = task.clock.elapsed().as_secs_f64();
        found
    }
}
