//! The connections that a model works on, and the stages that it makes beside its table.

mod discards;
mod extract;

use alluvia_abi::{Layout, Query, Step, TableName};

pub(super) use self::discards::Discards;
pub(super) use self::extract::{Staged, create_as, describe, portable};
use super::Task;
use crate::connect::{Connections, PooledConnection};
use crate::ledger::{Address, digest};
use crate::plan::deletes::Keys;
use crate::plan::sql::STAGE_PREFIX;
use crate::plan::{Change, count_rows};
use crate::project::Model;
use crate::{Result, RowCounts, clock};

/// A remote warehouse joins or keeps a stage of fewer rows at no cost that is worth a round trip.
const FEW_ROWS: u64 = 100_000;

pub(crate) struct Staging<'a> {
    pub conns: Connections<'a>,
    model: &'a Model,
    /// The model's table, in whose schema the stages lie.
    beside: TableName,
    /// What the names of this target's stages begin with.
    prefix: String,
    /// The stages to drop, oldest first.
    stages: Vec<TableName>,
    /// The stages of a unit that was read before its turn.
    waiting: Vec<TableName>,
    /// The stage that was last analysed, with its rows at that time.
    analysed: Option<(TableName, u64)>,
}

impl<'a> Staging<'a> {
    pub(super) fn new(task: &'a Task<'a>, address: &Address) -> Self {
        Self {
            conns: Connections::new(&task.invocation.pool, &task.monitor),
            model: task.model,
            beside: address.table.clone(),
            prefix: format!("{STAGE_PREFIX}{}_", &digest([&address.key])[..12]),
            stages: Vec::new(),
            waiting: Vec::new(),
            analysed: None,
        }
    }

    /// The connection to the warehouse that holds the model's table.
    pub(super) fn output(&mut self) -> Result<&mut PooledConnection> {
        self.conns.get(&self.model.output)
    }

    pub(super) fn execute_all(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let output = self.output()?;
        steps.into_iter().try_for_each(|step| output.execute(step).map(drop))
    }

    /// Makes the changes that a batch of `read` rows calls for, and counts what they did.
    pub(super) fn apply(&mut self, read: u64, changes: Vec<Change>) -> Result<RowCounts> {
        let output = self.output()?;
        let done =
            changes.into_iter().map(|change| Ok((change.tally, output.execute(change.step)?)));
        Ok(count_rows(read, &done.collect::<Result<Vec<_>>>()?))
    }

    /// Whether a table is a stage of this target, made by this run or another.
    pub(super) fn is_own(&self, name: &str) -> bool {
        name.to_lowercase().starts_with(&self.prefix)
    }

    /// An unused name for a stage that is to outlast this run.
    pub(super) fn new_name(&self) -> TableName {
        let name = format!("{}{}", self.prefix, &clock::token()[..8]).into();
        TableName { schema: self.beside.schema.clone(), name }
    }

    /// The name of a new stage, which is dropped at the end. Only this connection sees one that is
    /// `private`, so it can never become the table.
    pub(super) fn new_stage(&mut self, private: bool) -> Result<TableName> {
        let mut stage = if private { self.scratch_name() } else { self.new_name() };
        if private && self.output()?.capabilities.temporary_tables {
            stage.schema = None;
        }
        self.stages.push(stage.clone());
        Ok(stage)
    }

    /// As [`new_stage`](Self::new_stage), for one that other connections see, and that never becomes the table.
    pub(super) fn new_scratch(&mut self) -> TableName {
        let stage = self.scratch_name();
        self.stages.push(stage.clone());
        stage
    }

    /// A name of which [`TableName::is_scratch`] is true.
    fn scratch_name(&self) -> TableName {
        let TableName { schema, name } = self.new_name();
        TableName { schema, name: format!("{}_tmp", name.as_str()).into() }
    }

    /// Makes a further stage from what is already in the warehouse.
    pub(super) fn derive(
        &mut self,
        query: impl Into<Query>,
        becomes_table: bool,
    ) -> Result<Staged> {
        let stage = self.new_stage(!becomes_table)?;
        let layout = if becomes_table { self.model.layout.clone() } else { Layout::new() };
        create_as(self.output()?, stage, query.into(), layout)
    }

    /// Readies a stage of so many `rows` for joins, unless that was just done.
    pub(super) fn analyse(&mut self, stage: &TableName, rows: u64) -> Result<()> {
        let now = Some((stage.clone(), rows));
        if self.analysed != now && (rows >= FEW_ROWS || !self.output()?.is_remote()) {
            self.execute_all([Step::Analyze(stage.clone())])?;
            self.analysed = now;
        }
        Ok(())
    }

    /// The same keys, knowing which of their columns hold a NULL.
    pub(super) fn with_counts(&mut self, mut keys: Keys) -> Result<Keys> {
        keys.note_counts(&self.output()?.fetch_row(keys.count_values())?);
        Ok(keys)
    }

    /// The keys in a stage that was derived from [`Keys::distinct`], ready to be joined.
    pub(super) fn keys_in(&mut self, listed: &Staged) -> Result<Keys> {
        self.analyse(&listed.table, listed.rows)?;
        self.with_counts(Keys::listed(&listed.table, &listed.columns)?)
    }

    /// Keeps a stage from being dropped, because the ledger is about to refer to it.
    pub(super) fn keep(&mut self, stage: &TableName) {
        self.stages.retain(|other| other != stage);
    }

    /// Puts a stage at the end of the list of stages to drop, which undoes [`keep`](Self::keep).
    pub(super) fn release(&mut self, stage: TableName) {
        self.keep(&stage);
        self.stages.push(stage);
    }

    /// The present point, for [`drop_since`](Self::drop_since).
    pub(super) fn mark(&self) -> usize {
        self.stages.len()
    }

    /// Keeps the stages made since a mark for a later unit, which must [`take_up`](Self::take_up) them.
    pub(super) fn set_aside(&mut self, mark: usize) {
        self.waiting.extend(self.stages.drain(mark..));
    }

    pub(super) fn take_up(&mut self) {
        self.stages.append(&mut self.waiting);
    }

    /// Drops the stages made since a mark, and says whether that worked. A later run drops what is left.
    pub(super) fn drop_since(&mut self, mark: usize) -> bool {
        let stages = self.take_since(mark);
        self.drop_all(stages)
    }

    /// Drops all the stages, or leaves them for the end of the run if they hold only a few `rows` on a remote warehouse.
    /// Temporary ones then go with their session.
    pub(super) fn discard(&mut self, rows: u64, discards: &Discards) -> bool {
        self.take_up();
        let mut stages = self.take_since(0);
        if rows < FEW_ROWS && self.output().is_ok_and(|output| output.is_remote()) {
            stages.retain(|stage| !stage.is_temporary());
            stages = discards.add(&self.model.output, stages);
        }
        self.drop_all(stages)
    }

    fn drop_all(&mut self, stages: Vec<TableName>) -> bool {
        let steps = stages.into_iter().map(Step::DropTable).collect();
        self.output().and_then(|output| output.execute_together(steps)).is_ok()
    }

    fn take_since(&mut self, mark: usize) -> Vec<TableName> {
        let mut stages = self.stages.split_off(mark.min(self.stages.len()));
        if self.model.input != self.model.output || self.model.mirror.is_some() {
            // A large batch from another connector goes to a durable table of the same name.
            let temporary = stages.iter().filter(|stage| stage.is_temporary());
            let durable =
                |stage: &TableName| TableName { name: stage.name.clone(), ..self.beside.clone() };
            stages.extend(temporary.map(durable).collect::<Vec<_>>());
        }
        stages
    }
}
