//! One call of `run`, `plan`, `verify` or `compile`, and what its models share so that each
//! connector is set up and asked only once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use alluvia_abi::{Identifier, Step, Value};

use super::HookScope;
use super::heads::Heads;
use super::lineage::Lineages;
use super::log::Turn;
use super::orphans::Orphans;
use super::queue::history::Logs;
use super::staging::Discards;
use super::survey::Survey;
use crate::connect::{Monitor, Pool, PooledConnection};
use crate::context::Context;
use crate::ledger::{Address, ROUND_MARK};
use crate::plan::sql::STAGE_PREFIX;
use crate::project::Model;
use crate::runtime::Link;
use crate::sync::locked;
use crate::template::RunFacts;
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
    pub heads: Heads,
    pub survey: Survey,
    pub discards: Discards,
    pub lineages: Lineages,
    pub facts: RunFacts,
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
        let mark = if options.is_round { ROUND_MARK } else { "" };
        Self {
            project,
            options,
            hooks,
            id: format!("{time}-{}{mark}", &clock::token()[..8]),
            started,
            pool: Pool::new(&project.connectors),
            logs: Logs::default(),
            orphans: Orphans::default(),
            turns: Mutex::default(),
            outputs: Mutex::default(),
            heads: Heads::default(),
            survey: Survey::default(),
            discards: Discards::default(),
            lineages: Lineages::default(),
            facts: RunFacts { full_refresh: options.full_refresh, ..RunFacts::default() },
        }
    }

    /// What templates see in a full build of a model, or outside any.
    pub(super) fn context<'a>(
        &'a self,
        model: Option<&'a Model>,
        monitor: Option<&'a Monitor>,
    ) -> Context<'a> {
        let link = Link {
            pool: &self.pool,
            monitor,
            writes: self.hooks == HookScope::All,
            lease: None,
            run: &self.facts,
        };
        Context { link: Some(link), ..Context::new(self.project, model) }
    }

    fn output(&self, name: &str) -> Arc<Mutex<Output>> {
        locked(&self.outputs).entry(name.to_owned()).or_default().clone()
    }

    /// Whether this command has made sure of a connector's ledger.
    pub(super) fn has_ledger(&self, connector: &str) -> bool {
        locked(&self.output(connector)).has_ledger
    }

    /// The connectors that this command has reached in order to write to them.
    pub(super) fn written_connectors(&self) -> Vec<String> {
        let names = Vec::from_iter(locked(&self.outputs).keys().cloned());
        names.into_iter().filter(|name| self.has_ledger(name)).collect()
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
            conn.for_the_run(|conn| {
                let contents = address.ledger.ensure(conn)?;
                output.has_ledger = true;
                self.record_start(model, &address.ledger, conn);
                if conn.is_remote() {
                    self.survey(&model.output, &contents, conn);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(super) fn ensure_schema(
        &self,
        connector: &str,
        schema: &Identifier,
        conn: &mut PooledConnection,
    ) -> Result<()> {
        let output = self.output(connector);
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
}
