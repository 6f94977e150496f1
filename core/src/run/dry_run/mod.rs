//! `plan`: explaining each model's prepared run, and trying it as far as the write.

mod model;
mod views;

use std::collections::HashMap;
use std::sync::mpsc::Sender;

pub use views::{DueBatches, DuePartitions, ModelPlan, SchemaChange, Statement};

use self::model::DryRun;
use super::{Access, Invocation, Target};
use crate::mirror::ListFrom;
use crate::{Cause, Event, Outcome, PlanOptions, Project, Result, RowCounts, RunKind, RunOptions};

/// What the run would do to a table that other models read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    None,
    Rows,
    /// The table would be made, or get other columns, so a query of it may not work yet.
    Columns,
    /// The model would not succeed.
    Blocks,
}

impl Project {
    /// What a run of the selected models would do, and why. It changes no table and no state.
    pub fn plan(
        &self,
        options: &PlanOptions,
        observer: impl FnMut(&Event),
    ) -> Result<Vec<ModelPlan>> {
        if let Some(project) =
            self.with_mirrored_tables(&options.selection, ListFrom::CheckedSource)?
        {
            return project.plan(options, observer);
        }
        let (selection, full_refresh) = (options.selection.clone(), options.full_refresh);
        let run_options = RunOptions { selection, full_refresh, ..RunOptions::default() };
        let mut effects = HashMap::new();
        self.go_through(&options.selection, &run_options, observer, |run, index, events| {
            run.plan_model(index, options, &mut effects, events)
        })
    }
}

impl Invocation<'_> {
    fn plan_model(
        &self,
        index: usize,
        options: &PlanOptions,
        effects: &mut HashMap<usize, Effect>,
        events: &Sender<Event>,
    ) -> ModelPlan {
        let (models, parents) = (&self.project.files.models, self.project.graph.parents(index));
        let model = &models[index];
        let (effect, parent) = self.upstream_effect(index, effects);
        let parent = &models[parent].name;
        if effect == Effect::Blocks {
            effects.insert(index, effect);
            let reason = Some(format!("{parent}, which it reads, would not succeed"));
            return ModelPlan { outcome: Outcome::Skipped, reason, ..ModelPlan::new(&model.name) };
        }

        // A model's timeout is meant for its usual run, so a plan has none.
        let task = self.start_task(model, parents, None, events.clone());
        let mut dry_run =
            DryRun { task: &task, options, plan: ModelPlan::new(&model.name), is_new: false };
        let access = if dry_run.runs_queries() { Access::Stage } else { Access::Read };
        let ended = task
            .check_connectors()
            .and_then(|()| Target::once(&task, access, |target| dry_run.explain(target)));
        let DryRun { mut plan, is_new, .. } = dry_run;
        match ended.map_err(|error| task.finished(error)) {
            Err(error) if effect == Effect::Columns && error.is(Cause::Sql) => {
                plan.caveats.push(format!("its queries cannot run until {parent} has"));
            }
            Err(error) => (plan.outcome, plan.error) = (Outcome::Failed, Some(error)),
            Ok(())
                if effect > Effect::None
                    && (plan.rows.is_some()
                        || plan.partitions.is_some()
                        || plan.keys.is_some()) =>
            {
                plan.caveats.push(format!("{parent} runs first, and was read as it stands now"));
            }
            Ok(()) => {}
        }
        if let Ok(Err(refusal)) = self.project.connector(&model.output).map(|it| it.check_target())
            && plan.error.is_none()
        {
            plan.caveats.push(format!("a run would be refused: {}", refusal.message()));
        }
        plan.state.iter_mut().for_each(|state| self.project.secrets.hide_in_row(state));
        plan.warnings = task.monitor.take_collected().warnings;
        effects.insert(index, own_effect(&plan, is_new, effect));
        plan
    }

    /// The greatest effect on a model that this one reads, and which model that is.
    fn upstream_effect(
        &self,
        index: usize,
        effects: &mut HashMap<usize, Effect>,
    ) -> (Effect, usize) {
        let mut greatest = (Effect::None, index);
        for parent in self.project.graph.parents(index) {
            // If a parent is not in this plan, the effects on that parent's own parents count instead.
            let effect = effects.get(parent).copied();
            let effect = effect.unwrap_or_else(|| self.upstream_effect(*parent, effects).0);
            effects.insert(*parent, effect);
            greatest = greatest.max((effect, *parent));
        }
        greatest
    }
}

fn own_effect(plan: &ModelPlan, is_new: bool, upstream: Effect) -> Effect {
    let idle = |rows: RowCounts| !rows.has_changes();
    match plan.kind {
        _ if plan.outcome != Outcome::Succeeded => Effect::Blocks,
        _ if is_new || !plan.changed.is_empty() || plan.schema_change.is_some() => Effect::Columns,
        Some(RunKind::View) => upstream,
        Some(RunKind::Incremental) if plan.rows.is_some_and(idle) || plan.keys == Some(0) => {
            upstream
        }
        _ => upstream.max(Effect::Rows),
    }
}
