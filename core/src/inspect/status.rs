//! Models as the project defines them, and as the ledger knows them.

use std::collections::{BTreeMap, BTreeSet};

use super::history::Runs;
use super::overview::Overview;
use super::{Inspection, MirrorStatus, ModelInfo, ModelStatus, batches};
use crate::ledger::{BuiltAs, Head};
use crate::mirror::{ListFrom, forgotten_logs};
use crate::plan::version::staleness;
use crate::project::{Strategy, declared_name};
use crate::run::orphans::Orphans;
use crate::{Project, Result, Selection, Warning};

/// What each connector says of its models, by its name.
type Overviews<'a> = BTreeMap<&'a str, Result<Overview>>;

impl Project {
    /// The selected models, each after those that it reads. It reaches no server, but reads the ledger for a mirror's tables.
    pub fn models(&self, selection: &Selection) -> Result<Vec<ModelInfo>> {
        if let Some(project) = self.with_mirrored_tables(selection, ListFrom::Ledger)? {
            return project.models(selection);
        }
        Ok(self.select(selection)?.into_iter().map(|index| self.info(index)).collect())
    }

    /// Where each selected model stands.
    pub fn status(&self, selection: &Selection) -> Result<Vec<ModelStatus>> {
        if let Some(project) = self.with_mirrored_tables(selection, ListFrom::Ledger)? {
            return project.status(selection);
        }
        let selected = self.select(selection)?;
        let (inspection, mut runs) = (Inspection::at(self, &selected), Runs::new(self, false));
        let unsent =
            Vec::from_iter(self.models_at(&selected).into_iter().map(|it| runs.unsent(it)));
        let (overviews, orphans) = (self.overviews(&inspection, &selected), Orphans::default());
        let status = |(index, mut past): (usize, Vec<_>)| {
            let mut status = ModelStatus {
                info: self.info(index),
                table: None,
                exists: false,
                changed: Vec::new(),
                state: None,
                watermark: None,
                partitions: None,
                batches: None,
                rests_on: None,
                may_be_stale: None,
                mirror: None,
                freshness: None,
                last_run: None,
                error: None,
                warnings: Vec::new(),
            };
            let model = &self.files.models[index];
            let column =
                model.cursor().map(|it| &it.column).or(model.batches.as_ref().map(|it| &it.column));
            status.rests_on = column.map(ToString::to_string);
            let read = self.address(model).and_then(|address| {
                let has_table = model.mirror.is_none() || model.mirrored_table().is_some();
                status.table = has_table.then(|| address.table.to_string());
                let overview = overviews[model.output.as_str()].as_ref().map_err(Clone::clone)?;
                status.exists = has_table && overview.existing.contains(&address.key);
                past.extend(overview.runs.get(&address.key).into_iter().flatten().cloned());
                // `status` asks no source for its tables, so it sees only what is read on the table's connector.
                let warnings = inspection.with(|conns| {
                    Ok(orphans.warnings(self, model, conns, Some(&model.output), &|_| false))
                })?;
                status.warnings = warnings.into_iter().map(|it| Warning::new(it, None)).collect();
                status.partitions = overview.partitions.get(&address.key).cloned().transpose()?;
                match overview.heads.get(&address.key).cloned().transpose()? {
                    Some(record) => self.fill(&mut status, index, record.head, &overviews),
                    None => Ok(()),
                }
            });
            (status.error, status.last_run) = (read.err(), runs.latest(past, 1).pop());
            status.state.iter_mut().for_each(|state| self.secrets.hide_in_row(state));
            status
        };
        let mut models: Vec<_> = selected.into_iter().zip(unsent).map(status).collect();
        self.add_log_use(&inspection, &mut models);
        self.add_freshness(&inspection, &mut models);
        let reached = models
            .iter()
            .filter(|model| model.error.is_none())
            .map(|model| model.info.output_connector.as_str());
        let forgotten =
            inspection.with(|conns| Ok(forgotten_logs(self, &Vec::from_iter(reached), conns)))?;
        models.iter_mut().take(1).for_each(|first| first.warnings.extend(forgotten.clone()));
        Ok(models)
    }

    /// The tables whose changes could leave a model stale.
    fn unsettling_inputs(&self, index: usize) -> BTreeSet<usize> {
        match self.files.models[index].may_go_stale(&self.files.renderer) {
            true => self.graph.tables_read(&self.files.models, index),
            false => BTreeSet::new(),
        }
    }

    /// Asks each connector once about the selected models that it holds, and about their inputs.
    fn overviews(&self, inspection: &Inspection<'_>, selected: &[usize]) -> Overviews<'_> {
        let shown = BTreeSet::from_iter(selected.iter().copied());
        let inputs =
            BTreeSet::from_iter(selected.iter().flat_map(|at| self.unsettling_inputs(*at)));
        let mut targets = BTreeMap::<&str, [Vec<_>; 2]>::new();
        for at in shown.union(&inputs) {
            let model = &self.files.models[*at];
            let [own, read] = targets.entry(&model.output).or_default();
            if shown.contains(at) { own } else { read }.extend(self.address(model).ok());
        }
        let read = |(connector, [own, read]): (_, [Vec<_>; 2])| {
            (connector, inspection.with(|conns| Overview::read(conns.get(connector)?, &own, &read)))
        };
        targets.into_iter().map(read).collect()
    }

    fn fill(
        &self,
        status: &mut ModelStatus,
        index: usize,
        head: Head,
        overviews: &Overviews<'_>,
    ) -> Result<()> {
        let model = &self.files.models[index];
        let Some(built) = head.built else { return Ok(()) };
        // An input whose ledger is out of reach shows that in its own status.
        let version = |at: usize| {
            let input = &self.files.models[at];
            let heads = &overviews.get(input.output.as_str())?.as_ref().ok()?.heads;
            let record = heads.get(&self.address(input).ok()?.key)?.as_ref().ok()?;
            Some((input.name.clone(), record.version()))
        };
        let inputs = self.unsettling_inputs(index).into_iter().filter_map(version).collect();
        status.may_be_stale = staleness(model, &built, &inputs);
        // During an unfinished full refresh, the batches that count are those of the refresh.
        let state = head.rebuild.and_then(|rebuild| rebuild.batches).or(built.batches.clone());
        status.batches = model
            .batches
            .as_ref()
            .zip(state)
            .map(|(own, state)| batches::status(own, &state))
            .transpose()?;
        (status.changed, status.state) = (built.changes(model), built.state());
        status.watermark = built.watermark().cloned();
        status.mirror = built.mirror.map(|state| MirrorStatus {
            name: state.mirror,
            source: state.source.to_string(),
            method: state.method,
            log: None,
        });
        Ok(())
    }

    fn info(&self, index: usize) -> ModelInfo {
        let model = &self.files.models[index];
        let parents = self.models_at(self.graph.parents(index));
        ModelInfo {
            model: model.name.clone(),
            location: model.location.clone(),
            materialized: match BuiltAs::of(model) {
                _ if model.is_whole_mirror() => "mirror",
                BuiltAs::View => "view",
                BuiltAs::Table => "table",
                BuiltAs::Incremental => "incremental",
                BuiltAs::Snapshot => "snapshot",
            },
            strategy: model.incremental().and_then(|incremental| match incremental.strategy {
                _ if model.follow.is_some() => Some("follow"),
                _ if model.batches.is_some() => Some("batches"),
                Strategy::Append => Some("append"),
                Strategy::Merge(_) => Some("merge"),
                Strategy::DeleteInsert { .. } => Some("delete+insert"),
                Strategy::PartitionOverwrite { .. } => Some("partition_overwrite"),
                Strategy::Snapshot(_) => None,
            }),
            connector: declared_name(&model.input).to_owned(),
            output_connector: model.output.clone(),
            partitioned: model.partitions.is_some(),
            tags: model.tags.clone(),
            depends_on: parents.iter().map(|parent| parent.name.clone()).collect(),
            takes_full_refresh: model.incremental().is_some()
                && !model.is_snapshot()
                && model.full_refresh != Some(false),
        }
    }
}
