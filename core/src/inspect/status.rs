//! Models as the project defines them, and as the ledger knows them.

use super::history::Runs;
use super::{Inspection, MirrorStatus, ModelInfo, ModelStatus, batches};
use crate::connect::Connections;
use crate::ledger::BuiltAs;
use crate::mirror::{ListFrom, forgotten_logs};
use crate::plan::version::staleness;
use crate::project::{Model, Strategy, declared_name};
use crate::run::orphans::Orphans;
use crate::{PartitionCounts, Project, Result, Selection, Warning};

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
        let orphans = Orphans::default();
        let status = |index: usize| {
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
            let mut past = runs.unsent(model);
            let read = inspection.with(|conns| {
                let table = self.address(model)?.table;
                if model.mirror.is_none() || model.mirrored_table().is_some() {
                    status.table = Some(table.to_string());
                    status.exists = conns.get(&model.output)?.table(&table)?.is_some();
                }
                // `status` asks no source for its tables, so it sees only what is read on the table's connector.
                let warnings =
                    orphans.warnings(self, model, conns, Some(&model.output), &|_| false);
                status.warnings = warnings.into_iter().map(|it| Warning::new(it, None)).collect();
                past.extend(runs.in_ledger(model, conns, 1)?);
                if !runs.has_heads(model) {
                    return Ok(());
                }
                self.fill(&mut status, index, conns)
            });
            (status.error, status.last_run) = (read.err(), runs.latest(past, 1).pop());
            status.state.iter_mut().for_each(|state| self.secrets.hide_in_row(state));
            status
        };
        let mut models: Vec<_> = selected.into_iter().map(status).collect();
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

    fn fill(
        &self,
        status: &mut ModelStatus,
        index: usize,
        conns: &mut Connections<'_>,
    ) -> Result<()> {
        let model = &self.files.models[index];
        let address = self.address(model)?;
        let head = address.read_head(conns.get(&model.output)?)?.head;
        let Some(built) = head.built else { return Ok(()) };
        if model.may_go_stale(&self.files.renderer) {
            // An input whose ledger is out of reach shows that in its own status.
            let mut version = |input: &Model| {
                let record =
                    self.address(input).ok()?.find_head(conns.get(&input.output).ok()?).ok()?;
                Some((input.name.clone(), record.version()))
            };
            let inputs = self.graph.tables_read(&self.files.models, index).into_iter();
            status.may_be_stale = staleness(
                model,
                &built,
                &inputs.filter_map(|at| version(&self.files.models[at])).collect(),
            );
        }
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
        if let Some(generation) = built.generation {
            let entries = address.partitions(conns.get(&model.output)?, &generation)?.latest;
            let failed = entries.values().filter(|entry| entry.error.is_some()).count();
            let (listed, succeeded) = (entries.len(), entries.len() - failed);
            status.partitions = Some(PartitionCounts { listed, succeeded, failed });
        }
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
        }
    }
}
