//! One call of `run`, `plan`, `verify` or `compile`, and what its models share so that each
//! connector is set up and asked only once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use alluvia_abi::{Identifier, Step, Value};

use super::HookScope;
use super::log::Turn;
use super::orphans::Orphans;
use super::queue::history::Logs;
use crate::connect::{Connections, Monitor, Pool, PooledConnection};
use crate::ledger::Address;
use crate::plan::sql::STAGE_PREFIX;
use crate::project::Model;
use crate::sync::locked;
use crate::{Project, Result, RunOptions, clock};

pub(crate) struct Invocation<'p> {
    pub project: &'p Project,
    pub options: &'p RunOptions,
    pub hooks: HookScope,
    pub id: String,
    pub started: i128,
    pub pool: Pool<'p>,
    pub logs: Logs,
    pub orphans: Orphans,
    /// What each mirrored table is to do in its log's present round, by model name.
    pub turns: Mutex<HashMap<String, Arc<Turn>>>,
    outputs: Mutex<BTreeMap<String, Arc<Mutex<Output>>>>,
    /// The epoch of each model whose ledger has been seen, by name.
    epochs: Mutex<HashMap<String, Option<String>>>,
}

/// What is known of a connector that models write to.
#[derive(Default)]
struct Output {
    has_ledger: bool,
    schemas: HashSet<Identifier>,
    /// The stages that each schema held when it was last listed.
    stages: HashMap<Identifier, Vec<Identifier>>,
}

impl<'p> Invocation<'p> {
    pub(super) fn new(project: &'p Project, options: &'p RunOptions, hooks: HookScope) -> Self {
        let started = clock::now();
        let time: String = Value::Timestamp(started)
            .to_string()
            .chars()
            .take(19)
            .filter(|c| !"-:".contains(*c))
            .collect();
        Self {
            project,
            options,
            hooks,
            id: format!("{time}-{}", &clock::token()[..8]),
            started,
            pool: Pool::new(&project.connectors),
            logs: Logs::default(),
            orphans: Orphans::default(),
            turns: Mutex::default(),
            outputs: Mutex::default(),
            epochs: Mutex::default(),
        }
    }

    fn output(&self, name: &str) -> Arc<Mutex<Output>> {
        locked(&self.outputs).entry(name.to_owned()).or_default().clone()
    }

    pub(super) fn ensure_ledger(
        &self,
        model: &Model,
        address: &Address,
        conn: &mut PooledConnection,
    ) -> Result<()> {
        let output = self.output(&model.output);
        let mut output = locked(&output);
        if !output.has_ledger {
            address.ledger.ensure(conn)?;
            output.has_ledger = true;
            self.record_start(model, &address.ledger, conn);
        }
        Ok(())
    }

    pub(super) fn ensure_schema(
        &self,
        model: &Model,
        schema: &Identifier,
        conn: &mut PooledConnection,
    ) -> Result<()> {
        let output = self.output(&model.output);
        let mut output = locked(&output);
        if !output.schemas.contains(schema) {
            conn.execute(Step::CreateSchema(schema.clone()))?;
            output.schemas.insert(schema.clone());
        }
        Ok(())
    }

    /// The stages in a schema, as this run first saw them unless they must be `fresh`.
    pub(super) fn stages(
        &self,
        model: &Model,
        schema: &Identifier,
        fresh: bool,
        conn: &mut PooledConnection,
    ) -> Result<Vec<Identifier>> {
        let output = self.output(&model.output);
        let mut output = locked(&output);
        if fresh || !output.stages.contains_key(schema) {
            output.stages.insert(schema.clone(), conn.tables(schema, STAGE_PREFIX)?);
        }
        Ok(output.stages.get(schema).cloned().unwrap_or_default())
    }

    /// Tells the models downstream the epoch that a model has, or would have after its run.
    pub(super) fn note_epoch(&self, model: &Model, epoch: Option<String>) {
        locked(&self.epochs).extend(epoch.map(|epoch| (model.name.clone(), Some(epoch))));
    }

    /// The present epochs of some models. One whose ledger is out of reach is left out, and is
    /// compared by a later run.
    pub(super) fn epochs(&self, models: &[usize], monitor: &Monitor) -> BTreeMap<String, String> {
        let read = |model: &Model| -> Result<Option<String>> {
            let (address, mut conns) =
                (self.project.address(model)?, Connections::new(&self.pool, monitor));
            if model.is_whole_mirror() {
                return Ok(None);
            }
            let record = address.find_head(conns.get(&model.output)?)?;
            conns.give_back();
            Ok(record.head.built.map(|built| built.epoch))
        };
        let epoch = |index: &usize| {
            let model = &self.project.files.models[*index];
            let known = locked(&self.epochs).get(&model.name).cloned();
            let epoch = known.unwrap_or_else(|| read(model).ok().flatten());
            locked(&self.epochs).insert(model.name.clone(), epoch.clone());
            Some((model.name.clone(), epoch?))
        };
        models.iter().filter_map(epoch).collect()
    }
}
