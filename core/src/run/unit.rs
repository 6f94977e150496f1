//! A unit of work: one batch of rows, which is read, checked and committed as a whole.

use alluvia_abi::{Column, Layout, Query, TableName};

use super::script::{failed_after, failed_before};
use super::{Script, Staged};
use crate::connect::Connections;
use crate::context::Context;
use crate::{Error, Result, Row};

#[derive(Clone, Copy)]
pub(crate) struct Unit<'u> {
    pub script: &'u Script<'u>,
    /// The number by which its source knows it.
    pub index: usize,
    pub partition: Option<&'u Row>,
    /// The columns that its file must fit, if they are known.
    pub settled: Option<&'u [Column]>,
}

impl<'u> Unit<'u> {
    /// What the model's templates see for this unit.
    pub(super) fn context(self) -> Context<'u> {
        Context { partition: self.partition, ..self.script.context() }
    }

    pub(super) fn sql(self) -> Result<String> {
        self.script.task.sql(self.context())
    }

    /// The unit's query. A model with `files` has none yet, since its query reads a table that is
    /// made while the file is staged.
    pub(super) fn query(self) -> Result<Option<Query>> {
        self.script.task.model.files.is_none().then(|| self.sql().map(Query::Sql)).transpose()
    }

    /// Reads the unit's `query`, or else its file, into `stage`.
    pub(super) fn extract(
        self,
        conns: &mut Connections<'_>,
        query: Option<Query>,
        stage: TableName,
    ) -> Result<Staged> {
        match query {
            Some(query) => self.script.task.extract(conns, query, stage, Layout::new()),
            None => self.script.task.extract_file(conns, (self.context(), self.settled), stage),
        }
    }

    pub(super) fn run_pre_hooks(self, conns: &mut Connections<'_>) -> Result<()> {
        conns.renew_grants()?;
        self.script.run_hooks(&self.script.pre.each, conns, self.context()).map_err(failed_before)
    }

    pub(super) fn run_post_hooks(self, conns: &mut Connections<'_>) -> Result<()> {
        self.script.run_hooks(&self.script.post.each, conns, self.context()).map_err(failed_after)
    }

    /// Names the unit in an error, unless it is the model's only one.
    pub(super) fn blame(self, error: Error) -> Error {
        let noun = if self.script.task.model.batches.is_some() { "batch" } else { "partition" };
        self.partition.iter().fold(error, |error, it| error.context(format_args!("{noun} {it}")))
    }
}
